//! `rollout`: waves, gates, the way back, and failover. The dead-man switch has its own tests.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Fleet, Run, in_repository};

const REFUSED: i32 = 1;
const RESTORED: i32 = 6;
const NOT_RESTORED: i32 = 7;

pub fn tests() -> Vec<Trial> {
    host_tests![
        waves_land_or_a_fault_in_the_third_restores_all_three,
        a_gate_that_is_red_beforehand_stops_the_rollout_unless_it_is_expected,
        with_no_section_a_failed_task_or_unit_halts_at_the_canary,
        twins_change_apart_and_their_outages_are_measured,
        an_interrupted_rollout_is_resumed_or_undone_from_another_controller,
        what_was_delegated_is_undone_and_what_cannot_be_is_reported,
        what_a_plan_cannot_foresee_is_still_accounted_for,
        a_host_gets_only_the_plays_and_files_that_were_planned,
        the_example_keeps_a_bad_change_from_haproxys_clients,
    ]
}

/// `/etc/app.conf` holds `value`, and the handler loads it into `/run/app`, which the gate reads.
const APP: &str = "
- hosts: fleet
  gather_facts: false
  tasks:
    - {name: Configure, copy: {content: '{{ value }}', dest: /etc/app.conf}, notify: Load}
    - import_tasks: more.yml
  handlers:
    - {name: Load, shell: 'cp /etc/app.conf /run/app; echo $(cat /run/app) $(date +%s%N) >> /run/loads'}
";
const GATE: &str = "guards: [{name: app is well, hosts: fleet, files: /run/app, contains: good}]";

fn aplomb(fleet: &Fleet, line: &str) -> Run {
    Run::of(fleet.project.aplomb_command().args(aplomb_pytext::shell::split(line).unwrap()))
}

#[track_caller]
fn report(fleet: &Fleet, flags: &str, code: i32) -> Value {
    serde_json::from_str(&aplomb(fleet, &format!("rollout --format json {flags}")).ends_with(code).stdout)
        .unwrap()
}

/// Converged on `good 1`.
fn app(count: usize, rollout: &str) -> Fleet {
    let fleet = Fleet::up(count, &[]);
    fleet.project.write("site.yml", APP);
    set_rules(&fleet, rollout);
    set_more(&fleet, "[]");
    set_value(&fleet, "good 1");
    aplomb(&fleet, "apply").success();
    fleet
}

fn set_rules(fleet: &Fleet, rollout: &str) {
    fleet
        .project
        .write("aplomb.yml", format!("{GATE}\nrollout: {{gates: [app is well], soak: 0s, {rollout}}}\n"));
}

fn set_value(fleet: &Fleet, value: &str) {
    fleet.project.write("group_vars/all.yml", format!("value: \"{value}\"\n"));
}

fn set_more(fleet: &Fleet, tasks: &str) {
    fleet.project.write("more.yml", tasks);
}

/// What each host has loaded, checked against its file.
#[track_caller]
fn loaded(fleet: &Fleet, count: usize) -> Vec<String> {
    (1..=count)
        .map(|host| fleet.on(&format!("h{host}"), "cmp /etc/app.conf /run/app; cat /run/app"))
        .collect()
}

fn each<'a>(report: &'a Value, list: &str, key: &str) -> Vec<&'a Value> {
    report[list].as_array().unwrap().iter().map(|item| &item[key]).collect()
}

