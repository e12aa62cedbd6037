//! What `undo` and `prune` share: the ledger's own writes, journaled like any run's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use aplomb_modules::change::file::FileAction;
use aplomb_modules::change::unit::{Manager, Systemd, UnitAction, UnitChange};
use aplomb_modules::host::units::{Scope, full_name};
use aplomb_modules::{Change, Host, warden};
use aplomb_protocol::ledger::{Author, Handled, Owed, Owner, Ticket};
use aplomb_protocol::{Resource, State};

use crate::actor::Actor;
use crate::book::{Draft, Page, has};
use crate::conclude::Ending;
use crate::{Ledger, Result, why};

/// The changes to one resource.
#[derive(Default)]
pub struct Remedy {
    pub changes: Vec<Change>,
    /// With whose rights they are made.
    pub writer: Option<u32>,
    pub notifies: Vec<Owed>,
    /// The pages that hold once it is done.
    pub afterwards: Vec<(Resource, Option<Page>)>,
}

#[derive(Default)]
pub struct OwnRun {
    pub dry_run: bool,
    pub handled: Vec<Handled>,
    /// So that a dry run knows which folders would be empty.
    pub removed: HashSet<PathBuf>,
    needs_reload: bool,
    /// Those whose files have gone since the last reload.
    removed_units: Vec<String>,
}

impl OwnRun {
    pub fn new(dry_run: bool) -> OwnRun {
        OwnRun { dry_run, ..OwnRun::default() }
    }

    pub fn report(&mut self, what: impl ToString, result: Result<impl Into<String>>) {
        self.handled.push(Handled { what: what.to_string(), result: result.map(Into::into) });
    }

    pub fn require_empty(&self, folder: &Path, host: &mut Host) -> Result<()> {
        let names = host.list(folder).map_err(why)?;
        match names.iter().find(|name| !self.removed.contains(&folder.join(name))) {
            Some(name) => Err(format!("it still holds {}", name.display())),
            None => Ok(()),
        }
    }

    /// Has systemd read its files again, if any have moved.
    pub fn reload(&mut self, host: &mut Host) {
        if std::mem::take(&mut self.needs_reload)
            && host.service_manager() == "systemd"
            && let Err(failure) = Change::from(UnitChange::ReloadManager(Scope::System)).apply(host)
        {
            self.report("daemon-reload", Err::<String, _>(failure.message));
        }
        for name in std::mem::take(&mut self.removed_units) {
            // Another file may still define it, and then its failure stands.
            let is_template = name.contains("@.");
            if is_template || host.unit(Scope::System, &name).is_ok_and(|unit| unit.load_state == "not-found")
            {
                host.reset_failed(&name.replace("@.", "@*."));
            }
        }
    }
}

impl Ledger {
    pub(crate) fn carry_out(&mut self, remedy: Remedy, run: &mut OwnRun, host: &mut Host) -> Result<()> {
        self.carry_out_if(|_| Ok(()), remedy, run, host)
    }

    /// `last_look` can still refuse, once the old content is kept.
    pub(crate) fn carry_out_if(
        &mut self,
        last_look: impl FnOnce(&Ledger) -> Result<()>,
        mut remedy: Remedy,
        run: &mut OwnRun,
        host: &mut Host,
    ) -> Result<()> {
        // Recorded paths hold no links, and root's files may be in a folder where a user can plant one.
        for change in &mut remedy.changes {
            if let Change::File(file) = change {
                file.pinned = remedy.writer.is_none();
            }
        }
        let proposal = warden::propose(&remedy.changes, &[], host).map_err(why)?;
        if let Some((_, hold)) = self.held_steps(&proposal).first() {
            return Err(format!("{} holds it: {}", hold.by, hold.reason));
        }
        if run.dry_run {
            return Ok(());
        }
        if remedy.changes.is_empty() {
            let mut draft = Draft::default();
            remedy
                .afterwards
                .into_iter()
                .for_each(|(resource, page)| *draft.page(&self.book, &resource) = page);
            return self.write(draft.events(&self.book));
        }
        let ticket = Ticket {
            owner: Owner { project: self.run.project.clone(), ..Owner::default() },
            author: Author { task: self.run.command.clone(), ..Author::default() },
            notifies: remedy.notifies,
            overwrite: true,
            ..Ticket::default()
        };
        self.intend(&ticket, remedy.writer, &proposal, remedy.afterwards, host)
            .map_err(|refusal| refusal.to_string())?;
        if let Err(objection) = last_look(self) {
            self.conclude_pending(Ending::Refused, host)?;
            return Err(objection);
        }
        let apply =
            |host: &mut Host| remedy.changes.iter().try_for_each(|change| change.apply(host).map(drop));
        let result = Actor::of(remedy.writer, host).act(|| apply(host).map_err(why));
        run.needs_reload |= remedy.changes.iter().any(concerns_systemd);
        run.removed_units.extend(remedy.changes.iter().filter(|_| result.is_ok()).filter_map(removed_unit));
        self.conclude_pending(if result.is_ok() { Ending::Done } else { Ending::Failed }, host)?;
        result
    }
}

fn concerns_systemd(change: &Change) -> bool {
    const FOLDERS: [&str; 5] = ["/etc", "/run", "/lib", "/usr/lib", "/usr/local/lib"];
    match change {
        Change::File(file) => {
            FOLDERS.iter().any(|folder| file.path.starts_with(Path::new(folder).join("systemd/system")))
        }
        Change::Unit(unit) => matches!(**unit, UnitChange::Act { action: UnitAction::Disable, .. }),
        _ => false,
    }
}

fn removed_unit(change: &Change) -> Option<String> {
    let Change::File(file) = change else { return None };
    let name = file.path.file_name()?.to_str()?;
    let is_unit =
        concerns_systemd(change) && file.path.parent()?.ends_with("system") && full_name(name) == name;
    (is_unit && file.action == FileAction::Remove).then(|| name.to_owned())
}

/// What makes a unit stop, or else what lets it run, as far as it takes `live` to `wanted`.
pub fn unit_changes(unit: &Resource, live: &State, wanted: &State, turning_off: bool) -> Vec<Change> {
    use UnitAction::{Disable, Enable, Mask, Start, Stop, Unmask};
    let steps = match turning_off {
        true => [("state", "stopped", Stop), ("enabled", "false", Disable), ("masked", "true", Mask)],
        false => [("masked", "false", Unmask), ("enabled", "true", Enable), ("state", "started", Start)],
    };
    let due = steps
        .into_iter()
        .filter(|(property, value, _)| has(wanted, property, value) && !has(live, property, value));
    let manager = Manager::Systemd(Systemd { scope: Scope::System, force: false, no_block: false });
    let change = |(_, _, action)| {
        let was = matches!(action, Stop | Disable | Unmask);
        UnitChange::Act { manager: manager.clone(), name: unit.name.clone(), action, was }.into()
    };
    due.map(change).collect()
}
