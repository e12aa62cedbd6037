//! Applying a change to a path in which no link may appear.

use std::path::Path;

use rustix::fs::FileType;

use super::Effect;
use super::file::{FileAction, FileChange};
use crate::files::Attributes;
use crate::host::files::folder_of;
use crate::host::pinned::Pinned;
use crate::{Failure, Host, Result};

/// Attributes can be set on a folder, or given with a file's content.
pub(super) fn apply(change: &FileChange, host: &mut Host) -> Result<Effect> {
    let (folder, name) = (folder_of(&change.path), change.path.file_name().unwrap_or_default().as_ref());
    match change.action {
        FileAction::MakeFolder => {
            inside(folder, name, change.clone().with(Attributes::default()), host)?;
            apply(&FileChange { action: FileAction::SetAttributes, ..change.clone() }, host)
        }
        FileAction::SetAttributes => inside(&change.path, ".".as_ref(), change.clone(), host),
        _ => inside(folder, name, change.clone(), host),
    }
}

fn inside(folder: &Path, name: &Path, change: FileChange, host: &mut Host) -> Result<Effect> {
    let pinned = Pinned::open(folder, FileType::Directory)?;
    let change = FileChange { path: pinned.path().join(name), pinned: false, ..change };
    change.apply(host).map_err(|failure| {
        Failure::new(failure.message.replace(&*pinned.path().to_string_lossy(), &folder.to_string_lossy()))
    })
}