fn waves_land_or_a_fault_in_the_third_restores_all_three() {
    let fleet = app(5, "waves: [1, 25%, 100%]");
    set_value(&fleet, "{{ {'h1': 'good 1', 'h5': 'bad'}[inventory_hostname] | default('good 2') }}");
    let halted = report(&fleet, "", RESTORED);
    assert_eq!(each(&halted, "waves", "hosts"), [&json!(["h2"]), &json!(["h3"]), &json!(["h4", "h5"])]);
    assert_eq!(
        (each(&halted, "causes", "what"), each(&halted, "causes", "host")),
        (vec![&json!("app is well")], vec![&json!("h5")])
    );
    assert_eq!(each(&halted, "undone", "host"), ["h4", "h5", "h3", "h2"]);
    assert_eq!(loaded(&fleet, 5), ["good 1"; 5]);
    let last_load =
        |host| fleet.on(host, "tail -1 /run/loads").rsplit(' ').next().unwrap().parse::<u128>().unwrap();
    assert!(last_load("h5") < last_load("h3") && last_load("h3") < last_load("h2"));
    assert_eq!(fleet.on("h1", "wc -l < /run/loads"), "1");

    // Unlike under --limit, a template sees the whole play in every wave.
    set_value(&fleet, "good {{ ansible_play_hosts | length }}");
    aplomb(&fleet, "plan -o saved").success();
    aplomb(&fleet, "rollout --plan saved").success().says("landed: 5 hosts in 3 waves.");
    assert_eq!(loaded(&fleet, 5), ["good 5"; 5]);
    aplomb(&fleet, "drift").success();
    aplomb(&fleet, "rollout").success().says("no host needed a change");
    aplomb(&fleet, "rollout --undo").success().says("restored: 5 of 5 hosts");
    assert_eq!(loaded(&fleet, 5), ["good 1"; 5]);
    aplomb(&fleet, "rollout --undo").ends_with(REFUSED);
}

/// False green 37.
fn a_gate_that_is_red_beforehand_stops_the_rollout_unless_it_is_expected() {
    let fleet = app(2, "");
    set_value(&fleet, "broken");
    aplomb(&fleet, "apply").success();
    set_value(&fleet, "still broken");
    aplomb(&fleet, "rollout")
        .ends_with(REFUSED)
        .says("already red, before any change")
        .says("`app is well` on h2");
    aplomb(&fleet, "rollout --expect-red 'app is wel'").ends_with(REFUSED).says("is not in `rollout.gates`");
    assert_eq!(fleet.on("h1", "wc -l < /run/loads"), "2");

    aplomb(&fleet, "rollout --expect-red 'app is well'")
        .ends_with(RESTORED)
        .says("what was expected to be red still is")
        .says("1 host never got the change");
    assert_eq!(loaded(&fleet, 2), ["broken"; 2]);
    set_value(&fleet, "good again");
    aplomb(&fleet, "rollout --expect-red 'app is well'").success();

    // A gate that cannot be read is red too.
    set_value(&fleet, "good 3");
    fleet.project.write(
        "aplomb.yml",
        "guards: [{name: slow, hosts: h1, command: sleep 9, timeout: 200ms}]\nrollout: {gates: slow}",
    );
    aplomb(&fleet, "rollout").ends_with(REFUSED).says("`slow` on h1");
    aplomb(&fleet, "rollout --limit h2").ends_with(REFUSED).says("nothing to examine");
    assert_eq!(loaded(&fleet, 2), ["good again"; 2]);
}

/// False green 36.
fn with_no_section_a_failed_task_or_unit_halts_at_the_canary() {
    let fleet = app(3, "");
    fleet.project.write("aplomb.yml", "name: demo\n");
    // It crashes soon after it starts with a bad value, and systemd starts it again until its limit.
    let unit =
        "[Service]\nRestart=always\nExecStart=/bin/sh -c 'grep -q good /etc/app.conf && exec sleep 9999'";
    std::fs::write(fleet.bed().root("h1").join("etc/systemd/system/job.service"), unit).unwrap();
    fleet.on("h1", "systemctl daemon-reload; systemctl start job");
    let restart = "\n    - {name: Restart, listen: Load, service: {name: job, state: restarted}}\n";
    fleet.project.write("site.yml", [APP.trim_end(), restart].concat());
    set_value(&fleet, "bad");
    let halted = aplomb(&fleet, "rollout").ends_with(RESTORED);
    halted.says("no managed unit has failed on h1: job.service").says("2 hosts never got the change");
    assert_eq!(loaded(&fleet, 3), ["good 1"; 3]);
    fleet.on("h1", "systemctl is-active job");

    fleet.project.write("site.yml", APP);
    set_rules(&fleet, "waves: 2");
    set_value(&fleet, "good 2");
    set_more(&fleet, "- {name: Check, stat: {path: /}, failed_when: inventory_hostname == 'h2'}");
    aplomb(&fleet, "rollout").ends_with(RESTORED).says("Check on h2");
    assert_eq!(loaded(&fleet, 3), ["good 1"; 3]);
    assert_eq!(fleet.on("h3", "wc -l < /run/loads"), "1");
}

