//! What a host remembers of the runs that changed it. `docs/ledger.md` describes the files and the rules.
//!
//! One [`Ledger`] belongs to one session. The sessions of a run share the files, and take turns at them.

mod actor;
mod admission;
mod book;
mod commit;
mod conclude;
mod edited;
mod format;
mod guard;
mod history;
mod image;
mod intent;
mod journal;
mod lasting;
mod lock;
mod own_run;
mod packaged;
mod prune;
mod rename;
mod repair;
mod shelf;
mod steward;
mod survey;
mod switch;
#[cfg(test)]
mod tests;
mod undo;
mod watch;
mod witness;
mod writers;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_modules::host::files::folder_of;
use aplomb_modules::{Failure, Host};
use aplomb_protocol::approval::{Attempt, Pass};
use aplomb_protocol::consult::{Consultation, Ruling};
use aplomb_protocol::ledger::{
    Answer, Call, Handled, Hold, Key, Open, Opened, Owed, Owner, RunInfo, Ticket, Time,
};
use aplomb_protocol::switch::Status;
use aplomb_protocol::{Claim, Resource, ResourceKind};
use rustix::time::{ClockId, clock_gettime};

pub use crate::admission::{NO_APPROVAL, unapproved};
use crate::book::{Book, Draft, Event, Moment};
use crate::conclude::Ending;
use crate::intent::Pending;
use crate::journal::{Journal, damaged};
use crate::lock::Lock;
pub use crate::lock::holder as lock_holder;
use crate::packaged::Packaged;
pub use crate::repair::{AS_RECORDED, BEING_WRITTEN, REPAIR, Sighting};
use crate::shelf::Shelf;
pub use crate::switch::Switch;
pub use crate::writers::{Glimpse, is_open_for_writing, open_plain};

/// An error is a sentence for the user.
pub type Result<T> = std::result::Result<T, String>;

const SECOND: Moment = 1_000_000_000;
const JOURNAL: &str = "journal";

pub struct Ledger {
    folder: PathBuf,
    run: RunInfo,
    /// Only a writer has it.
    lock: Option<Lock>,
    journal: Journal,
    book: Book,
    shelf: Shelf,
    packaged: Packaged,
    /// The hand edits that were there when the session began.
    found_edited: Vec<Resource>,
    /// Those that this session's secret requests have claimed.
    secret_files: BTreeSet<Resource>,
    pending: Option<Pending>,
    /// This session has journaled something that a power cut could lose.
    is_unsealed: bool,
    /// The rollout's record, and what it last said of this session's run.
    rollout: Journal,
    switch: Option<Status>,
    pass: Pass,
    /// Whether the pass was accepted, once a host that demands approvals has looked at it.
    admitted: Option<Result<()>>,
}

impl Ledger {
    pub fn open(open: &Open, host: &mut Host) -> Result<(Ledger, Opened)> {
        let folder = folder_for(open, host)?;
        let lock = open.write_within.map(|seconds| {
            make_folder(&folder)?;
            Lock::take(&folder, &open.run, Duration::from_secs(seconds.into()), host)
        });
        let mut ledger = Ledger {
            run: open.run.clone(),
            journal: Journal::at(folder.join(JOURNAL), lock.is_some()),
            lock: lock.transpose()?,
            book: Book::default(),
            shelf: Shelf::new(&folder, Key::default()),
            packaged: Packaged::under("/var/lib"),
            found_edited: Vec::new(),
            secret_files: BTreeSet::new(),
            pending: None,
            is_unsealed: false,
            rollout: Journal::at(folder.join(switch::RECORD), false),
            switch: None,
            pass: open.pass.clone(),
            admitted: None,
            folder,
        };
        let busy_with = if ledger.lock.is_none() { lock::holder(&ledger.folder)? } else { None };
        ledger.in_turn(
            host,
            |ledger, host| if ledger.lock.is_some() { ledger.take_over(host) } else { Ok(()) },
        )?;
        let opened = Opened {
            watched: ledger.watch(&open.watch, host),
            busy_with,
            demands_approval: aplomb_modules::warden::demands_approval(),
            ..ledger.overview(host)
        };
        ledger.found_edited = opened.edited.iter().map(|edited| edited.resource.clone()).collect();
        Ok((ledger, opened))
    }

