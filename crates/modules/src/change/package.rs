//! Every change to what is installed.

use std::path::PathBuf;

use aplomb_protocol::{Difference, Resource, ResourceKind};

use super::package_dnf::Dnf;
use super::{Change, Effect};
use crate::{Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct PackageChange {
    pub action: PackageAction,
    /// For `Install`, `Remove` and `Mark`, the packages to act on. For the rest, what is expected of it.
    pub steps: Vec<Step>,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PackageAction {
    Install {
        only_upgrade: bool,
        fix_broken: bool,
    },
    InstallFiles(Vec<PathBuf>),
    /// What these lists of dependencies ask for.
    Satisfy(Vec<String>),
    /// What it takes to build these source packages.
    BuildDependencies(Vec<String>),
    Remove,
    /// What nothing needs any more.
    RemoveUnused,
    /// Only `automatic` packages are ever removed as unused.
    Mark {
        automatic: bool,
    },
    /// `full` may remove packages to make way.
    Upgrade {
        full: bool,
    },
    /// Fetches the lists of available packages.
    Refresh {
        attempts: u32,
        longest_delay: u32,
    },
    /// Deletes every downloaded package.
    Clean,
    /// Deletes the downloaded packages that the sources no longer have.
    CleanObsolete,
}

/// What becomes of one package.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub name: String,
    /// The version that is installed.
    pub old: Option<String>,
    pub new: Target,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Version(String),
    /// The package manager chooses.
    Present,
    Absent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub release: Option<String>,
    /// `None` leaves it to the host's settings.
    pub recommends: Option<bool>,
    pub purge: bool,
    pub remove_unused: bool,
    pub forbid_removal: bool,
    pub force: bool,
    pub allow_unauthenticated: bool,
    pub allow_downgrade: bool,
    pub allow_held: bool,
    /// Without their leading dashes.
    pub dpkg_options: Vec<String>,
    /// Seconds to wait for another program's lock.
    pub lock_timeout: u32,
    /// What `policy-rc.d` answers meanwhile, which decides whether services start.
    pub service_policy: Option<i64>,
    /// dnf makes the change, and of the rest only `remove_unused` counts.
    pub dnf: Option<Dnf>,
}

impl From<PackageChange> for Change {
    fn from(change: PackageChange) -> Change {
        Change::Package(Box::new(change))
    }
}

impl PackageChange {
    pub(super) fn apply(&self, host: &mut Host) -> Result<Effect> {
        let effect = match &self.options.dnf {
            Some(dnf) => dnf.run(self, host),
            None => self.run_apt(host),
        };
        // A package brings files, accounts and units.
        host.forget();
        effect
    }

    pub(super) fn rehearse(&self, host: &mut Host) -> Result<Option<Effect>> {
        Ok(match self.action {
            PackageAction::Refresh { .. } => Some(Effect { took_effect: true, ..Effect::default() }),
            _ if self.is_upkeep() => None,
            _ => Some(Effect { output: Some(host.simulate(self)?.output), ..Effect::default() }),
        })
    }

    /// It concerns the package manager's own records, and Ansible reports no change for it.
    pub(super) fn is_upkeep(&self) -> bool {
        matches!(
            self.action,
            PackageAction::Refresh { .. } | PackageAction::Clean | PackageAction::Mark { .. }
        )
    }

    /// In a few words, if it installs and removes nothing.
    pub(super) fn upkeep(&self) -> Option<&'static str> {
        match self.action {
            PackageAction::Refresh { .. } => Some("fetch the package lists"),
            PackageAction::Clean | PackageAction::CleanObsolete => Some("delete downloaded packages"),
            PackageAction::Mark { automatic: false } => Some("mark packages as installed on purpose"),
            _ => None,
        }
    }

    pub(super) fn differences(&self) -> Vec<Difference> {
        let difference = |step: &Step| {
            let resource = Resource { kind: ResourceKind::Package, name: step.name.clone() };
            match (&step.old, &step.new) {
                (_, Target::Absent) => resource.differs("state", Some("present"), Some("absent")),
                (Some(old), Target::Version(new)) if old == new => {
                    resource.differs("state", Some("unfinished"), Some("present"))
                }
                (Some(old), Target::Version(new)) => resource.differs("version", Some(old), Some(new)),
                _ => resource.differs("state", Some("absent"), Some("present")),
            }
        };
        self.steps.iter().filter(|_| !self.is_upkeep()).map(difference).collect()
    }
}
