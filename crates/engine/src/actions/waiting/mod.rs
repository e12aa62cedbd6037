//! Tasks that wait for the world to change. None is sent ahead, and each ends what was observed before it.

mod connection;
mod job;
mod reboot;

use std::time::Duration;

use aplomb_template::Result;
pub use connection::{PARAMETERS as CONNECTION_PARAMETERS, wait_for_connection};
pub use job::{NEVER_DETACHED, Rehearsed, refuse_async};
pub use reboot::{PARAMETERS as REBOOT_PARAMETERS, reboot};

use super::{Args, Prepared};
use crate::execution::{Call, Execution, Reply};

pub enum Wait {
    /// The module does the waiting.
    OnHost(Call),
    Job(job::Job),
    JobStatus(Call),
    Connection(connection::Connection),
    Reboot(reboot::Reboot),
}

impl From<Wait> for Prepared {
    fn from(wait: Wait) -> Prepared {
        Prepared::Wait(wait.into())
    }
}

/// Makes a wait of a call that is one.
pub fn arrange(execution: &Execution, prepared: Prepared) -> Result<Prepared> {
    let mut call = match prepared {
        Prepared::Call(call) => call,
        Prepared::Bridged(task) => {
            return Ok(match job::limit_of(execution)? {
                Some(limit) => Wait::Job(job::Job::new(execution, job::Work::Bridged(task), limit)?).into(),
                None => Prepared::Bridged(task),
            });
        }
        other => return Ok(other),
    };
    let wait = match (call.request.module.as_str(), job::limit_of(execution)?) {
        (_, Some(limit)) => {
            call.waits = true;
            Wait::Job(job::Job::new(execution, job::Work::Native(call), limit)?)
        }
        ("wait_for", _) => Wait::OnHost(Call { waits: true, author: None, ..*call }),
        ("async_status", _) => {
            call.request.args.insert("_folder".to_owned(), job::folder(execution)?.into());
            Wait::JobStatus(Call { waits: true, author: None, ..*call })
        }
        _ => return Ok(Prepared::Call(call)),
    };
    Ok(wait.into())
}

impl Wait {
    pub async fn carry_out(self, execution: &mut Execution<'_>) -> Reply {
        let is_stored = execution.is_recording() && matches!(self, Wait::OnHost(_));
        if !is_stored && let Some(unknown) = execution.end_scouting() {
            return unknown;
        }
        let reply = match self {
            Wait::OnHost(call) => Ok(execution.send_one(call).await),
            Wait::Job(job) => Ok(job.run(execution).await),
            Wait::JobStatus(call) => Ok(job::status(execution, call).await),
            Wait::Connection(connection) => connection.wait(execution).await,
            Wait::Reboot(reboot) => reboot.run(execution).await,
        };
        execution.flow.run.note_write();
        reply.unwrap_or_else(Reply::of_error)
    }
}

/// A parameter that is a whole number of seconds. Less than none is none.
fn seconds(execution: &Execution, args: &Args, name: &str) -> Result<Option<Duration>> {
    Ok(execution.number(args.written(name), name)?.map(|count| Duration::from_secs(count as u64)))
}

fn message_of(reply: &Reply) -> String {
    let said = ["stderr", "stdout", "msg"].into_iter().filter_map(|name| reply.fields.get(name)?.as_str());
    said.map(str::trim).find(|text| !text.is_empty()).unwrap_or_default().to_owned()
}
