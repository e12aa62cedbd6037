//! How a rollout ended, for a program.

use std::time::Instant;

use aplomb_fleet::rollout::{Alarm, Ending, Fate, Outage, Restoration};
use aplomb_protocol::ledger::Handled;
use aplomb_template::Error;
use serde_json::{Map, Value, json};

use super::Row;
use crate::view::tally::handled_json;

const FORMAT: u32 = 1;

pub fn of_ending(rows: &[Row], ending: &Ending, started: Instant) -> Value {
    let outcome = match ending.fate() {
        Fate::Landed => "landed",
        Fate::Restored => "restored",
        Fate::NotRestored => "not-restored",
    };
    let retreat = ending.retreat.clone().unwrap_or_default();
    let host = |one: &Restoration| {
        json!({
            "host": one.host, "whole": one.is_whole(retreat.has_revert), "by_itself": one.by_itself, "fault": one.fault,
            "restored": handled(&one.report.restored), "ran": handled(&one.report.ran),
            "not_restored": handled(&one.report.spared), "irreversible": handled(&one.report.irreversible),
        })
    };
    json!({
        "format": FORMAT,
        "outcome": outcome,
        "waves": rows.iter().map(wave).collect::<Value>(),
        "outages": ending.outages.iter().map(|one| outage(one, started)).collect::<Value>(),
        "causes": alarms(&retreat.causes),
        "undone": retreat.restorations.iter().map(host).collect::<Value>(),
        "still_red": alarms(&retreat.still_red),
        "drained": retreat.drained,
        "on_failure": retreat.failover.as_deref().map(alarms),
    })
}

pub fn of_failure(error: &Error, has_begun: bool) -> Value {
    json!({"format": FORMAT, "outcome": if has_begun { "interrupted" } else { "refused" }, "error": error.message()})
}

fn wave(row: &Row) -> Value {
    let mut seconds = Map::new();
    for (phase, time) in row.busy_times() {
        let earlier = seconds.get(phase.as_str()).and_then(Value::as_f64).unwrap_or_default();
        seconds.insert(phase.as_str().to_owned(), (earlier + time.as_secs_f64()).into());
    }
    json!({"hosts": row.hosts, "state": row.phase.as_str(), "seconds": seconds})
}

fn outage(outage: &Outage, started: Instant) -> Value {
    let (after, seconds) = ((outage.began - started).as_secs_f64(), outage.length.as_secs_f64());
    json!({"gate": outage.gate, "host": outage.host, "after": after, "seconds": seconds, "over": outage.is_over})
}

fn alarms(alarms: &[Alarm]) -> Value {
    alarms
        .iter()
        .map(|alarm| json!({"what": alarm.what, "host": alarm.host, "detail": alarm.detail}))
        .collect()
}

fn handled(all: &[Handled]) -> Value {
    all.iter().map(handled_json).collect()
}
