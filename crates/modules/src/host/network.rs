//! What modules fetch, and the private folders that they keep it in meanwhile.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use aplomb_protocol::Blob;

use crate::change::file_entries::{STAGING_PREFIX, without_path};
use crate::http::{Request, Response, masked};
use crate::{Failure, Host, Result};

const POLL: Duration = Duration::from_millis(200);

/// A folder that only the worker's user can enter, and that goes when this does.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes an empty file in it.
    pub fn file(&self, name: &str) -> Result<(PathBuf, File)> {
        let path = self.0.join(name);
        let file = File::create_new(&path).map_err(Failure::cannot("create", &path))?;
        Ok((path, file))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0).is_err() {
            unlock(&self.0);
            _ = fs::remove_dir_all(&self.0);
        }
    }
}

/// An archive can hold folders that their owner may not change.
fn unlock(folder: &Path) {
    _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| unlock(&entry.path()));
}

impl Host<'_> {
    /// To be called before an observation that is slow or that others can see. It waits for its task's turn.
    pub fn not_ahead(&self) -> Result<()> {
        if self.looking_ahead { Err(Failure::new("This is not observed ahead.")) } else { Ok(()) }
    }

    /// The failure of a request that cannot be compared without a real run.
    pub fn cannot_know(&mut self, reason: &str) -> Failure {
        self.unknowable = Some(reason.to_owned());
        Failure::new(reason)
    }

    /// In `place`, or else in `TMPDIR` or `/var/tmp`, which unlike `/tmp` is not kept in memory.
    pub fn scratch(&self, place: Option<&Path>) -> Result<Scratch> {
        self.not_ahead()?;
        let usual = PathBuf::from(self.variable("TMPDIR").unwrap_or_else(|| "/var/tmp".to_owned()));
        let place = place.unwrap_or(&usual);
        let mut builder = tempfile::Builder::new();
        let made =
            builder.prefix(STAGING_PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(place);
        Ok(Scratch(
            made.map_err(without_path).map_err(Failure::cannot("create a directory in", place))?.keep(),
        ))
    }

    /// Puts a file of the request's payload in `scratch`.
    pub fn receive(&mut self, blob: &Blob, scratch: &Scratch) -> Result<PathBuf> {
        let (path, mut file) = scratch.file("source")?;
        if blob.size > 0 {
            self.controller.receive(blob, &mut file).map_err(Failure::cannot("write", &path))?;
        }
        Ok(path)
    }

    /// Fails only if the task's time is up or the controller is gone.
    pub fn exchange(&mut self, request: Request) -> Result<Response> {
        self.not_ahead()?;
        let request = Request { variables: self.variables().collect(), ..request };
        let (sender, receiver) = mpsc::channel();
        (std::thread::Builder::new().spawn(move || _ = sender.send(request.send())))
            .map_err(|error| Failure::new(format!("Cannot start the request: {error}")))?;
        loop {
            match receiver.recv_timeout(POLL) {
                Ok(response) => return Ok(response),
                Err(RecvTimeoutError::Timeout) if !self.controller.is_gone() => {
                    self.progress().map_err(|_| self.timed_out())?;
                }
                Err(_) => return Err(Failure::new("The request was broken off.")),
            }
        }
    }

    /// Like [`Host::exchange`], and fails unless the server gives what was asked for.
    pub fn fetch(&mut self, request: Request) -> Result<Response> {
        let url = masked(&request.url);
        let response = self.exchange(request)?;
        if !response.is_success() {
            return Err(Failure::new(format!("Failure downloading {url}, {}", response.message)));
        }
        Ok(response)
    }
}
