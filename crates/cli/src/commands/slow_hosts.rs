//! The verdict of the other hosts, while a few keep a comparison waiting.

use std::collections::HashSet;
use std::rc::Rc;

use aplomb_engine::ledger::LedgerOptions;
use aplomb_engine::{Options, Run, Silence};
use aplomb_fleet::{Assessment, Finding, Kind, guards};
use aplomb_project::HostId;

use super::drift::compare;
use crate::exit::Stop;
use crate::repository::Repository;

/// Never returns unless `run` stalls. Hosts move in step, so the others are compared by a run of their own.
pub async fn others_verdict(run: &Run, repository: &Repository) -> Result<Assessment, Stop> {
    let slow: HashSet<HostId> = run.stalled_by().await.into_iter().collect();
    let others: Vec<HostId> = run.inventory().hosts().filter(|host| !slow.contains(host)).collect();
    let ledger = run.options().ledger.clone().map(|ledger| LedgerOptions { write_within: None, ..ledger });
    let part = run.part(Options { ledger, ..run.options().clone() }, &others, Rc::new(Silence));
    let (_, mut assessment) = compare(&part, repository).await?;
    // What is stale in the project cannot be told without the slow hosts.
    assessment.findings.retain(|finding| finding.host.is_some());
    let all = Vec::from_iter(&repository.guards);
    let readings = guards::check(&part, &all, Some(&others)).await?;
    for host in slow {
        let name = run.inventory().name(host).to_string();
        let detail = "The host has not answered yet, and the others have.";
        assessment.findings.push(Finding::new(Kind::Unknown, "slow", detail).on(&name));
        assessment.hosts.push(name);
    }
    assessment.add_guards(&all, readings);
    Ok(assessment)
}
