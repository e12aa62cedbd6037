//! Files that are never read because another has their name, but for its ending.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use aplomb_project::Loader;
use aplomb_project::playbook::yaml_files;

use super::{Checked, Rule};
use crate::repository::Repository;
use crate::{Finding, Level, Place};

pub const RULE: Rule =
    Rule { id: "shadowed-file", summary: "A file is hidden by a folder or a file of the same name", check };

fn check(repository: &Repository, checked: &mut Checked) {
    let entries = repository.variable_entries();
    let named: BTreeSet<(&Path, &str)> =
        entries.iter().filter_map(|entry| Some((entry.path.parent()?, &*entry.name))).collect();
    for (folder, name) in named {
        report(Loader::variable_entries(folder, name), repository, checked);
    }
    for role in repository.layout.roles.iter().map(Path::new) {
        for part in ["defaults", "vars"] {
            report(Loader::variable_entries(&role.join(part), "main"), repository, checked);
        }
        for part in ["tasks", "handlers", "meta"] {
            report(yaml_files(&role.join(part), "main"), repository, checked);
        }
    }
}

fn report(mut alike: impl Iterator<Item = PathBuf>, repository: &Repository, checked: &mut Checked) {
    let Some(read) = alike.next() else { return };
    let is_included = |path: &PathBuf| {
        let mut found =
            repository.sources.iter().flat_map(|source| &source.names).filter_map(|name| name.found.first());
        found.any(|found| Path::new(found).starts_with(path))
    };
    for hidden in
        alike.filter(|path| !is_included(path) && path.canonicalize().ok() != read.canonicalize().ok())
    {
        let kind = if read.is_dir() { "the folder " } else { "" };
        let message = format!("this is never read: {kind}{} hides it", read.display());
        checked.add(Finding::new(Level::Warning, Place::of_file(hidden), message).related_to([&read]));
    }
}

#[test]
fn cases() {
    crate::fixture::check(
        &RULE,
        "--- site.yml\n- hosts: all\n--- group_vars/web.yml\n--- roles/a/tasks/main.yml",
        &[
            ("--- group_vars/db/a.yml\n--- group_vars/db/a.yaml\n--- group_vars/web.sops.yml", ""),
            (
                "--- group_vars/web/a.yml",
                "warning group_vars/web.yml: this is never read: the folder group_vars/web hides it",
            ),
            (
                "--- group_vars/web.yaml",
                "warning group_vars/web.yaml: this is never read: group_vars/web.yml hides it",
            ),
            ("--- host_vars/a.b\n--- host_vars/a.b.json", "warning host_vars/a.b.json: *"),
            (
                "--- roles/a/defaults/main.yml\n--- roles/a/defaults/main/a.yml",
                "warning roles/a/defaults/main: *roles/a/defaults/main.yml hides it",
            ),
            ("--- roles/a/tasks/main.yaml", "warning roles/a/tasks/main.yaml: *"),
            ("--- group_vars/web.yaml -> web.yml", ""),
        ],
    );
}
