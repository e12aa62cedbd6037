//! From no process to a worker that has the first batch.

use std::cell::Cell;
use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use aplomb_protocol::bootstrap::{Bootstrap, Signal, VERSION};
use aplomb_protocol::frame::Fault;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use crate::askpass::{Caller, Listener};
use crate::process::{Kind, Process, Step};
use crate::questions::Interview;
use crate::{Error, Shared, SshTarget, Target, ssh};

/// ssh's exit code for its own failures.
const SSH_FAILED: i32 = 255;
/// How often a host that drops connections unanswered is tried again, beyond `retries`.
const THROTTLED_RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The end of an upload waits in ssh's buffers, where its progress cannot be seen.
const UPLOAD_PATIENCE: u32 = 4;

/// Spaces handshakes out. Each takes about 80 ms of a core, and too many at once would make them all time out.
pub struct Gate(Semaphore);

impl Gate {
    /// A handshake that takes longer is waiting for the network, so it makes way for the next.
    const LEASE: Duration = Duration::from_secs(1);

    pub fn new() -> Gate {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Gate(Semaphore::new((12 * cores).max(16)))
    }

    async fn admit<T>(&self, handshake: impl Future<Output = T>) -> T {
        let permit = self.0.acquire().await;
        tokio::pin!(handshake);
        if let Ok(result) = tokio::time::timeout(Gate::LEASE, &mut handshake).await {
            return result;
        }
        drop(permit);
        handshake.await
    }
}

/// What might cure a failed attempt. Each but `Nothing` needs the certainty that no request ran.
#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    Nothing,
    Retry,
    Wait,
    Reinstall,
    /// ssh's or sshd's own timer ran out while the user was being asked.
    DropTimeout,
}

struct Failure(Error, Remedy);

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure(error, Remedy::Nothing)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::new(format!("The host sent {fault}"))
    }
}

/// Starts a worker and gives it `batch`, without waiting a round trip in between.
pub async fn connect(shared: &Shared, target: &Target, batch: &[u8]) -> Result<Process, Error> {
    let ssh = if let Target::Ssh(ssh) = target { Some(ssh) } else { None };
    let mut attempt = Attempt { shared, ssh, batch, fresh: false, timed: true, unheard: Cell::default() };
    let (mut retries, mut waits) = (ssh.map_or(0, |ssh| ssh.retries), THROTTLED_RETRIES);
    let mut pause = FIRST_PAUSE;
    loop {
        let Failure(error, remedy) = match shared.gate.admit(attempt.run()).await {
            Ok(process) => return Ok(process),
            Err(failure) => failure,
        };
        match remedy {
            Remedy::Reinstall if !attempt.fresh => attempt.fresh = true,
            Remedy::DropTimeout if attempt.timed => attempt.timed = false,
            Remedy::Wait if waits > 0 => waits -= 1,
            Remedy::Wait | Remedy::Retry if retries > 0 => retries -= 1,
            _ => return Err(error),
        }
        // Hosts that were turned away together must not come back together.
        sleep(pause + pause * (getrandom::u32().unwrap_or(0) % 100) / 100).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

struct Attempt<'a> {
    shared: &'a Shared,
    ssh: Option<&'a SshTarget>,
    batch: &'a [u8],
    fresh: bool,
    timed: bool,
    /// A question and its answer, which came after ssh had given up. The next attempt need not ask again.
    unheard: Cell<Option<(String, String)>>,
}

impl Attempt<'_> {
    async fn run(&self) -> Result<Process, Failure> {
        let (mut process, listener) = self.spawn()?;
        process.outbox.bytes = self.batch.to_vec();
        let interview = Interview::new(&self.shared.desk, self.ssh.and_then(|ssh| ssh.password.as_deref()));
        let (starting, uploaded, at_prompts) = Default::default();
        let handshake = Handshake { attempt: self, process, interview, starting, uploaded, at_prompts };
        handshake.run(listener).await
    }

    fn spawn(&self) -> Result<(Process, Option<Listener>), Error> {
        let Shared { options, desk, descriptors, .. } = self.shared;
        let build_id = options.workers.build_id()?;
        let script =
            Bootstrap { build_id, escalated: false, early_bytes: self.batch.len(), fresh: self.fresh }
                .script();
        let (command, kind, listener) = match self.ssh {
            Some(ssh) => {
                let mut command = ssh.command(&script, desk.is_attended(), self.timed)?;
                let listener = Listener::attach(&mut command, &options.askpass).map_err(cannot_listen)?;
                (command, Kind::Ssh, Some(listener))
            }
            None => {
                let mut command = Command::new("/bin/sh");
                command.args(["-c", &script]);
                if let Some(folder) = &options.local_folder {
                    command.current_dir(folder);
                }
                (command, Kind::Local, None)
            }
        };
        let program = command.get_program().display();
        let process = Process::spawn(&command, kind, *descriptors);
        Ok((process.map_err(|error| Error::new(format!("Cannot run {program}: {error}")))?, listener))
    }

    fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.ssh.map_or(0, |ssh| ssh.connect_timeout).into())
    }
}

