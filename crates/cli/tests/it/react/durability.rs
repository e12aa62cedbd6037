//! Crashes and floods.

use std::fs;

use serde_json::json;

use super::{Reacting, WEBHOOK, outcomes, project, statuses, write_play, write_rules};
use crate::support::{Project, in_repository};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        acknowledged_actions_survive_a_crash,
        an_action_that_is_in_every_crash_is_given_up,
        what_rules_hold_survives_a_crash,
        a_full_queue_refuses_and_loses_nothing,
        full_rules_take_only_the_events_that_need_no_room,
        a_source_that_can_wait_waits,
        a_spool_of_format_1_is_taken_up,
    ]
}

const PLAY: &str = "condition: true, action: {run_playbook: {name: play.yml}}";
const ON_A: [&str; 2] = ["--limit", "a"];
const PAIR: &str = "condition: {all: [event.payload.a is defined, event.payload.b == events.m_0.payload.a]}, \
                    action: {debug: {msg: 'pair {{ events.m_0.payload.a }}'}}";
const THROTTLED: &str = "condition: event.payload.t is defined, action: {debug: {msg: 'once {{ event.payload.t }}'}}, \
                         throttle: {once_within: 3650 days, group_by_attributes: [event.payload.t]}";

/// Its playbook waits for the file `open`, and then makes a file named by the event.
fn gated(source: &str) -> Project {
    let project = project(source, &[PLAY]);
    let name = "done-{{ ansible_eda.event.payload | default(ansible_eda.event.i) }}";
    write_play(&project, &["wait_for: {path: open}", &format!("copy: {{dest: '{name}', content: ''}}")]);
    project
}

fn acknowledged_actions_survive_a_crash() {
    let project = gated(WEBHOOK);
    let reacting = Reacting::start(&project, &ON_A);
    assert_eq!(["1", "2", "3"].map(|body| reacting.post(body)), [200; 3]);
    assert_eq!(statuses(&project), ["running", "queued", "queued"]);
    project.aplomb(&["react", "rules.yml"]).ends_with(1).says("already running");
    drop(reacting);
    assert_eq!(statuses(&project), ["interrupted", "queued", "queued"]);

    let mut reacting = Reacting::start(&project, &ON_A);
    reacting.wait_for("task", 1);
    reacting.stop().says("it runs again at the next start");
    project.write("open", "");
    let mut reacting = Reacting::start(&project, &ON_A);
    reacting.wait_for("outcome", 3);
    reacting.stop();
    assert_eq!(statuses(&project), ["interrupted", "interrupted", "ok", "ok", "ok"]);
    assert!((1..=3).all(|number| project.path(&format!("done-{number}")).exists()));
}

fn an_action_that_is_in_every_crash_is_given_up() {
    let project = gated(WEBHOOK);
    assert_eq!(Reacting::start(&project, &ON_A).post("1"), 200);
    (0..2).for_each(|_| drop(Reacting::start(&project, &ON_A).wait_for("task", 1)));
    Reacting::start(&project, &ON_A).stop().says("it does not run again");
    assert_eq!(statuses(&project), ["interrupted"; 3]);
}

fn what_rules_hold_survives_a_crash() {
    let rules = [
        PAIR,
        THROTTLED,
        "condition: event.payload.f is defined, action: {set_fact: {fact: {armed: true}}}",
        "condition: {all: [fact.armed, event.payload.g is defined]}, action: {debug: {msg: armed}}",
        "condition: event.payload.n is defined, action: {debug: {msg: third}}, \
         throttle: {accumulate_within: 1 hour, threshold: 3, group_by_attributes: [event.payload.n]}",
    ];
    let project = project(WEBHOOK, &rules);
    let post = |reacting: &Reacting, keys: &str| {
        keys.chars().for_each(|key| assert_eq!(reacting.post(&json!({key: 1}).to_string()), 200))
    };
    post(&Reacting::start(&project, &[]), "atfnn");
    let mut reacting = Reacting::start(&project, &[]);
    post(&reacting, "tbgn");
    assert_eq!(reacting.printed(3), ["pair 1", "armed", "third"]);
    drop(reacting);
    write_rules(&project, "", WEBHOOK, &[PAIR]);
    Reacting::start(&project, &[]).stop().says("held events are dropped, since their rules are gone: 1");
}

fn a_full_queue_refuses_and_loses_nothing() {
    let project = gated(WEBHOOK);
    let mut reacting = Reacting::start(&project, &["--limit=a", "--max-queued=2"]);
    assert_eq!(["1", "2", "3", "4"].map(|body| reacting.post(body)), [200, 200, 200, 429]);
    project.write("open", "");
    reacting.wait_for("outcome", 3);
    assert_eq!(reacting.post("5"), 200);
    reacting.wait_for("outcome", 4);
    reacting.stop().says("too many actions are queued");
    assert_eq!(
        [1, 2, 3, 4, 5].map(|number| project.path(&format!("done-{number}")).exists()),
        [true, true, true, false, true]
    );
}

fn full_rules_take_only_the_events_that_need_no_room() {
    let project = project(WEBHOOK, &[PAIR, THROTTLED]);
    let reacting = Reacting::start(&project, &["--max-held=2"]);
    for (key, value, status) in [
        ("a", 1, 200),
        ("t", 1, 200),
        ("a", 2, 429),
        ("t", 2, 429),
        ("t", 1, 200),
        ("x", 1, 200),
        ("b", 1, 200),
        ("t", 2, 200),
    ] {
        assert_eq!(reacting.post(&json!({key: value}).to_string()), status, "{key}: {value}");
    }
}

fn a_source_that_can_wait_waits() {
    let project = gated("range: {limit: 1000000000}");
    let mut reacting = Reacting::start(&project, &["--limit=a", "--max-queued=3", "--print-events"]);
    reacting.wait_for("task", 1);
    assert_eq!(reacting.wait_for("received", 4).len(), 4);
    reacting.stop();
    assert_eq!(statuses(&project), ["interrupted", "dropped", "dropped", "dropped"]);
}

/// The sample was left by a crash. It has a running action and a queued one, and a throttle's window, whose start
/// was moved to the year 2100 so that it stays open.
fn a_spool_of_format_1_is_taken_up() {
    let project = gated(WEBHOOK);
    write_rules(&project, "", WEBHOOK, &[THROTTLED, PLAY]);
    project.write("open", "");
    project.write("spool/00000001.jsonl", fs::read(in_repository("tests/rulebooks/spool-1.jsonl")).unwrap());
    let mut reacting = Reacting::start(&project, &["--limit=a", "--spool=spool"]);
    let ended: Vec<_> =
        reacting.wait_for("outcome", 3).iter().map(|outcome| outcome["status"].clone()).collect();
    assert_eq!(ended, ["interrupted", "ok", "ok"]);
    assert!(project.path("done-1").exists() && project.path("done-2").exists());
    assert_eq!([r#"{"t": 1}"#, r#"{"t": 2}"#].map(|body| reacting.post(body)), [200; 2]);
    assert_eq!(reacting.printed(1), ["once 2"]);
    assert_eq!(outcomes(&project).len(), 0, "another spool was used");
}
