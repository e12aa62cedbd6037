//! Exit codes and streams, on local hosts.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Project, Run};

pub fn tests() -> Vec<Trial> {
    tests![
        every_invalid_run_exits_1,
        a_run_that_did_not_finish_is_green_in_no_format,
        nothing_to_compare_is_unknown,
        secrets_are_in_no_format,
        a_terminal_shows_progress_and_then_only_the_verdict,
    ]
}

const FORMATS: [&str; 5] = ["text", "json", "markdown", "junit", "prometheus"];

fn project(tasks: &str) -> Project {
    let project = Project::new();
    project.write("aplomb.yml", "inventory: hosts\ndrift: {}");
    project.write("hosts", "w[1:2] ansible_connection=local\n");
    project.write("site.yml", format!("- {{hosts: all, gather_facts: false, tasks: [{tasks}]}}"));
    project
}

fn drift(project: &Project, flags: &str) -> Run {
    project.aplomb(&["drift"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
}

fn every_invalid_run_exits_1() {
    let project = project("{file: {path: ., state: directory}}");
    project.write("broken.yml", "- hosts: [");
    project.write("module.yml", "- {hosts: all, tasks: [{debgu: }]}");
    project.write("role.yml", "- {hosts: all, roles: [missing]}");
    project.write("nobody.yml", "- {hosts: typo, tasks: [{ping: }]}");
    project.write("empty.yml", "");
    drift(&project, "site.yml").success();
    let flags =
        ["--nonsense", "--format yaml", "--forks 0", "--step", "-check", "--check", "-diff", "--limit"];
    let selections =
        ["--limit=", "-l w1,typo", "--tags typo", "--start-at-task typo", "-i missing", "nobody.yml"];
    let inputs =
        ["missing.yml", "broken.yml", "module.yml", "role.yml", "empty.yml", "-e @missing", "-e word"];
    for flags in [&flags[..], &selections, &inputs, &["--vault-password-file missing"]].concat() {
        let run = drift(&project, flags);
        assert!(run.code == 1 && run.stdout.is_empty() && run.stderr.contains("error"), "{flags}: {run}");
    }
    for rules in ["wach: [/srv]", "accept: [{resource: 'thing:a', reason: r}]"] {
        project.write("aplomb.yml", format!("inventory: hosts\ndrift: {{{rules}}}"));
        drift(&project, "site.yml").ends_with(1).says("aplomb.yml:2");
    }
}

fn a_run_that_did_not_finish_is_green_in_no_format() {
    let project = project("{shell: 'touch started; sleep 60', check_mode: false}");
    let invalid = |format: &str| drift(&project, &format!("missing.yml --format {format}")).ends_with(1);
    let report: Value = serde_json::from_str(&invalid("json").stdout).unwrap();
    assert_eq!((&report["verdict"], report["error"].is_string()), (&Value::Null, true));
    invalid("markdown").says("## No verdict");
    invalid("junit").says(r#"tests="1" failures="0" errors="1""#);
    invalid("prometheus").says("aplomb_drift_verdict{verdict=\"none\"} 1\n");

    let script = "\"$0\" drift --format junit & until [ -e started ]; do sleep 0.05; done; kill $!; wait $!";
    let interrupted = Run::of(project.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_aplomb")]));
    interrupted.ends_with(99).says(r#"<error message="interrupted">"#);
}

fn nothing_to_compare_is_unknown() {
    for tasks in ["", "{ping: }, {debug: }", "{copy: {dest: a, content: x}, when: false}"] {
        for format in FORMATS {
            drift(&project(tasks), &format!("--format {format}")).ends_with(3);
        }
    }
}

fn secrets_are_in_no_format() {
    let tasks = "{copy: {dest: a, content: '{{ word }}'}}, {copy: {dest: b, content: quiet-one}, no_log: true}, \
                 {lineinfile: {path: c, line: quiet-line}, no_log: true}, {lineinfile: {path: d, line: 'a {{ word }}'}}, \
                 {fail: {msg: '{{ word }}'}}";
    let project = project(tasks);
    project.write("secrets", include_str!("../output/secrets.vault"));
    project.write("password", "opensesame");
    ["a", "b", "c", "d"].iter().for_each(|name| project.write(name, "former-secret\n"));
    for format in FORMATS {
        let flags = "-v --diff --vault-password-file password -e @secrets -e ansible_password=typed";
        let run = drift(&project, &format!("{flags} --format {format}")).ends_with(2);
        for secret in ["hunter2", "quiet-", "former-secret", "typed"] {
            assert!(!run.to_string().contains(secret), "{secret}: {run}");
        }
    }
}

fn a_terminal_shows_progress_and_then_only_the_verdict() {
    let project =
        project("{name: Slow probe, shell: 'until [ -e seen ]; do sleep 0.05; done', check_mode: false}");
    let script = "script -qefc '\"$APLOMB\" drift' screen & until grep -qs 'Slow probe' screen; do sleep 0.05; done; \
                  touch seen; wait $!";
    let mut command = project.command("sh");
    command.args(["-c", script]).env("APLOMB", env!("CARGO_BIN_EXE_aplomb")).env("NO_COLOR", "1");
    let run = Run::of(&mut command).success();
    let (progress, left) = run.stdout.rsplit_once("\r\x1b[K").unwrap();
    assert!(!progress.contains('\n') && left.starts_with("agrees: "), "{run}");
}
