//! A key that is written twice in variables or arguments, so that the first value is lost.

use super::{Checked, Rule};
use crate::repository::Repository;
use crate::{Finding, Level};

pub const RULE: Rule =
    Rule { id: "duplicate-key", summary: "A variable or an argument is set twice in one mapping", check };

fn check(repository: &Repository, checked: &mut Checked) {
    for warning in &repository.warnings {
        let file = warning.origin().and_then(|origin| repository.tree.real(&origin.file));
        if file.is_some_and(|file| repository.tree.files.contains_key(&file)) {
            checked.add(Finding::of_error(Level::Warning, warning));
        }
    }
}

#[test]
fn cases() {
    crate::fixture::check(
        &RULE,
        "--- site.yml\n- hosts: all",
        &[
            ("--- group_vars/all.yml\na: 1\nb: 2", ""),
            (
                "--- group_vars/all.yml\na: 1\na: 2",
                "warning group_vars/all.yml:2: `a` is already set on line 1*",
            ),
        ],
    );
}
