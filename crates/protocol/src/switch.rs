//! The dead-man switch: what a host needs to take a run back with nobody's help, and what it notes of a rollout.

use serde::{Deserialize, Serialize};

use crate::ledger::{Handled, Owed};
use crate::{Digest, Request};

/// Starts the reason of a spared task that a host could not run by itself. Such a handler stays owed.
pub const NEEDS_CONTROLLER: &str = "it needs the controller";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Look,
    /// Needs the lock. Arming again for the same run replaces the lifeline.
    Arm(Arming),
    /// Starts the deadline of this run's switch afresh.
    Renew {
        run: String,
        /// Seconds beyond the deadline, from now until another number is given.
        extension: Option<u32>,
    },
    Disarm {
        run: String,
    },
    /// Takes the record's run back now, whether or not a switch is armed. Needs the lock.
    Fire {
        record: Record,
        lifeline: Lifeline,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arming {
    pub record: Record,
    pub lifeline: Lifeline,
    /// Seconds without a heartbeat after which it fires.
    pub deadline: u32,
    /// It may leave a unit outside the ledger's folder.
    pub may_install: bool,
}

/// The answer to every order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    pub record: Option<Record>,
    /// To `Look`: every name of the units that have failed, or keep failing.
    pub failed_units: Vec<String>,
    /// To `Arm`: why the switch will not survive a reboot.
    pub frailty: Option<String>,
}

/// The last rollout that reached a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    /// The plan's digest.
    pub plan: String,
    pub commit: Option<String>,
    pub waves: Vec<Vec<String>>,
    /// The position of the last wave that reached this machine.
    pub wave: u32,
    /// The id of the run that made the changes.
    pub run: String,
    pub status: Status,
    pub report: Report,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    #[default]
    Armed,
    Confirmed,
    /// The run is being taken back.
    Firing,
    /// It was taken back on a controller's order.
    Restored,
    /// It was taken back because the deadline passed.
    Fired,
}

impl Status {
    /// The switch is still there.
    pub fn is_live(self) -> bool {
        matches!(self, Status::Armed | Status::Firing)
    }

    pub fn is_taken_back(self) -> bool {
        matches!(self, Status::Restored | Status::Fired)
    }
}

/// What came of taking a run back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub restored: Vec<Handled>,
    /// What should have been restored or run, and was not.
    pub spared: Vec<Handled>,
    pub irreversible: Vec<Handled>,
    /// Revert tasks and handlers.
    pub ran: Vec<Handled>,
}

impl Report {
    /// For the steps that the host left, and that a controller has run since.
    pub fn count_as_run(&mut self, is_meant: impl Fn(&str) -> bool) {
        let done = self.spared.extract_if(.., |left| is_meant(&left.what));
        self.ran.extend(done.map(|done| Handled { result: Ok("ran".to_owned()), ..done }));
    }
}

/// What follows the undo, already rendered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifeline {
    pub reverts: Vec<Step>,
    pub handlers: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// `roles/web/handlers/main.yml:3`.
    pub source: String,
    /// A handler runs only if one of these was notified.
    pub listens: Vec<Topic>,
    pub notifies: Vec<Topic>,
    /// It has a `changed_when`, which the host cannot judge.
    pub always_notifies: bool,
    pub ignores_errors: bool,
    /// One for each item.
    pub deeds: Vec<Deed>,
    /// Why only a controller can run it.
    pub obstacle: Option<String>,
}

/// What is notified, in one play of one inventory host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Topic {
    pub host: String,
    pub playbook: String,
    pub play: String,
    pub name: String,
}

impl From<&Owed> for Topic {
    fn from(Owed { owner, topic, play, .. }: &Owed) -> Topic {
        Topic {
            host: owner.host.clone(),
            playbook: owner.playbook.clone(),
            play: play.clone(),
            name: topic.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    /// A name, or `#` and a number. The first worker of the session fills in its own user where there is none.
    pub user: Option<String>,
    /// Without `run_as`, so that no password is stored and a broken sudo is not in the way.
    pub request: Request,
    pub contents: Vec<(Digest, Vec<u8>)>,
}

impl Order {
    pub fn deeds(&mut self) -> impl Iterator<Item = &mut Deed> {
        let lifeline = match self {
            Order::Arm(Arming { lifeline, .. }) | Order::Fire { lifeline, .. } => Some(lifeline),
            _ => None,
        };
        let steps = lifeline.into_iter().flat_map(|all| all.reverts.iter_mut().chain(&mut all.handlers));
        steps.flat_map(|step| &mut step.deeds)
    }
}
