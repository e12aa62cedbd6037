//! Restoring to a private folder, and comparing the result with the live files.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use aplomb_protocol::Digest;
use aplomb_protocol::guard::{Drill, Restored, Seen};
use indexmap::IndexMap;

use super::program::Program;
use super::{Asked, Found};
use crate::Host;
use crate::guards::cause;

/// The share of the free space that a drill may fill, in tenths.
const MAX_FILL: u64 = 9;

pub fn run<'p>(
    program: &Program,
    drill: &Drill,
    found: &[(&'p str, &Found)],
    is_elsewhere: bool,
    host: &mut Host,
) -> Asked<IndexMap<&'p str, Asked<Restored>>> {
    let parent =
        drill.scratch.clone().or_else(|| host.variable("TMPDIR")).unwrap_or(Drill::USUAL_SCRATCH.into());
    let cannot =
        |error: io::Error| Seen::Unreadable(format!("cannot be restored in {parent}: {}", cause(&error)));
    let mut builder = tempfile::Builder::new();
    builder.prefix("aplomb-drill-").permissions(Permissions::from_mode(0o700));
    let scratch = builder.tempdir_in(&parent).map_err(cannot)?;
    let mut by_snapshot = IndexMap::<&str, Vec<(&str, &Found)>>::new();
    for &(path, found) in found {
        by_snapshot.entry(found.snapshot.short_id()).or_default().push((path, found));
    }
    let mut all = IndexMap::<&str, Asked<Restored>>::new();
    for (id, found) in by_snapshot {
        // One level down, since restic gives the target the mode of what it restores.
        let target = scratch.path().join(id);
        let done = restore(program, &found, &target, host);
        _ = open_up(&target);
        for (path, Found { snapshot, entry }) in found {
            let copy = target.join(entry.place.trim_start_matches('/')).components().collect::<PathBuf>();
            let live = (!is_elsewhere).then_some(Path::new(path));
            all.insert(path, done.clone().and_then(|()| compare(&copy, live, snapshot.time, host)));
        }
    }
    if drill.is_kept && all.values().any(Result::is_ok) && host.stay_awake().is_ok() {
        _ = scratch.keep();
    } else {
        let left = |error| Seen::Unreadable(format!("left its drill's files in {parent}: {}", cause(&error)));
        scratch.close().map_err(left)?;
    }
    if drill.is_kept && host.controller.is_gone() {
        // Its owner has removed it, and restic may have made it again.
        _ = fs::remove_dir(&parent);
    }
    Ok(all)
}

fn restore(program: &Program, found: &[(&str, &Found)], target: &Path, host: &mut Host) -> Asked<()> {
    let snapshot = found[0].1.snapshot;
    let places: Vec<&str> = found.iter().map(|(_, found)| found.entry.place.as_str()).collect();
    let (size, parent) = (program.size(snapshot, &places, host)?, target.parent().unwrap_or(target));
    let free =
        rustix::fs::statvfs(parent).map_or(0, |system| system.f_bavail.saturating_mul(system.f_frsize));
    if size > free / 10 * MAX_FILL {
        let (size, free) = (size >> 20, free >> 20);
        return Err(Seen::Unreadable(format!("needs {size} MiB to be restored, and {free} MiB are free")));
    }
    program.restore(snapshot, &places, target, host)
}

/// Restored folders may be closed to their owner, who could then not remove them.
fn open_up(top: &Path) -> io::Result<()> {
    walk(top, &mut |path, metadata| match metadata.is_dir() && metadata.mode() & 0o700 != 0o700 {
        true => fs::set_permissions(path, Permissions::from_mode(0o700)),
        false => Ok(()),
    })
}

/// A folder is visited before it is read. No link is followed, and what vanishes meanwhile is passed over.
fn walk(top: &Path, visit: &mut dyn FnMut(&Path, &Metadata) -> io::Result<()>) -> io::Result<()> {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            metadata => metadata?,
        };
        visit(&path, &metadata)?;
        if metadata.is_dir() {
            for entry in fs::read_dir(&path)? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(())
}

/// What is to `other` as `path` is to `top`.
fn counterpart(path: &Path, top: &Path, other: &Path) -> PathBuf {
    other.components().chain(path.strip_prefix(top).unwrap_or(Path::new("")).components()).collect()
}

fn compare(copy: &Path, live: Option<&Path>, saved_at: i64, host: &mut Host) -> Asked<Restored> {
    let mut restored = Restored { place: copy.to_string_lossy().into_owned(), ..Restored::default() };
    let cannot = |error: io::Error| Seen::Unreadable(format!("cannot be compared: {}", cause(&error)));
    let digest = |path: &Path| Digest::of_reader(File::open(path)?);
    let mut differing = Vec::new();
    let mut compare_file = |path: &Path, metadata: &Metadata| -> io::Result<()> {
        host.stay_awake().map_err(|failure| io::Error::other(failure.message))?;
        if !metadata.is_file() {
            return Ok(());
        }
        restored.files += 1;
        restored.bytes += metadata.len();
        let Some(live) = live.map(|live| counterpart(path, copy, live)) else { return Ok(()) };
        let look = || live.symlink_metadata().ok().filter(Metadata::is_file);
        if look().is_some_and(|now| now.len() == metadata.len()) && digest(&live)? == digest(path)? {
            restored.matching += 1;
        } else if look().is_some_and(|now| now.ctime() < saved_at) {
            differing.push(live.clone());
        } else {
            restored.changed += 1;
        }
        Ok(())
    };
    walk(copy, &mut compare_file).map_err(cannot)?;
    if let Some(first) = differing.iter().min() {
        let (first, count) = (first.display(), differing.len());
        return Err(Seen::Violates(format!(
            "comes back different from live files that have not changed since the snapshot: {count}, such as {first}"
        )));
    } else if restored.bytes == 0 {
        return Err(Seen::Violates("came back empty".into()));
    }
    if let Some(live) = live {
        let mut count = |path: &Path, metadata: &Metadata| -> io::Result<()> {
            let is_due = metadata.is_file() && metadata.ctime() < saved_at;
            restored.left_out += u64::from(is_due && !counterpart(path, live, copy).exists());
            Ok(())
        };
        walk(live, &mut count).map_err(cannot)?;
    }
    Ok(restored)
}
