//! Small private files: JSON with a format number, replaced whole, and locks that die with their holder.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use aplomb_pytext::numbered::{self, Unreadable};
use aplomb_pytext::whole;
pub use aplomb_pytext::whole::PRIVATE;
use aplomb_template::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cannot;

pub const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Numbered<T> {
    format: u32,
    #[serde(flatten)]
    value: T,
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: &Path) -> Result<T> {
    numbered::parse(bytes, FORMAT).map_err(|why| {
        Error::invalid(format!("{} {why}", name.display())).with_hint(match why {
            Unreadable::Damaged { .. } => "restore it from a backup, or move it away to start with no record",
            Unreadable::OtherFormat { .. } => "it is from a newer Aplomb",
        })
    })
}

/// A damaged file is never taken for a missing one.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => parse(&bytes.map_err(cannot("read", path))?, path).map(Some),
    }
}

pub fn save(path: &Path, value: &impl Serialize, durably: bool) -> Result<()> {
    let mut bytes =
        serde_json::to_vec_pretty(&Numbered { format: FORMAT, value }).map_err(cannot("write", path))?;
    bytes.push(b'\n');
    replace(path, &bytes, PRIVATE, durably)
}

pub fn replace(path: &Path, bytes: &[u8], mode: u32, durably: bool) -> Result<()> {
    let write = if durably { whole::write_durably } else { whole::write };
    write(path, bytes, mode).map_err(cannot("write", path))
}

pub fn make_private(folder: &Path) -> Result<()> {
    whole::make_private_folder(folder).map_err(cannot("create", folder))
}

/// `None` if another process still has it after `patience`.
pub fn lock(path: &Path, patience: Duration) -> Result<Option<File>> {
    whole::lock(path, patience).map_err(cannot("lock", path))
}
