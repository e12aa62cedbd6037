//! From sudo's start to a ready worker: the password, then the same bootstrap that started this one.

use std::io::{self, Seek, Write};
use std::time::{Duration, Instant};

use aplomb_protocol::Become;
use aplomb_protocol::bootstrap::{Bootstrap, Signal};
use aplomb_pytext::lock;

use super::child::Child;
use super::method::{self, Method};
use super::{Program, terminal};
use crate::link::{Link, read_into};

/// How soon a prompt is noticed.
const TICK: Duration = Duration::from_millis(2);

pub struct Refusal {
    pub message: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    PasswordMissing,
    /// The password was given, and trying it again could lock the account.
    PasswordRefused,
    /// The cached worker did not start.
    BrokenWorker,
    Other,
}

impl From<String> for Refusal {
    fn from(message: String) -> Refusal {
        Refusal { message, cause: Cause::Other }
    }
}

pub fn start(link: &Link, run_as: &Become, program: &Program, limit: Duration) -> Result<Child, Refusal> {
    let method = Method::named(&run_as.method)?;
    let argv = method.argv(run_as)?;
    link.flush();
    let attempt = |fresh| {
        let child =
            Child::spawn(method, &argv).map_err(|error| format!("Cannot run {}: {error}", argv[0]))?;
        Start { method, run_as, program, fresh, child, stage: Stage::Begun }.run(link, limit)
    };
    attempt(false)
        .or_else(|refusal| if refusal.cause == Cause::BrokenWorker { attempt(true) } else { Err(refusal) })
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Begun,
    PasswordGiven,
    InShell,
    Starting,
    Ready,
}

/// Why a start came to nothing.
enum Stop {
    /// For a password that is not there, or was wrong.
    Asked,
    TimedOut(Duration),
    Closed,
}

impl<E: Into<io::Error>> From<E> for Stop {
    fn from(_: E) -> Stop {
        Stop::Closed
    }
}

struct Start<'a> {
    method: Method,
    run_as: &'a Become,
    program: &'a Program,
    fresh: bool,
    child: Child,
    stage: Stage,
}

impl Start<'_> {
    fn run(mut self, link: &Link, limit: Duration) -> Result<Child, Refusal> {
        match self.follow(link, limit) {
            Ok(()) => Ok(self.child),
            Err(stop) => Err(self.refusal(stop)),
        }
    }

    fn follow(&mut self, link: &Link, limit: Duration) -> Result<(), Stop> {
        let begun = Instant::now();
        self.child.socket.set_write_timeout(Some(limit))?;
        while self.stage != Stage::Ready {
            if self.child.is_readable_within(TICK)? {
                if !read_into(&mut self.child.inbox, &self.child.socket)? {
                    return Err(Stop::Closed);
                }
                self.follow_signals()?;
            }
            if self.stage < Stage::InShell && self.is_asking() {
                self.give_password()?;
            }
            if begun.elapsed() >= limit || link.is_gone() {
                return Err(Stop::TimedOut(limit));
            }
            link.beat();
        }
        lock(&self.child.words).clear();
        Ok(self.child.socket.set_write_timeout(None)?)
    }

    fn follow_signals(&mut self) -> io::Result<()> {
        let Child { socket, inbox, words, .. } = &mut self.child;
        while self.stage != Stage::Ready {
            let Some(signal) = inbox.signal(&mut lock(words))? else { break };
            match signal {
                Signal::Shell => {
                    self.stage = Stage::InShell;
                    let build_id = &self.program.build_id;
                    let script =
                        Bootstrap { build_id, escalated: true, early_bytes: 0, fresh: self.fresh }.script();
                    socket.write_all(format!("{script}\n").as_bytes())?;
                }
                Signal::Missing { .. } => {
                    let mut file = &self.program.file;
                    socket.write_all(format!("{}\n", file.metadata()?.len()).as_bytes())?;
                    file.rewind()?;
                    io::copy(&mut file, socket)?;
                }
                Signal::Starting => self.stage = Stage::Starting,
                Signal::Ready { .. } => self.stage = Stage::Ready,
            }
        }
        Ok(())
    }

    /// BusyBox's su asks on standard output.
    fn is_asking(&self) -> bool {
        let hidden = terminal::hides_input(&self.child.side);
        let asks = |said: &[u8]| self.method.is_asking(&String::from_utf8_lossy(said), hidden);
        asks(lock(&self.child.words).as_bytes())
            || self.stage == Stage::Begun && asks(self.child.inbox.unread())
    }

    fn give_password(&mut self) -> Result<(), Stop> {
        let password =
            self.run_as.password.as_ref().filter(|_| self.stage == Stage::Begun).ok_or(Stop::Asked)?;
        self.stage = Stage::PasswordGiven;
        lock(&self.child.words).clear();
        // What follows a line break would be left for the shell.
        let line = format!("{}\n", password.lines().next().unwrap_or_default());
        match self.method {
            Method::Sudo => Ok(self.child.socket.write_all(line.as_bytes())?),
            Method::Su | Method::Doas => Ok((&*self.child.side).write_all(line.as_bytes())?),
        }
    }

    fn refusal(mut self, stop: Stop) -> Refusal {
        if !matches!(stop, Stop::Closed) {
            // The end of its input would count as one more wrong password. If this is not allowed, that ends it.
            let _ = self.child.process.kill();
        }
        lock(&self.child.words).push(self.child.inbox.unread());
        let (name, said) = (self.method.name(), self.child.end());
        let missing = || (format!("Task failed: Missing {name} password"), Cause::PasswordMissing);
        let incorrect = || (format!("Task failed: Incorrect {name} password"), Cause::PasswordRefused);
        let cause = match self.stage {
            Stage::PasswordGiven => Cause::PasswordRefused,
            Stage::Starting => Cause::BrokenWorker,
            _ => Cause::Other,
        };
        let (message, cause) = match (stop, self.stage) {
            (Stop::Asked, Stage::Begun) => missing(),
            (Stop::Asked, _) => incorrect(),
            (Stop::Closed, Stage::Begun) if method::wants_password(&said) => missing(),
            (Stop::Closed, Stage::PasswordGiven) if method::rejects_password(&said) => incorrect(),
            (Stop::Closed, _) => (format!("Cannot become {} with {name}: {said}", self.run_as.user), cause),
            (Stop::TimedOut(limit), _) => (
                format!(
                    "Task failed: Timeout ({}s) waiting for privilege escalation prompt: {said}",
                    limit.as_secs()
                ),
                cause,
            ),
        };
        Refusal { message: message.trim_end_matches([':', ' ']).to_owned(), cause }
    }
}
