//! The files that are kept: JSON with a format number, replaced whole.

use std::io;
use std::path::Path;

use aplomb_pytext::numbered::{self, Unreadable};
use aplomb_pytext::whole;
pub use aplomb_pytext::whole::PRIVATE;
pub use aplomb_template::cannot;
use aplomb_template::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const PUBLIC: u32 = 0o644;

pub fn make_private_folder(path: &Path) -> Result<()> {
    whole::make_private_folder(path).map_err(cannot("make", path))
}

pub fn read_if_there(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot("read", path)(error)),
    }
}

pub fn parse<T: DeserializeOwned>(text: &str, what: impl std::fmt::Display) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::invalid(format!("{what} {}", Unreadable::from(error))))
}

pub fn read<T: DeserializeOwned>(path: &Path, known: u32) -> Result<Option<T>> {
    let read = read_if_there(path)?.map(|text| numbered::parse(text.as_bytes(), known));
    read.transpose().map_err(|why| Error::invalid(format!("{} {why}", path.display())))
}

pub fn write(path: &Path, content: &impl Serialize, mode: u32) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(content).map_err(cannot("write", path))?;
    text.push(b'\n');
    whole::write_durably(path, text, mode).map_err(cannot("write", path))
}

pub fn digest(content: impl AsRef<[u8]>) -> String {
    blake3::hash(content.as_ref()).to_hex()[..32].to_owned()
}
