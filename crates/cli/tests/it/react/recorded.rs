//! The rulebooks of `tests/rulebooks` fire the same rules, with the same events, as under ansible-rulebook.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use super::lines_of;
use crate::support::{Project, in_repository};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![conditions, filters, matching, timing]
}

fn conditions() {
    compare("conditions", 0);
}

fn filters() {
    compare("filters", 0);
}

fn matching() {
    compare("matching", 6);
}

fn timing() {
    compare("timing", 8);
}

/// `patience` is how long sources stay open after their last event.
fn compare(name: &str, patience: u32) {
    let project = Project::new();
    project.copy_from(&in_repository("tests/rulebooks"));
    project.write("pace.yml", json!({"patience": patience, "warm_up": 0}).to_string());
    let run = project.aplomb(&[
        "react",
        "-r",
        &format!("{name}.yml"),
        "-e",
        "vars.yml",
        "-e",
        "pace.yml",
        "--format=json",
    ]);
    let mut fired: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for line in lines_of(&run.success().stdout, "printed") {
        let mut events = line["value"].get("events").unwrap_or(&line["value"]).clone();
        events.as_object_mut().unwrap().values_mut().for_each(drop_volatile);
        let rule = format!("{}/{}", line["ruleset"].as_str().unwrap(), line["rule"].as_str().unwrap());
        fired.entry(rule).or_default().push(events);
    }
    let recorded: BTreeMap<String, Vec<Value>> =
        serde_json::from_slice(&fs::read(project.path(&format!("{name}.json"))).unwrap()).unwrap();
    let rules: BTreeSet<&String> = recorded.keys().chain(fired.keys()).collect();
    let differences = rules.into_iter().filter_map(|rule| {
        let [expected, got] = [&recorded, &fired].map(|firings| comparable(rule, firings.get(rule)));
        (expected != got)
            .then(|| format!("{rule}\n  recorded {}\n  fired    {}\n", expected.join(" "), got.join(" ")))
    });
    let differences: String = differences.collect();
    assert!(differences.is_empty(), "{differences}");
}

fn drop_volatile(event: &mut Value) {
    let event = event.as_object_mut().unwrap();
    let Some(Value::Object(meta)) = event.get_mut("meta") else { return };
    meta.retain(|key, _| !["uuid", "received_at", "source"].contains(&key.as_str()));
    if meta.is_empty() {
        event.remove("meta");
    }
}

/// ansible-rulebook has no fixed order for the firings of one event, or for the groups of `once_after`.
fn comparable(rule: &str, firings: Option<&Vec<Value>>) -> Vec<String> {
    let text = |events: &Value| {
        let mut events = events.clone();
        events.sort_all_objects();
        match events.as_object().filter(|events| rule.starts_with("once after") && events.len() > 1) {
            Some(groups) => format!("{:?}", groups.values().map(Value::to_string).collect::<BTreeSet<_>>()),
            None => events.to_string(),
        }
    };
    let mut texts: Vec<String> = firings.into_iter().flatten().map(text).collect();
    texts.sort();
    texts
}
