//! One task on one host: its condition, its loop, its retries and the judging of its result.

mod bridged;
mod call;
mod looping;
mod outcome;
mod relay;
mod reply;
mod secrecy;
mod send;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use aplomb_project::HostId;
use aplomb_project::playbook::{Keyword, Task};
use aplomb_protocol::ledger::Author;
use aplomb_template::{Error, ErrorKind, Result, Text, Value, dict};
pub use bridged::Bridging;
pub use call::{Call, Manner};
use indexmap::IndexSet;
pub use reply::{Effect, Finished, Reply};

use crate::actions::{self, Prepared};
use crate::ahead::Findings;
use crate::convert::number;
use crate::flow::{Flow, Rest};
use crate::route::Delegate;
use crate::variables::{Lead, Learned, Vars, not_yet_known};
use crate::{Event, Heading, Report, Status};

const DEFAULT_RETRIES: f64 = 3.0;
const DEFAULT_DELAY: f64 = 5.0;

#[derive(Clone, Copy)]
pub enum Mode<'r> {
    /// `alone` means that no other host is running a task.
    Real { heading: &'r Arc<Heading>, rest: &'r Rest<'r>, alone: bool },
    /// Only finds out what the task would ask of the host. Never waits, reports or changes anything.
    Scout(&'r RefCell<Findings>),
}

pub struct Execution<'r> {
    pub flow: Flow<'r>,
    pub task: &'r Task,
    pub host: HostId,
    pub vars: Vars<'r>,
    mode: Mode<'r>,
    /// Kept from item to item, unless it depends on the item.
    manner: Option<Rc<Manner>>,
    pub author: OnceCell<Rc<Author>>,
    /// Some item made a difference to a resource.
    altered: bool,
    /// What the items that ran would notify. If any of them changes something, all of it is notified.
    topics: Result<IndexSet<Text>>,
}

impl<'r> Execution<'r> {
    pub async fn run(
        flow: Flow<'r>,
        task: &'r Task,
        host: HostId,
        learned: Learned,
        mode: Mode<'r>,
    ) -> Finished {
        let (vars, fault) = match Vars::in_play(flow.run, flow.stage, &task.context, Some((host, learned))) {
            Ok(vars) => (vars, None),
            Err(error) => (Vars::before_hosts(flow.run, &task.context, &[]), Some(error)),
        };
        let mut execution = Execution {
            flow,
            task,
            host,
            vars,
            mode,
            manner: None,
            author: OnceCell::new(),
            altered: false,
            topics: Ok(IndexSet::new()),
        };
        (execution.vars.lead, execution.vars.module) = (execution.settled_lead(), task.action.module());
        let finished = match (fault, &task.looping) {
            (Some(error), _) => execution.finish(Reply::of_error(error), false),
            (None, Some(looping)) => execution.run_loop(looping).await,
            (None, None) => {
                let reply = execution.run_item().await;
                execution.finish(reply, true)
            }
        };
        if let Mode::Scout(findings) = mode
            && execution.vars.refused_effect.get()
        {
            findings.borrow_mut().stop();
        }
        finished
    }

    pub fn is_scout(&self) -> bool {
        matches!(self.mode, Mode::Scout(_))
    }

    /// A scout whose requests a host will store, and whose results are therefore made up.
    pub fn is_recording(&self) -> bool {
        matches!(self.mode, Mode::Scout(findings) if findings.borrow().is_recording())
    }

    /// For a task that a scout must neither do nor look past. `None` in the real run.
    pub fn end_scouting(&self) -> Option<Reply> {
        let Mode::Scout(findings) = self.mode else { return None };
        findings.borrow_mut().stop();
        Some(Reply::of_error(not_yet_known()))
    }

    pub fn heading_name(&self) -> Option<&str> {
        if let Mode::Real { heading, .. } = self.mode { Some(&heading.name) } else { None }
    }

    /// Runs the current item to its end, with retries.
    async fn run_item(&mut self) -> Reply {
        let mut prepared = self.prepare();
        let mut attempt = 1;
        loop {
            let mut reply = match prepared {
                Prepared::Ready(reply) => reply,
                Prepared::Call(call) => self.send_one(*call).await,
                Prepared::Bridged(task) => self.run_bridged(&task).await,
                Prepared::Pause(pause) => pause.wait(self.flow.run).await,
                Prepared::Wait(wait) => Box::pin(wait.carry_out(self)).await,
            };
            if reply.has_run() && self.retries().is_ok_and(|retries| retries > 0) {
                reply.fields.insert("attempts".into(), attempt.into());
            }
            let mut reply = self.judge(reply);
            match self.retry(&mut reply, attempt) {
                Ok(Some(delay)) => self.sleep(delay).await,
                Ok(None) => return reply,
                Err(error) => return Reply::of_error(error),
            }
            attempt += 1;
            prepared = actions::prepare(self);
        }
    }

