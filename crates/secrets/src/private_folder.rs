//! A place for clear text that another program must read from a file.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::fault::{Fault, Result};

const TMPFS_MAGIC: u64 = 0x0102_1994;

/// Only its owner can enter it. It is removed when it is dropped.
pub struct PrivateFolder(TempDir);

impl PrivateFolder {
    /// On tmpfs where there is one, so that nothing reaches a disk.
    pub fn new(environment: &BTreeMap<String, String>) -> Result<PrivateFolder> {
        let named = |name| environment.get(name).map(Path::new).filter(|folder| folder.is_absolute());
        let places =
            [named("XDG_RUNTIME_DIR"), Some("/dev/shm".as_ref()), named("TMPDIR"), Some("/tmp".as_ref())];
        let mut places: Vec<&Path> = places.into_iter().flatten().collect();
        places.sort_by_key(|place| !is_in_memory(place));
        let mut builder = tempfile::Builder::new();
        builder.prefix("aplomb-secret-").permissions(Permissions::from_mode(0o700));
        let made = places.into_iter().find_map(|place| builder.tempdir_in(place).ok());
        made.map(PrivateFolder).ok_or_else(|| Fault::new("no temporary folder can be written"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn is_in_memory(&self) -> bool {
        is_in_memory(self.path())
    }

    pub fn keep(self) -> PathBuf {
        self.0.keep()
    }
}

fn is_in_memory(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|system| system.f_type as u64 == TMPFS_MAGIC)
}
