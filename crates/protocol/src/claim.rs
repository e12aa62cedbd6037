//! What a request says about the resources that it manages, whether or not it changes them.

use serde::{Deserialize, Serialize};

use crate::{Resource, State};

/// The properties whose values are digests. A ledger keeps them keyed, and no view shows them.
pub const DIGEST_PROPERTIES: [&str; 4] = ["content", "text", "password", ORIGIN];

/// In a claim only: a digest of where the content or commit comes from. Without the server, all that it can be
/// compared with is the record.
pub const ORIGIN: &str = "origin";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Claim {
    pub resource: Resource,
    /// What was asked for. It follows from the request alone, so it stays the same while the repository does.
    /// A file that is written whole has `content`.
    pub wants: State,
    /// The plan changes this resource.
    pub differs: bool,
}

/// Something about a request that is no difference between the repository and the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remark {
    /// It happens on every run, as a restart does. Says what, in a few words.
    Action(String),
    UpdateAvailable {
        resource: Resource,
        version: String,
    },
    /// Only running it would tell whether it is needed. Says why.
    NotCompared(String),
    /// A command whose `creates` or `removes` shows that it is due.
    CommandDue,
    /// The resource was left as it is.
    Held(crate::ledger::Hold),
}
