//! The events that reports, and their absence, give.

use aplomb_api::{Event, SubjectKind, Verdict, json_length};
use serde_json::json;

use super::intake::Arrival;
use super::state::{Document, Key, State};
use crate::store;

const MOST_LISTED: usize = 20;
/// Readers take hundreds of events at once, of all tenants.
const MOST_LISTED_BYTES: usize = 16 << 10;

/// `predicate` ends the sentence that the subject begins.
pub fn about(Key { tenant, kind, name, project }: &Key, event: &str, predicate: &str) -> Event {
    let has_place = *kind != SubjectKind::Project && !project.is_empty();
    let place = if has_place { format!(" in {project}") } else { String::new() };
    let message = format!("The {} {name}{place} {predicate}.", kind.as_str());
    let project = Some(project.clone()).filter(|name| !name.is_empty());
    let event = Event { project, ..Event::new(tenant, event, message).with("kind", kind) };
    match kind {
        SubjectKind::Host => Event { host: Some(name.clone()), ..event },
        SubjectKind::Stack => event.with("stack", name),
        SubjectKind::Project => Event { project: Some(name.clone()), ..event },
    }
}

pub fn of_verdict(state: &State, previous: Option<Verdict>, document: &Document) -> Event {
    let predicate = match (state.verdict, state.key.kind) {
        (Verdict::Agrees, SubjectKind::Project) => "has no finding of its own",
        (Verdict::Agrees, _) => "agrees",
        (Verdict::Unknown, _) => "is unknown",
        (Verdict::Drift, _) => "has drift",
    };
    let counting = document.findings.iter().filter(|finding| finding.counts_as != Verdict::Agrees);
    let listed = counting
        .take(MOST_LISTED)
        .map(|it| json!({"kind": it.kind, "reason": it.reason, "resource": it.resource, "guard": it.guard}));
    let listed = listed.scan(0, |bytes, one| {
        *bytes += json_length(&one);
        (*bytes <= MOST_LISTED_BYTES).then_some(one)
    });
    about(&state.key, "verdict", predicate)
        .with("verdict", state.verdict)
        .with("previous", previous)
        .with("findings", listed.collect::<Vec<_>>())
        .with("revision", &document.revision)
}

pub fn of_silence(state: &State) -> Event {
    let reported = (state.reported > 0).then(|| store::time(state.reported));
    let predicate = reported.map_or_else(
        || "has enrolled and never reported".to_owned(),
        |time| format!("has been silent since {time:.0}"),
    );
    (about(&state.key, "silent", &predicate).with("verdict", Verdict::Unknown))
        .with("previous", state.verdict)
        .with("reported", reported)
}

pub fn of_recovery(key: &Key) -> Event {
    about(key, "recovered", "reports again")
}

pub fn of_run(Arrival { tenant, report, time, .. }: &Arrival) -> Option<Event> {
    let message = format!("{} by {}: {}", report.command, report.by, report.summary.as_ref()?);
    let only = |kind| {
        let mut names = report.subjects.iter().filter(|it| it.kind == kind).map(|it| it.name.clone());
        names.next().filter(|_| names.next().is_none())
    };
    let event = Event::new(tenant, "run", message)
        .with("command", &report.command)
        .with("by", &report.by)
        .with("origin", report.origin)
        .with("revision", &report.revision)
        .with("partial", report.partial)
        .with("failed", report.failed)
        .with("ran", store::time(*time))
        .with("stack", only(SubjectKind::Stack));
    Some(Event { project: Some(report.project.clone()), host: only(SubjectKind::Host), ..event })
}
