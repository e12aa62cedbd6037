//! Notes of accepted differences. They are apart from the journal, because a run that only reads writes them.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;

use aplomb_modules::Host;
use aplomb_protocol::Digest;
use aplomb_protocol::ledger::{Accepted, Key};
use aplomb_pytext::whole::make_private_folder;

use crate::format::{bytes_of, value_of};
use crate::{Ledger, Result, cannot, make_folder, why};

impl Ledger {
    /// Whether both sides are as they were when the difference was first accepted.
    pub(crate) fn witness(&self, accepted: &Accepted, host: &mut Host) -> Result<bool> {
        let resource = &accepted.resource;
        let sides = (host.snapshot(resource).map_err(why)?, host.pretended_snapshot(resource).map_err(why)?);
        let digest = |key: &Key| key.digest(&Digest::of(&bytes_of(&sides)).to_string());
        let folder = self.folder.join("accepted");
        let path =
            folder.join(Digest::of(&bytes_of(&(resource.clone(), accepted.reason.clone()))).to_string());
        match fs::read(&path) {
            // Another run has just made it, or a power cut has emptied it.
            Ok(note) if note.is_empty() => {}
            Ok(note) => {
                return Ok(value_of::<(Key, String)>(&note).is_some_and(|(key, seen)| seen == digest(&key)));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(cannot("read", &path)(error)),
        }
        let mut key = Key::default();
        getrandom::fill(&mut key.0).map_err(cannot("make a key for", &path))?;
        make_folder(&self.folder)?;
        let create = |()| File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        (make_private_folder(&folder).and_then(create))
            .and_then(|mut file| file.write_all(&bytes_of(&(key, digest(&key)))))
            .map_err(cannot("write", &path))?;
        Ok(true)
    }
}
