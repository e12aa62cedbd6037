//! Paths through folders that another user controls, who may put a link anywhere in them at any moment.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, openat};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::files::{Kind, MAX_LINKS};
use crate::{Failure, Host, Result};

/// A file or folder that was reached without following a link, and stays the same whatever is renamed.
pub(crate) struct Pinned(OwnedFd);

impl Pinned {
    /// `path` is absolute.
    pub fn open(path: &Path, kind: FileType) -> Result<Pinned> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let root = openat(CWD, "/", flags, Mode::empty());
        // A link is opened as itself, and nothing can be opened below it.
        let found =
            path.iter().skip(1).fold(root, |folder, name| openat(folder?, name, flags, Mode::empty()));
        match found.and_then(|found| Ok((FileType::from_raw_mode(fstat(&found)?.st_mode), found))) {
            Ok((found_kind, found)) if found_kind == kind => Ok(Pinned(found)),
            Ok(_) | Err(Errno::NOTDIR) => {
                Err(Failure::cannot("use", path)("it was replaced while the task ran"))
            }
            Err(error) => Err(Failure::cannot_io("use", path, error.into())),
        }
    }

    /// Leads to it for as long as this lives.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl Host<'_> {
    /// Like [`Host::real_path`]. A link of another user than root or the worker's may lead only to what is that user's.
    pub fn guarded_path(&mut self, path: &Path) -> Result<PathBuf> {
        let mut rest = std::path::absolute(path).map_err(Failure::cannot("resolve", path))?;
        let (mut real, mut links) = (PathBuf::new(), Vec::new());
        while let Some(part) = rest.components().next() {
            let mut next: PathBuf = rest.components().skip(1).collect();
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                _ => real.push(part),
            }
            if let Some(link) = self.lstat(&real)?.filter(|stat| stat.kind == Kind::Link) {
                if links.len() == MAX_LINKS {
                    return Err(Failure::cannot("resolve", path)("its links form a loop"));
                }
                links.push((real.clone(), link.uid));
                next = self.read_link(&real)?.join(next);
                real.pop();
            }
            rest = next;
        }
        links.retain(|(_, uid)| ![0, geteuid().as_raw()].contains(uid));
        for (link, uid) in links {
            if !self.belongs_to(&real, uid)? {
                let (link, real) = (link.display(), real.display());
                let why = format!("the link {link} leads to {real}, which is not the link owner's");
                return Err(Failure::cannot("use", path)(why));
            }
        }
        Ok(real)
    }

    /// Whether the user owns what is at `path` and the nearest folder, which may be `path` itself.
    fn belongs_to(&mut self, path: &Path, uid: u32) -> Result<bool> {
        for place in path.ancestors() {
            match self.lstat(place)? {
                Some(stat) if stat.uid != uid => return Ok(false),
                Some(stat) if stat.is_folder() => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }

    /// Reads the file at a path that [`Host::guarded_path`] gave.
    pub fn read_pinned(&mut self, path: &Path) -> Result<Vec<u8>> {
        if self.is_overlaid(path) {
            return Ok(self.read(path)?);
        }
        let pinned = Pinned::open(path, FileType::RegularFile)?;
        self.read(&pinned.path()).map_err(|error| Failure::cannot_io("read", path, error.cause))
    }
}