    /// Checks the condition and renders the task.
    fn prepare(&mut self) -> Prepared {
        self.vars.trace.restart();
        match self.vars.first_false(&self.task.context.when) {
            Ok(None) => actions::prepare(self),
            Ok(Some(condition)) => Prepared::Ready(skipped_by(condition)),
            Err(error) => Prepared::Ready(Reply::of_error(error)),
        }
    }

    /// Applies `changed_when` and `failed_when`.
    fn judge(&mut self, mut reply: Reply) -> Reply {
        let task = self.task;
        let ran = reply.error.is_none() && matches!(reply.status, Status::Ok | Status::Failed);
        for (keyword, conditions) in
            [("changed_when", &task.changed_when), ("failed_when", &task.failed_when)]
        {
            if !ran || conditions.is_empty() || self.is_recording() {
                continue;
            }
            self.carry(&reply);
            match self.vars.first_false(conditions).map(|failing| failing.is_none()) {
                Ok(holds) if keyword == "changed_when" => {
                    reply.changed = holds;
                    reply.fields.insert("changed_when_result".into(), holds.into());
                }
                Ok(holds) => {
                    if reply.status == Status::Failed {
                        reply
                            .fields
                            .insert("failed_when_suppressed_exception".into(), reply::NO_TRACEBACK.into());
                    }
                    reply.status = if holds { Status::Failed } else { Status::Ok };
                    reply.fields.insert("failed_when_result".into(), holds.into());
                    if holds && !reply.fields.contains_key("msg") {
                        reply.fields.insert("msg".into(), "The failed_when condition is true".into());
                    }
                }
                Err(error) => return with_broken_condition(reply, keyword, error),
            }
        }
        reply
    }

    /// Lets the task's own conditions, and its later items, see this result.
    fn carry(&mut self, reply: &Reply) {
        if let Some(name) = &self.task.register {
            self.vars.carried.insert(name.clone().into(), reply.result().into());
        }
        if let Some(Effect::Learn { variables, owner: None, how }) = &reply.effect {
            self.vars.carry(*how, variables);
        }
    }

    fn retries(&self) -> Result<u32> {
        let unless_given = if self.task.until.is_empty() { 0.0 } else { DEFAULT_RETRIES };
        Ok(self.number(self.task.retries.as_ref(), "retries")?.unwrap_or(unless_given) as u32)
    }

    /// How long to wait before trying again, if the task is to be tried again.
    fn retry(&mut self, reply: &mut Reply, attempt: u32) -> Result<Option<Duration>> {
        let task = self.task;
        let retries = if reply.has_run() && !self.is_recording() { self.retries()? } else { 0 };
        if retries == 0 {
            return Ok(None);
        }
        self.carry(reply);
        let done = if task.until.is_empty() {
            !reply.has_failed()
        } else {
            self.vars.first_false(&task.until)?.is_none()
        };
        if done {
            return Ok(None);
        }
        if attempt > retries || self.flow.pretends() {
            reply.fields.insert("attempts".into(), retries.into());
            // `failed_when` has the last word, even over an `until` that never held.
            if task.failed_when.is_empty() {
                reply.status = Status::Failed;
            }
            return Ok(None);
        }
        let Mode::Real { heading, .. } = self.mode else { return Err(not_yet_known()) };
        let host = self.flow.run.name(self.host);
        self.flow.run.emit(Event::Retry { task: heading.clone(), host, retries_left: retries + 1 - attempt });
        let delay = self.number(task.delay.as_ref(), "delay")?.unwrap_or(DEFAULT_DELAY);
        Ok(Some(Duration::from_secs_f64(delay.max(0.0))))
    }

    /// A task waits for the world to change, so earlier observations end here.
    async fn sleep(&self, time: Duration) {
        tokio::time::sleep(time).await;
        self.flow.run.note_write();
    }

    pub fn number(&self, value: Option<&Value>, what: &str) -> Result<Option<f64>> {
        let value = value.map(|value| self.vars.resolve(value)).transpose()?;
        value
            .filter(|value| !matches!(value, Value::None | Value::Omit))
            .map(|value| number(&value, what))
            .transpose()
    }

    fn is_ignored(&self, reply: &Reply) -> bool {
        let keyword = match reply.status {
            Status::Failed if !reply.refused => Keyword::IgnoreErrors,
            Status::Unreachable => Keyword::IgnoreUnreachable,
            _ => return false,
        };
        self.vars
            .flag(keyword)
            .inspect_err(|error| self.warn(error.clone()))
            .is_ok_and(|flag| flag == Some(true))
    }

    /// By the user, and not only by the view.
    fn is_diff_asked(&self) -> bool {
        self.vars.flag(Keyword::Diff).is_ok_and(|flag| flag.unwrap_or(self.flow.run.options.diff))
    }

    /// If the keyword itself is faulty, hiding is the safe side.
    pub fn is_censored(&self) -> bool {
        self.vars
            .flag(Keyword::NoLog)
            .map_or(true, |flag| flag.unwrap_or(self.flow.run.options.settings.no_log))
    }

    pub fn warn(&self, warning: Error) {
        if !self.is_scout() && !self.is_censored() {
            self.flow.run.warn(warning.at(&self.task.origin));
        }
    }

