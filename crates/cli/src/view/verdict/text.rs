//! The verdict for a person.

use aplomb_fleet::Verdict;
use unicode_width::UnicodeWidthStr;

use super::evidence::{self, Content, omission};
use super::outline::{self, Cause, Entry, origin_of, subject_of};
use super::remedy::{Remedies, Remedy};
use super::{Report, guards, tone_of};
use crate::invocation::Audience;
use crate::view::page::escaped;
use crate::view::{Page, Tone, hosts};

const INDENT: usize = 2;

struct Writer<'a> {
    page: &'a mut Page,
    report: &'a Report<'a>,
    content: Content,
    columns: usize,
}

pub fn write(page: &mut Page, report: &Report, whole_diffs: bool, columns: usize) {
    let verdict = report.assessment.verdict();
    page.put(tone_of(verdict), verdict.as_str())
        .put(Tone::Plain, ": ")
        .line(Tone::Heading, report.headline());
    page.line(Tone::Plain, report.extent());

    let content = if whole_diffs || report.verbose { Content::Whole } else { Content::Excerpt };
    let mut writer = Writer { page, report, content, columns };
    let (listed, counting): (Vec<_>, Vec<_>) =
        outline::causes(report).into_iter().partition(Cause::is_listed);
    counting.iter().for_each(|cause| writer.cause(cause));
    if !listed.is_empty() {
        writer.page.end();
    }
    listed.iter().for_each(|cause| writer.listed(cause));

    let (rows, more) = guards::rows(report.assessment, report.verbose);
    if !rows.is_empty() {
        page.end();
    }
    rows.iter().for_each(|row| row.write(page));
    if more > 0 {
        page.line(Tone::Faint, omission(more, "other"));
    }
}

impl Writer<'_> {
    fn cause(&mut self, cause: &Cause) {
        cause.full.iter().for_each(|entry| self.entry(entry));
        if cause.folded() == 0 {
            return;
        }
        self.page.end();
        self.kind(&cause.all);
        self.page.line(Tone::Heading, format_args!("{} more of the same", cause.folded()));
        for entry in &cause.brief {
            self.page.indent(INDENT);
            self.subject(entry, Tone::Plain);
            self.page.end();
        }
        let rest =
            if cause.left_out > 0 { omission(cause.left_out, "other") } else { "-v shows each".into() };
        self.page.indent(INDENT).line(Tone::Faint, rest);
        let together =
            Remedies { report: self.report, entry: &cause.all, audience: Audience::Own }.together();
        self.remedies(together.as_slice());
    }

    fn listed(&mut self, cause: &Cause) {
        for entry in &cause.brief {
            self.kind(entry);
            self.subject(entry, Tone::Plain);
            self.page.indent(2).line(Tone::Faint, &entry.first().detail);
        }
        if cause.left_out > 0 {
            self.kind(&cause.all);
            self.page.line(Tone::Faint, omission(cause.left_out, "other"));
        }
    }

    fn entry(&mut self, entry: &Entry) {
        let finding = entry.first();
        self.page.end();
        self.kind(entry);
        self.subject(entry, Tone::Heading);
        self.page.end();
        // Only the first line of a host's message stands where ours do.
        let (first, rest) = finding.detail.split_once('\n').unwrap_or((&finding.detail, ""));
        self.page.block(INDENT, Tone::Plain, first).block(3 * INDENT, Tone::Plain, rest);
        self.page.block(INDENT, Tone::Faint, &escaped(&origin_of(finding).join("  ")));
        for (tone, line) in evidence::of_entry(self.report, entry, self.content) {
            self.page.indent(2 * INDENT).line(tone, line);
        }
        self.remedies(&Remedies { report: self.report, entry, audience: Audience::Own }.each());
    }

    fn kind(&mut self, entry: &Entry) {
        let kind = entry.first().kind;
        let tone = if kind.counts_as() == Verdict::Agrees { Tone::Aside } else { tone_of(kind.counts_as()) };
        self.page.put(tone, kind.as_str()).indent(2);
    }

    fn subject(&mut self, entry: &Entry, tone: Tone) {
        let room = if self.report.verbose { usize::MAX / 2 } else { self.columns / 2 };
        match (subject_of(entry.first()), hosts::in_brief(&entry.hosts(), room)) {
            (None, hosts) if hosts.is_empty() => self.page.put(tone, "the project"),
            (None, hosts) => self.page.put(tone, hosts),
            (Some(subject), hosts) if hosts.is_empty() => self.page.put(tone, subject),
            (Some(subject), hosts) => {
                self.page.put(tone, subject).put(Tone::Faint, "  on ").put(Tone::Plain, hosts)
            }
        };
    }

    /// A text that does not fit beside its purpose has a line of its own, so that it can be copied whole.
    fn remedies(&mut self, remedies: &[Remedy]) {
        let width = remedies.iter().map(|remedy| remedy.purpose.len()).max().unwrap_or(0);
        let longest = remedies.iter().flat_map(|remedy| &remedy.text).map(|text| text.width()).max();
        let fits = INDENT + width + ": ".len() + longest.unwrap_or(0) <= self.columns;
        for Remedy { purpose, text } in remedies {
            self.page.indent(INDENT).put(Tone::Plain, purpose);
            match text {
                Some(text) if fits => {
                    self.page.put(Tone::Plain, ": ").indent(width - purpose.len()).line(Tone::Aside, text)
                }
                Some(text) => self.page.line(Tone::Plain, ":").indent(2 * INDENT).line(Tone::Aside, text),
                None => self.page.end(),
            };
        }
    }
}
