//! `lint.ignore`, and its entries that set nothing aside.

use std::path::{Path, PathBuf};

use aplomb_project::ProjectFile;
use aplomb_project::project_file::Ignored;
use aplomb_template::{Error, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Checked, RULES, Rule};
use crate::{Finding, Level, Place};

/// It looks at what the other rules found, in [`Ignores::apply`].
pub const RULE: Rule =
    Rule { id: "stale-ignore", summary: "An entry of `lint.ignore` matches no finding", check: |_, _| {} };

pub struct Ignores<'f> {
    root: PathBuf,
    entries: Vec<(&'f Ignored, Gitignore)>,
}

fn paths_of(entry: &Ignored) -> Result<Gitignore> {
    let known = || RULES.iter().map(|rule| rule.id).filter(|id| *id != RULE.id);
    if !known().any(|id| id == entry.rule.as_str()) {
        let error = Error::invalid(format!("`{}` is no rule that can be ignored", entry.rule))
            .at(entry.rule.origin());
        return Err(error.with_hint("docs/lint.md lists the rules").suggesting(&entry.rule, known()));
    }
    let refuse = |error: ignore::Error| Error::invalid(format!("`path`: {error}")).at(entry.rule.origin());
    let mut paths = GitignoreBuilder::new("");
    entry
        .paths
        .iter()
        .try_for_each(|path| paths.add_line(None, path.trim_start_matches("./")).map(drop))
        .map_err(refuse)?;
    paths.build().map_err(refuse)
}

impl<'f> Ignores<'f> {
    pub fn new(file: Option<&'f ProjectFile>, root: &Path) -> Result<Ignores<'f>> {
        let entries =
            file.iter().flat_map(|file| &file.lint_ignore).map(|entry| Ok((entry, paths_of(entry)?)));
        Ok(Ignores { root: root.to_owned(), entries: entries.collect::<Result<_>>()? })
    }

    fn covers(&self, (entry, paths): &(&Ignored, Gitignore), finding: &Finding) -> bool {
        let is_named = |file: &PathBuf| {
            let relative =
                aplomb_pytext::path::relative(&file.to_string_lossy(), &self.root.to_string_lossy());
            paths.matched_path_or_any_parents(relative, file.is_dir()).is_ignore()
        };
        entry.rule.as_str() == finding.rule
            && (entry.paths.is_empty() || finding.related.iter().chain([&finding.place.file]).any(is_named))
    }

    /// Says how many findings it set aside. Unless the run `is_whole`, an entry may be for another part.
    pub fn apply(&self, checked: &mut Checked, is_whole: bool) -> usize {
        let (before, mut stale) = (checked.findings.len(), Vec::new());
        for entry @ (Ignored { rule, .. }, _) in &self.entries {
            let was_checked = is_whole && checked.unchecked.iter().all(|(id, _)| *id != rule.as_str());
            if was_checked && !checked.findings.iter().any(|finding| self.covers(entry, finding)) {
                let message = format!("this entry of `lint.ignore` matches no finding of `{rule}`");
                let finding = Finding::new(Level::Warning, Place::of(rule.origin()), message)
                    .with_hint("remove it, or mend its `path`");
                stale.push(Finding { rule: RULE.id, ..finding });
            }
        }
        checked.findings.retain(|finding| !self.entries.iter().any(|entry| self.covers(entry, finding)));
        let ignored = before - checked.findings.len();
        checked.findings.append(&mut stale);
        ignored
    }
}

#[test]
fn cases() {
    let common = "--- site.yml\n- hosts: all\n--- files/old/a.txt\n--- aplomb.yml\nlint:\n  ignore:";
    let stale = "warning aplomb.yml:3: this entry of `lint.ignore` matches no finding*";
    let cases = [
        ("  - {rule: unused-file, reason: R}", "", true),
        ("  - {rule: unused-file, path: files/old, reason: R}", "", true),
        ("  - {rule: unused-file, path: [x, '*.txt'], reason: R}", "", true),
        ("  - {rule: unused-file, path: files/new, reason: R}", stale, false),
        ("  - {rule: twin-script, path: files/old, reason: R}", stale, false),
        ("  - {rule: dead-path, reason: There is no history to tell by}", "", false),
    ];
    for (entry, expected, is_set_aside) in cases {
        crate::fixture::check(&RULE, common, &[(entry, expected)]);
        let unused = if is_set_aside { "" } else { "warning files/old/a.txt: *" };
        crate::fixture::check(&super::unused_file::RULE, common, &[(entry, unused)]);
    }
}
