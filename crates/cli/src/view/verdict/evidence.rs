//! What shows a finding to be true: properties, the matching commit and diffs.

use aplomb_engine::ledger::three_way;
use aplomb_fleet::{Finding, Property};
use aplomb_protocol::Diff;
use aplomb_protocol::ledger::Time;
use aplomb_pytext::age;

use super::Report;
use super::outline::Entry;
use crate::view::diff::{self, Lines};
use crate::view::page::counted;
use crate::view::{Tone, hosts};

const MAX_DIFF_LINES: usize = 30;
const MAX_VARIANTS: usize = 3;
const HOST_COLUMNS: usize = 60;
const SHORT_ID: usize = 8;

/// How much of a file's content is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Withheld,
    Excerpt,
    Whole,
}

impl Content {
    /// For a report that is sent elsewhere.
    pub fn if_asked(diff: bool) -> Content {
        if diff { Content::Whole } else { Content::Withheld }
    }
}

/// Hosts that differ in the same way share their lines.
pub fn of_entry(report: &Report, entry: &Entry, content: Content) -> Lines {
    let variants = entry.variants(content != Content::Withheld);
    if let [only] = variants.as_slice() {
        return of_finding(only.first(), report.now, content);
    }
    let shown = if report.verbose { variants.len() } else { variants.len().min(MAX_VARIANTS) };
    let mut lines = Lines::new();
    for variant in &variants[..shown] {
        lines.push((Tone::Heading, format!("on {}:", hosts::in_brief(&variant.hosts(), HOST_COLUMNS))));
        lines.extend(of_finding(variant.first(), report.now, content));
    }
    let others: usize = variants[shown..].iter().map(|variant| variant.0.len()).sum();
    lines.extend((others > 0).then(|| (Tone::Faint, omission(others, "more host"))));
    lines
}

pub fn omission(count: usize, noun: &str) -> String {
    format!("... and {}; -v shows all", counted(count, noun))
}

fn of_finding(finding: &Finding, now: Time, content: Content) -> Lines {
    let diffs = if content == Content::Withheld { Vec::new() } else { diffs(finding) };
    let properties = finding.properties.iter().filter(|it| it.name != "content" || diffs.is_empty());
    let mut lines: Lines = properties.map(|property| (Tone::Plain, described(property))).collect();
    lines.extend(finding.matches.iter().map(|commit| {
        let (id, age) =
            (commit.id.get(..SHORT_ID).unwrap_or(&commit.id), age(now.saturating_sub(commit.time)));
        (Tone::Plain, format!("The live copy matches commit {id}, made {age}: {}", commit.subject))
    }));
    let limit = if content == Content::Whole { usize::MAX } else { MAX_DIFF_LINES };
    for file in &diffs {
        let hunks = diff::of_file(file).unwrap_or_else(|why| vec![(Tone::Faint, format!("no diff: {why}"))]);
        let more = hunks.len().saturating_sub(limit);
        lines.push((Tone::Heading, file.path.clone()));
        lines.extend(hunks.into_iter().take(limit));
        lines.extend((more > 0).then(|| (Tone::Faint, omission(more, "more line"))));
    }
    lines
}

fn diffs(finding: &Finding) -> Vec<Diff> {
    let path = finding.resource.as_ref().and_then(|resource| resource.path());
    path.zip(finding.versions.as_ref()).map(|(path, versions)| three_way(&path, versions)).unwrap_or_default()
}

/// `mode is 0600, and should be 0644`.
fn described(Property { name, applied, live, wanted }: &Property) -> String {
    if live.is_none() && wanted.is_none() {
        return format!("{name} differs");
    }
    let name = if matches!(name.as_str(), "type" | "state") { "it" } else { name };
    let shown = |value: &Option<String>| match value.as_deref() {
        Some(kind @ ("file" | "directory" | "link")) if name == "it" => format!("a {kind}"),
        value => value.unwrap_or("unset").to_owned(),
    };
    let earlier = applied.iter().filter(|_| applied != live && applied != wanted);
    let earlier: String = earlier.map(|applied| format!(" (last applied: {applied})")).collect();
    format!("{name} is {}, and should be {}{earlier}", shown(live), shown(wanted))
}
