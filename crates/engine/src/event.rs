//! What a run tells its views. Secrets are masked before an event leaves the engine.

use std::sync::Arc;

use aplomb_protocol::{Diff, Difference};
use aplomb_template::{Error, Origin, Text, Value};

pub trait Observer {
    fn notify(&self, event: Event);
}

#[derive(Clone, Debug)]
pub enum Event {
    /// Once for each `serial` batch. `hosts` is empty if the pattern matched none.
    PlayStart {
        name: String,
        hosts: Vec<Text>,
    },
    TaskStart {
        task: Arc<Heading>,
        hosts: Vec<Text>,
    },
    /// One turn of a loop on one host.
    Item(Box<Report>),
    /// The task's result on one host.
    Result(Box<Report>),
    /// Every host that started the task has its result.
    TaskEnd {
        task: Arc<Heading>,
    },
    /// Whole lines that a running command printed.
    Output {
        task: Arc<Heading>,
        host: Text,
        text: String,
    },
    Retry {
        task: Arc<Heading>,
        host: Text,
        retries_left: u32,
    },
    Warning(Error),
}

#[derive(Debug, PartialEq)]
pub struct Heading {
    /// Counts the tasks of a run.
    pub number: usize,
    /// With its role in front.
    pub name: String,
    pub module: String,
    pub origin: Option<Origin>,
    pub is_handler: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Status {
    #[default]
    Ok,
    Skipped,
    Failed,
    Unreachable,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub task: Arc<Heading>,
    pub host: Text,
    pub delegate: Option<Text>,
    /// A loop's item, as text.
    pub label: Option<String>,
    pub status: Status,
    pub changed: bool,
    /// The failure is let pass by `ignore_errors` or `ignore_unreachable`.
    pub ignored: bool,
    /// The result of a loop, whose items were reported one by one.
    pub is_loop: bool,
    /// The module or its action plugin ran in Python.
    pub bridged: bool,
    /// The return values. A loop's are without its items.
    pub result: Value,
    /// The task exists to show its result, as `debug` does.
    pub is_message: bool,
    /// `no_log` holds: the result, label and diffs are withheld, and a view must not quote the task's source.
    pub censored: bool,
    /// The fault in the project that failed the task.
    pub error: Option<Error>,
    pub differences: Vec<Difference>,
    /// Never with a `DiffSide::Payload`: the engine has filled those in.
    pub diffs: Vec<Diff>,
    /// By `--diff`, the task's own `diff` or a refusal that they explain, and not only by [`crate::Options::unasked_diffs`].
    pub diff_asked: bool,
    /// The file or the role that the task includes.
    pub included: Option<String>,
}

impl Report {
    /// Why it failed, in the task's own words.
    pub fn complaint(&self) -> String {
        let field =
            |name: &str| Some(self.result.as_dict()?.get(name)?.to_string()).filter(|text| !text.is_empty());
        let said: Vec<String> = ["msg", "stderr"].into_iter().filter_map(field).collect();
        if said.is_empty() { "failed".to_owned() } else { said.join("\n") }
    }
}

/// One line of the recap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stats {
    pub ok: u32,
    pub changed: u32,
    pub unreachable: u32,
    pub failed: u32,
    pub skipped: u32,
    pub rescued: u32,
    pub ignored: u32,
}

/// For a run that nobody watches.
pub struct Silence;

impl Observer for Silence {
    fn notify(&self, _: Event) {}
}
