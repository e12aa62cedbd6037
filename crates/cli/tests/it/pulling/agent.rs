use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Child;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Origin, eventually};
use crate::support::Run;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        an_edit_is_reported_and_repaired_only_where_that_is_asked,
        a_repair_waits_for_the_writer_and_for_a_hold,
        what_the_ledger_does_not_keep_comes_from_the_playbook,
        a_writer_that_comes_during_a_repair_loses_nothing,
        an_edit_that_cannot_be_kept_is_left,
        a_rulebook_acts_on_the_agents_events,
        a_fight_ends_in_two_owners,
        runs_are_no_hand_edits_and_a_push_is_undone,
        a_moved_folder_and_an_overflow_hide_no_edit,
        a_change_of_verdict_is_told_and_a_dead_agent_is_not_fine,
    ]
}

/// A running agent, which is stopped when this is dropped.
struct Agent<'o> {
    origin: &'o Origin,
    child: Child,
}

impl<'o> Agent<'o> {
    /// Commits with this `agent` section, and waits until the agent watches.
    fn start(origin: &'o Origin, section: &str) -> Agent<'o> {
        origin.write("aplomb.yml", &format!("name: lab\nagent: {section}\n"));
        origin.commit();
        let log = File::create(origin.at("log")).unwrap();
        let mut command = origin.command("agent", &["--allowed-signers", "../signers"]);
        let agent =
            Agent { origin, child: command.stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap() };
        agent.rests_at("agrees");
        agent
    }

    #[track_caller]
    fn until(&self, holds: impl Fn() -> bool) {
        eventually(
            || format!("{}{:#}", fs::read_to_string(self.origin.at("log")).unwrap(), self.status()),
            holds,
        );
    }

    fn status(&self) -> Value {
        let text = fs::read(self.origin.at("ledger-agent/agent.json")).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    #[track_caller]
    fn rests_at(&self, verdict: &str) {
        self.until(|| {
            let status = self.status();
            status["verdict"] == verdict && status["doing"] == "watching"
        });
    }

    /// How many events have each of these words as a value.
    fn count(&self, words: &[&str]) -> usize {
        let text = fs::read_to_string(self.origin.at("ledger-agent/events.jsonl")).unwrap_or_default();
        let events = text.lines().filter_map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).ok());
        events
            .filter(|event| {
                words.iter().all(|word| event.values().any(|value| *value == self.origin.filled(word)))
            })
            .count()
    }

    #[track_caller]
    fn tells(&self, words: &[&str], times: usize) {
        self.until(|| self.count(words) >= times);
    }

    #[track_caller]
    fn leaves(&self, name: &str, text: &str) {
        self.until(|| self.origin.out(name) == text);
    }

    fn signal(&self, name: &str) {
        self.origin.sh(&format!("kill -{name} {}", self.status()["pid"]));
    }
}

impl Drop for Agent<'_> {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::TERM,
        );
        let _ = self.child.wait();
    }
}

const FILES: [&str; 2] = [
    "{copy: {content: right, dest: @/a, mode: '0640'}, notify: reload a}",
    "{copy: {content: right, dest: @/b, mode: '0640'}, notify: reload b}",
];
const RELOADS: [&str; 2] =
    ["{name: reload a, shell: printf a >>@/reloads}", "{name: reload b, shell: printf b >>@/reloads}"];

