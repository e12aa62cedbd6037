//! What a rulebook shows between its runs, as lines of text or of JSON.

use std::path::Path;

use aplomb_rules::{Notice, Outcome, Status};
use aplomb_template::{Dict, Result, Value, dict, json};

use crate::view::{self, Page, Tone, console};

#[derive(Clone, Copy)]
pub struct Notices {
    pub is_json: bool,
    pub shows_events: bool,
}

impl Notices {
    pub fn show(self, notice: Notice) {
        match notice {
            Notice::Event { .. } if !self.shows_events => {}
            Notice::Warning(warning) => view::print_warning(warning),
            _ if self.is_json => print_json(&notice),
            _ => print_text(&notice),
        }
    }

    pub fn list(self, spool: &Path) -> Result<()> {
        let mut any = false;
        aplomb_rules::outcomes(spool, &mut |outcome| {
            any = true;
            self.show(Notice::Ended(&outcome));
        })?;
        if !any && !self.is_json {
            console::print("No action has run.\n");
        }
        Ok(())
    }
}

fn print_json(notice: &Notice) {
    let (name, fields): (&str, Dict) = match *notice {
        Notice::Ready(addresses) => {
            ("ready", dict! { "listening" => Value::from_iter(addresses.iter().cloned()) })
        }
        Notice::Event { ruleset, event } => {
            ("received", dict! { "ruleset" => ruleset, "value" => view::redacted(event) })
        }
        Notice::Printed { ruleset, rule, label, value, .. } => (
            "printed",
            dict! { "ruleset" => ruleset, "rule" => rule, "var" => label, "value" => view::redacted(value) },
        ),
        Notice::Started { ruleset, rule, action } => {
            ("action", dict! { "ruleset" => ruleset, "rule" => rule, "action" => action })
        }
        Notice::Ended(outcome) => ("outcome", outcome.to_dict()),
        Notice::Stopping(why) => ("stopping", dict! { "message" => view::masked(why).into_owned() }),
        Notice::Warning(_) => return,
    };
    let mut page = Page::default();
    view::write_json_event(&mut page, name, fields);
    console::print(page.as_str());
}

fn print_text(notice: &Notice) {
    let mut page = console::page();
    match *notice {
        Notice::Ready(addresses) => {
            addresses
                .iter()
                .for_each(|address| _ = page.line(Tone::Good, format_args!("Listening on {address}")));
            page.line(Tone::Faint, "Waiting for events")
        }
        Notice::Event { ruleset, event } => page
            .put(Tone::Faint, format_args!("event for {ruleset}: "))
            .line(Tone::Plain, view::redacted(event)),
        Notice::Printed { rule, label, value, pretty, .. } => {
            page.put(Tone::Heading, format_args!("[{rule}]"));
            label.iter().for_each(|label| _ = page.put(Tone::Plain, format_args!(" {label}:")));
            let options = json::Options { ensure_ascii: false, ..json::Options::pretty(2) };
            let text = if pretty {
                view::to_json(&view::redacted(value), &options)
            } else {
                view::redacted(value).to_string()
            };
            // Further lines are indented, so that an event cannot forge one of the program's own.
            match text.contains('\n') {
                true => page.end().block(2, Tone::Plain, &text),
                false => page.indent(1).line(Tone::Plain, text),
            }
        }
        Notice::Started { rule, action, .. } => {
            page.put(Tone::Heading, format_args!("[{rule}] ")).line(Tone::Plain, action)
        }
        Notice::Ended(outcome) => write_outcome(&mut page, outcome),
        Notice::Stopping(why) => page.line(Tone::Faint, format_args!("Stopping: {}", view::masked(why))),
        Notice::Warning(_) => return,
    };
    console::print(page.as_str());
}

fn write_outcome<'p>(page: &'p mut Page, outcome: &Outcome) -> &'p mut Page {
    let tone = match outcome.status {
        Status::Ok => Tone::Good,
        Status::Failed | Status::Interrupted | Status::Dropped => Tone::Bad,
        Status::NoHosts => Tone::Warning,
        Status::Queued | Status::Running => Tone::Aside,
    };
    let seconds = outcome.time.split('.').next().unwrap_or_default();
    page.put(Tone::Faint, format_args!("{seconds}Z  "))
        .put(tone, format_args!("{:<13}", outcome.status.as_str()));
    page.put(Tone::Heading, format_args!("[{}] ", outcome.rule)).put(Tone::Plain, &outcome.action);
    if !outcome.detail.is_empty() {
        page.put(Tone::Plain, format_args!(": {}", outcome.detail));
    }
    page.end()
}
