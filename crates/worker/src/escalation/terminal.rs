//! The pseudo-terminal that su, doas and sudo's `requiretty` need.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

pub fn is_present() -> bool {
    File::open("/dev/tty").is_ok()
}

/// Makes a new terminal the command's own and its standard error. Gives our end, then the command's.
pub fn attach(command: &mut Command) -> io::Result<(File, File)> {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&ours)?;
    unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = File::from(rustix::fs::open(ptsname(&ours, Vec::new())?, flags, Mode::empty())?);
    command.stderr(theirs.try_clone()?);
    let take_terminal = || {
        rustix::process::setsid()?;
        Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stderr())?)
    };
    // SAFETY: `take_terminal` makes only system calls, so it is safe between fork and exec.
    unsafe { command.pre_exec(take_terminal) };
    Ok((ours.into(), theirs))
}

/// Whether echo is off, as it is while a password is read.
pub fn hides_input(terminal: &File) -> bool {
    tcgetattr(terminal).is_ok_and(|settings| !settings.local_modes.contains(LocalModes::ECHO))
}

/// Gives up the controlling terminal, so that a command which would ask on it fails instead of hanging.
pub fn leave() {
    // For a session's leader that would be a hangup.
    let leads_session = rustix::process::getsid(None) == Ok(rustix::process::getpid());
    if let (Ok(terminal), false) = (File::open("/dev/tty"), leads_session) {
        // SAFETY: the descriptor is open, and this request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}
