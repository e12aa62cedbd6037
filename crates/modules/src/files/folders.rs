//! Making the folders on the way to a path.

use std::path::{Component, Path, PathBuf};

use super::Attributes;
use crate::change::file::{FileAction, FileChange};
use crate::{Change, Host, Result};

/// What `mkdir -p` would create, outermost first.
pub fn missing_folders(folder: &Path, host: &mut Host) -> Result<Vec<PathBuf>> {
    let climbs = folder.components().any(|part| part == Component::ParentDir);
    let mut missing = Vec::new();
    for ancestor in folder.components().as_path().ancestors().filter(|path| !path.as_os_str().is_empty()) {
        if host.stat(ancestor)?.is_some() {
            break;
        }
        // `new/../old` cannot be looked at before `new` is made, but it is there.
        let place = if climbs { host.real_path(ancestor)? } else { ancestor.to_owned() };
        if !climbs || host.stat(&place)?.is_none() && !missing.contains(&place) {
            missing.push(place);
        }
    }
    missing.sort_by_key(|path| path.as_os_str().len());
    Ok(missing)
}

pub fn make_folders(folders: &[PathBuf], attributes: &Attributes) -> Vec<Change> {
    let make = |folder| FileChange::new(folder, None, FileAction::MakeFolder).with(attributes.clone()).into();
    folders.iter().map(make).collect()
}
