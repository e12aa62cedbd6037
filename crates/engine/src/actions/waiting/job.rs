//! `async` and `poll`.

use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_protocol::{self as protocol, Fields, fields};
use aplomb_template::{Dict, Error, Result, Value, dict};

use crate::Status;
use crate::actions::bridged::Bridged;
use crate::execution::{Call, Execution, Manner, Reply};

const DEFAULT_POLL: f64 = 15.0;
/// These move content between the controller and the host, or are no module in Ansible.
pub const NEVER_DETACHED: [&str; 8] =
    ["assemble", "async_status", "copy", "fetch", "raw", "script", "template", "unarchive"];
/// Starts the id of a job that was only rehearsed.
const REHEARSED: &str = "j0.";

pub enum Work {
    Native(Box<Call>),
    /// Ansible's own wrapper runs it, and leaves its result in a file like that of a native job.
    Bridged(Box<Bridged>),
}

pub struct Job {
    work: Work,
    limit: u32,
    /// With 0 the task does not wait for its job.
    poll: u32,
    folder: String,
}

/// The result of a job that a run which changes nothing did at once, for `async_status` to give.
pub struct Rehearsed {
    status: Status,
    changed: bool,
    fields: Dict,
}

/// The task's `async`, unless it has none.
pub(super) fn limit_of(execution: &Execution) -> Result<Option<u32>> {
    let limit = execution.number(execution.task.async_limit.as_ref(), "async")?;
    Ok(limit.map(|seconds| seconds as u32).filter(|seconds| *seconds > 0))
}

/// For a module that cannot be a job.
pub fn refuse_async(execution: &Execution, module: &str) -> Result<()> {
    match limit_of(execution)? {
        Some(_) => Err(Error::invalid(format!("This action ({module}) does not support async."))),
        None => Ok(()),
    }
}

pub(super) fn folder(execution: &Execution) -> Result<String> {
    let vars = &execution.vars;
    let own = vars.defined("ansible_async_dir")?.map(|value| vars.resolve(&value)).transpose()?;
    Ok(own.map_or_else(|| execution.flow.run.options.settings.async_dir.clone(), |value| value.to_string()))
}

impl Work {
    fn manner(&self) -> &Rc<Manner> {
        match self {
            Work::Native(call) => &call.manner,
            Work::Bridged(task) => &task.manner,
        }
    }

    /// Starts it as a job, or without one does it to its end.
    async fn begin(self, execution: &mut Execution<'_>, job: Option<protocol::Job>) -> Reply {
        match self {
            Work::Native(mut call) => {
                (call.request.job, call.request.detailed) = (job.map(Into::into), true);
                execution.send_one(*call).await
            }
            Work::Bridged(task) => execution.run_bridged(&Bridged { job, ..*task }).await,
        }
    }
}

impl Job {
    pub(super) fn new(execution: &Execution, mut work: Work, limit: u32) -> Result<Job> {
        if let Work::Native(call) = &mut work {
            if call.request.payload != protocol::Payload::default() {
                refuse_async(execution, &call.request.module)?;
            }
            call.request.timeout = call.request.timeout.or(call.is_probe.then_some(limit));
        }
        let poll = execution.number(execution.task.poll.as_ref(), "poll")?.unwrap_or(DEFAULT_POLL) as u32;
        Ok(Job { work, limit, poll, folder: folder(execution)? })
    }

    pub(super) async fn run(self, execution: &mut Execution<'_>) -> Reply {
        let bridged = matches!(self.work, Work::Bridged(_));
        let reply = match self.work.manner().template.check {
            true => self.rehearse(execution).await,
            false => self.start_and_poll(execution).await,
        };
        Reply { bridged, ..reply }
    }

    async fn start_and_poll(self, execution: &mut Execution<'_>) -> Reply {
        let Job { work, limit, poll, folder } = self;
        let manner = work.manner().clone();
        let started = work.begin(execution, Some(protocol::Job { limit, folder: folder.clone() })).await;
        let Some(id) = started.fields.get("ansible_job_id").filter(|_| poll > 0).map(Value::to_string) else {
            return started;
        };
        let ask = |more: Fields| {
            let mut args = fields! { "jid" => &id, "_folder" => &folder };
            args.extend(more);
            Call::aside(&manner, "async_status", args)
        };
        let deadline = Instant::now() + Duration::from_secs(limit.into());
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = poll.min(left.as_secs_f64().ceil() as u32);
            let reply = execution.send_one(ask(fields! { "_wait" => wait })).await;
            let is_running = reply.fields.get("finished") == Some(&false.into());
            let has_expired = reply.fields.contains_key("child_pid");
            match reply.status {
                // The job may be what cut the connection.
                Status::Unreachable if left.is_zero() => return reply,
                Status::Unreachable => tokio::time::sleep(left.min(Duration::from_secs(1))).await,
                _ if has_expired || is_running && Instant::now() >= deadline => {
                    let message = format!("async task did not complete within the requested time - {limit}s");
                    return Reply::failed(dict! { "msg" => message, "async_result" => reply.result() });
                }
                _ if is_running => {}
                _ => {
                    execution.send_one(ask(fields! { "mode" => "cleanup" })).await;
                    return reply;
                }
            }
        }
    }

    /// Does the task as if it had no `async`, which leaves nothing on the host.
    async fn rehearse(self, execution: &mut Execution<'_>) -> Reply {
        let mut reply = self.work.begin(execution, None).await;
        if reply.error.is_some() || reply.refused {
            return reply;
        }
        let mut rehearsed = execution.flow.run.rehearsed_jobs.borrow_mut();
        let id = format!("{REHEARSED}{}", rehearsed.len());
        let file = format!("{}/{id}", self.folder);
        let started =
            dict! { "ansible_job_id" => id, "results_file" => file, "started" => true, "finished" => false };
        let mut fields = dict! { "stdout" => "", "stderr" => "" };
        fields.extend(["stdout_lines", "stderr_lines"].map(|name| (name.into(), Vec::<Value>::new().into())));
        fields.extend(started.clone().into_iter().chain(std::mem::take(&mut reply.fields)));
        fields.insert("finished".into(), true.into());
        if self.poll > 0 || execution.flow.pretends() && reply.has_failed() {
            return Reply { fields, ..reply };
        }
        rehearsed.push(Rehearsed { status: reply.status, changed: reply.changed, fields });
        let changed = reply.changed || !execution.flow.pretends();
        Reply { status: Status::Ok, changed, fields: started, effect: None, ..reply }
    }
}

/// `async_status`.
pub(super) async fn status(execution: &mut Execution<'_>, call: Call) -> Reply {
    let text = |name: &str| call.request.args.get(name).and_then(protocol::Data::as_str);
    let place: Option<usize> = text("jid").and_then(|id| id.strip_prefix(REHEARSED)?.parse().ok());
    let rehearsed = place.and_then(|place| {
        let jobs = execution.flow.run.rehearsed_jobs.borrow();
        let Rehearsed { status, changed, fields } = jobs.get(place)?;
        Some(match text("mode") {
            Some("cleanup") => Reply::ok(
                dict! { "ansible_job_id" => text("jid")?, "erased" => fields.get("results_file")?.clone() },
            ),
            _ => Reply { status: *status, changed: *changed, ..Reply::ok(fields.clone()) },
        })
    });
    match rehearsed {
        Some(reply) => reply,
        None => execution.send_one(call).await,
    }
}
