//! What an agent asks: how its resources stand to their records, and putting one back without a run.

use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::change::file::{Content, FileAction};
use aplomb_protocol::ledger::{Handled, Time};
use aplomb_protocol::steward::Steward;
use aplomb_protocol::{Digest, Resource, ResourceKind, State};

use crate::actor::Actor;
use crate::book::{Change, Page, final_wants, has};
use crate::commit::foresee;
use crate::edited::Standing;
use crate::intent::is_system_unit;
use crate::own_run::{OwnRun, Remedy, unit_changes};
use crate::undo::{file_changes, includes};
use crate::{Glimpse, Ledger, Result, image, now, why};

/// What the log calls a run that undoes hand edits.
pub const REPAIR: &str = "repair";
/// The result for a resource that needed nothing.
pub const AS_RECORDED: &str = "already as recorded";
/// Why a repair must wait.
pub const BEING_WRITTEN: &str = "someone is writing to it";
const NOT_KEEPABLE: &str = "the edit would be lost, since it is too large to keep or is no readable file";

/// A file, a line or a system unit of a steward's.
#[derive(Debug, PartialEq)]
pub struct Sighting {
    pub resource: Resource,
    /// `FILE:LINE` of its task.
    pub source: String,
    /// The recorded values of the properties that tasks ask for. A file's owner and group are numbers.
    pub expected: State,
    /// Of a line or a unit: what is not as recorded. Anyone can tell that of a file from `expected`.
    pub differing: Vec<String>,
    pub held_until: Option<Time>,
    /// The ledger has all that it takes to put it back.
    pub is_kept: bool,
}

impl Ledger {
    pub fn sightings(&self, state_file: &str, host: &mut Host) -> Result<Vec<Sighting>> {
        let steward = self.steward(state_file)?;
        let pages = steward.wards.iter().filter_map(|ward| self.book.pages.get(&ward.resource));
        foresee(pages.clone().map(|page| &page.record.resource), host);
        pages.filter_map(|page| self.sight(page, host).transpose()).collect()
    }

    fn sight(&self, page: &Page, host: &mut Host) -> Result<Option<Sighting>> {
        let resource = &page.record.resource;
        let (whole, expected) = (resource.whole(), self.expected(page, host));
        let (differing, is_kept) = match resource.kind {
            ResourceKind::File if !expected.is_empty() => {
                (Vec::new(), expected.get("content").is_none_or(|content| self.shelf.has_applied(content)))
            }
            ResourceKind::Line if !self.book.pages.get(&whole).is_some_and(Page::is_whole) => {
                (Vec::from_iter(self.is_edited(page, host).then(|| "text".to_owned())), false)
            }
            ResourceKind::Unit if is_system_unit(resource) && !expected.is_empty() => {
                let live = host.snapshot(resource).map_err(why)?;
                let moved = expected.iter().filter(|(name, value)| !has(&live, name, value));
                (moved.map(|(name, _)| name.clone()).collect(), true)
            }
            _ => return Ok(None),
        };
        let holds = self.book.holds_at(now()).filter(|hold| hold.resource.whole() == whole);
        Ok(Some(Sighting {
            resource: resource.clone(),
            source: page.stakes().last().map(|stake| stake.author.source.clone()).unwrap_or_default(),
            held_until: holds.map(|hold| hold.until).max(),
            expected,
            differing,
            is_kept,
        }))
    }

    /// Empty if the last run did not leave it as it was asked to.
    fn expected(&self, page: &Page, host: &mut Host) -> State {
        let wants: State =
            page.record.tenures.iter().flat_map(|tenure| final_wants(&tenure.stakes)).collect();
        let mut expected = page.record.state.clone();
        if page.record.resource.kind != ResourceKind::File {
            expected.retain(|name, value| has(&wants, name, value));
            return expected;
        }
        if wants.get("type").is_some_and(|kind| !has(&expected, "type", kind)) {
            return State::new();
        }
        expected.retain(|name, _| name == "type" || wants.contains_key(name));
        if page.is_whole()
            && let Ok(Standing::Explained(content)) = self.standing(page, host)
        {
            expected.insert("content".to_owned(), content);
        }
        numbered(expected, host)
    }

    /// Content that was not kept is taken from what the session has pretended.
    pub(crate) fn repair(
        &mut self,
        state_file: &str,
        resources: &[Resource],
        host: &mut Host,
    ) -> Result<Vec<Handled>> {
        let (steward, taken_back) = (self.steward(state_file)?, self.repairs_taken_back()?);
        let mut run = OwnRun::new(false);
        let (units, files): (Vec<&Resource>, Vec<&Resource>) =
            resources.iter().partition(|resource| resource.kind == ResourceKind::Unit);
        // A unit starts once its files are back.
        for batch in [files, units] {
            for resource in batch {
                host.controller.keep_alive();
                let result = self.repair_one(resource, &steward, &taken_back, &mut run, host);
                run.report(resource, result);
            }
            run.reload(host);
        }
        self.finish(true, host)?;
        Ok(run.handled)
    }

    /// Someone has asked for these edits back with `undo`.
    fn repairs_taken_back(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for summary in
            self.book.runs.iter().filter(|one| one.run.command == REPAIR && one.undone_by.is_some())
        {
            changes.extend(self.history(&summary.run.id)?.tasks.into_iter().flat_map(|task| task.changes));
        }
        Ok(changes)
    }

