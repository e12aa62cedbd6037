//! Agents: how they enrol, and what they and the server say to each other.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Action, OrderState, Verdict};

/// The longest that the server holds an agent's request.
pub const LONGEST_WAIT_SECONDS: u64 = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEnrolments {
    /// Each gets a token that is good only for it.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// So many more, each good for any one host that is not enrolled.
    #[serde(default)]
    pub unbound: usize,
    /// How long they live.
    pub seconds: u64,
}

/// A token that one agent can trade for its own credential.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Enrolment {
    pub host: Option<String>,
    pub token: String,
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Enrol {
    pub host: String,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Enrolled {
    pub tenant: String,
    pub host: String,
    pub token: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    pub host: String,
    pub version: Option<String>,
    #[schemars(with = "String")]
    pub enrolled: Timestamp,
    /// When it last asked for orders.
    #[schemars(with = "Option<String>")]
    pub seen: Option<Timestamp>,
    /// It was seen within two minutes, and is not revoked.
    pub connected: bool,
    #[schemars(with = "Option<String>")]
    pub revoked: Option<Timestamp>,
}

/// An agent's request for orders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Waiting {
    pub version: Option<String>,
    /// The agent is keeping to a stop. If that is not right, the answer comes at once.
    pub stopped: bool,
    /// After a start or a broken request, the orders that the agent has. Any other that it was handed is lost.
    pub holding: Option<Vec<String>>,
    /// How long to wait for news, up to 50.
    pub seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instructions {
    /// Oldest first. None is ever handed over again.
    pub orders: Vec<Instruction>,
    pub stopped: bool,
    /// Why, if the stop is news.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Instruction {
    pub id: String,
    /// Left as JSON, so that an agent can refuse one that it does not understand and still take the others.
    #[schemars(with = "Action")]
    pub action: serde_json::Value,
    /// It must not be started later than this from now.
    pub seconds: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OrderResult {
    pub id: String,
    /// Any but `waiting` and `running`.
    pub state: OrderState,
    #[serde(default)]
    pub detail: String,
    /// The host's, afterwards.
    #[serde(default)]
    pub verdict: Option<Verdict>,
}
