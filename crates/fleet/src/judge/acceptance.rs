//! Findings that the project file sets aside.

use std::collections::{HashMap, HashSet};

use aplomb_engine::ledger::names_task;
use aplomb_project::{Acceptance, Subject};
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Accepted, Answer, Call};
use aplomb_template::{Error, Result};
use futures_util::future::join_all;
use indexmap::IndexMap;

use super::Judge;
use crate::{Finding, Kind, Verdict};

impl Judge<'_> {
    /// Gives a finding for each entry that names nothing.
    pub(super) async fn accept(&self, findings: &mut [Finding]) -> Result<Vec<Finding>> {
        let written: HashMap<&str, &str> = self
            .account
            .notes
            .iter()
            .filter_map(|note| Some((note.author.task.as_str(), note.written_name.as_deref()?)))
            .collect();
        let (mut stale, mut to_witness) = (Vec::new(), IndexMap::<usize, Vec<(usize, &Acceptance)>>::new());
        for entry in &self.rules.accept {
            let hosts = self.accepted_hosts(entry)?;
            let covers = |finding: &Finding| {
                finding.kind.counts_as() != Verdict::Agrees
                    && hosts
                        .as_ref()
                        .is_none_or(|hosts| finding.host.as_ref().is_some_and(|host| hosts.contains(host)))
            };
            match &entry.subject {
                _ if hosts.as_ref().is_some_and(HashSet::is_empty) => {
                    stale.extend(entry.hosts.iter().map(|hosts| self.stale_entry("accept", hosts, "no host")))
                }
                Subject::Task(name) => {
                    // What differs is accepted by its resource, so that the acceptance can lapse.
                    let is_meant = |finding: &&mut Finding| {
                        let names = finding
                            .task
                            .as_deref()
                            .map(|task| [task, written.get(task).copied().unwrap_or(task)]);
                        covers(finding)
                            && finding.book.is_none()
                            && names.is_some_and(|names| names_task(name, finding.role.as_deref(), names))
                    };
                    findings.iter_mut().filter(is_meant).for_each(|finding| set_aside(finding, entry));
                    stale.extend((!self.has_task(name)).then(|| self.stale_entry("accept", name, "no task")));
                }
                Subject::Resource(name) => {
                    let resource: Resource =
                        name.parse().map_err(|why: String| Error::invalid(why).at(name.origin()))?;
                    let is_it = |other: &Resource| *other == resource || other.whole() == resource;
                    let meant = findings.iter().enumerate().filter(|(_, finding)| {
                        covers(finding) && finding.resource.as_ref().is_some_and(is_it)
                    });
                    meant.for_each(|(at, finding)| {
                        finding
                            .book
                            .into_iter()
                            .for_each(|book| to_witness.entry(book).or_default().push((at, entry)))
                    });
                    let mut known = findings
                        .iter()
                        .filter_map(|finding| finding.resource.as_ref())
                        .chain(self.account.claims.iter().map(|claimed| &claimed.claim.resource));
                    stale.extend(
                        (self.saw_everything() && self.options.is_whole_project && !known.any(is_it))
                            .then(|| self.stale_entry("accept", name, "no resource")),
                    );
                }
            }
        }
        let witnessed =
            join_all(to_witness.iter().map(|(book, entries)| self.witness(*book, entries, findings))).await;
        for ((at, entry), stands) in to_witness.values().flatten().zip(witnessed.concat()) {
            let finding = &mut findings[*at];
            match stands {
                Ok(true) => set_aside(finding, entry),
                Ok(false) => {
                    finding.detail +=
                        " It has changed since it was accepted; a new `reason` accepts it again."
                }
                Err(why) => finding.detail += &format!(" Its acceptance cannot be checked: {why}"),
            }
        }
        Ok(stale)
    }

    fn accepted_hosts(&self, entry: &Acceptance) -> Result<Option<HashSet<String>>> {
        let Some(pattern) = &entry.hosts else { return Ok(None) };
        let inventory = self.run.inventory();
        let selection = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?;
        Ok(Some(selection.hosts.iter().map(|host| inventory.name(*host).to_string()).collect()))
    }

    /// Whether each difference is still the one that was first seen under its entry.
    async fn witness(
        &self,
        book: usize,
        entries: &[(usize, &Acceptance)],
        findings: &[Finding],
    ) -> Vec<std::result::Result<bool, String>> {
        let accepted = |(at, entry): &(usize, &Acceptance)| {
            Some(Accepted { resource: findings[*at].resource.clone()?, reason: entry.reason.to_string() })
        };
        let call = Call::Witness(entries.iter().filter_map(accepted).collect());
        match self.run.call_ledger(&self.account.books[book], vec![call]).await {
            Ok(Answer::Witnessed(standing)) if standing.len() == entries.len() => {
                standing.into_iter().map(Ok).collect()
            }
            Ok(_) => vec![Err("the ledger gave no answer".to_owned()); entries.len()],
            Err(why) => vec![Err(why); entries.len()],
        }
    }
}

fn set_aside(finding: &mut Finding, entry: &Acceptance) {
    (finding.reason, finding.kind, finding.prunable) = (finding.kind.as_str(), Kind::Accepted, false);
    finding.detail = entry.reason.to_string();
}
