//! A plan for a pull request.

use aplomb_fleet::plan::Plan;
use aplomb_template::Error;

use super::{headline, parts};
use crate::view::markup::{code, fenced, paragraph, prose};
use crate::view::{Page, Tone};

/// Forges cut a comment off at about 65,000 characters.
const MAX_ENTRIES: usize = 100;

pub fn write(page: &mut Page, plan: &Plan, digest: &str, objections: &[Error], with_content: bool) {
    page.line(Tone::Plain, if objections.is_empty() { "## Plan" } else { "## Plan: refused" });
    paragraph(page, format!("**{}**", headline(plan)));
    objections.iter().for_each(|objection| paragraph(page, format!("> {}", prose(objection.message()))));
    paragraph(page, format!("Digest: {}", code(digest)));
    for part in parts(plan) {
        paragraph(page, format!("### {}", part.heading));
        page.end();
        for entry in part.entries.iter().take(MAX_ENTRIES) {
            let source: String = entry.source.iter().map(|source| format!(" ({})", code(source))).collect();
            let detail =
                if entry.detail.is_empty() { String::new() } else { format!(": {}", prose(&entry.detail)) };
            page.line(
                Tone::Plain,
                format_args!("- {} on {}{source}{detail}", code(&entry.what), code(&entry.hosts)),
            );
            if with_content && !entry.diff.is_empty() {
                fenced(page, &entry.diff);
            }
        }
        if let Some(more @ 1..) = part.entries.len().checked_sub(MAX_ENTRIES) {
            page.line(Tone::Plain, format_args!("- and {more} more"));
        }
    }
}
