//! The report as SARIF 2.1.0, for code scanning. Paths start at the top of the checkout, as forges expect.

use std::path::Path;

use aplomb_fleet::git;
use aplomb_lint::rules::RULES;
use aplomb_lint::{Finding, Report};
use aplomb_template::Error;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::path_from;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn of(report: &Report) -> Value {
    let top = git::checkout_of(&report.root).unwrap_or_else(|| report.root.clone());
    let unchecked = |(rule, why): &(&str, String)| json!({"level": "warning", "message": {"text": why}, "associatedRule": {"id": rule}});
    document(json!({
        "tool": tool(),
        "invocations": [{
            "executionSuccessful": true,
            "toolExecutionNotifications": report.unchecked.iter().map(unchecked).collect::<Value>(),
        }],
        "results": report.findings.iter().map(|finding| result(&top, finding)).collect::<Value>(),
        "properties": {"summary": super::json::summary(report)},
    }))
}

/// It has no `results`, since an empty list would say that nothing is wrong.
pub fn of_failure(error: &Error) -> Value {
    let notification = json!({"level": "error", "message": {"text": error.message()}});
    document(json!({
        "tool": tool(),
        "invocations": [{"executionSuccessful": false, "toolExecutionNotifications": [notification]}],
    }))
}

fn document(run: Value) -> Value {
    json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})
}

fn tool() -> Value {
    let rules: Value =
        RULES.iter().map(|rule| json!({"id": rule.id, "shortDescription": {"text": rule.summary}})).collect();
    json!({"driver": {"name": "aplomb", "version": env!("CARGO_PKG_VERSION"), "rules": rules}})
}

fn result(top: &Path, finding: &Finding) -> Value {
    let text = finding
        .hint
        .as_ref()
        .map_or_else(|| finding.message.clone(), |hint| format!("{}\nhint: {hint}", finding.message));
    let related = finding
        .related
        .iter()
        .enumerate()
        .map(|(id, file)| json!({"id": id, "physicalLocation": location(top, file, None)}));
    json!({
        "ruleId": finding.rule,
        "ruleIndex": RULES.iter().position(|rule| rule.id == finding.rule),
        "level": finding.level.as_str(),
        "message": {"text": text},
        "locations": [{"physicalLocation": location(top, &finding.place.file, finding.place.line)}],
        "relatedLocations": related.collect::<Value>(),
    })
}

/// Forges show no result that lacks a line.
fn location(top: &Path, file: &Path, line: Option<u32>) -> Value {
    let uri = utf8_percent_encode(&path_from(top, file), ESCAPED).to_string();
    json!({"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}, "region": {"startLine": line.unwrap_or(1).max(1)}})
}
