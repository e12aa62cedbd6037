//! Exchanges with one host.

use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use aplomb_protocol::frame::encode;
use aplomb_protocol::message::{Batch, Order, Reply};
use aplomb_protocol::tally::Tally;
use aplomb_protocol::{Outcome, Request};
use tokio::time::{Instant, timeout};

use crate::connect::{connect, describe};
use crate::feeder::Feeder;
use crate::patience::Patience;
use crate::process::{Process, Step};
use crate::{Client, Error, Shared, Target};

/// A connection that was idle for this long is tried before it is used: the host may have rebooted.
const STALE_AFTER: Duration = Duration::from_secs(5);
const PROBE_LIMIT: Duration = Duration::from_secs(10);
/// Of fetched files that are refused, in one exchange. Only hanging up stops one that has no end.
const MAX_REFUSED_BYTES: usize = 64 << 20;

/// Dropping it ends the connection without waiting.
pub struct Session {
    shared: Rc<Shared>,
    target: Target,
    /// The connection, and since when it is idle. An exchange that fails or is cancelled does not put it back.
    idle: Option<(Process, Instant)>,
}

impl Session {
    pub(crate) fn new(shared: Rc<Shared>, target: Target) -> Session {
        Session { shared, target, idle: None }
    }

    /// Runs each of `run` and gives its outcome to `client`. Then observes `ahead`, and returns the outcomes up to
    /// the first that needs a change or fails. After an error, the next exchange connects again.
    pub async fn exchange(
        &mut self,
        run: &[Request],
        ahead: &[Request],
        client: &mut dyn Client,
    ) -> Result<Vec<Outcome>, Error> {
        let batch = self.encode(run, ahead)?;
        let mut process = match self.take_live_process(client).await {
            Some(mut process) => {
                process.outbox.bytes = batch;
                process
            }
            // Boxed, because a handshake's state is large and short-lived.
            None => Box::pin(connect(&self.shared, &self.target, &{ batch })).await?,
        };
        let observed =
            Exchange::new(run, ahead, client).follow(&mut process, self.shared.options.silence_limit).await?;
        self.rest(process);
        Ok(observed)
    }

    fn rest(&mut self, mut process: Process) {
        process.idle = true;
        process.inbox.shrink();
        self.idle = Some((process, Instant::now()));
    }

    /// Whether the worker of the last exchange is still there for the next.
    pub async fn is_connected(&mut self) -> bool {
        self.take_live_process(&mut Vec::new()).await.map(|process| self.rest(process)).is_some()
    }

    /// Makes the next exchange log in anew, even where the user's configuration shares connections.
    pub async fn reset(&mut self) {
        self.idle = None;
        let Target::Ssh(ssh) = &self.target else { return };
        let Ok(mut stop) = ssh.options() else { return };
        stop.args(["-O", "stop", "--", &ssh.host])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // It fails when nothing is shared, which is the usual case.
        timeout(PROBE_LIMIT, tokio::process::Command::from(stop).kill_on_drop(true).status()).await.ok();
    }

    fn encode(&self, run: &[Request], ahead: &[Request]) -> Result<Vec<u8>, Error> {
        let batch =
            Batch { run: run.into(), ahead: ahead.into(), silence_limit: self.shared.options.silence_limit };
        let mut bytes = Vec::new();
        match encode(&Order::Batch(batch), &mut bytes) {
            Ok(()) => Ok(bytes),
            // What is wrong with a later task is that task's error.
            Err(_) if !ahead.is_empty() => self.encode(run, &[]),
            Err(fault) => Err(Error::new(format!("The task cannot be sent: it makes {fault}"))),
        }
    }

    async fn take_live_process(&mut self, client: &mut dyn Client) -> Option<Process> {
        let (mut process, since) = self.idle.take()?;
        process.idle = false;
        if process.has_exited() {
            return None;
        }
        if since.elapsed() >= STALE_AFTER {
            process.outbox.bytes = self.encode(&[], &[]).ok()?;
            let limit = PROBE_LIMIT.min(self.shared.options.silence_limit);
            Exchange::new(&[], &[], client).follow(&mut process, limit).await.ok()?;
        }
        Some(process)
    }
}

struct Exchange<'a> {
    run: &'a [Request],
    ahead: &'a [Request],
    client: &'a mut dyn Client,
    tally: Tally<'a>,
    feeder: Feeder,
    /// Why the current request's fetched file could not be kept.
    fetch_error: Option<String>,
    refused_bytes: usize,
    observed: Vec<Outcome>,
}

impl<'a> Exchange<'a> {
    fn new(run: &'a [Request], ahead: &'a [Request], client: &'a mut dyn Client) -> Exchange<'a> {
        let (tally, feeder) = (Tally::new(run, ahead), Feeder::default());
        Exchange {
            run,
            ahead,
            client,
            tally,
            feeder,
            fetch_error: None,
            refused_bytes: 0,
            observed: Vec::new(),
        }
    }

    async fn follow(mut self, process: &mut Process, silence_limit: Duration) -> Result<Vec<Outcome>, Error> {
        let mut patience = Patience::new(silence_limit);
        loop {
            while process.inbox.holds::<Reply>()? {
                if self.handle(process.inbox.take()?)? {
                    return Ok(self.observed);
                }
            }
            let index = self.tally.answered();
            patience.wait_for(index, self.run.iter().chain(self.ahead).nth(index))?;
            if process.outbox.is_empty() {
                self.feeder.fill(&mut process.outbox.bytes, self.client)?;
            }
            match timeout(silence_limit, process.step()).await {
                Ok(Step::Read | Step::Wrote) => {}
                Ok(Step::Closed) => {
                    let message =
                        format!("The connection to the worker was lost{}", describe(process.finish().await));
                    return Err(Error::new(message).quoting(&process.words.quote()));
                }
                Err(_) => return Err(silent(silence_limit).quoting(&process.words.quote())),
            }
        }
    }

    /// True at the end of the exchange.
    fn handle(&mut self, reply: Reply) -> Result<bool, Error> {
        let index = self.tally.answered();
        self.tally.admit(&reply)?;
        match reply {
            Reply::Outcome(outcome) if index >= self.run.len() => self.observed.push(outcome),
            Reply::Outcome(outcome) => {
                let (failure, wrote) = (self.fetch_error.take(), outcome.wrote);
                self.client
                    .outcome(index, failure.map_or(outcome, |why| Outcome { wrote, ..Outcome::failed(why) }));
            }
            Reply::Output(text) => self.client.output(index, text),
            Reply::Fetched(bytes) => match &self.fetch_error {
                None => {
                    let error = self.client.fetched(index, bytes).err();
                    self.fetch_error = error.map(|error| format!("Cannot save the fetched file: {error}"));
                }
                Some(why) if self.refused_bytes > MAX_REFUSED_BYTES => {
                    return Err(Error::new(format!("{why}. The host kept sending it, and was given up")));
                }
                Some(_) => self.refused_bytes += bytes.len(),
            },
            Reply::Want(spans) => self.feeder.want(spans)?,
            Reply::Beat | Reply::Pretended(_) | Reply::Consult(_) => {}
            Reply::Done => return Ok(self.feeder.expect_idle().map(|()| true)?),
        }
        Ok(false)
    }
}

fn silent(limit: Duration) -> Error {
    Error::new(format!("The host sent nothing for {} s, and was given up", limit.as_secs_f32())).with_hint(
        "It may be frozen, cut off, or waiting for a dead mount. The task that was running may still take effect.",
    )
}
