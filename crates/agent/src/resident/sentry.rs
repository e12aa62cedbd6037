//! From inotify's notices to hand edits, and from those to the repairs that are due.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use aplomb_protocol::ledger::Time;
use aplomb_protocol::{Resource, ResourceKind};
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::compare::Deviation;
use super::fights::Fights;
use super::list::{List, is_of_links};
use super::manager::Manager;
use super::watch::{Notice, Watcher};
use crate::finding::{Finding, Verdict};
use crate::obstacles::is_open_for_writing;
use crate::tend::{Entry, Repaired, Repairs, Tended};

/// An editor moves a file away or empties it just before it writes the new one.
const MID_WRITE: Duration = Duration::from_millis(10);
/// A file that is known to be edited is not hashed for each further write.
const KNOWN_EDIT: Duration = Duration::from_millis(250);
/// How long a file must be left alone before it is repaired.
const QUIET: Duration = Duration::from_millis(30);
/// A restart stops a unit for a moment.
const UNIT_QUIET: Duration = Duration::from_millis(300);
const RECONNECT: Duration = Duration::from_secs(10);
/// Closing the file brings this forward, unless that happens under another name.
const WRITER_POLL: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq)]
enum Course {
    /// To be repaired from then on, if it is covered and not held.
    Open(Instant),
    Repairing,
    /// With the reason.
    Left(String),
    Contested,
}

struct Edit {
    deviation: Deviation,
    course: Course,
}

pub struct Sentry {
    pub list: List,
    /// The ledger must be read again then.
    pub survey_due: Option<Instant>,
    /// A writing run has ended.
    pub ledger_closed: bool,
    /// Resources whose edit is new, other or gone, since these were last taken.
    pub moved: Vec<Resource>,
    watcher: Watcher,
    /// While units are watched.
    manager: Option<Manager>,
    folders: BTreeMap<String, WatchFlags>,
    watch_fault: Option<String>,
    /// Positions in the list, each with when to compare it.
    suspects: BTreeMap<usize, Instant>,
    /// Written and not yet closed.
    unclosed: BTreeSet<String>,
    edits: BTreeMap<Resource, Edit>,
    fights: Fights,
}

fn bring_forward(due: &mut Option<Instant>, to: Instant) {
    *due = Some(due.map_or(to, |due| due.min(to)));
}

