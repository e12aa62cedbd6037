//! `aplomb prune`.

use std::rc::Rc;

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Purpose};
use aplomb_fleet::upkeep::prune::Plan;
use aplomb_template::Error;
use clap::Args;

use super::drift::compare;
use crate::approving::GlassFlag;
use crate::errand::ErrandFlags;
use crate::exit::{self, Outcome};
use crate::view::page::counted;
use crate::view::{self, Tone, tally};

#[derive(Args)]
pub struct Prune {
    /// Playbooks whose orphans go [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Only show the list
    #[arg(short = 'C', long)]
    check: bool,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    glass: GlassFlag,
}

impl Prune {
    pub fn execute(self) -> Outcome {
        let mut errand = self.flags.load(&self.playbooks)?;
        errand.repository.require_playbooks()?;
        let may_remove = !self.check && (self.yes || errand.project.has_terminal());
        let options = errand.ledger("prune", Purpose::Compare, may_remove)?;
        if options.run.project.is_none() {
            return Err(Error::invalid(
                "a project without a name cannot tell its own orphans from those of others",
            )
            .with_hint("set `name` in aplomb.yml, which `aplomb init` writes, and apply once")
            .into());
        }
        errand.project.passes = self.glass.passes(&options, None);
        errand.drive(Some(options), Rc::new(view::WarningsOnly), async |run, repository| {
            let (account, assessment) = compare(run, repository).await?;
            let plan = Plan::new(run, &account, &assessment).await;
            show(&plan);
            let code = tally::failures(&plan.unsure);
            if plan.size() == 0 || self.check {
                return Ok(code);
            }
            if !self.yes {
                confirm(run, plan.size()).await?;
            }
            Ok(remove(run, &account, plan).await.max(code))
        })
    }
}

fn show(plan: &Plan) {
    let entries = |goes: bool| {
        plan.entries
            .iter()
            .filter(move |(_, entry)| entry.result.is_ok() == goes)
            .map(|(host, entry)| (host, entry))
    };
    tally::print(|page| {
        tally::section(page, Tone::Bad, "To remove", entries(true));
        tally::section(page, Tone::Aside, "To stay", entries(false));
        if entries(false).next().is_some() {
            page.line(Tone::Faint, "`aplomb forget HOST RESOURCE` drops the record of what stays.");
        }
        if plan.size() == 0 && plan.unsure.is_empty() {
            page.line(Tone::Plain, "Nothing to remove.");
        }
    });
}

async fn confirm(run: &Run, count: usize) -> Result<(), Error> {
    match run.ask(&format!("Remove {}? [y/N] ", counted(count, "resource")), true).await? {
        Some(answer) if matches!(&*answer.trim().to_lowercase(), "y" | "yes") => Ok(()),
        Some(_) => Err(Error::invalid("nothing was removed")),
        None => Err(Error::invalid("nothing was removed: nobody is there to ask")
            .with_hint("pass --yes to remove these")),
    }
}

async fn remove(run: &Run, account: &Account, plan: Plan) -> u8 {
    let (done, failed) = tally::split(plan.carry_out(run, account).await);
    let all = done.iter().flat_map(|(host, handled)| handled.iter().map(move |one| (host, one)));
    let (removed, left): (Vec<_>, Vec<_>) = all.partition(|(_, one)| one.result.is_ok());
    tally::print(|page| {
        tally::section(page, Tone::Bad, "Not removed", left.iter().copied());
        page.line(Tone::Changed, format_args!("Removed {}.", counted(removed.len(), "resource")));
    });
    tally::failures(&failed).max(if left.is_empty() { 0 } else { exit::ERROR })
}
