//! What a rollout tells as it goes, and at its end.

use std::time::{Duration, Instant};

use aplomb_engine::Event;
use aplomb_protocol::switch::Report;
use aplomb_template::Error;

use crate::guards::Reading;

pub trait Spectator {
    fn see(&self, progress: Progress);
}

pub enum Progress<'a> {
    /// Once, before the first write. The first `landed` are an earlier controller's work.
    Waves {
        waves: &'a [Vec<String>],
        landed: usize,
    },
    /// Waves count from 0.
    Phase {
        wave: usize,
        phase: Phase,
    },
    Gates(&'a [Reading]),
    Run(&'a Event),
    Warning(&'a Error),
    Halted {
        alarms: &'a [Alarm],
    },
    /// The controller cannot undo this host, and waits for its switch.
    Awaiting {
        host: &'a str,
        why: &'a str,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Waiting,
    Draining,
    Applying,
    Soaking,
    Returning,
    Landed,
    Undoing,
    Undone,
}

impl Phase {
    pub fn as_str(self) -> &'static str {
        match self {
            Phase::Waiting => "waiting",
            Phase::Draining => "draining",
            Phase::Applying => "applying",
            Phase::Soaking => "soaking",
            Phase::Returning => "returning",
            Phase::Landed => "landed",
            Phase::Undoing => "undoing",
            Phase::Undone => "undone",
        }
    }
}

/// A red gate, or a task that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub what: String,
    pub host: Option<String>,
    pub detail: String,
}

impl Alarm {
    pub fn new(what: &str, host: Option<&str>, detail: impl Into<String>) -> Alarm {
        Alarm { what: what.to_owned(), host: host.map(String::from), detail: detail.into() }
    }
}

impl std::fmt::Display for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = self.host.iter().flat_map(|host| [" on ", host]).collect::<String>();
        write!(f, "`{}`{place}: {}", self.what, self.detail)
    }
}

/// A time for which a gate was not green on a host.
#[derive(Clone, Debug)]
pub struct Outage {
    pub gate: String,
    pub host: Option<String>,
    pub began: Instant,
    pub length: Duration,
    pub is_over: bool,
}

/// How one machine was taken back.
#[derive(Clone, Debug, Default)]
pub struct Restoration {
    pub host: String,
    /// Its `irreversible` holds only what may have had an effect.
    pub report: Report,
    /// By its own switch, with no word from a controller.
    pub by_itself: bool,
    /// Why it is not known what became of it.
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Landed,
    Restored,
    NotRestored,
}

#[derive(Clone, Debug, Default)]
pub struct Retreat {
    /// Empty if the user asked for it.
    pub causes: Vec<Alarm>,
    /// How many had begun.
    pub waves: usize,
    /// In the order in which they were undone.
    pub restorations: Vec<Restoration>,
    /// `rollout.revert` answers for what has no native undo.
    pub has_revert: bool,
    /// What went wrong in `on_failure`, if there is one.
    pub failover: Option<Vec<Alarm>>,
    /// Gates that are red after the undo, and hooks that failed during it.
    pub still_red: Vec<Alarm>,
    /// Hosts that `before_wave` took out of service and that stay out.
    pub drained: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Ending {
    pub outages: Vec<Outage>,
    pub retreat: Option<Retreat>,
}

impl Restoration {
    pub fn is_whole(&self, has_revert: bool) -> bool {
        self.fault.is_none()
            && self.report.spared.is_empty()
            && (has_revert || self.report.irreversible.is_empty())
    }
}

impl Ending {
    pub fn fate(&self) -> Fate {
        let Some(retreat) = &self.retreat else { return Fate::Landed };
        let all_back = retreat.restorations.iter().all(|one| one.is_whole(retreat.has_revert));
        if all_back && retreat.still_red.is_empty() && retreat.drained.is_empty() {
            Fate::Restored
        } else {
            Fate::NotRestored
        }
    }

    /// Whether no host is left with a change that could have been undone.
    pub fn is_all_undone(&self) -> bool {
        self.retreat.iter().flat_map(|retreat| &retreat.restorations).all(|one| one.is_whole(true))
    }
}
