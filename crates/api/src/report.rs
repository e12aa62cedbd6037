//! What a run or an agent tells the server.

use aplomb_pytext::random_number;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Finding, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub format: u32,
    /// Random. A report that comes twice counts once.
    pub id: String,
    /// From 0, for a report that was split.
    #[serde(default)]
    pub part: u32,
    /// When the comparison began.
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// The sender's clock as it sends, by which the server corrects `time`.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub sent: Option<Timestamp>,
    pub project: String,
    pub origin: Origin,
    /// Such as `drift`.
    pub command: String,
    pub by: String,
    pub revision: Option<String>,
    /// The run left out some of the project's hosts, stacks or tasks.
    #[serde(default)]
    pub partial: bool,
    /// How many operations and guards were compared. With none, nothing in the report agrees.
    #[serde(default)]
    pub compared: u64,
    /// The seconds after which its subjects are silent, if no other report has come. The server has a default.
    pub next_within: Option<u64>,
    /// A sentence for the timeline. A report without one is not listed there as a run.
    pub summary: Option<String>,
    /// The run did not do all that it set out to.
    #[serde(default)]
    pub failed: bool,
    #[serde(default)]
    pub subjects: Vec<Subject>,
    pub rollout: Option<PushRollout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Push,
    Ci,
    Pull,
    Agent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SubjectKind {
    Project,
    Stack,
    Host,
}

/// A host, a stack, or the project for the findings that belong to neither.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub kind: SubjectKind,
    pub name: String,
    /// All that the project wants of it was looked at, so these findings replace the known ones.
    /// Otherwise they are added to them.
    #[serde(default)]
    pub whole: bool,
    /// None of its tasks had any state to compare. It is not green, and the server lists it only if it was once compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idle: bool,
    /// By these findings. The server works it out again, and takes the worse.
    pub verdict: Verdict,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Guards that were read, so that their earlier findings end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub guards: Vec<String>,
    /// Resources whose holds were ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<String>,
}

/// How far an `aplomb rollout` is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PushRollout {
    pub id: String,
    #[schemars(with = "String")]
    pub started: Timestamp,
    pub state: PushState,
    pub waves: Vec<PushWave>,
    /// Why it halted.
    #[serde(default)]
    pub alarms: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PushState {
    Running,
    Landed,
    Restored,
    NotRestored,
    /// Its controller stopped, or is no longer heard.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PushWave {
    pub size: usize,
    /// The first few.
    pub hosts: Vec<String>,
    /// `waiting`, `draining`, `applying`, `soaking`, `returning`, `landed`, `undoing` or `undone`.
    pub phase: String,
}

/// Given once the report is on disk.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// Subjects for which this was news. The server had this or a later report of the others.
    pub taken: usize,
}

impl Report {
    pub const FORMAT: u32 = 1;
    pub const MOST_BYTES: usize = 4 << 20;
    pub const MOST_SUBJECTS: usize = 1000;
    /// For one subject.
    pub const MOST_FINDINGS: usize = 1000;
    /// For a project without a `name`.
    pub const UNNAMED: &str = "unnamed";

    /// With a new id, the present time and no subject.
    pub fn new(project: Option<&str>, origin: Origin, command: &str, by: &str) -> Report {
        Report {
            format: Report::FORMAT,
            id: random_id(),
            part: 0,
            time: Timestamp::now(),
            sent: None,
            project: project.unwrap_or(Report::UNNAMED).to_owned(),
            origin,
            command: command.to_owned(),
            by: by.to_owned(),
            revision: None,
            partial: false,
            compared: 0,
            next_within: None,
            summary: None,
            failed: false,
            subjects: Vec::new(),
            rollout: None,
        }
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::of(self.subjects.iter().filter(|subject| !subject.idle).map(|subject| subject.verdict))
    }
}

/// The standard library seeds its hash keys from the system, and that cannot fail.
fn random_id() -> String {
    format!("{:016x}{:016x}", random_number(), random_number())
}

impl Subject {
    pub fn new(kind: SubjectKind, name: &str, whole: bool, findings: Vec<Finding>) -> Subject {
        let (name, verdict) = (name.to_owned(), Verdict::of(&findings));
        Subject {
            kind,
            name,
            whole,
            idle: false,
            verdict,
            findings,
            guards: Vec::new(),
            released: Vec::new(),
        }
    }
}

impl SubjectKind {
    pub const ALL: [SubjectKind; 3] = [SubjectKind::Project, SubjectKind::Stack, SubjectKind::Host];

    pub fn as_str(self) -> &'static str {
        match self {
            SubjectKind::Project => "project",
            SubjectKind::Stack => "stack",
            SubjectKind::Host => "host",
        }
    }
}
