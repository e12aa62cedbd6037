//! Advancing a later ring's branch, and what a canary must show for that.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use aplomb_protocol::ledger::Time;
use aplomb_pytext::show_duration;
use aplomb_template::{Error, Result};

use crate::git::{Address, WORK_LIMIT, is_id, output_of, short};
use crate::state::{Ending, PullState, describe_red};

/// A remote of the user's own checkout, reached with the user's own settings.
pub struct Rings<'a> {
    pub folder: &'a Path,
    /// Its name or its address.
    pub remote: &'a str,
}

impl Rings<'_> {
    fn git(&self, args: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        output_of(git.current_dir(self.folder).env("LC_ALL", "C").args(args), WORK_LIMIT).map_err(|why| {
            Error::invalid(
                Address::new(self.remote, self.folder).hide_in(&aplomb_modules::http::masked(&why)),
            )
        })
    }

    /// The revision of a branch on the remote, fetched. `HEAD` is the remote's default branch.
    pub fn revision(&self, branch: &str) -> Result<Option<String>> {
        let name = if branch == "HEAD" { branch.to_owned() } else { format!("refs/heads/{branch}") };
        let listed = self.git(&["ls-remote", "--", self.remote, &name])?;
        let mut lines = listed.lines().filter_map(|line| line.split_once('\t'));
        let Some((id, _)) = lines.find(|(id, found)| *found == name && is_id(id)) else { return Ok(None) };
        self.git(&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", self.remote, &name])?;
        Ok(Some(id.to_owned()))
    }

    pub fn descends(&self, revision: &str, from: &str) -> Result<bool> {
        let beyond = self.git(&["--no-replace-objects", "rev-list", "-1", from, "--not", revision, "--"])?;
        Ok(beyond.trim().is_empty())
    }

    /// The remote refuses anything but a fast-forward.
    pub fn advance(&self, branch: &str, revision: &str) -> Result<()> {
        let refspec = format!("{revision}:refs/heads/{branch}");
        self.git(&["push", "--quiet", "--no-follow-tags", "--", self.remote, &refspec]).map(drop)
    }
}

/// Why a canary with this state does not vouch for `revision`.
pub fn objection(state: &PullState, revision: &str, most_age: Duration, now: Time) -> Option<String> {
    let Some(last) = &state.last else { return Some("its first pull has not ended".to_owned()) };
    if let Some(blockage) = state.blockage(revision).filter(|_| last.result == Ending::Applied) {
        return Some(blockage.detail);
    }
    let age = Duration::from_secs((now - last.time).max(0).cast_unsigned());
    match state.applied_revision() {
        _ if last.result != Ending::Applied => {
            Some(format!("its last pull ended {}: {}", last.result.as_str(), last.detail))
        }
        Some(applied) if applied != revision => {
            Some(format!("it runs {}, not {}", short(applied), short(revision)))
        }
        None => Some("it has applied no revision".to_owned()),
        _ if state.trial.is_some() => Some("a pull is at work there, or was interrupted".to_owned()),
        _ if age > most_age => {
            Some(format!("its last pull was {} ago, which is over --max-age", show_duration(age)))
        }
        _ => describe_red(&state.gates),
    }
}
