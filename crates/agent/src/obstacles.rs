//! What a repair must wait for.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use aplomb_protocol::Resource;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Flock, FlockType, fcntl_getlk};

const PACKAGE_LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
];
const F_SETSIG: libc::c_int = 10;

pub fn in_package_transaction() -> bool {
    let is_taken = |file: File| {
        fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).is_ok_and(|holder| holder.is_some())
    };
    PACKAGE_LOCKS.iter().any(|path| File::open(path).is_ok_and(is_taken))
}

/// Only a plain file, and not through a link.
pub(crate) fn open_plain(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    path.symlink_metadata().ok().filter(|found| found.is_file())?;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    file.metadata().is_ok_and(|found| found.is_file()).then_some(file)
}

/// The kernel grants a lease for reading only while nobody has the file open for writing. `None` where it grants none.
pub(crate) fn is_open_for_writing(path: &Path) -> Option<bool> {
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

/// Those that may be repaired at this moment.
pub fn unobstructed(mut resources: Vec<Resource>) -> Vec<Resource> {
    if !resources.is_empty() && in_package_transaction() {
        return Vec::new();
    }
    resources.retain(|resource| {
        resource.path().is_none_or(|path| is_open_for_writing(Path::new(&path)) != Some(true))
    });
    resources
}
