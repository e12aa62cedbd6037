//! Checks a report before it waits for the database.

use aplomb_api::{Origin, Receipt, Report, SubjectKind};
use axum::http::StatusCode;

use super::judge;
use crate::access::{Holder, Scope};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::require_name;
use crate::store;

/// A clock that seems behind by less is taken to be right, and the request slow.
const SLOWEST_REQUEST: i64 = 30_000;
const LONGEST_SILENCE: u64 = 366 * 86_400;
const LONGEST_SUMMARY: usize = 2000;

pub struct Arrival {
    pub tenant: String,
    pub report: Report,
    /// By the server's clock.
    pub time: i64,
    /// How long after that its subjects turn silent.
    pub within: i64,
    pub is_from_agent: bool,
    /// Absent where its time alone makes a repeat harmless, as with an agent's heartbeat.
    pub receipt: Option<String>,
}

pub async fn receive(app: &App, scope: &Scope, mut report: Report) -> Result<Receipt> {
    // A client drops a report with this status, and keeps one with most others.
    check(&report).map_err(|failure| Failure::new(StatusCode::UNPROCESSABLE_ENTITY, failure))?;
    scope.caller.require_project(&report.project)?;
    let is_from_agent = matches!(scope.caller.holder, Holder::Agent { .. });
    if let Holder::Agent { host } = &scope.caller.holder {
        if report.rollout.is_some()
            || report.subjects.iter().any(|it| (it.kind, &it.name) != (SubjectKind::Host, host))
        {
            return Err(Failure::forbidden(format!("this agent may report only on the host `{host}`")));
        }
        (report.origin, report.by) = (Origin::Agent, scope.caller.name());
    } else {
        report.by = format!("{} with {}", report.by, scope.caller.name());
    }
    for subject in &mut report.subjects {
        subject.whole &= !(report.partial && subject.kind == SubjectKind::Project);
        judge::weigh(subject, report.compared);
    }
    let (now, claimed) = (store::now(), report.time.as_millisecond());
    let sent = report.sent.map(|sent| sent.as_millisecond());
    let is_ordered_by_time = (sent.is_some() || claimed <= now) && report.subjects.iter().all(|it| it.whole);
    let is_routine =
        is_ordered_by_time && report.summary.is_none() && (is_from_agent || report.subjects.is_empty());
    let origin = report.origin;
    let arrival = Arrival {
        tenant: scope.tenant.clone(),
        time: corrected(claimed, sent, now),
        within: report
            .next_within
            .map_or(app.reports.silence, |seconds| seconds.min(LONGEST_SILENCE) as i64 * 1000),
        receipt: (!is_routine).then(|| format!("{}\t{}\t{}", report.project, report.id, report.part)),
        is_from_agent,
        report,
    };
    let receipt = app.reports.writer.submit(arrival).await??;
    app.reports.taken.get_or_create(&[("origin", aplomb_api::word_of(origin))]).inc();
    Ok(receipt)
}

/// Never in the future, so that a wrong clock cannot pin a verdict or put silence off.
fn corrected(claimed: i64, sent: Option<i64>, now: i64) -> i64 {
    let behind = sent.map(|sent| now - sent).filter(|behind| !(0..SLOWEST_REQUEST).contains(behind));
    (claimed + behind.unwrap_or(0)).clamp(1, now)
}

fn check(report: &Report) -> Result<()> {
    let refuse = |message: String| Err(Failure::invalid(message));
    if report.format != Report::FORMAT {
        return refuse(format!(
            "the report has format {}, and this server reads {}",
            report.format,
            Report::FORMAT
        ));
    }
    require_name("a report's id", &report.id)?;
    require_name("a project's name", &report.project)?;
    require_name("a report's command", &report.command)?;
    require_name("a report's author", &report.by)?;
    report.revision.iter().try_for_each(|revision| require_name("a revision", revision))?;
    report.rollout.iter().try_for_each(|rollout| require_name("a rollout's id", &rollout.id))?;
    if report.summary.as_ref().is_some_and(|summary| summary.len() > LONGEST_SUMMARY) {
        return refuse(format!("a report's summary has at most {LONGEST_SUMMARY} bytes"));
    }
    if report.subjects.len() > Report::MOST_SUBJECTS {
        return refuse(format!("a report has at most {} subjects: split it", Report::MOST_SUBJECTS));
    }
    let mut seen = std::collections::HashSet::new();
    for subject in &report.subjects {
        let (kind, name) = (subject.kind.as_str(), &subject.name);
        require_name("the name of a host or stack", name)?;
        if !seen.insert((kind, name)) {
            return refuse(format!("the report has the {kind} `{name}` twice"));
        } else if subject.findings.len() > Report::MOST_FINDINGS {
            return refuse(format!("the {kind} `{name}` has more than {} findings", Report::MOST_FINDINGS));
        } else if subject.kind == SubjectKind::Project && *name != report.project {
            return refuse(format!("a report of `{}` cannot speak for the project `{name}`", report.project));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_senders_clock_is_corrected() {
        let now = 1_000_000;
        for (claimed, sent, expected) in [
            (990_000, None, 990_000),
            (990_000, Some(999_000), 990_000),
            (5_000_000, None, now),
            (5_000_000, Some(5_060_000), 940_000),
            (100_000, Some(101_000), 999_000),
            (-5, None, 1),
        ] {
            assert_eq!(super::corrected(claimed, sent, now), expected, "{claimed} {sent:?}");
        }
    }
}
