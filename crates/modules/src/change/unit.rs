//! Every change to a service or another unit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_protocol::{Difference, Resource, ResourceKind};

use super::{Change, Effect, unit_scripts, unit_systemd};
use crate::host::units::{Scope, full_name};
use crate::{Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum UnitChange {
    /// systemd reads its files again.
    ReloadManager(Scope),
    /// systemd runs its own program again.
    ReexecManager(Scope),
    Act {
        manager: Manager,
        /// As the task gave it.
        name: String,
        action: UnitAction,
        /// What was observed of the property that the action sets.
        was: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Manager {
    Systemd(Systemd),
    Script(Script),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Systemd {
    pub scope: Scope,
    /// Replace links that are in the way.
    pub force: bool,
    /// Do not wait for a job to end.
    pub no_block: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    pub path: PathBuf,
    /// They follow the action.
    pub arguments: Vec<String>,
    /// Between the two halves of a restart.
    pub pause: Duration,
    /// OpenRC's. `None` means SysV init.
    pub runlevel: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitAction {
    Start,
    Stop,
    Restart,
    Reload,
    Enable,
    Disable,
    Mask,
    Unmask,
}

impl UnitAction {
    pub fn verb(self) -> &'static str {
        match self {
            UnitAction::Start => "start",
            UnitAction::Stop => "stop",
            UnitAction::Restart => "restart",
            UnitAction::Reload => "reload",
            UnitAction::Enable => "enable",
            UnitAction::Disable => "disable",
            UnitAction::Mask => "mask",
            UnitAction::Unmask => "unmask",
        }
    }

    /// The property that it sets, with its value before and after.
    fn difference(self, was: bool) -> (&'static str, &'static str, &'static str) {
        let (state, flag) = if was { ("started", "true") } else { ("stopped", "false") };
        match self {
            UnitAction::Start => ("state", state, "started"),
            UnitAction::Stop => ("state", state, "stopped"),
            UnitAction::Restart => ("state", state, "restarted"),
            UnitAction::Reload => ("state", state, "reloaded"),
            UnitAction::Enable => ("enabled", flag, "true"),
            UnitAction::Disable => ("enabled", flag, "false"),
            UnitAction::Mask => ("masked", flag, "true"),
            UnitAction::Unmask => ("masked", flag, "false"),
        }
    }
}

impl From<UnitChange> for Change {
    fn from(change: UnitChange) -> Change {
        Change::Unit(Box::new(change))
    }
}

impl UnitChange {
    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        let mut effect = Effect::default();
        match self {
            UnitChange::ReloadManager(scope) => unit_systemd::reload_manager(*scope, host)?,
            UnitChange::ReexecManager(scope) => unit_systemd::reexec_manager(*scope, host)?,
            UnitChange::Act { manager: Manager::Systemd(systemd), name, action, .. } => {
                systemd.act(name, *action, host)?;
            }
            UnitChange::Act { manager: Manager::Script(script), action, .. } => {
                effect.output = Some(unit_scripts::act(script, *action, host)?);
            }
        }
        Ok(effect)
    }

    pub(super) fn differences(&self) -> Vec<Difference> {
        let UnitChange::Act { manager, name, action, was } = self else { return Vec::new() };
        let resource = match manager {
            Manager::Systemd(systemd) => systemd.scope.resource(name),
            Manager::Script(script) => script.resource(),
        };
        let (property, old, wanted) = action.difference(*was);
        vec![resource.differs(property, Some(old), Some(wanted))]
    }
}

impl Scope {
    pub fn resource(self, unit: &str) -> Resource {
        let name = full_name(unit);
        Resource::new(ResourceKind::Unit, if self == Scope::System { name } else { format!("{self}/{name}") })
    }
}

impl Script {
    pub fn resource(&self) -> Resource {
        Resource::new(ResourceKind::Unit, self.name())
    }

    pub(super) fn name(&self) -> String {
        self.path.file_name().map_or(&*self.path, Path::new).to_string_lossy().into_owned()
    }
}
