//! What a repair must wait for.

use std::fs::File;
use std::path::Path;

pub use aplomb_ledger::Glimpse;
pub(crate) use aplomb_ledger::{is_open_for_writing, open_plain};
use aplomb_protocol::Resource;
use rustix::process::{Flock, FlockType, fcntl_getlk};

const PACKAGE_LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/rpm/.rpm.lock",
    "/usr/lib/sysimage/rpm/.rpm.lock",
];

pub fn in_package_transaction() -> bool {
    let is_taken = |file: File| {
        fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).is_ok_and(|holder| holder.is_some())
    };
    PACKAGE_LOCKS.iter().any(|path| File::open(path).is_ok_and(is_taken))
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