    /// Any call but [`Call::Open`] and [`Call::Switch`].
    pub fn answer(&mut self, call: &Call, host: &mut Host) -> Result<Answer> {
        let only_reads = matches!(
            call,
            Call::Records
                | Call::Survey { .. }
                | Call::Witness(_)
                | Call::Appoint(_)
                | Call::Log(_)
                | Call::TryPass
                | Call::Prune { dry_run: true, .. }
                | Call::Undo { dry_run: true, .. }
        );
        if !only_reads {
            self.lock()?;
        }
        if !only_reads && matches!(call, Call::Prune { .. } | Call::Undo { .. }) {
            self.permit(&Attempt { is_opaque: true, ..Attempt::default() })?;
        }
        self.packaged.forget();
        self.in_turn(host, |ledger, host| {
            if matches!(call, Call::Commit(_) | Call::Owe { .. }) {
                ledger.heed_switch()?;
            }
            ledger.dispatch(call, host)
        })
    }

    /// Guards and journals a write. `writer` is the user of a worker that is not to be trusted with this one's rights.
    pub fn consult(
        &mut self,
        ticket: &Ticket,
        writer: Option<u32>,
        consultation: &Consultation,
        host: &mut Host,
    ) -> Ruling {
        if !matches!(consultation, Consultation::Ask(_)) {
            self.lock()?;
        }
        self.in_turn(host, |ledger, host| match consultation {
            Consultation::Ask(attempt) => ledger.permit(attempt).map(|()| Ok(Vec::new())),
            Consultation::Before(proposal) => {
                let is_armed = ledger.heed_switch()?;
                let proposal = rename::proposal(&ledger.book.key, proposal);
                let ruling = ledger.intend(ticket, writer, &proposal, Vec::new(), host);
                // The switch must find the intent even if the write brings the machine down.
                if is_armed {
                    ledger.journal.sync()?;
                }
                Ok(ruling)
            }
            Consultation::After { failed } => {
                let ending = if *failed { Ending::Failed } else { Ending::Done };
                ledger.conclude_pending(ending, host).map(|()| Ok(Vec::new()))
            }
        })?
    }

    /// These are the claims of a request that holds a secret.
    pub fn note_secrets(&mut self, claims: &[Claim]) {
        self.secret_files.extend(claims.iter().map(|claim| claim.resource.whole()));
    }

    fn dispatch(&mut self, call: &Call, host: &mut Host) -> Result<Answer> {
        Ok(match call {
            Call::Open(_) | Call::Consult { .. } | Call::Switch(_) => {
                return Err("The ledger got a call out of turn.".to_owned());
            }
            Call::Records => {
                Answer::Records(self.book.pages.values().map(|page| page.record.clone()).collect())
            }
            Call::Survey { also } => Answer::Surveyed(self.survey(also, host)),
            Call::Witness(all) => Answer::Witnessed(
                all.iter().map(|accepted| self.witness(accepted, host)).collect::<Result<_>>()?,
            ),
            Call::Log(only) => {
                let only = only.as_ref().map(|resource| self.known_as(resource, host));
                Answer::Log(self.log(only.as_ref(), host)?)
            }
            Call::TryPass => self.try_pass().map(|()| Answer::Done)?,
            Call::Appoint(steward) => self.appoint(steward).map(|()| Answer::Done)?,
            Call::Repair { state_file, resources } => {
                Answer::Handled(self.repair(state_file, resources, host)?)
            }
            Call::Owe { owner, owed } => self.owe(owner, owed).map(|()| Answer::Done)?,
            Call::Commit(entries) => self.commit(entries, host).map(|()| Answer::Done)?,
            Call::Hold(hold) => {
                let hold = Hold { resource: self.known_as(&hold.resource, host), ..hold.clone() };
                self.write_durably(vec![Event::Hold(hold)]).map(|()| Answer::Done)?
            }
            Call::Release(resource) => Answer::Handled(vec![self.release(self.known_as(resource, host))?]),
            Call::Forget(resources) => Answer::Handled(self.forget(resources, host)?),
            Call::Prune { resources, dry_run } => Answer::Handled(self.prune(resources, *dry_run, host)?),
            Call::Undo { run, dry_run } => Answer::Handled(self.undo(run, *dry_run, host)?),
        })
    }

