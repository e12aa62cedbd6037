//! Putting a snapshot back.

use std::path::{Path, PathBuf};

use aplomb_template::{Error, Result};

use super::{Kept, Snapshot, State};
use crate::Instance;
use crate::process::Purpose;
use crate::stored::cannot;
use crate::tofu::Tofu;

#[derive(Clone, Copy)]
pub struct Consent {
    pub older: bool,
    pub other_lineage: bool,
}

pub struct Restored {
    pub from: PathBuf,
    pub snapshot: Snapshot,
    /// Else the state was that already.
    pub is_changed: bool,
    /// Where the state that it replaced is now.
    pub replaced: Option<PathBuf>,
    pub kept: Vec<Kept>,
}

impl Instance {
    /// Without a `file`, the latest.
    pub fn restore(&self, file: Option<&Path>, consent: Consent) -> Result<Restored> {
        let none = || {
            Error::invalid(format!(
                "`{}` has no snapshot in {}",
                self.name(),
                self.snapshot_folder().display()
            ))
        };
        let from =
            file.map_or_else(|| self.snapshot_files()?.pop().ok_or_else(none), |file| Ok(file.to_owned()))?;
        let snapshot = Snapshot::read(&from)?;
        let wanted = snapshot.open(&self.shared).map_err(|error| error.context(from.display()))?;
        let tofu = Tofu::new(self, Purpose::Apply, &self.own_inputs()?)?;
        let mut restored = Restored { from, snapshot, is_changed: false, replaced: None, kept: Vec::new() };
        let current = match self.state_anew(Purpose::Apply) {
            Ok(current) => current,
            Err(error) => {
                restored.replaced = Some(self.set_unreadable_state_aside(error, consent)?);
                None
            }
        };
        if current.as_ref().is_some_and(|current| current.text == wanted.text) {
            return Ok(restored);
        }
        let is_own = restored.snapshot.stack == self.name();
        let is_forced = must_force(current.as_deref(), &wanted, is_own, consent)?;
        if let Some(current) = current.filter(|current| !current.is_blank()) {
            let kept = self.keep_snapshot(&current)?;
            restored.replaced = Some(kept.file.clone());
            restored.kept.push(kept);
        }
        tofu.push(&wanted.text, is_forced)?;
        let now = self.state_anew(Purpose::Apply)?.filter(|now| now.objects.len() == wanted.objects.len());
        let now = now.ok_or_else(|| Error::invalid("the backend does not give the restored state back"))?;
        restored.kept.push(self.keep_snapshot(&now)?);
        Ok(Restored { is_changed: true, ..restored })
    }

    /// The programs replace no state that they cannot read.
    fn set_unreadable_state_aside(&self, error: Error, consent: Consent) -> Result<PathBuf> {
        let Some(file) = self.state_file()? else { return Err(error) };
        if !consent.other_lineage {
            return Err(error.with_hint("its lineage cannot be checked; --allow-other-lineage sets it aside"));
        }
        let aside = file.with_added_extension(format!("unreadable-{}", jiff::Timestamp::now().as_second()));
        std::fs::rename(&file, &aside).map_err(cannot("move", &file)).map(|()| aside)
    }
}

/// Whether the program's own check of lineage and serial must be lifted. An error where that has no consent.
fn must_force(current: Option<&State>, wanted: &State, is_own: bool, consent: Consent) -> Result<bool> {
    let allowed = |is_allowed: bool, flag: &str, why: String| {
        let error = || Error::invalid(why).with_hint(format!("{flag} restores it all the same"));
        is_allowed.then_some(true).ok_or_else(error)
    };
    let foreign = |why| allowed(consent.other_lineage, "--allow-other-lineage", why);
    match current {
        Some(current) if current.lineage == wanted.lineage && current.serial >= wanted.serial => {
            let (own, other) = (current.serial, wanted.serial);
            let why = format!(
                "the state has serial {own} and the snapshot {other}, so what was applied since would be forgotten"
            );
            allowed(consent.older, "--allow-older", why)
        }
        Some(current) if current.lineage == wanted.lineage => Ok(false),
        Some(current) if !current.is_blank() => foreign(format!(
            "the state has the lineage {}, and the snapshot {}",
            current.lineage, wanted.lineage
        )),
        _ if is_own => Ok(current.is_some()),
        _ => foreign("the snapshot is of another stack".to_owned()),
    }
}
