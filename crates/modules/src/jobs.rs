//! Requests that run detached, and the files in which they leave their results.

use std::io;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Fields, Job, Outcome, Request, Status, fields};
use aplomb_pytext::whole;
use serde_json::Value;

use crate::change::Effect;
use crate::host::process::Command;
use crate::{Change, Failure, Host, Result, warden};

/// The worker's arguments: it is started with the first, and starts itself again with the second.
pub const DETACH: &str = "detach";
pub const RUN: &str = "job";
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// Starts the request as a job. To the ledger that is a command.
pub fn start(request: &Request, job: &Job, host: &mut Host) -> Outcome {
    host.begin(request);
    let mut outcome = Outcome::default();
    match launch(request, job, host, &mut outcome) {
        Ok(fields) => Outcome { changed: true, fields, ..outcome },
        Err(failure) => {
            Outcome { refusal: outcome.refusal, wrote: outcome.wrote, ..Outcome::failed(failure.message) }
        }
    }
}

fn launch(request: &Request, job: &Job, host: &mut Host, outcome: &mut Outcome) -> Result<Fields> {
    warden::ask(true, host, outcome)?;
    let folder = host.expand_path(&job.folder);
    let folder = std::path::absolute(&folder).map_err(Failure::cannot("find", &folder))?;
    aplomb_pytext::whole::make_private_folder(&folder).map_err(Failure::cannot("create", &folder))?;
    let id =
        format!("j{}.{}", jiff::Timestamp::now().as_nanosecond() % 1_000_000_000_000, std::process::id());
    let path = folder.join(&id);
    let mut started = fields! { "started" => true, "finished" => false, "ansible_job_id" => id };
    save(&path, &started).map_err(Failure::cannot("write", &path))?;

    let detached =
        Request { job: None, ticket: None, timeout: Some(job.limit), live_output: false, ..request.clone() };
    let stdin = Some(postcard::to_stdvec(&detached).map_err(Failure::cannot("describe the job", &path))?);
    let command = Command { stdin, ..Command::new([THIS_PROGRAM, DETACH, &path.to_string_lossy()]) };
    let launched =
        warden::apply(&[Change::Run { command, guarded: false }], request.ticket.as_deref(), host, outcome)
            .and_then(|effects| match Effect::printed(&effects).filter(|output| output.rc != 0) {
                Some(output) => Err(Failure::new(format!("Cannot start the job: {}", output.stderr.trim()))),
                None => Ok(()),
            });
    launched.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    started.insert("results_file".to_owned(), path.as_path().into());
    Ok(started)
}

/// Leaves a job's outcome in its file.
pub fn finish(path: &Path, outcome: Outcome) -> io::Result<()> {
    if outcome.fields.contains_key("timedout") {
        return expire(path);
    }
    let mut result = fields! { "changed" => outcome.changed };
    result.extend(outcome.fields);
    match outcome.status {
        Status::Ok => {}
        Status::Failed => result.extend(fields! { "failed" => true }),
        Status::Skipped => result.extend(fields! { "skipped" => true }),
    }
    result.extend((!outcome.warnings.is_empty()).then(|| ("warnings".to_owned(), outcome.warnings.into())));
    save(path, &result)
}

/// Notes that a job was ended at its limit.
pub fn expire(path: &Path) -> io::Result<()> {
    save(path, &fields! { "msg" => "Timeout exceeded", "failed" => true, "child_pid" => std::process::id() })
}

pub(crate) fn forget(path: &Path) -> Result<Effect> {
    std::fs::remove_file(path).map_err(Failure::cannot("delete", path))?;
    Ok(Effect::default())
}

fn save(path: &Path, result: &Fields) -> io::Result<()> {
    whole::write(path, json_of(&Data::Map(result.clone())).to_string(), whole::PRIVATE)
}

pub(crate) fn json_of(data: &Data) -> Value {
    match data {
        Data::Null => Value::Null,
        Data::Bool(flag) => (*flag).into(),
        Data::Int(number) => (*number).into(),
        Data::Float(number) => (*number).into(),
        Data::Str(text) => text.as_str().into(),
        Data::List(items) => items.iter().map(json_of).collect(),
        Data::Map(fields) => fields.iter().map(|(name, value)| (name, json_of(value))).collect(),
    }
}

/// The file of the job `id`.
pub(crate) fn file_of(folder: &Path, id: &str) -> Result<PathBuf> {
    if ["", ".", ".."].contains(&id) || id.contains('/') {
        return Err(Failure::new(format!("`{id}` is not the id of a job")));
    }
    Ok(folder.join(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_stays_inside_the_folder() {
        let cases = [("j1.2", true), ("", false), ("..", false), ("../a", false), ("/etc/passwd", false)];
        for (id, is_valid) in cases {
            assert_eq!(file_of(Path::new("/jobs"), id).is_ok(), is_valid, "{id}");
        }
    }
}
