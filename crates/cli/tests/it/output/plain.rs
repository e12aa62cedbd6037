//! The lines of a pipe.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;

use super::{assert_has, assert_lacks, essentials, project, relative, run};
use crate::support::Run;

pub fn tests() -> Vec<Trial> {
    tests![
        a_run_reads_as_in_ansible,
        each_kind_of_result_has_its_line,
        diffs_come_only_when_asked_for,
        settings_hide_results_and_their_banners,
        colour_is_forced_or_absent,
        a_dry_run_ends_with_its_verdict,
        the_log_has_plain_lines_and_no_unasked_diff,
        results_of_the_free_strategy_follow_their_own_banner,
        one_module_reads_as_in_ansible,
    ]
}

fn a_run_reads_as_in_ansible() {
    let expected = "
PLAY [Site] ********************************************************************

TASK [ping] ********************************************************************
ok: [w1]

PLAY RECAP *********************************************************************
w1                         : ok=1    changed=0    unreachable=0    failed=0    skipped=0    rescued=0    ignored=0   \n
";
    assert_eq!(run(&project(1, "- ping:"), "apply").success().stdout, expected);
}

fn each_kind_of_result_has_its_line() {
    let project = project(
        1,
        "- {name: loop, ping: , loop: [1, {a: b}], when: item != 1, delegate_to: localhost, changed_when: true, notify: after}
         - {debug: {msg: é}}
         - {name: retry, fail: , retries: 1, delay: 0, ignore_errors: true}
         - {name: hidden, fail: , loop: [1], no_log: true, ignore_errors: true}
         - {name: more, include_tasks: more.yml, loop: [x]}
         - {name: away, ping: , delegate_to: far, ignore_unreachable: true}
         handlers: [{name: after, ping: }]",
    );
    project.write("more.yml", "- {name: inner, ping: , when: false}");
    project.write(
        "ansible.cfg",
        "[defaults]\ninventory = hosts\n[ssh_connection]\nssh_executable = /bin/false\n",
    );
    project.write("none.yml", "- hosts: nowhere");
    let output = essentials(&run(&project, "apply site.yml none.yml").success().stdout);
    assert_has(
        &output,
        "TASK [loop]\nskipping: [w1] => (item=1) \nchanged: [w1 -> localhost] => (item={'a': 'b'})\n",
    );
    let expected = r#"TASK [debug]
ok: [w1] => {
    "msg": "é"
}
TASK [retry]
FAILED - RETRYING: [w1]: retry (1 retries left).
fatal: [w1]: FAILED! => {"attempts": 1, "changed": false, "msg": "Failed as requested from task"}
...ignoring
TASK [hidden]
failed: [w1] (item=(censored due to no_log)) => {"censored": "#;
    assert_has(&output, expected);
    let file = project.path("more.yml");
    assert_has(
        &output,
        &format!("included: {} for w1 => (item=x)\nTASK [inner]\nskipping: [w1]\n", file.display()),
    );
    assert_has(&output, "fatal: [w1 -> far]: UNREACHABLE! => {\"changed\": false, ");
    assert_has(
        &output,
        "...ignoring\nRUNNING HANDLER [after]\nok: [w1]\nPLAY [nowhere]\nskipping: no hosts matched\n",
    );
    assert_has(&run(&project, "apply -v").stdout, r#"ok: [w1] => {"changed": false, "ping": "pong"}"#);
}

fn diffs_come_only_when_asked_for() {
    let project = project(
        1,
        r#"- {copy: {content: "a\nB\n", dest: f}}
           - {file: {path: f, mode: "0600"}}
           - {copy: {content: private, dest: g}, diff: false}"#,
    );
    project.write("f", "a\nb");
    assert_lacks(&run(&project, "apply -C").stdout, "---");
    let output = relative(&project, &run(&project, "apply -C -D").stdout);
    assert_has(
        &output,
        "--- before: f\n+++ after: f\n@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+B\n\nchanged: [w1]",
    );
    let modes = "@@ -1,4 +1,4 @@\n {\n-    \"mode\": \"0644\",\n+    \"mode\": \"0600\",\n     \"path\": \"f\"\n }\n\nchanged: [w1]";
    assert_has(&output, &format!("--- before\n+++ after\n{modes}"));
    assert_lacks(&output, "private");
}

fn settings_hide_results_and_their_banners() {
    let project =
        project(1, "- {name: a, ping: }\n- {name: b, ping: , when: false}\n- {name: c, command: 'true'}");
    for (setting, expected) in [
        ("ANSIBLE_DISPLAY_OK_HOSTS", "TASK [b]\nskipping: [w1]\n"),
        ("ANSIBLE_DISPLAY_SKIPPED_HOSTS", "TASK [a]\nok: [w1]\n"),
    ] {
        let output = Run::of(project.aplomb_command().arg("apply").env(setting, "false")).stdout;
        assert_has(
            &essentials(&output),
            &format!("PLAY [Site]\n{expected}TASK [c]\nchanged: [w1]\nPLAY RECAP"),
        );
    }
}

fn colour_is_forced_or_absent() {
    let output =
        Run::of(project(1, "- ping:").aplomb_command().arg("apply").env("ANSIBLE_FORCE_COLOR", "1")).stdout;
    assert_has(&output, "\n\x1b[0;32mok: [w1]\x1b[0m\n");
    let project = project(
        1,
        r#"- {command: "printf '\\033[2J\\302\\233'", failed_when: true, loop: ["a\e[31m\nok: [x]"]}"#,
    );
    for format in ["plain", "terminal", "json"] {
        let output = run(&project, &format!("apply -v --format {format}")).stdout;
        assert_has(&output, "[2J");
        ["\x1b", "\u{9b}", "\nok: [x]"].iter().for_each(|control| assert_lacks(&output, control));
    }
}

fn a_dry_run_ends_with_its_verdict() {
    for (tasks, code, verdict) in [
        ("- file: {path: ., state: directory}", 0, "agrees: nothing would change"),
        ("- ping:\n- debug:", 0, "unknown: nothing was compared"),
        (
            "- {copy: {content: x, dest: f}, changed_when: false}",
            0,
            "drift: a change is hidden by `changed_when`",
        ),
        ("- copy: {content: x, dest: f}", 0, "drift: 2 tasks would change 2 hosts"),
        (
            "- file: {path: .}\n- command: 'true'",
            0,
            "unknown: no change found; 2 tasks could not be compared",
        ),
        (
            "- {fail: , when: inventory_hostname == 'w1'}\n- file: {path: .}",
            2,
            "unknown: no change found; 1 host could not be compared",
        ),
    ] {
        let run = run(&project(2, tasks), "apply --check");
        assert_eq!((run.code, run.stdout.lines().last()), (code, Some(&*format!("Check: {verdict}"))));
    }
}

fn the_log_has_plain_lines_and_no_unasked_diff() {
    let project =
        project(1, "- copy: {content: private, dest: f}\n- {ping: , notify: nobody, changed_when: true}");
    let logged = |path: &str| {
        Run::of(
            project.aplomb_command().args(["apply", "-C", "--format=terminal"]).env("ANSIBLE_LOG_PATH", path),
        )
    };
    assert_has(&logged("run.log").stdout, "+private");
    let log = fs::read_to_string(project.path("run.log")).unwrap();
    ["n=aplomb INFO| changed: [w1]\n", "INFO| PLAY RECAP", "ERROR| error: "]
        .iter()
        .for_each(|part| assert_has(&log, part));
    assert_lacks(&log, "private");
    assert_eq!(project.path("run.log").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&logged("missing/run.log").stderr, "cannot write to `log_path`");
}

fn results_of_the_free_strategy_follow_their_own_banner() {
    let project = project(
        2,
        "- {name: wait, shell: '[ {{ inventory_hostname }} = w1 ] || until [ -e w1 ]; do sleep 0.05; done'}
         - {name: mark, file: {path: '{{ inventory_hostname }}', state: touch}}
         strategy: free",
    );
    let output = essentials(&run(&project, "apply").success().stdout);
    let mut banner = "";
    let mut results = Vec::new();
    for line in output.lines().take_while(|line| *line != "PLAY RECAP").skip(1) {
        if line.starts_with("TASK") { banner = line } else { results.push(format!("{banner} {line}")) }
    }
    results.sort();
    let expected = [("mark", 1), ("mark", 2), ("wait", 1), ("wait", 2)];
    assert_eq!(results, expected.map(|(task, host)| format!("TASK [{task}] changed: [w{host}]")));
}

fn one_module_reads_as_in_ansible() {
    let project = project(3, "");
    let cases: &[(&[&str], i32, &str)] = &[
        (&["w1", "-a", "echo x"], 0, "w1 | CHANGED | rc=0 >>\nx\n"),
        (&["w1", "-a", "true"], 0, "w1 | CHANGED | rc=0 >>\n\n"),
        (&["w1", "-a", "true", "-C"], 0, "w1 | SKIPPED\n"),
        (&["w1", "-m", "debug", "-a", "msg=é"], 0, "w1 | SUCCESS => {\n    \"msg\": \"é\"\n}\n"),
        (
            &["w1", "-m", "fail", "-a", "msg=no"],
            2,
            "w1 | FAILED! => {\n    \"changed\": false,\n    \"msg\": \"no\"\n}\n",
        ),
        (&["w1", "-m", "ping", "-o"], 0, "w1 | SUCCESS => {\"changed\": false,\"ping\": \"pong\"}\n"),
        (
            &["w1", "-om", "shell", "-a", "echo a; echo c; echo b >&2; exit 3"],
            2,
            "w1 | FAILED | rc=3 | (stdout) a\\nc (stderr) b\n",
        ),
        (&["web:!w2", "--list-hosts"], 0, "  hosts (2):\n    w1\n    w3\n"),
        (
            &["web", "-m", "debug", "-a", "msg=x", "--format", "terminal"],
            0,
            "w[1-3] | SUCCESS => {\n    \"msg\": \"x\"\n}\n",
        ),
        (&["web"], 5, ""),
    ];
    for (words, code, expected) in cases {
        let run = Run::of(project.aplomb_command().arg("run").args(*words));
        assert_eq!((run.code, run.stdout.as_str()), (*code, *expected), "{words:?}");
    }
}
