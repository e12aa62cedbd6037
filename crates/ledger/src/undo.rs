//! Takes a run back, as far as nothing has moved since.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::change::file::{Content, FileAction, FileChange};
use aplomb_modules::files::{Account, Attributes, Mode, Node};
use aplomb_modules::host::snapshot::state_from;
use aplomb_protocol::ledger::{Handled, Owed};
use aplomb_protocol::{Resource, State};

use crate::actor::Actor;
use crate::book::{Change, Event, History, Page, Summary, has};
use crate::lasting::why_not;
use crate::own_run::{OwnRun, Remedy, unit_changes};
use crate::{Ledger, Result, image, why};

const MOVED: &str = "it has changed since that run";
const UNMOVED: &str = "already as it was";

/// All that the run did to one resource.
struct Net {
    /// From before its first change to after its last.
    change: Change,
    writer: Option<u32>,
    notifies: BTreeSet<Owed>,
    priors: Vec<(Resource, Option<Page>)>,
    /// The later run that changed it too.
    overtaken_by: Option<String>,
}

impl Ledger {
    pub(crate) fn undo(&mut self, id: &str, dry_run: bool, host: &mut Host) -> Result<Vec<Handled>> {
        let handled = self.restore(id, dry_run, host)?;
        if !dry_run {
            self.finish(true, host)?;
        }
        Ok(handled)
    }

    /// Leaves this run open.
    pub(crate) fn restore(&mut self, id: &str, dry_run: bool, host: &mut Host) -> Result<Vec<Handled>> {
        let summaries = self.summaries();
        let Some(place) = summaries.iter().position(|summary| summary.run.id == id) else {
            return Ok(Vec::new());
        };
        let history = self.history(id)?;
        let nets = nets(&history, &self.later_writers(&summaries[place + 1..])?);
        let (files, others): (Vec<&Net>, Vec<&Net>) = nets.iter().partition(|net| net.change.is_of_file());
        let (units, irreversible): (Vec<&Net>, Vec<&Net>) =
            others.into_iter().partition(|net| net.change.reversible);
        let mut run = OwnRun::new(dry_run);

        // A unit stops while its files are there, and starts once they are back.
        let stopped: Vec<_> = units.iter().map(|unit| self.stop_unit(unit, &mut run, host)).collect();
        run.reload(host);
        let (made, changed): (Vec<&Net>, Vec<&Net>) =
            files.into_iter().partition(|net| net.change.before.is_absent());
        for net in made.into_iter().rev().chain(changed) {
            let result = self.restore_file(id, net, &mut run, host);
            run.report(&net.change.resource, result);
        }
        run.reload(host);
        for (unit, stopped) in units.iter().zip(stopped) {
            let result = stopped.and_then(|live| self.start_unit(unit, &live, &mut run, host));
            run.report(&unit.change.resource, result);
        }
        let spared_any = run.handled.iter().any(|one| one.result.is_err());
        for net in irreversible {
            run.report(&net.change.resource, Err::<String, _>(why_not(net.change.resource.kind).to_owned()));
        }
        let mut commands = BTreeSet::new();
        for task in history.tasks.iter().filter(|task| task.is_command && commands.insert(&task.author.task))
        {
            run.report(&task.author.task, Err::<String, _>("a command cannot be taken back".to_owned()));
        }
        if !dry_run {
            self.mark_undone(id, spared_any)?;
        }
        Ok(run.handled)
    }

    /// A run and the run that took it back cancel out.
    fn later_writers(&self, later: &[Summary]) -> Result<HashMap<Resource, String>> {
        let takes_back =
            |summary: &Summary| later.iter().any(|other| other.undone_by.as_ref() == Some(&summary.run.id));
        let mut writers = HashMap::new();
        for summary in later
            .iter()
            .filter(|summary| summary.changed && summary.undone_by.is_none() && !takes_back(summary))
        {
            let changes = self.history(&summary.run.id)?.tasks.into_iter().flat_map(|task| task.changes);
            writers.extend(changes.map(|change| (change.resource, summary.run.id.clone())));
        }
        Ok(writers)
    }

