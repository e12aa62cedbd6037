//! `aplomb apply`.

use aplomb_engine::Run;
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_project::playbook::Play;
use aplomb_template::Error;
use clap::Args;

use super::listing::ListingFlags;
use crate::exit::{self, Outcome, Stop};
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags, TaskFlags};
use crate::repository::Repository;
use crate::setup::Project;
use crate::view::{self, OutputFlags};

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Apply {
    /// Playbooks to run, in order [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Replace files that were edited by hand. `aplomb undo` brings the edits back
    #[arg(long)]
    overwrite: bool,
    /// Take resources over from another project that wants something else
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    tasks: TaskFlags,
    #[command(flatten)]
    dry_run: DryRunFlags,
    #[command(flatten)]
    listing: ListingFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Apply {
    pub fn execute(self) -> Outcome {
        self.output.around(|| self.run())
    }

    fn run(&self) -> Outcome {
        let project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment);
            self.tasks.adjust(settings);
            self.listing.adjust(settings);
        })?;
        let repository = Repository::new(&project, &self.playbooks)?;
        if self.listing.any() {
            return self.describe(project, &repository);
        }
        let ledger = repository.ledger(&project, "apply", Purpose::Apply, !self.dry_run.check)?;
        let mut options = project.options(&self.dry_run)?;
        options.start_at_task.clone_from(&self.tasks.start_at_task);
        options.ledger =
            Some(LedgerOptions { overwrite: self.overwrite, take_over: self.take_over, ..ledger });
        options.step = self.tasks.step;
        // What was observed ahead goes stale while a person thinks.
        options.observe_ahead &= !options.step;
        let view = view::for_playbooks(self.output, &mut options);
        let read = |run: &Run| read_playbooks(run, &repository, Run::check_support);
        project.run(options, repository.folder(), view, read, |run| repository.remember_hosts(run))
    }

    fn describe(&self, project: Project, repository: &Repository) -> Outcome {
        self.output.refuse_json()?;
        let check: Check = if self.listing.syntax_check { Run::check_modules } else { |_, _| Ok(()) };
        let outlines = project.outline(repository.folder(), |run| read_playbooks(run, repository, check))?;
        let found = || repository.playbooks.iter().map(|path| view::relative(path).into_owned()).collect();
        self.listing
            .print(&if self.playbooks.is_empty() { found() } else { self.playbooks.clone() }, &outlines);
        Ok(0)
    }
}

type Check = fn(&Run, &[Vec<Play>]) -> Result<(), Error>;

fn read_playbooks(run: &Run, repository: &Repository, check: Check) -> Result<Vec<Vec<Play>>, Stop> {
    let playbooks = repository.read(run);
    let checked = playbooks.and_then(|playbooks| check(run, &playbooks).map(|()| playbooks));
    checked.map_err(|error| Stop { error, code: exit::UNREADABLE_PLAYBOOK })
}
