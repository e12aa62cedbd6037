//! Making and removing folders, links and temporary files.

use std::ffi::CStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use aplomb_pytext::random_number;
use rustix::fs::{AtFlags, CWD, Dir, OFlags};
use rustix::io::Errno;

use super::file_attributes::Settings;
use crate::files::Mode;
use crate::host::files::{Kind, Stat, folder_of};
use crate::{Failure, Host, Result};

/// Starts the name of what is not in place yet. The dot keeps it out of `conf.d/*`.
pub const STAGING_PREFIX: &str = ".aplomb-";

pub(super) fn make_folder(path: &Path, settings: &Settings, host: &mut Host) -> Result<()> {
    let mode = match settings.wanted.mode {
        Some(Mode::Bits(bits)) => bits & 0o777,
        _ => 0o777,
    };
    match DirBuilder::new().mode(mode).create(path) {
        // Several hosts of a play may be one machine.
        Err(error)
            if error.kind() == ErrorKind::AlreadyExists
                && host.lstat(path)?.is_some_and(|s| s.is_folder()) => {}
        made => made.map_err(Failure::cannot("create the directory", path))?,
    }
    settings.apply_at(path, None, host)
}

/// Puts the link that `make` creates in the place of `before`, which may be an empty folder.
pub(super) fn link(path: &Path, before: Option<&Stat>, make: impl Fn(&Path) -> io::Result<()>) -> Result<()> {
    let place = || {
        let staged = tempfile::Builder::new().prefix(STAGING_PREFIX).make_in(folder_of(path), &make)?;
        if before.is_some_and(Stat::is_folder) {
            fs::remove_dir(path)?;
        }
        // Not `persist`: renaming one name of a file to another leaves both, and dropping removes the first.
        fs::rename(staged.path(), path)
    };
    place().map_err(|error: io::Error| Failure::cannot("link", path)(without_path(error)).with("path", path))
}

/// The `tempfile` crate adds the random name to its errors, which would make equal failures differ.
pub(crate) fn without_path(error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() { error } else { error.kind().into() }
}

pub(super) fn remove(path: &Path, host: &mut Host) -> Result<()> {
    let name =
        std::ffi::CString::new(path.as_os_str().as_bytes()).map_err(Failure::cannot("remove", path))?;
    remove_at(CWD, &name, host).map_err(Failure::cannot("remove", path))
}

/// Works through descriptors, so that it never follows a link, even one that appears meanwhile.
fn remove_at(parent: BorrowedFd, name: &CStr, host: &mut Host) -> io::Result<()> {
    host.progress()?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let removed = match rustix::fs::openat(parent, name, flags, rustix::fs::Mode::empty()) {
        Ok(folder) => {
            let mut entries = Dir::new(folder)?;
            while let Some(entry) = entries.read().transpose()? {
                if !matches!(entry.file_name().to_bytes(), b"." | b"..") {
                    remove_at(entries.fd()?, entry.file_name(), host)?;
                }
            }
            rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
        }
        Err(Errno::NOTDIR | Errno::LOOP) => rustix::fs::unlinkat(parent, name, AtFlags::empty()),
        Err(error) => Err(error),
    };
    match removed {
        Err(Errno::NOENT) => Ok(()),
        other => Ok(other?),
    }
}

/// The name has only small letters and digits, like Ansible's, since playbooks name other things after it.
pub(crate) fn temporary_name(folder: &Path, prefix: &str, suffix: &str) -> PathBuf {
    folder.join(format!("{prefix}{:08x}{suffix}", random_number() as u32))
}

pub(super) fn make_temporary(folder: &Path, kind: Kind, prefix: &str, suffix: &str) -> Result<PathBuf> {
    loop {
        let path = temporary_name(folder, prefix, suffix);
        let made = match kind {
            Kind::Folder => DirBuilder::new().mode(0o700).create(&path),
            _ => File::options().write(true).create_new(true).mode(0o600).open(&path).map(drop),
        };
        match made {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => {
                return made.map(|()| path).map_err(Failure::cannot("create a temporary file in", folder));
            }
        }
    }
}
