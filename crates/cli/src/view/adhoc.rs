//! The results of `aplomb run`, as `ansible` prints them.

use aplomb_engine::{Event, Report, Status};
use aplomb_template::{Value, json};

use super::plain::{Explainer, write_diffs, write_output};
use super::{Page, Renderer, tone_of, values};

pub const COMMANDS: [&str; 3] = ["command", "shell", "raw"];

#[derive(Default)]
pub struct AdHoc {
    one_line: bool,
    explainer: Explainer,
}

impl AdHoc {
    pub fn new(one_line: bool) -> AdHoc {
        AdHoc { one_line, ..AdHoc::default() }
    }

    /// `hosts` are all those that had this result.
    pub fn write(&mut self, page: &mut Page, hosts: &str, report: &Report) {
        if !self.one_line {
            self.explainer.explain(page, report);
            write_diffs(page, report);
        }
        let (tone, text) = (tone_of(report), self.text(report));
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        page.line(tone, format_args!("{hosts} | {first}")).block(0, tone, rest);
    }

    /// All that follows the host's name.
    pub fn text(&self, report: &Report) -> String {
        let text = |name: &str| values::field(report, name).map(Value::to_string).unwrap_or_default();
        let code = values::field(report, "rc").filter(|_| COMMANDS.contains(&report.task.module.as_str()));
        let word = match report.status {
            Status::Skipped => return "SKIPPED".into(),
            Status::Unreachable if self.one_line => {
                return format!("UNREACHABLE!: {}", text("msg").replace('\n', " "));
            }
            Status::Unreachable => "UNREACHABLE!",
            Status::Failed if code.is_some() => "FAILED",
            Status::Failed => "FAILED!",
            Status::Ok if report.changed => "CHANGED",
            Status::Ok => "SUCCESS",
        };
        match (code, self.one_line) {
            (None, false) => format!("{word} => {}", values::indented(values::result_of(report))),
            (None, true) => {
                let separators = Some((",".into(), ": ".into()));
                let options = json::Options {
                    separators,
                    sort_keys: true,
                    ensure_ascii: false,
                    ..json::Options::default()
                };
                format!("{word} => {}", values::to_json(&values::result_of(report).into(), &options))
            }
            (Some(code), false) => {
                let parts = ["stdout", "stderr", "msg"].map(text);
                let parts: Vec<&str> = parts
                    .iter()
                    .map(|part| part.trim_end_matches(['\r', '\n']))
                    .filter(|part| !part.is_empty())
                    .collect();
                format!("{word} | rc={code} >>\n{}\n", parts.join("\n"))
            }
            (Some(code), true) => {
                let errors = Some(text("stderr"))
                    .filter(|text| !text.is_empty())
                    .map(|text| format!(" (stderr) {text}"));
                format!("{word} | rc={code} | (stdout) {}{}", text("stdout"), errors.unwrap_or_default())
                    .replace('\n', "\\n")
            }
        }
    }
}

impl Renderer for AdHoc {
    fn event(&mut self, page: &mut Page, event: &Event) {
        match event {
            Event::Result(report) => self.write(page, &report.host, report),
            Event::Output { host, text, .. } if !self.one_line => write_output(page, 0, host, text),
            _ => {}
        }
    }
}
