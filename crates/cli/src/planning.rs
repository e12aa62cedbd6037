//! What `plan`, `apply --plan` and `rollout` have in common.

use std::path::{Path, PathBuf};

use aplomb_engine::ledger::{Account, LedgerOptions};
use aplomb_engine::switch::Switches;
use aplomb_engine::{Options, Run};
use aplomb_fleet::plan::{self, Consent, Planned, SavedPlan, Selection};
use aplomb_project::playbook::Play;
use aplomb_project::{ProjectFile, Settings};
use aplomb_template::{Error, Result};
use clap::Args;

use crate::approving::{ApprovalFlags, Clearance, Document};
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags, TaskFlags};
use crate::repository::{Repository, root_of};
use crate::setup::{self, Project};
use crate::view;

/// The flags that say what a run is for.
#[derive(Args)]
pub struct SelectionFlags {
    /// Playbooks to run, in order [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    pub playbooks: Vec<String>,
    #[command(flatten)]
    pub project: ProjectFlags,
    #[command(flatten)]
    pub tasks: TaskFlags,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

/// The flags of a command that carries a plan out.
#[derive(Args)]
pub struct ConsentFlags {
    /// Carry out this saved plan, and refuse if anything that it rests on has moved
    #[arg(long, value_name = "FILE", conflicts_with_all = ["limit", "tags", "skip_tags", "start_at_task"])]
    pub plan: Option<PathBuf>,
    /// Replace files that were edited by hand. `aplomb undo` brings the edits back
    #[arg(long)]
    overwrite: bool,
    /// Take resources over from another project that wants something else
    #[arg(long)]
    take_over: bool,
    /// Let a plan delete what cannot be brought back, such as a package or an account
    #[arg(long)]
    allow_irreversible: bool,
    #[command(flatten)]
    pub approval: ApprovalFlags,
}

/// A project with the selection of the command line, or of a saved plan.
pub struct Selected {
    pub project: Project,
    pub repository: Repository,
    pub saved: Option<Saved>,
    start_at_task: Option<String>,
}

pub struct Saved {
    plan: SavedPlan,
    document: Document,
    path: PathBuf,
}

/// A run in pretence, and what came of it.
pub struct Foreseen {
    pub playbooks: Vec<Vec<Play>>,
    pub account: Account,
    pub switches: Switches,
}

impl SelectionFlags {
    pub fn load(&self, plan: Option<&Path>, adjust: impl FnOnce(&mut Settings)) -> Result<Selected> {
        let saved = plan.map(Saved::read).transpose()?;
        let selection = saved.as_ref().map(Saved::selection).transpose()?;
        let mut project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment);
            self.tasks.adjust(settings);
            if let Some(selection) = &selection {
                (settings.tags_run, settings.tags_skip) =
                    (selection.tags.clone(), selection.skip_tags.clone());
                if !self.project.names_inventory() {
                    settings.inventory.clone_from(&selection.inventory);
                }
            }
            adjust(settings);
        })?;
        let (mut playbooks, mut start_at_task) = (self.playbooks.clone(), self.tasks.start_at_task.clone());
        if let Some(selection) = selection {
            let named: Vec<String> =
                playbooks.iter().map(|name| normal(&project.environment.absolute(name))).collect();
            if !named.is_empty() && named != selection.playbooks {
                return Err(
                    Error::invalid("the plan is for other playbooks").with_hint("name none with --plan")
                );
            }
            (playbooks, project.limit, start_at_task) =
                (selection.playbooks, selection.limit, selection.start_at_task);
        }
        Ok(Selected { repository: Repository::new(&project, &playbooks)?, project, saved, start_at_task })
    }
}

fn normal(path: &Path) -> String {
    aplomb_pytext::path::normalize(&path.to_string_lossy())
}

/// Applies `change` to the playbooks, and to the inventory's sources that are no lists of hosts.
fn with_paths(mut selection: Selection, change: impl Fn(&str) -> String) -> Selection {
    let sources = selection.inventory.iter_mut().filter(|source| !source.contains(','));
    selection.playbooks.iter_mut().chain(sources).for_each(|path| *path = change(path));
    selection
}

pub fn read_plan(path: &Path) -> Result<(SavedPlan, Document)> {
    let document = Document::read(path)?;
    Ok((SavedPlan::of(&document.value).map_err(|error| error.context(path.display()))?, document))
}

