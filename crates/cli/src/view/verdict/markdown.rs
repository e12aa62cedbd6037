//! The verdict for a pull request.

use super::evidence::{self, Content, omission};
use super::outline::{self, Cause, Entry, origin_of, subject_of};
use super::remedy::{Remedies, Remedy};
use super::{Report, guards};
use crate::invocation::Audience;
use crate::view::markup::{code, fenced, paragraph, prose};
use crate::view::{Page, Tone, hosts};

const HOST_COLUMNS: usize = 80;

pub fn write(page: &mut Page, report: &Report, with_content: bool) {
    page.line(Tone::Plain, format_args!("## Verdict: {}", report.assessment.verdict().as_str()));
    paragraph(page, format!("**{}**", report.headline()));
    paragraph(page, prose(&report.extent()));

    let (listed, counting): (Vec<_>, Vec<_>) =
        outline::causes(report).into_iter().partition(Cause::is_listed);
    for cause in &counting {
        cause.full.iter().for_each(|entry| write_entry(page, report, entry, Content::if_asked(with_content)));
        if cause.folded() > 0 {
            paragraph(page, format!("### {}: {} more of the same", kind(&cause.all), cause.folded()));
            write_list(page.end(), cause, subject);
            let together = Remedies { report, entry: &cause.all, audience: Audience::Others }.together();
            together.into_iter().for_each(|remedy| paragraph(page, of_remedy(&remedy)));
        }
    }
    if !listed.is_empty() {
        paragraph(page, "### Listed".to_owned());
        page.end();
    }
    let line =
        |entry: &Entry| format!("{} {}: {}", kind(entry), subject(entry), prose(&entry.first().detail));
    listed.iter().for_each(|cause| write_list(page, cause, line));
    write_guards(page, report);
}

fn write_guards(page: &mut Page, report: &Report) {
    let (rows, more) = guards::rows(report.assessment, report.verbose);
    if !rows.is_empty() {
        paragraph(page, "### Guards".to_owned());
        page.end();
    }
    for row in rows {
        let hosts = Some(row.hosts()).filter(|hosts| !hosts.is_empty());
        let hosts: String = hosts.iter().map(|hosts| format!(" on {}", code(hosts))).collect();
        let (status, guard) = (row.status.as_str(), code(row.guard));
        page.line(Tone::Plain, format_args!("- {status} {guard}{hosts}: {}", row.examined()));
    }
    if more > 0 {
        page.line(Tone::Plain, format_args!("- {}", omission(more, "other")));
    }
}

pub fn write_failure(page: &mut Page, message: &str) {
    page.line(Tone::Plain, "## No verdict");
    paragraph(page, format!("The run did not finish: {}", prose(message)));
}

fn write_entry(page: &mut Page, report: &Report, entry: &Entry, content: Content) {
    let finding = entry.first();
    paragraph(page, format!("### {}: {}", kind(entry), subject(entry)));
    let origin: Vec<String> = origin_of(finding).iter().map(|part| code(part)).collect();
    let origin = if origin.is_empty() { String::new() } else { format!(" From {}.", origin.join(" at ")) };
    paragraph(page, prose(&finding.detail) + &origin);

    fenced(page, &evidence::of_entry(report, entry, content));
    let remedies = Remedies { report, entry, audience: Audience::Others }.each();
    if !remedies.is_empty() {
        page.end();
    }
    remedies.iter().for_each(|remedy| _ = page.line(Tone::Plain, format_args!("- {}", of_remedy(remedy))));
}

fn write_list(page: &mut Page, cause: &Cause, line: impl Fn(&Entry) -> String) {
    let rest = (cause.left_out > 0).then(|| omission(cause.left_out, "other"));
    cause
        .brief
        .iter()
        .map(line)
        .chain(rest)
        .for_each(|line| _ = page.line(Tone::Plain, format_args!("- {line}")));
}

fn kind(entry: &Entry) -> &'static str {
    entry.first().kind.as_str()
}

fn subject(entry: &Entry) -> String {
    let hosts = Some(hosts::in_brief(&entry.hosts(), HOST_COLUMNS)).filter(|hosts| !hosts.is_empty());
    let parts: Vec<String> = subject_of(entry.first()).iter().chain(&hosts).map(|part| code(part)).collect();
    if parts.is_empty() { "the project".to_owned() } else { parts.join(" on ") }
}

fn of_remedy(Remedy { purpose, text }: &Remedy) -> String {
    text.as_ref().map_or_else(|| (*purpose).to_owned(), |text| format!("{purpose}: {}", code(text)))
}
