//! The files that are kept: JSON with a format number, replaced whole.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use aplomb_template::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::invalid(format!("cannot {verb} {}: {error}", path.display()))
}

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
    let mut text = serde_json::to_vec_pretty(content).map_err(|error| cannot("write", path)(error.into()))?;
    text.push(b'\n');
    let replace = || {
        let mut builder = tempfile::Builder::new();
        let mut file =
            builder.permissions(Permissions::from_mode(mode)).tempfile_in(path.parent().unwrap_or(path))?;
        file.write_all(&text)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    replace().map_err(cannot("write", path))
}

pub fn digest(content: impl AsRef<[u8]>) -> String {
    blake3::hash(content.as_ref()).to_hex()[..32].to_owned()
}
