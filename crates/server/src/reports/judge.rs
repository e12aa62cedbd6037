//! What a report makes of what was known.

use std::collections::{HashMap, HashSet};

use aplomb_api::{Finding, Hold, Report, Subject, Verdict, fit_findings};

use super::intake::Arrival;
use super::state::{Document, State};

const NEVER_COMPARED: &str = "never-compared";

/// A difference that a hold hid is no longer set aside, and nobody has looked since.
pub fn end_holds(findings: &mut Vec<Finding>, has_ended: impl Fn(&Hold) -> bool) {
    findings.retain_mut(|finding| {
        if !finding.hold.as_deref().is_some_and(&has_ended) {
            return true;
        }
        let differs = finding.reason == "differs";
        let ended = Finding::unknown("hold-ended", "It differed while it was held, and the hold has ended.");
        *finding = Finding { resource: finding.resource.take(), source: finding.source.take(), ..ended };
        differs
    });
}

/// A sender cannot make a finding count for less than its kind does.
pub fn weigh(subject: &mut Subject, compared: u64) {
    for finding in &mut subject.findings {
        finding.counts_as = finding.counts_as.max(match &*finding.kind {
            "held" | "accepted" | "update-available" | "action" => Verdict::Agrees,
            "unknown" => Verdict::Unknown,
            _ => Verdict::Drift,
        });
    }
    if compared == 0 {
        subject.guards.clear();
    }
    if !subject.whole {
        // That is a fault of the selection, and no news of the subject.
        subject.findings.retain(|finding| finding.reason != "nothing-compared");
    } else if (compared == 0 || subject.idle) && Verdict::of(&subject.findings) == Verdict::Agrees {
        subject.findings.push(Finding::unknown("nothing-compared", "The last run compared nothing of it."));
    }
    if subject.whole && subject.verdict > Verdict::of(&subject.findings) {
        let detail = "The report gives this verdict, and no finding for it.";
        subject.findings.push(Finding::new("unknown", "unexplained", subject.verdict, detail));
    }
    fit_findings(&mut subject.findings);
}

fn says_anything(subject: &Subject) -> bool {
    subject.whole
        || !(subject.findings.is_empty() && subject.guards.is_empty() && subject.released.is_empty())
}

/// Whether it is too old or too empty to change what is known.
pub fn is_no_news(state: &State, subject: &Subject, time: i64) -> bool {
    time < state.compared || state.compared > 0 && !says_anything(subject)
}

/// Otherwise it is added to what is known.
pub fn replaces(state: &State, subject: &Subject, time: i64) -> bool {
    subject.whole && time >= state.touched
}

fn identity(it: &Finding) -> (String, String, [Option<String>; 5]) {
    (
        it.kind.clone(),
        it.reason.clone(),
        [&it.resource, &it.guard, &it.source, &it.task, &it.machine].map(Clone::clone),
    )
}

/// Only what `subject` has looked at again ends, and only if it `is_latest`.
fn merge(mut known: Vec<Finding>, subject: &Subject, is_latest: bool) -> Vec<Finding> {
    known.retain(|finding| finding.reason != NEVER_COMPARED);
    if is_latest {
        let (guards, released): (HashSet<_>, HashSet<_>) =
            (subject.guards.iter().collect(), subject.released.iter().collect());
        let found: HashSet<_> = subject.findings.iter().map(identity).collect();
        // One finding says that a host is down, for all of its guards.
        let was_read = |it: &Finding| {
            it.reason != "unreachable" && it.guard.as_ref().is_some_and(|name| guards.contains(name))
        };
        known.retain(|it| !was_read(it) && !found.contains(&identity(it)));
        end_holds(&mut known, |hold| released.contains(&hold.resource));
        let holds: HashMap<_, _> =
            subject.findings.iter().filter_map(|it| Some((&it.hold.as_ref()?.resource, it))).collect();
        for old in &mut known {
            if let Some(new) = old.hold.as_ref().and_then(|hold| holds.get(&hold.resource)) {
                (old.hold, old.detail) = (new.hold.clone(), new.detail.clone());
            }
        }
    }
    let standing: HashSet<_> = known.iter().map(identity).collect();
    let new: Vec<_> =
        subject.findings.iter().filter(|it| !standing.contains(&identity(it))).cloned().collect();
    known.extend(new);
    known
}

/// Brings `state` up to date, and gives its new document. `known` is needed unless the subject `replaces` it.
pub fn take(
    state: &mut State,
    known: Option<Document>,
    arrival: &Arrival,
    subject: &Subject,
    now: i64,
) -> Document {
    let (Arrival { report, time, .. }, before) = (arrival, state.reading(now));
    let Report { origin, command, by, revision, .. } = report;
    let (command, by, revision) = (command.clone(), by.clone(), revision.clone());
    let mut document = Document { origin: *origin, command, by, revision, findings: Vec::new() };
    // Only a whole comparison puts silence off: partial ones would keep an old green alive for ever.
    let is_basis = subject.whole || state.compared == 0 && *time >= state.reported;
    if replaces(state, subject, *time) {
        document.findings.clone_from(&subject.findings);
    } else {
        let mut known = known.unwrap_or_else(|| document.clone());
        let findings = merge(std::mem::take(&mut known.findings), subject, *time >= state.touched);
        document = Document { findings, ..if is_basis { document } else { known } };
        if !subject.whole && state.compared == 0 {
            let detail = "No run has compared all of it yet. A whole `aplomb drift` does.";
            document.findings.push(Finding::unknown(NEVER_COMPARED, detail));
        }
        fit_findings(&mut document.findings);
    }
    if is_basis {
        (state.reported, state.due) = (*time, time + arrival.within);
    }
    state.compared = if subject.whole { *time } else { state.compared };
    state.touched = if says_anything(subject) { state.touched.max(*time) } else { state.touched };
    sum_up(state, &document.findings);
    state.since = if state.verdict == before.0 { before.1 } else { *time };
    document
}

fn sum_up(state: &mut State, findings: &[Finding]) {
    let end = |finding: &Finding| Some(finding.hold.as_ref()?.until.as_millisecond().max(1));
    state.verdict = Verdict::of(findings);
    state.findings = findings.iter().filter(|finding| finding.counts_as != Verdict::Agrees).count() as i64;
    state.held = findings.iter().filter_map(end).max().unwrap_or(0);
    state.lapses =
        findings.iter().filter(|finding| finding.reason == "differs").filter_map(end).min().unwrap_or(0);
}
