//! `aplomb recover`. `docs/recovery.md` describes it.

mod drill;
mod lines;
mod report;

use std::path::PathBuf;
use std::sync::Arc;

use aplomb_engine::Run;
use aplomb_fleet::guards::{self, Reading};
use aplomb_project::Guard;
use aplomb_protocol::guard::{Check, Observation, Restic};
use aplomb_stacks::{Estate, backup};
use aplomb_template::{Error, Result, Text};
use clap::{Args, Subcommand};

use self::lines::Line;
use crate::errand::{Errand, ErrandFlags};
use crate::exit::Outcome;
use crate::repository::Repository;
use crate::setup::Project;
use crate::view;
use crate::view::tally::DataFlags;

#[derive(Subcommand)]
pub enum Recover {
    /// Say what a reinstall of each host, or the loss of the controller, would lose today
    Report(report::Report),
    /// Restore the backups to a scratch place, prove that they can be used, and time it
    Drill(drill::Drill),
}

impl Recover {
    pub fn execute(self) -> Outcome {
        let (common, outcome) = match &self {
            Recover::Report(report) => (&report.common, report.run()),
            Recover::Drill(drill) => (&drill.common, drill.run()),
        };
        outcome.map_err(|stop| {
            lines::print_failure(common.output, &stop.error);
            stop.without_verdict()
        })
    }
}

/// Has the controller's backup guards check the files that need no listing.
pub fn complete_guards(project: &Project, repository: &mut Repository) {
    if let Some(estate) = project.estate(None) {
        backup::add_unlisted(&estate, &mut repository.guards).iter().for_each(view::print_warning);
    }
}

#[derive(Args)]
struct CommonFlags {
    /// A playbook that builds the hosts [default: those of aplomb.yml, or site.yml]
    #[arg(long = "playbook", value_name = "FILE")]
    playbooks: Vec<String>,
    #[command(flatten)]
    errand: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl CommonFlags {
    /// With the files that the vault passwords came from.
    fn load(&self) -> Result<(Errand, Arc<Estate>, Vec<PathBuf>)> {
        let errand = self.errand.load(&self.playbooks)?;
        let missing =
            || Error::invalid("there is no aplomb.yml here or above").with_hint("`aplomb init` writes one");
        let Project { settings, environment, .. } = &errand.project;
        let passwords = self.errand.vault_passwords().stored_in(settings, environment);
        let estate = errand.project.estate(None).ok_or_else(missing)?;
        Ok((errand, estate, passwords))
    }
}

/// A backup guard that asks something else of the same repository.
fn varied(guard: &Guard, vary: impl FnOnce(&mut Restic<Text>)) -> Guard {
    let mut guard = guard.clone();
    if let Check::Restic(restic) = &mut guard.check {
        vary(restic);
    }
    guard
}

fn has_paths(guard: &Guard) -> bool {
    backup::restic_of(guard).is_some_and(|restic| !restic.paths.is_empty())
}

/// What one backup guard saw for one machine.
struct Answer {
    reading: Reading,
    /// Empty if the repository as a whole was at fault.
    paths: Vec<Observation>,
}

impl Answer {
    async fn all(run: &Run, guards: &[Guard]) -> Result<Vec<Answer>> {
        let answer = |(reading, mut paths): (Reading, Vec<Observation>)| {
            paths.retain(|observation| observation.target.starts_with('/'));
            Answer { reading, paths }
        };
        Ok(guards::check_in_detail(run, &Vec::from_iter(guards)).await?.into_iter().map(answer).collect())
    }

    /// For a guard that got to none of its paths.
    fn fault(&self) -> Option<Line> {
        let Reading { guard, host, .. } = &self.reading;
        let verdict = self.reading.status().counts_as();
        self.paths
            .is_empty()
            .then(|| Line::new(host.as_deref(), guard, "backup", verdict, self.reading.detail()))
    }
}
