//! Input on which Ansible succeeds and does nothing, or does harm. Each test ends with the neighbour that must work.

use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;

use super::{apply, site};
use crate::support::Project;

pub fn tests() -> Vec<Trial> {
    tests![
        no_play_matches_any_host,
        an_empty_limit,
        a_limit_with_a_mistyped_term,
        tags_that_select_no_task,
        a_start_that_names_no_task,
        a_missing_inventory,
        a_bad_line_in_the_inventory,
        a_mode_in_decimal,
        a_removal_with_an_empty_name,
        a_repeated_keyword,
        a_module_that_the_project_replaces,
    ]
}

const MARK: &str = "- {name: Leave a mark, copy: {dest: mark, content: x}, tags: deploy}\n";

#[track_caller]
fn assert_refused(project: &Project, flags: &[&str], cause: &str) {
    let run = apply(project, flags).says(cause);
    assert!(run.code != 0 && !project.path("mark").exists(), "{run}");
}

#[track_caller]
fn assert_runs(project: &Project, flags: &[&str]) {
    let run = apply(project, flags).success();
    assert!(project.path("mark").exists(), "{run}");
}

fn plays_for(patterns: &[&str]) -> String {
    let play =
        |hosts| format!("- {{hosts: {hosts}, gather_facts: false, tasks: [import_tasks: tasks.yml]}}\n");
    patterns.iter().map(play).collect()
}

fn no_play_matches_any_host() {
    let project = site(MARK);
    project.write("site.yml", plays_for(&["wbe"]));
    assert_refused(&project, &[], "no play matches any host");
    assert_refused(&project, &[], "`web`");
    project.write("site.yml", plays_for(&["spare", "web"]));
    assert_runs(&project, &[]);
}

fn an_empty_limit() {
    let project = site(MARK);
    for limit in ["", " ", ","] {
        assert_refused(&project, &["--limit", limit], "--limit");
    }
    assert_runs(&project, &["--limit", "all"]);
}

fn a_limit_with_a_mistyped_term() {
    let project = site(MARK);
    for limit in ["web1,typo", "web:!typo"] {
        assert_refused(&project, &["--limit", limit], "typo");
    }
    assert_runs(&project, &["--limit", "web1,web"]);
}

fn tags_that_select_no_task() {
    let project = site(&format!("{MARK}- {{debug: , tags: always}}\n"));
    assert_refused(&project, &["--tags", "delpoy"], "selects no task");
    project.write("tasks.yml", "- {include_tasks: more.yml, tags: always}\n");
    project.write("more.yml", MARK);
    assert_refused(&project, &["--tags", "delpoy"], "selects no task");
    assert_runs(&project, &["--tags", "deploy", "--skip-tags", "unknown"]);
}

fn a_start_that_names_no_task() {
    let project = site(&format!("- fail:\n{MARK}"));
    assert_refused(&project, &["--start-at-task", "Leave a mrak"], "names no task");
    assert_runs(&project, &["--start-at-task", "Leave a*"]);
}

fn a_missing_inventory() {
    let project = site(MARK);
    assert_refused(&project, &["-i", "hosts", "-i", "absent"], "absent");
    project.write("site.yml", plays_for(&["localhost"]));
    project.write("ansible.cfg", "");
    assert_runs(&project, &[]);
}

fn a_bad_line_in_the_inventory() {
    let project = site(MARK);
    project.write("hosts", "[web]\nweb1 ansible_connection=local\nweb2 ansible_connection local\n");
    assert_refused(&project, &[], "hosts:3");
    project.write("hosts", "[web]\nweb1 ansible_connection=local\n# web2 ansible_connection local\n");
    assert_runs(&project, &[]);
}

fn a_mode_in_decimal() {
    let with_mode = |mode: &str| site(&format!("- copy: {{dest: mark, content: x, mode: {mode}}}\n"));
    for mode in ["755", "644"] {
        assert_refused(&with_mode(mode), &[], "Quote it");
    }
    for mode in ["0644", "420", "'644'"] {
        let project = with_mode(mode);
        assert_runs(&project, &[]);
        assert_eq!(project.path("mark").metadata().unwrap().permissions().mode() & 0o7777, 0o644);
    }
}

fn a_removal_with_an_empty_name() {
    for path in
        ["apps/{{ app }}", "{{ 'apps/' ~ app }}", "{{ ['apps', app] | path_join }}", "apps/{{ app }}/"]
    {
        let project = site(&format!("- file: {{path: \"{path}\", state: absent}}\n"));
        project.write("apps/old/file", "");
        project.write("apps/kept/file", "");
        apply(&project, &["-e", "app="]).ends_with(2).says("empty");
        apply(&project, &["-e", "app=old"]).success();
        assert!(project.path("apps/kept/file").exists() && !project.path("apps/old").exists(), "{path}");
    }
}

fn a_repeated_keyword() {
    let project = site("- copy: {dest: mark, content: x}\n  when: false\n  when: true\n");
    assert_refused(&project, &[], "`when` is already set on line 2");
    project.write("tasks.yml", MARK);
    project.write("site.yml", "- hosts: web\n  tasks: [fail: ]\n  tasks: [import_tasks: tasks.yml]\n");
    assert_refused(&project, &[], "`tasks` is already set on line 2");

    project.write("site.yml", plays_for(&["web"]));
    project.write("group_vars/web.yml", "colour: red\ncolour: blue\n");
    project.write(
        "tasks.yml",
        "- &base {copy: {dest: mark, content: x}, when: false}\n- {<<: *base, when: true}\n",
    );
    assert_runs(&project, &[]);
    apply(&project, &[]).says("`colour` is already set on line 1");
}

fn a_module_that_the_project_replaces() {
    let project = site(MARK);
    project.write("library/copy.py", "");
    assert_refused(&project, &[], "the project's own `copy` needs ansible-core");
    project.write("tasks.yml", MARK.replace("copy", "ansible.builtin.copy"));
    assert_runs(&project, &[]);
}
