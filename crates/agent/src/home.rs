//! The folder in which pulls and the agent keep their state.

use std::path::{Path, PathBuf};

use aplomb_protocol::Digest;
use aplomb_template::Result;

use crate::state::PullState;
use crate::store;

pub(crate) const STATE_FILE: &str = "state.json";

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// Beside the ledger that a local run of this user keeps. `variable` reads the environment.
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Home {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let ledger = set("APLOMB_STATE_DIR").unwrap_or_else(|| {
            if rustix::process::geteuid().is_root() {
                return "/var/lib/aplomb".into();
            }
            let state = set("XDG_STATE_HOME").filter(|folder| folder.is_absolute());
            state.unwrap_or_else(|| set("HOME").unwrap_or_default().join(".local/state")).join("aplomb")
        });
        let ledger: PathBuf = std::path::absolute(&ledger).unwrap_or(ledger).components().collect();
        let mut folder = ledger.into_os_string();
        folder.push("-agent");
        Home(folder.into())
    }

    #[cfg(test)]
    pub(crate) fn at(folder: &str) -> Home {
        Home(folder.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn events(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    pub(crate) fn enrolment(&self) -> PathBuf {
        self.0.join("enrolment.json")
    }

    pub(crate) fn orders(&self) -> PathBuf {
        self.0.join("orders.json")
    }

    pub(crate) fn spool(&self) -> PathBuf {
        self.0.join("spool")
    }

    pub(crate) fn agent_lock(&self) -> PathBuf {
        self.0.join("agent.lock")
    }

    pub(crate) fn agent_status(&self) -> PathBuf {
        self.0.join("agent.json")
    }

    /// `identity` tells one pull from all others.
    pub(crate) fn pull_folder(&self, identity: &[u8]) -> PathBuf {
        self.0.join("pulls").join(&Digest::of(identity).to_string()[..16])
    }

    pub fn pulls(&self) -> Result<Vec<PullState>> {
        let entries = self.0.join("pulls").read_dir().into_iter().flatten().flatten();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.path().join(STATE_FILE)).collect();
        files.sort();
        files.iter().filter_map(|file| store::load(file).transpose()).collect()
    }
}
