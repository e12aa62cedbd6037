//! What the commands print. The expected lines are ansible-core's, apart from those that `docs/output.md` names.

mod errors;
mod flags;
mod inventory;
mod json;
mod plain;
mod streams;
mod terminal;

use libtest_mimic::Trial;

use crate::support::{Project, Run};

const VAULT_PASSWORD: &str = "opensesame";
/// `word: hunter2hunter2`, `pin: 246810` and `faulty: "{{ missing }} tiger-lily"`.
const VAULT: &str = include_str!("secrets.vault");

pub fn tests() -> Vec<Trial> {
    let suites = [
        errors::tests,
        flags::tests,
        inventory::tests,
        json::tests,
        plain::tests,
        streams::tests,
        terminal::tests,
    ];
    suites.iter().flat_map(|suite| suite()).collect()
}

/// Local hosts `w1` and on, and a `site.yml` that runs these tasks on them.
fn project(hosts: usize, tasks: &str) -> Project {
    let project = Project::new();
    project.write("ansible.cfg", "[defaults]\ninventory = hosts\n");
    project.write("hosts", format!("[web]\nw[1:{hosts}] ansible_connection=local\n"));
    let tasks: String = tasks.trim().lines().map(|line| format!("  {}\n", line.trim_start())).collect();
    project
        .write("site.yml", format!("- name: Site\n  hosts: all\n  gather_facts: false\n  tasks:\n{tasks}"));
    project
}

/// `line` is cut at its spaces.
fn run(project: &Project, line: &str) -> Run {
    project.aplomb(&line.split(' ').collect::<Vec<_>>())
}

/// With the project's files named from its folder.
fn relative(project: &Project, text: &str) -> String {
    text.replace(project.path("").to_str().unwrap(), "")
}

/// Without empty lines and the stars of banners.
fn essentials(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.is_empty());
    lines.map(|line| line.split_once(" ***").map_or(line, |(title, _)| title).to_owned() + "\n").collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
