//! Files as data: kind, mode, owner, bytes and link targets.

use std::fs::{self, Metadata, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::support::is_root;

/// Larger files, and those that are not text, are recorded by their digest.
const LARGEST_TEXT: usize = 16 * 1024;

pub type Files = Map<String, Value>;

/// The path, under the name `label`, and all that it holds.
pub fn of(path: &Path, label: &str) -> Files {
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Files::from_iter([(label.into(), "absent".into())]);
        }
        other => other.unwrap(),
    };
    // An ordinary user has to open what the case closed.
    let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
    let closed = !is_root() && metadata.mode() & needed != needed;
    if closed {
        fs::set_permissions(path, Permissions::from_mode(needed)).unwrap();
    }
    let mut files = Files::from_iter([(label.into(), describe(path, &metadata))]);
    if metadata.is_dir() {
        files.extend(below(path, label));
    }
    if closed {
        fs::set_permissions(path, metadata.permissions()).unwrap();
    }
    files
}

/// All that a folder holds.
pub fn below(folder: &Path, label: &str) -> Files {
    let mut entries: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap).collect();
    entries.sort_by_key(fs::DirEntry::file_name);
    entries
        .iter()
        // The image's package repository, which moves with Debian's mirror.
        .filter(|entry| !entry.path().ends_with("srv/debs"))
        .flat_map(|entry| of(&entry.path(), &format!("{label}/{}", entry.file_name().display())))
        .collect()
}

fn describe(path: &Path, metadata: &Metadata) -> Value {
    let mut file = json!({
        "mode": format!("{:04o}", metadata.mode() & 0o7777),
        "uid": metadata.uid(),
        "gid": metadata.gid(),
    });
    if metadata.is_symlink() {
        file["link"] = fs::read_link(path).unwrap().to_string_lossy().into();
    } else if metadata.is_file() {
        file["content"] = content(&fs::read(path).unwrap());
        if metadata.nlink() > 1 {
            file["names"] = metadata.nlink().into();
        }
    } else {
        file["kind"] = if metadata.is_dir() { "directory" } else { "special" }.into();
    }
    file
}

fn content(bytes: &[u8]) -> Value {
    match str::from_utf8(bytes) {
        Ok(text) if text.len() <= LARGEST_TEXT => text.split_inclusive('\n').collect(),
        _ => format!("{} bytes, SHA-256 {}", bytes.len(), hex::encode(Sha256::digest(bytes))).into(),
    }
}
