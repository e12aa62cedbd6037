//! A started program: feeding it, reading it, and ending its process group.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::Output;
use crate::Controller;

/// For standard output and error together. It must fit in one reply to the controller.
pub const MAX_OUTPUT_BYTES: usize = 100 << 20;
const PIPE_BYTES: usize = 64 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// How long output is still taken after the program's exit, while something that it started holds the pipes.
/// That may be a daemon, which never closes them, or a `tee` that is about to.
const LINGER: Duration = Duration::from_secs(1);
/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);

/// Whose program it is. The user's ends with the run, and a module's, such as `dpkg`, is left to finish.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Module,
    User { live: bool },
}

/// Why a program was ended.
pub enum Stop {
    Deadline,
    Interrupted,
    TooMuchOutput,
    Broken(io::Error),
}

impl<E: Into<io::Error>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Broken(error.into())
    }
}

/// Dropping it before the program has finished kills its process group.
pub struct Running {
    group: Group,
    /// Open until the program exits.
    exit: Option<PipeReader>,
    stdin: Feed,
    outputs: [Capture; 2],
}

impl Running {
    pub(super) fn spawn(mut process: std::process::Command, input: Option<Vec<u8>>) -> io::Result<Running> {
        let stdin = if input.is_some() { Stdio::piped() } else { Stdio::null() };
        let mut child = process.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let stdin =
            Feed { pipe: child.stdin.take().map(Into::into), bytes: input.unwrap_or_default(), sent: 0 };
        let pipes = [child.stdout.take().map(Into::into), child.stderr.take().map(Into::into)];
        let group = Group { leader: child, finished: false };
        if let Some(pipe) = &stdin.pipe {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        let outputs = pipes.map(|pipe| Capture { pipe, bytes: Vec::new() });
        Ok(Running { exit: Some(group.watch_leader()?), group, stdin, outputs })
    }

    pub(super) fn wait(
        mut self,
        deadline: Option<Instant>,
        controller: &mut dyn Controller,
        origin: Origin,
    ) -> Result<Output, Stop> {
        if let Err(stop) = self.follow(deadline, controller, origin) {
            self.terminate();
            return Err(stop);
        }
        let rc = self.group.reap()?;
        let [stdout, stderr] = self.outputs.map(Capture::into_text);
        Ok(Output { rc, stdout, stderr })
    }

    fn follow(
        &mut self,
        deadline: Option<Instant>,
        controller: &mut dyn Controller,
        origin: Origin,
    ) -> Result<(), Stop> {
        // At once, so that a long row of short commands counts too.
        let mut next_sign_of_life = Instant::now();
        while self.exit.is_some() {
            let wake = deadline.map_or(next_sign_of_life, |deadline| deadline.min(next_sign_of_life));
            self.exchange(wake, &mut |text| show(controller, origin, text))?;
            let now = Instant::now();
            if self.exit.is_some() && deadline.is_some_and(|deadline| now >= deadline) {
                return Err(Stop::Deadline);
            }
            if self.exit.is_some() && origin != Origin::Module && controller.is_gone() {
                return Err(Stop::Interrupted);
            }
            if now >= next_sign_of_life {
                controller.keep_alive();
                next_sign_of_life = now + KEEP_ALIVE;
            }
        }
        self.drain(LINGER, &mut |text| show(controller, origin, text))
    }

    /// Goes on until the program has exited and its pipes are closed, or `limit` has passed.
    fn drain(&mut self, limit: Duration, show: &mut dyn FnMut(&[u8])) -> Result<(), Stop> {
        self.stdin.pipe = None;
        let end = Instant::now() + limit;
        while self.exit.is_some() || self.outputs.iter().any(|capture| capture.pipe.is_some()) {
            self.exchange(end, show)?;
            if Instant::now() >= end {
                break;
            }
        }
        Ok(())
    }

    /// Asks the group to end. What is left of it is killed when it is dropped.
    fn terminate(mut self) {
        self.group.signal(Signal::TERM);
        // A stopped process would not act on TERM.
        self.group.signal(Signal::CONT);
        // The first reason to stop is the one that is reported.
        let _ = self.drain(GRACE, &mut |_| {});
    }

    /// Waits until something happens or it is time to `wake`, and serves each pipe that is ready.
    fn exchange(&mut self, wake: Instant, show: &mut dyn FnMut(&[u8])) -> Result<(), Stop> {
        let [stdout, stderr, stdin, exited] = self.ready(wake)?;
        for (capture, _) in self.outputs.iter_mut().zip([stdout, stderr]).filter(|(_, ready)| *ready) {
            show(capture.read()?);
        }
        if stdin {
            self.stdin.write();
        }
        if exited {
            self.exit = None;
        }
        let printed: usize = self.outputs.iter().map(|capture| capture.bytes.len()).sum();
        if printed > MAX_OUTPUT_BYTES { Err(Stop::TooMuchOutput) } else { Ok(()) }
    }

    fn ready(&self, wake: Instant) -> io::Result<[bool; 4]> {
        let pipes = [
            (self.outputs[0].pipe.as_ref().map(AsFd::as_fd), PollFlags::IN),
            (self.outputs[1].pipe.as_ref().map(AsFd::as_fd), PollFlags::IN),
            (self.stdin.pipe.as_ref().map(AsFd::as_fd), PollFlags::OUT),
            (self.exit.as_ref().map(AsFd::as_fd), PollFlags::IN),
        ];
        let mut open: Vec<_> = pipes
            .iter()
            .filter_map(|(pipe, wanted)| Some(PollFd::from_borrowed_fd((*pipe)?, *wanted)))
            .collect();
        let timeout =
            Timespec::try_from(wake.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
        retry_on_intr(|| poll(&mut open, Some(&timeout)))?;
        let mut answers = open.iter().map(|pipe| !pipe.revents().is_empty());
        Ok(pipes.map(|(pipe, _)| pipe.is_some() && answers.next() == Some(true)))
    }
}

fn show(controller: &mut dyn Controller, origin: Origin, text: &[u8]) {
    if origin == (Origin::User { live: true }) && !text.is_empty() {
        controller.show_output(text);
    }
}

/// The leader is reaped only at the very end, so until then the group's id cannot pass to another process.
struct Group {
    leader: Child,
    finished: bool,
}

impl Group {
    /// A pipe that closes when the leader exits. Unlike a pidfd, this works on kernels before 5.3.
    fn watch_leader(&self) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        let pid = Pid::from_child(&self.leader);
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            // An error means that the leader is already gone.
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            drop(writer);
        })?;
        Ok(reader)
    }

    fn signal(&self, signal: Signal) {
        // Nothing more can be done about a group that is gone, or that has changed to another user.
        let _ = kill_process_group(Pid::from_child(&self.leader), signal);
    }

    fn reap(&mut self) -> io::Result<i32> {
        self.finished = true;
        let status = self.leader.wait()?;
        Ok(status.code().unwrap_or_else(|| -status.signal().unwrap_or_default()))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.finished {
            self.signal(Signal::KILL);
            // A process that is stuck in the kernel, as on a dead NFS mount, must not be waited for.
            let _ = self.leader.try_wait();
        }
    }
}

struct Feed {
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
    sent: usize,
}

impl Feed {
    fn write(&mut self) {
        let Some(pipe) = &self.pipe else { return };
        match rustix::io::write(pipe, &self.bytes[self.sent..]) {
            Ok(count) => self.sent += count,
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A program is free to leave its input unread.
            Err(_) => self.sent = self.bytes.len(),
        }
        if self.sent == self.bytes.len() {
            self.pipe = None;
        }
    }
}

struct Capture {
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
}

impl Capture {
    /// Gives the bytes that are new.
    fn read(&mut self) -> io::Result<&[u8]> {
        let known = self.bytes.len();
        if let Some(pipe) = &self.pipe {
            self.bytes.reserve(PIPE_BYTES);
            if retry_on_intr(|| rustix::io::read(pipe, spare_capacity(&mut self.bytes)))? == 0 {
                self.pipe = None;
            }
        }
        Ok(&self.bytes[known..])
    }

    fn into_text(mut self) -> String {
        self.bytes.shrink_to_fit();
        String::from_utf8(self.bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}
