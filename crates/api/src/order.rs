//! Orders to agents, and the stop.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Verdict, word_of};

/// All that an agent can be told. The braces make serde refuse other keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    /// Compare the host with its revision.
    Check {},
    /// Pull and apply.
    Reconcile {},
    /// Run a playbook that the applied revision lists as orderable.
    Run { playbook: String },
    /// Apply this commit and watch the gates. Only a rollout gives this and the next two.
    Advance { revision: String, rollout: String },
    /// Read the gates.
    Gates { revision: String },
    /// Take back what this rollout did.
    Retreat { revision: String, rollout: String },
}

/// Of an order on one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OrderState {
    Waiting,
    Running,
    Done,
    Failed,
    /// The agent would not do it, and changed nothing.
    Refused,
    /// It was handed over, and no result came.
    Unknown,
    /// It was not started in time.
    Expired,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    /// Up to 64 letters, digits, `-` and `_`. Sending the same order again makes no second one.
    pub id: String,
    pub action: Action,
    /// Names, wildcards or `all`. Each must match an enrolled host.
    pub hosts: Vec<String>,
    #[serde(default)]
    pub patience: Patience,
}

/// In seconds from when an order is made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Patience {
    /// A host that has not fetched it by then ends `expired`.
    pub fetch: u64,
    /// A host that has given no result by then ends `unknown`.
    pub finish: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub id: String,
    pub action: Action,
    /// As they were asked for, or the wave.
    pub targets: String,
    pub rollout: Option<String>,
    pub made_by: String,
    #[schemars(with = "String")]
    pub created: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
    /// How many hosts are in each state.
    pub counts: BTreeMap<OrderState, u64>,
}

/// An order on one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub host: String,
    pub state: OrderState,
    pub detail: String,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewStop {
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    /// Absent if it is for the whole organisation.
    pub tenant: Option<String>,
    pub reason: String,
    pub made_by: String,
    #[schemars(with = "String")]
    pub since: Timestamp,
}

impl Default for Patience {
    fn default() -> Patience {
        Patience { fetch: 300, finish: 3600 }
    }
}

impl Action {
    pub fn kind(&self) -> &'static str {
        match self {
            Action::Check {} => "check",
            Action::Reconcile {} => "reconcile",
            Action::Run { .. } => "run",
            Action::Advance { .. } => "advance",
            Action::Gates { .. } => "gates",
            Action::Retreat { .. } => "retreat",
        }
    }

    /// Such as `run restart.yml`.
    pub fn describe(&self) -> String {
        match self {
            Action::Check {} | Action::Reconcile {} => self.kind().to_owned(),
            Action::Run { playbook } => format!("run {playbook}"),
            Action::Advance { revision, .. }
            | Action::Gates { revision }
            | Action::Retreat { revision, .. } => format!("{} {revision:.12}", self.kind()),
        }
    }
}

impl OrderState {
    pub const ALL: [OrderState; 8] = {
        use OrderState::*;
        [Waiting, Running, Done, Failed, Refused, Unknown, Expired, Cancelled]
    };

    pub fn is_open(self) -> bool {
        matches!(self, OrderState::Waiting | OrderState::Running)
    }
}

impl Order {
    pub fn count(&self, fits: impl Fn(OrderState) -> bool) -> u64 {
        self.counts.iter().filter(|(state, _)| fits(**state)).map(|(_, count)| count).sum()
    }

    /// Such as `9 done, 1 failed`.
    pub fn tally(&self) -> String {
        let parts = self.counts.iter().map(|(state, count)| format!("{count} {}", word_of(state)));
        parts.collect::<Vec<_>>().join(", ")
    }
}

impl Stop {
    pub fn describe(&self) -> String {
        let place =
            self.tenant.as_ref().map_or("the whole organisation".into(), |it| format!("the tenant {it}"));
        format!("{} stopped {place} at {:.0}: {}", self.made_by, self.since, self.reason)
    }
}

/// Whether it is a commit's whole id, in small letters.
pub fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
