//! Guards, alone and in `drift`.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Fleet, Project, Run};

pub fn tests() -> Vec<Trial> {
    let mut all = tests![
        a_selection_neither_passes_nor_fails_what_it_leaves_out,
        every_format_shows_guards,
        values_come_from_the_hosts_variables
    ];
    all.extend(host_tests![
        checks_that_went_quiet,
        kinds_that_ask_a_service,
        units_and_timers,
        guards_reach_hosts_as_the_ledger_does
    ]);
    all
}

/// Each guard is the inside of a mapping.
fn write_guards(project: &Project, guards: &[&str]) {
    project.write("aplomb.yml", format!("guards:\n- {{{}}}\n", guards.join("}\n- {")));
}

/// Each result is `NAME HOST REASON EXAMINED`. The verdict and the exit code must follow from them.
#[track_caller]
fn gives(project: &Project, line: &str, expected: &[&str]) -> Run {
    let run = project.aplomb(&line.split(' ').chain(["--format", "json"]).collect::<Vec<_>>());
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run}"));
    let results = report["guards"].as_array().unwrap_or_else(|| panic!("{run}"));
    let label = |result: &Value| {
        let [name, host, reason] = ["name", "host", "reason"].map(|key| result[key].as_str().unwrap_or("-"));
        format!("{name} {host} {reason} {}", result["examined"])
    };
    assert_eq!(results.iter().map(label).collect::<Vec<_>>(), expected, "{run}");
    let rank = |result: &Value| match (result["reason"].as_str().unwrap(), result["status"].as_str().unwrap())
    {
        ("holds", "pass") => (0, 0, "agrees"),
        ("violated" | "target-gone", "fail") => (2, 2, "drift"),
        (_, status) => (1, if status == "unknown" { 3 } else { -1 }, "unknown"),
    };
    let (_, code, verdict) = results.iter().map(rank).max().unwrap();
    assert_eq!(report["verdict"], verdict, "{run}");
    run.ends_with(code)
}

/// The hosts `a` and `b` are this machine.
fn local(guards: &[&str]) -> Project {
    let project = Project::new();
    project.write("ansible.cfg", "[defaults]\ninventory = hosts\n");
    project.write("hosts", "[pair]\na\nb\n[empty]\n[all:vars]\nansible_connection=local\n");
    write_guards(&project, guards);
    project
}

fn a_selection_neither_passes_nor_fails_what_it_leaves_out() {
    let project = local(&[
        "name: one, hosts: 'a,!absent', command: 'true'",
        "name: both, hosts: pair, command: 'true'",
        "name: twins, hosts: pair, files: /etc/passwd, identical: true",
    ]);
    gives(&project, "guard twins one", &["twins a holds 1", "twins b holds 1", "one a holds 1"]);
    gives(&project, "drift -l b", &["both b holds 1"])
        .says("\"guards_left_out\": [\n    \"one\",\n    \"twins\"");
    project.aplomb(&["guard", "-l", "b"]).success().says("Guards: 1 passed, 2 left out.");
    project.aplomb(&["guard", "one", "-l", "b"]).ends_with(1).says("--limit leaves out the hosts of `one`");
    project
        .aplomb(&["guard", "twin", "--format", "json"])
        .ends_with(1)
        .says("`twins`?")
        .says("\"verdict\": null");
    project.aplomb(&["guard", "--wrong"]).ends_with(1);

    let gone = [
        "name: typo, hosts: 'a,c', command: 'true'",
        "name: empty, hosts: empty, command: 'true'",
        "name: alone, hosts: a, files: /etc/passwd, identical: true",
        "name: renamed, hosts: 'web:a:!web2', command: 'true'",
    ];
    write_guards(&project, &gone);
    let expected = [
        "typo - target-gone 0",
        "typo a holds 1",
        "empty - target-gone 0",
        "alone - target-gone 0",
        "renamed - target-gone 0",
        "renamed a holds 1",
    ];
    gives(&project, "drift", &expected);
    write_guards(&project, &["name: one, hosts: a, command: 'true'"]);
    project.aplomb(&["drift", "-l", "b"]).ends_with(1).says("--limit leaves out");
    project.write("aplomb.yml", "");
    project.aplomb(&["guard"]).ends_with(1).says("this project has no guards");
    project.aplomb(&["drift"]).ends_with(1).says("site.yml could not be found");
}

