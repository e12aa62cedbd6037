//! Whether what a drill restored of the controller can be used.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use aplomb_secrets::sops::{self, Format, Keys};
use aplomb_secrets::{Vault, envelope};
use aplomb_template::{Error, Result};

use super::{Precious, Role, sealed};
use crate::state::{Snapshot, State, is_encrypted};
use crate::stored::{self, cannot};
use crate::{Estate, Instance};

pub struct Proof {
    pub path: PathBuf,
    pub role: Role,
    /// A sentence, or why it is of no use.
    pub outcome: Result<String>,
}

/// `copies` says where each of `files` was restored, if it was. Sealed files that Git holds are opened where they are.
pub fn prove(estate: &Estate, files: &[Precious], copies: &HashMap<PathBuf, PathBuf>) -> Vec<Proof> {
    let (mut proofs, mut age_keys) = (Vec::new(), String::new());
    for Precious { path, role, .. } in files {
        let Some(copy) = copies.get(path) else { continue };
        let text = || stored::read_if_there(copy).map(Option::unwrap_or_default);
        let outcome = match role {
            Role::State(name) => text().and_then(|text| state(estate.needed(name), text)),
            Role::SnapshotKey => text().and_then(|text| snapshot_key(estate, &text)),
            Role::AgeKey => {
                age_keys += &(text().unwrap_or_default() + "\n");
                continue;
            }
            _ => continue,
        };
        proofs.push(Proof { path: path.clone(), role: role.clone(), outcome });
    }
    let restored_keys = Keys::default().with_identities(&age_keys);
    for found in sealed::find(estate) {
        let Precious { path, role, .. } = Precious::new(&found, Role::Sealed, "");
        let (file, subject) = copies.get(&path).map_or((&path, "It"), |copy| (copy, "The restored copy"));
        let outcome =
            decrypt(estate, file, &restored_keys).map(|key| format!("{subject} decrypts with {key}."));
        proofs.push(Proof { path: path.clone(), role, outcome });
    }
    proofs
}

fn state(instance: &Instance, text: String) -> Result<String> {
    if is_encrypted(&text) {
        return Ok("The restored copy parses. OpenTofu has encrypted it, and it was not opened.".into());
    }
    let state = State::parse(text, instance.shared.masker())?;
    let state = state.ok_or_else(|| Error::invalid("the restored copy holds no state"))?;
    if instance.state().ok().flatten().is_some_and(|live| live.lineage != state.lineage) {
        return Err(Error::invalid("the restored copy has another lineage than the stack's state"));
    }
    let (serial, count) = (state.serial, state.managed().count());
    Ok(format!("The restored copy parses. It has serial {serial}; resources in it: {count}."))
}

fn snapshot_key(estate: &Estate, text: &str) -> Result<String> {
    let recipient = envelope::recipient_of(text);
    let recipient = recipient.ok_or_else(|| Error::invalid("the restored copy holds no age key"))?;
    for instance in &estate.instances {
        let newest = instance.snapshot_files()?.last().map(|file| Snapshot::read(file)).transpose()?;
        if newest.is_some_and(|snapshot| !snapshot.recipients.contains(&recipient)) {
            let name = instance.name();
            return Err(Error::invalid(format!(
                "the restored key does not fit the last snapshot of stack {name}"
            )));
        }
    }
    Ok("The restored key fits the last snapshot of each stack.".into())
}

/// Gives the words for the key that did it.
fn decrypt(estate: &Estate, file: &Path, restored_keys: &Keys) -> Result<&'static str> {
    let (loader, bytes) = (&estate.shared.loader, std::fs::read(file).map_err(cannot("read", file))?);
    let closed = |why: String| Error::invalid(format!("it cannot be decrypted: {why}"));
    match Format::of_sealed(file, &bytes) {
        Some(format) if sops::open(format, &bytes, restored_keys).is_ok() => Ok("the restored key"),
        Some(format) => {
            sops::open(format, &bytes, loader.sops_keys()).map_err(|fault| closed(fault.to_string()))?;
            Ok("this controller's key, not with one from the backup")
        }
        None if Vault::is_sealed(&bytes) => loader
            .vault()
            .open(&bytes)
            .map_err(|error| closed(error.to_string()))
            .map(|_| "the vault password"),
        None => loader.secret_values(file).map(|_| "the vault password"),
    }
}
