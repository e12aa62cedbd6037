//! Before a write: the guards, the intent, and keeping what is about to go.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use aplomb_modules::Host;
use aplomb_modules::host::files::{Kind, MAX_READ_BYTES};
use aplomb_modules::host::units::full_name;
use aplomb_protocol::consult::{Act, Proposal, Ruling, Step};
use aplomb_protocol::ledger::{Owed, Ticket};
use aplomb_protocol::{Difference, Resource, ResourceKind, State};

use crate::actor::Actor;
use crate::book::{Change, Draft, Event, Page, Task, file, has};
use crate::conclude::Ending;
use crate::edited::Standing;
use crate::shelf::{RUN_BYTES, SECRET_SUFFIX};
use crate::{Ledger, Result, cannot, image, moment_of_files};

/// The most entries of a removed folder that are kept.
const MAX_TREE_ENTRIES: usize = 100_000;

/// The task that this session has begun and not concluded.
pub struct Pending {
    pub id: u64,
    /// What became owed through it.
    pub owed: Vec<Owed>,
}

/// All that a plan does to one path.
struct Target<'a> {
    path: &'a Path,
    acts: Vec<Act>,
}

impl Target<'_> {
    fn resource(&self) -> Resource {
        file(self.path.to_string_lossy())
    }

    fn change(&self, before: State) -> Change {
        Change { path: self.path.to_owned(), ..Change::of(self.resource(), before) }
    }
}

impl Ledger {
    /// `afterwards` is as in [`Task`].
    pub(crate) fn intend(
        &mut self,
        ticket: &Ticket,
        writer: Option<u32>,
        proposal: &Proposal,
        afterwards: Vec<(Resource, Option<Page>)>,
        host: &mut Host,
    ) -> Ruling {
        self.conclude_pending(Ending::Unknown, host)?;
        let held = self.held_steps(proposal);
        if held.len() == proposal.steps.len() {
            return Ok(held);
        }
        let actor = Actor::of(writer, host);
        let is_cleared = |at: &usize| held.binary_search_by_key(at, |(held, _)| *held).is_err();
        let steps = (0..proposal.steps.len()).filter(is_cleared).map(|at| &proposal.steps[at]);
        let steps: Vec<&Step> = steps.filter(|step| may_speak_of(step, &actor, host)).collect();
        let targets = targets(&steps);

        let mut task = self.outline(ticket, writer, &steps);
        task.afterwards = afterwards;
        task.stakes = self.stakes(ticket, proposal, &targets, &task, !actor.is_borrowed() && held.is_empty());
        task.ousted = self.rivals(ticket, &task.stakes)?;
        for Target { path, acts } in &targets {
            acts.iter().try_for_each(|act| self.check_content(ticket, path, *act, host))?;
        }

        self.begin(host)?;
        let mut draft = Draft::default();
        self.describe_files(&targets, &actor, &mut task, &mut draft, host);
        let is_owed = proposal.counts || task.is_command;
        let owed = ticket.notifies.iter().filter(|owed| is_owed && !self.book.owed.contains(owed));
        let pending = Pending { id: task.id, owed: owed.cloned().collect() };
        let mut events = draft.events(&self.book);
        events.extend(pending.owed.iter().map(|owed| Event::Owe(owed.clone().into())));
        // Last, so that no earlier change to a file falls in its window.
        task.began = moment_of_files();
        events.push(Event::Task(task.clone().into()));
        self.write(events)?;
        self.pending = Some(pending);
        if let Err(fault) = self.keep_old_content(&task, &actor, proposal.rewrites_in_place, host) {
            // On a full disk this fails too, and the intent stays for a later turn to find unfulfilled.
            let _ = self.conclude_pending(Ending::Refused, host);
            return Err(fault.into());
        }
        Ok(held)
    }

    /// Opens the run in the journal, and marks the hand edits that its commands must not be blamed for.
    fn begin(&mut self, host: &mut Host) -> Result<()> {
        if self.book.open.is_some() {
            return Ok(());
        }
        let mut draft = Draft::default();
        let marked = self.book.pages.values().filter(|page| page.edited).map(|page| &page.record.resource);
        for resource in marked.chain(&self.found_edited) {
            if let Some(page) = draft.page(&self.book, resource) {
                page.edited = self.is_edited(page, host);
            }
        }
        let mut events = draft.events(&self.book);
        events.push(Event::Begin(self.run.clone().into()));
        self.write(events)
    }

