//! Roles that are not there. Those that the repository says to install are only noted.

use std::collections::BTreeSet;

use aplomb_project::playbook::Lost;
use aplomb_pytext::path::basename;

use super::{Checked, Rule};
use crate::repository::Repository;
use crate::{Finding, Level, Place, listed};

pub const RULE: Rule =
    Rule { id: "missing-role", summary: "A role is neither in the repository nor installed", check };

fn lists_requirements(path: &str) -> bool {
    let name = basename(path);
    name == ".gitmodules"
        || (name.contains("requirements") || name.starts_with("galaxy")) && name.ends_with("ml")
}

fn check(repository: &Repository, checked: &mut Checked) {
    let lists = repository.tree.files.iter().filter(|(path, _)| lists_requirements(path));
    let words = lists.flat_map(|(_, file)| {
        file.text.split(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter))
    });
    let required: BTreeSet<&str> = words.map(|word| word.trim_end_matches(".git")).collect();
    let (mut absent, mut first) = (BTreeSet::new(), None);
    for fault in &repository.faults {
        let Lost::Role(name) = &fault.lost else { continue };
        if basename(name).contains('.') || required.contains(basename(name)) {
            absent.insert(name.as_str());
            first = first.or(fault.error.origin());
        } else {
            let finding = Finding::of_error(Level::Error, &fault.error);
            checked.add(Finding { message: format!("the role `{name}` was not found"), ..finding });
        }
    }
    if !absent.is_empty() {
        let message =
            format!("these roles are not installed, so their tasks are not counted: {}", listed(absent));
        checked.add(
            Finding::new(Level::Note, Place::of(first), message)
                .with_hint("`ansible-galaxy install -r FILE` installs them"),
        );
    }
}

#[test]
fn cases() {
    crate::fixture::check(
        &RULE,
        "--- roles/nginx/tasks/main.yml\n- ping:",
        &[
            ("--- site.yml\n- {hosts: all, roles: [nginx]}", ""),
            ("--- playbooks/site.yml\n- {hosts: all, roles: [nginx]}", ""),
            (
                "--- site.yml\n- {hosts: all, roles: [ngnix]}",
                "error site.yml:1: the role `ngnix` was not found; did you mean `nginx`?",
            ),
            (
                "--- site.yml\n- hosts: all\n  tasks:\n  - include_role: {name: '{{ item }}'}\n    loop: [nginx, db]",
                "error site.yml:4: the role `db` was not found",
            ),
            (
                "--- roles/nginx/meta/main.yml\ndependencies: [tls]",
                "error roles/nginx/meta/main.yml:1: the role `tls`*",
            ),
            (
                "--- site.yml\n- {hosts: all, roles: [a.b, ntp]}\n--- requirements.yml\n- {src: x.y, name: ntp}",
                "note site.yml:1: *not installed*: a.b, ntp;*",
            ),
            (
                "--- site.yml\n- {hosts: all, tasks: [{include_role: name=db, when: inventory_hostname == 'a'}]}",
                "error site.yml:1: the role `db`*",
            ),
        ],
    );
}
