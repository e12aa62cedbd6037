//! Takes a rollout's run back: the undo, the revert tasks, then the handlers.

use std::collections::{BTreeSet, HashSet};

use aplomb_modules::Host;
use aplomb_modules::host::files::folder_of;
use aplomb_protocol::consult::{self, Proposal};
use aplomb_protocol::ledger::{Author, Handled, Owed, Owner, RunInfo, Ticket};
use aplomb_protocol::switch::{Deed, Lifeline, NEEDS_CONTROLLER, Record, Report, Status, Step, Topic};
use aplomb_pytext::whole::make_private_folder;

use super::Switch;
use crate::book::{Event, History};
use crate::conclude::Ending;
use crate::journal::Journal;
use crate::{Ledger, Result, cannot, now};

/// Runs one request, and says whether it changed anything.
pub type Perform<'a> = &'a mut dyn FnMut(&Deed, &mut Host) -> Result<bool>;

/// What has been notified, and what became of it.
#[derive(Default)]
struct Due {
    notified: BTreeSet<Topic>,
    answered: BTreeSet<Topic>,
    failed: BTreeSet<Topic>,
    /// The sources of the steps that have run.
    done: HashSet<String>,
}

impl Ledger {
    /// Leaves the record with the status `ending`. A run is taken back once, however often this is called.
    pub fn fire(
        &mut self,
        record: &Record,
        lifeline: &Lifeline,
        ending: Status,
        host: &mut Host,
        perform: Perform,
    ) -> Result<()> {
        self.lock()?;
        self.in_turn(host, |ledger, host| {
            let Some(record) = ledger.start_firing(record)? else { return Ok(()) };
            let own = RunInfo {
                id: format!("{}-back", record.run),
                command: "undo".to_owned(),
                by: if ending == Status::Fired {
                    "dead-man switch".to_owned()
                } else {
                    ledger.run.by.clone()
                },
                started: now(),
                ..ledger.run.clone()
            };
            let session = std::mem::replace(&mut ledger.run, own);
            let mut report = Report::default();
            if let Err(fault) = ledger.take_back(&record.run, lifeline, &mut report, host, perform) {
                report.spared.push(Handled { what: format!("the run {}", record.run), result: Err(fault) });
            }
            ledger.run = session;
            Switch::seize(&ledger.folder)?.put_record(Some(&Record { status: ending, report, ..record }))
        })
    }

    fn start_firing(&self, asked: &Record) -> Result<Option<Record>> {
        let switch = Switch::seize(&self.folder)?;
        let record = match switch.record()? {
            Some(stored) if stored.run == asked.run && stored.status.is_taken_back() => return Ok(None),
            Some(stored) if stored.run == asked.run => stored,
            Some(stored) if stored.status.is_live() => {
                return Err(format!("The switch of another run, {}, is armed on this host.", stored.run));
            }
            _ => asked.clone(),
        };
        // Without a switch to finish the work, a record that says `Firing` could stay so for ever.
        if record.status == Status::Armed && switch.charge().is_ok() {
            switch.put_record(Some(&Record { status: Status::Firing, ..record.clone() }))?;
        }
        Ok(Some(record))
    }

    fn take_back(
        &mut self,
        id: &str,
        lifeline: &Lifeline,
        report: &mut Report,
        host: &mut Host,
        perform: Perform,
    ) -> Result<()> {
        self.conclude_pending(Ending::Unknown, host)?;
        self.packaged.forget();
        self.take_over(host)?;
        let stands = |by: &Option<String>| by.as_ref().is_none_or(|by| *by == self.run.id);
        if !self.book.runs.iter().any(|summary| summary.run.id == id && stands(&summary.undone_by)) {
            return Ok(());
        }
        let history = self.history(id)?;
        sort_out(self.restore(id, false, host)?, &history, report);
        let notified: BTreeSet<&Owed> = history.tasks.iter().flat_map(|task| &task.notifies).collect();
        // Revert tasks stand in for the undo of commands and packages, so their handlers are due too.
        let is_due = |owed: &&Owed| !lifeline.reverts.is_empty() || self.book.owed.contains(owed);
        let mut due = Due {
            notified: notified.into_iter().filter(is_due).map(Topic::from).collect(),
            ..Due::default()
        };
        for step in &lifeline.reverts {
            self.carry_out_step(step, &mut due, report, host, perform)?;
        }
        for step in &lifeline.handlers {
            if step.listens.iter().any(|topic| due.notified.contains(topic)) {
                self.carry_out_step(step, &mut due, report, host, perform)?;
            }
        }
        // A handler that has run again has nothing left to take back.
        let commands = || history.tasks.iter().filter(|task| task.is_command).map(|task| &task.author);
        let mut repeated: HashSet<&String> = commands().map(|author| &author.task).collect();
        commands()
            .filter(|author| !due.done.contains(&author.source))
            .for_each(|author| _ = repeated.remove(&author.task));
        report.irreversible.retain(|one| !repeated.contains(&one.what));
        self.settle(&due, report)?;
        self.file_report(report, host)
    }