    /// A run that was only spared still stands, so that it can be tried again once a hold has ended.
    fn mark_undone(&mut self, id: &str, spared_any: bool) -> Result<()> {
        if spared_any && self.book.open.as_ref().is_none_or(|open| open.written.is_empty()) {
            return Ok(());
        }
        let mut runs = self.book.runs.clone();
        for summary in &mut runs {
            if summary.run.id == id {
                summary.undone_by = Some(self.run.id.clone());
            }
            // To take an `undo` back is to do its run again.
            summary.undone_by.take_if(|by| by == id);
        }
        self.write(vec![Event::Runs(runs)])
    }

    /// Gives the unit's state before this.
    fn stop_unit(&mut self, net: &Net, run: &mut OwnRun, host: &mut Host) -> Result<State> {
        let Change { resource, before, after, .. } = &net.change;
        let mut live = host.snapshot(resource).map_err(why)?;
        if live.is_absent() {
            // Its file may be about to come back.
            live = state_from([("state", "stopped"), ("enabled", "false"), ("masked", "false")]);
        }
        if !includes(&live, before) {
            net.require_as_left(includes(&live, after))?;
            let changes = unit_changes(resource, &live, before, true);
            self.carry_out(Remedy { changes, notifies: net.notifies(), ..Remedy::default() }, run, host)?;
        }
        Ok(live)
    }

    fn start_unit(
        &mut self,
        net: &Net,
        live: &State,
        run: &mut OwnRun,
        host: &mut Host,
    ) -> Result<&'static str> {
        // It is about to be started, or is meant to be stopped.
        if !run.dry_run && net.change.before.contains_key("state") {
            host.reset_failed(&net.change.resource.name);
        }
        if includes(live, &net.change.before) {
            return Ok(UNMOVED);
        }
        let changes = unit_changes(&net.change.resource, live, &net.change.before, false);
        let remedy =
            Remedy { changes, notifies: net.notifies(), afterwards: net.priors.clone(), writer: None };
        self.carry_out(remedy, run, host).map(|()| "restored")
    }

    fn restore_file(
        &mut self,
        id: &str,
        net: &Net,
        run: &mut OwnRun,
        host: &mut Host,
    ) -> Result<&'static str> {
        let Change { path, before, after, resource, .. } = &net.change;
        let actor = Actor::of(net.writer, host);
        let key = Some(&self.book.key)
            .filter(|_| [before, after].iter().any(|image| image.contains_key("content")));
        let live = actor.act(|| image::take(path, key, host))?;
        let is_lost = !net.change.reversible;
        if !is_lost && includes(&live, before) {
            return Ok(UNMOVED);
        }
        // A folder above it may have become a link.
        let is_same_place = host.file_resource(path).map_err(why)? == *resource;
        net.require_as_left(is_same_place && includes(&live, after))?;
        if is_lost {
            return Err("what was there was not kept".to_owned());
        }
        let action = self.restoring(id, &net.change, &live)?;
        let changes = actor.act(|| file_changes(path, action, before, run, host))?;
        let mut afterwards = net.priors.clone();
        for page in
            afterwards.iter_mut().filter(|(name, _)| name == resource).filter_map(|(_, page)| page.as_mut())
        {
            // A command or a package may have changed it before the run wrote it.
            if let Some(content) =
                before.get("content").filter(|_| !net.change.edited && page.content().is_some())
            {
                page.set_content(content.clone());
            }
            page.content()
                .iter()
                .filter(|_| !run.dry_run)
                .for_each(|content| self.shelf.return_applied(content, id));
        }
        self.carry_out(
            Remedy { changes, writer: net.writer, notifies: net.notifies(), afterwards },
            run,
            host,
        )?;
        if before.is_absent() {
            run.removed.insert(path.clone());
        }
        Ok(if before.is_absent() { "removed" } else { "restored" })
    }

    fn restoring(&self, id: &str, change: &Change, live: &State) -> Result<FileAction> {
        let before = &change.before;
        let is_same = |name: &str| before.get(name).is_none_or(|value| has(live, name, value));
        Ok(match (before.get("type").map(String::as_str), before.get("target"), before.get("content")) {
            (Some("absent"), ..) => FileAction::Remove,
            _ if ["type", "target", "content"].into_iter().all(is_same) => FileAction::SetAttributes,
            (Some("directory"), ..) => FileAction::MakeFolder,
            (_, Some(target), _) => FileAction::Link { target: target.into() },
            (.., content) => {
                let kept =
                    self.shelf.kept(id, change).zip(content).ok_or("its old content is no longer kept")?;
                Content::Bytes(self.shelf.read(&kept.0, kept.1).ok_or("the kept copy has changed")?).into()
            }
        })
    }
}

