//! Errors say where and what, and never show a secret.

use libtest_mimic::Trial;

use super::{VAULT, VAULT_PASSWORD, assert_has, assert_lacks, project, run};

pub fn tests() -> Vec<Trial> {
    tests![
        a_refused_run_shows_the_line_and_no_recap,
        one_fault_on_many_hosts_is_quoted_once,
        no_quoted_line_holds_a_secret
    ]
}

fn a_refused_run_shows_the_line_and_no_recap() {
    let project = project(1, "");
    let clean = "- hosts: all\n  tasks:\n    - name: é\n      debgu: msg=x\n";
    let expected = "error: the module `debgu` is not supported
 --> site.yml:4:7
  |
4 |       debgu: msg=x
  |       ^^^^^
hint: did you mean `debug`?
";
    for source in
        [clean.to_owned(), clean.replace('\n', "\r"), format!("\u{feff}{}", clean.replace('\n', "\r\n"))]
    {
        project.write("site.yml", source);
        let run = run(&project, "apply");
        // What follows depends on the machine's Python.
        let shown = run.stderr.split_inclusive('\n').take(expected.lines().count()).collect::<String>();
        assert_eq!((run.code, run.stdout.as_str(), shown.as_str()), (4, "", expected));
    }
    project.write("site.yml", "- hosts: all");
    assert_eq!(run(&project, "apply --tags nothing").stdout, "");
}

fn one_fault_on_many_hosts_is_quoted_once() {
    let project = project(100, "- debug: {msg: '{{ missing }}'}");
    let plain = run(&project, "apply").stdout;
    assert_eq!((plain.matches("--> site.yml:5:").count(), plain.matches("FAILED!").count()), (1, 100));
    let terminal = run(&project, "apply --format terminal").stdout;
    assert_eq!(terminal.matches("--> site.yml:5:").count(), 1);
}

fn no_quoted_line_holds_a_secret() {
    for (task, is_quoted) in [
        ("- debug: {msg: '{{ faulty }}'}", false),
        ("- {fail: {msg: 'tiger-lily {{ missing }}'}, no_log: true}", false),
        ("- {fail: {msg: tiger-lily}, no_log: true}", false),
        ("- debug: {msg: '{{ word }} {{ missing }} hunter2hunter2'}", true),
        ("- {command: '{{ missing }} password=tiger-lily'}", true),
        ("- set_fact: {neighbour: tiger-lily}\n- fail:", true),
    ] {
        let project = project(1, task);
        project.write("group_vars/all.yml", VAULT);
        project.write("password", VAULT_PASSWORD);
        for format in ["plain", "terminal"] {
            let run = run(&project, &format!("apply --vault-password-file password --format {format}"));
            assert_eq!(run.code, 2, "{run}");
            ["tiger-lily", "hunter2", "ANSIBLE_VAULT"]
                .iter()
                .for_each(|secret| assert_lacks(&run.to_string(), secret));
            assert!(format != "plain" || run.stdout.contains(" | ") == is_quoted, "{run}");
        }
    }
    let project = project(1, "- ping:");
    project.write("hosts", "w1 ansible_password=tiger-lily stray\n");
    assert_has(&run(&project, "apply").stderr, "1 | w1 ansible_password=******** stray");
}
