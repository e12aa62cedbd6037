//! One result, for all the hosts that had it.

use std::collections::HashMap;

use annotate_snippets::Level;
use aplomb_engine::{Report, Status};
use aplomb_protocol::{Diff, Difference, ResourceKind};
use aplomb_template::{Dict, Value};
use unicode_width::UnicodeWidthStr;

use super::merge::Group;
use crate::view::adhoc::COMMANDS;
use crate::view::page::{counted, shortened};
use crate::view::plain::Explainer;
use crate::view::{Page, Tone, Wishes, diagnostic, diff, has_failed, hosts, tone_of, values};

pub const RESULT_INDENT: usize = 2;
const DETAIL_INDENT: usize = 4;
/// How much is shown of a diff, and of a list of changed resources, unless `--diff` asks for it.
const MAX_UNASKED_LINES: usize = 20;
/// These differ from host to host or repeat another field.
const NOISE: [&str; 7] =
    ["start", "end", "delta", "stdout_lines", "stderr_lines", "invocation", "failed_when_result"];
/// These come first, in this order.
const LEADING: [&str; 5] = ["msg", "cmd", "rc", "stdout", "stderr"];

/// The return values that are worth a person's time.
pub fn shown_values(report: &Report, wishes: &Wishes) -> Dict {
    let all = report.result.as_dict().filter(|_| report.is_message || wishes.include_values(report));
    let mut shown = all.cloned().unwrap_or_default();
    if report.is_message {
        return shown;
    }
    // With -v, a command's output has been shown as it came.
    let was_live = !has_failed(report) && COMMANDS.contains(&report.task.module.as_str());
    let is_noise = |name: &str| NOISE.contains(&name) || was_live && ["stdout", "stderr"].contains(&name);
    shown.retain(|name, value| {
        !name.as_str().is_some_and(is_noise) && !value.is_none() && value.as_str() != Some("")
    });
    if report.error.is_some() {
        shown.shift_remove("msg");
    }
    if let Some(Value::List(words)) = shown.get("cmd") {
        let command = aplomb_pytext::shell::join(words.iter().map(Value::to_string));
        shown.insert("cmd".into(), command.into());
    }
    shown.sort_by_cached_key(|name, _| {
        LEADING.iter().position(|known| name.as_str() == Some(known)).unwrap_or(LEADING.len())
    });
    shown
}

pub struct Detail<'a> {
    pub wishes: &'a Wishes,
    pub explainer: &'a mut Explainer,
    pub columns: usize,
}

impl Detail<'_> {
    pub fn write(&mut self, page: &mut Page, group: &Group) {
        let used = self.write_title(page, group);
        let mut body = Page::new(page.is_colored());
        self.write_body(&mut body, &group.report);
        match (body.as_str().lines().count(), &group.shown_for) {
            (1, _) if used + ": ".len() + body.width() <= self.columns => {
                page.put(Tone::Plain, ": ").verbatim(0, body.as_str())
            }
            (2.., Some(host)) => _ = page.line(Tone::Faint, format_args!(", as on {host}")),
            _ => page.end().verbatim(DETAIL_INDENT, body.as_str()),
        }
    }

    /// Leaves the line open, and gives its width.
    fn write_title(&self, page: &mut Page, Group { report, hosts, .. }: &Group) -> usize {
        let word = match report.status {
            Status::Ok if report.changed && self.wishes.check => "would change",
            Status::Ok if report.changed => "changed",
            Status::Ok => "ok",
            Status::Skipped => "skipped",
            Status::Failed => "failed",
            Status::Unreachable => "unreachable",
        };
        let word = if report.ignored { format!("{word} (ignored)") } else { word.to_owned() };
        let indent = RESULT_INDENT + word.len() + 1;
        let room = self.columns.saturating_sub(indent);
        let in_full = has_failed(report) || self.wishes.verbose;
        let mut lines = if in_full {
            hosts::in_full(hosts, room)
        } else {
            vec![hosts::in_brief(hosts, if report.label.is_some() { room / 2 } else { room })]
        };
        let mut last = lines.pop().unwrap_or_default();
        last.extend(report.delegate.iter().map(|delegate| format!(" -> {delegate}")));
        page.indent(RESULT_INDENT)
            .put(if report.ignored { Tone::Aside } else { tone_of(report) }, word)
            .indent(1);
        lines.iter().for_each(|line| _ = page.line(Tone::Plain, line).indent(indent));
        page.put(Tone::Plain, &last);
        let used = indent + last.width();
        let Some(label) = &report.label else { return used };
        let label_room =
            if in_full { usize::MAX } else { self.columns.saturating_sub(used + " ()".len()).max(20) };
        let label = format!(" ({})", shortened(label, label_room));
        page.put(Tone::Faint, &label);
        used + label.width()
    }

    fn write_body(&mut self, page: &mut Page, report: &Report) {
        match &report.error {
            Some(error)
                if report.status != Status::Unreachable
                    && self.explainer.is_new(error.origin(), error.hint()) =>
            {
                diagnostic::write(page, Level::ERROR, error, self.columns.saturating_sub(DETAIL_INDENT));
            }
            Some(error) => {
                page.block(0, Tone::Plain, error.message());
                if report.status == Status::Unreachable {
                    self.explainer.hint(page, error);
                }
            }
            None => {}
        }
        let mut shown = shown_values(report, self.wishes);
        match shown.shift_remove(if report.censored { "censored" } else { "msg" }) {
            Some(Value::Str(text)) => _ = page.block(0, Tone::Plain, &text),
            Some(other) => values::write_readable(page, 0, &other),
            None => {}
        }
        if !shown.is_empty() {
            values::write_readable(page, 0, &shown.into());
        }
        write_changes(page, report);
    }
}