impl Sentry {
    pub fn new() -> io::Result<Sentry> {
        Ok(Sentry {
            list: List::default(),
            survey_due: None,
            ledger_closed: false,
            moved: Vec::new(),
            watcher: Watcher::new()?,
            manager: None,
            folders: BTreeMap::new(),
            watch_fault: None,
            suspects: BTreeMap::new(),
            unclosed: BTreeSet::new(),
            edits: BTreeMap::new(),
            fights: Fights::default(),
        })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.watcher.descriptor()].into_iter().chain(self.manager.as_ref().map(Manager::descriptor))
    }

    pub fn survey_by(&mut self, time: Instant) {
        bring_forward(&mut self.survey_due, time);
    }

    fn arm(&mut self) {
        self.folders = self.list.folders();
        self.watch_fault = self.watcher.arm(&self.folders).err();
    }

    /// Arms first, so that no change falls between the two.
    pub fn rescan(&mut self, now: Instant) {
        self.arm();
        self.suspects = self.list.starting_with(ResourceKind::File, "").map(|place| (place, now)).collect();
    }

    /// Gives what was left another try.
    pub fn reopen(&mut self, now: Instant) {
        let left = self.edits.values_mut().filter(|edit| matches!(edit.course, Course::Left(_)));
        left.for_each(|edit| edit.course = Course::Open(now));
    }

    /// The repository has spoken anew, so whoever fought over the old content may have stopped.
    pub fn make_peace(&mut self, now: Instant) {
        self.fights = Fights::default();
        let contested = self.edits.values_mut().filter(|edit| edit.course == Course::Contested);
        contested.for_each(|edit| edit.course = Course::Open(now));
    }

    pub fn hear(&mut self, now: Instant) {
        self.hear_of_files(now);
        let mut is_suspect = false;
        let hear = |name: &str| is_suspect |= self.list.position(ResourceKind::Unit, name).is_some();
        if self.manager.as_mut().is_some_and(|manager| !manager.read(hear)) {
            // As when systemd is upgraded. The survey connects again.
            self.manager = None;
            self.survey_by(now + RECONNECT);
        }
        if is_suspect {
            self.survey_by(now + UNIT_QUIET);
        }
    }

    fn hear_of_files(&mut self, now: Instant) {
        let Sentry { list, watcher, folders, suspects, unclosed, edits, survey_due, ledger_closed, .. } =
            self;
        let (mut is_lost, mut must_arm, mut path) = (false, false, String::new());
        watcher.read(|notice| {
            let Notice::Entry { folder, name, how } = notice else { return is_lost = true };
            *ledger_closed |= folder == list.ledger_folder && name == "lock";
            path.clear();
            path.extend([folder.trim_end_matches('/'), "/", name]);
            let is_whole = how.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::MOVED_TO | ReadFlags::ATTRIB);
            let (file, lines) = (list.position(ResourceKind::File, &path), list.lines_of(&path));
            for place in file.into_iter().chain(lines.clone()) {
                let edit = edits.get_mut(&list.entries[place].resource);
                let due = now
                    + if is_whole {
                        Duration::ZERO
                    } else if edit.is_some() {
                        KNOWN_EDIT
                    } else {
                        MID_WRITE
                    };
                if let Some(Edit { course: Course::Open(ready), .. }) = edit {
                    *ready = now + QUIET;
                }
                match file == Some(place) {
                    true => _ = suspects.entry(place).and_modify(|old| *old = due.min(*old)).or_insert(due),
                    false => bring_forward(survey_due, due),
                }
            }
            if how.contains(ReadFlags::MODIFY) && (file.is_some() || !lines.is_empty()) {
                unclosed.insert(path.clone());
            } else if !how.contains(ReadFlags::ATTRIB) {
                unclosed.remove(&path);
            }
            if list.tells_of_unit(folder, name) {
                bring_forward(survey_due, now + UNIT_QUIET);
            }
            if !how.contains(ReadFlags::ATTRIB) && (folders.contains_key(&path) || is_of_links(&path)) {
                must_arm = true;
                let within = list.starting_with(ResourceKind::File, &format!("{path}/"));
                suspects.extend(within.map(|place| (place, now + MID_WRITE)));
                bring_forward(survey_due, now + UNIT_QUIET);
            }
        });
        if is_lost {
            self.unclosed.clear();
            self.rescan(now);
            self.survey_by(now);
        } else if must_arm {
            self.arm();
        }
    }

    pub fn has_suspects(&self, now: Instant) -> bool {
        self.suspects.values().any(|due| *due <= now)
    }

    /// Compares the suspects that are due. `may_judge` is asked afterwards, so that a run which has begun
    /// meanwhile is not missed. Says whether it let them be judged.
    pub fn judge(&mut self, now: Instant, may_judge: impl FnOnce(&List) -> bool) -> bool {
        let is_free = |place: &usize| {
            self.edits
                .get(&self.list.entries[*place].resource)
                .is_none_or(|edit| edit.course != Course::Repairing)
        };
        let due = self
            .suspects
            .iter()
            .filter(|(place, due)| **due <= now && is_free(place))
            .map(|(place, _)| *place);
        let compare = |place: usize| {
            let Entry { resource, expected, .. } = &self.list.entries[place];
            (place, Deviation::of_file(Path::new(&resource.name), expected, &self.list.key))
        };
        let found: Vec<_> = due.map(compare).collect();
        if !may_judge(&self.list) {
            return false;
        }
        for (place, deviation) in found {
            self.suspects.remove(&place);
            self.note(place, deviation, now);
        }
        true
    }

    fn note(&mut self, place: usize, deviation: Option<Deviation>, now: Instant) {
        let Entry { resource, is_covered, .. } = &self.list.entries[place];
        let known = self.edits.get(resource);
        if known.map(|edit| &edit.deviation) == deviation.as_ref()
            || known.is_some_and(|edit| edit.course == Course::Repairing)
        {
            return;
        }
        self.moved.push(resource.clone());
        let Some(deviation) = deviation else { return drop(self.edits.remove(resource)) };
        // Only the ledger knows whether a package shipped it. A repair asks it anyway.
        if known.is_none() && !is_covered && resource.kind == ResourceKind::File {
            bring_forward(&mut self.survey_due, now + KNOWN_EDIT);
        }
        let is_contested = known.is_some_and(|edit| edit.course == Course::Contested);
        let course = if is_contested { Course::Contested } else { Course::Open(now + QUIET) };
        self.edits.insert(resource.clone(), Edit { deviation, course });
    }

    /// Takes over what the ledger says now.
    pub fn adopt(
        &mut self,
        Tended { key, stamp, digest, entries, .. }: Tended,
        ledger_folder: &str,
        now: Instant,
    ) {
        (self.list.key, self.list.stamp, self.list.digest) = (key, stamp, digest);
        if let Some(entries) = entries {
            ledger_folder.clone_into(&mut self.list.ledger_folder);
            self.list.entries = entries;
            let gone = self.edits.extract_if(.., |resource, _| self.list.entry(resource).is_none());
            self.moved.extend(gone.map(|(resource, _)| resource));
            self.rescan(now);
            self.reopen(now);
        }
        let has_units = !self.list.starting_with(ResourceKind::Unit, "").is_empty();
        self.manager = has_units.then(|| self.manager.take().or_else(|| Manager::connect().ok())).flatten();
        for place in self.list.starting_with(ResourceKind::File, "").end..self.list.entries.len() {
            self.note(place, Deviation::as_listed(&self.list.entries[place]), now);
        }
    }

    fn candidates(&self, clock: Time) -> impl Iterator<Item = (&Entry, &Edit, Instant)> {
        self.edits.iter().filter_map(move |(resource, edit)| {
            let Course::Open(ready) = edit.course else { return None };
            let entry = self.list.entry(resource)?;
            (entry.is_covered && entry.held_until.is_none_or(|until| until <= clock))
                .then_some((entry, edit, ready))
        })
    }

    pub fn has_repairs(&self, now: Instant) -> bool {
        self.candidates(crate::now()).any(|(.., ready)| ready <= now)
    }

    /// Those that are due and that `wanted` passes. They count as being repaired until [`Sentry::conclude`].
    pub fn take_repairs(&mut self, now: Instant, wanted: impl Fn(&Entry) -> bool) -> Vec<Resource> {
        self.fights.forget_old(crate::now());
        let is_written = |path: String| {
            is_open_for_writing(Path::new(&path)).unwrap_or_else(|| self.unclosed.contains(&path))
        };
        let course = |(entry, edit, _): (&Entry, &Edit, Instant)| {
            let course = match () {
                () if entry.resource.path().is_some_and(is_written) => Course::Open(now + WRITER_POLL),
                () if self.fights.is_lost(&entry.resource, edit.deviation.signature) => Course::Contested,
                () => Course::Repairing,
            };
            (entry.resource.clone(), course)
        };
        let due = self.candidates(crate::now()).filter(|(entry, _, ready)| *ready <= now && wanted(entry));
        let mut taken = Vec::new();
        for (resource, course) in due.map(course).collect::<Vec<_>>() {
            match course {
                Course::Repairing => taken.push(resource.clone()),
                Course::Contested => self.moved.push(resource.clone()),
                _ => {}
            }
            self.edits.entry(resource).and_modify(|edit| edit.course = course);
        }
        taken
    }

    pub fn conclude(&mut self, repairs: &Repairs, now: Instant) {
        for (resource, result) in &repairs.results {
            let Some(edit) = self.edits.get_mut(resource) else { continue };
            self.moved.push(resource.clone());
            match result {
                Ok(Repaired::Now) => {
                    self.fights.note(resource, edit.deviation.signature, crate::now());
                    self.edits.remove(resource);
                }
                // Unless the next comparison clears it, asking again at once would change nothing.
                Ok(Repaired::Already) => edit.course = Course::Open(now + WRITER_POLL),
                Err(why) => edit.course = Course::Left(why.clone()),
            }
            self.suspects
                .extend(self.list.position(ResourceKind::File, &resource.name).map(|place| (place, now)));
        }
        let waited = self.edits.values_mut().filter(|edit| edit.course == Course::Repairing);
        waited.for_each(|edit| edit.course = Course::Open(now + KNOWN_EDIT));
    }

    /// For a child that failed as a whole.
    pub fn give_up(&mut self, why: &str) {
        for (resource, edit) in self.edits.iter_mut().filter(|(_, edit)| edit.course == Course::Repairing) {
            edit.course = Course::Left(why.to_owned());
            self.moved.push(resource.clone());
        }
    }

    /// When something is next due, after `now`.
    pub fn next_wake(&self, now: Instant) -> Option<Instant> {
        let clock = crate::now();
        let ends = self.edits.keys().filter_map(|resource| self.list.entry(resource)?.held_until);
        let ends = ends
            .filter(|until| *until > clock)
            .map(|until| now + Duration::from_secs((until - clock).cast_unsigned()));
        let repairs = self.candidates(clock).map(|(.., ready)| ready);
        self.suspects
            .values()
            .copied()
            .chain(self.survey_due)
            .chain(repairs)
            .chain(ends)
            .filter(|due| *due > now)
            .min()
    }

    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty()
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let clock = crate::now();
        let edits = self
            .edits
            .iter()
            .filter_map(move |(resource, edit)| Some(describe(self.list.entry(resource)?, edit, clock)));
        edits.chain(self.watch_fault.iter().map(|why| Finding::unknown("unwatched", why)))
    }
}

fn describe(entry: &Entry, Edit { deviation, course }: &Edit, clock: Time) -> Finding {
    let (reason, what) = match deviation.is_deleted {
        true => ("deleted", "It was deleted on the host.".to_owned()),
        false => ("host-moved", format!("It was changed on the host: {}.", deviation.properties)),
    };
    let finding = match course {
        _ if entry.held_until.is_some_and(|until| until > clock) => {
            Finding::new("held", "differs", Verdict::Agrees, format!("{what} It is held."))
        }
        Course::Contested => {
            let detail = "Something else keeps changing it back, so the agent has stopped repairing it.";
            Finding::new("two-owners", "changed-back", Verdict::Drift, detail)
        }
        Course::Left(why) => {
            Finding::new("edited", reason, Verdict::Drift, format!("{what} It was not repaired: {why}."))
        }
        _ => Finding::new("edited", reason, Verdict::Drift, what),
    };
    Finding { resource: Some(entry.resource.to_string()), source: Some(entry.source.to_string()), ..finding }
}
