//! The machine as modules see it. Every observation goes through here, so that it can be cached.

pub mod accounts;
mod clock;
mod digests;
mod expand;
pub mod fetched;
pub mod files;
pub mod network;
pub mod packages;
pub mod packages_apt;
pub mod packages_listing;
pub mod packages_rpm;
pub(crate) mod pinned;
pub mod process;
pub mod settings;
pub mod snapshot;
#[cfg(test)]
pub(crate) mod testing;
pub mod units;
mod units_bus;
mod units_scripts;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aplomb_protocol::{Blob, Payload, Request};

use crate::Pretence;
use crate::change::transfer::Answer;
use crate::pretence::OverlaidFolders;
use crate::warden::Warden;

/// The other end of the connection. By default there is none.
pub trait Controller {
    /// Writes the content of a payload's blob to `sink`, checked against its digest.
    fn receive(&mut self, _blob: &Blob, _sink: &mut dyn Write) -> io::Result<()> {
        Err(io::Error::other("no content comes from a controller here"))
    }

    /// Sends a piece of the file that the current request fetches.
    fn send(&mut self, _bytes: &[u8]) -> io::Result<()> {
        Err(io::Error::other("there is no controller to send a file to"))
    }

    /// Sends what a running command has just printed.
    fn show_output(&mut self, _text: &[u8]) {}

    /// Says that long work is still moving, so that the controller does not give the host up. Cheap to call.
    fn keep_alive(&mut self) {}

    /// Whether the run was interrupted or the link is lost.
    fn is_gone(&self) -> bool {
        false
    }
}

/// For work that goes on with no controller, as a job's or an agent's does.
pub struct Alone;

impl Controller for Alone {}

/// Lives for one batch of requests, which bounds the age of what it caches.
pub struct Host<'a> {
    pub controller: &'a mut dyn Controller,
    pub warden: Option<&'a dyn Warden>,
    environment: Vec<(String, String)>,
    timeout: Option<u32>,
    deadline: Option<Instant>,
    live_output: bool,
    /// The current request holds a secret.
    pub(crate) has_secret_request: bool,
    /// Whether return values that cost time are worth gathering for the current request.
    pub detailed: bool,
    /// Whether they include a `diff`.
    pub diffing: bool,
    /// Only for return values that are worded differently in check mode. Plans never depend on it.
    pub(crate) checking: bool,
    /// Observations show what earlier requests pretended to do.
    pub(crate) pretending: bool,
    pub(crate) pretence: Pretence,
    /// Why something that the current request tried to read is known only to a real run.
    pub(crate) unknowable: Option<String>,
    pub(crate) planned_changes: bool,
    /// The request's turn has not come, and its outcome may be thrown away.
    pub(crate) looking_ahead: bool,
    /// The run was told to replace hand edits.
    pub(crate) overwrites: bool,
    pub(crate) purport: aplomb_protocol::approval::Purport,
    /// The one file of the current request's payload.
    pub(crate) payload: Option<Blob>,
    /// To the HTTP request that the current one has sent.
    pub(crate) answer: Option<Answer>,
    /// The real paths of the folders that resources were named in: as they are, and in pretence.
    real_folders: [HashMap<PathBuf, PathBuf>; 2],
    pub(crate) overlaid_folders: OverlaidFolders,
    accounts: accounts::Accounts,
    packages: packages::Packages,
    pub(crate) units: units::Units,
}

impl<'a> Host<'a> {
    pub fn new(controller: &'a mut dyn Controller) -> Host<'a> {
        Host::in_session(controller, Pretence::default())
    }

    /// With what the session's earlier batches pretended.
    pub fn in_session(controller: &'a mut dyn Controller, pretence: Pretence) -> Host<'a> {
        Host {
            controller,
            warden: None,
            environment: Vec::new(),
            timeout: None,
            deadline: None,
            live_output: false,
            has_secret_request: false,
            detailed: true,
            diffing: false,
            checking: false,
            pretending: false,
            pretence,
            unknowable: None,
            planned_changes: false,
            looking_ahead: false,
            overwrites: false,
            purport: Default::default(),
            payload: None,
            answer: None,
            real_folders: Default::default(),
            overlaid_folders: OverlaidFolders::default(),
            accounts: accounts::Accounts::default(),
            packages: packages::Packages::default(),
            units: units::Units::default(),
        }
    }

    /// For work that belongs to no task.
    pub(crate) fn until(controller: &'a mut dyn Controller, deadline: Instant) -> Host<'a> {
        Host { deadline: Some(deadline), ..Host::new(controller) }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub fn begin(&mut self, request: &Request) {
        self.environment.clone_from(&request.environment);
        if let Some(folder) = &request.folder {
            std::env::set_current_dir(folder).ok();
        }
        self.timeout = request.timeout.filter(|seconds| *seconds > 0);
        self.deadline = self.timeout.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
        self.live_output = request.live_output;
        self.detailed = request.detailed;
        self.has_secret_request = request.secret;
        self.diffing = request.detailed && request.diff;
        self.checking = request.check;
        self.pretending = request.check && request.pretend;
        self.unknowable = None;
        self.planned_changes = false;
        self.payload = if let Payload::File(file) = &request.payload { Some(file.blob) } else { None };
        self.answer = None;
        self.purport.clone_from(&request.purport);
        self.overwrites = request.ticket.as_ref().is_some_and(|ticket| ticket.overwrite);
    }

    /// The ledger must learn of a task that has timed out too.
    pub(crate) fn without_deadline<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let deadline = self.deadline.take();
        let result = work(self);
        self.deadline = deadline;
        result
    }

    /// After a change that may make some path lead elsewhere.
    pub(crate) fn forget_folders(&mut self) {
        (self.real_folders, self.overlaid_folders) = Default::default();
    }

    /// Does `work` on the host as it was pretended to be, or else as it is.
    pub(crate) fn viewing<T>(&mut self, pretending: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.pretending, pretending);
        let result = work(self);
        self.pretending = before;
        result
    }

    /// Drops every cached observation, after something that may have changed any of them.
    pub fn forget(&mut self) {
        self.forget_all_but_units();
        self.units.forget();
    }

    /// After a change to `path` that leaves every other path leading where it did.
    pub(crate) fn forget_file(&mut self, path: &Path) {
        self.accounts.forget_file(path);
        self.packages = packages::Packages::default();
        self.units.forget();
    }

    pub(crate) fn forget_all_but_units(&mut self) {
        self.forget_folders();
        self.accounts = accounts::Accounts::default();
        self.packages = packages::Packages::default();
    }

    /// A variable of the task's `environment`, or else of the worker's own.
    pub fn variable(&self, name: &str) -> Option<String> {
        let set = self.environment.iter().rev().find(|(key, _)| key == name);
        set.map(|(_, value)| value.clone()).or_else(|| std::env::var(name).ok())
    }

    /// Every variable that a program would get.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let text = |word: OsString| word.to_string_lossy().into_owned();
        let own = std::env::vars_os().map(move |(name, value)| (text(name), text(value)));
        own.chain(self.environment.iter().cloned())
    }
}
