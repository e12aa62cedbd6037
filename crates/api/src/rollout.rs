//! Rollouts across agents.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::waves::Layout;
use crate::{Delivery, Order, Patience};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRollout {
    /// As an order's.
    pub id: String,
    /// The commit's whole id.
    pub revision: String,
    #[serde(default)]
    pub project: Option<String>,
    /// All must be enrolled. The first go first.
    pub hosts: Vec<String>,
    pub layout: Layout,
    /// For each step.
    #[serde(default)]
    pub patience: Patience,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RolloutState {
    Running,
    TakingBack,
    Landed,
    Restored,
    NotRestored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WaveState {
    /// Once the rollout has ended, it got nothing.
    Pending,
    Applying,
    /// It is applied, and the gates of earlier waves are being read.
    Confirming,
    Passed,
    TakingBack,
    Restored,
    NotRestored,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wave {
    pub state: WaveState,
    pub size: usize,
    /// The first 20.
    pub hosts: Vec<String>,
    /// The id of the order that applies it, which has every host.
    pub order: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    pub id: String,
    pub revision: String,
    pub project: Option<String>,
    pub state: RolloutState,
    pub made_by: String,
    #[schemars(with = "String")]
    pub created: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
    pub waves: Vec<Wave>,
    /// The order that is under way.
    pub step: Option<Order>,
    /// Why it halted.
    pub cause: Option<String>,
    /// The first 20 of the hosts that halted it.
    pub alarms: Vec<Delivery>,
    /// The first 20 of the hosts that could not be taken back.
    pub left: Vec<Delivery>,
}
