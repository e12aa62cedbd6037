//! Findings that the project file sets aside.

use std::collections::{HashMap, HashSet};

use aplomb_engine::ledger::names_task;
use aplomb_project::{Acceptance, Subject};
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Accepted, Answer, Call};
use aplomb_template::{Error, Result, Text};
use futures_util::future::join_all;
use indexmap::IndexMap;

use super::Judge;
use crate::{Finding, Kind, Verdict};

const LAPSED: &str = " It has changed since it was accepted; a new `reason` accepts it again.";

/// A finding's position, and the entry that accepts it.
type Covered<'a> = (usize, &'a Acceptance);

impl Judge<'_> {
    /// Gives a finding for each entry that names nothing.
    pub(super) async fn accept(&self, findings: &mut [Finding]) -> Result<Vec<Finding>> {
        let (mut stale, mut by_book) = (Vec::new(), IndexMap::<usize, Vec<Covered>>::new());
        for entry in &self.rules.accept {
            let hosts = self.accepted_hosts(entry)?;
            let (mut named, missing) = match &entry.subject {
                Subject::Task(name) => self.of_task(name, findings),
                Subject::Resource(name) => self.of_resource(name, findings)?,
            };
            let no_host = entry.hosts.as_ref().filter(|_| hosts.as_ref().is_some_and(HashSet::is_empty));
            stale.extend(no_host.map(|pattern| self.stale_entry("accept", pattern, "no host")).or(missing));
            named.retain(|at| counts(&findings[*at]) && is_on(&findings[*at], hosts.as_ref()));
            for at in named {
                // A resource's difference is noted in its ledger, so that the acceptance can lapse.
                match findings[at].book.filter(|_| findings[at].resource.is_some()) {
                    Some(book) => by_book.entry(book).or_default().push((at, entry)),
                    None => set_aside(&mut findings[at], entry),
                }
            }
        }
        self.set_unmoved_aside(&by_book, findings).await;
        Ok(stale)
    }

    fn accepted_hosts(&self, entry: &Acceptance) -> Result<Option<HashSet<String>>> {
        let Some(pattern) = &entry.hosts else { return Ok(None) };
        let inventory = self.run.inventory();
        let selection = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?;
        Ok(Some(selection.hosts.iter().map(|host| inventory.name(*host).to_string()).collect()))
    }

    /// The positions of a task's findings, and a finding if there is no such task.
    fn of_task(&self, name: &Text, findings: &[Finding]) -> (Vec<usize>, Option<Finding>) {
        let notes = self.account.notes.iter();
        let written: HashMap<&str, &str> = notes
            .filter_map(|note| Some((note.author.task.as_str(), note.written_name.as_deref()?)))
            .collect();
        let is_meant = |finding: &Finding| {
            let names =
                finding.task.as_deref().map(|task| [task, written.get(task).copied().unwrap_or(task)]);
            names.is_some_and(|names| names_task(name, finding.role.as_deref(), names))
        };
        let named = positions(findings, is_meant);
        let is_stale = named.is_empty() && !self.has_task(name);
        (named, is_stale.then(|| self.stale_entry("accept", name, "no task")))
    }

    fn of_resource(&self, name: &Text, findings: &[Finding]) -> Result<(Vec<usize>, Option<Finding>)> {
        let resource: Resource = name.parse().map_err(|why: String| Error::invalid(why).at(name.origin()))?;
        let named = positions(findings, |finding| finding.concerns(&resource));
        let mut claimed = self.account.claims.iter().map(|claimed| &claimed.claim.resource);
        let is_stale = named.is_empty()
            && self.saw_everything()
            && !claimed.any(|other| *other == resource || other.whole() == resource);
        Ok((named, is_stale.then(|| self.stale_entry("accept", name, "no resource"))))
    }

    async fn set_unmoved_aside(&self, by_book: &IndexMap<usize, Vec<Covered<'_>>>, findings: &mut [Finding]) {
        let answers =
            join_all(by_book.iter().map(|(book, covered)| self.witness(*book, covered, findings))).await;
        for (covered, answer) in by_book.values().zip(answers) {
            for (nth, (at, entry)) in covered.iter().enumerate() {
                let finding = &mut findings[*at];
                match answer.as_ref().map(|unmoved| unmoved[nth]) {
                    _ if !counts(finding) => {}
                    Ok(true) => set_aside(finding, entry),
                    Ok(false) => finding.detail += LAPSED,
                    Err(why) => finding.detail += &format!(" Its acceptance cannot be checked: {why}"),
                }
            }
        }
    }

    /// Whether each difference is still the one that was first seen under its entry.
    async fn witness(
        &self,
        book: usize,
        covered: &[Covered<'_>],
        findings: &[Finding],
    ) -> std::result::Result<Vec<bool>, String> {
        let accepted = |(at, entry): &Covered| {
            Some(Accepted { resource: findings[*at].resource.clone()?, reason: entry.reason.to_string() })
        };
        let call = Call::Witness(covered.iter().filter_map(accepted).collect());
        match self.run.call_ledger(&self.account.books[book], vec![call]).await? {
            Answer::Witnessed(unmoved) if unmoved.len() == covered.len() => Ok(unmoved),
            _ => Err("the ledger gave no answer".to_owned()),
        }
    }
}

fn positions(findings: &[Finding], is_meant: impl Fn(&Finding) -> bool) -> Vec<usize> {
    (0..findings.len()).filter(|at| is_meant(&findings[*at])).collect()
}

fn counts(finding: &Finding) -> bool {
    finding.kind.counts_as() != Verdict::Agrees
}

fn is_on(finding: &Finding, hosts: Option<&HashSet<String>>) -> bool {
    hosts
        .is_none_or(|hosts| finding.host.iter().chain(&finding.delegated_by).any(|host| hosts.contains(host)))
}

fn set_aside(finding: &mut Finding, entry: &Acceptance) {
    (finding.reason, finding.kind, finding.prunable) = (finding.kind.as_str(), Kind::Accepted, false);
    finding.detail = entry.reason.to_string();
}
