//! The dead-man switch's files, and the steps from one status to the next.

mod fire;

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_modules::Host;
use aplomb_protocol::ledger::RunInfo;
use aplomb_protocol::switch::{Arming, Lifeline, Record, Report, Status};
use aplomb_pytext::whole::make_private_folder;
use rustix::time::ClockId;

use crate::book::Moment;
use crate::format::Stored;
use crate::journal::{Journal, damaged};
use crate::{Ledger, Result, SECOND, cannot, read_clock};

pub(crate) const RECORD: &str = "rollout";
const ARMED: &str = "switch";
const CHARGE: &str = "switch/charge";
const PULSE: &str = "switch/pulse";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// What an armed switch holds.
#[derive(Debug, PartialEq)]
pub struct Charge {
    pub run: RunInfo,
    pub deadline: u32,
    /// The environment's search path, which a unit would not have.
    pub path: Option<String>,
    /// Only the copy of the worker beside it can read this.
    pub(crate) lifeline: Encoded,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Encoded(pub Vec<u8>);

impl Charge {
    pub fn lifeline(&self) -> Result<Lifeline> {
        postcard::from_bytes(&self.lifeline.0)
            .map_err(|error| format!("The stored handlers are damaged: {error}"))
    }
}

/// The last heartbeat.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Pulse {
    pub boot: String,
    /// By that boot's monotonic clock.
    pub heard: Moment,
    pub extension: u32,
}

/// The switch of the ledger in one folder, which nobody else changes while this lives.
pub struct Switch {
    folder: PathBuf,
    _guard: File,
}

impl Switch {
    pub fn seize(folder: &Path) -> Result<Switch> {
        Ok(Switch { folder: folder.to_owned(), _guard: await_lock(&folder.join("rollout.lock"))? })
    }

    /// Waits until no other process watches this switch. The caller does, until it closes the file.
    pub fn take_watch(folder: &Path) -> Result<File> {
        await_lock(&folder.join("watch.lock"))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the switch's own copy of the worker goes.
    pub fn program(&self) -> PathBuf {
        self.folder.join(ARMED).join("worker")
    }

    pub fn record(&self) -> Result<Option<Record>> {
        read(self.folder.join(RECORD))
    }

    /// The record, if its switch is still there.
    pub fn live(&self) -> Result<Option<Record>> {
        Ok(self.record()?.filter(|record| record.status.is_live()))
    }

    pub fn put_record(&self, record: Option<&Record>) -> Result<()> {
        let path = self.folder.join(RECORD);
        match record {
            Some(record) => Journal::at(path, true).replace(record),
            None => fs::remove_file(&path).map_err(cannot("remove", &path)),
        }
    }

    pub fn charge(&self) -> Result<Charge> {
        let path = self.folder.join(CHARGE);
        read(path.clone())?.ok_or_else(|| damaged(&path, "is missing"))
    }

    /// Stores all but the program. The record comes last, because it is what arms the switch.
    pub fn arm(&self, arming: &Arming, run: &RunInfo, host: &Host) -> Result<()> {
        let (armed, path) = (self.folder.join(ARMED), self.folder.join(CHARGE));
        make_private_folder(&armed).map_err(cannot("create", &armed))?;
        let lifeline = Encoded(postcard::to_stdvec(&arming.lifeline).map_err(cannot("write", &path))?);
        let charge =
            Charge { run: run.clone(), deadline: arming.deadline, path: host.variable("PATH"), lifeline };
        Journal::at(path, true).replace(&charge)?;
        let (run, status, report) = (run.id.clone(), Status::Armed, Report::default());
        self.put_record(Some(&Record { run, status, report, ..arming.record.clone() }))
    }

    fn armed_for(&self, run: &str) -> Result<Option<Record>> {
        Ok(self.record()?.filter(|record| record.run == run && record.status == Status::Armed))
    }

    pub fn renew(&self, run: &str, extension: Option<u32>) -> Result<()> {
        let is_live = self.live()?.is_some_and(|record| record.run == run);
        if is_live { self.beat(extension).map(drop) } else { Ok(()) }
    }

    pub fn disarm(&self, run: &str) -> Result<()> {
        let Some(record) = self.armed_for(run)? else { return Ok(()) };
        self.put_record(Some(&Record { status: Status::Confirmed, ..record }))
    }

    /// Removes what an armed switch holds, secrets included.
    pub fn empty(&self) -> Result<()> {
        let armed = self.folder.join(ARMED);
        if armed.exists() { fs::remove_dir_all(&armed).map_err(cannot("remove", &armed)) } else { Ok(()) }
    }

    /// The first call after arming, and after each boot, starts the deadline.
    pub fn time_left(&self, deadline: u32) -> Result<Duration> {
        let pulse = match self.pulse().filter(|pulse| pulse.boot == boot()) {
            Some(pulse) => pulse,
            None => self.beat(None)?,
        };
        let allowed = Duration::from_secs(u64::from(deadline) + u64::from(pulse.extension));
        let silent = (read_clock(ClockId::Monotonic) - pulse.heard).max(0);
        Ok(allowed.saturating_sub(Duration::new((silent / SECOND) as u64, (silent % SECOND) as u32)))
    }

    /// One that cannot be read is written anew.
    fn pulse(&self) -> Option<Pulse> {
        read(self.folder.join(PULSE)).ok()?
    }

    fn beat(&self, extension: Option<u32>) -> Result<Pulse> {
        let extension = extension.or_else(|| Some(self.pulse()?.extension)).unwrap_or(0);
        let pulse = Pulse { boot: boot(), heard: read_clock(ClockId::Monotonic), extension };
        Journal::at(self.folder.join(PULSE), true).replace(&pulse).map(|()| pulse)
    }
}

fn boot() -> String {
    fs::read_to_string(BOOT_ID).unwrap_or_default()
}

pub(crate) fn read<T: Stored>(path: PathBuf) -> Result<Option<T>> {
    Ok(Journal::at(path, false).read()?.frames.pop())
}

fn await_lock(path: &Path) -> Result<File> {
    let file = File::options().append(true).create(true).mode(0o600).open(path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(cannot("lock", path))
}

impl Ledger {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The session's run, if that holds the lock.
    pub fn writing_run(&self) -> Result<&RunInfo> {
        self.lock().map(|_| &self.run)
    }

    pub fn rollout(&self) -> Result<Option<Record>> {
        read(self.folder.join(RECORD))
    }

    /// Whether the session's run is under an armed switch. One that a switch has taken back may not write.
    pub(crate) fn heed_switch(&mut self) -> Result<bool> {
        if let Some(record) = self.rollout.read::<Record>().ok().and_then(|mut news| news.frames.pop()) {
            self.switch = (record.run == self.run.id).then_some(record.status);
        }
        match self.switch {
            None | Some(Status::Confirmed) => Ok(false),
            Some(Status::Armed) => Ok(true),
            Some(_) => {
                Err(format!("This host has taken the run {} back, so it may write no more.", self.run.id))
            }
        }
    }
}
