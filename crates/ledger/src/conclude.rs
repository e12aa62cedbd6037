//! After a write, or after a run that was cut short: what became of an intent, and the records that follow.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::change::STAGING_PREFIX;
use aplomb_modules::host::files::{Stat, folder_of};
use aplomb_protocol::ledger::{Author, RunInfo, Stake, Tenure};
use aplomb_protocol::{Resource, ResourceKind, State};

use crate::actor::Actor;
use crate::book::{Change, Draft, Event, Page, Task, has};
use crate::intent::count_lines;
use crate::{Ledger, Result, image, moment};

/// A unit's properties that `prune` turns off again, with the value that is on.
pub const SWITCHES: [(&str, &str); 2] = [("state", "started"), ("enabled", "true")];

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    Failed,
    /// No step was begun.
    Refused,
    /// Its worker was lost.
    Unknown,
}

impl Ledger {
    pub(crate) fn conclude_pending(&mut self, ending: Ending, host: &mut Host) -> Result<()> {
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let tasks = self.book.open.as_ref().map(|open| &open.tasks);
        let Some(task) = tasks.and_then(|tasks| tasks.get(&pending.id)).cloned() else { return Ok(()) };
        let (did_something, mut events) = self.conclusion(task, ending, host);
        if !did_something {
            events.extend(pending.owed.into_iter().map(|owed| Event::Pay(owed.into())));
        }
        self.write_pages(events, host)
    }

    /// Whether the task may have changed anything, and the events that say what.
    pub(crate) fn conclusion(&self, mut task: Task, ending: Ending, host: &mut Host) -> (bool, Vec<Event>) {
        let run = self.book.open.as_ref().map_or(&self.run, |open| &open.run);
        task.concluded = true;
        task.ended = (ending != Ending::Unknown).then(moment);
        task.is_command &= ending != Ending::Refused;
        let actor = Actor::of(task.writer, host);
        if ending == Ending::Unknown {
            remove_staged(&task, &actor);
        }
        task.changes.retain_mut(|change| {
            let happened = ending != Ending::Refused && self.observe(change, ending, &actor, host);
            if !happened {
                self.shelf.discard(&run.id, change);
            }
            happened
        });
        if task.changes.iter().all(|change| change.kept.is_none()) {
            task.kept_bytes = 0;
        }

        let mut draft = Draft::default();
        self.enter_stakes(&task, ending, run, &actor, &mut draft, host);
        for change in &task.changes {
            self.enter_change(change, &task, &mut draft, host);
        }
        for (resource, page) in std::mem::take(&mut task.afterwards) {
            if ending == Ending::Done || ending == Ending::Unknown && !task.changes.is_empty() {
                *draft.page(&self.book, &resource) = page;
            }
        }
        (task.stakes, task.ousted) = (Vec::new(), Vec::new());
        let did_something = ending == Ending::Done || task.is_command || !task.changes.is_empty();
        let mut events = draft.events(&self.book);
        events.push(Event::Task(task.into()));
        (did_something, events)
    }

    /// Completes `after`, and says whether the change was made.
    fn observe(&self, change: &mut Change, ending: Ending, actor: &Actor, host: &mut Host) -> bool {
        if !change.is_of_file() {
            return ending == Ending::Done || has_moved(change, host);
        }
        let intended = change.after.remove("content");
        let is_certain = ending == Ending::Done && intended.is_some() && !actor.is_borrowed();
        let hashes = !is_certain && (intended.is_some() || change.before.contains_key("content"));
        match actor.act(|| image::take(&change.path, Some(&self.book.key).filter(|_| hashes), host)) {
            Ok(now) if !is_certain && now == change.before => return false,
            Ok(now) => change.after = now,
            Err(_) => return ending == Ending::Done,
        }
        // Any other content is someone else's, and must still show as an edit.
        let is_rewritten = is_certain || change.after.get("content") != change.before.get("content");
        if let Some(intended) = intended.filter(|_| is_rewritten && has(&change.after, "type", "file")) {
            change.after.insert("content".to_owned(), intended);
        }
        change.after != change.before
    }

    /// So that a run that never commits still owns what it wrote.
    fn enter_stakes(
        &self,
        task: &Task,
        ending: Ending,
        run: &RunInfo,
        actor: &Actor,
        draft: &mut Draft,
        host: &mut Host,
    ) {
        let changes: HashMap<&Resource, &Change> =
            task.changes.iter().map(|change| (&change.resource, change)).collect();
        let ousted: HashSet<_> = task.ousted.iter().map(|(resource, owner)| (resource, owner)).collect();
        for (resource, wants) in &task.stakes {
            let change = changes.get(&resource.whole());
            if change.is_none() && ending != Ending::Done {
                continue;
            }
            let slot = draft.page(&self.book, resource);
            let is_new = slot.as_ref().is_none_or(|page| page.record.state.is_absent());
            let page = slot.get_or_insert_with(|| {
                Page::new(resource.clone(), first_state(resource, wants, actor, host))
            });
            match (resource.kind, change) {
                (ResourceKind::Line, _) => {
                    let added = count_lines(resource, actor).saturating_sub(task.lines_before);
                    let length = wants.get("lines").and_then(|count| count.parse().ok());
                    page.record.created |= is_new && length.is_some_and(|length: u64| added >= length);
                }
                (ResourceKind::Unit, Some(change)) => note_switches(page, change),
                _ => {
                    let was_absent = change.is_some_and(|change| change.before.is_absent());
                    page.record.created |=
                        is_new && (was_absent || self.book.written(resource) == Some(true));
                }
            }
            page.record.tenures.retain(|tenure| !ousted.contains(&(resource, &tenure.owner)));
            enter_stake(page, task, wants, run);
        }
    }

