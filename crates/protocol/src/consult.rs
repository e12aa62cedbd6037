//! What a worker that writes tells the worker that keeps the ledger. None of it reaches the controller.

use std::ffi::OsString;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ledger::{Hold, Refusal};
use crate::{Claim, Difference, Digest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Consultation {
    /// Comes first on a host that demands approvals, with or without a ticket.
    Ask(crate::approval::Attempt),
    Before(Proposal),
    /// The steps that were cleared have been made, or one of them has failed.
    After {
        failed: bool,
    },
}

/// The steps that must be left out, by position.
pub type Ruling = Result<Vec<(usize, Hold)>, Box<Refusal>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// One for each change of the plan, then one for each file that the ticket names.
    pub steps: Vec<Step>,
    /// Those that differ.
    pub claims: Vec<Claim>,
    /// A step makes the task report a change.
    pub counts: bool,
    /// A write may go to the old file itself.
    pub rewrites_in_place: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// `path` is the name of its resource, with any bytes that are not UTF-8.
    File {
        path: OsString,
        act: Act,
    },
    Unit(Vec<Difference>),
    /// Packages and accounts, whose tools rewrite files that they do not name.
    Tool(Vec<Difference>),
    Command,
    /// It leaves nothing to record.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    Write(Digest, Source),
    /// A folder or a link takes the place.
    Replace,
    Remove,
    /// Attributes or times.
    Adjust,
    /// Whatever a command does to it, which may be nothing.
    Foreign,
}

/// Where new content comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Payload,
    OtherFile,
    /// The old content, with some of it changed.
    Edit,
}

impl Act {
    /// Whether nothing of the old content remains.
    pub fn discards_content(self) -> bool {
        !matches!(self, Act::Adjust | Act::Foreign | Act::Write(_, Source::Edit))
    }
}

impl From<String> for Box<Refusal> {
    fn from(why: String) -> Box<Refusal> {
        Box::new(Refusal::Ledger(why))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Edited { resource, .. } => write!(f, "{} was edited by hand", resource.name),
            Refusal::WrongVariant { resource, namesake } => {
                write!(f, "{} is a copy of {namesake}", resource.name)
            }
            Refusal::OtherOwner { resource, .. } => write!(f, "{resource} belongs to another project"),
            Refusal::Ledger(why) => f.write_str(why),
        }
    }
}