fn an_edit_is_reported_and_repaired_only_where_that_is_asked() {
    let origin = Origin::new();
    origin.play(&FILES, &RELOADS);
    let agent = Agent::start(&origin, "{repair: '@/a'}");
    origin.sh("chmod 666 @/b");
    agent.tells(&["finding", "edited", "file:@/b"], 1);
    origin.project.aplomb(&["agent", "status"]).ends_with(2).says("mode");

    for (round, edit) in
        ["rm @/a", "chmod 777 @/a", "ln -sf b @/a", "echo mine >@/new; mv @/new @/a"].into_iter().enumerate()
    {
        origin.sh(edit);
        agent.leaves("reloads", &format!("ab{}", "a".repeat(round + 1)));
        agent.rests_at("drift");
        assert_eq!(origin.sh("cat @/a; stat -c ' %a' @/a @/b"), "right 640\n 666");
    }
    agent.signal("HUP");
    origin.project.aplomb(&["log"]).success().says("repair");
    origin.project.aplomb(&["explain", "localhost", &origin.filled("@/a")]).success().says("repair");
    origin.project.aplomb(&["undo"]).success();
    agent.tells(&["repair", "left", "file:@/a"], 1);
    assert_eq!(origin.sh("cat @/a; stat -c %a @/b"), "mine\n666");
    origin.sh("printf right >@/a; chmod 640 @/a @/b");
    agent.rests_at("agrees");
    origin.project.aplomb(&["drift"]).success();
}

fn a_repair_waits_for_the_writer_and_for_a_hold() {
    let origin = Origin::new();
    origin.play(&["copy: {content: right, dest: '@/{{ item }}'}\n    loop: [a, held, witness]"], &[]);
    let agent = Agent::start(&origin, "{repair: '@/*'}");
    let held = origin.filled("@/held");
    origin.project.aplomb(&["hold", "localhost", &held, "--for", "1h", "--reason", "fix"]).success();
    let mut writer = File::create(origin.at("out/a")).unwrap();
    writer.write_all(b"half").unwrap();
    origin.sh("printf fix >@/held");
    agent.tells(&["finding", "edited", "file:@/a"], 1);
    agent.tells(&["finding", "held", "file:@/held"], 1);
    origin.sh("printf mine >@/witness");
    agent.leaves("witness", "right");
    assert_eq!([origin.out("a"), origin.out("held")], ["half", "fix"]);

    drop(writer);
    agent.leaves("a", "right");
    agent.rests_at("agrees");
    assert_eq!(origin.out("held"), "fix");
    origin.project.aplomb(&["hold", "localhost", &held, "--for", "2s", "--reason", "fix"]).success();
    agent.leaves("held", "right");
}

fn what_the_ledger_does_not_keep_comes_from_the_playbook() {
    let origin = Origin::new();
    origin.sh("echo theirs >@/shared");
    let tasks = [
        "{copy: {content: s3cret, dest: @/secret}, no_log: true, notify: reload a}",
        "{lineinfile: {path: @/shared, regexp: ^port, line: port 22}, notify: reload b}",
        "copy: {content: right, dest: @/other}",
        "{shell: printf x >>@/commands, args: {creates: @/commands}}",
    ];
    origin.play(&tasks, &RELOADS);
    let agent = Agent::start(&origin, "{repair: '@/s*'}");
    origin.sh("rm @/other @/commands; printf mine >@/secret");
    agent.leaves("reloads", "aba");
    agent.rests_at("drift");
    origin.sh("sed -i 's/22/23/; s/theirs/still theirs/' @/shared");
    agent.leaves("reloads", "abab");
    assert_eq!(
        ["secret", "shared", "other", "commands"].map(|name| origin.out(name)),
        ["s3cret", "still theirs\nport 22\n", "<none>", "<none>"]
    );
    assert_eq!(origin.sh("grep -rl s3cret ../ledger ../ledger-agent/*.* ../log || true"), "");
}

