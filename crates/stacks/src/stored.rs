//! The files that are kept: JSON with a format number, replaced whole.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use aplomb_pytext::whole;
pub use aplomb_pytext::whole::PRIVATE;
pub use aplomb_template::cannot;
use aplomb_template::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const PUBLIC: u32 = 0o644;

pub fn make_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("make", path))
}

pub fn read_if_there(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot("read", path)(error)),
    }
}

/// serde's own message can quote a value.
pub fn parse<T: DeserializeOwned>(text: &str, what: impl std::fmt::Display) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::invalid(format!("{what} is damaged at line {}, column {}", error.line(), error.column()))
    })
}

pub fn read<T: DeserializeOwned>(path: &Path, known: u32) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    let Some(text) = read_if_there(path)? else { return Ok(None) };
    match parse::<Head>(&text, path.display())?.format {
        format if format == known => parse(&text, path.display()).map(Some),
        format => Err(Error::invalid(format!("{} has format {format}", path.display()))
            .with_hint(format!("this version of Aplomb reads format {known}"))),
    }
}

pub fn write(path: &Path, content: &impl Serialize, mode: u32) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(content).map_err(cannot("write", path))?;
    text.push(b'\n');
    whole::write_durably(path, text, mode).map_err(cannot("write", path))
}

pub fn digest(content: impl AsRef<[u8]>) -> String {
    blake3::hash(content.as_ref()).to_hex()[..32].to_owned()
}
