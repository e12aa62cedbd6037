//! The `ssh` or `sh` process of a session, and its three pipes.

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use aplomb_protocol::frame::{Inbox, READ_BYTES};
use aplomb_protocol::words::LastWords;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, kill_process, kill_process_group, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::yield_now;
use tokio::time::timeout;

use crate::child::Child;

/// How long a process whose output has closed gets to exit.
const EXIT_LIMIT: Duration = Duration::from_secs(2);
/// How long standard error is read after that. A shared connection's master may hold it open.
const LINGER: Duration = Duration::from_millis(100);

/// The limit on open files as it was, which children get back: some programs are slow or wrong with a high one.
#[derive(Clone, Copy)]
pub struct DescriptorLimit(Rlimit);

impl DescriptorLimit {
    pub fn raise() -> DescriptorLimit {
        let limit = getrlimit(Resource::Nofile);
        // If this fails, the connections beyond the limit say so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        DescriptorLimit(limit)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ssh,
    Local,
}

pub enum Step {
    Read,
    Wrote,
    Closed,
}

pub struct Process {
    kind: Kind,
    child: Child,
    stdin: Sender,
    stdout: Receiver,
    stderr: Option<Receiver>,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub words: LastWords,
    /// Between exchanges, and so fit to be ended gently.
    pub idle: bool,
    /// The last read left more in the pipe.
    is_behind: bool,
}

#[derive(Default)]
pub struct Outbox {
    pub bytes: Vec<u8>,
    /// Follows `bytes`, and is not copied for each host.
    pub program: &'static [u8],
    sent: usize,
    total_sent: u64,
    broken: bool,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.pending().is_empty()
    }

    fn pending(&self) -> &[u8] {
        if self.bytes.is_empty() { self.program } else { &self.bytes[self.sent..] }
    }

    fn advance(&mut self, count: usize) {
        self.total_sent += count as u64;
        if self.bytes.is_empty() {
            self.program = &self.program[count..];
        } else if self.sent + count == self.bytes.len() {
            (self.bytes, self.sent) = (Vec::new(), 0);
        } else {
            self.sent += count;
        }
    }
}

impl Process {
    pub fn spawn(command: &Command, kind: Kind, limit: DescriptorLimit) -> io::Result<Process> {
        let prepare = move || {
            setrlimit(Resource::Nofile, limit.0)?;
            if kind == Kind::Local {
                // It keeps the terminal, by which sudo remembers a recent password, but not the terminal's signals.
                return rustix::process::setpgid(None, None);
            }
            // Without a terminal, neither ssh nor a proxy can ask anything behind our back.
            rustix::process::setsid()?;
            rustix::process::set_parent_process_death_signal(Some(Signal::TERM))
        };
        let ((input, stdin), (stdout, output), (stderr, errors)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let (stdin, stdout) = (Sender::from_owned_fd(stdin.into())?, Receiver::from_owned_fd(stdout.into())?);
        let stderr = Some(Receiver::from_owned_fd(stderr.into())?);
        // SAFETY: `prepare` makes only system calls.
        let child = unsafe { Child::start(command, [input.into(), output.into(), errors.into()], &prepare) }?;
        let (inbox, outbox, words) = Default::default();
        Ok(Process {
            kind,
            child,
            stdin,
            stdout,
            stderr,
            inbox,
            outbox,
            words,
            idle: false,
            is_behind: false,
        })
    }

    /// Reads and writes at once, so that neither end can block the other. Safe to cancel.
    pub async fn step(&mut self) -> Step {
        // All hosts share one task, in which a host that never pauses would leave the others no turn.
        if std::mem::take(&mut self.is_behind) {
            yield_now().await;
        }
        loop {
            let can_write = !self.outbox.is_empty() && !self.outbox.broken;
            tokio::select! {
                biased;
                read = self.stdout.read_buf(self.inbox.room()) => {
                    self.is_behind = read.as_ref().is_ok_and(|count| *count >= READ_BYTES);
                    return if read.is_ok_and(|count| count > 0) { Step::Read } else { Step::Closed };
                }
                written = self.stdin.write(self.outbox.pending()), if can_write => match written {
                    Ok(count) => {
                        self.outbox.advance(count);
                        return Step::Wrote;
                    }
                    // What is still to be read says why.
                    Err(_) => self.outbox.broken = true,
                },
                () = listen(&mut self.stderr, &mut self.words), if self.stderr.is_some() => {}
            }
        }
    }

    /// After [`Step::Closed`]: gathers the last words, and gives the status if the process exits.
    pub async fn finish(&mut self) -> Option<ExitStatus> {
        let exit = async {
            loop {
                tokio::select! {
                    status = self.child.wait() => return status,
                    () = listen(&mut self.stderr, &mut self.words), if self.stderr.is_some() => {}
                }
            }
        };
        let status = timeout(EXIT_LIMIT, exit).await.ok().flatten();
        timeout(LINGER, listen(&mut self.stderr, &mut self.words)).await.ok();
        status
    }

    /// Waits for nothing. The worker ends by itself when its input closes.
    pub fn abort(&self) {
        let Some(pid) = self.child.id() else { return };
        // A process that has just exited needs no signal.
        let _ = match self.kind {
            // ssh ends its own proxy, but spares that of a shared connection which outlives it.
            Kind::Ssh if self.idle => kill_process(pid, Signal::TERM),
            Kind::Ssh => kill_process_group(pid, Signal::KILL),
            // A stopped worker would not see its input close.
            Kind::Local => kill_process_group(pid, Signal::CONT),
        };
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.has_exited()
    }

    /// Whether all that was written is still in the pipe. ssh reads it only once it has logged in.
    pub fn read_nothing(&self) -> bool {
        rustix::io::ioctl_fionread(&self.stdin) == Ok(self.outbox.total_sent)
    }

    pub fn has_input(&self, inode: u64) -> bool {
        rustix::fs::fstat(&self.stdin).is_ok_and(|pipe| pipe.st_ino == inode)
    }
}

/// Reads standard error to its end. Safe to cancel.
async fn listen(stderr: &mut Option<Receiver>, words: &mut LastWords) {
    let mut buffer = [0; 1024];
    while let Some(pipe) = stderr {
        match pipe.read(&mut buffer).await {
            Ok(count @ 1..) => words.push(&buffer[..count]),
            _ => *stderr = None,
        }
        yield_now().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.abort();
    }
}
