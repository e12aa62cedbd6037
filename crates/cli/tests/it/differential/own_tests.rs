//! The harness must see every kind of difference, and only those.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::case::{Case, Tool};
use super::outcome::Outcome;
use crate::support::Project;

pub fn tests() -> Vec<Trial> {
    tests![
        each_kind_of_difference_is_named,
        volatile_parts_are_no_difference,
        allowances_are_narrow,
        a_faulty_case_is_refused
    ]
}

const PLAY: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - set_fact: {number: 1, settings: {warnings: few, start: early}}
    - {command: echo one, register: echoed}
    - {copy: {dest: "{{ out }}/file", content: "text\n", mode: "0640"}}
    - {file: {path: "{{ out }}/link", src: "{{ out }}/file", state: link}}
    - {stat: {path: "{{ out }}/link", get_checksum: false}, register: link}
    - {fail: {msg: wording}, register: failure, ignore_errors: true}
    - {debug: {msg: last}}
"#;

fn case(play: &str, settings: &str) -> (Project, Result<Case, String>) {
    let project = Project::new();
    project.write("play.yml", play);
    project.write("case.json", settings);
    let case = Case::load(&project.path(""));
    (project, case)
}

/// How the play differs from itself after one replacement.
fn differences_after(old: &str, new: &str, settings: &str) -> Option<String> {
    assert!(PLAY.contains(old));
    let [(_before, before), (_after, after)] =
        [PLAY, &PLAY.replace(old, new)].map(|play| case(play, settings));
    let (before, after) = (before.unwrap(), after.unwrap());
    let (expected, run) = before.run(Tool::Aplomb).unwrap();
    run.success();
    before.differences(&expected, &after.run(Tool::Aplomb).unwrap().0)
}

fn each_kind_of_difference_is_named() {
    for (old, new, report) in [
        ("debug: {msg: last}", "fail: {}", "exit_code\n  -0\n  +2\n"),
        ("{msg: last}", "{msg: last}, changed_when: true", "recap.node1\n  -\"changed=3 ignored=1 ok=7\"\n"),
        ("number: 1", "number: '1'", "variables.node1.number\n  -1\n  +\"1\"\n"),
        ("number: 1", "number: 1.0", "variables.node1.number\n  -1\n  +1.0\n"),
        ("number: 1", "number: 1, more: 2", "variables.node1.more\n  -(missing)\n  +2\n"),
        ("few", "many", "variables.node1.settings.warnings\n"),
        ("early", "late", "variables.node1.settings.start\n"),
        ("echo one", "echo two", "variables.node1.echoed.stdout\n  -\"one\"\n  +\"two\"\n"),
        (r"text\n", "text", "files.<out>/file.content.0\n"),
        ("0640", "0600", "files.<out>/file.mode\n  -\"0640\"\n  +\"0600\"\n"),
        (r#"src: "{{ out }}/file""#, "src: file", "files.<out>/link.link\n  -\"<out>/file\"\n  +\"file\"\n"),
        ("debug: {msg: last}", "command: 'touch {{ out }}/stray'", "files.<out>/stray\n  -(missing)\n"),
    ] {
        let differences = differences_after(old, new, "{}").unwrap_or_default();
        assert!(differences.contains(report), "{old} to {new} gave:\n{differences}");
    }
}

fn volatile_parts_are_no_difference() {
    for (old, new, settings) in [
        ("wording", "other words", "{}"),
        ("early", "late", r#"{"ignore": {"settings.st*": "to test ignoring"}}"#),
        ("early", "late", r#"{"mask": {"early|late": "to test masking"}}"#),
    ] {
        assert_eq!(differences_after(old, new, settings), None);
    }
}

fn allowances_are_narrow() {
    let outcome = |mut result: Value| {
        result["changed"] = true.into();
        let outcome =
            json!({"exit_code": 0, "recap": {}, "variables": {"node1": {"r": result}}, "files": {}});
        serde_json::from_value::<Outcome>(outcome).unwrap()
    };
    for (expected, actual, allowed) in [
        (json!({"results": []}), json!({"results": [], "skipped": false}), true),
        (json!({"results": []}), json!({"results": [], "skipped": true}), false),
        (json!({}), json!({"skipped": false}), false),
        (json!({"diff": [{"after": "", "after_header": "file"}]}), json!({}), true),
        (json!({"diff": [{"after": "text", "after_header": "file"}]}), json!({}), false),
        (json!({"msg": "<message>"}), json!({"msg": "any"}), true),
        (json!({"msg": "<message>"}), json!({}), false),
        (json!({"src": "<temporary>"}), json!({}), true),
        (json!({"src": "<out>/file"}), json!({}), false),
    ] {
        let differences = outcome(expected.clone()).differences(&outcome(actual.clone()));
        assert_eq!(differences.is_none(), allowed, "{expected} and {actual}");
    }
}

fn a_faulty_case_is_refused() {
    for (settings, cause) in [
        ("{}", "scripts/case record"),
        (r#"{"flag": []}"#, "unknown field `flag`"),
        (r#"{"ignore": {"stdout": ""}}"#, "`stdout` needs a reason"),
        (r#"{"hosts": 2}"#, "`hosts` needs `paths`"),
    ] {
        let (_project, case) = case(PLAY, settings);
        let error = case.and_then(|case| case.expected()).err().unwrap_or_default();
        assert!(error.contains(cause), "{settings} gave: {error}");
    }
}
