//! A plan for a person.

use std::path::Path;

use aplomb_fleet::plan::Plan;
use aplomb_pytext::shell;

use super::{headline, parts};
use crate::view::page::counted;
use crate::view::{Page, Tone};

const MAX_DIFF_LINES: usize = 20;

pub fn write(page: &mut Page, plan: &Plan, whole_diffs: bool) {
    page.put(Tone::Plain, "plan: ").line(Tone::Heading, headline(plan));
    for part in parts(plan) {
        page.end().line(Tone::Heading, part.heading);
        for entry in &part.entries {
            page.indent(2)
                .put(part.tone, &entry.what)
                .put(Tone::Faint, "  on ")
                .put(Tone::Plain, &entry.hosts);
            entry.source.iter().for_each(|source| _ = page.indent(2).put(Tone::Faint, source));
            page.end().block(4, Tone::Plain, &entry.detail);
            let shown = if whole_diffs { entry.diff.len() } else { entry.diff.len().min(MAX_DIFF_LINES) };
            entry.diff[..shown].iter().for_each(|(tone, line)| _ = page.indent(4).line(*tone, line));
            if shown < entry.diff.len() {
                let more = counted(entry.diff.len() - shown, "more line");
                page.indent(4).line(Tone::Faint, format_args!("... and {more}; --diff shows all"));
            }
        }
    }
}

pub fn write_ending(page: &mut Page, plan: &Plan, digest: &str, saved_as: Option<&Path>) {
    page.end().put(Tone::Faint, "Digest: ").line(Tone::Plain, digest);
    if plan.needs_signature {
        page.line(
            Tone::Warning,
            "A host demands approvals: someone else signs the saved plan with `aplomb approve`.",
        );
    }
    if let Some(path) = saved_as {
        let flag = shell::join(["--plan", &path.to_string_lossy()]);
        page.line(
            Tone::Faint,
            format_args!("Saved. Carry it out with `aplomb rollout {flag}` or `aplomb apply {flag}`."),
        );
    }
}
