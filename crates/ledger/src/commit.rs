//! The end of a run: its claims become records, and its changes history.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::host::files::folder_of;
use aplomb_modules::host::units::Scope;
use aplomb_protocol::ledger::{Entry, Tenure, Time};
use aplomb_protocol::{Resource, ResourceKind, State};
use aplomb_pytext::whole::make_private_folder;

use crate::actor::Actor;
use crate::book::{Draft, Event, History, Page, Summary, Task, final_wants, has};
use crate::conclude::Ending;
use crate::edited::Standing;
use crate::intent::is_system_unit;
use crate::journal::Journal;
use crate::shelf::SECRET_SUFFIX;
use crate::{Ledger, Result, cannot, image, now};

const DAY: Time = 24 * 60 * 60;
const KEPT_DAYS: Time = 30;
/// Of those that changed something, and as many of those that only ran commands.
const KEPT_RUNS: usize = 50;
const KEPT_BYTES: u64 = 1 << 30;

impl Ledger {
    pub(crate) fn commit(&mut self, entries: &[Entry], host: &mut Host) -> Result<()> {
        self.conclude_pending(Ending::Unknown, host)?;
        // Another session of the run is in the middle of a write.
        let is_under_way = self.book.tasks().any(|task| !task.concluded) && self.lock()?.is_shared()?;
        if !is_under_way {
            self.conclude_interrupted(host)?;
        }
        foresee(entries.iter().map(|entry| &entry.resource), host);
        let mut draft = Draft::default();
        for entry in entries {
            host.controller.keep_alive();
            self.enter(entry.clone(), &mut draft, host);
        }
        self.absorb_explained(draft, host)?;
        if is_under_way { self.journal.sync() } else { self.close(true, host) }
    }

    /// Ends the open run, whose controller may have vanished, without its claims.
    pub(crate) fn finish(&mut self, finished: bool, host: &mut Host) -> Result<()> {
        self.conclude_interrupted(host)?;
        self.absorb_explained(Draft::default(), host)?;
        self.close(finished, host)
    }

    fn conclude_interrupted(&mut self, host: &mut Host) -> Result<()> {
        let interrupted: Vec<Task> = self.book.tasks().filter(|task| !task.concluded).cloned().collect();
        for task in interrupted {
            let (_, events) = self.conclusion(task, Ending::Unknown, host);
            self.write_pages(events, host)?;
        }
        Ok(())
    }

    fn enter(&self, entry: Entry, draft: &mut Draft, host: &mut Host) {
        let slot = draft.page(&self.book, &entry.resource);
        if entry.stakes.is_empty() {
            return slot
                .iter_mut()
                .for_each(|page| page.record.tenures.retain(|tenure| tenure.owner != entry.owner));
        }
        let written = self.book.written(&entry.resource.whole());
        let page = slot.get_or_insert_with(|| {
            let mut page = Page::new(entry.resource.clone(), State::new());
            page.record.created = entry.resource.kind != ResourceKind::Line && written == Some(true);
            page
        });
        let live = host.snapshot(&entry.resource).ok().map(|live| self.book.key.protect(&live));
        let is_settled =
            live.as_ref().is_some_and(|live| self.record_state(page, &entry, written.is_some(), live, host));

        let Entry { owner, stakes, complete, .. } = entry;
        let old = page.record.tenures.iter().position(|tenure| tenure.owner == owner);
        let kept = old.map(|at| &page.record.tenures[at]).filter(|tenure| tenure.stakes == stakes);
        let tenure = Tenure {
            run: kept.filter(|_| written.is_none()).map_or(&self.run, |tenure| &tenure.run).clone(),
            left: if complete && is_settled { live } else { kept.and_then(|tenure| tenure.left.clone()) },
            owner,
            stakes,
        };
        match old {
            Some(at) => page.record.tenures[at] = tenure,
            None => page.record.tenures.push(tenure),
        }
    }

