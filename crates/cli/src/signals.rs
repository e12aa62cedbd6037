//! The signals that end a run.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::oneshot;

use crate::exit;

/// A run that is stuck, as in a lookup or on a pipe that nobody reads, cannot end itself.
const GRACE: Duration = Duration::from_secs(3);

static IS_PATIENT: AtomicBool = AtomicBool::new(false);

/// From now on no signal cuts this program short. For a command whose children must be waited for.
pub fn be_patient() {
    IS_PATIENT.store(true, Ordering::Relaxed);
}

/// Calls `stop` at each signal that would have ended the program.
pub fn relay(stop: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = ending_signals()?;
    std::thread::Builder::new().spawn(move || signals.forever().for_each(|_| stop())).map(drop)
}

fn ending_signals() -> io::Result<Signals> {
    Signals::new([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal)))
}

/// Is ready at the first of Ctrl-C, SIGTERM and SIGHUP.
pub fn interruption() -> io::Result<oneshot::Receiver<()>> {
    let mut signals = ending_signals()?;
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        signals.forever().next();
        let _ = sender.send(());
        std::thread::sleep(GRACE);
        if !IS_PATIENT.load(Ordering::Relaxed) {
            signal_hook::low_level::exit(exit::INTERRUPTED.into());
        }
    })?;
    Ok(receiver)
}

/// As SIGHUP is under `nohup`.
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
