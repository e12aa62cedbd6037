//! The verdict for a program.

use aplomb_fleet::guards::Reading;
use aplomb_fleet::{Assessment, Finding, Kind, Property, of_versions};
use aplomb_protocol::ledger::Time;
use serde_json::{Value, json};

use super::Report;
use crate::view::{Page, Tone};

/// Goes up when a key is removed or changes its meaning.
const FORMAT: u32 = 1;

pub fn write(page: &mut Page, report: &Report, with_content: bool) {
    let assessment = report.assessment;
    let findings = assessment.findings.iter();
    let document = json!({
        "format": FORMAT,
        "verdict": assessment.verdict().as_str(),
        "compared": assessment.compared,
        "not_compared": findings.clone().filter(|finding| finding.kind == Kind::Unknown).count(),
        "selection": report.invocation.selection(),
        "project": report.project,
        "time": of_time(report.now),
        "hosts": assessment.hosts,
        "findings": findings.map(|finding| of_finding(finding, with_content)).collect::<Value>(),
        "guards": assessment.guards.iter().map(of_reading).collect::<Value>(),
        "guards_left_out": assessment.guards_left_out,
        "stacks": assessment.stacks,
        "stacks_left_out": assessment.stacks_left_out,
    });
    page.block(0, Tone::Plain, &format!("{document:#}"));
}

pub fn write_guards(page: &mut Page, assessment: &Assessment, now: Time) {
    let document = json!({
        "format": FORMAT,
        "verdict": assessment.verdict().as_str(),
        "time": of_time(now),
        "guards": assessment.guards.iter().map(of_reading).collect::<Value>(),
        "guards_left_out": assessment.guards_left_out,
    });
    page.block(0, Tone::Plain, &format!("{document:#}"));
}

fn of_reading(reading: &Reading) -> Value {
    json!({
        "name": reading.guard,
        "host": reading.host,
        "status": reading.status().as_str(),
        "reason": reading.reason(),
        "examined": reading.examined(),
        "source": reading.source,
        "detail": reading.detail(),
    })
}

pub fn write_failure(page: &mut Page, message: &str, now: Time) {
    let document = json!({"format": FORMAT, "verdict": null, "time": of_time(now), "error": message});
    page.block(0, Tone::Plain, &format!("{document:#}"));
}

fn of_time(time: Time) -> Option<String> {
    jiff::Timestamp::from_second(time).ok().map(|time| time.to_string())
}

fn of_finding(finding: &Finding, with_content: bool) -> Value {
    let matches = finding.matches.as_ref();
    let mut object = json!({
        "kind": finding.kind.as_str(),
        "reason": finding.reason,
        "host": finding.host,
        "resource": finding.resource.as_ref().map(ToString::to_string).or_else(|| finding.stack_resource()),
        "source": finding.source,
        "task": finding.task,
        "role": finding.role,
        "detail": finding.detail,
    });
    let optional = [
        ("guard", finding.guard.as_deref().map(Value::from)),
        ("stack", finding.stack.as_deref().map(Value::from)),
        ("address", finding.address.as_deref().map(Value::from)),
        ("delegated_by", finding.delegated_by.as_deref().map(Value::from)),
        ("content_from", finding.content_from.as_deref().map(Value::from)),
        (
            "properties",
            (!finding.properties.is_empty()).then(|| finding.properties.iter().map(of_property).collect()),
        ),
        (
            "matches",
            matches.map(|it| json!({"commit": it.id, "time": of_time(it.time), "subject": it.subject})),
        ),
        ("prunable", (finding.kind == Kind::Orphan).then(|| finding.prunable.into())),
        ("content", finding.versions.as_ref().filter(|_| with_content).map(|it| json!(of_versions(it)))),
    ];
    for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        object[key] = value;
    }
    object
}

fn of_property(Property { name, applied, live, wanted }: &Property) -> Value {
    json!({"name": name, "applied": applied, "live": live, "wanted": wanted})
}
