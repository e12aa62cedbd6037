//! What the caller decides about a run.

use std::sync::Arc;

use aplomb_project::{Environment, Settings};
use aplomb_template::{Dict, Text};
use aplomb_transport::Prompter;

use crate::ledger::LedgerOptions;

/// Enough that a fleet moves as one, and few enough for a default limit on open files once it is raised.
const DEFAULT_FORKS: usize = 256;

#[derive(Clone)]
pub struct Options {
    /// With the command line's flags already laid over them.
    pub settings: Settings,
    pub environment: Environment,
    pub extra_vars: Arc<Dict>,
    pub check: bool,
    pub diff: bool,
    /// Reports carry diffs unless a task has `diff: false`. The playbook cannot tell.
    pub unasked_diffs: bool,
    pub limit: Option<String>,
    pub start_at_task: Option<String>,
    /// Ask before each task.
    pub step: bool,
    pub connection_password: Option<Text>,
    pub become_password: Option<Text>,
    /// Reports carry every return value, not only those that explain a failure.
    pub full_results: bool,
    pub live_output: bool,
    pub observe_ahead: bool,
    /// Absent for a run that keeps no records.
    pub ledger: Option<LedgerOptions>,
    pub passes: crate::Passes,
    /// Absent when nobody is there to answer.
    pub prompter: Option<Arc<dyn Prompter>>,
}

impl Options {
    pub fn forks(&self) -> usize {
        self.settings.forks.unwrap_or(DEFAULT_FORKS).max(1)
    }
}
