//! One finding, with its evidence.

use aplomb_api::{Difference, Finding, Verdict};
use maud::{Markup, html};

use crate::diff::{APPLIED, WANTED, three_way};
use crate::parts::{Tone, badge, moment, prose, short, table};

/// `without_content` says how to get the content, where it differs and is not there.
pub fn finding(finding: &Finding, without_content: &str) -> Markup {
    let Finding { kind, counts_as, detail, source, task, role, machine, content_from, content, .. } = finding;
    let is_content = |property: &&Difference| property.name == "content";
    let properties: Vec<&Difference> = finding.properties.iter().filter(|it| !is_content(it)).collect();
    let origin = [
        ("Machine", machine),
        ("Role", role),
        ("Task", task),
        ("Source", source),
        ("Content from", content_from),
    ];
    let tone = if *counts_as == Verdict::Agrees { Tone::Idle } else { (*counts_as).into() };
    html! {
        h3.row { (badge(tone, kind)) code { (finding.subject()) } }
        p.detail { (prose(detail)) }
        @if let Some(hold) = &finding.hold {
            p.note.idle { "Held by " (hold.by) " until " (moment(hold.until)) ": " (hold.reason) }
        }
        @if let Some(commit) = &finding.matches {
            p { "The live copy matches commit " (short(&commit.commit)) " of " (moment(commit.time)) ": " (commit.subject) }
        }
        @if !properties.is_empty() { (table(["Property", APPLIED, "Live", WANTED], properties.into_iter().map(row))) }
        @if let Some(content) = content { (three_way(content)) }
        @else if finding.properties.iter().any(|it| is_content(&it)) { p.note.idle { (prose(without_content)) } }
        @if origin.iter().any(|(_, value)| value.is_some()) {
            ul.row.origin { @for (name, value) in origin { @if let Some(value) = value { li { (name) ": " (value) } } } }
        }
    }
}

fn row(Difference { name, applied, live, wanted }: &Difference) -> [Markup; 4] {
    let cell = |value: &Option<String>| html! { @match value { Some(value) => code { (value) }, None => span.faint { "–" } } };
    [html! { (name) }, cell(applied), cell(live), cell(wanted)]
}
