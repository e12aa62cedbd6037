//! File content, named by its digest so that it travels only when the host lacks it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A BLAKE3 hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        blake3::hash(bytes).into()
    }

    pub fn of_reader(reader: impl std::io::Read) -> std::io::Result<Digest> {
        Ok(blake3::Hasher::new().update_reader(reader)?.finalize().into())
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Digest {
        Digest(hash.into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Content that the controller holds and sends on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    /// What Ansible returns as `checksum`. Never used to compare.
    pub sha1: [u8; 20],
    pub size: u64,
}

/// The controller's side of `copy`, `template` and `script`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    #[default]
    None,
    File(SourceFile),
    /// A folder's entries, each after its parent. Paths are relative to `dest`, so they start with the
    /// folder's own name unless `src` ended with a slash.
    Tree(Vec<TreeEntry>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceFile {
    /// The base name, for a `dest` that is a folder. Inline `content` has none.
    pub name: Option<String>,
    pub blob: Blob,
    /// Permission bits on the controller, for `mode: preserve`.
    pub mode: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeEntry {
    pub path: String,
    pub item: TreeItem,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TreeItem {
    Folder { mode: u32 },
    File { blob: Blob, mode: u32 },
    Link { target: String },
}
