//! Whether someone else is writing to a file.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::image;

const F_SETSIG: libc::c_int = 10;

/// How a path stood at one moment.
pub struct Glimpse {
    path: PathBuf,
    marks: Option<(u64, u64, i64, i64)>,
}

impl Glimpse {
    /// The time of the inode's last change is left out, since keeping a file by a link moves it.
    pub fn of(path: impl Into<PathBuf>) -> Glimpse {
        let path = path.into();
        let found = path.symlink_metadata().ok();
        Glimpse { marks: found.map(|it| (it.ino(), it.size(), it.mtime(), it.mtime_nsec())), path }
    }

    /// Nobody has written to it since, and nobody is about to.
    pub fn still_holds(&self) -> bool {
        is_open_for_writing(&self.path) != Some(true) && Glimpse::of(&self.path).marks == self.marks
    }
}

/// It opens no device and follows no link.
pub fn open_plain(path: &Path) -> Option<File> {
    path.symlink_metadata().ok().filter(|found| found.is_file())?;
    image::open(path).ok()
}

/// The kernel grants a lease for reading only while nobody has the file open for writing. `None` where it grants none.
pub fn is_open_for_writing(path: &Path) -> Option<bool> {
    let Some(file) = open_plain(path) else { return Some(false) };
    // SAFETY: both calls take a number, and the descriptor is open. The lease ends with it. A writer that comes
    // meanwhile sends a signal, which must be one that is ignored.
    let leased = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK)
    };
    match leased {
        0 => Some(false),
        _ => (std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock).then_some(true),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn any_writer_spoils_a_glimpse() {
        let scratch = tempfile::tempdir().unwrap();
        let (path, other) = (scratch.path().join("a"), scratch.path().join("b"));
        let cases: [&dyn Fn() -> Option<File>; 4] = [
            &|| File::options().append(true).open(&path).ok(),
            &|| fs::write(&path, "longer").map(|()| None).unwrap(),
            &|| fs::write(&other, "same").and_then(|()| fs::rename(&other, &path)).map(|()| None).unwrap(),
            &|| fs::remove_file(&path).map(|()| None).unwrap(),
        ];
        for disturb in cases {
            fs::write(&path, "same").unwrap();
            let glimpse = Glimpse::of(&path);
            let _open = disturb();
            assert!(!glimpse.still_holds());
        }
    }
}
