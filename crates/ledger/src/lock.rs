//! The machine's lock, as two bytes of one file. The kernel frees both when their holders die.
//!
//! Every session of the writing run shares the first. The second gives one process at a time its turn at the files.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aplomb_modules::Host;
use aplomb_protocol::ledger::RunInfo;

use crate::format::{Stored, bytes_of};
use crate::{Result, cannot};

const RUN: libc::off_t = 0;
const TURN: libc::off_t = 1;
const POLL: Duration = Duration::from_millis(5);
/// The worker of a run that has just ended may need a moment to exit.
const SILENT_WAIT: Duration = Duration::from_millis(250);
const TURN_LIMIT: Duration = Duration::from_secs(600);

pub struct Lock {
    file: Arc<File>,
    path: PathBuf,
}

pub struct Turn(Arc<File>);

impl Drop for Turn {
    fn drop(&mut self) {
        // Unlocking what is locked cannot fail.
        let _ = control(&self.0, libc::F_OFD_SETLK, libc::F_UNLCK, TURN);
    }
}

impl Lock {
    pub fn take(folder: &Path, run: &RunInfo, limit: Duration, host: &mut Host) -> Result<Lock> {
        let path = folder.join("lock");
        let file =
            File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path);
        let lock = Lock { file: file.map_err(cannot("open", &path))?.into(), path };
        let (began, mut has_said) = (Instant::now(), false);
        loop {
            let Some(holder) = lock.try_for(run, host)? else { return Ok(lock) };
            let holder = describe(&holder);
            if began.elapsed() >= limit || host.controller.is_gone() {
                let seconds = limit.as_secs();
                return Err(format!("The host is locked by {holder}. Gave up after {seconds} s."));
            }
            if began.elapsed() >= SILENT_WAIT && !std::mem::replace(&mut has_said, true) {
                host.controller.show_output(format!("waiting for {holder}\n").as_bytes());
            }
            pause(host);
            // The other run may change anything.
            host.forget();
        }
    }

    /// Gives the run that is in the way.
    fn try_for(&self, run: &RunInfo, host: &mut Host) -> Result<Option<RunInfo>> {
        let _turn = self.turn(host)?;
        match holder_of(&self.file, &self.path)? {
            Some(holder) if holder.id != run.id => return Ok(Some(holder)),
            Some(_) => {}
            // In place, which takes no room on a full disk.
            None => self.file.write_all_at(&bytes_of(run), 0).map_err(cannot("write", &self.path))?,
        }
        control(&self.file, libc::F_OFD_SETLK, libc::F_RDLCK, RUN).map_err(cannot("lock", &self.path))?;
        Ok(None)
    }

    pub fn turn(&self, host: &mut Host) -> Result<Turn> {
        let began = Instant::now();
        loop {
            match control(&self.file, libc::F_OFD_SETLK, libc::F_WRLCK, TURN) {
                Ok(_) => return Ok(Turn(self.file.clone())),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(cannot("lock", &self.path)(error));
                }
                Err(_) if began.elapsed() >= TURN_LIMIT => {
                    return Err(cannot("lock", &self.path)("another worker hangs while it holds it"));
                }
                Err(_) => pause(host),
            }
        }
    }

    /// Whether another session of the run holds it too.
    pub fn is_shared(&self) -> Result<bool> {
        Ok(holder_of(&self.file, &self.path)?.is_some())
    }
}

/// The run that holds the lock. Takes nothing and waits for nothing.
pub fn holder(folder: &Path) -> Result<Option<RunInfo>> {
    let path = folder.join("lock");
    match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => holder_of(&file.map_err(cannot("open", &path))?, &path),
    }
}

fn holder_of(file: &File, path: &Path) -> Result<Option<RunInfo>> {
    if control(file, libc::F_OFD_GETLK, libc::F_WRLCK, RUN).map_err(cannot("lock", path))? == libc::F_UNLCK {
        return Ok(None);
    }
    let note = fs::read(path).map_err(cannot("read", path))?;
    Ok(Some(RunInfo::take(&mut &note[..]).unwrap_or_default()))
}

fn describe(run: &RunInfo) -> String {
    let since = jiff::Timestamp::from_second(run.started).unwrap_or_default().strftime("%F %T UTC");
    format!("`aplomb {}` by {}, running since {since}", run.command, run.by)
}

fn pause(host: &mut Host) {
    host.controller.keep_alive();
    std::thread::sleep(POLL);
}

/// Locks of an open file can be tested without taking them, which `flock`'s cannot. Gives the kind that was found.
fn control(file: &File, command: i32, kind: i32, byte: libc::off_t) -> io::Result<i32> {
    // SAFETY: zeros are a valid `flock`, and these commands touch no memory but that one structure.
    unsafe {
        let mut lock = libc::flock { l_type: kind as _, l_start: byte, l_len: 1, ..std::mem::zeroed() };
        match libc::fcntl(file.as_raw_fd(), command, &raw mut lock) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        }
    }
}