    /// The task, without its files.
    fn outline(&self, ticket: &Ticket, writer: Option<u32>, steps: &[&Step]) -> Task {
        let differences = steps.iter().flat_map(|step| match step {
            Step::Unit(differences) | Step::Tool(differences) => &differences[..],
            _ => &[],
        });
        Task {
            // Kept files are named after it, and a run may be opened again within one tick of the coarse clock.
            id: crate::moment()
                .cast_unsigned()
                .max(self.book.tasks().next_back().map_or(0, |last| last.id + 1)),
            owner: ticket.owner.clone(),
            author: ticket.author.clone(),
            notifies: ticket.notifies.clone(),
            writer,
            is_command: steps.contains(&&Step::Command),
            runs_programs: steps.iter().any(|step| matches!(step, Step::Command | Step::Tool(_))),
            changes: system_changes(differences),
            ..Task::default()
        }
    }

    /// A claim may also differ through a step on something else, such as a folder's content. That is believed
    /// only of a whole plan by a trusted worker.
    fn stakes(
        &self,
        ticket: &Ticket,
        proposal: &Proposal,
        targets: &[Target],
        task: &Task,
        believes_all: bool,
    ) -> Vec<(Resource, State)> {
        let others = task.changes.iter().map(|change| change.resource.clone());
        let touched: HashSet<Resource> = targets.iter().map(Target::resource).chain(others).collect();
        let claims =
            proposal.claims.iter().filter(|claim| believes_all || touched.contains(&claim.resource.whole()));
        claims
            .map(|claim| (claim.resource.clone(), self.book.key.asked(&claim.wants, &ticket.author)))
            .collect()
    }

    fn describe_files(
        &self,
        targets: &[Target],
        actor: &Actor,
        task: &mut Task,
        draft: &mut Draft,
        host: &mut Host,
    ) {
        let whole = task.stakes.iter().filter(|(_, wants)| wants.contains_key("content"));
        let claimed_whole: HashSet<String> = whole.map(|(resource, _)| resource.name.clone()).collect();
        for target in targets {
            let first = task.changes.len();
            let is_claimed_whole = claimed_whole.contains(&target.resource().name);
            let described = actor.act(|| self.describe(target, is_claimed_whole, task, host));
            let unknown = || vec![Change { reversible: false, ..target.change(State::new()) }];
            task.changes.extend(described.unwrap_or_else(|_| unknown()));
            for change in &mut task.changes[first..] {
                change.edited = self.settle_content(&change.resource, draft, host);
            }
        }
        if let Some((line, _)) = task.stakes.iter().find(|(resource, _)| resource.kind == ResourceKind::Line)
        {
            task.lines_before = count_lines(line, actor);
        }
    }

    /// Writing moves the time that explains a file's content, so that content is recorded now. True for a hand edit.
    fn settle_content(&self, resource: &Resource, draft: &mut Draft, host: &mut Host) -> bool {
        let is_tracked = |page: &Page| page.is_whole() || page.record.created;
        let tracked = self.book.pages.get(resource).is_some_and(is_tracked);
        let Some(page) = tracked.then(|| draft.page(&self.book, resource).as_mut()).flatten() else {
            return false;
        };
        match self.standing(page, host) {
            Ok(Standing::Explained(content)) => page.set_content(content),
            Ok(Standing::Edited) if page.is_whole() => page.edited = true,
            // It holds someone's data now.
            Ok(Standing::Edited) => page.record.created = false,
            _ => page.edited = false,
        }
        page.edited
    }

    /// The target's changes, with the entries of a removed folder first.
    fn describe(
        &self,
        target: &Target,
        is_claimed_whole: bool,
        task: &mut Task,
        host: &mut Host,
    ) -> Result<Vec<Change>> {
        let path = target.path;
        let replaces = target.acts.iter().any(|act| *act != Act::Adjust);
        let room = RUN_BYTES
            .saturating_sub(self.book.open.as_ref().map_or(0, |open| open.kept_bytes) + task.kept_bytes);
        let going = if replaces { tree(path, target.acts.contains(&Act::Remove), room, host) } else { None };
        let mut changes = Vec::new();
        for (path, size) in going.iter().flatten().rev() {
            let resource = file(path.to_string_lossy());
            let before = image::take(path, Some(&self.book.key), host)?;
            let suffix =
                if task.author.secret || self.book.is_secret(&resource) { SECRET_SUFFIX } else { "" };
            let name = || format!("{}-{}{suffix}", task.id, task.changes.len() + changes.len());
            let kept = before.contains_key("content").then(name);
            let is_exact_link = || path.read_link().is_ok_and(|target| target.to_str().is_some());
            let reversible = kept.is_some() || has(&before, "type", "directory") || is_exact_link();
            task.kept_bytes += size;
            changes.push(Change {
                path: path.clone(),
                kept,
                reversible,
                whole: true,
                ..Change::of(resource, before)
            });
        }
        if changes.is_empty() {
            let before = image::take(path, Some(&self.book.key).filter(|_| is_claimed_whole), host)?;
            let reversible = !replaces || going.is_some();
            changes.push(Change { reversible, ..target.change(before) });
        }
        if let Some(own) = changes.last_mut() {
            own.whole = is_claimed_whole || target.acts.iter().any(|act| act.discards_content());
            if let Some(Act::Write(digest, _)) = target.acts.iter().rfind(|act| **act != Act::Adjust) {
                own.after.insert("content".to_owned(), image::keyed(&self.book.key, *digest));
            }
        }
        Ok(changes)
    }

