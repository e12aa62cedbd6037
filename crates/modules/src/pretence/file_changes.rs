//! Changes to files, made to the overlay. They fail where the real ones would for what is there or missing.

use std::io;
use std::path::Path;

use aplomb_protocol::Digest;
use aplomb_pytext::random_number;
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};

use super::files::{PRETENDED_DEVICE, Place};
use super::{Body, Fact, Inode};
use crate::change::file::{Content, FileAction, FileChange, When};
use crate::change::file_attributes::Settings;
use crate::change::{Effect, file_entries, file_inherit, file_write};
use crate::files::Mode;
use crate::host::files::{Kind, Stat, Time, folder_of, umask};
use crate::{Failure, Host, Result};

const SET_USER: u32 = 0o4000;
const SET_GROUP: u32 = 0o2000;

impl FileChange {
    pub(crate) fn pretend(&self, host: &mut Host) -> Result<Effect> {
        let path = &*self.path;
        host.progress().map_err(Failure::cannot("change", path))?;
        let settings = Settings::resolve(&self.attributes, path, host)?;
        let cannot = |action| move |error: io::Error| Failure::cannot_io(action, path, error);
        let mut made = None;
        match &self.action {
            FileAction::Write(write) => {
                let place = host.place_of(path, false);
                let place = place.map_err(|error| file_write::cannot_stage(folder_of(path), error))?;
                host.pretend_write(&place, &write.content, &settings)?;
            }
            FileAction::MakeFolder => {
                host.pretend_folder(path, &settings).map_err(cannot("create the directory"))?
            }
            FileAction::Link { target } => {
                let linked = host.pretend_link(path, target, &settings);
                linked.map_err(|error| cannot("link")(error).with("path", path))?;
            }
            FileAction::HardLink { source } => {
                let body = match host.lstat(source)?.map(|stat| stat.kind) {
                    Some(Kind::File) => host.body_of_file(source)?,
                    Some(Kind::Link) => Body::Target(host.read_link(source)?.into()),
                    _ => Body::Withheld(None),
                };
                let linked = host.pretend_hard_link(path, source, body);
                linked.map_err(|error| cannot("link")(error).with("path", path))?;
            }
            FileAction::Remove => {
                let place = host.place_of(path, false).map_err(cannot("remove"))?;
                host.rename(&place, None);
            }
            FileAction::SetAttributes => host.amend(path, |inode| inode.dress(&settings)),
            FileAction::SetTimes { access, modification } => host.amend(path, |inode| {
                set_time(&mut inode.stat.accessed, *access);
                set_time(&mut inode.stat.modified, *modification);
            }),
            FileAction::MakeTemporary { kind, prefix, suffix } => {
                let name = file_entries::temporary_name(path, prefix, suffix);
                let place = host.place_of(&name, false).map_err(cannot("create a temporary file in"))?;
                let (mode, body) =
                    if *kind == Kind::Folder { (0o700, Body::Unchanged) } else { (0o600, empty()) };
                host.put(&place, host.fresh(&place, *kind, mode, body));
                made = Some(name);
            }
            FileAction::Send => {}
        }
        Ok(Effect { path: made, ..Effect::default() })
    }
}

