//! Views of a verdict. `docs/drift.md` describes them.

mod evidence;
mod guards;
mod html;
mod json;
mod junit;
mod markdown;
mod outline;
mod prometheus;
mod remedy;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashSet;

use aplomb_fleet::{Assessment, Kind, Verdict};
use aplomb_protocol::ledger::Time;
use aplomb_template::Error;
use clap::{Args, ValueEnum};

pub use self::guards::GuardFlags;
pub use self::outline::subject_of;
use super::page::counted;
use super::{Page, Tone, console, diagnostic};
use crate::invocation::Invocation;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "plain", alias = "terminal")]
    Text,
    Json,
    Markdown,
    Html,
    Junit,
    Prometheus,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct VerdictFlags {
    /// How the verdict is shown
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Put the content of files in json, markdown, html and junit, and cut no diff short
    #[arg(short = 'D', long)]
    diff: bool,
}

/// An assessment, with all else that its views tell.
pub struct Report<'a> {
    pub assessment: &'a Assessment,
    pub project: Option<&'a str>,
    pub invocation: &'a Invocation,
    pub now: Time,
    /// No finding is folded away.
    pub verbose: bool,
}

impl VerdictFlags {
    pub fn print(&self, report: &Report) {
        let mut page = if self.format == Format::Text { console::page() } else { Page::default() };
        self.write(&mut page, report);
        console::print(page.as_str());
    }

    /// On standard error, as text, so that standard output holds one verdict.
    pub fn print_meanwhile(&self, report: &Report) {
        let mut page = console::aside_page();
        page.line(Tone::Warning, "Still waiting for slow hosts. The verdict so far:");
        text::write(&mut page, report, self.diff, console::columns());
        console::print_aside(page.end().as_str());
    }

    fn write(&self, page: &mut Page, report: &Report) {
        match self.format {
            Format::Text => text::write(page, report, self.diff, console::columns()),
            Format::Json => json::write(page, report, self.diff),
            Format::Markdown => markdown::write(page, report, self.diff),
            Format::Html => html::write(page, report, self.diff),
            Format::Junit => junit::write(page, report, self.diff),
            Format::Prometheus => prometheus::write(page, report),
        }
    }

    /// A program that reads only the report must not take an empty one for good news.
    pub fn print_failure(&self, error: &Error, now: Time) {
        let (mut page, message) = (Page::default(), diagnostic::masked(error.message()));
        match self.format {
            Format::Text => {}
            Format::Json => json::write_failure(&mut page, &message, now),
            Format::Markdown => markdown::write_failure(&mut page, &message),
            Format::Html => html::write_failure(&mut page, &message),
            Format::Junit => junit::write_failure(&mut page, &message),
            Format::Prometheus => prometheus::write_failure(&mut page, now),
        }
        console::print(page.as_str());
    }
}

pub fn tone_of(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Agrees => Tone::Good,
        Verdict::Unknown => Tone::Warning,
        Verdict::Drift => Tone::Changed,
    }
}

impl Report<'_> {
    /// What follows the verdict's word: `2 edited, 1 unknown`.
    fn headline(&self) -> String {
        let kinds = self.assessment.findings.chunk_by(|a, b| a.kind == b.kind);
        let counts: Vec<String> =
            kinds.map(|alike| format!("{} {}", alike.len(), alike[0].kind.as_str())).collect();
        match (self.assessment.verdict(), counts.join(", ")) {
            (Verdict::Agrees, counts) if counts.is_empty() => "nothing differs".to_owned(),
            (Verdict::Agrees, counts) => format!("nothing differs but what is listed: {counts}"),
            (Verdict::Unknown, counts) => format!("nothing is known to differ: {counts}"),
            (Verdict::Drift, counts) => counts,
        }
    }

    /// How much was compared, and how much was not.
    fn extent(&self) -> String {
        let Assessment { compared, hosts, findings, .. } = self.assessment;
        let unknown = || findings.iter().filter(|finding| finding.kind == Kind::Unknown);
        let lost: HashSet<&String> =
            unknown().filter(|finding| finding.is_whole_host()).flat_map(|finding| &finding.host).collect();
        let reached = hosts.iter().filter(|host| !lost.contains(host)).count();
        let tasks = unknown().filter(|finding| finding.task.is_some()).count();
        let accepted = findings.iter().filter(|finding| finding.is_accepted_unknown()).count();
        let blind: HashSet<&String> = unknown().flat_map(|finding| &finding.stack).collect();
        let missed =
            [(lost.len(), "host"), (blind.len(), "stack"), (tasks, "task"), (accepted, "accepted task")];
        let missed: Vec<String> = missed
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(*count, noun))
            .collect();

        let Assessment { stacks, stacks_left_out, proxmox_servers, .. } = self.assessment;
        let (operations, reached) = (counted(*compared, "operation"), counted(reached, "host"));
        let mut extent = match counted(stacks.len(), "stack") {
            _ if stacks.is_empty() && hosts.is_empty() && *proxmox_servers > 0 => {
                format!("Compared {}", counted(*compared, "guest"))
            }
            _ if stacks.is_empty() => format!("Compared {operations} on {reached}"),
            stacks if hosts.is_empty() => format!("Compared {} in {stacks}", counted(*compared, "resource")),
            stacks => format!("Compared {operations} on {reached} and in {stacks}"),
        };
        if *proxmox_servers > 0 {
            let joint = if stacks.is_empty() && hosts.is_empty() { "" } else { ", and" };
            extent += &format!("{joint} on {}", counted(*proxmox_servers, "Proxmox server"));
        }
        extent.extend(self.invocation.selection().map(|flags| format!(", as selected by `{flags}`")));
        extent.extend((!missed.is_empty()).then(|| format!(". Not compared: {}", missed.join(", "))));
        let left_out = counted(stacks_left_out.len(), "stack");
        extent.extend((!stacks_left_out.is_empty()).then(|| format!(". Left out: {left_out}")));
        extent.extend(guards::tally(self.assessment).map(|tally| format!(". Guards: {tally}")));
        extent + "."
    }
}
