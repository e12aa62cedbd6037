//! `aplomb prune`.

use std::rc::Rc;

use aplomb_engine::Run;
use aplomb_engine::ledger::Purpose;
use aplomb_fleet::upkeep::prune::Plan;
use aplomb_protocol::ledger::Handled;
use aplomb_template::Error;
use clap::Args;
use serde_json::json;

use super::drift::compare;
use crate::approving::GlassFlag;
use crate::errand::ErrandFlags;
use crate::exit::{self, Outcome};
use crate::view::page::counted;
use crate::view::tally::{self, DataFlags, errors_json, handled_json, hosts_json};
use crate::view::{self, Page, Tone};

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
    output: DataFlags,
    #[command(flatten)]
    glass: GlassFlag,
}

impl Prune {
    pub fn execute(self) -> Outcome {
        if self.output.is_json() && !(self.yes || self.check) {
            return Err(Error::invalid("--format json shows no list to ask about")
                .with_hint("pass --yes or --check")
                .into());
        }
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
            self.output.text(|page| write_plan(page, &plan));
            let mut code = tally::failures(&plan.unsure);
            let (goes, stays) = sorted(plan.entries.clone());
            let (mut failed, mut handled) = (plan.unsure.clone(), Vec::new());
            if plan.size() > 0 && !self.check {
                if !self.yes {
                    confirm(run, plan.size()).await?;
                }
                let (done, unreached) = tally::split(plan.carry_out(run, &account).await);
                for (host, all) in done {
                    handled.extend(all.into_iter().map(|one| (host.clone(), one)));
                }
                self.output.text(|page| write_removal(page, &handled));
                code = code.max(tally::failures(&unreached));
                failed.extend(unreached);
            }
            let (removed, left) = sorted(handled);
            self.output.json(|| {
                let [goes, stays, removed, left] =
                    [&goes, &stays, &removed, &left].map(|list| hosts_json(list, handled_json));
                json!({
                    "format": 1, "to_remove": goes, "to_stay": stays, "removed": removed, "not_removed": left,
                    "failed": errors_json(&failed),
                })
            });
            Ok(if left.is_empty() { code } else { exit::ERROR })
        })
    }
}

/// Each resource after its host.
type Entries = Vec<(String, Handled)>;

/// What goes, and what stays.
fn sorted(entries: Entries) -> (Entries, Entries) {
    entries.into_iter().partition(|(_, entry)| entry.result.is_ok())
}

fn those(entries: &Entries, goes: bool) -> impl Iterator<Item = (&String, &Handled)> {
    entries.iter().filter(move |(_, entry)| entry.result.is_ok() == goes).map(|(host, entry)| (host, entry))
}

fn write_plan(page: &mut Page, plan: &Plan) {
    tally::section(page, Tone::Bad, "To remove", those(&plan.entries, true));
    tally::section(page, Tone::Aside, "To stay", those(&plan.entries, false));
    if those(&plan.entries, false).next().is_some() {
        page.line(Tone::Faint, "`aplomb forget HOST RESOURCE` drops the record of what stays.");
    }
    if plan.size() == 0 && plan.unsure.is_empty() {
        page.line(Tone::Plain, "Nothing to remove.");
    }
}

fn write_removal(page: &mut Page, handled: &Entries) {
    tally::section(page, Tone::Bad, "Not removed", those(handled, false));
    page.line(Tone::Changed, format_args!("Removed {}.", counted(those(handled, true).count(), "resource")));
}

async fn confirm(run: &Run, count: usize) -> Result<(), Error> {
    match run.ask(&format!("Remove {}? [y/N] ", counted(count, "resource")), true).await? {
        Some(answer) if matches!(&*answer.trim().to_lowercase(), "y" | "yes") => Ok(()),
        Some(_) => Err(Error::invalid("nothing was removed")),
        None => Err(Error::invalid("nothing was removed: nobody is there to ask")
            .with_hint("pass --yes to remove these")),
    }
}