    /// The report of a result, unless this is only a look ahead.
    fn report(&self, reply: &Reply, ignored: bool) -> Option<Box<Report>> {
        let Mode::Real { heading, .. } = self.mode else { return None };
        let mut report = Box::new(reply.report(self.flow.run, heading, self.host));
        report.ignored = ignored;
        report.diff_asked = reply.changed && self.is_diff_asked()
            || reply.refused && self.vars.flag(Keyword::Diff).is_ok_and(|flag| flag != Some(false));
        report.error = report.error.take().map(|error| error.at(&self.task.origin));
        if self.is_censored() {
            let result = dict! { "censored" => "the result is hidden by no_log" }.into();
            *report =
                Report { result, censored: true, error: None, differences: vec![], diffs: vec![], ..*report };
            report.included = None;
        } else if reply.status != Status::Skipped {
            let delegate = Delegate::of(&self.vars).ok().flatten();
            report.delegate =
                delegate.map(|delegate| self.flow.run.loader.masker().mask(&delegate.name).as_ref().into());
        }
        Some(report)
    }

    /// Says whether the item's failure, if any, is ignored.
    fn settle_item(&mut self, reply: &mut Reply) -> bool {
        let ignored = self.is_ignored(reply);
        self.altered |= reply.changed && !reply.differences.is_empty();
        self.account_for_item(reply, ignored);
        if reply.status != Status::Skipped && (!self.is_scout() || self.is_recording()) {
            match (self.item_topics(), &mut self.topics) {
                (Ok(more), Ok(topics)) => topics.extend(more),
                (Err(error), topics @ Ok(_)) => *topics = Err(error),
                (_, Err(_)) => {}
            }
        }
        ignored
    }

    /// For a task with no loop, or one whose items are not known: `is_whole` tells which.
    fn finish(&mut self, mut reply: Reply, is_whole: bool) -> Finished {
        let ignored = self.settle_item(&mut reply);
        let finished = self.conclude(reply, ignored, None);
        self.account_for_task(&finished, is_whole);
        finished
    }

    /// Reports the task's result. `items` are the results of its loop.
    fn conclude(&mut self, mut reply: Reply, mut ignored: bool, items: Option<Vec<Value>>) -> Finished {
        let mut notify = Vec::new();
        let topics = self.topics.clone().map(Vec::from_iter);
        if let (Ok(topics), false) = (&topics, self.is_scout()) {
            self.flow.foresee_topics(self.host, topics, reply.changed || reply.has_failed());
        }
        if reply.changed && !reply.has_failed() {
            match topics.clone() {
                Ok(topics) => notify = topics,
                Err(error) => (reply, ignored) = (Reply::of_error(error), false),
            }
        }
        if let Some(mut report) = self.report(&reply, ignored) {
            report.is_loop = items.is_some();
            self.flow.run.emit(Event::Result(report));
        }
        reply.fields.extend(items.map(|items| ("results".into(), items.into())));
        reply.effect = reply.effect.take().filter(|_| !reply.has_failed());
        let left_owing = topics.ok().filter(|_| self.altered && reply.has_failed()).unwrap_or_default();
        Finished { ignored, notify, left_owing, ..Finished::of(reply, self.task.register.is_some()) }
    }

    /// What the current item would notify.
    pub fn item_topics(&self) -> Result<Vec<Text>> {
        let topics = self.vars.keyword(Keyword::Notify)?.unwrap_or_default();
        Ok(topics.as_items().iter().flat_map(Value::as_items).map(|topic| topic.to_string().into()).collect())
    }

    /// The lead while no request is queued.
    fn settled_lead(&self) -> Lead {
        if self.is_scout() { Lead::Scout } else { Lead::None }
    }
}

/// The module's own message stays, unless it has none or has crashed.
fn with_broken_condition(mut reply: Reply, keyword: &str, error: Error) -> Reply {
    const CRASHED: &str = "Task failed: Module failed";
    let fault = match error.kind() {
        ErrorKind::Invalid => error.clone().rendering("expression"),
        _ => error.clone().within("Error while evaluating conditional"),
    }
    .framed();
    let start = match reply.fields.get("msg").map(Value::to_string) {
        None => Some("Task failed: Action failed"),
        Some(said) => said.starts_with(CRASHED).then_some(CRASHED),
    };
    let message = start.map(|start| format!("{start}: A '{keyword}' expression failed: {fault}"));
    reply.fields.extend(message.map(|message| ("msg".into(), message.into())));
    reply.fields.insert(format!("{keyword}_result").into(), fault.into());
    if reply.status == Status::Failed {
        reply.fields.insert(format!("{keyword}_suppressed_exception").into(), reply::NO_TRACEBACK.into());
    }
    Reply { status: Status::Failed, error: Some(error), ..reply }
}

fn skipped_by(condition: &Value) -> Reply {
    let condition = condition.as_str().map_or_else(|| condition.clone(), Value::from);
    Reply::skipped(dict! { "skip_reason" => "Conditional result was False", "false_condition" => condition })
}
