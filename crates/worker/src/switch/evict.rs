//! Ends the workers of a run that has lost its controller, which may not know that yet.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use aplomb_ledger::{Result, lock_holder};
use rustix::process::{Pid, Signal, kill_process};

/// A worker that is asked to end first finishes its write, or its package manager.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);

pub fn end_workers_of(run: &str, folder: &Path) -> Result<()> {
    let Ok(lock) = fs::metadata(folder.join("lock")) else { return Ok(()) };
    let lock = (lock.dev(), lock.ino());
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    let mut workers: Vec<Pid> = pids.filter(|pid| holds(*pid, lock)).collect();
    // Asked after the search, so that those of a run which has taken the lock since are spared.
    if lock_holder(folder)?.is_none_or(|holder| holder.id != run) {
        return Ok(());
    }
    for signal in [Signal::TERM, Signal::KILL] {
        workers.retain(|pid| {
            holds(*pid, lock) && kill_process(*pid, signal).and(kill_process(*pid, Signal::CONT)).is_ok()
        });
        let began = Instant::now();
        while workers.iter().any(|pid| holds(*pid, lock)) && began.elapsed() < PATIENCE {
            std::thread::sleep(POLL);
        }
    }
    Ok(())
}

/// A process that only waits for the lock has the file open too, but shares no part of it.
fn holds(pid: Pid, lock: (u64, u64)) -> bool {
    let process = Path::new("/proc").join(pid.as_raw_nonzero().to_string());
    let shares = |info: String| info.lines().any(|line| line.starts_with("lock:") && line.contains(" READ "));
    // The locks come first, because to look at a file of a dead mount would hang.
    fs::read_dir(process.join("fdinfo")).into_iter().flatten().flatten().any(|entry| {
        fs::read_to_string(entry.path()).is_ok_and(shares)
            && fs::metadata(process.join("fd").join(entry.file_name()))
                .is_ok_and(|file| (file.dev(), file.ino()) == lock)
    })
}
