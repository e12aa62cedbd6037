//! The rules. Adding one takes a file and a line here; `docs/lint.md` lists them.

mod ambiguous_source;
mod dead_path;
mod duplicate_key;
mod load_error;
mod missing_handler;
mod missing_role;
mod missing_source;
mod shadowed_file;
pub(crate) mod stale_ignore;
mod twin_script;
mod unconfigured_twin;
mod uncovered_host;
mod unknown_module;
mod unmatched_vars;
mod unused_file;

use std::collections::HashSet;

use crate::Finding;
use crate::repository::Repository;

/// For each rule.
const MAX_HINTS: usize = 100;

pub struct Rule {
    /// Stable: users write it in `lint.ignore`.
    pub id: &'static str,
    pub summary: &'static str,
    check: fn(&Repository, &mut Checked),
}

pub const RULES: &[Rule] = &[
    load_error::RULE,
    duplicate_key::RULE,
    missing_role::RULE,
    unknown_module::RULE,
    missing_source::RULE,
    ambiguous_source::RULE,
    missing_handler::RULE,
    twin_script::RULE,
    unused_file::RULE,
    unmatched_vars::RULE,
    shadowed_file::RULE,
    uncovered_host::RULE,
    unconfigured_twin::RULE,
    dead_path::RULE,
    stale_ignore::RULE,
];

#[derive(Default)]
pub(crate) struct Checked {
    pub findings: Vec<Finding>,
    /// The rules that could not look everywhere, each with why.
    pub unchecked: Vec<(&'static str, String)>,
    rule: &'static str,
}

impl Checked {
    fn add(&mut self, finding: Finding) {
        self.findings.push(Finding { rule: self.rule, ..finding });
    }

    /// Whether the next finding should name the nearest known name, which takes a look at all of them.
    fn wants_hint(&self) -> bool {
        self.findings.iter().rev().nth(MAX_HINTS).is_none_or(|earlier| earlier.rule != self.rule)
    }

    fn could_not(&mut self, why: impl Into<String>) {
        self.unchecked.push((self.rule, why.into()));
    }
}

pub(crate) fn check(repository: &Repository) -> Checked {
    let mut checked = Checked::default();
    for rule in RULES {
        checked.rule = rule.id;
        (rule.check)(repository, &mut checked);
    }
    let root = format!("{}/", repository.tree.root);
    let mut seen = HashSet::new();
    checked.findings.retain_mut(|finding| {
        finding.place = repository.unlinked(std::mem::take(&mut finding.place));
        for text in finding.hint.iter_mut().chain([&mut finding.message]).filter(|_| root.len() > 2) {
            *text = text.replace(&root, "");
        }
        seen.insert((finding.rule, finding.place.clone(), finding.message.clone()))
    });
    let mut said = HashSet::new();
    checked.unchecked.retain(|entry| said.insert(entry.clone()));
    checked
}
