//! Actions, and what an event can and cannot make them do.

use std::fs;

use serde_json::json;

use super::{Reacting, WEBHOOK, outcomes, printed, project, statuses, write_play, write_rules};
use crate::support::{Project, Run};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        an_event_only_narrows_the_hosts,
        event_text_is_never_rendered,
        a_playbook_gets_its_variables_and_is_in_the_ledger,
        results_come_back_as_events_and_facts,
        failures_are_retried_and_recorded,
        parallel_actions_overlap_unless_they_share_a_lock,
        shutdown_ends_a_rulebook_that_feeds_itself,
        vaulted_values_are_neither_shown_nor_spooled,
    ]
}

const PLAY: &str = "condition: true, action: {run_playbook: {name: play.yml}}";
const ONE_EVENT: &str = "generic: {payload: [{go: {deep: 1}, meta: {hosts: a}}]}";

fn react(project: &Project, flags: &[&str]) -> Run {
    project.aplomb(&[&["react", "rules.yml", "--format=json"], flags].concat()).success()
}

fn an_event_only_narrows_the_hosts() {
    let cases = [
        (json!("a"), "a"),
        (json!("a, b,c"), "a b"),
        (json!(["b", "nobody"]), "b"),
        (json!("c"), ""),
        (json!("localhost"), ""),
        (json!(["all", "web", "*", "!a", "~.*", "a:b", "@inventory"]), ""),
        (json!([]), ""),
        (json!(""), ""),
        (json!(null), ""),
    ];
    let mut events: Vec<_> = cases.iter().map(|(hosts, _)| json!({"meta": {"hosts": hosts}})).collect();
    events.push(json!({}));
    let project = project(&format!("generic: {{payload: {}}}", json!(events)), &[PLAY]);
    write_play(&project, &["ping:"]);
    react(&project, &[]);
    let expected = cases.iter().map(|(_, hosts)| *hosts).chain(["a b"]);
    for (outcome, hosts) in outcomes(&project).iter().zip(expected) {
        assert_eq!(outcome["hosts"], json!(hosts.split_whitespace().collect::<Vec<_>>()));
        assert_eq!(outcome["status"], if hosts.is_empty() { "no-hosts" } else { "ok" });
    }
    react(&project, &["--limit", "b,c"]);
    assert_eq!(outcomes(&project)[2 * events.len() - 1]["hosts"], json!(["b"]));
}

fn event_text_is_never_rendered() {
    let actions = [
        "{run_playbook: {name: play.yml, extra_vars: {given: '{{ event.payload }}'}}}",
        "{run_module: {name: copy, module_args: {dest: module.txt, content: '{{ event.payload }}'}}}",
        "{post_event: {event: {again: '{{ event.payload }}'}}}",
    ];
    let first = format!("condition: event.payload is defined, actions: [{}]", actions.join(", "));
    let project = project(WEBHOOK, &[&first, "condition: true, action: {debug: {msg: '{{ event.again }}'}}"]);
    write_play(&project, &["copy: {dest: play.txt, content: '{{ given }} {{ ansible_eda.event.payload }}'}"]);
    let (mut reacting, text) = (Reacting::start(&project, &["--limit", "a"]), "{{ 6 * 7 }} mode=0777");
    assert_eq!(reacting.post(&json!(text).to_string()), 200);
    assert_eq!(reacting.printed(1), [text]);
    assert_eq!(fs::read_to_string(project.path("play.txt")).unwrap(), format!("{text} {text}"));
    assert_eq!(fs::read_to_string(project.path("module.txt")).unwrap(), text);
}

fn a_playbook_gets_its_variables_and_is_in_the_ledger() {
    let rule = "condition: true, action: {run_playbook: {name: play.yml, var_root: go, extra_vars: {x: '{{ own }}'}}}";
    let project = project(ONE_EVENT, &[rule]);
    project.write("vars.yml", "own: 5");
    write_play(
        &project,
        &["copy: {dest: seen, content: '{{ [ansible_eda, x, y, own is defined] | to_json }}'}"],
    );
    let arguments = ["react", "rules.yml", "-e", "vars.yml", "--extra-vars", "y=6"];
    project
        .aplomb(&arguments)
        .success()
        .says("PLAY RECAP")
        .says("[r0] run_playbook play.yml: 1 change on 1 host");
    let seen: serde_json::Value = serde_json::from_slice(&fs::read(project.path("seen")).unwrap()).unwrap();
    assert_eq!(seen, json!([{"event": {"deep": 1}, "rule": "r0", "ruleset": "set"}, 5, "6", false]));
    project
        .aplomb(&["log"])
        .success()
        .says(outcomes(&project)[0]["run"].as_str().unwrap())
        .says("react (r0)");
}

