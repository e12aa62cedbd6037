//! A worker that has just arrived puts itself in its place, which also proves that it can run.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

/// A few, so that controllers of different versions do not keep replacing each other's.
const KEPT_OTHER_WORKERS: usize = 2;
/// A younger upload may still be under way.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub fn install(upload: &Path, place: &Path) -> io::Result<()> {
    fs::rename(upload, place)?;
    for path in outdated(place)? {
        // Another first contact may have been quicker.
        let _ = fs::remove_file(path);
    }
    Ok(())
}

fn outdated(place: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut workers, mut outdated) = (Vec::new(), Vec::new());
    for entry in place.with_file_name(".").read_dir()?.flatten() {
        let Ok(modified) = entry.metadata().and_then(|found| found.modified()) else { continue };
        let name = entry.file_name();
        let is_a = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if is_a("worker-") && place.file_name() != Some(&name) {
            workers.push((Reverse(modified), entry.path()));
        } else if is_a("upload-") && modified < SystemTime::now() - ABANDONED_AFTER {
            outdated.push(entry.path());
        }
    }
    workers.sort();
    outdated.extend(workers.into_iter().skip(KEPT_OTHER_WORKERS).map(|(_, path)| path));
    Ok(outdated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_workers_and_abandoned_uploads_go() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            ("worker-a", 1, true),
            ("worker-b", 50, true),
            ("worker-c", 99, false),
            ("upload-running", 1, true),
            ("upload-dead", 25, false),
            ("other", 99, true),
            ("upload-this", 200, false),
        ];
        for (name, hours, _) in files {
            let file = fs::File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        }
        install(&folder.path().join("upload-this"), &folder.path().join("worker-new")).unwrap();
        for (name, _, kept) in files.into_iter().chain([("worker-new", 0, true)]) {
            assert_eq!(folder.path().join(name).exists(), kept, "{name}");
        }
    }
}
