//! `--format json`.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{project, run};
use crate::support::Run;

pub fn tests() -> Vec<Trial> {
    tests![every_line_is_an_event, a_refused_run_ends_in_its_error]
}

fn events(run: &Run) -> Vec<Value> {
    let events: Vec<Value> = run.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert_eq!((&events[0]["event"], &events[0]["format"]), (&json!("start"), &json!(1)));
    events
}

fn every_line_is_an_event() {
    let project = project(
        1,
        "- {name: write, copy: {content: new, dest: '{{ item }}'}, loop: [f]}
         - {debug: {msg: .nan}}
         - {debug: {msg: '{{ missing }}'}}",
    );
    project.write("host_vars/w1.yml", "twice: 1\ntwice: 2");
    project.write("f", "old");
    let run = Run::of(
        project.aplomb_command().args(["apply", "-CD", "--format", "json"]).env("ANSIBLE_FORCE_COLOR", "1"),
    );
    let events = events(&run);
    let names: Vec<&str> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    let expected =
        "start play task item result task_end warning task result task_end task result task_end summary";
    assert_eq!((run.code, names.join(" ").as_str()), (2, expected));
    let source = json!({"file": "site.yml", "line": 5, "column": 6});
    let task = json!({"event": "task", "task": 0, "name": "write", "module": "copy", "handler": false, "source": source, "host_count": 1});
    assert_eq!(events[2], task);
    let item = json!({
        "event": "item", "task": 0, "host": "w1", "status": "ok", "changed": true, "item": "f",
        "differences": [{"resource": format!("file:{}", project.path("f").display()), "property": "content", "old": null, "wanted": null}],
        "diffs": [{"path": "f", "before": "old", "after": "new"}],
    });
    assert_eq!(events[3], item);
    assert_eq!(events[8]["result"], json!({"msg": "nan"}));
    assert_eq!(
        (&events[11]["status"], &events[11]["error"]["source"]["line"]),
        (&json!("failed"), &json!(7))
    );
    let counts = json!({"ok": 2, "changed": 1, "unreachable": 0, "failed": 1, "skipped": 0, "rescued": 0, "ignored": 0});
    let summary = json!({
        "event": "summary", "check": true, "complete": true, "failed": true, "unreachable": false,
        "not_compared": 0, "bridged": [], "hosts": {"w1": counts},
    });
    assert_eq!(events[13], summary);
}

fn a_refused_run_ends_in_its_error() {
    let project = project(1, "- pign:");
    for (line, code) in [("apply", 4), ("apply -i missing", 1), ("apply nothing.yml", 1), ("run all", 5)] {
        let run = run(&project, &format!("{line} --format json"));
        let events = events(&run);
        assert_eq!((run.code, events.len(), &events[1]["event"]), (code, 2, &json!("error")), "{line}");
        assert!(run.stderr.contains(events[1]["message"].as_str().unwrap()));
    }
}
