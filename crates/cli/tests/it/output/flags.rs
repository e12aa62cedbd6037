//! The lists of `apply`, and how flags are read.

use std::os::unix::fs::symlink;

use libtest_mimic::Trial;

use super::{assert_has, project, run};
use crate::support::Run;

pub fn tests() -> Vec<Trial> {
    tests![
        lists_are_those_of_ansible,
        a_syntax_check_needs_no_hosts,
        flags_are_honoured_or_refused,
        links_answer_as_ansible
    ]
}

fn lists_are_those_of_ansible() {
    let project = project(
        2,
        "- {name: 'first {{ x }}', file: {path: made, state: touch}, tags: [z, a]}
         - {block: [{name: tried, fail: }], rescue: [{ping: , tags: hidden}]}
         - {name: rare, ping: , tags: never}
         tags: p
         roles: [r]
         vars_prompt: [{name: x}]",
    );
    project.write("roles/r/tasks/main.yml", "- {name: named, ping: }\n- ping:");
    let play = "\nplaybook: site.yml\n\n  play #1 (all): Site\tTAGS: [p]\n";
    let first = "      first {{ x }}\tTAGS: [a, p, z]\n";
    for (flags, expected) in [
        ("--list-hosts -l w2", "    pattern: ['all']\n    hosts (1):\n      w2\n".to_owned()),
        ("--list-tags", "      TASK TAGS: [a, never, p, z]\n".to_owned()),
        (
            "--list-tasks -K",
            format!(
                "    tasks:\n      r : named\tTAGS: [p]\n      ping\tTAGS: [p]\n{first}      tried\tTAGS: [p]\n"
            ),
        ),
        ("--list-tasks --list-tags -t z", format!("    tasks:\n{first}      TASK TAGS: [a, p, z]\n")),
    ] {
        assert_eq!(run(&project, &format!("apply {flags}")).success().stdout, format!("{play}{expected}"));
    }
    assert!(!project.path("made").exists());
}

fn a_syntax_check_needs_no_hosts() {
    for (task, code, complaint) in [
        ("- fail:", 0, ""),
        ("- pign:", 4, "error: the module `pign`"),
        ("- {win_ping: , when: is_windows}", 0, "warning: the module `win_ping`"),
        ("- {ping: , wehn: true}", 4, "did you mean `when`?"),
    ] {
        let run = run(&project(1, task), "apply --syntax-check -i /dev/null");
        assert_eq!(
            (run.code, run.stdout.as_str()),
            (code, if code == 0 { "\nplaybook: site.yml\n" } else { "" })
        );
        assert_has(&run.stderr, complaint);
    }
}

fn flags_are_honoured_or_refused() {
    let project = project(1, "- file: {path: made, state: touch}");
    for (line, code, said) in [
        (
            "apply --che --inv hosts --flush-cache -M lib --scp-extra-args -l",
            0,
            "Check: drift: 1 task would change",
        ),
        ("apply --list", 2, "--list"),
        ("apply --chekc", 2, "--check"),
        ("apply -check", 2, "`-check` needs two dashes"),
        ("apply -help", 2, "`-help` needs two dashes"),
        ("apply --step", 1, "--step needs a terminal"),
        ("apply --list-tasks --format json", 1, "--format json is for runs"),
        ("run all -m debug -a msg=-check", 0, "-check"),
        ("run all -m ping --tree logs", 5, "--tree is not supported"),
        ("inventory --list --toml", 5, "--toml is not supported"),
        ("inventory", 2, "--list"),
        ("aply", 1, "apply"),
    ] {
        let run = run(&project, line);
        assert_eq!(run.code, code, "{line}: {run}");
        assert_has(&run.to_string(), said);
    }
    assert!(!project.path("made").exists());
}

fn links_answer_as_ansible() {
    let project = project(1, "- ping:");
    for (name, words, said) in [
        ("ansible-playbook", &["site.yml"][..], "ok: [w1]"),
        ("ansible", &["all", "-m", "ping"], "w1 | SUCCESS"),
        ("ansible-inventory", &["--graph"], "|--w1"),
    ] {
        symlink(env!("CARGO_BIN_EXE_aplomb"), project.path(name)).unwrap();
        let output =
            |words: &[&str]| Run::of(project.command(project.path(name)).args(words)).success().stdout;
        assert_has(&output(words), said);
        assert!(output(&["--version"]).starts_with(&format!("{name} [core 2.")));
        assert_has(&output(&["--help"]), &format!("Usage: {name} [OPTIONS]"));
    }
}
