//! The files of a pattern. Unlike a shell, it tells of the folders that it could not look into.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use aplomb_pytext::wildcard::{has_wildcard, matches};

use crate::{Failure, Host, Result};

const MAX_FILES: usize = 100_000;

#[derive(Default)]
pub struct Found {
    /// The part of the pattern before its first wildcard.
    pub stem: PathBuf,
    /// In order of their paths. Wildcards give only regular files, or links to them.
    pub files: Vec<(PathBuf, Metadata)>,
    pub closed: Vec<(PathBuf, io::Error)>,
}

pub fn find(start: &Path, pattern: &str, host: &mut Host) -> Result<Found> {
    let mut parts: Vec<&str> = pattern.split('/').filter(|part| !part.is_empty()).collect();
    parts.dedup_by(|a, b| *a == "**" && a == b);
    let (plain, rest) = parts.split_at(parts.iter().take_while(|part| !has_wildcard(part)).count());
    let stem = plain.iter().fold(start.to_owned(), |path, part| path.join(part));
    let mut found = Found { stem: stem.clone(), ..Found::default() };
    let mut pending = vec![(stem, rest)];
    while let Some((path, parts)) = pending.pop() {
        host.stay_awake()?;
        let step = match parts {
            [] => path.metadata().map(|metadata| {
                let is_meant = metadata.is_file() || rest.is_empty();
                found.files.extend(is_meant.then(|| (path.clone(), metadata)));
            }),
            parts => descend(&path, parts, &mut pending),
        };
        match step {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                found.closed.push((path, error));
            }
            _ if found.files.len() + found.closed.len() > MAX_FILES => {
                return Err(Failure::new(format!("it matches more than {MAX_FILES} files")));
            }
            _ => {}
        }
    }
    found.files.sort_by(|a, b| a.0.cmp(&b.0));
    found.files.dedup_by(|a, b| a.0 == b.0);
    Ok(found)
}

/// Adds what the first of `parts` matches in `folder`, each with the parts that are left for it.
fn descend<'p>(
    folder: &Path,
    parts: &'p [&str],
    pending: &mut Vec<(PathBuf, &'p [&'p str])>,
) -> io::Result<()> {
    let (part, rest) = (parts[0], &parts[1..]);
    if !has_wildcard(part) {
        pending.push((folder.join(part), rest));
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let left = match part {
            // Links are not followed here, so there is no loop.
            "**" if entry.file_type()?.is_dir() => Some(parts),
            "**" => rest.is_empty().then_some(rest),
            _ => (matches(part, &name) && (part.starts_with('.') || !name.starts_with('.'))).then_some(rest),
        };
        pending.extend(left.map(|left| (entry.path(), left)));
    }
    pending.extend((part == "**" && !rest.is_empty()).then(|| (folder.to_owned(), rest)));
    Ok(())
}