fn every_format_shows_guards() {
    let project = local(&[
        "name: good, hosts: pair, command: 'true'",
        "name: bad, files: '*.txt', never: tok.n",
        "name: slow, hosts: b, command: sleep 60, timeout: 50ms",
    ]);
    project.write("a.txt", "one\ntoken=hunter2\n");
    project.write("b.txt", "");
    let formats: [(&str, &[&str]); 5] = [
        (
            "text",
            &[
                "Guards: 1 failed, 1 unknown, 1 passed.\n\nguard  bad\n",
                "a.txt matches `never` on line 2.",
                "pass     good  on a, b  2 targets examined\n",
            ],
        ),
        (
            "json",
            &[
                "\"kind\": \"guard\"",
                "\"guard\": \"slow\"",
                "\"source\": \"aplomb.yml:3\"",
                "\"not_compared\": 1",
            ],
        ),
        ("markdown", &["### guard: `bad`\n", "- pass `good` on `a, b`: 2 targets examined\n"]),
        (
            "junit",
            &[
                "name=\"guard good\"><system-out>aplomb.yml:2: 1 target examined<",
                "name=\"guard bad\"><failure ",
                "name=\"guard slow\"><error ",
            ],
        ),
        (
            "prometheus",
            &[
                "_guard{guard=\"good\",host=\"a\",status=\"pass\"} 1\n",
                "_guard{guard=\"bad\",host=\"\",status=\"pass\"} 0\n",
                "_guard_examined{guard=\"bad\",host=\"\"} 2\n",
                "_findings{host=\"\",kind=\"guard\"} 1\n",
            ],
        ),
    ];
    for (format, parts) in formats {
        let run = project.aplomb(&["drift", "--diff", "--format", format]).ends_with(2);
        assert!(!run.to_string().contains("hunter2"), "{run}");
        parts.iter().fold(run, |run, part| run.says(part));
    }
}

fn values_come_from_the_hosts_variables() {
    let project = local(&[
        "name: list, hosts: pair, from: controller, files: '{{ paths }}', contains: '{{ wanted }}'",
        "name: words, hosts: a, from: controller, command: [test, '{{ ansible_host ~ spaced }}', '=', 'ax; exit 1']",
        "name: undefined, hosts: a, tcp: '{{ port }}'",
        "name: secret, hosts: a, from: controller, files: two, contains: \"{{ token | b64encode }}\"",
    ]);
    project.write("group_vars/all.yml", "paths: [one, two]\nspaced: x; exit 1\ntoken: \"{{ 'marker-of-a-secret' | vault('p') | unvault('p') }}\"");
    project.write("host_vars/a.yml", "wanted: ^text$");
    project.write("host_vars/b.yml", "wanted: ''");
    ["one", "two"].iter().for_each(|name| project.write(name, "text\n"));
    let run = gives(
        &project,
        "guard",
        &[
            "list a holds 2",
            "list b template 0",
            "words a holds 1",
            "undefined a template 0",
            "secret a violated 1",
        ],
    );
    assert!(!run.stdout.contains("bWFya2Vy"), "{run}");
}

