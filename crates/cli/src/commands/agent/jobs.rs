//! What the agent's short-lived children do.

use std::rc::Rc;

use aplomb_agent::finding::Finding;
use aplomb_agent::job::{Agenda, Job, Reply, Review};
use aplomb_agent::obstacles::{Glimpse, unobstructed};
use aplomb_agent::policy::{Charge, Policy};
use aplomb_agent::report::notify::Recipient;
use aplomb_agent::state::{Conclusion, Ending};
use aplomb_agent::tend::{REPAIR, Repairs, tend};
use aplomb_api::{Action, OrderState};
use aplomb_engine::ledger::Purpose;
use aplomb_project::ProjectFile;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Call, RunInfo};
use aplomb_template::Error;

use crate::commands::pull::{Inspection, Manner, PullFlags, Session, own_book};
use crate::commands::undo::run_handlers;
use crate::exit::{self, Stop};
use crate::flags::DryRunFlags;
use crate::repository::run_id;
use crate::setup::environment;
use crate::view::{self, OutputFlags, sentence};

pub fn work(job: Job, flags: &PullFlags) -> Result<Reply, String> {
    let reply = match job {
        Job::Tend(tending) => return tend(tending, run_id(jiff::Timestamp::now())).map(Reply::Tended),
        Job::Notify(notice) => {
            return notice.send(std::env::vars_os().filter_map(as_text).collect()).map(|()| Reply::Sent);
        }
        Job::Review(agenda) => {
            in_session(flags, |session| Ok(Reply::Reviewed(review(session, agenda)?.into())))
        }
        Job::Obey(action) => in_session(flags, |session| Ok(Reply::Reviewed(obey(session, &action)?.into()))),
        Job::Mend { resources, run } => {
            in_session(flags, |session| mend(session, resources, run).map(Reply::Mended))
        }
    };
    view::console::flush();
    reply.map_err(|stop| sentence(&stop.error))
}

fn as_text((name, value): (std::ffi::OsString, std::ffi::OsString)) -> Option<(String, String)> {
    name.into_string().ok().zip(value.into_string().ok())
}

fn in_session<T>(flags: &PullFlags, work: impl FnOnce(&mut Session) -> Result<T, Stop>) -> Result<T, Stop> {
    let environment = environment()?;
    let manner = Manner { command: "agent", dry_run: DryRunFlags::default(), output: OutputFlags::plain() };
    let mut session = Session::open(flags, flags.source(&environment)?, manner, &environment)?;
    let result = work(&mut session);
    session.close()?;
    result
}

/// A revision that fails is in the state, and the last good one is still to be checked.
fn carry_on(result: Result<Conclusion, Stop>, session: &Session) -> Result<(), Stop> {
    let is_noted = session.pull.state.last.as_ref().is_some_and(|last| last.result == Ending::Failed);
    match result {
        Err(stop) if stop.code == exit::INTERRUPTED || !is_noted => Err(stop),
        result => {
            result.err().iter().for_each(|stop| view::print_error(&stop.error));
            Ok(())
        }
    }
}

fn obey(session: &mut Session, action: &Action) -> Result<Review, Stop> {
    let (state, detail) = match session.obey(action) {
        Ok(outcome) => outcome,
        Err(stop) if stop.code == exit::INTERRUPTED => return Err(stop),
        Err(stop) => (OrderState::Failed, sentence(&stop.error)),
    };
    let checks = !matches!(action, Action::Gates { .. });
    let review = review(session, Agenda { pulls: false, checks, converges: false, is_enrolled: true })?;
    Ok(Review { outcome: Some((state, view::masked(&detail).into_owned())), ..review })
}

