//! A pull that has its checkout: from a revision to a project that is for this host alone.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_agent::pull::{Pull, Source};
use aplomb_agent::{Home, local};
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_project::{Environment, ProjectFile};
use aplomb_protocol::Digest;
use aplomb_protocol::approval::Grounds;
use aplomb_template::{Error, Result};

use super::PullFlags;
use crate::errand::Errand;
use crate::flags::DryRunFlags;
use crate::repository::{Repository, lock_wait};
use crate::setup::Project;
use crate::view::{self, OutputFlags};

pub struct Manner {
    /// What other runs are told manages the host.
    pub command: &'static str,
    pub dry_run: DryRunFlags,
    pub output: OutputFlags,
}

pub struct Session<'f> {
    pub pull: Pull,
    /// The exit code that `apply` would have had.
    pub run_code: u8,
    /// Playbooks were applied, or taken back.
    pub has_run: bool,
    pub(super) flags: &'f PullFlags,
    pub(super) manner: Manner,
    own_names: Vec<String>,
    /// What the last revision that could be loaded calls this host, or else the command line.
    pub(super) known_name: Option<String>,
    is_signed: bool,
    /// The working folder before the checkout became it.
    start: PathBuf,
}

/// No signature covers an `aplomb.yml` further up.
fn own_file(tree: &Path) -> Result<Option<ProjectFile>> {
    if tree.join(ProjectFile::NAME).exists() { ProjectFile::find(tree) } else { Ok(None) }
}

impl<'f> Session<'f> {
    pub fn open(
        flags: &'f PullFlags,
        source: Source,
        manner: Manner,
        environment: &Environment,
    ) -> Result<Session<'f>> {
        let home = Home::find(|name| environment.vars.get(name).cloned());
        Ok(Session {
            is_signed: source.trust.file().is_some(),
            pull: Pull::open(&home, source, Duration::from_secs(lock_wait(environment)?.into()))?,
            run_code: 0,
            has_run: false,
            own_names: flags.host_name.clone().map_or_else(local::own_names, |name| vec![name]),
            known_name: flags.host_name.clone(),
            start: environment.cwd.clone(),
            flags,
            manner,
        })
    }

    pub fn close(self) -> Result<()> {
        if self.flags.purge { self.pull.purge() } else { Ok(()) }
    }

    /// Checks a verified revision out, and loads its project.
    pub fn enter(&mut self, revision: &str) -> Result<Errand> {
        self.enter_for(revision, None)
    }

    /// With `only`, for the whole of that playbook and no other.
    pub(super) fn enter_for(&mut self, revision: &str, only: Option<&str>) -> Result<Errand> {
        self.pull.check_out(revision)?.iter().for_each(view::print_warning);
        let tree = &self.pull.state.checkout;
        std::env::set_current_dir(tree)
            .map_err(|error| Error::invalid(format!("cannot enter {}: {error}", tree.display())))?;
        let file = own_file(tree)?;
        let playbooks =
            only.map_or_else(|| self.playbooks(tree, file.as_ref()), |it| Ok(vec![it.to_owned()]))?;
        let mut project = Project::load_with(file, &self.flags.project, |settings, environment| {
            let tags = (settings.tags_run.clone(), settings.tags_skip.clone());
            self.flags.adjust(settings, environment);
            if only.is_some() {
                (settings.tags_run, settings.tags_skip) = tags;
            }
        })?;
        if let Some(folder) = project.environment.vars.get_mut("APLOMB_STATE_DIR").filter(|it| !it.is_empty())
        {
            *folder = self.start.join(&folder).display().to_string();
        }
        self.known_name = Some(self.name_in(&project));
        if self.is_signed {
            project.passes.otherwise.grounds = Grounds::SignedCommit;
        }
        let mut repository = Repository::new(&project, &playbooks)?;
        repository.revision = Some(revision.to_owned());
        let limit = self.flags.project.limit.clone().unwrap_or_else(|| self.own_pattern(&project));
        Ok(Errand { project, repository, hosts: Vec::new(), limit: Some(limit) })
    }

    /// Of the last revision that was attempted, which was verified then.
    pub fn attempted_file(&mut self) -> Option<ProjectFile> {
        let revision = self.pull.state.attempted.clone()?.revision;
        self.file_of(&revision).ok()?
    }

    pub(super) fn file_of(&mut self, revision: &str) -> Result<Option<ProjectFile>> {
        self.pull.check_out(revision)?;
        own_file(&self.pull.state.checkout)
    }

    /// None stands for the project's own.
    fn playbooks(&self, tree: &Path, file: Option<&ProjectFile>) -> Result<Vec<String>> {
        if !self.flags.playbooks.is_empty() {
            return Ok(self.flags.playbooks.clone());
        }
        let names = self.own_names.iter().map(String::as_str).chain(["local"]);
        let names: Vec<String> = names.map(|name| format!("{name}.yml")).collect();
        match names.iter().find(|name| tree.join(name).is_file()) {
            Some(name) => Ok(vec![name.clone()]),
            None if file.is_some_and(|file| !file.playbooks.is_empty()) || tree.join("site.yml").exists() => {
                Ok(Vec::new())
            }
            None => Err(Error::invalid(format!("the repository has no {} or site.yml", names.join(", ")))
                .with_hint("name a playbook, or set `playbook` in aplomb.yml")),
        }
    }

    fn own_pattern(&self, project: &Project) -> String {
        let listed =
            self.own_names.iter().map(String::as_str).filter(|name| project.inventory.find(name).is_some());
        // The comma at the end keeps an address with colons in one piece.
        listed.chain(["localhost", "127.0.0.1"]).flat_map(|name| [name, ","]).collect()
    }

    /// The name that the inventory has for this host, or else its own.
    pub(super) fn name_in(&self, project: &Project) -> String {
        let listed = self.own_names.iter().find(|name| project.inventory.find(name).is_some());
        listed.cloned().unwrap_or_else(local::node_name)
    }

    /// Says why a run had no host, if that is because the inventory lacks this one.
    pub(super) fn explain(&self, error: Error) -> Error {
        if self.flags.project.limit.is_some() || !error.message().starts_with("no play matches any host") {
            return error;
        }
        let names = self.own_names.join(", ");
        error.with_hint(format!(
            "a pull is for localhost and {names}; --host-name gives the inventory's name for this host"
        ))
    }

    pub fn ledger(
        &self,
        errand: &Errand,
        command: &str,
        purpose: Purpose,
        writes: bool,
    ) -> Result<LedgerOptions> {
        Ok(LedgerOptions {
            steward: Some(self.pull.steward(self.manner.command)),
            overwrite: self.flags.overwrite,
            take_over: self.flags.take_over,
            ..errand.ledger(command, purpose, writes)?
        })
    }

    /// A run of the same revision with other playbooks, tags, hosts or variables is not the same run.
    pub(super) fn selection(&self, Errand { project, repository, limit, .. }: &Errand) -> String {
        let settings = &project.settings;
        let asked = (&repository.playbooks, limit, &self.flags.project.extra_vars);
        let asked = format!("{asked:?} {:?}", [&settings.tags_run, &settings.tags_skip, &settings.inventory]);
        Digest::of(asked.as_bytes()).to_string()
    }
}
