//! The verdict for a pull request. Whatever could be markup, a link or a mention goes in a code span.

use super::evidence::{self, Content, omission};
use super::outline::{self, Cause, Entry, origin_of, subject_of};
use super::remedy::{Remedies, Remedy};
use super::{Report, guards};
use crate::invocation::Audience;
use crate::view::page::escaped;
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

    let lines = evidence::of_entry(report, entry, content);
    if let Some(longest) = lines.iter().map(|(_, line)| longest_backticks(line)).max() {
        let fence = "`".repeat(longest.max(2) + 1);
        paragraph(page, format!("{fence}diff"));
        lines.iter().for_each(|(_, line)| _ = page.line(Tone::Plain, line));
        page.line(Tone::Plain, fence);
    }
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

fn paragraph(page: &mut Page, text: String) {
    page.end().line(Tone::Plain, text);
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

fn longest_backticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

fn code(text: &str) -> String {
    let fence = "`".repeat(longest_backticks(text) + 1);
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", escaped(text))
}

/// Keeps the code spans that messages have, where they stand apart from other words.
fn prose(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (mut rest, mut pieces) = (text.as_str(), Vec::new());
    while !rest.is_empty() {
        let span = rest.strip_prefix('`').and_then(|inner| inner.split_once('`'));
        let span = span.filter(|(_, after)| first_word(after).chars().all(is_stop));
        let (piece, after) = span.map_or_else(|| word(rest), |(inner, after)| (code(inner), after));
        let stops = first_word(after);
        pieces.push(piece + stops);
        rest = after[stops.len()..].trim_start();
    }
    pieces.join(" ")
}

fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

fn is_stop(character: char) -> bool {
    ",.;:".contains(character)
}

/// The first word without the punctuation that ends it, and all that follows.
fn word(text: &str) -> (String, &str) {
    let (word, after) = text.split_at(first_word(text).trim_end_matches(is_stop).len());
    let is_link = word.contains("://") || word.to_lowercase().contains("www.");
    let is_plain = word.chars().all(|it| it.is_alphanumeric() || is_stop(it) || "'\"()/-".contains(it));
    (if is_plain && !is_link && !word.starts_with('-') { word.to_owned() } else { code(word) }, after)
}

#[cfg(test)]
mod tests {
    #[test]
    fn prose_holds_no_markup() {
        for (text, shown) in [
            ("The handler `Restart it` never ran.", "The handler `Restart it` never ran."),
            ("ask @all: see <b>#1</b>,\n# *now*", "ask `@all`: see `<b>#1</b>`, `#` `*now*`"),
            ("[x](https://a.b) www.a.b", "`[x](https://a.b)` `www.a.b`"),
            ("`a`<i>`b` `", "`` `a`<i>`b` `` `` ` ``"),
            ("`` ... \x1b", "`  ` ... `\\x1b`"),
        ] {
            assert_eq!(super::prose(text), shown);
        }
    }
}
