//! The typed changes that modules plan. Check mode, diffs and real runs all use this one list.

pub mod file;
mod file_attributes;
mod file_entries;
mod file_inherit;
mod file_write;
pub mod run;

use std::path::PathBuf;

use aplomb_protocol::{Diff, Difference};

use self::file::{FileAction, FileChange};
use self::run::Script;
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
    File(Box<FileChange>),
}

/// What applying one change gave back.
#[derive(Debug, Default)]
pub struct Effect {
    /// Of the program that made the change.
    pub output: Option<Output>,
    /// A file whose name was chosen while applying: a backup or a temporary file.
    pub path: Option<PathBuf>,
}

impl Change {
    pub fn apply(&self, host: &mut Host) -> Result<Effect> {
        match self {
            Change::Run { command, .. } => run::command(command, host),
            Change::RunScript { script, .. } => script.run(host),
            Change::File(change) => change.apply(host),
        }
    }

    pub fn differences(&self) -> Vec<Difference> {
        match self {
            Change::Run { .. } | Change::RunScript { .. } => Vec::new(),
            Change::File(change) => change.differences(),
        }
    }

    /// The content before and after, for a change that writes a file.
    pub fn diff(&self, host: &mut Host, secret: bool) -> Option<Diff> {
        match self {
            Change::Run { .. } | Change::RunScript { .. } => None,
            Change::File(change) => change.diff(host, secret),
        }
    }

    /// False for what Ansible does without reporting a change, such as `daemon_reload`.
    pub fn counts_as_changed(&self) -> bool {
        match self {
            Change::File(change) => change.action != FileAction::Send,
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
