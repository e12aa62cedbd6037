//! The timeline, holds and the audit log.

use aplomb_api::{AuditEntry, Event, HoldInForce, SubjectKind, Verdict, from_word};
use maud::{Markup, html};

use crate::frame::{Frame, Section};
use crate::links;
use crate::parts::{Tone, ago, badge, empty, moment, pager, prose, short, table, title, verdict_badge};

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
                section.card { h2 { (day[0].time.strftime("%A, %-d %B %Y").to_string()) } (events(frame, day)) }
            }
            (older(&here, filter, all.len(), all.last().map(|event| event.number)))
        }
    };
    frame.page(Section::Timeline, "Timeline", content)
}

pub(crate) fn events(frame: &Frame, all: &[Event]) -> Markup {
    html! { ol.events { @for one in all { (event(frame, one)) } } }
}

fn event(frame: &Frame, event: &Event) -> Markup {
    let word = |key: &str| event.more.get(key).and_then(|value| value.as_str());
    let verdict = word("verdict").and_then(|word| from_word::<Verdict>(word).ok());
    let state = match (&*event.event, verdict) {
        ("verdict", Some(verdict)) => verdict_badge(verdict),
        ("run", _) if event.more.get("failed").is_some_and(|failed| failed == true) => {
            badge(Tone::Bad, "failed run")
        }
        ("run", _) => badge(Tone::Busy, "run"),
        ("silent", _) => badge(Tone::Warn, "silent"),
        (other, _) => badge(Tone::Idle, other),
    };
    let subjects = [
        (SubjectKind::Host, event.host.as_deref()),
        (SubjectKind::Stack, word("stack")),
        (SubjectKind::Project, event.project.as_deref()),
    ];
    let subject = subjects.into_iter().find_map(|(kind, name)| Some((kind, name?)));
    html! {
        li {
            time.faint datetime=(format!("{:.0}", event.time)) title=(moment(event.time)) {
                (event.time.strftime("%b %-d, %H:%M").to_string())
            }
            div { (state) }
            b {
                (frame.owner(&event.tenant))
                @if let Some((kind, name)) = subject { a.plain href=(links::subject(&event.tenant, kind, name)) { (name) } }
            }
            p { (prose(&event.message)) }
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
            html! { (actor) },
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
