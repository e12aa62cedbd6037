//! Which of the things that the repository no longer names may be removed.

use std::collections::{HashMap, HashSet};

use aplomb_engine::Run;
use aplomb_engine::ledger::Account;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Call, Handled};
use aplomb_template::{Error, Result};
use futures_util::future::join_all;

use super::{ByHost, Ledger};
use crate::{Assessment, Finding, Kind};

#[derive(Default)]
pub struct Plan {
    /// Each resource of each machine: what would be done to it, or why it stays.
    pub entries: Vec<(String, Handled)>,
    /// The hosts where there may be more to remove, and why that is not known.
    pub unsure: Vec<(String, Error)>,
    /// By book.
    doomed: Vec<(usize, Vec<Resource>)>,
}

fn stays(resource: &Resource, why: impl Into<String>) -> Handled {
    Handled { what: resource.to_string(), result: Err(why.into()) }
}

impl Plan {
    pub async fn new(run: &Run, account: &Account, assessment: &Assessment) -> Plan {
        let mut by_book = HashMap::<Option<usize>, Vec<&Finding>>::new();
        for finding in assessment.findings.iter().filter(|finding| finding.host.is_some()) {
            let own = || run.own_book(run.inventory().find(finding.host.as_ref()?)?);
            let book = finding.book.or_else(own).map(|book| account.books[book].first_alike);
            by_book.entry(book).or_default().push(finding);
        }
        let mut plan = Plan::default();
        let unreached = by_book.remove(&None).unwrap_or_default();
        let unreached =
            unreached.iter().filter(|finding| is_doubt(finding) && !finding.reason.starts_with("left-"));
        plan.unsure
            .extend(unreached.map(|finding| (finding.host.clone().unwrap_or_default(), doubt(finding))));
        let claims = account.claims_by_ledger();
        let machines = by_book.into_iter().filter_map(|(book, findings)| {
            let claimed = claims[book?].iter().map(|claimed| &claimed.claim.resource).collect();
            Some(Plan::of_machine(Ledger { run, book: &account.books[book?] }, findings, claimed))
        });
        for part in join_all(machines).await {
            plan.entries.extend(part.entries);
            plan.unsure.extend(part.unsure);
            plan.doomed.extend(part.doomed);
        }
        plan.entries.sort_by(|(a, first), (b, second)| (&first.what, a).cmp(&(&second.what, b)));
        plan.unsure.sort_by(|(a, _), (b, _)| a.cmp(b));
        plan
    }

    async fn of_machine(ledger: Ledger<'_>, findings: Vec<&Finding>, claimed: HashSet<&Resource>) -> Plan {
        let (host, mut plan) = (ledger.book.machine.to_string(), Plan::default());
        let (mut orphans, mut handled) = (Vec::new(), Vec::new());
        for (finding, resource) in
            findings.iter().filter_map(|finding| Some((finding, finding.resource.as_ref()?)))
        {
            match (finding.kind, finding.reason) {
                _ if claimed.contains(resource) => {}
                (Kind::Orphan, _) => orphans.push(resource.clone()),
                (Kind::SourceGone, _) => {
                    handled.push(stays(resource, "its source is gone, which may be a rename"))
                }
                (Kind::Held, "differs") => handled.push(stays(resource, &finding.detail)),
                (Kind::Accepted, "orphan" | "source-gone") => {
                    handled.push(stays(resource, format!("it is accepted: {}", finding.detail)))
                }
                _ => {}
            }
        }
        let prunable = findings.iter().filter(|finding| finding.prunable);
        let prunable: HashSet<&Resource> = prunable.filter_map(|finding| finding.resource.as_ref()).collect();
        let judged = match findings.iter().find(|finding| is_doubt(finding)) {
            // Such a task hides no orphan.
            _ if orphans.is_empty() && findings.iter().all(|finding| !hides_orphans(finding)) => {
                Ok(Vec::new())
            }
            Some(finding) => Err(doubt(finding)),
            None => rehearse(ledger, &orphans, &prunable).await,
        };
        match judged {
            Ok(judged) => {
                let going: HashSet<&String> =
                    judged.iter().filter(|one| one.result.is_ok()).map(|one| &one.what).collect();
                orphans.retain(|orphan| going.contains(&orphan.to_string()));
                plan.doomed.extend((!orphans.is_empty()).then_some((ledger.book.first_alike, orphans)));
                handled.extend(judged);
            }
            Err(error) => {
                handled.extend(orphans.iter().map(|orphan| stays(orphan, "its host was not fully compared")));
                plan.unsure.push((host.clone(), error));
            }
        }
        plan.entries.extend(handled.into_iter().map(|handled| (host.clone(), handled)));
        plan
    }

    /// How many resources would go.
    pub fn size(&self) -> usize {
        self.doomed.iter().map(|(_, resources)| resources.len()).sum()
    }

    pub async fn carry_out(self, run: &Run, account: &Account) -> ByHost<Vec<Handled>> {
        let machines = self.doomed.into_iter().map(async |(book, resources)| {
            let ledger = Ledger { run, book: &account.books[book] };
            (ledger.book.machine.to_string(), prune(ledger, &resources, false).await)
        });
        let mut done = join_all(machines).await;
        done.sort_by(|(a, _), (b, _)| a.cmp(b));
        done
    }
}

/// All the owners of an orphan have let go of it, and the ledger wants it named once for each.
async fn prune(ledger: Ledger<'_>, orphans: &[Resource], dry_run: bool) -> Result<Vec<Handled>> {
    let records = ledger.records().await?;
    let owners: HashMap<_, _> =
        records.iter().map(|record| (&record.resource, record.tenures.len())).collect();
    let each =
        orphans.iter().flat_map(|orphan| vec![orphan.clone(); owners.get(orphan).copied().unwrap_or(1)]);
    ledger.handle(Call::Prune { resources: each.collect(), dry_run }).await
}

/// An orphan goes only if both the judge and the ledger say so. The ledger knows the reason why one stays.
async fn rehearse(
    ledger: Ledger<'_>,
    orphans: &[Resource],
    prunable: &HashSet<&Resource>,
) -> Result<Vec<Handled>> {
    let mut handled = prune(ledger, orphans, true).await?;
    let prunable: HashSet<String> = prunable.iter().map(ToString::to_string).collect();
    for one in handled.iter_mut().filter(|one| one.result.is_ok() && !prunable.contains(&one.what)) {
        one.result =
            Err("no run created it, it was edited since, or a skipped task may still want it".to_owned());
    }
    Ok(handled)
}

fn is_doubt(finding: &Finding) -> bool {
    finding.kind == Kind::Unknown
}

fn hides_orphans(finding: &Finding) -> bool {
    is_doubt(finding) && !matches!(finding.reason, "not-comparable" | "watch-gone")
}

fn doubt(finding: &Finding) -> Error {
    let task = finding.task.as_ref().map(|task| format!("`{task}`: ")).unwrap_or_default();
    let error =
        Error::invalid(format!("not fully compared, so nothing is removed there: {task}{}", finding.detail));
    match finding.task {
        Some(_) => error
            .with_hint("`aplomb drift` lists what is unknown, and the lines of aplomb.yml that settle it"),
        None => error,
    }
}
