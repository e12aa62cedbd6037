//! A file against what its record expects.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use aplomb_protocol::Digest;
use aplomb_protocol::ledger::Key;

use crate::obstacles::open_plain;
use crate::tend::{Entry, Expected};

#[derive(Debug, PartialEq)]
pub struct Deviation {
    /// Those that differ.
    pub properties: String,
    pub is_deleted: bool,
    /// The same for the same edit.
    pub signature: u64,
}

fn signature(of: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Deviation {
    /// Of a line or a unit.
    pub fn as_listed(entry: &Entry) -> Option<Deviation> {
        let properties = entry.differing.to_string();
        (!properties.is_empty()).then(|| Deviation {
            signature: signature(&properties),
            properties,
            is_deleted: false,
        })
    }

    /// What cannot be read is left to the full check, which reports it.
    pub fn of_file(path: &Path, expected: &Expected, key: &Key) -> Option<Deviation> {
        let live = look(path, expected.content.is_some().then_some(key))?;
        fn differs<T: PartialEq>(expected: &Option<T>, live: &Option<T>) -> bool {
            expected.is_some() && live.is_some() && expected != live
        }
        let properties = [
            ("content", differs(&expected.content, &live.content)),
            ("target", differs(&expected.target, &live.target)),
            ("mode", differs(&expected.mode, &live.mode)),
            ("owner", differs(&expected.owner, &live.owner)),
            ("group", differs(&expected.group, &live.group)),
        ];
        let names: Vec<&str> = match differs(&expected.kind, &live.kind) {
            true => vec!["type"],
            false => properties.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect(),
        };
        let is_deleted = live.kind.as_deref() == Some("absent");
        (!names.is_empty()).then(|| Deviation {
            properties: names.join(", "),
            is_deleted,
            signature: signature(&live),
        })
    }
}

fn look(path: &Path, key: Option<&Key>) -> Option<Expected> {
    use std::io::ErrorKind::{NotADirectory, NotFound};
    let found = match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
            return Some(Expected { kind: Some("absent".into()), ..Expected::default() });
        }
        found => found.ok()?,
    };
    let kind = match found.file_type() {
        kind if kind.is_file() => "file",
        kind if kind.is_dir() => "directory",
        kind if kind.is_symlink() => "link",
        _ => "other",
    };
    let content =
        |key: &Key| Some(key.digest(&Digest::of_reader(open_plain(path)?).ok()?.to_string()).into());
    Some(Expected {
        kind: Some(kind.into()),
        content: key.and_then(content),
        target: found
            .is_symlink()
            .then(|| path.read_link().ok())
            .flatten()
            .map(|target| target.to_string_lossy().into()),
        mode: (!found.is_symlink()).then(|| found.mode() & 0o7777),
        owner: Some(found.uid()),
        group: Some(found.gid()),
    })
}