/// A target that is renamed away, an audit that stopped, and an old script that still leaks.
fn checks_that_went_quiet() {
    let fleet = Fleet::up(2, &[]);
    let project = &fleet.project;
    write_guards(
        project,
        &[
            "name: same, hosts: fleet, files: /root/audit.sh, identical: true, contains: ^audit",
            "name: ran, hosts: h1, files: /var/log/audit-report.dat, fresh: 8d",
            r"name: topic, hosts: h2, files: '/root/*.sh', never: 'https://ntfy\.sh'",
        ],
    );
    ["h1", "h2"]
        .iter()
        .for_each(|host| _ = fleet.on(host, "echo audit >/root/audit.sh; touch /var/log/audit-report.dat"));
    gives(project, "drift", &["same h1 holds 1", "same h2 holds 1", "ran h1 holds 1", "topic h2 holds 1"]);

    fleet.on("h1", "echo more >>/root/audit.sh; touch -d '9 days ago' /var/log/audit-report.dat");
    fleet.on("h2", r"printf '#!/bin/sh\ncurl https://ntfy.sh/my-topic\n' >/root/old.sh");
    let run = gives(
        project,
        "drift",
        &["same h1 violated 1", "same h2 violated 1", "ran h1 violated 1", "topic h2 violated 2"],
    );
    assert!(!run.stdout.contains("my-topic"), "{run}");
    run.says("/root/old.sh matches `never` on line 2.").says("differs from the copy on h2").says("9d ago");

    fleet.on("h1", "mv /var/log/audit-report.dat /var/log/audit.dat");
    fleet.on("h2", "mkdir /root/bin; mv /root/*.sh /root/bin");
    gives(
        project,
        "drift",
        &["same h1 no-twin 1", "same h2 target-gone 0", "ran h1 target-gone 0", "topic h2 target-gone 0"],
    );
    let closed = ["same h1 unreadable 0", "same h2 unreadable 0", "topic h2 unreadable 0"];
    gives(project, "guard same topic -u plain", &closed);
    gives(project, "guard topic -e ansible_port=9", &["topic h2 unreachable 0"]);
}

fn kinds_that_ask_a_service() {
    let fleet = Fleet::up(1, &[]);
    fleet.on(
        "h1",
        "apt-get install -qy --no-install-recommends dnsmasq-base >/dev/null
        systemd-run -q -p Type=forking dnsmasq --port 5300 --no-resolv --local=/lab/ \
            --host-record=db.lab,10.0.0.7,fd00::7 --cname=www.lab,db.lab
        mkdir -p /srv/www/folder; echo ready >/srv/www/ready
        systemd-run -q python3 -m http.server -d /srv/www 8080
        for _ in $(seq 1200); do ss -ltn | grep -q :8080 && break; sleep 0.1; done",
    );
    let cases = [
        ("http: 'http://127.0.0.1:8080/ready', body: read", "holds 1"),
        ("http: 'http://127.0.0.1:8080/ready', body: other", "violated 1"),
        ("http: 'http://127.0.0.1:8080/renamed'", "violated 1"),
        ("http: 'http://127.0.0.1:8080/folder'", "violated 1"),
        ("http: 'http://127.0.0.1:8080/folder', status: [200, 301]", "holds 1"),
        ("http: 'http://127.0.0.1:8081/'", "violated 1"),
        ("http: 'http://{{ ansible_all_ipv4_addresses[0] }}:8080/ready', from: controller", "holds 1"),
        ("http: 'http://127.0.0.1:8080/ready', from: controller", "violated 1"),
        ("tcp: 22", "holds 1"),
        ("tcp: 'localhost:8081'", "violated 1"),
        ("tcp: '{{ ansible_facts.all_ipv4_addresses[0] }}:22', from: controller", "holds 1"),
        ("dns: localhost, answer: 127.0.0.1", "holds 1"),
        ("dns: www.lab, server: '127.0.0.1:5300', answer: [10.0.0.7, 'fd00::7']", "holds 1"),
        ("dns: db.lab, server: '127.0.0.1:5300', answer: 10.0.0.8", "violated 1"),
        ("dns: renamed.lab, server: '127.0.0.1:5300'", "target-gone 0"),
        ("dns: db.elsewhere, server: '127.0.0.1:5300'", "violated 1"),
        ("dns: db.lab, server: '127.0.0.1:5301'", "violated 1"),
        ("command: 'cat /srv/www/ready | grep -q ready'", "holds 1"),
        ("command: [grep, -q, other, /srv/www/ready]", "violated 1"),
        ("command: /usr/local/bin/renamed --now", "target-gone 0"),
        ("command: [renamed]", "target-gone 0"),
    ];
    all_give(&fleet, "guard", &cases);
    all_give(&fleet, "guard", &[("command: 'sleep 600 & wait', timeout: 1s", "timeout 0")]);
    assert_eq!(fleet.on("h1", "pgrep -fc '^sleep 600' || true"), "0");
}

