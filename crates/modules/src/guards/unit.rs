//! `unit`: it is active, or its job has lately succeeded.

use std::collections::HashMap;
use std::time::Duration;

use aplomb_protocol::guard::Seen;

use super::freshness;
use crate::host::units::{Scope, full_name};
use crate::{Failure, Host, Result};

/// The journal's ids for the end of a unit's run.
const SUCCEEDED: &str = "7ad2d189f7e94e70a38c781354912448";
const FAILED: &str = "d9b373ed55a64feb8242e02dbe79a49c";

enum LastRun {
    /// In seconds since 1970.
    SucceededAt(i64),
    Failed,
}

pub fn observe(name: &str, fresh: Option<Duration>, host: &mut Host) -> Result<Seen> {
    let name = full_name(name);
    let unit = host.unit(Scope::System, &name)?;
    let is_active = matches!(&*unit.active_state, "active" | "reloading" | "refreshing");
    match (&*unit.load_state, fresh) {
        ("", _) => Err(Failure::new(unit.problem.unwrap_or_else(|| "systemd gave no answer".to_owned()))),
        ("not-found", _) => Ok(Seen::Gone("does not exist".into())),
        (_, Some(limit)) if name.ends_with(".service") => of_job(&name, "", limit, host),
        (_, Some(_)) if !name.ends_with(".timer") => Err(Failure::new("`fresh` is for a timer or a service")),
        _ if !is_active => Ok(Seen::Violates(format!("is {}", unit.active_state))),
        (_, Some(limit)) => {
            let service = show(&name, "Unit", host)?.remove("Unit").unwrap_or_default();
            of_job(&service, &format!("starts {service}, which "), limit, host)
        }
        (_, None) => Ok(Seen::Holds),
    }
}

/// `lead` goes before each verb.
fn of_job(service: &str, lead: &str, limit: Duration, host: &mut Host) -> Result<Seen> {
    let shown = show(service, "LoadState,ActiveState,Result,ExecMainStatus,ExecMainExitTimestamp", host)?;
    let get = |name: &str| shown.get(name).map_or("", String::as_str);
    let is_over = matches!(get("ActiveState"), "inactive" | "active");
    let last = match time_of(get("ExecMainExitTimestamp")) {
        _ if get("LoadState") == "not-found" => return Ok(Seen::Gone(format!("{lead}does not exist"))),
        _ if get("Result") != "success" => Some(LastRun::Failed),
        // `reset-failed` clears the result, and leaves the status.
        Some(time) if is_over && get("ExecMainStatus") == "0" => Some(LastRun::SucceededAt(time)),
        _ => in_journal(service, host)?,
    };
    Ok(match last {
        Some(LastRun::SucceededAt(time)) => freshness(&format!("{lead}last succeeded"), time, limit),
        Some(LastRun::Failed) => Seen::Violates(format!("{lead}failed the last time it ran")),
        None if rustix::process::geteuid().is_root() => Seen::Violates(format!("{lead}has no run on record")),
        None => Seen::Unreadable(format!("{lead}has no run on record that this user may read")),
    })
}

fn show(name: &str, properties: &str, host: &mut Host) -> Result<HashMap<String, String>> {
    let command =
        host.systemctl(Scope::System, &["show", "--property", properties], &[name])?.env("TZ", "UTC");
    let output = host.run_checked(&command)?.stdout;
    let pairs = output.lines().filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

/// `Sat 2027-01-02 12:00:00 UTC`.
fn time_of(text: &str) -> Option<i64> {
    let (_, time) = text.strip_suffix(" UTC")?.split_once(' ')?;
    format!("{time}Z").parse::<jiff::Timestamp>().ok().map(|time| time.as_second())
}

/// systemd itself forgets a run at a reboot, and when the next one starts.
fn in_journal(service: &str, host: &mut Host) -> Result<Option<LastRun>> {
    let command = host.tool("journalctl")?.args(["--quiet", "--lines=1", "--output=json", "_PID=1"]);
    let ends = [SUCCEEDED, FAILED].map(|id| format!("MESSAGE_ID={id}"));
    let output = host.run(&command.args([format!("UNIT={service}")]).args(ends))?.stdout;
    let entry: serde_json::Value = serde_json::from_str(&output).unwrap_or_default();
    let microseconds = entry["__REALTIME_TIMESTAMP"].as_str().and_then(|time| time.parse::<i64>().ok());
    Ok(microseconds.map(|time| match entry["MESSAGE_ID"] == SUCCEEDED {
        true => LastRun::SucceededAt(time / 1_000_000),
        false => LastRun::Failed,
    }))
}
