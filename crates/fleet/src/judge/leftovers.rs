//! Resources that earlier runs applied and this one does not mention.

use std::collections::HashSet;
use std::path::Path;

use aplomb_engine::ledger::{Coverage, Fate, NoteKind, wants_absence};
use aplomb_protocol::ResourceKind;
use aplomb_protocol::ledger::{Stake, Surveyed, Tenure};

use super::Judge;
use super::difference::{Asked, blame};
use super::machine::Machine;
use crate::{Finding, Kind};

/// From the mildest to the gravest. A resource takes the mildest of its stakes'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Declared,
    SourceGone,
    PlayGone,
    PlaybookGone,
    ItemRemoved,
    TaskRemoved,
}

impl Standing {
    fn explain(self, tenure: &Tenure, stake: &Stake) -> Option<(Kind, &'static str, String)> {
        let left_behind = |why| format!("It is still on the host, and its task {why}.");
        Some(match self {
            Standing::Declared => return None,
            Standing::SourceGone => {
                let source: String =
                    stake.author.content_from.iter().map(|path| format!(" ({path})")).collect();
                let detail = format!("The glob or folder that it came from{source} now gives nothing.");
                (Kind::SourceGone, "source", detail)
            }
            Standing::PlayGone => {
                (Kind::SourceGone, "play", "The play that applied it no longer matches this host.".to_owned())
            }
            Standing::PlaybookGone => {
                let detail = format!("The playbook that applied it, {}, is gone.", tenure.owner.playbook);
                (Kind::SourceGone, "playbook", detail)
            }
            Standing::ItemRemoved => (Kind::Orphan, "item-removed", left_behind("no longer names it")),
            Standing::TaskRemoved => (Kind::Orphan, "task-removed", left_behind("was removed")),
        })
    }
}

/// What the tasks that one owner skipped could be known by.
#[derive(Default)]
pub(super) struct Skipped<'a> {
    /// Of those that name a target.
    places: HashSet<String>,
    /// The last part of each argument.
    names: HashSet<&'a str>,
}

impl<'a> Judge<'a> {
    pub(super) fn leftovers(&self, machine: &Machine) -> Vec<Finding> {
        let unclaimed =
            machine.survey.values().filter(|surveyed| !machine.claims.contains_key(&surveyed.resource));
        // A file that is written whole has no lines of its own to leave behind.
        unclaimed
            .filter(|surveyed| !machine.writes_whole(&surveyed.resource.whole()))
            .filter_map(|surveyed| Some(self.leftover(machine, surveyed)?.about(&surveyed.resource)))
            .collect()
    }

    fn leftover(&self, machine: &Machine, surveyed: &Surveyed) -> Option<Finding> {
        let record = surveyed.record.as_ref()?;
        let mut stakes =
            record.tenures.iter().flat_map(|tenure| tenure.stakes.iter().map(move |stake| (tenure, stake)));
        let (standing, tenure, stake) = stakes
            .clone()
            .map(|(tenure, stake)| (self.standing(tenure, stake), tenure, stake))
            .min_by_key(|(standing, ..)| *standing)?;
        let (kind, reason, detail) = match &surveyed.live {
            _ if standing == Standing::Declared => {
                return stakes.find_map(|(tenure, stake)| {
                    let edit = || {
                        self.account.coverage_of(&tenure.owner).and(self.edit_behind_handler(surveyed, stake))
                    };
                    let finding = self.uncompared(surveyed, tenure, stake).or_else(edit)?.by(&stake.author);
                    Some(finding.on_behalf(machine.name_for(&tenure.owner), &tenure.owner.host))
                });
            }
            Err(why) => (Kind::Unknown, "unreadable", format!("It cannot be read: {why}")),
            Ok(_) if !is_in_force(surveyed, tenure) => return None,
            Ok(_) => standing.explain(tenure, stake)?,
        };
        let mut finding = Finding::new(kind, reason, detail).by(&stake.author);
        finding.prunable = finding.kind == Kind::Orphan
            && record.created
            && !surveyed.edited
            && tenure.owner.project.is_some()
            && !(standing == Standing::TaskRemoved && self.may_live_on(surveyed, tenure, stake));
        Some(finding.on_behalf(machine.name_for(&tenure.owner), &tenure.owner.host))
    }

