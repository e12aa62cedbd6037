//! The result of a task, or of one turn of its loop, on one host.

use std::rc::Rc;
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_protocol::ledger::Author;
use aplomb_protocol::{Claim, Diff, Difference, Remark};
use aplomb_template::{Dict, Error, ErrorKind, Text, Value, dict};

use crate::flow::{IncludeSource, Inclusion};
use crate::run::Run;
use crate::variables::Learning;
use crate::{Heading, Report, Status, redact};

/// What a failure has under `exception`.
pub const NO_TRACEBACK: &str = "(traceback unavailable)";

/// What a result does to the run once every host has finished the task.
#[derive(Clone, Debug)]
pub enum Effect {
    /// `owner` is the delegate, under `delegate_facts`.
    Learn {
        how: Learning,
        variables: Arc<Dict>,
        owner: Option<HostId>,
    },
    Include(Inclusion),
}

impl Effect {
    /// Whether `earlier` leaves no trace after this. A loop that grows a list would otherwise keep every version.
    pub fn supersedes(&self, earlier: &Effect) -> bool {
        let (
            Effect::Learn { how, variables, owner },
            Effect::Learn { how: old_how, variables: old, owner: old_owner },
        ) = (self, earlier)
        else {
            return false;
        };
        // Included variables may be merged.
        *how != Learning::Included && (how, owner) == (old_how, old_owner) && variables.keys().eq(old.keys())
    }
}

#[derive(Debug, Default)]
pub struct Reply {
    pub status: Status,
    pub changed: bool,
    /// Without `changed`, `failed`, `skipped` and `unreachable`.
    pub fields: Dict,
    /// The task could not be rendered or sent, so `failed_when` and `until` have nothing to judge.
    pub error: Option<Error>,
    /// Nothing may ignore or rescue this failure.
    pub refused: bool,
    pub effect: Option<Effect>,
    pub is_message: bool,
    pub differences: Vec<Difference>,
    pub diffs: Vec<Diff>,
    pub claims: Vec<Claim>,
    pub remarks: Vec<Remark>,
    /// The book, the machine and the author that the claims go under.
    pub signed: Option<(usize, Text, Rc<Author>)>,
    pub probed: bool,
    pub bridged: bool,
}

impl Reply {
    pub fn ok(fields: Dict) -> Reply {
        Reply { fields, ..Reply::default() }
    }

    pub fn failed(fields: Dict) -> Reply {
        Reply { status: Status::Failed, ..Reply::ok(fields) }
    }

    pub fn skipped(fields: Dict) -> Reply {
        Reply { status: Status::Skipped, ..Reply::ok(fields) }
    }

    pub fn of_error(error: Error) -> Reply {
        Reply { error: Some(error.clone()), ..Reply::failed(dict! { "msg" => error.message() }) }
    }

    /// A failure of the module's own, which `failed_when` and `until` may judge.
    pub fn of_failure(error: &Error, mut fields: Dict) -> Reply {
        let message = error.hint().map_or_else(|| error.to_string(), |hint| format!("{error}; {hint}"));
        fields.insert("msg".into(), message.into());
        Reply::failed(fields)
    }

    /// It needs a result that is not in yet.
    pub fn is_unknown(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Unknown)
    }

    /// Whether the module gave this result.
    pub fn has_run(&self) -> bool {
        self.error.is_none()
            && self.status != Status::Unreachable
            && !self.fields.contains_key("false_condition")
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Unreachable)
    }

    /// As `register` stores it.
    pub fn result(&self) -> Dict {
        let mut result = Dict::with_capacity_and_hasher(self.fields.len() + 5, Default::default());
        result.insert("changed".into(), self.changed.into());
        match self.status {
            Status::Unreachable => result.insert("unreachable".into(), true.into()),
            Status::Skipped => result.insert("skipped".into(), true.into()),
            Status::Ok | Status::Failed => None,
        };
        result.insert("failed".into(), (self.status == Status::Failed).into());
        result.extend((self.status == Status::Failed).then(|| ("exception".into(), NO_TRACEBACK.into())));
        result.extend(self.fields.iter().map(|(key, value)| (key.clone(), value.clone())));
        let is_told = |error: &&Error| result.get("msg").and_then(Value::as_str) == Some(error.message());
        let framed = self.error.as_ref().filter(is_told).map(Error::framed);
        result.extend(framed.map(|message| ("msg".into(), message.into())));
        result
    }

    pub fn report(&self, run: &Run, task: &Arc<Heading>, host: HostId) -> Report {
        let masker = run.loader.masker();
        let shown = self.is_message || self.has_failed() || run.options.full_results;
        Report {
            task: task.clone(),
            host: run.name(host),
            delegate: None,
            label: None,
            status: self.status,
            changed: self.changed,
            ignored: false,
            is_loop: false,
            bridged: self.bridged,
            result: if shown { redact::value(masker, &self.fields.clone().into()) } else { Value::None },
            is_message: self.is_message,
            censored: false,
            error: self.error.as_ref().map(|error| run.masked(error)),
            differences: self
                .differences
                .iter()
                .map(|difference| redact::difference(masker, difference))
                .collect(),
            diffs: self.diffs.iter().map(|diff| redact::diff(masker, diff)).collect(),
            diff_asked: false,
            included: self.included().map(|name| masker.mask(&name).into_owned()),
        }
    }

    fn included(&self) -> Option<String> {
        let Some(Effect::Include(inclusion)) = &self.effect else { return None };
        Some(match &inclusion.source {
            IncludeSource::Tasks(path) => path.display().to_string(),
            IncludeSource::Role(call) => call.name.to_string(),
        })
    }
}

/// All that the flow needs of one task on one host.
#[derive(Debug, Default)]
pub struct Finished {
    pub status: Status,
    pub changed: bool,
    pub ignored: bool,
    pub refused: bool,
    pub unknown: bool,
    /// `None` unless the task registers it or failed.
    pub result: Value,
    pub effects: Vec<Effect>,
    pub notify: Vec<Text>,
    /// What it would have notified had it not failed after changing something.
    pub left_owing: Vec<Text>,
}

impl Finished {
    pub fn of(reply: Reply, registers: bool) -> Finished {
        Finished {
            status: reply.status,
            changed: reply.changed,
            refused: reply.refused,
            unknown: reply.is_unknown(),
            result: if registers || reply.has_failed() { reply.result().into() } else { Value::None },
            effects: Vec::from_iter(reply.effect),
            ..Finished::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_facts_of_the_same_host_supersede() {
        let learn = |how, name: &str, owner: Option<usize>| Effect::Learn {
            how,
            variables: dict! { name => 1 }.into(),
            owner: owner.map(HostId),
        };
        let (set, included) = (learn(Learning::Set, "a", None), learn(Learning::Included, "a", None));
        let cases = [
            (&set, set.clone(), true),
            (&set, learn(Learning::Set, "b", None), false),
            (&set, learn(Learning::Set, "a", Some(1)), false),
            (&set, learn(Learning::SetAndCached, "a", None), false),
            (&included, included.clone(), false),
        ];
        for (later, earlier, expected) in cases {
            assert_eq!(later.supersedes(&earlier), expected, "{earlier:?}");
        }
    }
}
