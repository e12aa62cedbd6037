//! Going ahead without approval, in the open.

use aplomb_api::BrokenGlass;
use aplomb_engine::Passes;
use aplomb_engine::ledger::LedgerOptions;
use aplomb_protocol::approval::{Grounds, Pass};
use aplomb_protocol::ledger::{Open, RunInfo};
use aplomb_template::Error;
use clap::Args;

use crate::{reporting, view};

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);
const MAX_REASON: usize = 1000;

#[derive(Args, Default)]
pub struct GlassFlag {
    /// Go ahead without approval. Hosts that demand one, and the server, record the reason
    #[arg(long, value_name = "REASON", value_parser = reason, help_heading = "Approvals")]
    break_glass: Option<String>,
}

fn reason(text: &str) -> Result<String, String> {
    match text.trim() {
        text if (1..=MAX_REASON).contains(&text.len()) => Ok(text.replace(char::is_control, " ")),
        _ => Err(format!("give a reason, of at most {MAX_REASON} bytes")),
    }
}

/// With no grounds yet, for the run that `ledger` describes.
pub(super) fn blank_passes(ledger: &LedgerOptions) -> Passes {
    let visit = Open { folder: ledger.local_state_dir.clone(), run: ledger.run.clone(), ..Open::default() };
    Passes { visit: Some(visit), ..Passes::default() }
}

impl GlassFlag {
    pub fn is_broken(&self) -> bool {
        self.break_glass.is_some()
    }

    /// Tells the server, unless the run only reads.
    pub fn passes(&self, ledger: &LedgerOptions, plan: Option<&str>) -> Passes {
        let Some(reason) = self.break_glass.clone().filter(|_| ledger.write_within.is_some()) else {
            return blank_passes(ledger);
        };
        self.confess(&ledger.run, plan);
        Passes {
            otherwise: Pass { grounds: Grounds::BrokenGlass(reason), undoes: Vec::new() },
            ..blank_passes(ledger)
        }
    }

    /// No fault of the server or of its settings stands in the way of an emergency.
    pub(super) fn confess(&self, run: &RunInfo, plan: Option<&str>) {
        let RunInfo { id, command, by, project, .. } = run.clone();
        let (time, reason) = (jiff::Timestamp::now(), self.break_glass.clone().unwrap_or_default());
        let notice = BrokenGlass { id, time, by, command, reason, project, plan: plan.map(str::to_owned) };
        if let Some(complaint) = deliver(&notice) {
            view::print_warning(
                &Error::invalid(complaint).context("the server has not heard of the broken glass yet"),
            );
        }
    }
}

fn deliver(notice: &BrokenGlass) -> Option<String> {
    let spool = reporting::spool(&crate::setup::environment().ok()?)?;
    spool.and_then(|spool| spool.confess(notice, PATIENCE)).err().map(|fault| fault.to_string())
}
