//! Outcomes as the spool stores them, and the list of them.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use aplomb_template::{Dict, Result, Value, dict};

use super::{fault, files, in_order, is_set, read, text_of};
use crate::{Outcome, Status};

impl Outcome {
    pub fn to_dict(&self) -> Dict {
        let list = |texts: &[String]| texts.iter().map(String::as_str).collect::<Value>();
        dict! {
            "time" => self.time.as_str(),
            "ruleset" => self.ruleset.as_str(),
            "rule" => self.rule.as_str(),
            "action" => self.action.as_str(),
            "status" => self.status.as_str(),
            "detail" => self.detail.as_str(),
            "events" => list(&self.events),
            "hosts" => list(&self.hosts),
            "run" => self.run.as_deref(),
        }
    }

    /// An action that is due has the same fields.
    pub(crate) fn from_dict(fields: &Dict) -> Outcome {
        let text = |key| text_of(fields, key).unwrap_or_default();
        let list =
            |key| fields.get(key).and_then(Value::as_list).unwrap_or_default().iter().map(Value::to_string);
        let status = Status::NAMES.into_iter().find(|(_, name)| *name == text("status"));
        Outcome {
            time: text("time"),
            ruleset: text("ruleset"),
            rule: text("rule"),
            action: text("action"),
            status: status.map_or(Status::Queued, |(status, _)| status),
            detail: text("detail"),
            events: list("events").collect(),
            hosts: list("hosts").collect(),
            run: text_of(fields, "run"),
        }
    }
}

/// Visits the outcomes that a spool has, oldest first, and then the actions that are due.
pub fn outcomes(folder: &Path, visit: &mut dyn FnMut(Outcome)) -> Result<()> {
    let paths = match files(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        paths => paths.map_err(|error| fault(folder, error))?,
    };
    let is_in_use = File::open(folder.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err());
    let mut live = Vec::new();
    for path in paths {
        live = in_order(&read(&path, &mut |fields| visit(Outcome::from_dict(fields)))?.live);
    }
    for (_, fields) in live.iter().filter(|(_, fields)| fields.contains_key("action")) {
        let status = match (is_set(fields, "running"), is_in_use) {
            (false, _) => Status::Queued,
            (true, true) => Status::Running,
            (true, false) => Status::Interrupted,
        };
        visit(Outcome { status, ..Outcome::from_dict(fields) });
    }
    Ok(())
}