    /// Takes over what is no one's unexplained doing. True if that is all of `live`.
    fn record_state(
        &self,
        page: &mut Page,
        entry: &Entry,
        wrote: bool,
        live: &State,
        host: &mut Host,
    ) -> bool {
        if page.record.state.is_empty()
            || page.record.state == *live
            || entry.resource.kind == ResourceKind::Line
        {
            (page.record.state, page.edited) = (live.clone(), false);
            return true;
        }
        let is_held = self.book.holds_at(now()).any(|hold| hold.resource.whole() == entry.resource);
        let is_vouched_for = !is_held && (wrote || entry.confirmed || entry.complete);
        let is_tracked = page.is_whole() || page.record.created;
        let is_foreign =
            is_tracked && has(live, "type", "file") && self.standing(page, host) == Ok(Standing::Edited);
        let is_confirmed = entry.confirmed && !is_held;
        page.edited = is_foreign && page.is_whole() && !is_confirmed;
        // It holds someone's data now.
        page.record.created &= !is_foreign || page.is_whole();

        let (old, wants) = (std::mem::take(&mut page.record.state), final_wants(&entry.stakes));
        let is_same_kind = old.get("type") == live.get("type");
        page.record.state = if is_vouched_for { live.clone() } else { old.clone() };
        for (name, value) in live.iter().filter(|_| !is_vouched_for && is_same_kind) {
            if name == "content" || !old.contains_key(name) || wants.get(name) == Some(value) {
                page.record.state.insert(name.clone(), value.clone());
            }
        }
        if page.edited {
            match old.get("content") {
                Some(content) => _ = page.record.state.insert("content".to_owned(), content.clone()),
                None => page.record.state = old,
            }
        }
        page.record.state == *live
    }

    /// Journals `draft`, and with it all content that a run or a package explains.
    fn absorb_explained(&mut self, mut draft: Draft, host: &mut Host) -> Result<()> {
        for (resource, page) in self.book.pages.iter().filter(|(_, page)| page.is_whole()) {
            if let Ok(Standing::Explained(_)) = self.standing(page, host)
                && let Some(page) = draft.page(&self.book, resource)
                && let Ok(live) = host.snapshot(resource).map(|live| self.book.key.protect(&live))
                && let Ok(Standing::Explained(content)) = self.standing(page, host)
            {
                if page.content().is_none() {
                    page.record.state = live;
                }
                page.set_content(content);
            }
        }
        self.write_pages(draft.events(&self.book), host)
    }

    /// Moves the open run to its history file, and drops what is past its time.
    pub(crate) fn close(&mut self, finished: bool, host: &mut Host) -> Result<()> {
        let mut runs = self.book.runs.clone();
        let mut events = Vec::new();
        if let Some(open) = &self.book.open {
            let mut history = open.history();
            self.note_later_programs(&mut history, host);
            let earlier = runs.pop_if(|last| last.run.id == open.run.id);
            if earlier.is_some() || !history.tasks.is_empty() {
                self.archive(&open.run.id, &history)?;
                let summary =
                    earlier.unwrap_or_else(|| Summary { run: open.run.clone(), ..Summary::default() });
                runs.push(Summary { closed: now(), finished, ..summary }.with(&history));
            }
            events.push(Event::End);
        }
        let mut runs = retained(runs, now());
        for summary in
            runs.iter_mut().filter(|summary| summary.keeps_secrets && summary.closed + DAY <= now())
        {
            self.shelf.drop_secrets(&summary.run.id);
            summary.keeps_secrets = false;
        }
        events.extend((runs != self.book.runs).then_some(Event::Runs(runs)));
        self.write(events)?;
        self.seal()
    }