impl Saved {
    fn read(path: &Path) -> Result<Saved> {
        let (plan, document) = read_plan(path)?;
        Ok(Saved { plan, document, path: setup::environment()?.cwd.join(path) })
    }

    /// Its paths start from the root, so that it holds in another checkout. They decide how the project is loaded.
    fn selection(&self) -> Result<Selection> {
        let cwd = setup::environment()?.cwd;
        let home = root_of(ProjectFile::find(&cwd)?.as_ref(), &cwd);
        Ok(with_paths(self.plan.selection.clone(), |path| normal(&home.join(path))))
    }
}

impl Selected {
    pub fn options(&self, flags: &DryRunFlags, ledger: LedgerOptions) -> Result<Options> {
        Ok(Options {
            ledger: Some(ledger),
            start_at_task: self.start_at_task.clone(),
            ..self.project.options(flags)?
        })
    }

    /// As a saved plan holds it.
    pub fn selection(&self) -> Selection {
        let Project { settings, file, environment, .. } = &self.project;
        let home = normal(&root_of(file.as_ref(), &environment.cwd));
        let selection = Selection {
            playbooks: self.repository.playbooks.iter().map(|path| normal(path)).collect(),
            inventory: settings.inventory.clone(),
            limit: self.project.limit.clone(),
            tags: settings.tags_run.clone(),
            skip_tags: settings.tags_skip.clone(),
            start_at_task: self.start_at_task.clone(),
        };
        with_paths(selection, |path| {
            let path = normal(&environment.absolute(path));
            path.strip_prefix(&format!("{home}/")).map_or_else(|| path.clone(), String::from)
        })
    }
}

/// `run` has `Purpose::Compare`.
pub async fn foresee(run: &Run, repository: &Repository) -> Result<Foreseen> {
    let playbooks = repository.read(run)?;
    run.check_support(&playbooks)?;
    run.foresee_undo(repository.rollout.revert.clone(), &repository.root);
    run.execute(playbooks.clone()).await?;
    repository.remember_hosts(run);
    let account = run.take_account();
    Ok(Foreseen { switches: run.take_switches(&account, repository.rollout.deadline), playbooks, account })
}

impl Foreseen {
    pub async fn plan(&self, run: &Run, repository: &Repository) -> Result<Planned> {
        let rules = &repository.rollout;
        let hooks = || [&rules.before_wave, &rules.after_wave, &rules.on_failure].into_iter().flatten();
        // A rollout reads them, so the plan rests on them. It is also the one to tell of their faults.
        hooks().for_each(|hook| drop(run.read_playbook(hook)));
        let mut planned =
            plan::make(run, &self.account, &self.switches, &repository.rules, &repository.roll).await?;
        let named =
            hooks().map(|hook| hook.strip_prefix(&repository.root).unwrap_or(hook).display().to_string());
        planned.plan.hooks = std::collections::BTreeSet::from_iter(named).into_iter().collect();
        Ok(planned)
    }
}

impl ConsentFlags {
    pub fn over(&self, ledger: LedgerOptions) -> LedgerOptions {
        LedgerOptions { overwrite: self.overwrite, take_over: self.take_over, ..ledger }
    }

    /// Asks the server, and gives the project what hosts that demand approvals want to see.
    pub fn clear(&self, selected: &mut Selected, ledger: &LedgerOptions) -> Result<Clearance> {
        let saved = selected.saved.as_ref().map(|saved| (&saved.plan.plan, &saved.document, &*saved.path));
        let (passes, clearance) = self.approval.clear_hosts(ledger, saved)?;
        selected.project.passes = passes;
        Ok(clearance)
    }

    /// Refuses a plan that is not the saved one, is beyond the limits or lacks consent.
    pub fn admit(&self, planned: &mut Planned, saved: Option<&Saved>, repository: &Repository) -> Result<()> {
        if let Some(saved) = saved {
            planned.premises.inputs.leave_out(&saved.path);
            saved.plan.require_same(planned)?;
        }
        let consent = Consent { overwrite: self.overwrite, irreversible: self.allow_irreversible };
        refuse([planned.plan.beyond(&repository.rollout.limits), planned.plan.lacking(consent)].concat())
    }
}

/// Gives all the reasons at once.
pub fn refuse(mut objections: Vec<Error>) -> Result<()> {
    let last = objections.pop();
    objections.iter().for_each(view::print_error);
    last.map_or(Ok(()), Err)
}
