//! `aplomb release`.

use aplomb_engine::ledger::Purpose;
use aplomb_fleet::upkeep::records;
use aplomb_protocol::ledger::Hold;
use clap::Args;
use serde_json::json;

use super::log::hold_json;
use crate::errand::{self, ErrandFlags};
use crate::exit::Outcome;
use crate::reporting::Reporter;
use crate::view::tally::DataFlags;

#[derive(Args)]
pub struct Release {
    /// A host, or a pattern
    host: String,
    /// What is held
    resource: String,
    /// Playbooks whose plays say how to reach the host [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl Release {
    pub fn execute(self) -> Outcome {
        let resource = errand::resource(&self.resource)?;
        let errand = self.flags.load(&self.playbooks)?.on(&self.host)?;
        let options = errand.ledger("release", Purpose::Reach, true)?;
        let reporter = Reporter::new(&errand.project, "release");
        let results = errand.reach(options, async |_, machines, _| {
            Ok(machines.each(async |ledger| records::release(ledger, &resource).await).await)
        })?;
        reporter.inspect(|reporter| reporter.released(&resource, &results));
        let sentences = |hold: &Option<Hold>| {
            let whose = hold.as_ref().map(|hold| format!(" {} held it: {}", hold.by, hold.reason));
            vec![format!("{resource} is released.{}", whose.unwrap_or_default())]
        };
        Ok(self.output.conclude(results, sentences, |hold| json!({"hold": hold.as_ref().map(hold_json)})))
    }
}