    /// To the ledger a step is a command, so what it writes is no hand edit.
    fn as_command<T>(
        &mut self,
        author: Author,
        host: &mut Host,
        work: impl FnOnce(&mut Host) -> T,
    ) -> Result<T> {
        let owner = Owner { project: self.run.project.clone(), ..Owner::default() };
        let proposal = Proposal { steps: vec![consult::Step::Command], ..Proposal::default() };
        self.intend(&Ticket { owner, author, ..Ticket::default() }, None, &proposal, Vec::new(), host)
            .map_err(|refusal| refusal.to_string())?;
        let result = work(host);
        host.forget();
        self.conclude_pending(Ending::Done, host).map(|()| result)
    }

    fn carry_out_step(
        &mut self,
        step: &Step,
        due: &mut Due,
        report: &mut Report,
        host: &mut Host,
        perform: Perform,
    ) -> Result<()> {
        let what = step.name.clone();
        let author = Author { task: what.clone(), source: step.source.clone(), ..Author::default() };
        let results: Vec<Result<bool>> = match step.deeds.is_empty() {
            true => step.obstacle.iter().map(|why| Err(format!("{NEEDS_CONTROLLER}: {why}"))).collect(),
            false => self.as_command(author, host, |host| {
                step.deeds.iter().map(|deed| perform(deed, host)).collect()
            })?,
        };
        let changed = step.always_notifies || results.contains(&Ok(true));
        match results.into_iter().find_map(Result::err) {
            Some(fault) if !step.ignores_errors => {
                due.failed.extend(step.listens.iter().cloned());
                report.spared.push(Handled { what, result: Err(fault) });
            }
            Some(_) => report.ran.push(Handled { what, result: Ok("failed, which it ignores".to_owned()) }),
            None => {
                due.done.insert(step.source.clone());
                due.notified.extend(step.notifies.iter().filter(|_| changed).cloned());
                report
                    .ran
                    .extend((!step.deeds.is_empty()).then(|| Handled { what, result: Ok("ran".to_owned()) }));
            }
        }
        due.answered.extend(step.listens.iter().cloned());
        Ok(())
    }

    /// What no stored handler has answered stays owed, for the next apply.
    fn settle(&mut self, due: &Due, report: &mut Report) -> Result<()> {
        report.spared.extend(
            due.notified
                .difference(&due.answered)
                .map(|topic| Handled { what: topic.name.clone(), result: Err(NEEDS_CONTROLLER.to_owned()) }),
        );
        let is_paid = |topic: Topic| {
            due.notified.contains(&topic) && due.answered.contains(&topic) && !due.failed.contains(&topic)
        };
        let paid = self.book.owed.iter().filter(|owed| is_paid(Topic::from(*owed)));
        self.write(paid.map(|owed| Event::Pay(owed.clone().into())).collect())
    }

    /// Ends the run so that the log lists it, with what it left.
    fn file_report(&mut self, report: &Report, host: &mut Host) -> Result<()> {
        if self.book.open.as_ref().is_none_or(|open| open.history().tasks.is_empty()) {
            let author = Author { task: "Look for anything to restore".to_owned(), ..Author::default() };
            self.as_command(author, host, |_| ())?;
        }
        let path = self.shelf.report(&self.run.id);
        make_private_folder(folder_of(&path)).map_err(cannot("create", folder_of(&path)))?;
        Journal::at(path, true).replace(report)?;
        self.finish(true, host)
    }
}

fn sort_out(handled: Vec<Handled>, history: &History, report: &mut Report) {
    let changes = history.tasks.iter().flat_map(|task| &task.changes);
    let commands = history.tasks.iter().filter(|task| task.is_command).map(|task| task.author.task.clone());
    let lasting: HashSet<String> = changes
        .filter(|change| !change.reversible)
        .map(|change| change.resource.to_string())
        .chain(commands)
        .collect();
    for one in handled {
        match one.result {
            Ok(_) => report.restored.push(one),
            Err(_) if lasting.contains(&one.what) => report.irreversible.push(one),
            Err(_) => report.spared.push(one),
        }
    }
}
