//! `aplomb undo`.

use std::cell::RefCell;
use std::rc::Rc;

use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Event, Observer, Run, Status};
use aplomb_fleet::upkeep::history::{History, UNDO, Undone};
use aplomb_protocol::ledger::{Handled, Owed, RunInfo};
use aplomb_template::{Error, Result};
use clap::Args;
use serde_json::{Value, json};

use super::log::{describe, run_json};
use crate::approving::GlassFlag;
use crate::errand::{self, ErrandFlags};
use crate::exit::{self, Outcome};
use crate::repository::Repository;
use crate::view::page::counted;
use crate::view::tally::{self, DataFlags, errors_json, handled_json, hosts_json};
use crate::view::{self, Page, Tone};

#[derive(Args)]
pub struct Undo {
    /// As `aplomb log` lists it [default: this project's latest that is not undone]
    run: Option<String>,
    /// Playbooks with the run's hosts and handlers [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Change nothing, and say what would be restored
    #[arg(short = 'C', long)]
    check: bool,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
    #[command(flatten)]
    glass: GlassFlag,
}

/// What became of each handler on each host.
#[derive(Default)]
struct Handlers(RefCell<Vec<(String, Handled)>>);

impl Observer for Handlers {
    fn notify(&self, event: Event) {
        let Event::Result(report) = event else { return view::WarningsOnly.notify(event) };
        let result = match report.status {
            _ if !report.task.is_handler => return,
            Status::Ok => Ok("ran".to_owned()),
            Status::Skipped => Ok("skipped by its condition".to_owned()),
            _ if report.ignored => Ok("failed, which it ignores".to_owned()),
            _ => Err(report.complaint()),
        };
        self.0
            .borrow_mut()
            .push((report.host.to_string(), Handled { what: report.task.name.clone(), result }));
    }
}

impl Undo {
    pub fn execute(self) -> Outcome {
        let (id, playbooks) = errand::run_and_playbooks(&self.run, &self.playbooks);
        let mut errand = self.flags.load(&playbooks)?;
        let options = errand.ledger(UNDO, Purpose::Reach, !self.check)?;
        errand.project.passes = self.glass.passes(&options, None);
        errand.reach(options.clone(), async |run, machines, repository| {
            let history = History::read(machines).await;
            let episode = history.to_undo(id, options.run.project.as_deref()).inspect_err(|_| {
                tally::failures(id.map_or(&[], |_| &history.unread));
            })?;
            let results = machines.each(async |ledger| history.undo(ledger, episode, self.check).await).await;
            let (done, failed) = tally::split(results);
            self.show(&episode.run, &done);
            let restored = !self.check && done.iter().any(|(_, undone)| !undone.restored.is_empty());
            let (handlers, owed) = if restored { run_handlers(run, repository, &options).await? } else { Paid::default() };
            self.output.text(|page| write_handlers(page, &handlers));
            let code = tally::failures(&owed).max(tally::failures(&failed));
            let is_whole = self.sum_up(&episode.run, &done, failed.is_empty());
            self.output.json(|| {
                json!({
                    "format": 1, "run": run_json(&episode.run), "whole": is_whole, "hosts": hosts_json(&done, undone_json),
                    "handlers": hosts_json(&handlers, handler_json), "owed": errors_json(&owed), "failed": errors_json(&failed),
                })
            });
            Ok(if is_whole { code } else { exit::ERROR })
        })
    }

    fn show(&self, run: &RunInfo, done: &[(String, Undone)]) {
        let list = |part: fn(&Undone) -> &Vec<Handled>| {
            done.iter().flat_map(move |(host, undone)| part(undone).iter().map(move |one| (host, one)))
        };
        let (verb, restored, spared) = if self.check {
            ("Would undo", "To restore", "To leave as it is")
        } else {
            ("Undoing", "Restored", "Left as it is")
        };
        self.output.text(|page| {
            page.line(Tone::Plain, format_args!("{verb} {}", describe(run)));
            tally::section(page, Tone::Changed, restored, list(|undone| &undone.restored));
            tally::section(page, Tone::Bad, spared, list(|undone| &undone.spared));
            tally::section(page, Tone::Aside, "Cannot be taken back", list(|undone| &undone.irreversible));
        });
    }

