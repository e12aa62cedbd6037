//! Units and init scripts through the overlay, including those whose files were only pretended.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Fact;
use super::files::PRETENDED_DEVICE;
use crate::change::Effect;
use crate::change::unit::{Manager, UnitAction, UnitChange};
use crate::host::units::{Scope, Unit, UnitFile, full_name};
use crate::{Host, Result};

const SYSTEM_FOLDERS: &[&str] = &[
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const USER_FOLDERS: &[&str] =
    &["~/.config/systemd/user", "/etc/systemd/user", "~/.local/share/systemd/user", "/usr/lib/systemd/user"];

/// What is `None` is as on the host.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Patch {
    pub running: Option<bool>,
    pub enabled: Option<bool>,
    masked: Option<bool>,
}

/// What the keys of one user's own units start with.
pub(super) fn prefix_of_user(uid: u32) -> String {
    format!("user {uid} ")
}

/// Aliases share the main name's.
fn key(scope: Scope, name: &str, real: &Unit) -> String {
    let name = if real.id.is_empty() { full_name(name) } else { real.id.clone() };
    match scope {
        Scope::User => prefix_of_user(rustix::process::geteuid().as_raw()) + &name,
        _ => format!("{scope} {name}"),
    }
}

impl UnitChange {
    pub(crate) fn pretend(&self, host: &mut Host) -> Result<Effect> {
        let UnitChange::Act { manager, name, action, .. } = self else { return Ok(Effect::default()) };
        let key = match manager {
            Manager::Systemd(systemd) => key(systemd.scope, name, &host.real_unit(systemd.scope, name)?),
            Manager::Script(script) => script.resource().name,
        };
        let mut patch = host.patch(&key);
        match action {
            UnitAction::Start | UnitAction::Restart | UnitAction::Reload => patch.running = Some(true),
            UnitAction::Stop => patch.running = Some(false),
            UnitAction::Enable | UnitAction::Disable => patch.enabled = Some(*action == UnitAction::Enable),
            UnitAction::Mask | UnitAction::Unmask => patch.masked = Some(*action == UnitAction::Mask),
        }
        host.record(Fact::Unit(key, patch));
        Ok(Effect::default())
    }
}

impl Host<'_> {
    /// A script's key is its name.
    pub(crate) fn patch(&self, key: &str) -> Patch {
        self.pretended(|overlay| overlay.units.get(key).copied()).unwrap_or_default()
    }

    pub(crate) fn overlaid_unit(&mut self, scope: Scope, name: &str, mut unit: Unit) -> Unit {
        let patch = self.patch(&key(scope, name, &unit));
        let is_loaded = match unit.load_state.as_str() {
            "" => return unit,
            "loaded" => true,
            "masked" => patch.masked == Some(false),
            _ => self.pretended_definition(scope, name).is_some(),
        };
        if is_loaded || patch.masked == Some(true) {
            let load_state = if patch.masked == Some(true) { "masked" } else { "loaded" };
            (unit.load_state, unit.problem) = (load_state.to_owned(), None);
        }
        if let Some(running) = patch.running {
            unit.active_state = if running { "active" } else { "inactive" }.to_owned();
        }
        unit
    }

    pub(crate) fn overlaid_unit_file(
        &mut self,
        scope: Scope,
        name: &str,
        file: UnitFile,
    ) -> Result<UnitFile> {
        let real = self.real_unit(scope, name)?;
        let patch = self.patch(&key(scope, name, &real));
        let state = match (patch.masked, patch.enabled, file.state.as_str()) {
            (Some(true), ..) | (None, _, "masked") => "masked",
            (_, Some(true), _) => "enabled",
            (_, Some(false), _) | (Some(false), _, "masked") => "disabled",
            (.., "") => {
                match self.pretended_definition(scope, name).map(|path| self.read(&path)).transpose()? {
                    Some(text) if String::from_utf8_lossy(&text).contains("[Install]") => "disabled",
                    Some(_) => "static",
                    None => return Ok(file),
                }
            }
            _ => return Ok(file),
        };
        Ok(UnitFile { state: state.to_owned(), enabled: matches!(state, "enabled" | "static") })
    }

    /// The unit's file, or its template, if that was written only in pretence.
    fn pretended_definition(&mut self, scope: Scope, name: &str) -> Option<PathBuf> {
        let name = full_name(name);
        let template = name
            .split_once('@')
            .zip(name.rsplit_once('.'))
            .map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
        let folders = if scope == Scope::System { SYSTEM_FOLDERS } else { USER_FOLDERS };
        let folders: Vec<PathBuf> = folders.iter().map(|folder| self.expand_path(folder)).collect();
        let names = [Some(name), template].into_iter().flatten();
        let mut paths = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
        paths.find(|path| self.is_only_pretended(path))
    }

    fn is_only_pretended(&mut self, path: &Path) -> bool {
        self.is_overlaid(path)
            && matches!(self.lstat(path), Ok(Some(stat)) if stat.device == PRETENDED_DEVICE)
    }
}
