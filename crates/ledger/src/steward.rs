//! Notes of what the host's own pulls manage. They are apart from the journal, because a check writes them too.

use std::path::PathBuf;

use aplomb_protocol::Digest;
use aplomb_protocol::steward::Steward;
use aplomb_pytext::whole::make_private_folder;

use crate::journal::Journal;
use crate::{Ledger, Result, cannot, make_folder, rename};

const STEWARDS: &str = "stewards";

impl Ledger {
    fn steward_path(&self, state_file: &str) -> PathBuf {
        self.folder.join(STEWARDS).join(&Digest::of(state_file.as_bytes()).to_string()[..32])
    }

    /// A note that cannot be read is written afresh by its pull's next run, so it stops no other run.
    pub(crate) fn stewards(&self) -> Vec<Steward> {
        let entries = self.folder.join(STEWARDS).read_dir().into_iter().flatten().flatten();
        let finished = entries.map(|entry| entry.path()).filter(|path| path.extension().is_none());
        let notes = finished.filter_map(|path| Journal::at(path, false).read().ok()?.frames.pop());
        notes.map(|note| rename::steward(&self.book.key, note)).collect()
    }

    pub(crate) fn steward(&self, state_file: &str) -> Result<Steward> {
        let note = Journal::at(self.steward_path(state_file), false).read()?.frames.pop();
        Ok(rename::steward(&self.book.key, note.unwrap_or_default()))
    }

    pub(crate) fn appoint(&self, steward: &Steward) -> Result<()> {
        let folder = self.folder.join(STEWARDS);
        make_folder(&self.folder)?;
        make_private_folder(&folder).map_err(cannot("create", &folder))?;
        Journal::at(self.steward_path(&steward.state_file), true).replace(steward)
    }
}