    /// Makes a new ledger, or finishes what the last writer left.
    fn take_over(&mut self, host: &mut Host) -> Result<()> {
        if !self.journal.exists() {
            getrandom::fill(&mut self.book.key.0).map_err(cannot("make a key for", &self.folder))?;
            self.shelf = Shelf::new(&self.folder, self.book.key);
            return self.journal.replace(&self.book.events(now()));
        }
        match &self.book.open {
            Some(open) if open.run.id == self.run.id => Ok(()),
            Some(_) => self.finish(false, host),
            None => self.close(true, host),
        }
    }

    fn owe(&mut self, owner: &Owner, owed: &[Owed]) -> Result<()> {
        let owed: BTreeSet<&Owed> = owed.iter().collect();
        let paid = self.book.owed.iter().filter(|old| old.owner == *owner && !owed.contains(old));
        let new = owed.iter().filter(|new| !self.book.owed.contains(new));
        let events = paid
            .map(|old| Event::Pay(old.clone().into()))
            .chain(new.map(|new| Event::Owe((*new).clone().into())));
        self.write(events.collect())
    }

    fn release(&mut self, resource: Resource) -> Result<Handled> {
        let what = resource.to_string();
        if !self.book.holds_at(now()).any(|hold| hold.resource == resource) {
            return Ok(Handled { what, result: Err("it is not held".to_owned()) });
        }
        self.write_durably(vec![Event::Release(resource)])?;
        Ok(Handled { what, result: Ok("released".to_owned()) })
    }

    fn forget(&mut self, resources: &[Resource], host: &mut Host) -> Result<Vec<Handled>> {
        let mut draft = Draft::default();
        let forget = |resource: &Resource| {
            let resource = self.known_as(resource, host);
            let tenures = draft.page(&self.book, &resource).as_mut().map(|page| &mut page.record.tenures);
            let is_own =
                |tenure: &mut aplomb_protocol::ledger::Tenure| tenure.owner.project == self.run.project;
            let result = match tenures.map(|tenures| tenures.extract_if(.., is_own).count()) {
                None => Err("it has no record".to_owned()),
                Some(0) => Err("only other projects have a record of it".to_owned()),
                Some(_) => Ok("forgotten".to_owned()),
            };
            Handled { what: resource.to_string(), result }
        };
        let handled = resources.iter().map(forget).collect();
        self.write_durably(draft.events(&self.book))?;
        Ok(handled)
    }

    /// The name that claims give to a resource that a person named.
    fn known_as(&self, resource: &Resource, host: &mut Host) -> Resource {
        let is_known = self.book.pages.contains_key(resource) || self.book.holds.contains_key(resource);
        let real = (resource.kind == ResourceKind::File && !is_known)
            .then(|| host.file_resource(Path::new(&resource.name)));
        let mut known = real.and_then(|real| real.ok()).unwrap_or_else(|| resource.clone());
        self.book.key.rename(&mut known);
        known
    }

    fn lock(&self) -> Result<&Lock> {
        self.lock
            .as_ref()
            .ok_or_else(|| format!("The ledger in {} is open for reading only.", self.folder.display()))
    }

    /// Does `work` on the ledger as the run's other sessions have left it, while none of them can write.
    fn in_turn<T>(
        &mut self,
        host: &mut Host,
        work: impl FnOnce(&mut Ledger, &mut Host) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.lock.as_ref().map(|lock| lock.turn(host)).transpose()?;
        let news = self.journal.read::<Vec<Event>>()?;
        if news.afresh {
            self.book = Book::default();
        }
        news.frames.into_iter().flatten().for_each(|event| self.book.apply(event));
        if news.afresh {
            self.shelf = Shelf::new(&self.folder, self.book.key);
        }
        let has_remains = || [shelf::APPLIED, shelf::RUNS].iter().any(|name| self.folder.join(name).exists());
        if !self.journal.exists() && has_remains() {
            return Err(damaged(&self.folder.join(JOURNAL), "is missing"));
        }
        work(self, host)
    }

