//! `aplomb report`.

use std::time::Duration;

use aplomb_api::SubjectKind;
use aplomb_client::escape;
use aplomb_template::Error;
use clap::{Subcommand, ValueEnum};

use crate::exit::Outcome;
use crate::reporting::{client, fault};
use crate::view::page::counted;
use crate::view::{Tone, tally};

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Report {
    /// Send the reports that were kept while the server was away, and fail if any is left
    Flush {
        /// How long to keep trying
        #[arg(long, value_name = "TIME", default_value = "30s", value_parser = aplomb_pytext::parse_duration)]
        within: Duration,
    },
    /// Have the server forget a retired host, stack or project
    Forget {
        /// What it is
        kind: Kind,
        /// As `aplomb status` lists it
        name: String,
        /// Only what this project said of the host or stack
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Host,
    Stack,
    Project,
}

/// Within the tenant.
pub fn path_of(kind: SubjectKind, name: &str) -> String {
    format!("/{}s/{}", kind.as_str(), escape(name))
}

pub fn query_for(project: Option<&str>) -> String {
    project.map(|name| format!("?project={}", escape(name))).unwrap_or_default()
}

impl Report {
    pub fn execute(self) -> Outcome {
        let sentence = match self {
            Report::Flush { within } => flush(within)?,
            Report::Forget { kind, name, project } => {
                let kind = match kind {
                    Kind::Host => SubjectKind::Host,
                    Kind::Stack => SubjectKind::Stack,
                    Kind::Project => SubjectKind::Project,
                };
                let (client, path) = (client()?, path_of(kind, &name) + &query_for(project.as_deref()));
                client.delete::<()>(&client.in_tenant(&path)).map_err(fault)?;
                format!("The server has forgotten the {} {name}. A new report brings it back.", kind.as_str())
            }
        };
        tally::print(|page| _ = page.line(Tone::Plain, sentence));
        Ok(0)
    }
}

fn flush(within: Duration) -> Result<String, Error> {
    let Some(spool) = crate::reporting::spool(&crate::setup::environment()?) else {
        return Ok("APLOMB_SERVER is not set, so there is nothing to send.".to_owned());
    };
    let (spool, began, mut sent, mut dropped) = (spool.map_err(fault)?, std::time::Instant::now(), 0, 0);
    loop {
        let mut flushed = spool.flush(within.saturating_sub(began.elapsed()).max(PAUSE));
        (sent, dropped) = (sent + flushed.sent, dropped + flushed.dropped);
        if matches!(flushed.fault, Some(aplomb_client::Error::Away(_))) && began.elapsed() + PAUSE < within {
            std::thread::sleep(PAUSE);
            continue;
        }
        flushed.dropped = dropped;
        let newer = (flushed.waiting > 0).then(|| format!("{} left", counted(flushed.waiting, "report")));
        return match flushed.complaint().or(newer) {
            Some(complaint) => Err(Error::invalid(complaint)),
            None => Ok(format!("Sent {}. None is left.", counted(sent, "report"))),
        };
    }
}
