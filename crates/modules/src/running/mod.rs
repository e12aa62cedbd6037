//! What `command`, `shell`, `raw` and `script` share.

mod guard;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use aplomb_protocol::{Data, Fields, Outcome, Status, fields};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

pub use guard::Guard;

use crate::change::Effect;
use crate::host::process::{Command, Output};
use crate::params::text_of;
use crate::{Change, Failure, Host, Plan, Result, params};

params! {
    /// The parameters of both `command` and `shell`.
    pub struct Options {
        /// The command, written in place of the parameters.
        _raw_params: Option<String>,
        /// The command.
        cmd: Option<String>,
        /// The command as a list of words, which need no quotes.
        argv: Option<Vec<Data>>,
        /// The folder to run it in.
        chdir: Option<PathBuf>,
        /// Do not run it if anything matches this path, which may have wildcards.
        creates: Option<PathBuf>,
        /// Run it only if something matches this path, which may have wildcards.
        removes: Option<PathBuf>,
        /// Its standard input.
        stdin: Option<String>,
        /// End `stdin` with a newline.
        stdin_add_newline: bool = "true",
        /// Remove the line endings at the end of `stdout` and `stderr`.
        strip_empty_ends: bool = "true",
    }
}

/// A command as the task gives it.
#[derive(Clone)]
pub enum Written {
    Line(String),
    Words(Vec<String>),
}

pub struct Prepared {
    /// What is returned as `cmd`.
    shown: Data,
    command: Command,
    guard: Guard,
    start: Timestamp,
}

impl Options {
    pub fn written(&self) -> Result<Written> {
        let word = |data: &Data| if *data == Data::Null { String::new() } else { text_of(data) };
        match (&self._raw_params, &self.cmd, &self.argv) {
            (Some(line), None, None) | (None, Some(line), None) if !line.trim().is_empty() => {
                Ok(Written::Line(line.clone()))
            }
            (None, None, Some(words)) if !words.is_empty() => {
                Ok(Written::Words(words.iter().map(word).collect()))
            }
            (None, None, None) => {
                Err(Failure::new("one of the following is required: _raw_params, cmd, argv"))
            }
            (_, None, None) | (None, _, None) | (None, None, _) => {
                Err(Failure::new("no command given").with("rc", 257))
            }
            _ => Err(Failure::new("parameters are mutually exclusive: _raw_params|cmd|argv")),
        }
    }

    pub fn prepare(&self, written: Written, command: Command, host: &mut Host) -> Result<Prepared> {
        let shown = match written {
            Written::Line(line) => Data::from(line),
            Written::Words(words) => Data::from(words),
        };
        let folder = self.chdir.clone().filter(|folder| !folder.as_os_str().is_empty());
        if let Some(folder) = &folder
            && !host.stat(folder).is_ok_and(|found| found.is_some_and(|found| found.is_folder()))
        {
            let message = format!(
                "Unable to change directory before execution. Cannot find the folder {}.",
                folder.display()
            );
            return Err(Failure::lacking(message).with_all(not_run(&shown, "")));
        }
        let guard =
            Guard::of_patterns(self.creates.as_deref(), self.removes.as_deref(), folder.as_deref(), host);
        let command = if has_no_locale(host) { command.env("LC_CTYPE", "C.UTF-8") } else { command };
        let newline = if self.stdin_add_newline { "\n" } else { "" };
        let stdin =
            self.stdin.as_ref().filter(|text| !text.is_empty()).map(|text| format!("{text}{newline}").into());
        Ok(Prepared { shown, command: Command { folder, stdin, ..command }, guard, start: Timestamp::now() })
    }

    pub fn report(&self, prepared: &Prepared, effects: &[Effect], host: &Host, outcome: &mut Outcome) {
        let Some(output) = output_of(effects) else {
            outcome.fields = prepared.why_not_run(host.checking);
            return;
        };
        let end = host.now();
        let start = ZonedDateTime::new(prepared.start, end.time_zone().clone());
        let shown = |time: &ZonedDateTime| time.strftime("%Y-%m-%d %H:%M:%S.%6f").to_string();
        let ends: &[char] = if self.strip_empty_ends { &['\r', '\n'] } else { &[] };
        outcome.fields = fields! {
            "stdout" => output.stdout.trim_end_matches(ends),
            "stderr" => output.stderr.trim_end_matches(ends),
            "rc" => output.rc,
            "cmd" => prepared.shown.clone(),
            "start" => shown(&start),
            "end" => shown(&end),
            "delta" => delta(end.timestamp().duration_since(prepared.start)),
            "msg" => "",
        };
        judge(output, "The command exited with a non-zero return code.", outcome);
    }
}

impl Prepared {
    pub fn plan(&self) -> Plan {
        let changes = self.guard.permit(|guarded| Change::Run { command: self.command.clone(), guarded });
        Plan { changes, ..Plan::default() }
    }

    fn why_not_run(&self, checking: bool) -> Fields {
        let (stdout, message) = match self.guard.objection() {
            Some(reason) => {
                let tense = if checking { "Would" } else { "Did" };
                let (path, state) = (&reason.path, reason.state);
                (
                    format!("skipped, since {path} {state}"),
                    format!("{tense} not run command since '{path}' {state}"),
                )
            }
            None => (String::new(), "Command would have run if not in check mode".to_owned()),
        };
        let mut fields = not_run(&self.shown, &stdout);
        fields.extend(fields! { "rc" => 0, "msg" => message });
        fields
    }
}

/// Python then switches to UTF-8 for the programs that it starts, and playbooks have come to rely on that.
fn has_no_locale(host: &Host) -> bool {
    let set = |name| host.variable(name).filter(|value| !value.is_empty());
    let locale = set("LC_CTYPE").or_else(|| set("LANG"));
    set("LC_ALL").is_none() && matches!(locale.as_deref(), None | Some("C" | "POSIX"))
}

fn not_run(shown: &Data, stdout: &str) -> Fields {
    fields! {
        "stdout" => stdout,
        "stderr" => "",
        "cmd" => shown.clone(),
        "start" => Data::Null,
        "end" => Data::Null,
        "delta" => Data::Null,
    }
}

/// As Python prints a `timedelta`.
fn delta(took: SignedDuration) -> String {
    let took = took.max(SignedDuration::ZERO);
    let days = match took.as_hours() / 24 {
        0 => String::new(),
        1 => "1 day, ".to_owned(),
        days => format!("{days} days, "),
    };
    let (hours, minutes, seconds) = (took.as_hours() % 24, took.as_mins() % 60, took.as_secs() % 60);
    format!("{days}{hours}:{minutes:02}:{seconds:02}.{:06}", took.subsec_micros())
}

pub fn output_of(effects: &[Effect]) -> Option<&Output> {
    effects.first()?.output.as_ref()
}

/// The return values of `raw` and `script`. Ansible runs them on a terminal over SSH, which ends lines with CRLF.
pub fn report_untrimmed(output: &Output, terminal: bool, outcome: &mut Outcome) {
    let stdout = if terminal { output.stdout.replace('\n', "\r\n") } else { output.stdout.clone() };
    outcome.fields = fields! { "rc" => output.rc, "stdout" => stdout, "stderr" => &output.stderr };
    judge(output, "non-zero return code", outcome);
}

/// A command that failed still counts as a change.
fn judge(output: &Output, message: &str, outcome: &mut Outcome) {
    if output.rc != 0 {
        outcome.status = Status::Failed;
        outcome.fields.insert("msg".to_owned(), message.into());
    }
}
