//! What a pull remembers between its runs.

use std::path::{Path, PathBuf};

use aplomb_protocol::ledger::Time;
use aplomb_template::Result;
use serde::{Deserialize, Serialize};

use crate::git::short;
use crate::tend::Stamp;
use crate::{now, store};

const MAX_BLOCKED: usize = 100;
/// More than a ledger keeps.
const MAX_RUNS: usize = 200;
const UNDONE: &str = "it was taken back with `aplomb undo`";
const PARTLY_UNDONE: &str = "a run that led to it was taken back with `aplomb undo`";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PullState {
    /// Without credentials.
    pub url: String,
    /// The branch, tag or commit. Absent for the remote's `HEAD`.
    pub follows: Option<String>,
    pub checkout: PathBuf,
    /// The last revision whose playbooks were started.
    pub attempted: Option<Attempt>,
    /// The last good one. If it is also blocked, it serves only to compare with and to descend from.
    pub applied: Option<Applied>,
    /// The good one before it, in case `applied` is undone.
    pub previous: Option<Applied>,
    /// Those that brought the revisions before `applied`, oldest first.
    #[serde(default)]
    pub earlier_runs: Vec<String>,
    /// Runs have begun or failed since `applied`.
    pub trial: Option<Trial>,
    pub blocked: Vec<Blocked>,
    pub last: Option<Conclusion>,
    /// When a pull last ended well.
    pub succeeded: Option<Time>,
    pub gates: Vec<Reading>,
    /// A digest of the last revision that was verified and of the keys that it was verified with.
    pub verified: Option<String>,
    /// The revision in the checkout, and a digest of how its files were left.
    pub tree: Option<(String, String)>,
    /// The ledger's folder, and how its journal stood when it was last asked about undone runs.
    pub ledger_seen: Option<(String, Stamp)>,
    #[serde(default)]
    pub advance: Option<Advance>,
}

/// The last revision that a server's rollout brought.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advance {
    pub revision: String,
    pub rollout: String,
    pub time: Time,
    pub undone: Option<TakenBack>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TakenBack {
    /// Nothing was left, and the gates are green.
    pub is_whole: bool,
    pub detail: String,
}

impl Advance {
    pub fn new(revision: &str, rollout: &str) -> Advance {
        Advance { revision: revision.to_owned(), rollout: rollout.to_owned(), time: now(), undone: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub revision: String,
    pub time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub revision: String,
    pub time: Time,
    /// Those that brought the host to it.
    pub runs: Vec<String>,
    /// A digest of the playbooks, tags, hosts and variables that were asked for.
    pub selection: String,
    /// It sets `agent.follow_rollouts`.
    #[serde(default)]
    pub follows_rollouts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Oldest first.
    pub runs: Vec<String>,
    /// That of the last run.
    pub revision: Option<String>,
    /// The gates that were red before, until the run has been judged. An interrupted run cannot then excuse itself.
    pub red_before: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    pub revision: String,
    pub reason: String,
}

/// How a pull ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub result: Ending,
    /// What the remote offered, if it answered.
    pub revision: Option<String>,
    pub detail: String,
    /// The task that failed, and what it said. That may quote files, so unlike `detail` it is not sent anywhere.
    #[serde(default)]
    pub cause: Option<String>,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Applied,
    Failed,
    Refused,
    Stale,
    Blocked,
    /// It is applied, and a gate is red through no fault of it.
    Red,
}

/// Of a guard, on this host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub guard: String,
    /// `pass`, `fail` or `unknown`.
    pub status: String,
    pub detail: String,
}

impl Reading {
    pub fn is_red(&self) -> bool {
        self.status != "pass"
    }
}

/// ``the gate `a` is red: ...``, if any is.
pub fn describe_red<'a>(gates: impl IntoIterator<Item = &'a Reading>) -> Option<String> {
    let red = gates.into_iter().filter(|gate| gate.is_red());
    let red: Vec<String> = red
        .map(|gate| format!("the gate `{}` is red: {}", gate.guard, gate.detail.trim_end_matches('.')))
        .collect();
    (!red.is_empty()).then(|| red.join("; "))
}

impl Ending {
    pub fn as_str(self) -> &'static str {
        match self {
            Ending::Applied => "applied",
            Ending::Failed => "failed",
            Ending::Refused => "refused",
            Ending::Stale => "stale",
            Ending::Blocked => "blocked",
            Ending::Red => "red",
        }
    }
}

impl Conclusion {
    pub fn new(result: Ending, revision: Option<&str>, detail: impl Into<String>) -> Conclusion {
        Conclusion {
            result,
            revision: revision.map(String::from),
            detail: detail.into(),
            cause: None,
            time: now(),
        }
    }
}

impl PullState {
    pub fn parse(bytes: &[u8], name: &Path) -> Result<PullState> {
        store::parse(bytes, name)
    }

    pub fn applied_revision(&self) -> Option<&str> {
        self.applied.as_ref().map(|applied| applied.revision.as_str())
    }

    /// To compare with `ledger_seen`. `None` if this user cannot see the ledger.
    pub fn ledger_now(&self) -> Option<(String, Stamp)> {
        let (folder, _) = self.ledger_seen.as_ref()?;
        Some((folder.clone(), Stamp::of(folder))).filter(|(_, stamp)| *stamp != Stamp::default())
    }

