//! One rendered module call.

use serde::{Deserialize, Serialize};

use crate::{Fields, Payload};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The short name, such as `lineinfile`.
    pub module: String,
    /// As the user wrote them, rendered. Free-form text is under `_raw_params`.
    pub args: Fields,
    pub payload: Payload,
    /// Plan, and apply nothing.
    pub check: bool,
    pub diff: bool,
    /// The arguments or the payload hold a secret, so no file content may come back in a diff.
    pub secret: bool,
    /// Something reads the return values. Otherwise a module may leave out those that cost time.
    pub detailed: bool,
    /// Send a command's output while it runs.
    pub live_output: bool,
    /// Seconds after which the task fails and its process group is ended.
    pub timeout: Option<u32>,
    pub environment: Vec<(String, String)>,
    pub run_as: Option<Become>,
}

/// How to get a worker that runs as another user.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Become {
    pub method: String,
    pub user: String,
    pub password: Option<String>,
    pub exe: Option<String>,
    pub flags: Option<String>,
}

impl std::fmt::Debug for Become {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.method, self.user)
    }
}
