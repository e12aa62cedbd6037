//! Applying a change to a path in which no link may appear.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use rustix::fs::FileType;

use super::Effect;
use super::file::{FileAction, FileChange};
use super::file_attributes::Settings;
use crate::files::Attributes;
use crate::host::files::{Kind, folder_of};
use crate::host::pinned::Pinned;
use crate::{Failure, Host, Result};

pub(super) fn apply(change: &FileChange, host: &mut Host) -> Result<Effect> {
    let (folder, name) = (folder_of(&change.path), change.path.file_name().unwrap_or_default().as_ref());
    let kind = change.before.as_ref().map(|node| node.stat.kind);
    match change.action {
        FileAction::MakeFolder => {
            inside(folder, name, change.clone().with(Attributes::default()), host)?;
            apply(&FileChange { action: FileAction::SetAttributes, before: None, ..change.clone() }, host)
        }
        FileAction::SetAttributes if kind.is_none_or(|kind| kind == Kind::Folder) => {
            inside(&change.path, ".".as_ref(), change.clone(), host)
        }
        FileAction::SetAttributes if kind == Some(Kind::File) => set_owner_and_mode(change, host),
        _ => inside(folder, name, change.clone(), host),
    }
}

/// By name, the mode would go to the target of a link that has just taken the file's place.
fn set_owner_and_mode(change: &FileChange, host: &mut Host) -> Result<Effect> {
    let (path, pinned) = (&change.path, Pinned::open(&change.path, FileType::RegularFile)?);
    let observed = change.before.as_ref().map(|node| node.stat.identity());
    let found = host.stat(&pinned.path())?.filter(|found| Some(found.identity()) == observed);
    let found = found.ok_or_else(|| Failure::cannot("change", path)("it was replaced while the task ran"))?;
    let Settings { uid, gid, wanted } = Settings::resolve(&change.attributes, path, host)?;
    let (uid, gid) = (uid.filter(|uid| *uid != found.uid), gid.filter(|gid| *gid != found.gid));
    if uid.is_some() || gid.is_some() {
        chown(pinned.path(), uid, gid).map_err(Failure::cannot("set the owner of", path))?;
    }
    if let Some(mode) = &wanted.mode {
        fs::set_permissions(pinned.path(), Permissions::from_mode(mode.applied_to(found.mode, false)))
            .map_err(Failure::cannot("set the mode of", path))?;
    }
    host.forget_file(path);
    Ok(Effect::default())
}

fn inside(folder: &Path, name: &Path, change: FileChange, host: &mut Host) -> Result<Effect> {
    let pinned = Pinned::open(folder, FileType::Directory)?;
    let change = FileChange { path: pinned.path().join(name), pinned: false, ..change };
    change.apply(host).map_err(|failure| {
        Failure::new(failure.message.replace(&*pinned.path().to_string_lossy(), &folder.to_string_lossy()))
    })
}