    fn enter_change(&self, change: &Change, task: &Task, draft: &mut Draft, host: &mut Host) {
        let has_left = |page: &&Page| page.record.tenures.iter().any(|tenure| tenure.left.is_some());
        for line in self.book.lines_of(&change.resource).take_while(|_| change.is_of_file()).filter(has_left)
        {
            draft.page(&self.book, &line.record.resource).iter_mut().for_each(clear_left);
        }
        let Some(page) = draft.page(&self.book, &change.resource) else { return };
        clear_left(page);
        page.writer = task.writer;
        if !change.is_of_file() {
            if change.after.is_absent() {
                page.record.state.clear();
            }
            return page.record.state.extend(change.after.clone());
        }
        let recorded = page.content().cloned();
        page.record.state = image::named(&change.after, host);
        page.edited = change.edited && !change.whole;
        if has(&change.after, "type", "file") && (page.edited || page.content().is_none()) {
            page.record.state.extend(recorded.map(|content| ("content".to_owned(), content)));
        }
    }
}

fn clear_left(page: &mut Page) {
    page.record.tenures.iter_mut().for_each(|tenure| tenure.left = None);
}

/// For a unit, package or account whose tool failed or was lost. What cannot be told counts as moved.
fn has_moved(change: &mut Change, host: &mut Host) -> bool {
    let Ok(live) = host.snapshot(&change.resource) else { return true };
    let Change { before, after, .. } = change;
    after.retain(|name, _| live.get(name) != before.get(name) && !(live.is_absent() && name != "state"));
    !after.is_empty()
}

/// Until the run's end looks closer, which for a unit or a large file takes time.
fn first_state(resource: &Resource, wants: &State, actor: &Actor, host: &mut Host) -> State {
    let Some(path) = resource.path() else { return wants.clone() };
    let image = actor.act(|| image::take(Path::new(&path), None, host));
    image::named(&image.unwrap_or_default(), host)
}

/// To correct what an earlier run had asked for is not to turn it on.
fn note_switches(page: &mut Page, change: &Change) {
    for (property, on) in SWITCHES {
        let was_asked = page.stakes().any(|stake| has(&stake.wants, property, on));
        if has(&change.after, property, on)
            && !was_asked
            && !page.turned_on.iter().any(|known| known == property)
        {
            page.turned_on.push(property.to_owned());
            page.record.created = true;
        }
    }
}

fn enter_stake(page: &mut Page, task: &Task, wants: &State, run: &RunInfo) {
    let tenures = &mut page.record.tenures;
    let place = tenures.iter().position(|tenure| tenure.owner == task.owner).unwrap_or_else(|| {
        tenures.reserve_exact(1);
        tenures.push(Tenure {
            owner: task.owner.clone(),
            stakes: Vec::with_capacity(1),
            run: run.clone(),
            left: None,
        });
        tenures.len() - 1
    });
    let Tenure { stakes, run: last_run, .. } = &mut tenures[place];
    last_run.clone_from(run);
    let stake = Stake { author: task.author.clone(), wants: wants.clone() };
    match stakes.iter_mut().find(|old| is_same_task(&old.author, &task.author)) {
        Some(old) => *old = stake,
        None => stakes.push(stake),
    }
}

fn is_same_task(one: &Author, other: &Author) -> bool {
    match (one.keys.last(), other.keys.last()) {
        (Some(one), Some(other)) => one.is_same_task(other) && one.item == other.item,
        _ => one.source == other.source,
    }
}

/// A worker that was killed leaves the file that it was filling.
fn remove_staged(task: &Task, actor: &Actor) {
    let files = task.changes.iter().filter(|change| change.is_of_file());
    let folders: HashSet<&Path> = files.map(|change| folder_of(&change.path)).collect();
    let window = Task { began: task.began, runs_programs: true, ..Task::default() };
    let is_staged = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|found| window.may_have_changed(&Stat::from(found)))
    };
    let entries = folders.into_iter().flat_map(Path::read_dir).flatten().flatten();
    // They harm nothing where they stay.
    let _ = actor.act(|| {
        entries.filter(is_staged).for_each(|entry| drop(fs::remove_file(entry.path())));
        Ok(())
    });
}