/// False green 39.
fn twins_change_apart_and_their_outages_are_measured() {
    let fleet = app(3, "waves: 100%, apart: 'h1:h2'");
    set_value(&fleet, "good 2");
    set_more(&fleet, "- {shell: 'echo restarting > /run/app; sleep 2', when: inventory_hostname != 'h3'}");
    let landed = report(&fleet, "", 0);
    assert_eq!(each(&landed, "waves", "hosts"), [&json!(["h1", "h3"]), &json!(["h2"])]);
    assert_eq!(each(&landed, "outages", "host"), ["h1", "h2"]);
    assert!(
        each(&landed, "outages", "seconds").iter().all(|seconds| seconds.as_f64() > Some(0.0)),
        "{landed}"
    );

    set_rules(&fleet, "apart: dsn");
    aplomb(&fleet, "rollout").ends_with(REFUSED).says("`dsn` in `rollout.apart` names no host");
    set_rules(&fleet, "waves: 100%");
    set_value(&fleet, "good 3");
    let mut terminal = fleet.project.command("script");
    terminal.args(["-qec", "\"$APLOMB\" rollout", "/dev/null"]).env("APLOMB", env!("CARGO_BIN_EXE_aplomb"));
    Run::of(&mut terminal)
        .success()
        .says("wave 1/1  applying   h")
        .says("gate      red        app is well, on h");
}

/// Kills the controller while `h2`, the second wave, is between its write and its handler.
fn interrupt_in_the_second_wave(fleet: &Fleet, flags: &str) {
    fleet.on("h2", "touch /run/stall; rm -f /run/stalled");
    let mut command = fleet.project.command("sh");
    command.args(["-c", "echo $$ > ../pid; exec \"$0\" rollout $1", env!("CARGO_BIN_EXE_aplomb"), flags]);
    let mut controller: Child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let limit = Instant::now() + Duration::from_secs(120);
    while fleet.bed().shell("h2", "test -e /run/stalled").code != 0 {
        assert!(
            Instant::now() < limit && controller.try_wait().unwrap().is_none(),
            "the second wave never began"
        );
    }
    Run::of(fleet.project.command("sh").args(["-c", "kill -9 $(cat ../pid)"])).success();
    controller.wait().unwrap();
    fleet.on("h2", "rm /run/stall");
    // Another controller knows nothing that this one did.
    std::fs::remove_dir_all(fleet.project.scratch().join("home/.local/state")).unwrap();
    while aplomb(fleet, "drift").stdout.contains("was changing the host") {
        assert!(Instant::now() < limit, "the lock was never freed");
    }
}

fn an_interrupted_rollout_is_resumed_or_undone_from_another_controller() {
    let fleet = app(3, "waves: 1, deadline: 10m");
    let stall =
        "- {shell: 'while [ -e /run/stall ]; do touch /run/stalled; sleep 0.1; done', changed_when: false}";
    set_more(&fleet, stall);
    aplomb(&fleet, "rollout --resume").ends_with(REFUSED).says("no rollout was interrupted");
    set_value(&fleet, "good 2");
    interrupt_in_the_second_wave(&fleet, "");
    aplomb(&fleet, "rollout").ends_with(REFUSED).says("was interrupted, on h2");
    // The command is not known to have changed nothing.
    aplomb(&fleet, "rollout --undo")
        .ends_with(NOT_RESTORED)
        .says("file:/etc/app.conf on h")
        .says("Cannot be taken back");
    assert_eq!(loaded(&fleet, 3), ["good 1"; 3]);

    interrupt_in_the_second_wave(&fleet, "");
    let behind = ["-f", "-1h", env!("CARGO_BIN_EXE_aplomb"), "rollout", "--resume"];
    Run::of(fleet.project.command("faketime").args(behind)).ends_with(REFUSED).says("has yet to begin");
    aplomb(&fleet, "rollout --resume").success().says("landed: 3 hosts in 3 waves.");
    assert_eq!(loaded(&fleet, 3), ["good 2"; 3]);

    // A fault after the resumption takes the first controller's wave back too.
    set_value(&fleet, "{{ 'bad' if inventory_hostname == 'h3' else 'good 3' }}");
    interrupt_in_the_second_wave(&fleet, "");
    assert_eq!(each(&report(&fleet, "--resume", NOT_RESTORED), "undone", "host"), ["h3", "h2", "h1"]);
    assert_eq!(loaded(&fleet, 3), ["good 2"; 3]);

    // It carries on with the first controller's selection, no more and no less.
    set_value(&fleet, "good 4");
    interrupt_in_the_second_wave(&fleet, "--limit h1,h2");
    aplomb(&fleet, "rollout --resume --limit h2").ends_with(REFUSED).says("included h1");
    aplomb(&fleet, "rollout --resume --skip-tags x").ends_with(REFUSED).says("other playbooks or tags");
    aplomb(&fleet, "rollout --resume").success().says("did not include h3");
    assert_eq!(loaded(&fleet, 3), ["good 4", "good 4", "good 2"]);
}