fn review(session: &mut Session, agenda: Agenda) -> Result<Review, Stop> {
    if agenda.pulls {
        carry_on(if agenda.is_enrolled { session.update_enrolled() } else { session.update(true) }, session)?;
    }
    let mut inspection = session.inspect(agenda.checks || session.has_run);
    if let Ok(Some(Inspection { revision, findings: Some(findings), .. })) = &inspection
        && agenda.converges
        && !session.has_run
        && session.pull.state.trial.is_none()
        && lags(findings)
    {
        carry_on(session.apply_again(revision), session)?;
        inspection = session.inspect(true);
    }
    let state = &session.pull.state;
    let review = Review {
        last: state.last.clone(),
        applied: state.applied_revision().map(String::from),
        succeeded: state.succeeded,
        ..Review::default()
    };
    let unchecked = match inspection {
        Ok(Some(inspection)) => {
            let policy = Some(policy(&inspection));
            let Inspection { findings, guards, guard_findings, .. } = inspection;
            return Ok(Review { policy, findings, guards, guard_findings, ..review });
        }
        Ok(None) => Finding::unknown("nothing-applied", "No revision has been applied yet."),
        Err(stop) => Finding::unknown("check-failed", sentence(&stop.error)),
    };
    // With no good revision, the verified one that failed says whom to tell.
    let policy = review.applied.is_none().then(|| {
        let host = aplomb_agent::local::node_name();
        Policy { host, ..settings(session.attempted_file().as_ref()) }
    });
    Ok(Review { findings: Some(vec![unchecked]), policy, ..review })
}

/// A run would also correct modes, units and deleted files, so none is made while a hand edit stands.
fn lags(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| matches!(&*finding.kind, "pending" | "owed-handler"))
        && !findings.iter().any(Finding::is_hand_edit)
}

fn settings(file: Option<&ProjectFile>) -> Policy {
    let rules = file.map(|file| file.agent.clone()).unwrap_or_default();
    let recipients = rules.notify.into_iter();
    Policy {
        project: file.and_then(|file| file.name.clone()),
        sends_content: file.is_some_and(|file| file.server.content),
        interval: rules.interval,
        check: rules.check,
        metrics: rules.metrics,
        recipients: recipients
            .map(|to| Recipient { is_ntfy: to.is_ntfy, url: to.url, token_file: to.token_file })
            .collect(),
        ..Policy::default()
    }
}

fn policy(Inspection { revision, file, host, options, ledger_folder, .. }: &Inspection) -> Policy {
    let charge = Charge {
        ledger_folder: ledger_folder.clone(),
        state_file: options.steward.iter().map(|steward| &*steward.state_file).collect(),
        run: RunInfo { commit: Some(revision.clone()), ..options.run.clone() },
        repair: file.iter().flat_map(|file| file.agent.repair.clone()).collect(),
        shared: options.shared.clone(),
    };
    Policy { host: host.clone(), charge: Some(charge), ..settings(file.as_ref()) }
}

/// Goes through the playbooks in pretence, so that nothing but these resources and the owed handlers is touched.
fn mend(session: &mut Session, resources: Vec<Resource>, id: Option<String>) -> Result<Repairs, Stop> {
    let revision = session.last_good()?.ok_or_else(|| Error::invalid("no revision is applied"))?;
    let errand = session.enter(&revision)?;
    let mut options = session.ledger(&errand, REPAIR, Purpose::Compare, true)?;
    options.run.id = id.unwrap_or(options.run.id);
    errand.drive(Some(options.clone()), Rc::new(view::WarningsOnly), async |run, repository| {
        let mut repairs = Repairs::default();
        if !resources.is_empty() {
            // What the playbook makes of a file lacks all that is written to it meanwhile.
            let glimpses: Vec<_> =
                resources.iter().map(|resource| resource.path().map(Glimpse::of)).collect();
            run.execute(repository.read(run)?).await?;
            let still =
                resources.into_iter().zip(glimpses).filter(|(_, it)| it.iter().all(Glimpse::still_holds));
            let resources = unobstructed(still.map(|(resource, _)| resource).collect());
            let account = run.take_account();
            let state_file = options.steward.iter().map(|steward| &*steward.state_file).collect();
            let call = Call::Repair { state_file, resources: resources.clone() };
            repairs = Repairs::of(
                &options.run.id,
                resources,
                run.call_ledger(own_book(run, &account)?, vec![call]).await,
            );
        }
        let reaching = aplomb_engine::ledger::LedgerOptions { purpose: Purpose::Reach, ..options.clone() };
        let (results, owed) = run_handlers(run, repository, &reaching).await?;
        for (_, handler) in &results {
            if let Err(why) = &handler.result {
                view::print_warning(&Error::invalid(format!("the handler `{}` failed: {why}", handler.what)));
            }
        }
        Ok(Repairs { owes_handlers: !owed.is_empty(), ..repairs })
    })
}
