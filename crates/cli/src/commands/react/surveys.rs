//! One check of drift or of guards, for the sources that report changes in them.

use std::rc::Rc;

use aplomb_engine::Run;
use aplomb_engine::ledger::Purpose;
use aplomb_fleet::guards::{self, Reading};
use aplomb_fleet::{Finding, Verdict};
use aplomb_rules::{Problem, Subject, Survey};
use aplomb_template::{Error, Result, Text, dict};

use super::runner::{Abandoned, Base, drive};
use crate::commands::{drift, guard};
use crate::errand::plays_to_reach;
use crate::repository::Repository;
use crate::view::WarningsOnly;

pub fn survey(base: &Base, subject: &Subject, abandoned: Abandoned) -> Result<Survey> {
    let (project, mut options) = (base.project()?, base.options.clone());
    (options.full_results, options.live_output) = (false, false);
    let repository = match subject {
        Subject::Guards { .. } => Repository::with_any_playbooks(&project, &[])?,
        Subject::Drift { playbooks } => {
            let repository = Repository::new(&project, playbooks)?;
            let mut ledger = repository.ledger(&project, "drift", Purpose::Compare, false)?;
            ledger.watch = repository.rules.watch.iter().map(Text::to_string).collect();
            options.ledger = Some(ledger);
            repository
        }
    };
    drive(
        project,
        options,
        repository.folder(),
        Rc::new(WarningsOnly),
        abandoned,
        async |run| match subject {
            Subject::Guards { names } => of_guards(run, &repository, names).await,
            Subject::Drift { .. } => of_drift(run, &repository).await,
        },
    )
}

async fn of_guards(run: &Run, repository: &Repository, names: &[Text]) -> Result<Survey> {
    let chosen = guard::choose(&repository.guards, names)?;
    run.learn_plays(&plays_to_reach(run, repository, None)?)?;
    let readings = guards::check(run, &chosen, None).await?;
    if readings.is_empty() {
        return Err(Error::invalid("--limit leaves out the hosts of every guard"));
    }
    let problem = |reading: &Reading| Problem {
        identity: dict! { "name" => reading.guard.as_str(), "host" => reading.host.as_deref() },
        status: reading.status().as_str(),
        details: dict! { "reason" => reading.reason(), "detail" => reading.detail(), "source" => reading.source.as_deref() },
    };
    let problems = readings.iter().filter(|reading| reading.status() != guards::Status::Pass).map(problem);
    Ok(Survey { problems: problems.collect(), unseen: Vec::new() })
}

async fn of_drift(run: &Run, repository: &Repository) -> Result<Survey> {
    let (_, assessment) = drift::compare(run, repository).await.map_err(|stop| stop.error)?;
    let counted = assessment.findings.iter().filter(|finding| finding.kind.counts_as() != Verdict::Agrees);
    // A failed task ends the comparison of its host, and a run that is writing blurs it.
    let hides_others = |it: &&Finding| it.is_whole_host() || matches!(it.reason, "failed" | "busy");
    let unseen =
        counted.clone().filter(hides_others).filter_map(Finding::played_host).map(String::from).collect();
    Ok(Survey { problems: counted.map(problem_of).collect(), unseen })
}

fn problem_of(finding: &Finding) -> Problem {
    let resource = finding.resource.as_ref().map(ToString::to_string);
    Problem {
        identity: dict! {
            "host" => finding.played_host(),
            "kind" => finding.kind.as_str(),
            "reason" => finding.reason,
            "resource" => resource,
            "task" => finding.task_in_role(),
        },
        status: "found",
        details: dict! { "detail" => finding.detail.as_str(), "source" => finding.source.as_deref() },
    }
}