impl Host<'_> {
    fn pretend_write(&mut self, place: &Place, content: &Content, settings: &Settings) -> Result<()> {
        let (body, source) = match content {
            Content::Blob(blob) if blob.size == 0 => (empty(), None),
            Content::Blob(blob) if !self.has_room_for(blob.size) => (Body::Withheld(Some(blob.digest)), None),
            Content::Blob(blob) => {
                let mut bytes = Vec::with_capacity(blob.size as usize);
                self.controller.receive(blob, &mut bytes).map_err(Failure::cannot("write", &place.path))?;
                (Body::Bytes(bytes.into()), None)
            }
            Content::Bytes(bytes) if self.has_room_for(bytes.len() as u64) => {
                (Body::Bytes(bytes[..].into()), None)
            }
            Content::Bytes(bytes) => (Body::Withheld(Some(Digest::of(bytes))), None),
            Content::Unknown => (Body::Withheld(None), None),
            Content::File(source) => (self.body_of_file(source)?, self.stat(source)?),
        };
        let mode = file_inherit::mode_of_new_file(folder_of(&place.path));
        let mut inode = self.fresh(place, Kind::File, mode, body);
        if let Some(old) = place.stat.filter(|old| old.kind != Kind::Link) {
            (inode.stat.mode, inode.stat.uid, inode.stat.gid) = (old.mode, old.uid, old.gid);
        }
        match (content, source) {
            (Content::Blob(blob), _) => inode.stat.size = blob.size,
            (Content::Bytes(bytes), _) => inode.stat.size = bytes.len() as u64,
            (_, Some(source)) => (inode.stat.size, inode.stat.modified) = (source.size, source.modified),
            (_, None) => {}
        }
        inode.stat.blocks = inode.stat.size.div_ceil(4096) * 8;
        inode.dress(settings);
        self.put(place, inode);
        Ok(())
    }

    /// A private or public key, whose content is made by chance.
    pub(super) fn pretend_unknown_file(&mut self, path: &Path, settings: &Settings) -> Result<()> {
        let place = self.place_of(path, false).map_err(|error| Failure::cannot_io("write", path, error))?;
        let mut inode = self.fresh(&place, Kind::File, 0o600, Body::Withheld(None));
        inode.dress(settings);
        self.put(&place, inode);
        Ok(())
    }

    fn pretend_folder(&mut self, path: &Path, settings: &Settings) -> io::Result<()> {
        let place = self.place_of(path.components().as_path(), false)?;
        if place.stat.is_some() {
            return Err(Errno::EXIST.into());
        }
        let asked = if let Some(Mode::Bits(bits)) = settings.wanted.mode { bits } else { 0o777 };
        let mut inode = self.fresh(&place, Kind::Folder, asked & 0o777 & !umask(), Body::Unchanged);
        inode.dress(settings);
        self.put(&place, inode);
        Ok(())
    }

    fn pretend_link(&mut self, path: &Path, target: &Path, settings: &Settings) -> io::Result<()> {
        let place = self.place_for_link(path)?;
        let mut inode = self.fresh(&place, Kind::Link, 0o777, Body::Target(target.into()));
        inode.stat.size = target.as_os_str().len() as u64;
        inode.dress(settings);
        self.put(&place, inode);
        Ok(())
    }

    fn pretend_hard_link(&mut self, path: &Path, source: &Path, body: Body) -> io::Result<()> {
        let (place, source) = (self.place_for_link(path)?, self.place_of(source, false)?);
        let mut inode = Inode { body, ..self.copy_of(&source).ok_or(Errno::NOENT)? };
        if inode.stat.is_folder() {
            return Err(Errno::PERM.into());
        }
        inode.stat.links += 1;
        self.put(&place, inode);
        Ok(())
    }

    fn place_for_link(&mut self, path: &Path) -> io::Result<Place> {
        let place = self.place_of(path, false)?;
        if place.stat.is_some_and(|stat| stat.is_folder()) && !self.list_overlaid(path)?.is_empty() {
            return Err(Errno::NOTEMPTY.into());
        }
        Ok(place)
    }

    fn has_room_for(&self, size: u64) -> bool {
        self.pretence.get().has_room_for(size)
    }

    /// A copy, never a reference, so that no worker reads a file on another's word.
    fn body_of_file(&mut self, path: &Path) -> Result<Body> {
        if let Some(digest) = self.withheld_digest(path) {
            return Ok(Body::Withheld(digest));
        }
        let size = self.stat(path)?.map_or(0, |stat| stat.size);
        Ok(match self.has_room_for(size) {
            true => Body::Bytes(self.read(path)?.into()),
            false => Body::Withheld(Some(self.digest(path)?)),
        })
    }

    /// As the kernel would make it.
    fn fresh(&self, place: &Place, kind: Kind, mode: u32, body: Body) -> Inode {
        let folder = self.place_of(folder_of(&place.path), true).ok().and_then(|folder| folder.stat);
        let shared = folder.filter(|folder| folder.mode & SET_GROUP != 0);
        let stat = Stat {
            kind,
            mode: if kind == Kind::Folder && shared.is_some() { mode | SET_GROUP } else { mode },
            uid: geteuid().as_raw(),
            gid: shared.map_or(getegid().as_raw(), |folder| folder.gid),
            device: PRETENDED_DEVICE,
            // By chance, since several workers add to one overlay.
            inode: random_number() >> 1,
            links: if kind == Kind::Folder { 2 } else { 1 },
            block_size: 4096,
            accessed: now(),
            modified: now(),
            changed: now(),
            ..Stat::default()
        };
        Inode { path: place.path.clone().into(), stat, body, flags: None, label: None }
    }

    fn copy_of(&self, place: &Place) -> Option<Inode> {
        let path = place.path.clone().into();
        let on_disk = |stat| Inode { path, stat, body: Body::Unchanged, flags: None, label: None };
        self.inode_at(place).or(place.stat.map(on_disk))
    }

    fn amend(&mut self, path: &Path, change: impl FnOnce(&mut Inode)) {
        let Some(mut inode) = self.place_of(path, false).ok().and_then(|place| self.copy_of(&place)) else {
            return;
        };
        inode.flags = inode.flags.or_else(|| Some(self.inode_flags(path)?.bits));
        inode.label = inode.label.or_else(|| self.label(path));
        change(&mut inode);
        self.record(Fact::Inode(inode.stat.identity(), Some(inode)));
    }

    fn put(&mut self, place: &Place, inode: Inode) {
        let identity = inode.stat.identity();
        self.record(Fact::Inode(identity, Some(inode)));
        self.rename(place, Some(identity));
    }

    /// Points the name at something else, or at nothing.
    fn rename(&mut self, place: &Place, identity: Option<super::Identity>) {
        if let Some(mut old) = self.copy_of(place) {
            let has_other_names = old.stat.links > 1 && !old.stat.is_folder();
            old.stat.links = old.stat.links.saturating_sub(1);
            self.record(Fact::Inode(old.stat.identity(), has_other_names.then_some(old)));
        }
        let new = identity.and_then(|identity| Some(self.pretence.get().inodes.get(&identity)?.stat.kind));
        if new == Some(Kind::Link) || place.stat.is_some_and(|old| old.kind != Kind::File) {
            self.forget_folders();
        }
        self.record(Fact::Name(place.path.clone().into(), identity));
    }
}