fn a_writer_that_comes_during_a_repair_loses_nothing() {
    let origin = Origin::new();
    origin.play(
        &[
            "{copy: {content: right, dest: '@/f{{ item }}'}, with_sequence: start=10 end=69}",
            "lineinfile: {path: @/lines, regexp: ^k=, line: k=1, create: true}",
            r#"debug: {msg: "{{ lookup('pipe', 'if rm @/once 2>&1; then echo late >>@/lines; fi') }}"}"#,
        ],
        &[],
    );
    let agent = Agent::start(&origin, "{repair: '@/**'}");
    agent.signal("STOP");
    origin.sh("for file in @/f??; do printf edit >$file; done");
    agent.signal("CONT");
    agent.leaves("f10", "right");
    let mut writer = File::options().append(true).open(origin.at("out/f69")).unwrap();
    agent.tells(&["repair", "repaired"], 59);
    writer.write_all(b" goes on").unwrap();
    assert!(origin.out("f69").ends_with(" goes on"));
    drop(writer);
    agent.leaves("f69", "right");
    agent.rests_at("agrees");

    origin.sh("touch @/once; echo k=2 >@/new; mv @/new @/lines");
    agent.leaves("lines", "k=1\nlate\n");
}

fn an_edit_that_cannot_be_kept_is_left() {
    let origin = Origin::new();
    origin.release("right");
    let agent = Agent::start(&origin, "{repair: '@/**'}");
    origin.sh("mkfifo @/new; mv @/new @/a");
    agent.tells(&["repair", "left", "file:@/a"], 1);
    agent.rests_at("drift");
    origin.sh("test -p @/a; rm @/a");
    agent.leaves("a", "right");
}

fn a_rulebook_acts_on_the_agents_events() {
    let origin = Origin::new();
    origin.release("right");
    let agent = Agent::start(&origin, "{}");
    let rulebook = r#"
- name: edits
  hosts: localhost
  sources: [aplomb.agent: {path: ../ledger-agent/events.jsonl, limit_hosts: false}]
  rules:
  - name: note
    condition: event.agent.event == "finding" and event.agent.kind == "edited"
    actions:
    - run_module: {name: copy, module_args: {dest: @/noted, content: "{{ event.agent.resource }}"}}
    - shutdown:
"#;
    origin.write("rules.yml", rulebook);
    let log = File::create(origin.at("reacting")).unwrap();
    let mut command = origin.project.aplomb_command();
    let mut reacting =
        command.args(["react", "rules.yml", "-i", "localhost,", "-c", "local"]).stdout(log).spawn().unwrap();
    agent.until(|| fs::read_to_string(origin.at("reacting")).unwrap().contains("Waiting"));
    origin.sh("printf edit >@/a");
    agent.leaves("noted", &origin.filled("file:@/a"));
    assert!(reacting.wait().unwrap().success());
}

fn a_fight_ends_in_two_owners() {
    let origin = Origin::new();
    origin.release("right");
    let agent = Agent::start(&origin, "{repair: '@/**'}");
    for round in 1..=3 {
        origin.sh("printf theirs >@/new; mv @/new @/a");
        agent.tells(&["repair", "repaired"], round);
    }
    origin.sh("printf theirs >@/a");
    agent.tells(&["finding", "two-owners", "file:@/a"], 1);
    agent.rests_at("drift");
    assert_eq!((origin.out("a"), agent.count(&["repair"])), ("theirs".into(), 3));
}

fn runs_are_no_hand_edits_and_a_push_is_undone() {
    let origin = Origin::new();
    origin.release("one");
    let agent = Agent::start(&origin, "{repair: '@/**', interval: 1s}");
    let second = origin.release("two");
    agent.tells(&["pull", "applied", &second], 1);
    origin.play(&["copy: {content: pushed, dest: @/a}"], &[]);
    origin.project.aplomb(&["apply"]).success().says("the agent on localhost manages");
    agent.tells(&["finding", "pending", "file:@/a"], 1);
    assert_eq!(origin.out("a"), "pushed");
    agent.signal("HUP");
    agent.leaves("a", "two");
    agent.rests_at("agrees");
    assert_eq!(agent.count(&["edited"]) + agent.count(&["repair"]), 0);

    origin.commit_with("");
    agent.tells(&["finding", "unknown", "refused"], 1);
    origin.sh("printf mine >@/a");
    agent.leaves("a", "two");
}

