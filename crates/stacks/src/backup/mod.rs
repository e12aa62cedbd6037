//! What only the controller has, and so what a backup must hold. `docs/recovery.md` describes the behaviour.

mod precious;
mod proof;
mod sealed;
mod work;

use std::path::{Path, PathBuf};

use aplomb_fleet::{Assessment, Finding, Kind, git};
use aplomb_project::Guard;
use aplomb_protocol::guard::{Check, Restic};
use aplomb_template::{Error, Text};

pub use self::precious::{Holdings, Precious, Role};
pub use self::proof::{Proof, prove};
use crate::{Estate, Instance};

/// `None` for a guard of another kind.
pub fn restic_of(guard: &Guard) -> Option<&Restic<Text>> {
    if let Check::Restic(restic) = &guard.check { Some(&**restic) } else { None }
}

pub fn is_of_controller(guard: &Guard) -> bool {
    guard.hosts.is_none() && restic_of(guard).is_some()
}

/// Gives each file that needs no listing to the controller's backup guard that lists a folder above it, or else to the
/// first. The errors say what could not be searched.
pub fn add_unlisted(estate: &Estate, guards: &mut [Guard]) -> Vec<Error> {
    let Some(first) = guards.iter().position(is_of_controller) else { return Vec::new() };
    let absolute = |path: &Text| {
        let path = estate.file().root().join(estate.shared.environment.expand(path));
        PathBuf::from(aplomb_pytext::path::normalize(&path.to_string_lossy()))
    };
    let listed = |guard: &Guard| -> Vec<PathBuf> {
        let own = restic_of(guard).filter(|_| guard.hosts.is_none());
        own.into_iter().flat_map(|restic| &restic.paths).map(&absolute).collect()
    };
    let listed: Vec<Vec<PathBuf>> = guards.iter().map(listed).collect();
    let Holdings { files, gaps } = Holdings::unlisted(estate, &Vec::from_iter(&estate.instances));
    for Precious { path, .. } in files {
        let at = listed.iter().position(|paths| paths.iter().any(|above| path.starts_with(above)));
        if let Check::Restic(restic) = &mut guards[at.unwrap_or(first)].check {
            restic.paths.push(path.to_string_lossy().as_ref().into());
        }
    }
    gaps
}

/// For a project with no backup of its controller. Outside a checkout, nothing says that these files are kept worse
/// than the rest. A stack whose state cannot be found has a finding of its own.
pub(crate) fn survey(estate: &Estate, selected: &[&Instance]) -> Assessment {
    let file = estate.file();
    if file.guards.iter().any(is_of_controller) || git::checkout_of(file.root()).is_none() {
        return Assessment::default();
    }
    let finding = |precious: Precious| {
        let detail = format!("{} Git does not hold it, and no backup is declared.", precious.note);
        Finding {
            address: Some(name(estate, &precious.path)),
            ..Finding::new(Kind::Guard, "no-backup", detail)
        }
    };
    let findings = Holdings::unlisted(estate, selected).files.into_iter().map(finding).collect();
    Assessment { findings, ..Assessment::default() }
}

/// From the project's folder, if it is in there.
pub fn name(estate: &Estate, path: &Path) -> String {
    let inner = path.strip_prefix(estate.file().root()).ok().filter(|inner| !inner.as_os_str().is_empty());
    inner.unwrap_or(path).display().to_string()
}
