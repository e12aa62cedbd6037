//! `aplomb apply`.

use std::path::{Path, PathBuf};

use aplomb_engine::Run;
use aplomb_project::playbook::Play;
use aplomb_template::Error;
use clap::Args;

use super::listing::ListingFlags;
use crate::exit::{self, Outcome, Stop};
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags, TaskFlags};
use crate::setup::Project;
use crate::view::{self, OutputFlags};

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Apply {
    /// Playbooks to run, in order
    #[arg(value_name = "PLAYBOOK", default_value = "site.yml")]
    playbooks: Vec<String>,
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
        let paths: Vec<PathBuf> =
            self.playbooks.iter().map(|name| project.environment.absolute(name)).collect();
        if let Some((name, _)) =
            self.playbooks.iter().zip(&paths).find(|(_, path)| !path.exists() || path.is_dir())
        {
            return Err(Error::invalid(format!("the playbook {name} could not be found")).into());
        }
        let folder = paths[0].parent().unwrap_or(&paths[0]);
        if self.listing.any() {
            return self.describe(project, folder, &paths);
        }
        let mut options = project.options(&self.dry_run)?;
        options.start_at_task.clone_from(&self.tasks.start_at_task);
        options.step = self.tasks.step;
        // What was observed ahead goes stale while a person thinks.
        options.observe_ahead &= !options.step;
        let view = view::for_playbooks(self.output, &mut options);
        project.run(options, folder, view, |run| read_playbooks(run, &paths, Run::check_support))
    }

    fn describe(&self, project: Project, folder: &Path, paths: &[PathBuf]) -> Outcome {
        self.output.refuse_json()?;
        let check: Check = if self.listing.syntax_check { Run::check_modules } else { |_, _| Ok(()) };
        let outlines = project.outline(folder, |run| read_playbooks(run, paths, check))?;
        self.listing.print(&self.playbooks, &outlines);
        Ok(0)
    }
}

type Check = fn(&Run, &[Vec<Play>]) -> Result<(), Error>;

fn read_playbooks(run: &Run, paths: &[PathBuf], check: Check) -> Result<Vec<Vec<Play>>, Stop> {
    let playbooks = paths.iter().map(|path| run.read_playbook(path)).collect::<Result<Vec<_>, _>>();
    let checked = playbooks.and_then(|playbooks| check(run, &playbooks).map(|()| playbooks));
    checked.map_err(|error| Stop { error, code: exit::UNREADABLE_PLAYBOOK })
}