fn write_changes(page: &mut Page, report: &Report) {
    let limit = if report.diff_asked { usize::MAX } else { MAX_UNASKED_LINES };
    let mut diffs: HashMap<&str, &Diff> =
        report.diffs.iter().map(|diff| (diff.path.as_str(), diff)).collect();
    let mut resources = report.differences.chunk_by(|a, b| a.resource == b.resource);
    for differences in resources.by_ref().take(limit) {
        let resource = &differences[0].resource;
        let kind = if resource.kind == ResourceKind::File {
            String::new()
        } else {
            format!("{} ", resource.kind.as_str())
        };
        page.line(Tone::Plain, format_args!("{kind}{}: {}", resource.name, described(differences)));
        // A diff has the path as the task gave it, and a resource has its absolute form.
        let path = match report.diffs.as_slice() {
            [only] if differences.iter().any(|it| it.property == "content") => &only.path,
            _ => &resource.name,
        };
        diffs.remove(path.as_str()).into_iter().for_each(|diff| write_diff(page, diff, limit));
    }
    match resources.count() {
        0 => {
            for diff in report.diffs.iter().filter(|diff| diffs.contains_key(diff.path.as_str())) {
                write_diff(page.line(Tone::Plain, &diff.path), diff, limit);
            }
        }
        more => write_omission(page, more, "more change"),
    }
}

fn write_diff(page: &mut Page, file: &Diff, limit: usize) {
    let lines =
        diff::of_file(file).unwrap_or_else(|reason| vec![(Tone::Faint, format!("no diff: {reason}"))]);
    lines.iter().take(limit).for_each(|(tone, line)| _ = page.line(*tone, line));
    if lines.len() > limit {
        write_omission(page, lines.len() - limit, "more line");
    }
}

fn write_omission(page: &mut Page, count: usize, noun: &str) {
    page.line(Tone::Faint, format_args!("... and {}; --diff shows all", counted(count, noun)));
}

/// `content, mode 0644 -> 0600`.
fn described(differences: &[Difference]) -> String {
    let is_new = differences.iter().any(|it| it.property == "type" && it.old.as_deref() == Some("absent"));
    let describe = |it: &Difference| {
        Some(match (it.property.as_str(), it.old.as_deref(), it.wanted.as_deref()) {
            ("content", ..) if is_new => return None,
            ("type", Some("absent"), Some(kind)) => format!("new {kind}"),
            ("type" | "state", Some(old), Some(wanted)) => format!("{old} -> {wanted}"),
            (property, Some(old), wanted) => format!("{property} {old} -> {}", wanted.unwrap_or("none")),
            (property, None, Some(wanted)) => format!("{property} {wanted}"),
            (property, None, None) => property.to_owned(),
        })
    };
    differences.iter().filter_map(describe).collect::<Vec<_>>().join(", ")
}