fn a_moved_folder_and_an_overflow_hide_no_edit() {
    let origin = Origin::new();
    origin.play(&["file: {path: @/x/y, state: directory}", "copy: {content: right, dest: @/x/y/a}"], &[]);
    let agent = Agent::start(&origin, "{}");
    origin.sh("mv @/x @/old");
    agent.tells(&["finding", "deleted", "file:@/x/y/a"], 1);
    origin.sh("cp -a @/old @/x");
    agent.rests_at("agrees");

    agent.signal("STOP");
    let room: usize =
        fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let mut noise = ["p", "q"].map(|name| File::create(origin.at("out/x/y").join(name)).unwrap());
    (0..=room).for_each(|turn| noise[turn % 2].write_all(b".").unwrap());
    origin.sh("printf mine >@/x/y/a");
    let seen = agent.count(&["finding", "host-moved", "file:@/x/y/a"]);
    agent.signal("CONT");
    agent.tells(&["finding", "host-moved", "file:@/x/y/a"], seen + 1);
}

/// Gives its port and the requests that it has accepted. It turns the first down.
fn listener() -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
    let (port, shared) = (listener.local_addr().unwrap().port(), heard.clone());
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let (mut stream, mut request) = (BufReader::new(stream.unwrap()), String::new());
            while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).unwrap() > 0 {}
            let length = request
                .to_lowercase()
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            (&mut stream).take(length.unwrap()).read_to_string(&mut request).unwrap();
            shared.lock().unwrap().extend((number > 0).then_some(request));
            let status = if number > 0 { 200 } else { 503 };
            write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
        }
    });
    (port, heard)
}

fn a_change_of_verdict_is_told_and_a_dead_agent_is_not_fine() {
    let (origin, (port, heard)) = (Origin::new(), listener());
    origin.release("right");
    origin.sh("echo tk_1 >@/token");
    let to = format!(
        "[{{ntfy: 'http://127.0.0.1:{port}/topic', token_file: '@/token'}}, {{webhook: 'http://127.0.0.1:{port}/hook'}}]"
    );
    let guards = "guards: [{name: has token, hosts: localhost, command: test -e @/token}]";
    let agent = Agent::start(&origin, &format!("{{notify: {to}, metrics: '@/agent.prom'}}\n{guards}"));
    assert!(origin.out("agent.prom").contains("aplomb_agent_verdict{verdict=\"agrees\"} 1"));
    assert!(!origin.out("agent.prom").contains("last_success_timestamp_seconds 0"));
    origin.project.aplomb(&["agent", "status"]).success().says("is watching");
    Run::of(&mut origin.command("agent", &["--unsigned"])).ends_with(1).says("already running");

    origin.sh("printf hush-hush >@/a");
    agent.rests_at("drift");
    origin.sh("printf right >@/a");
    agent.until(|| heard.lock().unwrap().len() == 4);
    let requests = heard.lock().unwrap().clone();
    let to = |path: &str| requests.iter().filter(|request| request.starts_with(path)).collect::<Vec<_>>();
    let (topic, hook) = (to("POST /topic "), to("POST /hook "));
    assert!(topic[0].contains("Bearer tk_1") && topic[0].contains(&origin.filled("edited @/a")), "{topic:?}");
    assert!(topic[1].contains("agrees (was drift)") && !requests.concat().contains("hush"), "{topic:?}");
    let body: Value = serde_json::from_str(hook[0].split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(
        [&body["verdict"], &body["previous"], &body["findings"][0]["kind"]],
        ["drift", "agrees", "edited"]
    );

    origin.sh("mv @/token @/away");
    agent.signal("HUP");
    agent.tells(&["guard", "has token", "fail", "pass"], 1);
    origin.sh("mv @/away @/token");
    agent.signal("HUP");
    agent.rests_at("agrees");
    agent.signal("KILL");
    agent.until(|| origin.status()["life"] == "not-running");
    assert_eq!(origin.status()["agent"]["verdict"], "unknown");
    origin.project.aplomb(&["agent", "status"]).ends_with(3).says("is not running");
}
