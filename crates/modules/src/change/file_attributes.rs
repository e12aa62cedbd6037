//! Setting owners, modes, labels, flags and times.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, IFlags, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, XattrFlags};

use super::file::When;
use crate::files::{Account, Attributes};
use crate::host::files::{Kind, LABEL_XATTR, Stat, open_for_flags};
use crate::{Failure, Host, Result};

/// Attributes whose owner and group are known to exist.
pub(crate) struct Settings<'a> {
    pub wanted: &'a Attributes,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl<'a> Settings<'a> {
    pub fn resolve(wanted: &'a Attributes, path: &Path, host: &mut Host) -> Result<Settings<'a>> {
        let mut id = |account: &Account, look_up: fn(&str, &mut Host) -> Account, failed: &str| {
            let id = account.id.or_else(|| look_up(&account.name, host).id);
            id.ok_or_else(|| Failure::lacking(format!("{failed} {}", account.name)).with("path", path))
        };
        let uid =
            wanted.owner.as_ref().map(|user| id(user, Account::user, "chown failed: failed to look up user"));
        let gid = wanted
            .group
            .as_ref()
            .map(|group| id(group, Account::group, "chgrp failed: failed to look up group"));
        Ok(Settings { wanted, uid: uid.transpose()?, gid: gid.transpose()? })
    }

    /// Never follows a link at `path`. What has taken the place of `observed` is refused, or whoever can write
    /// in a folder could turn a change of its contents on another file.
    pub fn apply_at(&self, path: &Path, observed: Option<&Stat>, host: &mut Host) -> Result<()> {
        // To be deleted just before the change is the same as just after it.
        let Some(stat) = host.lstat(path)? else { return Ok(()) };
        if observed
            .is_some_and(|observed| (observed.identity(), observed.kind) != (stat.identity(), stat.kind))
        {
            return Err(Failure::cannot("change", path)("it was replaced while the task ran"));
        }
        let has_flags = matches!(stat.kind, Kind::File | Kind::Folder);
        // An immutable file takes no other change, so flags are cleared first and set last.
        if has_flags {
            self.clear_flags(path)?;
        }
        self.set_label_at(path, host)?;
        let (uid, gid) = (self.uid.filter(|uid| *uid != stat.uid), self.gid.filter(|gid| *gid != stat.gid));
        let changes_hands = uid.is_some() || gid.is_some();
        if changes_hands {
            lchown(path, uid, gid).map_err(Failure::cannot("set the owner of", path))?;
        }
        if let Some(mode) = self.wanted.mode.as_ref().filter(|_| stat.kind != Kind::Link) {
            // A change of owner drops the set-id bits.
            let current = if changes_hands { host.lstat(path)?.unwrap_or(stat).mode } else { stat.mode };
            let mode = mode.applied_to(current, stat.is_folder());
            if mode != current {
                fs::set_permissions(path, Permissions::from_mode(mode))
                    .map_err(Failure::cannot("set the mode of", path))?;
            }
        }
        if has_flags { self.set_flags(path) } else { Ok(()) }
    }

    fn set_label_at(&self, path: &Path, host: &mut Host) -> Result<()> {
        let Some(label) = &self.wanted.label else { return Ok(()) };
        let current = host.label(path).unwrap_or_default();
        let wanted = label.applied_to(&current);
        if wanted == current {
            return Ok(());
        }
        rustix::fs::lsetxattr(path, LABEL_XATTR, wanted.as_bytes(), XattrFlags::empty())
            .map_err(Failure::cannot("set the SELinux context of", path))
    }

    pub fn set_flags(&self, path: &Path) -> Result<()> {
        self.change_flags(path, |_, wanted| wanted)
    }

    pub fn clear_flags(&self, path: &Path) -> Result<()> {
        self.change_flags(path, |current, wanted| current & wanted)
    }

    fn change_flags(&self, path: &Path, choose: fn(u32, u32) -> u32) -> Result<()> {
        let Some(flags) = self.wanted.flags else { return Ok(()) };
        let change = |file: File| -> io::Result<()> {
            // A file system without flags has none to clear.
            let current = rustix::fs::ioctl_getflags(&file).map_or(0, |flags| flags.bits());
            let wanted = choose(current, flags.applied_to(current));
            if wanted != current {
                rustix::fs::ioctl_setflags(&file, IFlags::from_bits_retain(wanted))?;
            }
            Ok(())
        };
        open_for_flags(path).and_then(change).map_err(Failure::cannot("set the attributes of", path))
    }
}

pub(super) fn set_times(path: &Path, access: When, modification: When) -> Result<()> {
    let timespec = |when| match when {
        When::Keep => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        When::Now => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        When::At(time) => Timespec { tv_sec: time.seconds, tv_nsec: time.nanoseconds as _ },
    };
    let times = Timestamps { last_access: timespec(access), last_modification: timespec(modification) };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
        .map_err(Failure::cannot("set the times of", path))
}
