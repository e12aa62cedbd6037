//! Where a variable is defined, and which definition wins.

use std::cell::RefCell;
use std::rc::Rc;

use aplomb_engine::{Definition, Event, Observer, Provenance, Sighting, Status};
use aplomb_template::{Error, Value, json as dumping};
use serde_json::json;

use crate::errand::{Errand, bare_play};
use crate::exit::Outcome;
use crate::view::tally::{self, DataFlags};
use crate::view::{self, Tone, place, to_json};

/// The hosts whose facts could not be gathered.
#[derive(Default)]
struct Failures(RefCell<Vec<(String, Error)>>);

impl Observer for Failures {
    fn notify(&self, event: Event) {
        match event {
            Event::Result(report) if matches!(report.status, Status::Failed | Status::Unreachable) => {
                let said =
                    report.result.as_dict().and_then(|result| result.get("msg")).cloned().unwrap_or_default();
                self.0
                    .borrow_mut()
                    .push((report.host.to_string(), Error::invalid(format!("cannot gather facts: {said}"))));
            }
            other => view::WarningsOnly.notify(other),
        }
    }
}

pub fn explain(errand: Errand, name: &str, output: DataFlags) -> Outcome {
    let (hosts, pattern) = (errand.hosts.clone(), errand.pattern().unwrap_or_default());
    let names: Vec<String> =
        hosts.iter().map(|host| errand.project.inventory.name(*host).to_string()).collect();
    let failures = Rc::new(Failures::default());
    let traces = errand.drive(None, failures.clone(), async |run, repository| {
        let mut otherwise = bare_play(run, repository, &pattern)?;
        otherwise.origin = None;
        Ok(run.trace_variable(name, &hosts, repository.read(run)?.concat(), otherwise).await?)
    })?;
    let (mut failed, mut found) = (failures.0.take(), Vec::new());
    for (host, trace) in names.into_iter().zip(traces) {
        let is_defined = |play: &Provenance| {
            !play.definitions.is_empty() || play.sightings.iter().any(|seen| seen.value.is_ok())
        };
        if trace.plays.iter().any(is_defined) {
            found.push((host, trace.plays));
        } else if failed.iter().all(|(other, _)| *other != host) {
            let error = Error::invalid(format!("nothing defines `{name}`"));
            let unread = trace
                .plays
                .iter()
                .flat_map(|play| &play.unread)
                .next()
                .map(|origin| unread_note(&place(origin)));
            failed.push((
                host,
                unread.into_iter().fold(error, Error::with_hint).suggesting(name, &trace.names),
            ));
        }
    }
    output.print(
        |page| {
            for (hosts, lines) in tally::merged(found.iter().map(|(host, plays)| (host, lines(plays)))) {
                page.line(Tone::Heading, format_args!("{name} on {hosts}"));
                lines.iter().for_each(|(indent, tone, text)| _ = page.indent(*indent).line(*tone, text));
            }
        },
        || {
            let hosts = found.iter().map(|(host, plays)| json!({"host": host, "plays": Vec::from_iter(plays.iter().map(play_json))}));
            json!({"format": 1, "variable": name, "hosts": Vec::from_iter(hosts), "unread": tally::errors_json(&failed)})
        },
    );
    Ok(tally::failures(&failed))
}

fn unread_note(place: &str) -> String {
    format!("Only a run can tell what {place} includes, so that was not searched.")
}

fn written(value: &Value) -> String {
    to_json(value, &dumping::Options { ensure_ascii: false, ..dumping::Options::default() })
}

fn source_of(definition: &Definition) -> String {
    definition
        .origin
        .iter()
        .fold(definition.source.to_owned(), |source, origin| format!("{source}, {}", place(origin)))
}

fn viewer(seen: &Sighting) -> Option<String> {
    match (&seen.role, &seen.task) {
        (None, None) => None,
        (Some(role), None) => Some(format!("the role {role}")),
        (None, Some(task)) => Some(format!("the task `{task}`")),
        (Some(role), Some(task)) => Some(format!("the task `{role} : {task}`")),
    }
}