    /// Makes all that was written durable.
    pub(crate) fn seal(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_unsealed) {
            return Ok(());
        }
        if self.book.open.is_some() {
            return self.journal.sync();
        }
        // Without room for a shorter journal, the long one does.
        if !self.journal.is_bloated() || self.journal.replace(&self.book.events(now())).is_err() {
            self.journal.sync()?;
        }
        let shown = self.book.pages.values().filter(|page| self.keeps_text_of(page));
        let applied: HashSet<&str> = shown.filter_map(Page::content).map(String::as_str).collect();
        self.shelf.sweep(self.book.runs.iter().map(|summary| summary.run.id.as_str()), &applied);
        Ok(())
    }

    /// A run leaves a file as its last command left it, not as its last write did.
    fn note_later_programs(&self, history: &mut History, host: &mut Host) {
        let programs: Vec<&Task> = self.book.tasks().filter(|task| task.runs_programs).collect();
        let mut last = HashMap::new();
        for Task { id, writer, changes, .. } in history.tasks.iter_mut().filter(|_| !programs.is_empty()) {
            for change in changes.iter_mut().filter(|change| change.is_of_file()) {
                last.insert(&change.path, (*id, *writer, &mut change.after));
            }
        }
        for (path, (id, writer, after)) in last {
            let later = &programs[programs.partition_point(|program| program.id <= id)..];
            let stat = later.first().and_then(|_| host.lstat(path).ok().flatten());
            let key = Some(&self.book.key).filter(|_| after.contains_key("content"));
            if let Some(stat) = stat.filter(|stat| later.iter().any(|program| program.may_have_changed(stat)))
                && let Ok(image) = Actor::of(writer, host).act(|| image::of(path, &stat, key, host))
            {
                *after = image;
            }
        }
    }

    fn archive(&self, run: &str, history: &History) -> Result<()> {
        let path = self.shelf.history(run);
        make_private_folder(folder_of(&path)).map_err(cannot("create", folder_of(&path)))?;
        let replaced = history.priors.iter().filter_map(|(_, page)| page.as_ref());
        let shown = replaced.filter(|page| page.is_whole() && !self.book.is_secret(&page.record.resource));
        shown.filter_map(Page::content).for_each(|content| self.shelf.lend_applied(content, run));
        let mut file = Journal::at(path, true);
        file.read::<History>()?;
        file.append(history)?;
        file.sync()
    }

    fn keeps_text_of(&self, page: &Page) -> bool {
        page.is_whole() && !self.book.is_secret(&page.record.resource)
    }

    /// Journals the events, then keeps the text of the files that they record.
    pub(crate) fn write_pages(&mut self, events: Vec<Event>, host: &mut Host) -> Result<()> {
        let resource_of = |event: &Event| match event {
            Event::Put(page) if page.is_whole() => Some(page.record.resource.clone()),
            _ => None,
        };
        let files: Vec<Resource> = events.iter().filter_map(resource_of).collect();
        self.write(events)?;
        for file in files {
            if let Some(content) =
                self.book.pages.get(&file).filter(|page| self.keeps_text_of(page)).and_then(Page::content)
                && !self.shelf.has_applied(content)
                && let Some(bytes) = self.live_bytes(&file, host)
            {
                self.shelf.keep_applied(content, Path::new(&file.name), &bytes);
            }
        }
        Ok(())
    }
}

impl Summary {
    fn with(mut self, history: &History) -> Summary {
        let mut kept =
            history.tasks.iter().flat_map(|task| &task.changes).map(|change| change.kept.as_ref()).peekable();
        self.changed |= kept.peek().is_some();
        self.keeps_secrets |= kept.flatten().any(|name| name.ends_with(SECRET_SUFFIX));
        self.kept_bytes += history.tasks.iter().map(|task| task.kept_bytes).sum::<u64>();
        self
    }
}

/// The newest runs that the limits allow.
fn retained(mut runs: Vec<Summary>, now: Time) -> Vec<Summary> {
    let (mut counts, mut bytes) = ([0, 0], 0);
    runs.reverse();
    runs.retain(|summary| {
        let count = &mut counts[usize::from(summary.changed)];
        (*count, bytes) = (*count + 1, bytes + summary.kept_bytes);
        *count <= KEPT_RUNS && bytes <= KEPT_BYTES && summary.closed + KEPT_DAYS * DAY > now
    });
    runs.reverse();
    runs
}

/// Lets the host read the units among these in one go.
pub fn foresee<'a>(resources: impl Iterator<Item = &'a Resource>, host: &mut Host) {
    resources
        .filter(|resource| is_system_unit(resource))
        .for_each(|unit| host.foresee_unit(Scope::System, &unit.name));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_runs_go_by_age_count_and_size() {
        let run = |days: Time, changed, mebibytes: u64| Summary {
            closed: (100 - days) * DAY,
            changed,
            kept_bytes: mebibytes << 20,
            ..Summary::default()
        };
        let cases = [
            (vec![run(31, true, 0), run(29, true, 0)], 1..2),
            (vec![run(1, true, 0); 60], 0..50),
            ([vec![run(2, true, 0)], vec![run(1, false, 0); 55]].concat(), 0..51),
            ([vec![run(2, true, 1)], vec![run(1, true, 256); 4]].concat(), 1..5),
        ];
        for (runs, kept) in cases {
            assert_eq!(retained(runs.clone(), 100 * DAY), runs[kept]);
        }
    }
}
