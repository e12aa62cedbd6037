//! The report for a person: the summary, the findings, and one line that sums them up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use aplomb_lint::summary::Summary;
use aplomb_lint::{Level, Report, listed};

use super::place_from;
use crate::view::page::counted;
use crate::view::{Page, Tone};

const LEVELS: [(Level, Tone); 3] =
    [(Level::Error, Tone::Bad), (Level::Warning, Tone::Changed), (Level::Note, Tone::Aside)];
/// Where the text beside a count starts.
const MARGIN: usize = 8;

pub fn write(page: &mut Page, report: &Report, verbose: bool) {
    let (summary, here) = (&report.summary, std::env::current_dir().unwrap_or_default());
    page.line(Tone::Heading, extent(summary));
    count(page, Tone::Good, summary.native, "native");
    write_bridged(page, summary, verbose.then_some(&here));
    if summary.undecided > 0 {
        count(page, Tone::Plain, summary.undecided, "with a module that only a run can name");
    }
    write_uncompared(page, summary, verbose.then_some(&here));
    for finding in &report.findings {
        let tone =
            LEVELS.iter().find(|(level, _)| *level == finding.level).map_or(Tone::Plain, |(_, tone)| *tone);
        page.end().put(tone, format_args!("{}[{}]", finding.level.as_str(), finding.rule));
        page.indent(1).line(Tone::Heading, place_from(&here, &finding.place)).block(
            2,
            Tone::Plain,
            &finding.message,
        );
        if let Some(hint) = &finding.hint {
            page.block(2, Tone::Aside, &format!("hint: {hint}"));
        }
    }
    page.end();
    for (rule, why) in &report.unchecked {
        page.line(Tone::Warning, format_args!("Not fully checked ({rule}): {why}."));
    }
    page.line(if report.is_clean() { Tone::Good } else { Tone::Bad }, conclusion(report));
}

fn extent(summary: &Summary) -> String {
    let [tasks, playbooks, roles, hosts] = [
        (summary.tasks, "task"),
        (summary.playbooks, "playbook"),
        (summary.roles, "role"),
        (summary.hosts, "host"),
    ]
    .map(|(count, noun)| counted(count, noun));
    let sealed =
        (summary.sealed > 0).then(|| format!(" Skipped {}.", counted(summary.sealed, "sealed file")));
    format!("Read {tasks} in {playbooks} and {roles}, for {hosts}.{}", sealed.unwrap_or_default())
}

fn count(page: &mut Page, tone: Tone, tasks: usize, what: &str) {
    page.put(tone, format_args!("{tasks:>width$}", width = MARGIN - 2)).indent(2).line(Tone::Plain, what);
}

/// `a (3), b (1)`, the most frequent first.
fn ranked<'n>(counts: impl Iterator<Item = (&'n str, usize)>) -> String {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_by_key(|(name, count)| (Reverse(*count), *name));
    listed(counts.iter().map(|(name, count)| format!("{name} ({count})")))
}

fn write_bridged(page: &mut Page, summary: &Summary, listed_from: Option<&Path>) {
    let Some(bridge) = &summary.bridge else {
        return count(page, Tone::Good, 0, "through the Python bridge");
    };
    let (tone, state) =
        if bridge.is_ok() { (Tone::Plain, "installed") } else { (Tone::Warning, "not installed") };
    count(page, tone, summary.bridged(), &format!("through the Python bridge, which is {state}"));
    for (lacking, label) in [(false, ""), (true, "not installed: ")] {
        let needs = summary.needs.iter().filter(|(_, need)| (need.is_missing && bridge.is_ok()) == lacking);
        let names = ranked(needs.map(|(name, need)| (name.trim_start_matches("module "), need.places.len())));
        page.block(MARGIN, Tone::Plain, &if names.is_empty() { names } else { format!("{label}{names}") });
    }
    if let Err(lack) = bridge {
        page.block(MARGIN, Tone::Aside, &format!("hint: {}", lack.hint().unwrap_or(lack.message())));
    }
    for (here, (name, need)) in
        listed_from.into_iter().flat_map(|here| summary.needs.iter().map(move |need| (here, need)))
    {
        for place in &need.places {
            page.indent(MARGIN).line(Tone::Faint, format_args!("{}  {name}", place_from(here, place)));
        }
    }
}

fn write_uncompared(page: &mut Page, summary: &Summary, listed_from: Option<&Path>) {
    let tasks = &summary.not_compared;
    let aside = [(summary.probes, "in drift.probes"), (summary.accepted, "in drift.accept")];
    let aside: String = aside
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, how)| format!("; {count} more {how}"))
        .collect();
    count(
        page,
        if tasks.is_empty() { Tone::Good } else { Tone::Warning },
        tasks.len(),
        &format!("that drift cannot compare{aside}"),
    );
    if tasks.is_empty() {
        return;
    }
    let mut modules = BTreeMap::<&str, usize>::new();
    tasks.iter().for_each(|task| *modules.entry(&task.module).or_default() += 1);
    page.block(MARGIN, Tone::Plain, &ranked(modules.into_iter()));
    let Some(here) = listed_from else {
        page.block(
            MARGIN,
            Tone::Aside,
            "hint: -v lists them; give each `creates`, or put it in drift.probes or drift.accept",
        );
        return;
    };
    for task in tasks {
        let name = task.name.as_deref().unwrap_or(&task.module);
        page.indent(MARGIN).line(Tone::Faint, format_args!("{}  {name}", place_from(here, &task.place)));
    }
}

fn conclusion(report: &Report) -> String {
    let counts = LEVELS
        .iter()
        .map(|(level, _)| (report.count(*level), level.as_str()))
        .filter(|(count, _)| *count > 0);
    let counts: Vec<String> = counts.map(|(count, noun)| counted(count, noun)).collect();
    let found = if counts.is_empty() { "No findings".to_owned() } else { counts.join(", ") };
    let ignored = (report.ignored > 0).then(|| format!("; {} set aside by lint.ignore", report.ignored));
    format!("{found}{}.", ignored.unwrap_or_default())
}