impl Inode {
    fn dress(&mut self, settings: &Settings) {
        let (stat, wanted) = (&mut self.stat, settings.wanted);
        let owners = (settings.uid.unwrap_or(stat.uid), settings.gid.unwrap_or(stat.gid));
        if owners != (stat.uid, stat.gid) && !stat.is_folder() {
            stat.mode &= !(SET_USER | SET_GROUP);
        }
        (stat.uid, stat.gid) = owners;
        if let Some(mode) = wanted.mode.as_ref().filter(|_| stat.kind != Kind::Link) {
            stat.mode = mode.applied_to(stat.mode, stat.is_folder());
        }
        self.flags = wanted.flags.map(|flags| flags.applied_to(self.flags.unwrap_or(0))).or(self.flags);
        if let Some(label) = &wanted.label {
            self.label = Some(label.applied_to(self.label.as_deref().unwrap_or("*:*:*:*")));
        }
    }
}

fn empty() -> Body {
    Body::Bytes([].into())
}

fn now() -> Time {
    let now = jiff::Timestamp::now();
    Time { seconds: now.as_second(), nanoseconds: now.subsec_nanosecond().into() }
}

fn set_time(time: &mut Time, when: When) {
    match when {
        When::Keep => {}
        When::Now => *time = now(),
        When::At(given) => *time = given,
    }
}
