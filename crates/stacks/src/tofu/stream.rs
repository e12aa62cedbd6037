//! The lines of `plan -json` and `apply -json`. They hold no attribute but ids.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Default)]
pub struct Stream {
    /// It got as far as its summary.
    pub is_complete: bool,
    pub has_changes: bool,
    pub has_drift: bool,
    /// The addresses that would change.
    pub changed: HashSet<String>,
    pub errors: Vec<String>,
    pub has_failed_check: bool,
    /// A data source in a `check` block is read by every apply, so the plan is never empty.
    pub reads_for_checks: bool,
}

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "@message")]
    message: String,
    #[serde(default)]
    change: Json,
    diagnostic: Option<Diagnostic>,
}

/// Its snippet is left out, since source can hold a secret.
#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    #[serde(default)]
    range: Json,
}

impl Diagnostic {
    fn text(&self) -> String {
        let place =
            self.range["filename"].as_str().map(|file| format!("{file}:{}: ", self.range["start"]["line"]));
        format!("{}{}\n{}", place.unwrap_or_default(), self.summary, self.detail)
    }
}

impl Stream {
    pub fn read(text: &str, has_changes: bool) -> Stream {
        let mut stream = Stream { has_changes, ..Stream::default() };
        for line in text.lines().flat_map(serde_json::from_str::<Line>) {
            match (line.kind.as_str(), line.diagnostic) {
                ("change_summary", _) => stream.is_complete = true,
                ("resource_drift", _) => stream.has_drift = true,
                ("planned_change", _) if line.change["reason"] == "read_because_check_nested" => {
                    stream.reads_for_checks = true
                }
                ("planned_change", _) => {
                    stream.changed.extend(line.change["resource"]["addr"].as_str().map(String::from))
                }
                (_, Some(said)) if said.severity == "error" => stream.errors.push(said.text()),
                (_, Some(said)) if said.summary == "Check block assertion failed" => {
                    stream.has_failed_check = true
                }
                _ => {}
            }
        }
        stream
    }
}

/// What a person wants to see of a line. An id or a provisioner's output can be a secret that no state has named yet.
pub fn progress(line: &str) -> Option<String> {
    let line = serde_json::from_str::<Line>(line).ok()?;
    let without_id = line.message.split(" [id=").next().unwrap_or_default();
    line.kind.starts_with("apply_").then(|| without_id.to_owned())
}
