//! Notes of the runs that were let in. They are apart from the journal, because `aplomb run` and hooks hold no lock.

use std::fs::{self, File};
use std::path::Path;

use aplomb_protocol::Digest;
use aplomb_protocol::ledger::{RunInfo, Time};
use aplomb_pytext::whole::make_private_folder;

use crate::journal::Journal;
use crate::{Ledger, Result, cannot, make_folder, now};

const PASSES: &str = "passes";

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub run: RunInfo,
    /// For `aplomb log`.
    pub grounds: String,
    pub broke_glass: bool,
    /// The root of the approved plan's allowances.
    pub root: String,
    /// A digest of each approval that the run has used.
    pub spent: Vec<String>,
    pub kept_until: Time,
}

/// One that is damaged is an error, since it may be all that keeps an approval from being used again.
fn read(folder: &Path) -> Result<Vec<(std::path::PathBuf, Admission)>> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(cannot("read", folder))?,
    };
    let mut notes = Vec::new();
    for path in entries.flatten().map(|entry| entry.path()).filter(|path| path.extension().is_none()) {
        notes.extend(Journal::at(path.clone(), false).read()?.frames.pop().map(|note| (path, note)));
    }
    Ok(notes)
}

impl Ledger {
    pub(crate) fn admissions(&self) -> Result<Vec<Admission>> {
        Ok(read(&self.folder.join(PASSES))?.into_iter().map(|(_, note)| note).collect())
    }

    /// Keeps what `decide` makes of the notes so far, while no other session can add one.
    pub(super) fn note_admission(
        &self,
        decide: impl FnOnce(&[Admission]) -> Result<Option<Admission>>,
    ) -> Result<Option<Admission>> {
        let folder = self.folder.join(PASSES);
        make_folder(&self.folder)?;
        let turn = make_private_folder(&folder)
            .and_then(|()| File::open(&folder))
            .map_err(cannot("create", &folder))?;
        turn.lock().map_err(cannot("lock", &folder))?;
        let (old, kept): (Vec<_>, Vec<_>) =
            read(&folder)?.into_iter().partition(|(_, note)| note.kept_until < now());
        old.iter().try_for_each(|(path, _)| fs::remove_file(path).map_err(cannot("remove", path)))?;
        let new = decide(&kept.into_iter().map(|(_, note)| note).collect::<Vec<_>>())?;
        if let Some(note) = &new {
            let name = Digest::of(format!("{} {}", note.run.id, note.root).as_bytes()).to_string();
            Journal::at(folder.join(&name[..32]), true).replace(note)?;
        }
        Ok(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens() {
        let notes = read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/passes-1")).unwrap();
        let mut told: Vec<_> =
            notes.iter().map(|(_, it)| (&*it.run.command, it.broke_glass, it.spent.len())).collect();
        told.sort();
        assert_eq!(told, [("apply", false, 1), ("run", true, 0)]);
    }
}
