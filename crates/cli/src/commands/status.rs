//! `aplomb status`.

use aplomb_api::{Dossier, Fleet, SubjectKind};
use aplomb_client::Error;
use clap::{ArgAction, Args};
use serde_json::{Value, json};

use super::report::{path_of, query_for};
use crate::exit::{self, Outcome, Stop};
use crate::reporting::{client, fault};
use crate::view::status;
use crate::view::tally::DataFlags;

const FORMAT: u32 = 1;

#[derive(Args)]
pub struct Status {
    /// Show this host's findings
    #[arg(group = "subject")]
    host: Option<String>,
    /// Show this stack's findings
    #[arg(long, value_name = "NAME", group = "subject")]
    stack: Option<String>,
    /// Only what this project has reported
    #[arg(long, value_name = "NAME", group = "subject")]
    project: Option<String>,
    /// Every tenant that you may see
    #[arg(long, group = "subject")]
    all_tenants: bool,
    /// List what agrees too
    #[arg(short, long, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
    #[command(flatten)]
    output: DataFlags,
}

impl Status {
    pub fn execute(self) -> Outcome {
        self.run().inspect_err(|stop| {
            let verdict = (stop.code == exit::UNKNOWN).then_some("unknown");
            self.output.print(
                |_| (),
                || json!({"format": FORMAT, "verdict": verdict, "error": stop.error.message()}),
            );
        })
    }

    fn run(&self) -> Outcome {
        let client = client()?;
        let stop = |error: Error| {
            let code = if matches!(error, Error::Away(_)) { exit::UNKNOWN } else { exit::ERROR };
            Stop { error: fault(error), code }
        };
        let host = self.host.as_ref().map(|name| path_of(SubjectKind::Host, name));
        if let Some(path) = host.or(self.stack.as_ref().map(|name| path_of(SubjectKind::Stack, name))) {
            let dossier: Dossier = client.get(&client.in_tenant(&path)).map_err(stop)?;
            let Dossier { standing, accounts, .. } = &dossier;
            let json = || json!({"format": FORMAT, "verdict": standing.verdict, "subject": standing, "projects": accounts});
            self.output.print(|page| status::write_subject(page, &dossier), json);
            return Ok(exit::of_verdict(standing.verdict));
        }
        let own = client.in_tenant("/fleet") + &query_for(self.project.as_deref());
        let fleet: Fleet = client.get(if self.all_tenants { "/api/v1/fleet" } else { &own }).map_err(stop)?;
        self.output.print(
            |page| status::write_fleet(page, &fleet, self.verbose > 0, self.all_tenants),
            || of_fleet(&fleet),
        );
        Ok(exit::of_verdict(fleet.verdict()))
    }
}

fn of_fleet(fleet: &Fleet) -> Value {
    let counts = SubjectKind::ALL.map(|kind| (format!("{}s", kind.as_str()), json!(fleet.counts(kind))));
    let counts = Value::from_iter(counts);
    json!({"format": FORMAT, "verdict": fleet.verdict(), "time": fleet.time, "counts": counts, "subjects": fleet.subjects})
}
