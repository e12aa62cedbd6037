//! What stacks add to the other commands: hosts, and a part of the verdict.

use std::num::NonZeroUsize;
use std::sync::Arc;

use aplomb_fleet::Assessment;
use aplomb_stacks::{Estate, drift, inventory};
use aplomb_template::{Error, Result};
use clap::Args;

use crate::exit::Stop;
use crate::setup::{Project, cannot_start};
use crate::{signals, view};

impl Project {
    /// `None` without an `aplomb.yml`.
    pub fn estate(&self, jobs: Option<NonZeroUsize>) -> Option<Arc<Estate>> {
        let (file, jobs) = (self.file.clone()?, jobs.map(usize::from));
        Some(Arc::new(Estate::new(file, self.environment.clone(), self.loader.clone(), jobs)))
    }

    pub fn add_stack_hosts(&mut self, estate: &Estate) -> Result<()> {
        let gaps = inventory::add_hosts(estate, &mut self.inventory);
        gaps.warnings.iter().for_each(view::print_warning);
        gaps.unread.into_iter().chain(gaps.refused).next().map_or(Ok(()), Err)
    }
}

pub fn no_project() -> Error {
    Error::invalid("there is no aplomb.yml here or above")
        .with_hint("stacks are listed in it, under `stacks`")
}

/// Passes signals on to the programs that it runs.
pub fn relay_signals(estate: &Arc<Estate>) -> Result<()> {
    let estate = estate.clone();
    signals::relay(move || estate.interrupt()).map_err(cannot_start)
}

#[derive(Args)]
#[command(next_help_heading = "Stacks")]
pub struct SurveyFlags {
    /// Only these stacks or instances, and no host
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    stack: Vec<String>,
    /// Leave the stacks and Proxmox out, as --limit and --tags do
    #[arg(long, conflicts_with = "stack")]
    no_stacks: bool,
    /// How many stacks are planned at once [default: the number of cores, from 4 to 16]
    #[arg(long, value_name = "COUNT")]
    stack_jobs: Option<NonZeroUsize>,
}

/// The part of `drift` that needs no host.
pub struct Survey<'a> {
    estate: Option<Arc<Estate>>,
    names: &'a [String],
    is_left_out: bool,
}

impl SurveyFlags {
    /// `is_narrowed`: other flags pick some hosts or tasks.
    pub fn survey(&self, project: &Project, asks_for_hosts: bool, is_narrowed: bool) -> Result<Survey<'_>> {
        let estate = project.estate(self.stack_jobs);
        if !self.stack.is_empty() {
            if asks_for_hosts {
                return Err(Error::invalid(
                    "--stack leaves the hosts out, so it goes with no playbook, --limit or --tags",
                ));
            }
            estate.as_ref().ok_or_else(no_project)?.select(&self.stack)?;
        }
        Ok(Survey { estate, names: &self.stack, is_left_out: self.no_stacks || is_narrowed })
    }
}

impl Survey<'_> {
    pub fn has_stacks(&self) -> bool {
        !self.is_left_out && self.estate.as_ref().is_some_and(|estate| !estate.instances.is_empty())
    }

    pub fn has_proxmox(&self) -> bool {
        !self.is_left_out && self.estate.as_ref().is_some_and(|estate| !estate.file().proxmox.is_empty())
    }

    /// Some of the project's stacks or Proxmox servers are not looked at.
    pub fn is_narrowed(&self) -> bool {
        let has_any =
            |estate: &Arc<Estate>| !estate.instances.is_empty() || !estate.file().proxmox.is_empty();
        self.is_alone() || self.is_left_out && self.estate.as_ref().is_some_and(has_any)
    }

    pub fn is_alone(&self) -> bool {
        !self.names.is_empty()
    }

    /// A stack whose hosts cannot be read is a finding of the survey, if there is one.
    pub fn add_hosts(&self, project: &mut Project) -> Result<()> {
        match &self.estate {
            Some(estate) if self.is_left_out => project.add_stack_hosts(estate),
            Some(estate) => {
                inventory::add_hosts(estate, &mut project.inventory).refused.pop().map_or(Ok(()), Err)
            }
            None => Ok(()),
        }
    }

    /// Runs while `of_hosts` does, and adds to what that finds.
    pub fn beside(
        &self,
        of_hosts: impl FnOnce() -> std::result::Result<Assessment, Stop>,
    ) -> std::result::Result<Assessment, Stop> {
        let Some(estate) = &self.estate else { return of_hosts() };
        let selected = if self.has_stacks() { estate.select(self.names)? } else { Vec::new() };
        if !selected.is_empty() {
            relay_signals(estate)?;
        }
        let (mut whole, part) = std::thread::scope(|scope| {
            let part = (!self.is_left_out)
                .then(|| scope.spawn(|| drift::assess(estate, &selected, !self.is_alone())));
            let whole = of_hosts().inspect_err(|_| estate.interrupt())?;
            Ok::<_, Stop>((
                whole,
                part.map(|part| part.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
            ))
        })?;
        if estate.is_interrupted() {
            return Err(Stop::interrupted());
        }
        whole.merge(part.unwrap_or_default());
        let surveyed: std::collections::HashSet<&String> = whole.stacks.iter().collect();
        let names = estate.instances.iter().map(|instance| instance.name().to_owned());
        whole.stacks_left_out = names.filter(|name| !surveyed.contains(name)).collect();
        Ok(whole)
    }
}
