//! The file system through the overlay. Paths are resolved here name by name, since the kernel knows nothing of it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Cursor};
use std::path::{Component, Path, PathBuf};

use aplomb_protocol::Digest;
use rustix::fs::Access;
use rustix::io::Errno;

use super::sharing::Rights;
use super::{Body, Inode};
use crate::Host;
use crate::host::files::{Kind, MAX_LINKS, Source, Stat, ends_with_slash, names_in};

/// No file system has this number. Nothing on the disk shows through a folder that has it.
pub(super) const PRETENDED_DEVICE: u64 = 0;

/// Where a path leads. Its folder exists.
pub(crate) struct Place {
    pub path: PathBuf,
    pub stat: Option<Stat>,
}

/// Where folders that exist were found, by the bytes of their paths, and whether they hide the disk.
#[derive(Default)]
pub(crate) struct OverlaidFolders(RefCell<HashMap<OsString, (PathBuf, bool)>>);

impl Place {
    pub fn existing(&self) -> io::Result<Stat> {
        Ok(self.stat.ok_or(Errno::NOENT)?)
    }
}

impl Host<'_> {
    /// The links in `/proc` lead to what no name does.
    pub(crate) fn is_overlaid(&self, path: &Path) -> bool {
        self.pretending && self.pretence.get().has_files() && !path.starts_with("/proc")
    }

    /// Fails as the kernel would.
    pub(crate) fn place_of(&self, path: &Path, follow: bool) -> io::Result<Place> {
        if let Some((path, is_hidden)) = self.in_its_folder(path) {
            let stat = self.entry(&path, is_hidden)?;
            if !follow || stat.is_none_or(|stat| stat.kind != Kind::Link) {
                return Ok(Place { path, stat });
            }
        }
        self.walk_to(path, follow)
    }

    /// Spares the walk to a folder for all but the first of its entries.
    fn in_its_folder(&self, path: &Path) -> Option<(PathBuf, bool)> {
        let name = path.file_name().filter(|_| path.is_absolute() && !ends_with_slash(path))?;
        let (folder, mut known) = (path.parent()?, self.overlaid_folders.0.borrow_mut());
        if !known.contains_key(folder.as_os_str()) {
            let Place { path, stat } = self.walk_to(folder, true).ok()?;
            known.insert(folder.into(), (path, stat.filter(Stat::is_folder)?.device == PRETENDED_DEVICE));
        }
        known.get(folder.as_os_str()).map(|(real, hides)| (real.join(name), *hides))
    }

    fn walk_to(&self, path: &Path, follow: bool) -> io::Result<Place> {
        if path.as_os_str().is_empty() {
            return Err(Errno::NOENT.into());
        }
        let steps =
            |path: &Path| path.components().rev().map(|part| PathBuf::from(&part)).collect::<Vec<_>>();
        let must_be_folder = ends_with_slash(path);
        let mut rest = steps(&std::path::absolute(path)?);
        let mut here = Place { path: "/".into(), stat: Some(Stat { kind: Kind::Folder, ..Stat::default() }) };
        let mut links = 0;
        while let Some(step) = rest.pop() {
            let folder = Some(here.existing()?).filter(Stat::is_folder).ok_or(Errno::NOTDIR)?;
            let part = step.components().next();
            match part {
                Some(Component::ParentDir) => _ = here.path.pop(),
                Some(Component::CurDir) => continue,
                _ => here.path.push(&step),
            }
            let is_hidden = matches!(part, Some(Component::Normal(_))) && folder.device == PRETENDED_DEVICE;
            here.stat = self.entry(&here.path, is_hidden)?;
            if here.stat.is_some_and(|stat| stat.kind == Kind::Link)
                && (follow || must_be_folder || !rest.is_empty())
            {
                links += 1;
                if links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                rest.extend(steps(&self.target_at(&here)?));
                here.path.pop();
                here.stat = Some(folder);
            }
        }
        if must_be_folder && here.stat.is_some_and(|stat| !stat.is_folder()) {
            return Err(Errno::NOTDIR.into());
        }
        Ok(here)
    }

    fn entry(&self, path: &Path, is_disk_hidden: bool) -> io::Result<Option<Stat>> {
        let named = self.pretence.get().names.get(path).copied();
        let pretended = |identity| self.pretence.get().inodes.get(&identity).map(|inode| inode.stat);
        match named {
            Some(identity) => Ok(identity.and_then(pretended)),
            None if is_disk_hidden => Ok(None),
            None => match fs::symlink_metadata(path).map(Stat::from) {
                Ok(stat) => Ok(pretended(stat.identity()).or(Some(stat))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                Err(error) => Err(error),
            },
        }
    }

    pub(super) fn inode_at(&self, place: &Place) -> Option<Inode> {
        self.pretence.get().inodes.get(&place.stat?.identity()).cloned()
    }

    fn overlaid_inode(&self, path: &Path, follow: bool) -> Option<Inode> {
        self.inode_at(&self.is_overlaid(path).then(|| self.place_of(path, follow))?.ok()?)
    }

    pub(crate) fn target_at(&self, place: &Place) -> io::Result<PathBuf> {
        place.existing()?;
        match self.inode_at(place).map(|inode| inode.body) {
            Some(Body::Target(target)) => Ok(target.into()),
            None | Some(Body::Unchanged) => fs::read_link(&place.path),
            Some(_) => Err(Errno::INVAL.into()),
        }
    }

    pub(crate) fn list_overlaid(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let place = self.place_of(folder, true)?;
        let stat = Some(place.existing()?).filter(Stat::is_folder).ok_or(Errno::NOTDIR)?;
        let mut names = if stat.device == PRETENDED_DEVICE { Vec::new() } else { names_in(&place.path)? };
        let overlay = self.pretence.get();
        names.retain(|name| !overlay.names.contains_key(&place.path.join(name)));
        let added = overlay
            .below(&place.path)
            .filter(|(path, id)| id.is_some() && path.parent() == Some(&place.path));
        names.extend(added.filter_map(|(path, _)| path.file_name()).map(OsString::from));
        Ok(names)
    }

    pub(crate) fn open_overlaid(&mut self, path: &Path) -> io::Result<Source> {
        let place = self.place_of(path, true)?;
        let stat = place.existing()?;
        match self.inode_at(&place).map(|inode| inode.body) {
            _ if stat.is_folder() => Err(Errno::ISDIR.into()),
            None | Some(Body::Unchanged) => File::open(&place.path).map(Source::Disk),
            _ if !Rights::own().allow(&stat, Access::READ_OK) => Err(Errno::ACCESS.into()),
            Some(Body::Bytes(bytes)) => Ok(Source::Memory(Cursor::new(bytes))),
            Some(Body::Withheld(_) | Body::Target(_)) => {
                let reason = format!("only a real run has the content that {} would get", path.display());
                self.unknowable = Some(reason.clone());
                Err(io::Error::other(reason))
            }
        }
    }

    /// For a file whose content is not kept: its digest, if that is known.
    pub(crate) fn withheld_digest(&self, path: &Path) -> Option<Option<Digest>> {
        if let Body::Withheld(digest) = self.overlaid_inode(path, true)?.body { Some(digest) } else { None }
    }

    pub(crate) fn may_overlaid(&self, access: Access, path: &Path) -> bool {
        let Ok(place @ Place { stat: Some(stat), .. }) = self.place_of(path, true) else { return false };
        match self.inode_at(&place) {
            Some(_) => Rights::own().allow(&stat, access),
            None => rustix::fs::access(&place.path, access).is_ok(),
        }
    }

    pub(crate) fn pretended_flags(&self, path: &Path) -> Option<u32> {
        self.overlaid_inode(path, false)?.flags
    }

    pub(crate) fn pretended_label(&self, path: &Path) -> Option<String> {
        self.overlaid_inode(path, false)?.label
    }
}