fn cannot_listen(error: io::Error) -> Error {
    Error::new(format!("Cannot take ssh's questions: {error}"))
}

struct Handshake<'a> {
    attempt: &'a Attempt<'a>,
    process: Process,
    interview: Interview<'a>,
    /// The script has come to starting the worker.
    starting: bool,
    /// The host lacked the worker, and so dropped the batch.
    uploaded: bool,
    at_prompts: Duration,
}

impl Handshake<'_> {
    async fn run(mut self, listener: Option<Listener>) -> Result<Process, Failure> {
        let mut deadline = Instant::now() + self.limit();
        loop {
            // Noise from the host is no progress.
            let progressed = tokio::select! {
                biased;
                step = self.process.step() => match step {
                    Step::Closed => return Err(self.closed().await),
                    Step::Wrote => true,
                    Step::Read if self.follow_signals()? => return Ok(self.process),
                    Step::Read => false,
                },
                Some(caller) = async { Some(listener.as_ref()?.accept().await) } => {
                    self.answer(caller.map_err(cannot_listen)?).await?;
                    true
                }
                () = sleep_until(deadline) => return Err(self.timed_out()),
            };
            if progressed {
                deadline = Instant::now() + self.limit();
            }
        }
    }

    fn limit(&self) -> Duration {
        let silence = self.attempt.shared.options.silence_limit;
        // ssh's own timeout comes first, since it can say more.
        let connecting = silence.max(self.attempt.connect_timeout() * 11 / 10);
        if self.uploaded { silence * UPLOAD_PATIENCE } else { connecting }
    }

    /// True once the worker is ready.
    fn follow_signals(&mut self) -> Result<bool, Error> {
        let Process { inbox, outbox, words, .. } = &mut self.process;
        while let Some(signal) = inbox.signal(words)? {
            match signal {
                Signal::Missing { system, architecture, has_gzip } if !self.uploaded && outbox.is_empty() => {
                    let program = self.attempt.shared.options.workers.program_for(&system, &architecture)?;
                    let (sizes, bytes) = program.upload(has_gzip)?;
                    (outbox.bytes, outbox.program) = (sizes.into_bytes(), bytes);
                    self.uploaded = true;
                }
                Signal::Starting => self.starting = true,
                Signal::Ready { version } if version == VERSION => {
                    if self.uploaded {
                        outbox.bytes.extend(self.attempt.batch);
                    }
                    words.clear();
                    return Ok(true);
                }
                Signal::Ready { .. } => {
                    let error = Error::new(format!("The worker is not of this program's version, {VERSION}"));
                    return Err(error.with_hint("Rebuild the workers in APLOMB_WORKERS."));
                }
                _ => return Err(Fault::Unexpected("a step of the worker's start out of turn").into()),
            }
        }
        Ok(false)
    }

    async fn answer(&mut self, mut caller: Caller) -> Result<(), Error> {
        let asked = Instant::now();
        let question = caller.question().await.map_err(cannot_listen)?;
        let answer = match self.attempt.unheard.take().filter(|(asked, _)| *asked == question.text) {
            Some((_, answer)) => Ok(Some(answer)),
            None => self.interview.answer(&question.text, !self.process.has_input(question.input)).await,
        };
        self.at_prompts += asked.elapsed();
        match answer {
            Ok(Some(answer)) if self.process.has_exited() => {
                self.attempt.unheard.set(Some((question.text, answer)))
            }
            // If ssh has stopped waiting, its last words say why.
            Ok(Some(answer)) => drop(caller.answer(&answer).await),
            Ok(None) => {}
            Err(error) => {
                // ssh would take a refusal for an empty password, and try it.
                self.process.abort();
                return Err(error);
            }
        }
        Ok(())
    }

    /// Whether another attempt would neither repeat a request nor try a secret twice.
    fn may_retry(&self) -> bool {
        (self.uploaded || self.process.read_nothing()) && !self.interview.took_place()
    }

    fn timed_out(&self) -> Failure {
        let error =
            Error::new(format!("The connection did not complete within {} s", self.limit().as_secs()));
        let remedy = if self.may_retry() { Remedy::Retry } else { Remedy::Nothing };
        Failure(error.quoting(&self.process.words.quote()), remedy)
    }

    async fn closed(&mut self) -> Failure {
        let status = self.process.finish().await;
        self.process.words.push(self.process.inbox.unread());
        let words = self.process.words.quote();
        let ssh_failed =
            self.attempt.ssh.is_some() && status.is_none_or(|status| status.code() == Some(SSH_FAILED));
        // ssh also exits with its own code when the worker crashes, but then says nothing about the connection.
        let link_failed = ssh_failed && (!self.starting || words.to_lowercase().contains("connect"));
        if link_failed {
            // `pct` fails with ssh's code.
            let way = if self.attempt.ssh.is_some_and(|ssh| ssh.container.is_some()) {
                "ssh and pct"
            } else {
                "ssh"
            };
            let error = Error::new(format!("Failed to connect to the host via {way}")).quoting(&words);
            let hint = ssh::hint_for(&words, self.attempt.ssh.is_some_and(|ssh| ssh.password.is_some()));
            return Failure(Error { hint: hint.map(Into::into), ..error }, self.remedy(&words));
        }
        let error = Error::new(format!("Cannot start the worker{}", describe(status))).quoting(&words);
        Failure(error, if self.starting && !self.uploaded { Remedy::Reinstall } else { Remedy::Nothing })
    }

    fn remedy(&self, words: &str) -> Remedy {
        let gave_up = words.contains("timed out") || words.contains("Connection closed");
        let user_was_slow =
            self.at_prompts > (self.attempt.connect_timeout() / 2).max(Duration::from_millis(500));
        match self.may_retry() {
            _ if gave_up && user_was_slow && self.process.read_nothing() => Remedy::DropTimeout,
            true if ssh::was_turned_away(words) => Remedy::Wait,
            true => Remedy::Retry,
            false => Remedy::Nothing,
        }
    }
}

/// Such as ` (exit status: 1)`.
pub fn describe(status: Option<ExitStatus>) -> String {
    status.map(|status| format!(" ({status})")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn handshakes_that_hang_make_way() {
        let gate = Gate(Semaphore::new(2));
        let start = Instant::now();
        let hang = || gate.admit(std::future::pending::<()>());
        tokio::select! {
            biased;
            _ = async { tokio::join!(hang(), hang()) } => unreachable!(),
            admitted = gate.admit(async { Instant::now() }) => assert_eq!(admitted - start, Gate::LEASE),
        }
    }
}
