//! The fleet as the server has it.

use std::cmp::Reverse;

use aplomb_api::{Dossier, Fleet, Standing, SubjectKind, Verdict};
use aplomb_pytext::age;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use super::page::counted;
use super::verdict::tone_of;
use super::{Page, Tone};
use crate::commands::pull::write_findings;

const MOST_LISTED: usize = 50;

fn heard(reported: Option<Timestamp>, silent: bool, now: Timestamp) -> String {
    let when = reported.map(|time| format!("reported {}", age(now.as_second() - time.as_second())));
    format!("{}{}", if silent { "silent, " } else { "" }, when.as_deref().unwrap_or("never reported"))
}

pub fn write_fleet(page: &mut Page, fleet: &Fleet, verbose: bool, with_tenants: bool) {
    let is_listed =
        |it: &&Standing| verbose || it.verdict != Verdict::Agrees || it.kind == SubjectKind::Project;
    let mut listed: Vec<&Standing> = fleet.subjects.iter().filter(is_listed).collect();
    listed.sort_by_key(|it| (it.kind, Reverse(it.verdict)));
    let hidden = if verbose { 0 } else { listed.len().saturating_sub(MOST_LISTED) };
    listed.truncate(listed.len() - hidden);
    let name =
        |it: &Standing| if with_tenants { format!("{}/{}", it.tenant, it.name) } else { it.name.clone() };
    let width = listed.iter().map(|it| name(it).width()).max().unwrap_or_default();
    for it in &listed {
        let findings = (it.findings > 0).then(|| counted(it.findings as usize, "finding"));
        let since = (it.verdict != Verdict::Agrees && !it.silent)
            .then(|| format!("since {}", it.since.strftime("%Y-%m-%d %H:%M UTC")));
        let notes = [
            findings,
            since,
            it.held.then(|| "has a hold".to_owned()),
            Some(heard(it.reported, it.silent, fleet.time)),
        ];
        page.put(tone_of(it.verdict), format_args!("{:9}", it.verdict.as_str()))
            .put(Tone::Plain, format_args!("{:9}{}", it.kind.as_str(), name(it)))
            .put(Tone::Plain, " ".repeat(width - name(it).width() + 2))
            .line(Tone::Faint, notes.into_iter().flatten().collect::<Vec<_>>().join(", "));
    }
    if hidden > 0 {
        page.line(Tone::Faint, format_args!("... and {hidden} more; -v shows all"));
    }
    if !listed.is_empty() {
        page.end();
    }
    page.put(tone_of(fleet.verdict()), fleet.verdict().as_str())
        .line(Tone::Plain, format_args!(": {}", totals(fleet)));
}

fn totals(fleet: &Fleet) -> String {
    let of_kind = |kind: SubjectKind| {
        let counts = fleet.counts(kind);
        let parts = [(counts.drift, "with drift"), (counts.unknown, "unknown"), (counts.silent, "silent")];
        let parts: Vec<_> =
            parts.iter().filter(|it| it.0 > 0).map(|(count, word)| format!("{count} {word}")).collect();
        let parts = if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) };
        let all = (counts.agrees + counts.unknown + counts.drift) as usize;
        (all > 0).then(|| counted(all, kind.as_str()) + &parts)
    };
    let kinds: Vec<_> = SubjectKind::ALL.into_iter().rev().filter_map(of_kind).collect();
    if kinds.is_empty() { "nothing has reported".to_owned() } else { kinds.join(", ") }
}

pub fn write_subject(page: &mut Page, Dossier { standing, accounts, .. }: &Dossier) {
    for it in accounts {
        let owner = if it.tenant == standing.tenant { String::new() } else { format!("{}/", it.tenant) };
        let run = it.reported.map(|_| format!(", by `{}` of {}", it.command, it.by)).unwrap_or_default();
        let project = if it.project.is_empty() { "its agent" } else { &it.project };
        page.put(Tone::Heading, format_args!("{owner}{project}  "))
            .put(tone_of(it.verdict), it.verdict.as_str())
            .line(Tone::Faint, format_args!("  {}{run}", heard(it.reported, it.silent, Timestamp::now())));
        write_findings(page, &it.findings);
        page.end();
    }
    page.put(tone_of(standing.verdict), standing.verdict.as_str())
        .line(Tone::Plain, format_args!(": the {} {}", standing.kind.as_str(), standing.name));
}
