//! Small private files: JSON with a format number, replaced whole, and locks that die with their holder.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use aplomb_pytext::whole;
pub use aplomb_pytext::whole::PRIVATE;
use aplomb_template::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cannot;

pub const FORMAT: u32 = 1;
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub struct Numbered<T> {
    format: u32,
    #[serde(flatten)]
    value: T,
}

pub fn numbered<T>(value: T) -> Numbered<T> {
    Numbered { format: FORMAT, value }
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Nothing {}
    let damaged = |error| {
        Error::invalid(format!("{} is damaged: {error}", name.display()))
            .with_hint("restore it from a backup, or move it away to start with no record")
    };
    match serde_json::from_slice::<Numbered<Nothing>>(bytes).map_err(damaged)?.format {
        FORMAT => serde_json::from_slice(bytes).map_err(damaged),
        other => Err(Error::invalid(format!("{} has format {other}, from a newer Aplomb", name.display()))),
    }
}

/// A damaged file is never taken for a missing one.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => parse(&bytes.map_err(cannot("read", path))?, path).map(Some),
    }
}

pub fn save(path: &Path, value: &impl Serialize, durably: bool) -> Result<()> {
    let mut bytes = serde_json::to_vec_pretty(&numbered(value)).map_err(cannot("write", path))?;
    bytes.push(b'\n');
    replace(path, &bytes, PRIVATE, durably)
}

pub fn replace(path: &Path, bytes: &[u8], mode: u32, durably: bool) -> Result<()> {
    let write = if durably { whole::write_durably } else { whole::write };
    write(path, bytes, mode).map_err(cannot("write", path))
}

pub fn make_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(cannot("create", folder))
}

/// `None` if another process still has it after `patience`.
pub fn lock(path: &Path, patience: Duration) -> Result<Option<File>> {
    let file = File::options().write(true).create(true).truncate(false).mode(PRIVATE).open(path);
    let (file, began) = (file.map_err(cannot("open", path))?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if began.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            Err(TryLockError::Error(error)) => return Err(cannot("lock", path)(error)),
        }
    }
}
