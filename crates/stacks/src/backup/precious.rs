//! The controller's files that Git does not hold.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use aplomb_fleet::git;
use aplomb_template::{Error, Result};

use super::{sealed, work};
use crate::state::own_key_file;
use crate::{Estate, Instance};

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Of the instance with this name.
    State(String),
    Sealed,
    SnapshotKey,
    AgeKey,
    VaultPassword,
    Uncommitted,
    /// Git's own folder, and when the last of its unshared commits was made.
    Unpushed(i64),
    /// A project that is in no checkout.
    Unversioned,
}

impl Role {
    pub fn as_str(&self) -> &'static str {
        match self {
            Role::State(_) => "state",
            Role::Sealed => "sealed",
            Role::SnapshotKey | Role::AgeKey | Role::VaultPassword => "key",
            Role::Uncommitted => "uncommitted",
            Role::Unpushed(_) => "unpushed",
            Role::Unversioned => "unversioned",
        }
    }

    pub fn opens_sealed_files(&self) -> bool {
        matches!(self, Role::AgeKey | Role::VaultPassword)
    }
}

#[derive(Clone)]
pub struct Precious {
    pub path: PathBuf,
    pub role: Role,
    /// A sentence that says what it is.
    pub note: String,
}

impl Precious {
    /// A link's copy would hold nothing.
    pub(super) fn new(path: &Path, role: Role, note: impl Into<String>) -> Precious {
        let real = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        let plain = || aplomb_pytext::path::normalize(&path.to_string_lossy()).into();
        Precious { path: real.unwrap_or_else(plain), role, note: note.into() }
    }
}

#[derive(Default)]
pub struct Holdings {
    pub files: Vec<Precious>,
    /// What could not be searched.
    pub gaps: Vec<Error>,
}

impl Holdings {
    /// Those that a backup guard checks without being told. Sealed files belong to no selection of stacks.
    pub fn unlisted(estate: &Estate, selected: &[&Instance]) -> Holdings {
        let mut holdings = Holdings::default();
        for (instance, found) in selected.iter().zip(estate.each(selected, |it| of_stack(estate, it))) {
            match found {
                Ok(files) => holdings.files.extend(files),
                Err(error) => holdings.gaps.push(error.context(format!("stack {}", instance.name()))),
            }
        }
        if selected.len() == estate.instances.len() {
            let precious = |path: PathBuf| Precious::new(&path, Role::Sealed, "It is a sealed file.");
            holdings.files.extend(sealed::find(estate).into_iter().map(precious));
        }
        holdings.without_tracked()
    }

    /// The files that open the project's sealed ones. `vault_passwords` are the files that those came from.
    pub fn keys(estate: &Estate, vault_passwords: &[PathBuf]) -> Holdings {
        let needs_age = !estate.file().stacks.snapshots.recipients.is_empty()
            || sealed::find(estate).iter().any(|file| sealed::is_of_sops(file));
        let age = estate.shared.loader.sops_keys().files().into_iter().filter(|_| needs_age);
        let age = age.map(|file| Precious::new(&file, Role::AgeKey, "It is an age key."));
        let vault = vault_passwords
            .iter()
            .map(|it| Precious::new(it, Role::VaultPassword, "It is a vault password."));
        Holdings { files: age.chain(vault).collect(), gaps: Vec::new() }.without_tracked()
    }

    /// All that is known to go with the controller.
    pub fn at_stake(estate: &Estate, vault_passwords: &[PathBuf]) -> Holdings {
        let mut all = Holdings::unlisted(estate, &Vec::from_iter(&estate.instances));
        all.files.extend(Holdings::keys(estate, vault_passwords).files);
        let named: HashSet<PathBuf> = all.files.iter().map(|file| file.path.clone()).collect();
        match work::unshared(estate.file().root()) {
            Ok(work) => all.files.extend(work.into_iter().filter(|file| !named.contains(&file.path))),
            Err(error) => all.gaps.push(error),
        }
        all
    }

    /// Each that exists, once. Git is asked only if there is one.
    fn without_tracked(mut self) -> Holdings {
        let (mut seen, mut tracked) = (HashSet::new(), HashMap::<PathBuf, HashSet<PathBuf>>::new());
        self.files.retain(|Precious { path, .. }| {
            let mut is_in = |top: PathBuf| {
                let list = |top: &PathBuf| git::tracked_files(top).into_iter().collect();
                tracked.entry(top).or_insert_with_key(list).contains(path)
            };
            path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
                && seen.insert(path.clone())
                && !git::checkout_of(path).is_some_and(&mut is_in)
        });
        self
    }
}

fn of_stack(estate: &Estate, instance: &Instance) -> Result<Vec<Precious>> {
    let (name, mut files) = (instance.name(), Vec::new());
    if let Some(file) = instance.state_file()? {
        // A file that is gone would else drop out of every list without a word.
        if !file.metadata().is_ok_and(|file| file.len() > 0)
            && let Some(loss) = instance.loss(None)?
        {
            return Err(instance.lost(loss));
        }
        files.push(Precious::new(
            &file,
            Role::State(name.to_owned()),
            format!("It is the state of stack {name}."),
        ));
    }
    // Snapshots in their usual folder go with the controller, and then their key is of no use.
    let rules = &estate.file().stacks.snapshots;
    if rules.dir.is_some() && rules.recipients.is_empty() && !instance.snapshot_files()?.is_empty() {
        let note = "It is the key of the stacks' snapshots.";
        files.push(Precious::new(&own_key_file(&estate.shared), Role::SnapshotKey, note));
    }
    Ok(files)
}