    fn repair_one(
        &mut self,
        resource: &Resource,
        steward: &Steward,
        taken_back: &[Change],
        run: &mut OwnRun,
        host: &mut Host,
    ) -> Result<&'static str> {
        let page = self.book.pages.get(resource).cloned().ok_or("it has no record")?;
        let (whole, actor) = (resource.whole(), Actor::of(page.writer, host));
        let glimpse = resource.path().map(Glimpse::of);
        let live = match resource.kind {
            ResourceKind::Unit => host.snapshot(resource).map_err(why)?,
            _ => actor.act(|| image::take(Path::new(&whole.name), Some(&self.book.key), host))?,
        };
        let expected = self.expected(&page, host);
        let is_line = resource.kind == ResourceKind::Line;
        if if is_line { !self.is_edited(&page, host) } else { includes(&live, &expected) } {
            return Ok(AS_RECORDED);
        }
        if taken_back.iter().any(|change| change.resource == whole && includes(&live, &change.before)) {
            return Err("`aplomb undo` brought this edit back".to_owned());
        }
        let mut remedy = Remedy { writer: page.writer, ..Remedy::default() };
        remedy.notifies = steward.notified_by(resource).cloned().collect();
        if resource.kind == ResourceKind::Unit {
            remedy.changes = [true, false]
                .into_iter()
                .flat_map(|off| unit_changes(resource, &live, &expected, off))
                .collect();
        } else {
            let path = Path::new(&whole.name);
            if host.file_resource(path).map_err(why)? != whole {
                return Err("a folder above it has become a link".to_owned());
            }
            let (action, wanted) = self.putting_back(&page, expected, &live, host)?;
            remedy.changes = actor.act(|| file_changes(path, action, &wanted, run, host))?;
        }
        if remedy.changes.is_empty() {
            return Err("only a run can put it back".to_owned());
        }
        if !is_line {
            // It is again as the last run left it.
            let lines = self.book.lines_of(resource).cloned();
            let pages = lines.chain([Page { edited: false, ..page }]);
            remedy.afterwards = pages.map(|page| (page.record.resource.clone(), Some(page))).collect();
        }
        // Earlier repairs, and keeping this edit, have taken time.
        let last_look = |ledger: &Ledger| match () {
            () if glimpse.is_some_and(|glimpse| !glimpse.still_holds()) => Err(BEING_WRITTEN.to_owned()),
            () if !ledger.has_kept_all() => Err(NOT_KEEPABLE.to_owned()),
            () => Ok(()),
        };
        self.carry_out_if(last_look, remedy, run, host).map(|()| "repaired")
    }

    /// Whether `undo` could bring back all that the pending task replaces.
    fn has_kept_all(&self) -> bool {
        let open = self.book.open.as_ref().zip(self.pending.as_ref());
        let task = open.and_then(|(open, pending)| open.tasks.get(&pending.id));
        task.iter().flat_map(|task| &task.changes).all(|change| {
            change.reversible && (change.kept.is_none() || self.shelf.kept(&self.run.id, change).is_some())
        })
    }

    /// The action, and the attributes to leave.
    fn putting_back(
        &self,
        page: &Page,
        expected: State,
        live: &State,
        host: &mut Host,
    ) -> Result<(FileAction, State)> {
        const NOT_KEPT: &str = "its content was not kept, and the playbook does not give it";
        let path = page.record.resource.whole().name;
        let mut pretended = || host.pretended_content(Path::new(&path));
        let is = |bytes: &[u8], state: &State| {
            has(state, "content", &image::keyed(&self.book.key, Digest::of(bytes)))
        };
        if page.record.resource.kind == ResourceKind::Line {
            let bytes = pretended().filter(|bytes| !is(bytes, live)).ok_or(NOT_KEPT)?;
            return Ok((Content::Bytes(bytes).into(), State::new()));
        }
        let is_same = |name: &str| expected.get(name).is_none_or(|value| has(live, name, value));
        let action = match (expected.get("type").map(String::as_str), expected.get("target")) {
            (Some("absent"), _) => FileAction::Remove,
            _ if ["type", "target", "content"].into_iter().all(is_same) => FileAction::SetAttributes,
            (Some("directory"), _) => FileAction::MakeFolder,
            (_, Some(target)) => FileAction::Link { target: target.into() },
            _ => {
                let kept = expected.get("content").and_then(|content| self.shelf.applied_bytes(content));
                let bytes = kept.or_else(|| pretended().filter(|bytes| is(bytes, &expected)));
                Content::Bytes(bytes.ok_or(NOT_KEPT)?).into()
            }
        };
        let is_in_place = is_same("type");
        Ok((action, if is_in_place { expected } else { numbered(page.record.state.clone(), host) }))
    }
}

/// The reverse of [`image::named`].
fn numbered(mut state: State, host: &mut Host) -> State {
    for (property, value) in &mut state {
        let number = match property.as_str() {
            "owner" => host.user(value).map(|user| user.uid),
            "group" => host.group(value).map(|group| group.gid),
            _ => None,
        };
        number.into_iter().for_each(|number| *value = number.to_string());
    }
    state
}