/// Each guard is for `h1`, and is given with its reason and count.
#[track_caller]
fn all_give(fleet: &Fleet, line: &str, cases: &[(&str, &str)]) -> Run {
    let (guards, expected): (Vec<String>, Vec<String>) = (cases.iter().zip(1..))
        .map(|((check, result), n)| {
            let timeout = if check.contains("timeout") { "" } else { ", timeout: 2m" };
            (format!("name: g{n}, hosts: h1, {check}{timeout}"), format!("g{n} h1 {result}"))
        })
        .unzip();
    write_guards(&fleet.project, &guards.iter().map(String::as_str).collect::<Vec<_>>());
    gives(&fleet.project, line, &expected.iter().map(String::as_str).collect::<Vec<_>>())
}

fn units_and_timers() {
    let fleet = Fleet::up(1, &[]);
    fleet.on(
        "h1",
        r"cd /etc/systemd/system
        for job in good bad reset never off lost busy; do
            printf '[Timer]\nOnActiveSec=1d\nUnit=%s-job.service\n' $job >$job.timer
            printf '[Service]\nType=oneshot\nExecStart=sh /run/%s\n' $job >$job-job.service
            echo true >/run/$job
        done
        systemctl start good.timer bad.timer reset.timer never.timer lost.timer busy.timer
        systemctl start good-job bad-job reset-job off-job busy-job
        echo false | tee /run/bad >/run/reset; echo sleep 600 >/run/busy
        systemctl start bad-job reset-job 2>/dev/null || systemctl reset-failed reset-job
        systemctl start --no-block busy-job
        sleep 2; journalctl --sync",
    );
    let cases = [
        ("unit: ssh", "holds 1"),
        ("unit: off.timer", "violated 1"),
        ("unit: renamed.service", "target-gone 0"),
        ("unit: good.timer, fresh: 1h", "holds 1"),
        ("unit: good.timer, fresh: 1s", "violated 1"),
        ("unit: bad.timer, fresh: 1h", "violated 1"),
        ("unit: reset.timer, fresh: 1h", "violated 1"),
        ("unit: never.timer, fresh: 1h", "violated 1"),
        ("unit: off.timer, fresh: 1h", "violated 1"),
        ("unit: off-job, fresh: 1h", "holds 1"),
        ("unit: busy.timer, fresh: 1h", "holds 1"),
        ("unit: renamed.timer, fresh: 1h", "target-gone 0"),
    ];
    let run = all_give(&fleet, "guard", &cases);
    run.says("bad.timer starts bad-job.service, which failed the last time it ran.")
        .says("has no run on record.");
    all_give(
        &fleet,
        "guard -u plain",
        &[&cases[..4], &[("unit: busy.timer, fresh: 1h", "unreadable 0")]].concat(),
    );
}

fn guards_reach_hosts_as_the_ledger_does() {
    let fleet = Fleet::up(1, &[]);
    fleet.project.write(
        "site.yml",
        "- {hosts: fleet, connection: local, gather_facts: false, tasks: [ping: ]}
- hosts: fleet
  remote_user: admin
  tasks:
  - {command: touch /tmp/task-ran, check_mode: false, changed_when: false}
  - {copy: {dest: /root/pretended, content: x}, become: true}",
    );
    let keeper = ("command: 'test $(id -un)-$SUDO_USER = root-admin'", "holds 1");
    let pretended = ("files: '/root/pretended{{ ansible_hostname[:0] }}', contains: x", "target-gone 0");
    // It travels with the first message, and is not sent again.
    let early = ("command: 'test ! -e /tmp/task-ran && mkdir /tmp/once'", "holds 1");
    all_give(&fleet, "drift", &[keeper, pretended, early]);
    all_give(&fleet, "guard", &[keeper, pretended]);
    all_give(&fleet, "guard -e ansible_user=plain", &[("command: 'test $(id -un) = plain'", "holds 1")]);
    all_give(&fleet, "guard -e ansible_user=plain -b", &[("tcp: 22", "unreachable 0")]);
    let down = all_give(&fleet, "drift -e ansible_port=9", &[("tcp: 22", "unreachable 0"); 2]);
    down.says("\"not_compared\": 1,");
}
