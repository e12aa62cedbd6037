//! Encrypted copies of a state.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use aplomb_secrets::envelope;
use aplomb_secrets::sops::Keys;
use aplomb_template::{Error, Result, Text};
use serde::{Deserialize, Serialize};

use super::State;
use crate::Instance;
use crate::estate::Shared;
use crate::stored::{self, cannot};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    format: u32,
    pub stack: String,
    pub time: String,
    pub lineage: String,
    pub serial: u64,
    /// How many are managed.
    pub resources: usize,
    pub recipients: Vec<String>,
    /// An age file in ASCII armor.
    state: String,
}

pub struct Kept {
    pub file: PathBuf,
    /// It was read back and decrypted. Else this controller has no key for it.
    pub is_verified: bool,
    /// The controller's own key, if it had to be made.
    pub new_key: Option<PathBuf>,
}

impl Snapshot {
    pub fn read(file: &Path) -> Result<Snapshot> {
        stored::read(file, FORMAT)?
            .ok_or_else(|| cannot("read", file)(std::io::Error::from(ErrorKind::NotFound)))
    }

    fn is_of(&self, state: &State) -> bool {
        (&state.lineage, state.serial) == (&self.lineage, self.serial)
    }

    /// Its clear keys are checked against the encrypted state.
    pub(crate) fn open(&self, shared: &Shared) -> Result<State> {
        let clear = envelope::open(&self.state, &self.recipients, &keys(shared)?)
            .map_err(|fault| Error::invalid(format!("cannot decrypt the snapshot: {fault}")))?;
        let state = State::parse(String::from_utf8_lossy(&clear).into_owned(), shared.masker())?;
        let state = state.filter(|state| self.is_of(state));
        state.ok_or_else(|| Error::invalid("the snapshot holds another state than it says"))
    }
}

/// Apart from the snapshots, so that a copy of those alone tells nothing.
pub(crate) fn own_key_file(shared: &Shared) -> PathBuf {
    shared.user_folder("XDG_CONFIG_HOME", ".config").join("aplomb/snapshot-key.txt")
}

/// The user's age keys, and the controller's own.
fn keys(shared: &Shared) -> Result<Keys> {
    let own = stored::read_if_there(&own_key_file(shared))?.unwrap_or_default();
    Ok(shared.loader.sops_keys().with_identities(&own))
}

/// The public half of the controller's own key, and whether that is new.
fn own_recipient(file: &Path) -> Result<(String, bool)> {
    let folder = file.parent().unwrap_or(file);
    let make = || {
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(envelope::new_identity().as_bytes())?;
        new.as_file().sync_all()?;
        match new.persist_noclobber(file).map_err(std::io::Error::from) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            result => result.map(|_| true),
        }
    };
    stored::make_private_folder(folder)?;
    let is_new = !file.exists() && make().map_err(cannot("write", file))?;
    let recipient = stored::read_if_there(file)?.and_then(|text| envelope::recipient_of(&text));
    Ok((recipient.ok_or_else(|| Error::invalid(format!("{} holds no age key", file.display())))?, is_new))
}

impl Instance {
    /// A named project finds its snapshots from any checkout.
    pub fn snapshot_folder(&self) -> PathBuf {
        let file = &self.shared.file;
        let usual = || {
            let owner = file.name.clone().unwrap_or_else(|| file.root().display().to_string());
            let all =
                self.shared.user_folder("XDG_STATE_HOME", ".local/state").join("aplomb-controller/snapshots");
            all.join(&stored::digest(owner)[..16])
        };
        file.stacks.snapshots.dir.clone().unwrap_or_else(usual).join(self.name())
    }

    /// The oldest first.
    pub fn snapshot_files(&self) -> Result<Vec<PathBuf>> {
        let folder = self.snapshot_folder();
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(cannot("read", &folder))?,
        };
        let files = entries.flatten().map(|entry| entry.path());
        let mut files: Vec<_> =
            files.filter(|file| file.to_string_lossy().ends_with(".snapshot.json")).collect();
        files.sort();
        Ok(files)
    }

    /// Whom a snapshot is encrypted to, and the key file if it was made for that.
    fn snapshot_recipients(&self) -> Result<(Vec<String>, Option<PathBuf>)> {
        let named = &self.shared.file.stacks.snapshots.recipients;
        if !named.is_empty() {
            return Ok((named.iter().map(Text::to_string).collect(), None));
        }
        let file = own_key_file(&self.shared);
        own_recipient(&file).map(|(recipient, is_new)| (vec![recipient], is_new.then_some(file)))
    }

    pub(crate) fn keep_snapshot(&self, state: &State) -> Result<Kept> {
        let ((recipients, new_key), now) = (self.snapshot_recipients()?, jiff::Timestamp::now());
        let snapshot = Snapshot {
            format: FORMAT,
            stack: self.name().to_owned(),
            time: format!("{now:.0}"),
            lineage: state.lineage.clone(),
            serial: state.serial,
            resources: state.managed().count(),
            state: envelope::seal(state.text.as_bytes(), &recipients)
                .map_err(|fault| Error::invalid(fault.message))?,
            recipients,
        };
        let (folder, earlier) = (self.snapshot_folder(), self.snapshot_files()?);
        let file =
            folder.join(format!("{}-{}.snapshot.json", now.strftime("%Y%m%d-%H%M%S%3f"), state.serial));
        stored::make_private_folder(&folder)?;
        stored::write(&file, &snapshot, stored::PRIVATE)?;
        let is_verified = keys(&self.shared)?.has_any(&snapshot.recipients);
        if is_verified && Snapshot::read(&file)?.open(&self.shared)?.text != state.text {
            return Err(Error::invalid(format!("{} does not give the state back", file.display())));
        }
        let surplus = (earlier.len() + 1).saturating_sub(self.shared.file.stacks.snapshots.keep);
        earlier[..surplus]
            .iter()
            .try_for_each(|old| std::fs::remove_file(old).map_err(cannot("remove", old)))?;
        Ok(Kept { file, is_verified, new_key })
    }

    /// For a state that no apply has to change, and that may have been written by other means.
    pub(crate) fn keep_snapshot_if_new(&self) -> Result<Option<Kept>> {
        let Some(state) = self.state()? else { return Ok(None) };
        let is_kept = self.last_snapshot()?.is_some_and(|last| last.is_of(&state));
        (!is_kept).then(|| self.keep_snapshot(&state)).transpose()
    }

    fn last_snapshot(&self) -> Result<Option<Snapshot>> {
        self.snapshot_files()?.last().map(|file| Snapshot::read(file)).transpose()
    }

    /// A sentence, if there was a state that this one does not follow from.
    pub(crate) fn loss(&self, state: Option<&State>) -> Result<Option<String>> {
        let Some(last) = self.last_snapshot()? else {
            let backup = self.state_file()?.map(|file| file.with_added_extension("backup"));
            let backup = backup.filter(|file| state.is_none() && file.exists());
            return Ok(backup.map(|file| {
                format!("Its state is gone, and {} shows that it had one.", self.shared.relative(&file))
            }));
        };
        let how = match state {
            _ if last.resources == 0 => return Ok(None),
            None => "is gone".to_owned(),
            Some(state) if state.lineage != last.lineage => "has another lineage".to_owned(),
            Some(state) if state.serial < last.serial => format!("went back to serial {}", state.serial),
            Some(_) => return Ok(None),
        };
        let Snapshot { time, serial, resources, .. } = last;
        Ok(Some(format!(
            "Its state {how}. The snapshot of {time} has serial {serial}; resources in it: {resources}."
        )))
    }
}
