//! `aplomb stack`.

mod apply;
mod list;
mod output;
mod plan;
mod restore;

use std::num::NonZeroUsize;
use std::sync::Arc;

use aplomb_project::{Environment, Settings};
use aplomb_stacks::{Estate, Instance, changed_since};
use aplomb_template::{Error, Result};
use clap::{Args, Subcommand};

use crate::exit::{Outcome, Stop};
use crate::flags::{ProjectFlags, VaultFlags};
use crate::setup::Project;
use crate::stacks::{no_project, relay_signals};
use crate::view::stack::Format;

#[derive(Subcommand)]
pub enum Stack {
    /// Say what an apply would change, with the reading credentials
    Plan(plan::Plan),
    /// Apply roots and build templates, in the order of their needs
    Apply(Box<apply::Apply>),
    /// List the stacks and their instances
    List(list::List),
    /// Print a stack's outputs
    Output(output::Output),
    /// Put a snapshot of a stack's state back
    Restore(restore::Restore),
}

impl Stack {
    pub fn execute(self) -> Outcome {
        let (common, outcome) = match &self {
            Stack::Plan(plan) => (&plan.common, plan.run()),
            Stack::Apply(apply) => (&apply.common, apply.run()),
            Stack::List(list) => (&list.common, list.run()),
            Stack::Output(output) => (&output.common, output.run()),
            Stack::Restore(restore) => (&restore.common, restore.run()),
        };
        outcome.inspect_err(|stop| common.format.print_failure(&stop.error))
    }
}

#[derive(Args)]
struct CommonFlags {
    /// How the result is shown
    #[arg(long, value_enum, default_value = "text", help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    vault: VaultFlags,
}

#[derive(Args)]
struct Selection {
    /// Stacks, instances such as app/prod, or wildcards [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only those that a change since this commit affects, and those that need them
    #[arg(long, value_name = "REV")]
    changed_since: Option<String>,
    /// How many stacks are worked on at once [default: the number of cores, from 4 to 16]
    #[arg(long, value_name = "COUNT")]
    stack_jobs: Option<NonZeroUsize>,
}

impl CommonFlags {
    /// No inventory is read: it may rest on what the stacks are yet to make.
    fn load_with(
        &self,
        jobs: Option<NonZeroUsize>,
        adjust: impl FnOnce(&mut Settings, &Environment),
    ) -> Result<(Project, Arc<Estate>)> {
        let mut sources = Vec::new();
        let mut project =
            Project::load_without_stacks(&ProjectFlags::with_vault(&self.vault), |settings, environment| {
                adjust(settings, environment);
                sources = std::mem::take(&mut settings.inventory);
            })?;
        project.settings.inventory = sources;
        let estate = project.estate(jobs).ok_or_else(no_project)?;
        relay_signals(&estate)?;
        Ok((project, estate))
    }

    fn load(&self, jobs: Option<NonZeroUsize>) -> Result<Arc<Estate>> {
        Ok(self.load_with(jobs, |_, _| ())?.1)
    }
}

impl Selection {
    fn of<'e>(&self, estate: &'e Estate) -> Result<Vec<&'e Instance>> {
        let mut selected = estate.select(&self.names)?;
        if let Some(revision) = &self.changed_since {
            let affected: std::collections::HashSet<&str> =
                changed_since(estate, revision)?.into_iter().map(Instance::name).collect();
            selected.retain(|instance| affected.contains(instance.name()));
        }
        Ok(selected)
    }
}

fn the_one<'e>(estate: &'e Estate, name: &str) -> Result<&'e Instance> {
    match &estate.select(&[name.to_owned()])?[..] {
        [only] => Ok(only),
        several => {
            let names: Vec<&str> = several.iter().map(|instance| instance.name()).collect();
            Err(Error::invalid(format!("`{name}` has several instances"))
                .with_hint(format!("name one: {}", names.join(", "))))
        }
    }
}

fn unless_interrupted(estate: &Estate) -> std::result::Result<(), Stop> {
    if estate.is_interrupted() { Err(Stop::interrupted()) } else { Ok(()) }
}
