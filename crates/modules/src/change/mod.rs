//! The typed changes that modules plan. Check mode, diffs and real runs all use this one list.

pub mod account;
pub(crate) mod account_home;
mod account_tools;
pub mod checkout;
pub mod file;
pub(crate) mod file_attributes;
pub(crate) mod file_entries;
pub(crate) mod file_inherit;
mod file_pinned;
pub(crate) mod file_write;
pub mod mount;
pub mod package;
mod package_apt;
pub mod package_dnf;
pub mod run;
pub mod setting;
pub mod transfer;
pub mod unit;
mod unit_scripts;
mod unit_systemd;

use std::path::PathBuf;

use aplomb_protocol::{Diff, Difference, Remark};

use self::account::AccountChange;
use self::file::{FileAction, FileChange};
pub use self::file_entries::STAGING_PREFIX;
use self::package::PackageChange;
use self::run::Script;
use self::setting::SettingChange;
use self::transfer::Transfer;
use self::unit::UnitChange;
use crate::host::process::{Command, Output};
use crate::{Host, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// The user's own command. `guarded` means that `creates` or `removes` showed it to be needed.
    Run {
        command: Command,
        guarded: bool,
    },
    /// Like `Run`, for a script that the controller holds.
    RunScript {
        script: Box<Script>,
        guarded: bool,
    },
    /// Deletes the result of a task with `async`.
    ForgetJob(PathBuf),
    File(Box<FileChange>),
    Account(Box<AccountChange>),
    Package(Box<PackageChange>),
    Unit(Box<UnitChange>),
    Setting(Box<SettingChange>),
    Transfer(Box<Transfer>),
}

/// What applying one change gave back.
#[derive(Debug, Default)]
pub struct Effect {
    /// Of the program that made the change.
    pub output: Option<Output>,
    /// A file whose name was chosen while applying: a backup or a temporary file.
    pub path: Option<PathBuf>,
    /// Fetching the package lists brought new ones, or submodules moved.
    pub took_effect: bool,
}

impl Effect {
    /// All that the programs printed, if any ran.
    pub fn printed(effects: &[Effect]) -> Option<Output> {
        let outputs = effects.iter().filter_map(|effect| effect.output.clone());
        outputs.reduce(|all, next| Output {
            rc: next.rc,
            stdout: all.stdout + &next.stdout,
            stderr: all.stderr + &next.stderr,
        })
    }
}

impl Change {
    pub fn apply(&self, host: &mut Host) -> Result<Effect> {
        if !matches!(self, Change::Unit(_)) {
            host.settle_units()?;
        }
        match self {
            Change::Run { command, .. } => run::command(command, host),
            Change::RunScript { script, .. } => script.run(host),
            Change::ForgetJob(path) => crate::jobs::forget(path),
            Change::File(change) => change.apply(host),
            Change::Account(change) => change.apply(host),
            Change::Package(change) => change.apply(host),
            Change::Unit(change) => change.apply(host),
            Change::Setting(change) => change.apply(host),
            Change::Transfer(transfer) => transfer.apply(host),
        }
    }

    /// What applying it would give, where a tool has a dry run of its own. Changes nothing.
    pub fn rehearse(&self, host: &mut Host) -> Result<Option<Effect>> {
        match self {
            Change::Package(change) => change.rehearse(host),
            Change::Setting(change) => change.rehearse(host).map(|()| None),
            _ => Ok(None),
        }
    }

    /// Makes it to the overlay alone. A command has no effect to give.
    pub(crate) fn pretend(&self, host: &mut Host) -> Result<Option<Effect>> {
        Ok(Some(match self {
            Change::Run { .. } | Change::RunScript { .. } => {
                host.pretend_pending("a command that is due".to_owned());
                return Ok(None);
            }
            Change::ForgetJob(_) => Effect::default(),
            Change::File(change) => change.pretend(host)?,
            Change::Account(change) => change.pretend(host)?,
            Change::Package(change) => change.pretend(host)?,
            Change::Unit(change) => change.pretend(host)?,
            Change::Setting(change) => change.pretend(host),
            Change::Transfer(transfer) => {
                transfer.pretend(host);
                return Ok(None);
            }
        }))
    }

    /// It has no differences, and later requests must know of it all the same.
    pub(crate) fn has_bearing(&self) -> bool {
        match self {
            Change::Run { guarded, .. } | Change::RunScript { guarded, .. } => *guarded,
            Change::ForgetJob(_) => false,
            Change::File(change) => matches!(change.action, FileAction::MakeTemporary { .. }),
            Change::Account(_)
            | Change::Package(_)
            | Change::Unit(_)
            | Change::Setting(_)
            | Change::Transfer(_) => false,
        }
    }

    pub fn differences(&self) -> Vec<Difference> {
        match self {
            Change::Run { .. } | Change::RunScript { .. } | Change::ForgetJob(_) => Vec::new(),
            Change::File(change) => change.differences(),
            Change::Account(change) => change.differences(),
            Change::Package(change) => change.differences(),
            Change::Unit(change) => change.differences(),
            Change::Setting(change) => change.differences(),
            Change::Transfer(transfer) => transfer.differences.clone(),
        }
    }

    /// For a change that has no differences to show.
    pub fn remark(&self) -> Option<Remark> {
        let action = match self {
            Change::Run { guarded, .. } | Change::RunScript { guarded, .. } => {
                let unknown = || Remark::NotCompared("a command has no state to compare".to_owned());
                return Some(if *guarded { Remark::CommandDue } else { unknown() });
            }
            Change::ForgetJob(_) => return None,
            Change::Package(change) => change.upkeep()?,
            Change::Setting(change) => change.action.as_deref()?,
            Change::Unit(change) => match **change {
                UnitChange::ReloadManager(_) => "reload systemd",
                UnitChange::ReexecManager(_) => "run systemd again",
                UnitChange::Act { .. } => return None,
            },
            Change::Transfer(transfer) => return transfer.remark.clone(),
            Change::File(_) | Change::Account(_) => return None,
        };
        Some(Remark::Action(action.to_owned()))
    }

    /// The content before and after, for a change that writes a file.
    pub fn diff(&self, host: &mut Host, secret: bool) -> Option<Diff> {
        match self {
            Change::File(change) => change.diff(host, secret),
            Change::Setting(change) => change.diff(secret),
            _ => None,
        }
    }

    /// False for what Ansible does without reporting a change, such as `daemon_reload`.
    pub fn counts_as_changed(&self) -> bool {
        match self {
            Change::ForgetJob(_) => false,
            Change::File(change) => change.action != FileAction::Send,
            Change::Package(change) => !change.is_upkeep(),
            Change::Unit(change) => matches!(**change, UnitChange::Act { .. }),
            Change::Transfer(transfer) => transfer.counts_as_changed(),
            _ => true,
        }
    }

    /// Nothing tells whether it is needed, short of running it.
    pub fn is_opaque(&self) -> bool {
        match self {
            Change::File(change) => matches!(change.action, FileAction::MakeTemporary { .. }),
            _ => {
                matches!(self, Change::Run { guarded: false, .. } | Change::RunScript { guarded: false, .. })
            }
        }
    }
}
