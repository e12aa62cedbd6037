//! `wait_for_connection`, and knocking at a host until it answers.

use std::rc::Rc;
use std::time::Duration;

use aplomb_protocol::{self as protocol, Fields, Outcome, Request};
use aplomb_template::{Result, dict};
use aplomb_transport::Target;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Args, Prepared, Wait, seconds};
use crate::Status;
use crate::execution::{Call, Execution, Manner, Reply};
use crate::run::Run;

pub const PARAMETERS: &[&str] = &["connect_timeout", "delay", "sleep", "timeout"];
/// Once connected, how long a host that went down without a word is waited for before the next attempt.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);

pub struct Connection {
    delay: Duration,
    knocking: Knocking,
}

pub(super) struct Knocking {
    pub timeout: Duration,
    pub pause: Duration,
    pub connect_timeout: Option<Duration>,
    /// For one attempt. Without it, one may take all the time.
    pub answer_limit: Option<Duration>,
}

pub fn wait_for_connection(execution: &Execution, args: &Args) -> Result<Prepared> {
    let time = |name, default| {
        Ok::<_, aplomb_template::Error>(
            seconds(execution, args, name)?.unwrap_or(Duration::from_secs(default)),
        )
    };
    let knocking = Knocking::new(time("timeout", 600)?, time("sleep", 1)?, Some(time("connect_timeout", 5)?));
    Ok(Wait::Connection(Connection { delay: time("delay", 0)?, knocking }).into())
}

impl Connection {
    pub(super) async fn wait(self, execution: &mut Execution<'_>) -> Result<Reply> {
        let (run, manner, start) = (execution.flow.run, execution.manner()?, Instant::now());
        let ping = Call::aside(&manner, "ping", Fields::new());
        if manner.template.pretend {
            let reply = execution.send_one(ping).await;
            return Ok(if reply.status == Status::Ok { Reply::ok(dict! { "elapsed" => 0 }) } else { reply });
        }
        if manner.template.check {
            return Ok(Reply::skipped(
                dict! { "msg" => "`wait_for_connection` did not execute due to check mode" },
            ));
        }
        sleep(self.delay).await;
        let answer = self.knocking.until(run, &manner, ping.request, |_| true).await;
        let elapsed = start.elapsed().as_secs();
        Ok(match answer {
            Ok(()) => Reply::ok(dict! { "elapsed" => elapsed }),
            Err(why) => Reply::failed(
                dict! { "elapsed" => elapsed, "msg" => format!("timed out waiting for ping module test: {why}") },
            ),
        })
    }
}

impl Knocking {
    pub fn new(timeout: Duration, pause: Duration, connect_timeout: Option<Duration>) -> Knocking {
        Knocking { timeout, pause, connect_timeout, answer_limit: Some(ANSWER_LIMIT) }
    }

    /// Sends `request`, each time over a new connection, until it succeeds in a way that `accept` likes.
    /// The error is what stood in the way last. The task after it logs in afresh too.
    pub async fn until(
        &self,
        run: &Run,
        manner: &Rc<Manner>,
        request: Request,
        accept: impl Fn(&Outcome) -> bool,
    ) -> std::result::Result<(), String> {
        let request = Request { purport: protocol::approval::Purport::Reading, ..request };
        let mut target = manner.access.route.target.clone();
        if let Target::Ssh(ssh) = &mut target {
            ssh.connect_timeout =
                self.connect_timeout.map_or(ssh.connect_timeout, |limit| limit.as_secs() as u32);
            ssh.retries = 0;
            run.links.reset(&manner.access.route.machine).await;
        }
        let deadline = Instant::now() + self.timeout;
        let (mut session, mut why) = (run.links.transport.session(&target), "it did not answer".to_owned());
        while Instant::now() < deadline {
            let connecting = self.connect_timeout.unwrap_or_default();
            let limit =
                self.answer_limit.map_or(deadline, |limit| deadline.min(Instant::now() + connecting + limit));
            let mut outcomes = Vec::new();
            let attempt =
                timeout_at(limit, session.exchange(std::slice::from_ref(&request), &[], &mut outcomes)).await;
            match (outcomes.pop(), attempt) {
                (Some(outcome), _) if outcome.status != protocol::Status::Ok => {
                    why = outcome
                        .fields
                        .get("msg")
                        .and_then(protocol::Data::as_str)
                        .unwrap_or_default()
                        .to_owned();
                }
                (Some(outcome), _) if accept(&outcome) => return Ok(()),
                (Some(_), _) => why = "it still gives the same answer".to_owned(),
                (None, Ok(Err(error))) => why = error.message,
                (None, _) => {}
            }
            session.reset().await;
            sleep(self.pause.min(deadline.saturating_duration_since(Instant::now()))).await;
        }
        Err(why)
    }
}
