//! What the commands that work on hosts' ledgers have in common.

use std::rc::Rc;

use aplomb_engine::Run;
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_fleet::starter::is_playbook;
use aplomb_fleet::upkeep::Machines;
use aplomb_project::HostId;
use aplomb_project::playbook::{Keyword, Play, Task, each_task};
use aplomb_protocol::Resource;
use aplomb_template::{Error, Result, dict};
use clap::Args;

use crate::exit::Stop;
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags};
use crate::repository::Repository;
use crate::setup::Project;
use crate::view;

#[derive(Args)]
pub struct ErrandFlags {
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
}

pub struct Errand {
    pub project: Project,
    pub repository: Repository,
    /// Those that the command line's HOST matches. Without one, the errand is for all that the playbooks reach.
    pub hosts: Vec<HostId>,
    pub limit: Option<String>,
}

impl ErrandFlags {
    pub fn vault_passwords(&self) -> aplomb_project::VaultPasswords {
        self.project.vault_passwords()
    }

    pub fn load(&self, playbooks: &[String]) -> Result<Errand> {
        let project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment)
        })?;
        let repository = Repository::with_any_playbooks(&project, playbooks)?;
        Ok(Errand { project, repository, hosts: Vec::new(), limit: self.project.limit.clone() })
    }
}

impl Errand {
    /// Finds the hosts of `pattern` within --limit. Every term of it must match.
    pub fn on(mut self, pattern: &str) -> Result<Errand> {
        let inventory = &self.project.inventory;
        let selection = inventory.select(pattern)?;
        if let Some(term) = selection.unmatched.first() {
            let error = Error::invalid(format!("no host or group matches `{term}`"));
            let is_empty = inventory.hosts().next().is_none();
            let error =
                if is_empty { error.with_hint("the inventory is empty; name one with -i") } else { error };
            return Err(error.suggesting(term, inventory.names()));
        }
        self.hosts = selection.hosts;
        if let Some(limit) = &self.limit {
            let allowed: std::collections::HashSet<_> =
                inventory.limit(limit, &self.project.environment)?.into_iter().collect();
            self.hosts.retain(|host| allowed.contains(host));
        }
        let within = if self.limit.is_some() { " within --limit" } else { "" };
        if self.hosts.is_empty() {
            Err(Error::invalid(format!("`{pattern}` has no hosts{within}")))
        } else {
            Ok(self)
        }
    }

    /// The chosen hosts as a pattern.
    pub fn pattern(&self) -> Option<String> {
        let names: Vec<&str> =
            self.hosts.iter().map(|host| self.project.inventory.name(*host).as_str()).collect();
        // The comma at the end keeps an address with colons in one piece.
        (!names.is_empty()).then(|| names.join(",") + ",")
    }

    pub fn ledger(&self, command: &str, purpose: Purpose, writes: bool) -> Result<LedgerOptions> {
        self.repository.ledger(&self.project, command, purpose, writes)
    }

    pub fn drive<T>(
        self,
        ledger: Option<LedgerOptions>,
        observer: Rc<dyn aplomb_engine::Observer>,
        work: impl AsyncFnOnce(&Run, &Repository) -> std::result::Result<T, Stop>,
    ) -> std::result::Result<T, Stop> {
        let Errand { project, repository, limit, .. } = self;
        let options = aplomb_engine::Options { ledger, limit, ..project.options(&DryRunFlags::default())? };
        project.drive(options, repository.folder(), observer, async |run| work(run, &repository).await)
    }

    /// Opens the ledgers that `apply` would, in the way that it would.
    pub fn reach<T>(
        mut self,
        ledger: LedgerOptions,
        work: impl AsyncFnOnce(&Run, &Machines, &Repository) -> std::result::Result<T, Stop>,
    ) -> std::result::Result<T, Stop> {
        let pattern = self.pattern();
        self.limit = pattern.clone().or(self.limit);
        self.drive(Some(ledger.clone()), Rc::new(view::WarningsOnly), async |run, repository| {
            let playbooks = plays_to_reach(run, repository, pattern.as_deref())?;
            let goes_further = pattern.is_none() && playbooks.iter().flatten().any(may_reach_others);
            let pretending =
                goes_further.then(|| run.rehearsal(LedgerOptions { purpose: Purpose::Compare, ..ledger }));
            let run = pretending.as_ref().unwrap_or(run);
            run.execute(playbooks).await?;
            work(run, &Machines::of(run, &run.take_account()), repository).await
        })
    }
}

/// The playbooks without their questions, and a play for the hosts that they may leave out.
pub fn plays_to_reach(run: &Run, repository: &Repository, pattern: Option<&str>) -> Result<Vec<Vec<Play>>> {
    let mut playbooks = repository.read(run)?;
    playbooks.iter_mut().flatten().for_each(|play| drop(play.assume_answers()));
    if pattern.is_some() || playbooks.is_empty() {
        playbooks.push(vec![bare_play(run, repository, pattern.unwrap_or("all"))?]);
    }
    Ok(playbooks)
}

/// For the hosts that no playbook has.
pub fn bare_play(run: &Run, repository: &Repository, pattern: &str) -> Result<Play> {
    run.read_play(&dict! { "hosts" => pattern, "gather_facts" => false }, repository.folder())
}

/// Only going through the tasks shows which machines those are.
fn may_reach_others(play: &Play) -> bool {
    let leads_elsewhere = |task: &Task| {
        task.is_include()
            || matches!(task.action.module(), "add_host" | "group_by")
            || task.context.values(Keyword::DelegateTo).next().is_some()
    };
    let mut found = false;
    for nodes in play.sections.iter().chain([&play.found.handlers]) {
        each_task(nodes, &mut |task, _| found |= leads_elsewhere(task));
    }
    found
}

pub fn resource(word: &str) -> Result<Resource> {
    word.parse().map_err(Error::invalid)
}

/// Tells a playbook from the other words of a command line. An absolute path is otherwise a file on a host.
pub fn names_playbook(word: &str) -> bool {
    let path = std::path::Path::new(word);
    match resource(word) {
        Ok(_) => path.is_absolute() && is_playbook(path),
        Err(_) => path.is_file() || word.ends_with(".yml") || word.ends_with(".yaml"),
    }
}

/// `[RUN] [PLAYBOOK...]`.
pub fn run_and_playbooks<'a>(
    run: &'a Option<String>,
    playbooks: &[String],
) -> (Option<&'a str>, Vec<String>) {
    match run {
        Some(playbook) if names_playbook(playbook) => {
            (None, [std::slice::from_ref(playbook), playbooks].concat())
        }
        run => (run.as_deref(), playbooks.to_vec()),
    }
}
