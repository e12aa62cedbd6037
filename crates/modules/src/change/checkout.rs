//! Bringing a Git checkout to a version, with the `git` program.

use std::path::PathBuf;

use super::Effect;
use crate::host::process::{Command, Output};
use crate::http::masked;
use crate::{Failure, Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    /// The program, with its environment.
    pub git: Command,
    pub url: String,
    pub dest: PathBuf,
    pub remote: String,
    pub version: Version,
    pub exists: bool,
    pub bare: bool,
    pub depth: Option<u32>,
    pub single_branch: bool,
    pub reference: Option<String>,
    pub refspec: Option<String>,
    pub recursive: bool,
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Version {
    Branch(String),
    Tag(String),
    /// An id, or anything else that Git can resolve after fetching.
    Commit(String),
    /// The remote's own `HEAD`, which is on no branch.
    Head,
}

/// Runs Git, and fails unless it exits with 0. What is reported holds no login.
pub fn ask_git(command: &Command, host: &mut Host) -> Result<String> {
    let Output { rc, stdout, stderr } = host.run(command)?;
    if rc == 0 {
        return Ok(stdout);
    }
    let words: Vec<String> = command.argv.iter().map(|word| masked(word)).collect();
    let failure = Failure::new(masked(stderr.trim())).with("cmd", words).with("rc", rc);
    Err(failure.with("stdout", masked(&stdout)).with("stderr", masked(&stderr)))
}

impl Checkout {
    /// [`Effect::took_effect`] says that submodules moved.
    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        for command in self.commands() {
            ask_git(&command, host)?;
        }
        if self.bare || !self.recursive || host.stat(&self.dest.join(".gitmodules"))?.is_none() {
            return Ok(Effect::default());
        }
        ask_git(&self.inside(["submodule", "sync", "--recursive"]), host)?;
        let update = self.inside(["submodule", "update", "--init", "--recursive"]);
        let said = ask_git(&update.args(self.force.then_some("--force")), host)?;
        // Forcing names every submodule, moved or not.
        let is_telling = !(self.exists && self.force);
        Ok(Effect { took_effect: is_telling && !said.is_empty(), ..Effect::default() })
    }

    fn inside<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Command {
        Command { folder: Some(self.dest.clone()), ..self.git.clone().args(words) }
    }

    fn commands(&self) -> Vec<Command> {
        let mut commands = match self.exists {
            true => vec![self.inside(["config", "--", &format!("remote.{}.url", self.remote), &self.url])],
            false => vec![self.cloning()],
        };
        commands.extend((self.exists || self.refspec.is_some()).then(|| self.fetching()));
        let checkout = self.inside(["checkout", "--force"]);
        let switch = match &self.version {
            Version::Branch(name) => {
                checkout.args(["-B", name, &format!("refs/remotes/{}/{name}", self.remote)])
            }
            Version::Tag(name) => checkout.args(["--detach", &format!("refs/tags/{name}")]),
            Version::Commit(name) => checkout.args([name]),
            Version::Head => checkout.args([if self.exists { "FETCH_HEAD" } else { "HEAD" }]),
        };
        commands.extend((!self.bare).then_some(switch));
        commands
    }

    /// A commit can be anywhere in the history, unless a refspec leads to it.
    fn depth_option(&self) -> Option<String> {
        let is_named = !matches!(self.version, Version::Commit(_)) || self.refspec.is_some();
        self.depth.filter(|_| is_named).map(|depth| format!("--depth={depth}"))
    }

    fn cloning(&self) -> Command {
        let name = match &self.version {
            Version::Branch(name) | Version::Tag(name) if !self.bare || self.is_narrow() => Some(name),
            _ => None,
        };
        let place = if self.bare { "--bare".to_owned() } else { format!("--origin={}", self.remote) };
        (self.git.clone().args(["clone", &place]))
            .args(self.depth_option())
            .args(name.map(|name| format!("--branch={name}")))
            .args(self.single_branch.then_some("--single-branch"))
            .args(self.reference.as_ref().map(|path| format!("--reference={path}")))
            .args(["--", &self.url, &self.dest.to_string_lossy()])
    }

    fn is_narrow(&self) -> bool {
        self.single_branch || self.depth_option().is_some()
    }

    fn fetching(&self) -> Command {
        let branches =
            if self.bare { "refs/heads".to_owned() } else { format!("refs/remotes/{}", self.remote) };
        let branch = |name: &str| format!("+refs/heads/{name}:{branches}/{name}");
        let tag = |name: &str| format!("+refs/tags/{name}:refs/tags/{name}");
        let wanted = match &self.version {
            Version::Branch(name) if self.is_narrow() => Some(branch(name)),
            Version::Tag(name) if self.is_narrow() => Some(tag(name)),
            Version::Head if !self.bare => Some("HEAD".to_owned()),
            _ if self.depth_option().is_some() && self.refspec.is_some() => None,
            _ => Some(branch("*")),
        };
        (self.inside(["fetch"]))
            .args(self.depth_option().or((!self.single_branch).then(|| "--tags".to_owned())))
            .args((self.force || self.bare).then_some("--force"))
            .args(["--", &self.remote])
            .args(wanted)
            .args(&self.refspec)
    }
}