    /// Whether the last run of this revision and selection ended well, and none has begun since.
    pub fn is_current(&self, revision: &str, selection: &str) -> bool {
        let is_same = |applied: &Applied| applied.revision == revision && applied.selection == selection;
        self.trial.is_none() && self.applied.as_ref().is_some_and(is_same) && !self.is_new(revision)
    }

    /// Whether applying it is a step that gates must judge.
    pub fn is_new(&self, revision: &str) -> bool {
        self.applied_revision() != Some(revision) || self.blockage(revision).is_some()
    }

    /// Whether there is any that someone could have undone.
    pub fn has_runs(&self) -> bool {
        self.applied.is_some() || self.trial.as_ref().is_some_and(|trial| !trial.runs.is_empty())
    }

    pub fn blockage(&self, revision: &str) -> Option<Conclusion> {
        self.blocked.iter().find(|blocked| blocked.revision == revision).map(Blocked::conclusion)
    }

    pub fn attempt(&mut self, revision: &str) -> &mut Trial {
        self.attempted = Some(Attempt { revision: revision.to_owned(), time: now() });
        self.trial.get_or_insert_default()
    }

    pub fn accept(&mut self, revision: &str, selection: String, follows_rollouts: bool) {
        let runs = self.trial.take().unwrap_or_default().runs;
        self.blocked.retain(|blocked| blocked.revision != revision);
        match &mut self.applied {
            Some(applied) if applied.revision == revision => {
                applied.selection = selection;
                applied.runs.extend(runs);
            }
            applied => {
                let new =
                    Applied { revision: revision.to_owned(), time: now(), runs, selection, follows_rollouts };
                self.previous = applied.replace(new);
                self.earlier_runs.extend(self.previous.iter().flat_map(|previous| previous.runs.clone()));
                self.earlier_runs.drain(..self.earlier_runs.len().saturating_sub(MAX_RUNS));
            }
        }
    }

    pub fn follows_rollouts(&self) -> bool {
        self.applied.as_ref().is_some_and(|applied| applied.follows_rollouts)
    }

    /// One that was begun, and is neither applied nor taken back.
    pub fn revision_on_trial(&self) -> Option<&str> {
        let tried = self.trial.as_ref().and(self.attempted.as_ref()).map(|attempt| &*attempt.revision);
        tried.filter(|tried| self.applied_revision() != Some(tried))
    }

    /// Puts the applied revision on trial again, so that it can be taken back to the one before.
    pub fn withdraw(&mut self) {
        let previous = self.previous.take();
        self.earlier_runs.retain(|run| previous.iter().all(|previous| !previous.runs.contains(run)));
        if let Some(Applied { revision, runs, .. }) = std::mem::replace(&mut self.applied, previous) {
            let trial = self.attempt(&revision);
            trial.runs.splice(..0, runs);
            trial.revision = Some(revision);
        }
    }

    pub fn block(&mut self, revision: &str, reason: String) -> Conclusion {
        self.blocked.retain(|blocked| blocked.revision != revision);
        self.blocked.drain(..self.blocked.len().saturating_sub(MAX_BLOCKED - 1));
        let blocked = Blocked { revision: revision.to_owned(), reason };
        let conclusion = blocked.conclusion();
        self.blocked.push(blocked);
        conclusion
    }

    /// Blocks each revision that would repeat a run which someone has taken back, and says whether there was any.
    pub fn heed_undo(&mut self, undone: &[String]) -> bool {
        self.heed_undo_of_trial(undone) | self.heed_undo_of_applied(undone)
    }

    fn heed_undo_of_trial(&mut self, undone: &[String]) -> bool {
        let Some(trial) = &mut self.trial else { return false };
        let tried = forget(&mut trial.runs, undone).then(|| trial.revision.clone()).flatten();
        // One that is blocked already is being taken back by the pull itself.
        let Some(revision) = tried.filter(|tried| self.blockage(tried).is_none()) else { return false };
        self.block(&revision, UNDONE.to_owned());
        // The rest of its runs are left to whoever has begun to undo them.
        if self.attempted.as_ref().is_some_and(|attempt| attempt.revision == revision) {
            self.trial = None;
        }
        true
    }

    fn heed_undo_of_applied(&mut self, undone: &[String]) -> bool {
        let Some(applied) = &mut self.applied else { return false };
        let is_last = applied.runs.last().is_some_and(|run| undone.contains(run));
        let (is_own, is_earlier) =
            (forget(&mut applied.runs, undone), forget(&mut self.earlier_runs, undone));
        if !(is_own || is_earlier) {
            return false;
        }
        let revision = applied.revision.clone();
        self.block(&revision, if is_last { UNDONE } else { PARTLY_UNDONE }.to_owned());
        if is_last && !is_earlier && self.previous.is_some() {
            self.applied = self.previous.take();
        }
        true
    }
}

/// Says whether any of the runs was undone.
fn forget(runs: &mut Vec<String>, undone: &[String]) -> bool {
    runs.extract_if(.., |run| undone.contains(run)).count() > 0
}

impl Blocked {
    fn conclusion(&self) -> Conclusion {
        let detail = format!("{} is blocked until a newer revision: {}", short(&self.revision), self.reason);
        Conclusion::new(Ending::Blocked, Some(&self.revision), detail)
    }
}

impl Trial {
    /// The first run stays, since it made the first changes.
    pub fn add_run(&mut self, id: &str, revision: &str) {
        self.revision = Some(revision.to_owned());
        if self.runs.len() >= MAX_RUNS {
            self.runs.remove(1);
        }
        self.runs.push(id.to_owned());
    }
}