    /// Says whether all that can be restored was.
    fn sum_up(&self, run: &RunInfo, done: &[(String, Undone)], reached_all: bool) -> bool {
        let count = |part: fn(&Undone) -> usize| done.iter().map(|(_, undone)| part(undone)).sum::<usize>();
        let [restored, spared, irreversible] = [
            count(|undone| undone.restored.len()),
            count(|undone| undone.spared.len()),
            count(|undone| undone.irreversible.len()),
        ];
        let was = if self.check { "would be" } else { "was" };
        let parts = [
            (
                true,
                format!(
                    "{} {}restored",
                    counted(restored, "resource"),
                    if self.check { "to be " } else { "" }
                ),
            ),
            (spared > 0, format!("{spared} left")),
            (irreversible > 0, format!("{irreversible} cannot be taken back")),
            (!reached_all, "some hosts were not done".to_owned()),
        ];
        let counts: Vec<String> =
            parts.into_iter().filter_map(|(applies, part)| applies.then_some(part)).collect();
        let (tone, verdict) = match (spared == 0 && reached_all, irreversible) {
            (true, 0) => (Tone::Good, format!("Everything {was} restored")),
            (true, _) => (Tone::Changed, format!("Everything reversible {was} restored")),
            (false, _) => (Tone::Bad, format!("Not everything {was} restored")),
        };
        self.output.text(|page| {
            page.line(tone, format_args!("{verdict}: {}.", counts.join(", ")));
            if restored > 0 && !self.check && run.command == "apply" {
                page.line(
                    Tone::Faint,
                    "The repository is as it was, so the next apply makes these changes again.",
                );
            } else if restored == 0 {
                page.line(Tone::Faint, "To go further back, name an earlier run from `aplomb log`.");
            }
        });
        tone != Tone::Bad
    }
}

/// Each with its host: what became of the handlers that ran, and a complaint for each that is still owed.
type Paid = (Vec<(String, Handled)>, Vec<(String, Error)>);

/// Runs the handlers that this project's hosts are owed, and no task.
pub async fn run_handlers(run: &Run, repository: &Repository, options: &LedgerOptions) -> Result<Paid> {
    if owed(run, repository, options).await?.is_empty() {
        return Ok(Paid::default());
    }
    let handlers = Rc::new(Handlers::default());
    if !repository.playbooks.is_empty() {
        let paying =
            run.again(LedgerOptions { purpose: Purpose::PayHandlers, ..options.clone() }, handlers.clone());
        if let Err(error) = paying.execute(errand::plays_to_reach(&paying, repository, None)?).await {
            view::print_error(&error);
        }
    }
    Ok((handlers.0.take(), owed(run, repository, options).await?))
}

fn write_handlers(page: &mut Page, results: &[(String, Handled)]) {
    let list = |ran: bool| {
        results.iter().filter(move |(_, one)| one.result.is_ok() == ran).map(|(host, one)| (host, one))
    };
    tally::section(page, Tone::Changed, "Handlers", list(true));
    tally::section(page, Tone::Bad, "Handlers that failed", list(false));
}

fn handler_json(handler: &Handled) -> Value {
    let mut fields = handled_json(handler);
    fields["failed"] = handler.result.is_err().into();
    fields
}

fn undone_json(Undone { restored, spared, irreversible }: &Undone) -> Value {
    let list = |all: &[Handled]| all.iter().map(handled_json).collect::<Value>();
    json!({"restored": list(restored), "not_restored": list(spared), "irreversible": list(irreversible)})
}

/// The handlers that this project's hosts are owed now.
async fn owed(run: &Run, repository: &Repository, options: &LedgerOptions) -> Result<Vec<(String, Error)>> {
    let run = run.rehearsal(LedgerOptions { write_within: None, ..options.clone() });
    run.execute(errand::plays_to_reach(&run, repository, None)?).await?;
    let account = run.take_account();
    let owed = account.books.iter().flat_map(|book| &book.opened).flat_map(|opened| &opened.owed);
    let complaint = |owed: &Owed| {
        let error = Error::invalid(format!("the handler `{}` is still owed", owed.topic));
        (
            owed.owner.host.clone(),
            error.with_hint(format!("the next apply of {} runs it", owed.owner.playbook)),
        )
    };
    Ok(owed.filter(|owed| owed.owner.project == options.run.project).map(complaint).collect())
}
