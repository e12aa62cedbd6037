use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aplomb_protocol::{Data, Fields, Outcome, Payload, Status, fields};

use crate::change::Effect;
use crate::facts::from_json;
use crate::{Change, Failure, Host, Module, Part, Plan, Result, choices, jobs, params};

const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct AsyncStatus;

choices! {
    pub enum Mode { Cleanup = "cleanup", Status = "status" }
}

params! {
    pub struct Args {
        /// The `ansible_job_id` that a task with `async` returned.
        jid: String,
        /// `cleanup` deletes the job's result, and does not end the job.
        mode: Mode = "status",
        /// Set by the controller.
        _folder: PathBuf,
        /// Set by the controller while it polls: the seconds to wait for the job to finish.
        _wait: u32 = "0",
    }
}

impl Module for AsyncStatus {
    const NAME: &'static str = "async_status";
    const SUMMARY: &'static str = "Returns the state or the result of a task that was started with `async`.";
    const PART: Part = Part {
        drift: "It gives what the task would have returned without `async`.",
        undo: "A deleted result does not come back.",
        ..Part::READS
    };

    type Args = Args;
    /// The job's file and what it holds.
    type State = (PathBuf, Fields);

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<(PathBuf, Fields)> {
        let (path, start) = (jobs::file_of(&args._folder, &args.jid)?, Instant::now());
        loop {
            let result = read(args, &path, host)?;
            if !is_running(&result) || start.elapsed().as_secs() >= args._wait.into() {
                return Ok((path, result));
            }
            host.pause(LOOK_EVERY)?;
        }
    }

    fn plan(args: &Args, (path, saved): &(PathBuf, Fields)) -> Result<Plan> {
        if args.mode == Mode::Cleanup {
            let result =
                described(args, fields! { "started" => false, "finished" => false, "erased" => &**path });
            return Ok(Plan { changes: vec![Change::ForgetJob(path.clone())], ..Plan::returning(result) });
        }
        let mut result = described(args, fields! { "results_file" => &**path });
        result.extend(saved.clone());
        result.extend(fields! { "started" => true, "finished" => !is_running(saved) });
        result.retain(|name, _| {
            !["changed", "failed", "skipped", "invocation", "deprecations"].contains(&&**name)
        });
        let warnings = match result.shift_remove("warnings") {
            Some(Data::List(warnings)) => warnings.iter().filter_map(Data::as_str).map(Into::into).collect(),
            _ => Vec::new(),
        };
        Ok(Plan { warnings, ..Plan::returning(result) })
    }

    fn report(
        args: &Args,
        (_, saved): &(PathBuf, Fields),
        _: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let says = |name: &str| args.mode == Mode::Status && saved.get(name) == Some(&true.into());
        outcome.changed = says("changed");
        outcome.status = match (says("failed"), says("skipped")) {
            (true, _) => Status::Failed,
            (_, true) => Status::Skipped,
            _ => Status::Ok,
        };
        Ok(())
    }
}

/// Older versions of Ansible write 0.
fn is_running(saved: &Fields) -> bool {
    matches!(saved.get("finished"), Some(Data::Bool(false) | Data::Int(0)))
}

fn described(args: &Args, more: Fields) -> Fields {
    let mut result = fields! { "ansible_job_id" => &args.jid, "stdout" => "", "stderr" => "" };
    result.extend(more);
    result
}

fn read(args: &Args, path: &Path, host: &mut Host) -> Result<Fields> {
    let about = || described(args, fields! { "started" => true, "finished" => true, "results_file" => path });
    let failure = |message: &str| Failure::new(message).with_all(about());
    match host.read(path).map(|bytes| from_json(&String::from_utf8_lossy(&bytes))) {
        Ok(Some(Data::Map(result))) => Ok(result),
        Ok(_) if args.mode == Mode::Cleanup => Ok(Fields::new()),
        Ok(_) => Err(failure("Could not parse job output")),
        Err(error) if error.cause.kind() == ErrorKind::NotFound => Err(failure("could not find job")),
        Err(error) => Err(error.into()),
    }
}
