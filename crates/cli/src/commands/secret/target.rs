//! A file that is about to be read and replaced.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use aplomb_project::fault_in;
use aplomb_secrets::Fault;
use aplomb_template::{Error, Result};

use super::{Context, cannot};
use crate::view;

const MAX_LINKS: usize = 40;

pub struct Target {
    /// Absolute, and as the user named it. Rules and formats go by this name.
    pub path: PathBuf,
    /// Behind any links.
    real: PathBuf,
}

/// Others who would write in the same folder wait until it is dropped.
pub struct Turn {
    _folder: File,
}

impl Target {
    pub fn new(context: &Context, name: &Path) -> Target {
        let mut real = context.environment.cwd.join(name);
        let path = aplomb_pytext::path::normalize(&real.to_string_lossy()).into();
        for _ in 0..MAX_LINKS {
            let Ok(next) = real.read_link() else { break };
            real = real.with_file_name(next);
        }
        Target { path, real }
    }

    pub fn name(&self) -> String {
        view::relative(&self.path).into_owned()
    }

    pub fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{}: {problem}", self.name()))
    }

    pub fn fault(&self, fault: Fault) -> Error {
        fault_in(self.name().as_ref(), fault)
    }

    pub fn is(&self, other: &Path) -> bool {
        self.path == other
            || other.canonicalize().is_ok_and(|other| self.real.canonicalize().is_ok_and(|own| own == other))
    }

    /// The clear copy that `aplomb.yml` pairs it with.
    pub fn clear_copy(&self, context: &Context) -> Option<Target> {
        let clear =
            context.listed().iter().filter(|file| self.is(&file.sealed)).find_map(|file| file.clear.as_ref());
        clear.map(|clear| Target::new(context, clear))
    }

    /// None if there is no such file.
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        match aplomb_pytext::bounded::read(&self.real) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(cannot("read", &self.path)),
        }
    }

    pub fn read_existing(&self) -> Result<Vec<u8>> {
        self.read()?.ok_or_else(|| Error::invalid(format!("{} does not exist", self.name())))
    }

    fn folder(&self) -> &Path {
        self.real.parent().unwrap_or(&self.real)
    }

    /// The lock is on the folder, since the file is replaced or not there yet.
    pub fn take_turn(&self) -> Result<Turn> {
        let lock = || {
            fs::create_dir_all(self.folder())?;
            let folder = File::open(self.folder())?;
            folder.lock().map(|()| Turn { _folder: folder })
        };
        lock().map_err(cannot("lock the folder of", &self.path))
    }

    /// All at once, with the old file's mode and owner. It is refused unless the file still holds `old`.
    pub fn replace(&self, old: Option<&[u8]>, new: &[u8], _turn: &Turn) -> Result<()> {
        if self.read()?.as_deref() != old {
            return Err(self.refusal("something else changed it meanwhile, so it was left alone"));
        }
        self.write(new).map_err(cannot("write", &self.path))
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut staged = tempfile::Builder::new().prefix(".aplomb-").tempfile_in(self.folder())?;
        staged.write_all(bytes)?;
        if let Ok(old) = self.real.metadata() {
            // Only root may give a file away. Anyone else becomes its owner, as with any editor.
            let _ = fchown(&staged, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&staged, None, Some(old.gid())));
            staged.as_file().set_permissions(old.permissions())?;
        }
        staged.as_file().sync_all()?;
        staged.persist(&self.real)?;
        File::open(self.folder())?.sync_all()
    }
}