    /// A task that was renamed and edited at once is not recognised, and if it was skipped it has claimed
    /// nothing either. One in its old place, or one that spells out the resource, may be that task.
    fn may_live_on(&self, surveyed: &Surveyed, tenure: &Tenure, stake: &Stake) -> bool {
        let name = surveyed.resource.whole().name;
        let name = name.rsplit('/').next().unwrap_or(&name);
        let Some(coverage) = self.account.coverage_of(&tenure.owner) else { return false };
        let mut known = self.skipped.borrow_mut();
        let skipped = known.entry(&coverage.owner).or_insert_with(|| self.skipped_under(coverage));
        skipped.places.contains(&stake.author.source) || skipped.names.contains(name)
    }

    fn skipped_under(&self, coverage: &'a Coverage) -> Skipped<'a> {
        let mut skipped = Skipped::default();
        for task in self.account.skipped_tasks(coverage) {
            let args = &task.action.args;
            let names_a_target = ["dest", "path", "name"].iter().any(|key| args.contains_key(*key));
            let origin = task.origin.iter().filter(|_| names_a_target);
            skipped
                .places
                .extend(origin.map(|at| format!("{}:{}", self.options.relative(&at.file), at.line)));
            skipped.names.extend(args.values().filter_map(|value| value.as_str()?.rsplit('/').next()));
        }
        skipped
    }

    /// What the ledger can tell of a resource whose task is still there, and gave no answer.
    fn uncompared(&self, surveyed: &Surveyed, tenure: &Tenure, stake: &Stake) -> Option<Finding> {
        let note = |is_meant| self.note_on(&tenure.owner, stake, is_meant);
        let is_edited = surveyed.edited
            && surveyed.resource.kind == ResourceKind::File
            && stake.wants.contains_key("content")
            && !self.options.is_shared(&surveyed.resource.name);
        if is_edited && note(NoteKind::is_dependence).or_else(|| note(NoteKind::is_failure)).is_some() {
            return Some(blame(Asked::Same, true, false));
        }
        let NoteKind::Caught(why) = note(NoteKind::is_failure)? else { return None };
        let detail = format!("Its task applied it before. Now it fails, and the playbook goes on: {why}");
        is_in_force(surveyed, tenure).then(|| Finding::new(Kind::Unknown, "failed", detail))
    }

    fn standing(&self, tenure: &Tenure, stake: &Stake) -> Standing {
        let Some(coverage) = self.account.coverage_of(&tenure.owner) else {
            return if self.options.has_lost_playbook(&tenure.owner) {
                Standing::PlaybookGone
            } else {
                Standing::Declared
            };
        };
        let has_failed = || self.note_on(&tenure.owner, stake, NoteKind::is_failure).is_some();
        let lost_folder =
            || stake.author.content_from.as_deref().is_some_and(|source| self.has_lost_folder(source));
        match self.account.fate(coverage, stake) {
            Fate::SourceGone => Standing::SourceGone,
            Fate::PlayGone => Standing::PlayGone,
            Fate::ItemRemoved if lost_folder() => Standing::SourceGone,
            Fate::Declared if lost_folder() && has_failed() => Standing::SourceGone,
            Fate::Declared => Standing::Declared,
            Fate::ItemRemoved => Standing::ItemRemoved,
            Fate::TaskRemoved => Standing::TaskRemoved,
        }
    }

    /// `source` is a file, or a folder with a slash at its end.
    fn has_lost_folder(&self, source: &str) -> bool {
        let folder = source.strip_suffix('/').map(Path::new).or(Path::new(source).parent());
        folder.is_some_and(|folder| {
            !self.options.root.join(folder).read_dir().is_ok_and(|mut entries| entries.next().is_some())
        })
    }
}

/// Whether anything that the tenure asked for is still on the host.
fn is_in_force(surveyed: &Surveyed, tenure: &Tenure) -> bool {
    let (Ok(live), Some(stake)) = (&surveyed.live, tenure.stakes.last()) else { return false };
    let is = |name: &str, value: &str| live.get(name).is_some_and(|live| live == value);
    let asked_and_so = |name: &str, value: &str| {
        is(name, value)
            && tenure.stakes.iter().any(|stake| stake.wants.get(name).is_some_and(|wanted| wanted == value))
    };
    match surveyed.resource.kind {
        _ if wants_absence(stake) || is("type", "absent") || is("state", "absent") => false,
        ResourceKind::Line => !surveyed.edited,
        // A value, such as a sysctl's, is always there.
        ResourceKind::Setting => asked_and_so("state", "present"),
        ResourceKind::Unit => {
            asked_and_so("state", "started")
                || asked_and_so("enabled", "true")
                || asked_and_so("masked", "true")
        }
        _ => true,
    }
}
