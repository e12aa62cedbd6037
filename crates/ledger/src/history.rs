//! Past runs.

use std::collections::HashSet;

use aplomb_modules::Host;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{PastChange, PastRun};
use aplomb_protocol::switch::Report;

use crate::book::{Change, History, Summary, Task};
use crate::journal::{Journal, damaged};
use crate::{Ledger, Result, image, switch};

impl Ledger {
    /// Oldest first, with the open run.
    pub(crate) fn summaries(&self) -> Vec<Summary> {
        let mut runs = self.book.runs.clone();
        if let Some(open) = &self.book.open {
            runs.pop_if(|last| last.run.id == open.run.id);
            runs.push(Summary { run: open.run.clone(), changed: true, ..Summary::default() });
        }
        runs
    }

    pub(crate) fn history(&self, run: &str) -> Result<History> {
        let path = self.shelf.history(run);
        let mut parts: Vec<History> = Journal::at(path.clone(), false).read()?.frames;
        parts.extend(self.book.open.iter().filter(|open| open.run.id == run).map(|open| open.history()));
        if parts.is_empty() {
            return Err(damaged(&path, "is missing"));
        }
        // A run may be closed twice: by two sessions, or by a worker that was killed while it did so.
        let (mut whole, mut tasks, mut pages) = (History::default(), HashSet::new(), HashSet::new());
        for mut part in parts {
            crate::rename::pages(&self.book.key, &mut part.priors);
            whole.tasks.extend(part.tasks.into_iter().filter(|task| tasks.insert(task.id)));
            whole
                .priors
                .extend(part.priors.into_iter().filter(|(resource, _)| pages.insert(resource.clone())));
        }
        Ok(whole)
    }

    pub(crate) fn log(&self, only: Option<&Resource>, host: &mut Host) -> Result<Vec<PastRun>> {
        let only = only.map(Resource::whole);
        let (mut runs, mut admissions) = (Vec::new(), self.admissions()?);
        for Summary { run, finished, undone_by, .. } in self.summaries().into_iter().rev() {
            host.controller.keep_alive();
            let tasks = self.history(&run.id)?.tasks;
            let changes = tasks.iter().flat_map(|task| task.changes.iter().map(move |change| (task, change)));
            let changes =
                changes.filter(|(_, change)| only.as_ref().is_none_or(|only| change.resource == *only));
            let changes: Vec<_> =
                changes.map(|(task, change)| self.past_change(&run.id, task, change, host)).collect();
            let commands: Vec<_> =
                tasks.into_iter().filter(|task| task.is_command).map(|task| task.author).collect();
            if !changes.is_empty() || only.is_none() && !commands.is_empty() {
                let report: Report = switch::read(self.shelf.report(&run.id))?.unwrap_or_default();
                let left = [report.spared, report.irreversible].concat();
                let grounds =
                    admissions.extract_if(.., |note| note.run.id == run.id).last().map(|it| it.grounds);
                runs.push(PastRun { run, changes, commands, left, finished, undone_by, grounds });
            }
        }
        // Such as `aplomb run`, which leaves no history.
        for note in admissions.into_iter().filter(|note| note.broke_glass && only.is_none()) {
            runs.push(PastRun {
                run: note.run,
                grounds: Some(note.grounds),
                finished: true,
                ..PastRun::default()
            });
        }
        Ok(runs)
    }

    fn past_change(&self, run: &str, task: &Task, change: &Change, host: &mut Host) -> PastChange {
        let mut shown = |state| if change.is_of_file() { image::named(state, host) } else { state.clone() };
        PastChange {
            resource: change.resource.clone(),
            author: task.author.clone(),
            before: shown(&change.before),
            after: shown(&change.after),
            reversible: change.reversible
                && (change.kept.is_none() || self.shelf.kept(run, change).is_some()),
        }
    }
}
