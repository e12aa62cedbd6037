use aplomb_template::{dict, yaml};

use super::*;

pub(crate) fn read(text: &str) -> Result<Rulebook> {
    let start = Origin { file: Path::new("rules.yml").into(), line: 1, column: 1 };
    let variables =
        Variables { values: dict! { "blank" => "", "three" => "3" }.into(), ..Variables::default() };
    Rulebook::read(&yaml::load(text, Some(&start.file), true)?.value, &start, variables)
}

/// The source is on line 4, and the rule on line 6.
pub(crate) fn ruleset_text(source: &str, rule: &str) -> String {
    format!("- name: set\n  hosts: all\n  sources:\n    - {source}\n  rules:\n    - {{name: r, {rule}}}\n")
}

const RANGE: &str = "eda.builtin.range: {limit: '{{ three }}'}";
const RULE: &str = "condition: true, action: {none: }";

#[track_caller]
fn refuses(text: &str, line: u32, message: &str) {
    let error = read(text).err().unwrap_or_else(|| panic!("accepted: {text}"));
    assert!(error.message().contains(message), "{error}");
    assert_eq!(error.origin().map(|origin| origin.line), Some(line), "{error}");
}

#[test]
fn reads_a_file_however_it_was_saved() {
    let text = format!("\u{feff}{}", ruleset_text(RANGE, RULE).trim_end().replace('\n', "\r\n"));
    assert_eq!(read(&text).unwrap().rulesets[0].rules[0].name.as_str(), "r");
}

#[test]
fn refuses_a_bad_ruleset() {
    let good = ruleset_text(RANGE, RULE);
    refuses("name: x", 1, "a rulebook is a list of rulesets");
    refuses(&format!("{good}  gather_fact: true"), 7, "`gather_fact` is not a key of a ruleset");
    refuses(&format!("{good}  default_events_ttl: 5"), 7, "such as `5 minutes`");
    refuses(&format!("{good}  execution_strategy: free"), 7, "takes sequential or parallel");
    refuses(&format!("{good}    - {{name: r, {RULE}}}"), 7, "another rule is named `r`");
    refuses(&format!("{good}{good}"), 7, "another ruleset is named `set`");
    refuses(&good.replace("  hosts: all\n", ""), 1, "`hosts` is missing");
}

#[test]
fn refuses_a_bad_source() {
    for (source, message) in [
        ("ansible.eda.kafka: {}", "`ansible.eda.kafka` is not a source that Aplomb has"),
        ("{range: , limit: 5}", "a source has one kind"),
        ("range: {limit: -1}", "`limit` takes a whole number"),
        ("range: {limit: 1, dealy: 1}", "`dealy` is not a key of `range`"),
        ("range: {limit: '{{ missing }}'}", "missing"),
        ("{range: {limit: 1}, filters: [{mine: }]}", "`mine` is not an event filter"),
        ("generic: {payload: [1]}", "takes a list of mappings"),
        ("webhook: {port: 70000}", "`port` takes a whole number"),
        ("webhook: {port: 1, host: 0.0.0.0}", "needs a `token` or an `hmac_secret`"),
        ("alertmanager: {host: '::'}", "needs a `token` or an `hmac_secret`"),
        ("webhook: {port: 1, token: '{{ blank }}'}", "`token` is empty"),
        ("webhook: {port: 1, token: }", "`token` is empty"),
        ("webhook: {port: 1, hmac_header: x-sig}", "needs an `hmac_secret`"),
        ("webhook: {port: 1, keyfile: k.pem}", "needs a `certfile`"),
        ("webhook: {port: 1, certfile: /no/such.pem}", "cannot read certificates from /no/such.pem"),
        ("journald: {match: --root=/x}", "takes `FIELD=value` or `ALL`"),
        ("url_check: {urls: ['file:///etc/passwd']}", "takes a list of http://"),
        ("file_watch: {path: /x, ignore_regexes: ['(']}", "pattern that is not valid"),
        ("aplomb.guards: {interval: 0}", "`interval` takes a time"),
    ] {
        refuses(&ruleset_text(source, RULE), 4, message);
    }
}

#[test]
fn refuses_a_bad_rule() {
    let throttled = |throttle| format!("{RULE}, throttle: {{{throttle}}}");
    let acting = |action| format!("condition: true, action: {{{action}}}");
    let asking = |condition| format!("condition: {condition}, action: {{none: }}");
    for (rule, message) in [
        ("condition: true".to_owned(), "`action` is missing"),
        (asking("event.a ="), "bad condition: expected"),
        (asking("{not_all: [event.a, event.b]}"), "needs a `timeout`"),
        (asking("{any: [event.a], timeout: 1 second}"), "does not go with `any`"),
        (asking("{all: [event.a], any: [event.b]}"), "takes one list"),
        (asking("{all: [events.x << event.a, events.x << event.b]}"), "two events are named `x`"),
        (asking("{any: [event.a, event.b == events.m_0.a]}"), "is no event of this rule"),
        (throttled("once_within: 1 minute"), "`group_by_attributes` is missing"),
        (throttled("accumulate_within: 1 minute, group_by_attributes: [event.a]"), "needs a `threshold`"),
        (throttled("once_after: 99999999999999 days, group_by_attributes: [event.a]"), "such as `5 minutes`"),
        (acting("run_job_template: {name: x}"), "needs AWX or Ansible Automation Platform"),
        (acting("run_playbok: {name: x}"), "is not an action that Aplomb has"),
        (acting("run_playbook: {}"), "`name` is missing"),
        (acting("run_playbook: {name: x, retries: many}"), "`retries` takes a whole number"),
        (acting("debug: {message: x}"), "`message` is not a key of `debug`"),
        (acting("post_event: {event: {}, ruleset: other}"), "there is no ruleset `other`"),
    ] {
        refuses(&ruleset_text(RANGE, &rule), 6, message);
    }
}

#[test]
fn fuzz_rulebooks() {
    let rules = [
        RULE,
        "condition: {all: [event.a == 1, event.b > 2], timeout: 5 seconds}, action: {debug: {msg: x}}",
        "condition: event.a, throttle: {once_within: 2 minutes, group_by_attributes: [event.a]}, actions: [shutdown: ]",
    ];
    let samples = rules.map(|rule| ruleset_text(RANGE, rule));
    let tokens = "[] {} ~ true [[]] '' -␣ :␣ all any not_all timeout throttle once_within ␣seconds ␣days";
    aplomb_fuzz::Fuzzer::new(1000, samples)
        .tokens(tokens)
        .text(|text| read(text).inspect_err(|error| assert!(error.origin().is_some(), "{error}")).is_ok());
}