impl Net {
    fn notifies(&self) -> Vec<Owed> {
        self.notifies.iter().cloned().collect()
    }

    fn require_as_left(&self, is_as_left: bool) -> Result<()> {
        match &self.overtaken_by {
            Some(run) => Err(format!("the later run {run} changed it too")),
            None if is_as_left => Ok(()),
            None => Err(MOVED.to_owned()),
        }
    }

    fn extend(&mut self, later: &Change) {
        let first = &mut self.change;
        if !first.is_of_file() {
            first.before =
                later.before.clone().into_iter().chain(std::mem::take(&mut first.before)).collect();
            return first.after.extend(later.after.clone());
        }
        // Only attributes have changed so far, so what the later change replaces is the first content.
        if has(&first.before, "type", "file") && first.reversible && first.kept.is_none() {
            (first.reversible, first.edited) = (later.reversible, first.edited || later.edited);
            first.kept.clone_from(&later.kept);
            first.before.extend(
                later.before.get_key_value("content").map(|(name, value)| (name.clone(), value.clone())),
            );
        }
        let content = first.after.remove_entry("content").filter(|_| has(&later.after, "type", "file"));
        first.after = content.into_iter().chain(later.after.clone()).collect();
        // An unkept folder that stood there is lost as a whole.
        first.reversible &= later.reversible || !has(&first.before, "type", "directory");
    }
}

/// Files come in the order of their paths, so each after its folder.
fn nets(history: &History, later_writers: &HashMap<Resource, String>) -> Vec<Net> {
    let mut priors = HashMap::<Resource, Vec<_>>::new();
    history.priors.iter().for_each(|prior| priors.entry(prior.0.whole()).or_default().push(prior.clone()));
    let mut nets = BTreeMap::<(&Path, &Resource), Net>::new();
    for task in &history.tasks {
        for change in &task.changes {
            let net = nets.entry((&change.path, &change.resource)).and_modify(|net| net.extend(change));
            let net = net.or_insert_with(|| Net {
                change: change.clone(),
                writer: task.writer,
                notifies: BTreeSet::new(),
                priors: priors.remove(&change.resource).unwrap_or_default(),
                overtaken_by: later_writers.get(&change.resource).cloned(),
            });
            net.notifies.extend(task.notifies.iter().cloned());
        }
    }
    nets.into_values().filter(|net| net.change.before != net.change.after || !net.change.reversible).collect()
}

pub fn includes(state: &State, part: &State) -> bool {
    part.iter().all(|(name, value)| has(state, name, value))
}

pub fn file_changes(
    path: &Path,
    action: FileAction,
    wanted: &State,
    run: &OwnRun,
    host: &mut Host,
) -> Result<Vec<aplomb_modules::Change>> {
    let there = host.lstat(path).map_err(why)?;
    let is_folder = there.is_some_and(|stat| stat.is_folder());
    if is_folder && action != FileAction::SetAttributes {
        run.require_empty(path, host)?;
    }
    let removal = FileChange::new(path, there.map(Node::from), FileAction::Remove);
    let is_in_the_way = match action {
        FileAction::Remove => return Ok(vec![removal.into()]),
        FileAction::MakeFolder => there.is_some(),
        FileAction::Write(_) => is_folder,
        _ => false,
    };
    let account = |name: &str| wanted.get(name)?.parse().ok().map(Account::numbered);
    let attributes = Attributes {
        mode: wanted.get("mode").and_then(|mode| u32::from_str_radix(mode, 8).ok()).map(Mode::Bits),
        owner: account("owner"),
        group: account("group"),
        ..Attributes::default()
    };
    let change =
        FileChange::new(path, there.filter(|_| !is_in_the_way).map(Node::from), action).with(attributes);
    Ok(is_in_the_way.then_some(removal).into_iter().chain([change]).map(Into::into).collect())
}