fn results_come_back_as_events_and_facts() {
    let (project, rules) = (
        project(WEBHOOK, &[]),
        [
            "condition: event.go is defined, actions: [{run_playbook: {name: play.yml, set_facts: true}}, \
             {run_module: {name: ping, module_args: {data: x y}, post_events: true}}]",
            "condition: {all: [event.ping is defined, fact.stat == 1, fact.cached == 2, \
             'fact.ansible_system == \"Linux\" and fact.meta.hosts == \"b\"']}, action: {debug: {var: events.m_0.ping}}",
        ],
    );
    write_rules(&project, "gather_facts: true", ONE_EVENT, &rules);
    write_play(&project, &["set_stats: {data: {stat: 1}}", "set_fact: {cached: 2, cacheable: true}"]);
    assert_eq!(printed(&react(&project, &[]).stdout), ["x y"]);
}

fn failures_are_retried_and_recorded() {
    let rule = "condition: true, actions: [{run_playbook: {name: play.yml, retries: 1}}, \
                {run_playbook: {name: gone.yml}}, {debug: {msg: '{{ event.missing }}'}}, {none: }]";
    let project = project(ONE_EVENT, &[rule]);
    write_play(&project, &["{name: Try, fail: {msg: no luck}}"]);
    react(&project, &[]).says("the playbook gone.yml could not be found");
    assert_eq!(statuses(&project), ["failed", "failed", "failed", "failed", "ok"]);
    let listed = project.aplomb(&["react", "rules.yml", "--outcomes"]).success();
    listed.says("`Try` on a: no luck; it is tried again").says("missing").says("rules.yml:7");
}

fn parallel_actions_overlap_unless_they_share_a_lock() {
    // The first can end only once the third has run, and the second must come after the first.
    let scripts = [
        ("x", "until [ -e third ]; do sleep 0.05; done; touch first"),
        ("x", "test -e first"),
        ("y", "touch third"),
    ];
    let events =
        scripts.map(|(lock, script)| json!({"lock": lock, "script": script, "meta": {"hosts": "a"}}));
    let rule = "condition: true, action: {run_module: {name: shell, module_args: {cmd: '{{ event.script }}'}, lock: '{{ event.lock }}'}}";
    let project = project(WEBHOOK, &[]);
    write_rules(
        &project,
        "execution_strategy: parallel",
        &format!("generic: {{payload: {}}}", json!(events)),
        &[rule],
    );
    react(&project, &[]);
    assert_eq!(statuses(&project), ["ok"; 3]);
}

fn shutdown_ends_a_rulebook_that_feeds_itself() {
    let rules = [
        "condition: event.i == 1000, actions: [{post_event: {event: {i: 0}}}, {shutdown: {kind: now, message: enough}}]",
        "condition: true, action: {post_event: {event: {i: '{{ event.i | default(0) + 1 }}'}}}",
    ];
    let project = project(WEBHOOK, &rules);
    let reacting = Reacting::start(&project, &[]);
    assert_eq!(reacting.post("{}"), 200);
    reacting.end().success().says("enough").says("queued actions will run at the next start: 1");
}

fn vaulted_values_are_neither_shown_nor_spooled() {
    let rules = [
        "condition: event.payload is defined, action: {set_fact: {fact: {key: '{{ hidden }}'}}}",
        "condition: fact.key == 'open sesame', action: {debug: {msg: 'it is {{ event.key }}'}}",
    ];
    let project = project(WEBHOOK, &rules);
    project.write("password", "pw");
    project.write("vars.yml", "hidden: open sesame");
    let vault = crate::support::python_tool("ansible-vault");
    Run::of(project.command(vault).args(["encrypt", "--vault-password-file=password", "vars.yml"])).success();
    let mut reacting =
        Reacting::start(&project, &["-e", "vars.yml", "--vault-password-file=password", "--spool=spool"]);
    assert_eq!(reacting.post("{}"), 200);
    assert_eq!(reacting.printed(1), ["it is ********"]);
    reacting.stop();
    assert!(!fs::read_to_string(project.path("spool/00000001.jsonl")).unwrap().contains("sesame"));
}
