//! `aplomb hold`.

use aplomb_engine::ledger::{Purpose, show_time};
use aplomb_fleet::upkeep::records;
use aplomb_protocol::ledger::Hold as Held;
use clap::Args;
use serde_json::json;

use super::log::hold_json;
use crate::errand::{self, ErrandFlags};
use crate::exit::Outcome;
use crate::reporting::Reporter;
use crate::view::tally::DataFlags;

const MAX_DAYS: i64 = 366;

#[derive(Args)]
pub struct Hold {
    /// A host, or a pattern
    host: String,
    /// Such as /etc/motd, package:nginx or unit:cron
    resource: String,
    /// Playbooks whose plays say how to reach the host [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// How long, such as 30m, 4h or 2d
    #[arg(long = "for", value_name = "TIME", value_parser = seconds)]
    seconds: i64,
    /// Why, for whoever meets the hold
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: String,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

fn seconds(text: &str) -> Result<i64, String> {
    match aplomb_pytext::parse_duration(text)?.as_secs() as i64 {
        seconds if seconds > MAX_DAYS * 24 * 3600 => {
            Err(format!("a hold lasts at most {MAX_DAYS} days; `drift.accept` is for longer"))
        }
        0 => Err("a hold lasts at least a second".to_owned()),
        seconds => Ok(seconds),
    }
}

fn reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("a hold needs a reason")
}

impl Hold {
    pub fn execute(self) -> Outcome {
        let resource = errand::resource(&self.resource)?;
        let errand = self.flags.load(&self.playbooks)?.on(&self.host)?;
        let options = errand.ledger("hold", Purpose::Reach, true)?;
        let (by, since) = (options.run.by.clone(), options.run.started);
        let hold = Held { resource, reason: self.reason, by, since, until: since + self.seconds };
        let reporter = Reporter::new(&errand.project, "hold");
        let results = errand.reach(options, async |_, machines, _| {
            Ok(machines.each(async |ledger| records::hold(ledger, &hold).await).await)
        })?;
        reporter.inspect(|reporter| reporter.held(&hold, &results));
        let sentences = |replaced: &Option<Held>| {
            let held = format!("{} is held until {}.", hold.resource, show_time(hold.until));
            let replaced =
                replaced.iter().map(|old| format!("This replaces the hold of {}: {}", old.by, old.reason));
            [held].into_iter().chain(replaced).collect()
        };
        let fields = |replaced: &Option<Held>| json!({"hold": hold_json(&hold), "replaced": replaced.as_ref().map(hold_json)});
        Ok(self.output.conclude(results, sentences, fields))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_need_a_unit_and_lie_ahead() {
        for (text, expected) in
            [("90s", 90), ("30m", 1800), ("1h30m", 5400), ("2d", 172_800), ("1w", 604_800)]
        {
            assert_eq!(super::seconds(text), Ok(expected));
        }
        for text in ["", "4", "0h", "-1h", "1h ago", "soon", "400d"] {
            assert!(super::seconds(text).is_err(), "{text}");
        }
    }
}
