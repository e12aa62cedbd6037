//! What rulebooks need from the program that runs them.

use aplomb_template::{Dict, Error, Result, Text, Value};
use futures_util::future::LocalBoxFuture;

/// Its futures may be dropped at any time, which must end their work.
pub trait Runner {
    fn run(&self, request: &Request) -> LocalBoxFuture<'static, Ran>;

    fn survey(&self, subject: &Subject) -> LocalBoxFuture<'static, Result<Survey>>;

    /// Of the environment.
    fn variable(&self, name: &str) -> Option<String>;

    fn tell(&self, notice: Notice);

    /// No more is about to be told.
    fn flush(&self);
}

#[derive(Clone)]
pub enum Work {
    Playbook(Text),
    Module { name: Text, args: Dict },
    GatherFacts,
}

#[derive(Clone)]
pub struct Request {
    pub work: Work,
    pub rule: String,
    /// The ruleset's `hosts`. Nothing outside it may be selected.
    pub pattern: String,
    /// What the events named. They are anyone's text: names to look up, never patterns.
    pub names: Option<Vec<String>>,
    pub extra_vars: Dict,
    pub verbosity: u8,
    pub wants_results: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Status {
    #[default]
    Ok,
    Failed,
    /// The event named none of the ruleset's hosts.
    NoHosts,
    Interrupted,
    /// It never ran, and never will.
    Dropped,
    Queued,
    Running,
}

impl Status {
    pub(crate) const NAMES: [(Status, &str); 7] = [
        (Status::Ok, "ok"),
        (Status::Failed, "failed"),
        (Status::NoHosts, "no-hosts"),
        (Status::Interrupted, "interrupted"),
        (Status::Dropped, "dropped"),
        (Status::Queued, "queued"),
        (Status::Running, "running"),
    ];

    pub fn as_str(self) -> &'static str {
        Status::NAMES[self as usize].1
    }
}

#[derive(Default)]
pub struct Ran {
    pub status: Status,
    pub detail: String,
    /// The run's id in the hosts' ledgers.
    pub run: Option<String>,
    pub hosts: Vec<String>,
    /// What may become events or facts.
    pub results: Vec<Dict>,
}

impl Ran {
    pub fn ending(status: Status, detail: impl Into<String>) -> Ran {
        Ran { status, detail: detail.into(), ..Ran::default() }
    }

    pub fn failed(error: &Error) -> Ran {
        let place = error.origin().map(|origin| format!(" ({origin})")).unwrap_or_default();
        Ran::ending(Status::Failed, format!("{error}{place}"))
    }
}

/// How one action ended, or where it stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub time: String,
    pub ruleset: String,
    pub rule: String,
    pub action: String,
    pub status: Status,
    pub detail: String,
    /// The `meta.uuid` of each event.
    pub events: Vec<String>,
    pub hosts: Vec<String>,
    pub run: Option<String>,
}

pub enum Notice<'a> {
    /// Every source is open, and these addresses are listened on.
    Ready(&'a [String]),
    Event {
        ruleset: &'a str,
        event: &'a Value,
    },
    /// What `debug` or `print_event` gives.
    Printed {
        ruleset: &'a str,
        rule: &'a str,
        label: Option<&'a str>,
        value: &'a Value,
        pretty: bool,
    },
    Started {
        ruleset: &'a str,
        rule: &'a str,
        action: &'a str,
    },
    /// A playbook or a module has ended, or another action has not gone well.
    Ended(&'a Outcome),
    Warning(&'a Error),
    Stopping(&'a str),
}

#[derive(Clone)]
pub enum Subject {
    /// With no playbooks, those of the project.
    Drift { playbooks: Vec<String> },
    /// With no names, all of them.
    Guards { names: Vec<Text> },
}

/// All that is wrong at one time.
#[derive(Default)]
pub struct Survey {
    pub problems: Vec<Problem>,
    /// Hosts that could not be examined: what they lack now has not therefore recovered.
    pub unseen: Vec<String>,
}

#[derive(Clone)]
pub struct Problem {
    /// What makes it the same problem next time. It has a `host`, which may be none.
    pub identity: Dict,
    pub status: &'static str,
    pub details: Dict,
}
