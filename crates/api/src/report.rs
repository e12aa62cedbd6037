//! What a run or an agent found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Agrees,
    Unknown,
    Drift,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: String,
    pub reason: String,
    pub counts_as: Verdict,
    pub resource: Option<String>,
    pub source: Option<String>,
    pub guard: Option<String>,
    pub detail: String,
}

impl Verdict {
    pub const ALL: [Verdict; 3] = [Verdict::Agrees, Verdict::Unknown, Verdict::Drift];

    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Agrees => "agrees",
            Verdict::Unknown => "unknown",
            Verdict::Drift => "drift",
        }
    }
}
