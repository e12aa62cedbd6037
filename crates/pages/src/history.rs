//! The timeline, holds and the audit log.

use aplomb_api::{AuditEntry, Event, HoldInForce, SubjectKind, Verdict, from_word};
use maud::{Markup, html};

use crate::frame::{Frame, Section};
use crate::links;
use crate::parts::{
    Tone, ago, badge, counted, empty, moment, pager, prose, short, table, title, verdict_badge,
};

/// How many the server gives at a time.
const PAGE: usize = 200;

fn older(path: &str, filter: &[(&str, &str)], shown: usize, last: Option<i64>) -> Markup {
    html! {
        @if let Some(last) = last.filter(|_| shown >= PAGE) {
            div { a.button href=(links::asking(path, &[filter, &[("before", &last.to_string())]].concat())) { "Older" } }
        }
    }
}

/// `filter` has the project, host and stack that the events were narrowed to, each perhaps empty.
pub fn timeline(frame: &Frame, all: &[Event], filter: &[(&str, &str)]) -> String {
    let (here, given) = (frame.link(Section::Timeline), filter.iter().filter(|(_, name)| !name.is_empty()));
    let below = html! {
        "Changes of verdict, silences and runs" @for (kind, name) in given.clone() { ", for the " (kind) " " b { (name) } }
        ". Times are UTC."
    };
    let content = html! {
        (title("Timeline", below, html! { @if given.count() > 0 { a.button href=(here) { "Show all" } } }))
        div #timeline .stack data-live {
            @if all.is_empty() {
                (empty("Nothing has happened yet", "An entry appears when a verdict changes or a run reports.", "aplomb drift"))
            }
            @for day in all.chunk_by(|a, b| a.time.as_second() / 86_400 == b.time.as_second() / 86_400) {
                section.card { h2 { (day[0].time.strftime("%A, %-d %B %Y").to_string()) } (events(frame, day, PAGE)) }
            }
            (older(&here, filter, all.len(), all.last().map(|event| event.number)))
        }
    };
    frame.page(Section::Timeline, "Timeline", content)
}

pub(crate) fn events(frame: &Frame, all: &[Event], most_entries: usize) -> Markup {
    html! { ol.events { @for alike in all.chunk_by(are_alike).take(most_entries) { (entry(frame, alike)) } } }
}

fn word<'e>(event: &'e Event, key: &str) -> Option<&'e str> {
    event.more.get(key)?.as_str()
}

/// Hosts of one project that turn the same way in one minute share an entry.
fn are_alike(a: &Event, b: &Event) -> bool {
    let minute = |event: &Event| event.time.as_second() / 60;
    a.host.is_some()
        && b.host.is_some()
        && a.event != "run"
        && (&a.event, &a.tenant, &a.project, minute(a)) == (&b.event, &b.tenant, &b.project, minute(b))
        && word(a, "verdict") == word(b, "verdict")
}

fn subject(event: &Event) -> Markup {
    let names = [
        (SubjectKind::Host, event.host.as_deref()),
        (SubjectKind::Stack, word(event, "stack")),
        (SubjectKind::Project, event.project.as_deref()),
    ];
    html! {
        @if let Some((kind, name)) = names.into_iter().find_map(|(kind, name)| Some((kind, name?))) {
            a.plain href=(links::subject(&event.tenant, kind, name)) { (name) }
        }
    }
}

fn entry(frame: &Frame, alike: &[Event]) -> Markup {
    let event = &alike[0];
    let verdict = word(event, "verdict").and_then(|word| from_word::<Verdict>(word).ok());
    let state = match (&*event.event, verdict) {
        ("verdict", Some(verdict)) => verdict_badge(verdict),
        ("run", _) if event.more.get("failed").is_some_and(|failed| failed == true) => {
            badge(Tone::Bad, "failed run")
        }
        ("run", _) => badge(Tone::Busy, "run"),
        ("silent", _) => badge(Tone::Warn, "silent"),
        (other, _) => badge(Tone::Idle, other),
    };
    html! {
        li {
            time.faint datetime=(format!("{:.0}", event.time)) title=(moment(event.time)) {
                (event.time.strftime("%b %-d, %H:%M").to_string())
            }
            div { (state) }
            @if alike.len() == 1 {
                b { (frame.owner(&event.tenant)) (subject(event)) }
                p { (prose(&event.message)) }
            } @else {
                b { (frame.owner(&event.tenant)) (counted(alike.len(), "host")) }
                p {
                    @if let Some(project) = &event.project { "In " (project) ": " }
                    @for (at, one) in alike.iter().rev().enumerate() { @if at > 0 { ", " } (subject(one)) }
                }
            }
        }
    }
}

pub fn holds(frame: &Frame, all: &[HoldInForce], from: usize) -> String {
    let row = |HoldInForce { tenant, host, hold, .. }: &HoldInForce| {
        [
            html! { (frame.owner(tenant)) a href=(links::subject(tenant, SubjectKind::Host, host)) { (host) } },
            html! { code { (hold.resource) } },
            html! { (hold.reason) },
            html! { (hold.by) },
            ago(hold.since, frame.now),
            ago(hold.until, frame.now),
        ]
    };
    let here = frame.link(Section::Holds);
    let content = html! {
        (title("Holds", prose("Fixes that no run will undo until the hold ends. `aplomb release HOST RESOURCE` ends one early."), html! {}))
        div #holds .stack data-live {
            @if all.is_empty() {
                (empty("Nothing is held", "A hold protects an emergency fix for a time.", "aplomb hold HOST RESOURCE --for 4h --reason TEXT"))
            } @else {
                section.card { (table(["Host", "Resource", "Reason", "By", "Since", "Ends"], all.iter().skip(from).take(PAGE).map(row))) }
                (pager(from, PAGE, all.len(), |from| links::asking(&here, &[("from", from)])))
            }
        }
    };
    frame.page(Section::Holds, "Holds", content)
}

pub fn audit(frame: &Frame, entries: &[AuditEntry]) -> String {
    let row = |AuditEntry { number, time, tenant, actor, action, detail, hash }: &AuditEntry| {
        [
            html! { time datetime=(format!("{time:.0}")) { (time.strftime("%Y-%m-%d %H:%M:%S").to_string()) } },
            html! { @match tenant { Some(tenant) => (tenant), None => span.faint { "all" } } },
            html! { span.wide { (actor) } },
            html! { code.whole { (action) } },
            prose(detail),
            html! { span.faint.whole { (number) " " (short(hash)) } },
        ]
    };
    let below = prose(
        "Each entry’s hash covers all before it. `aplomb-server audit verify` checks the chain. Times are UTC.",
    );
    let content = html! {
        (title("Audit log", below, html! {}))
        div #audit .stack data-live {
            @if entries.is_empty() {
                (empty("No entries here", "Every deed of a person or a token is written here.", ""))
            } @else {
                section.card { (table(["Time", "Tenant", "Who", "Action", "Detail", "Entry"], entries.iter().map(row))) }
            }
            (older(&frame.link(Section::Audit), &[], entries.len(), entries.last().map(|entry| entry.number)))
        }
    };
    frame.page(Section::Audit, "Audit log", content)
}