    /// What cannot be read is not kept, and `undo` says so. A lack of room stops the write.
    fn keep_old_content(&self, task: &Task, actor: &Actor, in_place: bool, host: &mut Host) -> Result<()> {
        let mut copies = Vec::new();
        for change in &task.changes {
            host.controller.keep_alive();
            let open = || actor.act(|| Ok(image::open(&change.path))).map_err(io::Error::other)?;
            match self.shelf.keep(&self.run.id, change, !actor.is_borrowed() && !in_place, open) {
                Ok(copy) => copies.extend(copy),
                Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                    return Err(cannot("keep the old content of", &change.path)(error));
                }
                Err(_) => self.shelf.discard(&self.run.id, change),
            }
        }
        self.shelf.make_durable(&copies)
    }
}

/// An unprivileged worker is believed only about what it could do.
fn may_speak_of(step: &Step, actor: &Actor, host: &mut Host) -> bool {
    let is_users_unit = |difference: &Difference| {
        difference.resource.kind == ResourceKind::Unit && difference.resource.name.starts_with("user/")
    };
    match step {
        Step::File { path, .. } => actor.may_change(Path::new(path), host),
        Step::Unit(differences) => !actor.is_borrowed() || differences.iter().all(is_users_unit),
        Step::Tool(_) if !actor.is_borrowed() => true,
        Step::Tool(differences) => {
            differences.iter().all(|Difference { resource, .. }| match resource.kind {
                ResourceKind::Checkout => actor.may_change(resource.name.as_ref(), host),
                ResourceKind::Pip => resource
                    .name
                    .rsplit_once('#')
                    .is_some_and(|(prefix, _)| actor.may_change(prefix.as_ref(), host)),
                _ => false,
            })
        }
        Step::Command | Step::Other => true,
    }
}

fn targets<'a>(steps: &[&'a Step]) -> Vec<Target<'a>> {
    let (mut targets, mut places) = (Vec::new(), HashMap::new());
    for step in steps {
        if let Step::File { path, act } = step {
            let place = *places.entry(path).or_insert_with(|| {
                targets.push(Target { path: Path::new(path), acts: Vec::new() });
                targets.len() - 1
            });
            targets[place].acts.push(*act);
        }
    }
    targets
}

fn system_changes<'a>(differences: impl Iterator<Item = &'a Difference>) -> Vec<Change> {
    let mut changes: Vec<Change> = Vec::new();
    for Difference { resource, property, old, wanted } in differences {
        // A restart leaves the unit as it was.
        if resource.kind == ResourceKind::Unit && matches!(wanted.as_deref(), Some("restarted" | "reloaded"))
        {
            continue;
        }
        let mut change = changes.pop_if(|last| last.resource == *resource).unwrap_or_else(|| Change {
            reversible: is_system_unit(resource),
            ..Change::of(resource.clone(), State::new())
        });
        change.before.extend(old.clone().map(|old| (property.clone(), old)));
        change.after.extend(wanted.clone().map(|wanted| (property.clone(), wanted)));
        changes.push(change);
    }
    changes
}

/// As opposed to a user's unit or an init script.
pub fn is_system_unit(resource: &Resource) -> bool {
    resource.kind == ResourceKind::Unit
        && !resource.name.contains('/')
        && full_name(&resource.name) == resource.name
}

/// What is at `top` with the size of each file, parents first. `None` if that is more than can be kept.
pub fn tree(top: &Path, descends: bool, mut room: u64, host: &mut Host) -> Option<Vec<(PathBuf, u64)>> {
    let (mut entries, mut waiting) = (Vec::new(), vec![top.to_owned()]);
    while let Some(path) = waiting.pop() {
        let Some(stat) = host.lstat(&path).ok()? else { continue };
        if descends && stat.is_folder() {
            waiting.extend(host.list(&path).ok()?.into_iter().map(|name| path.join(name)));
        }
        let size = if stat.kind == Kind::File { stat.size } else { 0 };
        room = room.checked_sub(size).filter(|_| entries.len() + waiting.len() < MAX_TREE_ENTRIES)?;
        entries.push((path, size));
    }
    Some(entries)
}

/// Of the file that holds `line`.
pub fn count_lines(line: &Resource, actor: &Actor) -> u64 {
    let path = PathBuf::from(line.path().unwrap_or_default());
    let bytes = actor.act(|| Ok(image::read(&path, MAX_READ_BYTES).unwrap_or_default())).unwrap_or_default();
    bytes.split_inclusive(|byte| *byte == b'\n').count() as u64
}