fn what_was_delegated_is_undone_and_what_cannot_be_is_reported() {
    let fleet = app(3, "waves: 1");
    set_value(&fleet, "{{ 'bad' if inventory_hostname == 'h2' else 'good 2' }}");
    set_more(&fleet, "- {copy: {content: x, dest: '/etc/member-{{ inventory_hostname }}'}, delegate_to: h3}");
    aplomb(&fleet, "rollout --limit h1,h2")
        .ends_with(RESTORED)
        .says("would need the controller: a delegated task changes h3");
    assert_eq!(fleet.on("h3", "ls /etc | grep -c member- || true"), "0");

    set_value(&fleet, "bad");
    set_more(&fleet, "- {name: Migrate, command: touch /srv/migrated}");
    aplomb(&fleet, "rollout").ends_with(NOT_RESTORED).says("Cannot be taken back\n  Migrate on h1");
    set_rules(&fleet, "revert: [{file: {path: /srv/migrated, state: absent}}]");
    aplomb(&fleet, "rollout").ends_with(RESTORED);
    fleet.on("h1", "test ! -e /srv/migrated");
    let by_result = "[{command: echo /srv/migrated, register: found}, {command: 'rm {{ found.stdout }}'}]";
    set_rules(&fleet, &format!("revert: {by_result}"));
    aplomb(&fleet, "rollout").ends_with(RESTORED).says("would need the controller: the revert task");
    fleet.on("h1", "test ! -e /srv/migrated");
    assert_eq!(loaded(&fleet, 3), ["good 1"; 3]);

    // As after a controller that died between the last wave's soak and `after_wave`.
    set_value(&fleet, "good 2");
    set_more(&fleet, "[]");
    fleet
        .project
        .write("back.yml", "- {hosts: fleet, gather_facts: false, tasks: [command: touch /run/back]}");
    set_rules(&fleet, "waves: 100%, after_wave: back.yml");
    aplomb(&fleet, "rollout").success();
    fleet.on("h3", "rm /run/back");
    aplomb(&fleet, "rollout --resume").success();
    fleet.on("h3", "test -e /run/back");
}

fn what_a_plan_cannot_foresee_is_still_accounted_for() {
    let fleet = app(2, "settle: 0s");
    set_value(&fleet, "bad");
    let probe = "- {command: echo new, register: ran, changed_when: false}\n";
    let unforeseen = |task: &str| {
        set_more(&fleet, &format!("{probe}- {{{task}, when: ran.rc == 0}}"));
        aplomb(&fleet, "rollout --limit h1")
    };
    unforeseen("copy: {content: x, dest: /srv/member}, delegate_to: h2").ends_with(RESTORED);
    fleet.on("h2", "test ! -e /srv/member");
    unforeseen("name: Migrate, command: 'true', delegate_to: h2")
        .ends_with(NOT_RESTORED)
        .says("Migrate on h2");
    unforeseen("name: Publish, command: 'true', delegate_to: localhost")
        .ends_with(NOT_RESTORED)
        .says("Publish on localhost");
    unforeseen("add_host: {name: '{{ ran.stdout }}'}").says("add_host on new: The plan could not predict");

    // The service is slower to load than the gates are to be read.
    set_more(&fleet, "[]");
    let slow = "systemd-run -q sh -c \"grep -q bad /etc/app.conf || sleep 0.3; cp /etc/app.conf /run/app\"; ! grep -q bad /etc/app.conf || cp /etc/app.conf /run/app; : ";
    fleet.project.write("site.yml", APP.replace("cp /etc/app.conf /run/app; ", slow));
    aplomb(&fleet, "rollout").ends_with(RESTORED);
}

