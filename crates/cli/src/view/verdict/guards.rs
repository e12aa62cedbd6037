//! The results of guards: in `drift`'s reports, and alone for `aplomb guard`.

use aplomb_fleet::Assessment;
use aplomb_fleet::guards::{Reading, Status};
use aplomb_template::{Error, Text};
use clap::Args;
use indexmap::IndexMap;

use super::{json, tone_of};
use crate::view::page::counted;
use crate::view::tally::DataFlags;
use crate::view::{Page, Tone, console, diagnostic, hosts};

/// In a verdict, unless it is verbose.
const MAX_ROWS: usize = 20;
const HOST_COLUMNS: usize = 50;
const STATUS_COLUMNS: usize = "unknown".len();

#[derive(Args)]
pub struct GuardFlags {
    #[command(flatten)]
    data: DataFlags,
}

impl GuardFlags {
    pub fn print(&self, assessment: &Assessment) {
        let mut page = if self.data.is_json() { Page::default() } else { console::page() };
        match self.data.is_json() {
            true => json::write_guards(&mut page, assessment, jiff::Timestamp::now().as_second()),
            false => write_alone(&mut page, assessment),
        }
        console::print(page.as_str());
    }

    pub fn print_failure(&self, error: &Error) {
        if self.data.is_json() {
            let (mut page, message) = (Page::default(), diagnostic::masked(error.message()));
            json::write_failure(&mut page, &message, jiff::Timestamp::now().as_second());
            console::print(page.as_str());
        }
    }
}

/// One guard on the hosts where it has one status.
pub struct Row<'a> {
    pub guard: &'a str,
    pub status: Status,
    readings: Vec<&'a Reading>,
}

impl Row<'_> {
    pub fn hosts(&self) -> String {
        names(&self.readings)
    }

    pub fn examined(&self) -> String {
        examined(self.readings.iter().map(|reading| reading.examined()).sum())
    }

    pub fn write(&self, page: &mut Page) {
        let word = self.status.as_str();
        page.put(tone_of(self.status.counts_as()), word).indent(STATUS_COLUMNS + 2 - word.len());
        page.put(Tone::Plain, self.guard);
        if let hosts = self.hosts()
            && !hosts.is_empty()
        {
            page.put(Tone::Faint, "  on ").put(Tone::Plain, hosts);
        }
        page.indent(2).line(Tone::Faint, self.examined());
    }
}

fn names(readings: &[&Reading]) -> String {
    let names: Vec<Text> =
        readings.iter().filter_map(|reading| reading.host.as_deref()).map(Text::from).collect();
    hosts::in_brief(&names, HOST_COLUMNS)
}

pub fn examined(count: usize) -> String {
    format!("{} examined", counted(count, "target"))
}

/// The worst first, and how many more there are.
pub fn rows(assessment: &Assessment, all: bool) -> (Vec<Row<'_>>, usize) {
    let mut groups = IndexMap::<_, Vec<&Reading>>::new();
    for reading in &assessment.guards {
        groups.entry((&reading.guard, reading.status(), reading.host.is_some())).or_default().push(reading);
    }
    let mut rows: Vec<Row> =
        groups.into_iter().map(|((guard, status, _), readings)| Row { guard, status, readings }).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.status));
    let more = if all { 0 } else { rows.len().saturating_sub(MAX_ROWS) };
    rows.truncate(rows.len() - more);
    (rows, more)
}

/// `1 failed, 3 passed`. Each guard counts once, with its worst status.
pub fn tally(assessment: &Assessment) -> Option<String> {
    let worst: Vec<_> =
        assessment.guards.chunk_by(|a, b| a.guard == b.guard).filter_map(Status::of).collect();
    let count = |status| worst.iter().filter(|worst| **worst == status).count();
    let counts = [
        (count(Status::Fail), "failed"),
        (count(Status::Unknown), "unknown"),
        (count(Status::Pass), "passed"),
        (assessment.guards_left_out.len(), "left out"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
    Some(counts.collect::<Vec<_>>().join(", ")).filter(|counts| !counts.is_empty())
}

fn write_alone(page: &mut Page, assessment: &Assessment) {
    for row in rows(assessment, true).0 {
        row.write(page);
        let mut by_detail = IndexMap::<&str, Vec<&Reading>>::new();
        row.readings.iter().for_each(|reading| by_detail.entry(reading.detail()).or_default().push(reading));
        for (detail, readings) in &by_detail {
            let lead = if by_detail.len() > 1 { format!("{}: ", names(readings)) } else { String::new() };
            for line in detail.lines() {
                page.indent(STATUS_COLUMNS + 4).put(Tone::Faint, &lead).line(Tone::Plain, line);
            }
        }
    }
    page.line(Tone::Heading, format_args!("Guards: {}.", tally(assessment).unwrap_or_default()));
}
