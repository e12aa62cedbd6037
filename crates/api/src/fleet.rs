//! The fleet as the server has it from reports.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Finding, Hold, Origin, PushRollout, SubjectKind, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    /// The server's, for working out ages.
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// By tenant, kind and name.
    pub subjects: Vec<Standing>,
}

/// A host over all of its projects, a stack, or a project with its hosts and stacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    pub tenant: String,
    pub kind: SubjectKind,
    pub name: String,
    pub verdict: Verdict,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// The oldest report that the verdict rests on. Absent for an agent that has never reported.
    #[schemars(with = "Option<String>")]
    pub reported: Option<Timestamp>,
    /// A report is overdue.
    pub silent: bool,
    /// How many findings count against it.
    pub findings: u64,
    /// A hold is in force.
    pub held: bool,
    /// Another tenant's project, which has a share in the host, is `TENANT/PROJECT`.
    pub projects: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub agrees: u64,
    pub unknown: u64,
    pub drift: u64,
    /// These are among the others too.
    pub silent: u64,
}

/// One subject, and what each project last said of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dossier {
    pub standing: Standing,
    pub accounts: Vec<Account>,
    /// A project's stacks and hosts, as that project has them.
    pub members: Vec<Standing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    /// The project's, which is not the host's where it has a share.
    pub tenant: String,
    /// Empty for an agent that has never reported.
    pub project: String,
    pub verdict: Verdict,
    #[schemars(with = "String")]
    pub since: Timestamp,
    #[schemars(with = "Option<String>")]
    pub reported: Option<Timestamp>,
    #[schemars(with = "String")]
    pub due: Timestamp,
    pub silent: bool,
    pub origin: Origin,
    pub command: String,
    pub by: String,
    pub revision: Option<String>,
    /// The gravest first. Silence is one of them.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HoldInForce {
    pub tenant: String,
    pub project: String,
    pub host: String,
    pub hold: Hold,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PushStanding {
    pub tenant: String,
    pub project: String,
    pub by: String,
    pub revision: Option<String>,
    #[schemars(with = "String")]
    pub heard: Timestamp,
    pub rollout: PushRollout,
}

impl Fleet {
    pub fn counts(&self, kind: SubjectKind) -> Counts {
        Counts::of(self.subjects.iter().filter(|subject| subject.kind == kind))
    }

    /// An empty fleet is not known to agree.
    pub fn verdict(&self) -> Verdict {
        self.subjects.iter().map(|subject| subject.verdict).max().unwrap_or(Verdict::Unknown)
    }
}

impl Counts {
    pub fn of<'a>(subjects: impl IntoIterator<Item = &'a Standing>) -> Counts {
        let mut counts = Counts::default();
        for subject in subjects {
            *match subject.verdict {
                Verdict::Agrees => &mut counts.agrees,
                Verdict::Unknown => &mut counts.unknown,
                Verdict::Drift => &mut counts.drift,
            } += 1;
            counts.silent += u64::from(subject.silent);
        }
        counts
    }

    pub fn with(&self, verdict: Verdict) -> u64 {
        match verdict {
            Verdict::Agrees => self.agrees,
            Verdict::Unknown => self.unknown,
            Verdict::Drift => self.drift,
        }
    }
}
