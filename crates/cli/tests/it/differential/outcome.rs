//! All that a run did, and how two runs differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use super::normalise::{MESSAGE, TEMPORARY};
use super::snapshot::Files;
use crate::support::{Recap, Run};

const LINES_PER_DIFFERENCE: usize = 30;

/// The content of `expected.json`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outcome {
    exit_code: i32,
    recap: BTreeMap<String, String>,
    /// By host, then by name. Null when the run stopped before the last play, as it does when all hosts of a play fail.
    pub variables: Value,
    pub files: Value,
}

impl Outcome {
    /// `dump` is what `dump.yml` wrote: the host that ran it, then a line for each variable.
    pub fn new(run: &Run, dump: Option<&str>, files: Files) -> Result<Self, String> {
        let mut recap = run.recap();
        let mut variables = Value::Null;
        if let Some((dumper, lines)) = dump.and_then(|dump| dump.split_once('\n')) {
            discount_dump_task(&mut recap, dumper)
                .ok_or_else(|| format!("{run}--- the recap lacks {dumper}"))?;
            variables = json!({});
            for line in lines.lines() {
                let (host, name, value): (String, String, Value) = serde_json::from_str(line)
                    .map_err(|error| format!("cannot read the dump's {line}: {error}"))?;
                variables[host][name] = value;
            }
        }
        let recap = recap.into_iter().map(|(host, counts)| (host, nonzero(&counts))).collect();
        Ok(Self { exit_code: run.code, recap, variables, files: files.into() })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap() + "\n"
    }

    /// Each place that differs, as its path and then lines with `-` for this outcome and `+` for `actual`.
    pub fn differences(&self, actual: &Self) -> Option<String> {
        let mut report = String::new();
        compare("", Some(&json!(self)), Some(&json!(actual)), &mut report);
        (!report.is_empty()).then_some(report)
    }
}

fn discount_dump_task(recap: &mut Recap, host: &str) -> Option<()> {
    let counts = recap.get_mut(host)?;
    let ok = counts.get_mut("ok")?;
    *ok = ok.checked_sub(1)?;
    if counts.values().all(|&count| count == 0) {
        recap.remove(host);
    }
    Some(())
}

fn nonzero(counts: &BTreeMap<String, u32>) -> String {
    let counts = counts.iter().filter(|(_, count)| **count > 0);
    counts.map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" ")
}

fn compare(path: &str, expected: Option<&Value>, actual: Option<&Value>, report: &mut String) {
    let child = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match (expected, actual) {
        (Some(Value::Object(expected)), Some(Value::Object(actual))) => {
            for key in [expected, actual].into_iter().flat_map(Map::keys).collect::<BTreeSet<_>>() {
                if !is_intended_difference(key, expected, actual) {
                    compare(&child(key), expected.get(key), actual.get(key), report);
                }
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(actual))) if expected.len() == actual.len() => {
            for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                compare(&child(&index.to_string()), Some(expected), Some(actual), report);
            }
        }
        // Where Ansible staged a file on its way, Aplomb may have staged none.
        (Some(expected), None | Some(Value::Null | Value::String(_))) if expected == TEMPORARY => {}
        (Some(expected), Some(Value::String(message))) if expected == MESSAGE && !message.is_empty() => {}
        _ if expected == actual => {}
        _ => describe(path, [expected, actual], report),
    }
}

/// Where Aplomb's results are meant to differ from ansible-core 2.22's.
fn is_intended_difference(key: &str, expected: &Map<String, Value>, actual: &Map<String, Value>) -> bool {
    let is_result = expected.contains_key("changed");
    match (key, expected.get(key), actual.get(key)) {
        // 2.19 gives it, and playbooks read it.
        ("skipped", None, Some(Value::Bool(false))) => is_result && expected.contains_key("results"),
        ("diff", Some(diff), None) => is_result && shows_nothing(diff),
        _ => false,
    }
}

/// Outside diff mode many modules return a `diff` that is empty or holds only headers.
fn shows_nothing(diff: &Value) -> bool {
    match diff {
        Value::Array(parts) => parts.iter().all(shows_nothing),
        Value::Object(part) => part.iter().all(|(key, value)| key.ends_with("_header") || value == ""),
        _ => false,
    }
}

fn describe(path: &str, values: [Option<&Value>; 2], report: &mut String) {
    let [expected, actual] = values.map(|value| match value {
        Some(value) => format!("{value:#}\n"),
        None => "(missing)\n".to_owned(),
    });
    let diff = TextDiff::from_lines(&expected, &actual).unified_diff().to_string();
    let mut lines = diff.lines().filter(|line| !line.starts_with("@@"));
    writeln!(report, "{path}").unwrap();
    for line in lines.by_ref().take(LINES_PER_DIFFERENCE) {
        writeln!(report, "  {line}").unwrap();
    }
    if let more @ 1.. = lines.count() {
        writeln!(report, "  and {more} more lines").unwrap();
    }
}