type Line = (usize, Tone, String);

/// Plays that have the same to say are listed together.
fn lines(plays: &[Provenance]) -> Vec<Line> {
    let mut groups = indexmap::IndexMap::<Vec<Line>, Vec<Line>>::new();
    for play in plays {
        let title =
            play.play.as_ref().map(|(name, origin)| format!("In the play `{name}` ({})", place(origin)));
        groups.entry(play_lines(play)).or_default().push((
            2,
            Tone::Aside,
            title.unwrap_or_else(|| "In no play".to_owned()),
        ));
    }
    groups.into_iter().flat_map(|(body, titles)| titles.into_iter().chain(body)).collect()
}

fn play_lines(play: &Provenance) -> Vec<Line> {
    let mut lines = Vec::new();
    for seen in &play.sightings {
        let value = seen.value.as_ref().map_or_else(|why| format!("none yet: {why}"), written);
        let label = viewer(seen).map_or_else(|| "Value".to_owned(), |viewer| format!("Value in {viewer}"));
        lines.push((4, Tone::Good, format!("{label}: {value}")));
    }
    let width =
        play.definitions.iter().map(|definition| source_of(definition).chars().count()).max().unwrap_or(0);
    lines.extend(
        (width > 0)
            .then(|| (4, Tone::Plain, "Definitions, from the lowest precedence to the highest:".to_owned())),
    );
    for definition in &play.definitions {
        let value = definition.value.as_ref().map_or_else(|| "(known only in a run)".to_owned(), written);
        let standing = standing(definition, &play.sightings);
        let tone = if standing.is_some() { Tone::Plain } else { Tone::Faint };
        let standing = standing.map(|standing| format!("  <- {standing}")).unwrap_or_default();
        lines.push((6, tone, format!("{:width$}  {value}{standing}", source_of(definition))));
    }
    lines.extend(play.unread.iter().map(|origin| (4, Tone::Warning, unread_note(&place(origin)))));
    lines
}

fn standing(definition: &Definition, sightings: &[Sighting]) -> Option<String> {
    if definition.at_run_time {
        let wins = |seen: &Sighting| seen.winner.as_ref().is_none_or(|winner| definition.outranks(winner));
        return sightings.iter().any(wins).then(|| "wins once a run has come to it".to_owned());
    }
    let viewers = sightings.iter().filter(|seen| seen.winner.as_ref() == Some(definition)).map(viewer);
    match viewers.collect::<Option<Vec<String>>>() {
        None => Some("wins".to_owned()),
        Some(viewers) => (!viewers.is_empty()).then(|| format!("wins in {}", viewers.join(" and "))),
    }
}

fn value_json(value: &Value) -> serde_json::Value {
    serde_json::from_str(&written(value)).unwrap_or_default()
}

fn play_json(play: &Provenance) -> serde_json::Value {
    let definition = |definition: &Definition| {
        json!({
            "kind": definition.source,
            "source": definition.origin.as_ref().map(place),
            "value": definition.value.as_ref().map(value_json),
            "at_run_time": definition.at_run_time,
        })
    };
    let sighting = |seen: &Sighting| {
        json!({
            "role": seen.role,
            "task": seen.task,
            "winner": play.definitions.iter().position(|definition| Some(definition) == seen.winner.as_ref()),
            "value": seen.value.as_ref().ok().map(value_json),
            "error": seen.value.as_ref().err(),
        })
    };
    json!({
        "play": play.play.as_ref().map(|(name, _)| name),
        "source": play.play.as_ref().map(|(_, origin)| place(origin)),
        "definitions": Vec::from_iter(play.definitions.iter().map(definition)),
        "values": Vec::from_iter(play.sightings.iter().map(sighting)),
        "unread_includes": Vec::from_iter(play.unread.iter().map(place)),
    })
}