    /// All of the events or none.
    fn write(&mut self, events: Vec<Event>) -> Result<()> {
        if !events.is_empty() {
            self.journal.append(&events)?;
            self.is_unsealed = true;
        }
        if events.iter().any(|event| matches!(event, Event::Task(task) if task.runs_programs)) {
            self.packaged.forget();
        }
        events.into_iter().for_each(|event| self.book.apply(event));
        Ok(())
    }

    fn write_durably(&mut self, events: Vec<Event>) -> Result<()> {
        self.write(events)?;
        self.seal()
    }
}

fn folder_for(open: &Open, host: &mut Host) -> Result<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    let folder = match &open.folder {
        Some(folder) => host.expand_path(folder),
        None if uid == 0 => "/var/lib/aplomb".into(),
        None => {
            let state =
                host.variable("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
            let folder = state.unwrap_or_else(|| host.expand_path("~/.local/state")).join("aplomb");
            if can_hold_ledger(&folder) { folder } else { homeless_folder(uid)? }
        }
    };
    if !folder.is_absolute() {
        return Err(format!("The ledger's folder must be an absolute path, and is {}.", folder.display()));
    }
    match fs::metadata(&folder) {
        Ok(found) if found.uid() != uid => Err(format!(
            "The ledger's folder {} belongs to another user. Run as that user, or set `aplomb_state_dir`.",
            folder.display()
        )),
        _ => Ok(folder),
    }
}

/// One that is there counts even if it has become read-only: starting afresh elsewhere would forget it.
fn can_hold_ledger(folder: &Path) -> bool {
    let nearest = folder.ancestors().find(|above| above.exists()).filter(|_| folder.is_absolute());
    nearest.is_some_and(|nearest| {
        nearest == folder
            || (nearest.is_dir() && rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok())
    })
}

/// For a user whose home is missing or read-only.
fn homeless_folder(uid: u32) -> Result<PathBuf> {
    let folder = PathBuf::from(format!("/var/tmp/aplomb-state-{uid}"));
    if folder.is_symlink() {
        return Err(format!(
            "The ledger's folder {} is a link. Remove it, or set `aplomb_state_dir`.",
            folder.display()
        ));
    }
    Ok(folder)
}

/// Closes a folder that was made for the ledger, and refuses one that has another use.
fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder_of(folder))
        .and_then(|()| aplomb_pytext::whole::make_private_folder(folder))
        .map_err(cannot("create", folder))?;
    if fs::metadata(folder).map_err(cannot("read", folder))?.mode() & 0o077 == 0 {
        return Ok(());
    }
    let is_empty = folder
        .read_dir()
        .map_err(cannot("read", folder))?
        .flatten()
        .all(|entry| entry.file_name() == "lost+found");
    if !is_empty && !folder.join("lock").exists() {
        return Err(format!(
            "The ledger needs a folder of its own, and {} holds other files.",
            folder.display()
        ));
    }
    fs::set_permissions(folder, Permissions::from_mode(0o700)).map_err(cannot("close", folder))
}

fn cannot<E: Display>(action: &str, path: impl AsRef<Path>) -> impl FnOnce(E) -> String {
    move |error| format!("The ledger cannot {action} {}: {error}", path.as_ref().display())
}

fn why(failure: impl Into<Failure>) -> String {
    failure.into().message
}

fn read_clock(clock: ClockId) -> Moment {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND + time.tv_nsec
}

fn moment() -> Moment {
    read_clock(ClockId::Realtime)
}

/// By the coarser clock that the kernel stamps files from, so that no later change has an earlier time.
fn moment_of_files() -> Moment {
    read_clock(ClockId::RealtimeCoarse)
}

fn now() -> Time {
    moment() / SECOND
}
