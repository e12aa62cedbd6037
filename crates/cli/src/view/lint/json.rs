//! The report for a program. Paths start at the project's folder.

use aplomb_lint::{Finding, Report};
use aplomb_template::Error;
use serde_json::{Value, json};

use super::{path_from, place_from};

/// Goes up when a key is removed or changes its meaning.
const FORMAT: u32 = 1;

pub fn of(report: &Report) -> Value {
    let finding = |finding: &Finding| {
        json!({
            "rule": finding.rule,
            "level": finding.level.as_str(),
            "path": path_from(&report.root, &finding.place.file),
            "line": finding.place.line,
            "message": finding.message,
            "hint": finding.hint,
            "related": finding.related.iter().map(|file| path_from(&report.root, file)).collect::<Value>(),
        })
    };
    json!({
        "format": FORMAT,
        "result": if report.is_clean() { "clean" } else { "findings" },
        "summary": summary(report),
        "findings": report.findings.iter().map(finding).collect::<Value>(),
        "ignored": report.ignored,
        "unchecked": report.unchecked.iter().map(|(rule, why)| json!({"rule": rule, "reason": why})).collect::<Value>(),
    })
}

pub fn summary(Report { root, summary, .. }: &Report) -> Value {
    let has_bridge = summary.bridge.as_ref().map(Result::is_ok);
    let needs = summary.needs.iter().map(|(plugin, need)| {
        let sources: Value = need.places.iter().map(|place| place_from(root, place)).collect();
        json!({"plugin": plugin, "missing": need.is_missing || has_bridge == Some(false), "sources": sources})
    });
    let not_compared = summary.not_compared.iter().map(|task| {
        json!({"source": place_from(root, &task.place), "task": task.name.as_deref(), "module": task.module})
    });
    json!({
        "playbooks": summary.playbooks,
        "roles": summary.roles,
        "inventories": summary.inventories,
        "hosts": summary.hosts,
        "sealed": summary.sealed,
        "tasks": summary.tasks,
        "native": summary.native,
        "bridged": summary.bridged(),
        "undecided": summary.undecided,
        "bridge_installed": has_bridge,
        "needs_bridge": needs.collect::<Value>(),
        "not_compared": not_compared.collect::<Value>(),
        "probes": summary.probes,
        "accepted": summary.accepted,
    })
}

pub fn of_failure(error: &Error) -> Value {
    json!({"format": FORMAT, "result": "invalid", "error": error.message()})
}