fn a_host_gets_only_the_plays_and_files_that_were_planned() {
    let fleet = Fleet::up(2, &[]);
    let plays = "
- {hosts: all, gather_facts: false, tasks: [{copy: {content: x, dest: /srv/listed}, run_once: true}]}
- hosts: localhost
  gather_facts: false
  tasks: [{add_host: {name: h2}}, {copy: {content: new, dest: '{{ playbook_dir }}/files/made'}}]
- {hosts: all, gather_facts: false, tasks: [{copy: {src: made, dest: /srv/}}]}
";
    fleet.project.write("site.yml", plays);
    fleet.project.write("files/made", "old");
    fleet.project.write("aplomb.yml", "rollout: {soak: 0s}");
    aplomb(&fleet, "rollout -i h1,").success().says("task at site.yml:2 runs once in each wave");
    assert_eq!(fleet.on("h2", "test ! -e /srv/listed && cat /srv/made"), "new");

    // Two names for one machine share its switch, also for a later controller.
    fleet.project.write("twins", "a ansible_host=h1\nb ansible_host=h1\n");
    let play = "- hosts: all
  gather_facts: false
  tasks: [{copy: {content: x, dest: '/etc/twin-{{ inventory_hostname }}'}, notify: Load}]
  handlers: [{name: Load, command: 'true'}]";
    fleet.project.write("site.yml", play);
    aplomb(&fleet, "rollout -i twins").success();
    aplomb(&fleet, "rollout -i twins --undo").success();

    // As if someone saved a file between two waves.
    let task = "{copy: {src: '{{ item }}', dest: /etc/}, with_fileglob: 'files/*'}";
    fleet.project.write("site.yml", format!("- {{hosts: fleet, gather_facts: false, tasks: [{task}]}}"));
    let save = "{command: 'touch {{ playbook_dir }}/files/untried'}";
    fleet.project.write("save.yml", format!("- {{hosts: localhost, gather_facts: false, tasks: [{save}]}}"));
    fleet.project.write("aplomb.yml", "rollout: {soak: 0s, after_wave: save.yml}");
    aplomb(&fleet, "rollout").ends_with(RESTORED).says("files/untried changed during the rollout");
    fleet.on("h2", "test ! -e /etc/untried");
}

fn the_example_keeps_a_bad_change_from_haproxys_clients() {
    let fleet = Fleet::up(4, &[]);
    fleet.project.copy_from(&in_repository("examples/rollout"));
    fleet.project.write("inventory.ini", "[balancer]\nh1\n[standby]\nh2\n[web]\nh3\nh4\n");
    let inventory = "-i inventory.ini";
    aplomb(&fleet, &format!("apply {inventory}")).success();
    let poll = "import time, urllib.request\nwhile True:\n  try: print(urllib.request.urlopen('http://127.0.0.1/', timeout=20).read().decode(), end='', flush=True)\n  except OSError as fault: print('error', fault, flush=True)\n  time.sleep(0.02)";
    std::fs::write(fleet.bed().root("h1").join("root/poll.py"), poll).unwrap();
    let wait_for = |answer: &str| {
        fleet.on(
            "h1",
            &format!("timeout 60 sh -c 'until grep -q \"{answer}\" /root/answers; do sleep 0.1; done'"),
        )
    };
    fleet.on("h1", "systemd-run -q -p StandardOutput=file:/root/answers python3 /root/poll.py");
    wait_for("release 1 on h4");

    fleet.project.write("group_vars/web.yml", "{release: 2, status: 500}");
    let halted = report(&fleet, inventory, RESTORED);
    assert_eq!((each(&halted, "undone", "host"), &halted["on_failure"]), (vec![&json!("h3")], &json!([])));
    wait_for("release 0 on h2");
    fleet.project.write("group_vars/web.yml", "{release: 3, status: 200}");
    aplomb(&fleet, &format!("rollout {inventory}")).success();
    ["release 3 on h3", "release 3 on h4"].into_iter().for_each(|answer| drop(wait_for(answer)));
    assert_eq!(fleet.on("h1", "grep -v '^release [013] ' /root/answers || true"), "");
}
