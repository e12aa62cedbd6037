//! Names that several files on the search path have.

use std::collections::HashSet;

use super::{Checked, Rule};
use crate::repository::Repository;
use crate::{Finding, Level, Place, listed};

pub const RULE: Rule = Rule {
    id: "ambiguous-source",
    summary: "Several files on the search path have the name that a task gives",
    check,
};

fn check(repository: &Repository, checked: &mut Checked) {
    let Repository { tree, layout, .. } = repository;
    let names = repository.sources.iter().flat_map(|source| &source.names);
    let picked: HashSet<&String> = names.filter_map(|name| name.found.first()).collect();
    for source in repository.sources.iter().filter(|source| repository.step_of(source).is_linted) {
        for (name, (taken, rest)) in
            source.names.iter().filter_map(|name| Some((name, name.found.split_first()?)))
        {
            let is_file = |path: &str| tree.files.contains_key(path);
            let is_rival = |other: &&String| {
                let is_another_roles =
                    layout.role_of(other).is_some_and(|role| layout.role_of(taken) != Some(role));
                let is_alike = if is_file(taken) {
                    is_file(other)
                } else {
                    other.contains(&format!("/{}/", source.kind))
                };
                let is_read_as_tasks = repository.read.contains(*other);
                is_alike && !is_read_as_tasks && !(is_another_roles && picked.contains(other))
            };
            let hidden: Vec<&String> = rest.iter().filter(is_rival).collect();
            let differs =
                |other: &String| !is_file(taken) || std::fs::read(other).ok() != std::fs::read(taken).ok();
            let is_lost = |other: &&String| !picked.contains(other) && differs(other);
            if !hidden.is_empty() {
                let level = if hidden.iter().any(is_lost) { Level::Warning } else { Level::Note };
                let message = format!("for `{}` a run takes {taken}, and not {}", name.text, listed(&hidden));
                let finding = Finding::new(level, Place::of(source.written.origin()), message);
                checked.add(finding.related_to([taken].into_iter().chain(hidden)));
            }
        }
    }
}

#[test]
fn cases() {
    let common = "--- site.yml\n- {hosts: all, roles: [a]}\n--- roles/a/files/motd\nnew\n\
                  --- roles/a/tasks/main.yml\n- copy: src=motd dest=/a\n- include_vars: main.yml\n--- roles/a/vars/main.yml";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("", ""),
            (
                "--- files/motd\nold",
                "warning roles/a/tasks/main.yml:1: for `motd` a run takes roles/a/files/motd, and not files/motd",
            ),
            ("--- files/motd\nnew\n", "note *, and not files/motd"),
            (
                "--- files/motd\nold\n--- db.yml\n- {hosts: db, tasks: [copy: src=motd dest=/a]}",
                "note *, and not files/motd",
            ),
            ("--- files/motd -> ../roles/a/files/motd", ""),
            ("--- motd/notes.txt", ""),
        ],
    );
}
