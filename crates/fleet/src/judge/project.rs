//! Findings about the project itself: checks whose targets are gone.

use std::path::Path;

use aplomb_engine::ledger::{NoteKind, names_task};
use aplomb_project::ProjectFile;
use aplomb_template::{Error, Result, Text};

use super::Judge;
use crate::{Finding, Kind, Roll, Verdict};

impl Judge<'_> {
    pub(super) fn project_findings(&self, roll: &Roll, known: &[Finding]) -> Result<Vec<Finding>> {
        let probes = self.rules.probes.iter().filter(|name| !self.has_task(name));
        let mut findings: Vec<Finding> =
            probes.map(|name| self.stale_entry("probes", name, "no task")).collect();
        for (pattern, expected) in &self.rules.expect {
            findings.extend(self.too_few_hosts(pattern, *expected)?);
        }
        if self.run.options().limit.is_none() {
            findings.extend(self.departed_hosts(roll)?);
        }
        if Verdict::of(known.iter().chain(&findings)) == Verdict::Agrees && !self.compared_anything() {
            let detail = "No task that was selected has any state to compare.";
            findings.push(Finding::new(Kind::Unknown, "nothing-compared", detail));
        }
        Ok(findings)
    }

    fn too_few_hosts(&self, pattern: &Text, expected: usize) -> Result<Option<Finding>> {
        let found =
            self.run.inventory().select(pattern).map_err(|error| error.at(pattern.origin()))?.hosts.len();
        let detail = format!("`{pattern}` has {found} of the {expected} hosts that `drift.expect` counts.");
        Ok((found < expected).then(|| self.at(pattern, Finding::new(Kind::Unknown, "too-few-hosts", detail))))
    }

    fn departed_hosts(&self, roll: &Roll) -> Result<Vec<Finding>> {
        let unreadable = |error| Error::invalid(format!("cannot read the hosts seen before: {error}"));
        let (seen, inventory) = (roll.hosts().map_err(unreadable)?, self.run.inventory());
        let detail = "This controller reached the host before, and the inventory no longer has it.";
        let gone = seen.iter().filter(|host| inventory.find(host).is_none());
        let gone = gone.map(|host| Finding::new(Kind::Unknown, "left-inventory", detail).on(host));
        let passed_over = |(host, playbook): (String, String)| {
            let detail =
                format!("{playbook} was for this host before, and now none of its plays matches it.");
            let finding = Finding {
                source: Some(playbook.clone()),
                ..Finding::new(Kind::Unknown, "left-playbook", detail)
            };
            self.account.passes_over(&playbook, inventory.find(&host)?).then(|| finding.on(&host))
        };
        Ok(gone.chain(roll.playbooks().map_err(unreadable)?.into_iter().filter_map(passed_over)).collect())
    }

    fn compared_anything(&self) -> bool {
        let probed = self.account.notes.iter().any(|note| matches!(note.kind, NoteKind::Probed { .. }));
        probed || !self.account.claims.is_empty() || !self.account.compared_without_claims.is_empty()
    }

    fn at(&self, entry: &Text, finding: Finding) -> Finding {
        let source = entry.origin().map(|at| format!("{}:{}", self.options.relative(&at.file), at.line));
        Finding { source, ..finding }
    }

    pub(super) fn stale_entry(&self, key: &str, entry: &Text, what: &str) -> Finding {
        let detail = format!("`{entry}` in `drift.{key}` matches {what}.");
        self.at(entry, Finding::new(Kind::Unknown, "stale-entry", detail))
    }

    pub(super) fn has_task(&self, entry: &str) -> bool {
        let read = self.account.tasks().filter_map(|task| {
            Some((task.context.role.as_ref().map(|role| role.name.as_str()), task.name.as_deref()?))
        });
        let shown =
            self.account.notes.iter().map(|note| (note.author.role.as_deref(), note.author.task.as_str()));
        if read.chain(shown).any(|(role, name)| names_task(entry, role, [name, name])) {
            return true;
        }
        // It may be in another playbook, or in a file that no selected host included.
        let name = entry.split_once(" : ").map_or(entry, |(_, name)| name);
        (!self.saw_everything() || self.account.has_unread_includes())
            && names_a_task(&self.options.root, name)
    }
}

fn names_a_task(path: &Path, name: &str) -> bool {
    let file_name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    if let Ok(entries) = path.read_dir() {
        let visible = entries.flatten().filter(|entry| {
            !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_symlink()
        });
        return visible.into_iter().any(|entry| names_a_task(&entry.path(), name));
    }
    let is_named = |line: &str| {
        line.split_once("name:").is_some_and(|(_, value)| {
            value.trim().trim_start_matches(['"', '\'']).strip_prefix(name).is_some_and(|rest| {
                rest.is_empty()
                    || rest.starts_with(['"', '\'', ',', '}'])
                    || rest.trim_start().starts_with('#')
            })
        })
    };
    file_name != ProjectFile::NAME
        && (file_name.ends_with(".yml") || file_name.ends_with(".yaml"))
        && std::fs::read_to_string(path).is_ok_and(|text| text.lines().any(is_named))
}
