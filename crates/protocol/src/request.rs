//! One rendered module call.

use serde::{Deserialize, Serialize};

use crate::guard::Probe;
use crate::ledger::{Call, Ticket};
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
    /// With `check`: let later requests that pretend see the host as if the plan had been applied.
    pub pretend: bool,
    pub diff: bool,
    /// The arguments or the payload hold a secret, so no file content may come back in a diff.
    pub secret: bool,
    /// Something reads the return values. Otherwise a module may leave out those that cost time.
    pub detailed: bool,
    /// Send a command's output while it runs.
    pub live_output: bool,
    /// It follows an undo, so a unit that it starts may have failed too often on what was undone.
    pub follows_undo: bool,
    /// Seconds after which the task fails and its process group is ended.
    pub timeout: Option<u32>,
    pub environment: Vec<(String, String)>,
    /// Where relative paths start from now on, if the user may enter it.
    pub folder: Option<String>,
    pub run_as: Option<Become>,
    /// Only start it, and let it run on by itself.
    pub job: Option<Box<Job>>,
    /// Without one, a write goes unrecorded and unguarded.
    pub ticket: Option<Box<Ticket>>,
    pub purport: crate::approval::Purport,
    /// The request is for the ledger, and names no module.
    pub call: Option<Box<Call>>,
    /// The request is for guards, and names no module.
    pub probes: Vec<Probe>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The task's `async`, in seconds.
    pub limit: u32,
    /// Where its result is left. It may start with `~`.
    pub folder: String,
}

/// How to get a worker that runs as another user.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Become {
    pub method: String,
    pub user: String,
    pub password: Option<String>,
    pub exe: Option<String>,
    pub flags: Option<String>,
    /// The folder that sudo is started in.
    pub folder: Option<String>,
}

impl std::fmt::Debug for Become {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.method, self.user)
    }
}
