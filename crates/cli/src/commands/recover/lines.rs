//! The lines of a report or a drill, and their two views.

use aplomb_fleet::Verdict;
use aplomb_protocol::guard::{Saved, Seen};
use aplomb_template::Error;
use serde_json::{Value, json};

use crate::view::tally::DataFlags;
use crate::view::verdict::tone_of;
use crate::view::{Page, Tone, console, masked};

const WORD_COLUMNS: usize = "unknown  ".len();
/// Of one kind and verdict on one machine, in text.
const MAX_ALIKE: usize = 20;

pub struct Line {
    /// Absent for the controller.
    pub host: Option<String>,
    pub subject: String,
    pub kind: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub saved: Option<Saved>,
}

impl Line {
    pub fn new(
        host: Option<&str>,
        subject: &str,
        kind: &'static str,
        verdict: Verdict,
        detail: &str,
    ) -> Line {
        let (subject, detail) = (masked(subject).into_owned(), masked(detail).into_owned());
        Line { host: host.map(String::from), subject, kind, verdict, detail, saved: None }
    }

    /// About a path that a guard asked for.
    pub fn of_path(host: Option<&str>, path: &str, seen: &Seen) -> Line {
        let (verdict, detail) = judged(seen);
        let saved = if let Seen::Saved(saved) = seen { Some(Saved::clone(saved)) } else { None };
        Line { saved, ..Line::new(host, path, "path", verdict, &detail) }
    }

    pub fn of_gap(error: &Error) -> Line {
        Line::new(None, "The project", "unexamined", Verdict::Unknown, error.message())
    }
}

pub fn judged(seen: &Seen) -> (Verdict, String) {
    match seen {
        Seen::Saved(saved) => {
            let beside = if saved.is_beside { " The repository is on the same file system." } else { "" };
            let age = aplomb_pytext::age(jiff::Timestamp::now().as_second().saturating_sub(saved.time));
            (Verdict::Agrees, format!("Snapshot {} was made {age}.{beside}", saved.snapshot))
        }
        Seen::Violates(how) | Seen::Gone(how) => (Verdict::Drift, format!("It {how}.")),
        Seen::Unreadable(why) | Seen::TimedOut(why) => (Verdict::Unknown, format!("It {why}.")),
        Seen::Holds | Seen::Content { .. } => (Verdict::Unknown, "No snapshot was named for it.".to_owned()),
    }
}

pub struct Sheet {
    pub lines: Vec<Line>,
    /// Those that were asked, with lines or without.
    pub hosts: Vec<String>,
    /// For a line that is good, unknown and bad.
    pub words: [&'static str; 3],
    /// What stands above the lines of a host, or of the controller.
    pub heading: fn(Option<&str>) -> String,
    /// Sentences for the end.
    pub notes: Vec<String>,
    /// More keys for JSON.
    pub figures: Vec<(&'static str, Value)>,
}

impl Sheet {
    pub fn verdict(&self) -> Verdict {
        self.lines.iter().map(|line| line.verdict).max().unwrap_or(Verdict::Agrees)
    }

    fn word(&self, verdict: Verdict) -> &'static str {
        self.words[verdict as usize]
    }

    pub fn print(&mut self, output: DataFlags) {
        self.lines.sort_by_cached_key(|it| {
            (it.host.is_none(), it.host.clone(), std::cmp::Reverse(it.verdict), it.kind)
        });
        match output.is_json() {
            false => {
                let mut page = console::page();
                self.write(&mut page);
                console::print(page.as_str());
            }
            true => print_json(&self.json()),
        }
    }

    fn write(&self, page: &mut Page) {
        for of_machine in self.lines.chunk_by(|a, b| a.host == b.host) {
            page.line(Tone::Heading, (self.heading)(of_machine[0].host.as_deref()));
            for alike in of_machine.chunk_by(|a, b| (a.verdict, a.kind) == (b.verdict, b.kind)) {
                let mut shown = alike.iter().take(MAX_ALIKE).peekable();
                while let Some(Line { subject, kind, verdict, detail, .. }) = shown.next() {
                    page.indent(2)
                        .put(tone_of(*verdict), format_args!("{:WORD_COLUMNS$}", self.word(*verdict)));
                    page.put(Tone::Plain, subject).line(Tone::Faint, format_args!("  {kind}"));
                    if shown.peek().is_none_or(|next| next.detail != *detail) {
                        page.block(WORD_COLUMNS + 4, Tone::Plain, detail);
                    }
                }
                if let more @ 1.. = alike.len().saturating_sub(MAX_ALIKE) {
                    let more = format!("And {more} more, which --format json lists.");
                    page.indent(WORD_COLUMNS + 2).line(Tone::Faint, more);
                }
            }
            page.end();
        }
        let count = |verdict| self.lines.iter().filter(|line| line.verdict == verdict).count();
        let counts = [Verdict::Drift, Verdict::Unknown, Verdict::Agrees]
            .map(|it| format!("{} {}", count(it), self.word(it)));
        page.line(tone_of(self.verdict()), format_args!("{}.", counts.join(", ")));
        page.block(0, Tone::Plain, &self.notes.join("\n"));
    }

    fn json(&self) -> Value {
        let item = |Line { host, subject, kind, verdict, detail, saved }: &Line| {
            let mut item = json!({
                "host": host, "subject": subject, "kind": kind, "status": self.word(*verdict), "detail": detail,
            });
            if let Some(Saved { snapshot, time, is_beside, restored, .. }) = saved {
                let age = jiff::Timestamp::now().as_second().saturating_sub(*time);
                item["snapshot"] =
                    json!({"id": snapshot, "time": time, "age_seconds": age, "same_file_system": is_beside});
                if let Some(it) = restored {
                    item["restored"] = json!({
                        "files": it.files, "bytes": it.bytes, "matching": it.matching, "changed": it.changed,
                        "left_out": it.left_out,
                    });
                }
            }
            item
        };
        let items: Vec<Value> = self.lines.iter().map(item).collect();
        let mut whole = json!({
            "format": 1, "verdict": self.verdict().as_str(), "hosts": self.hosts, "items": items, "notes": self.notes,
        });
        self.figures.iter().for_each(|(key, value)| whole[*key] = value.clone());
        whole
    }
}

fn print_json(value: &Value) {
    console::print(Page::default().line(Tone::Plain, value).as_str());
}

pub fn print_failure(output: DataFlags, error: &Error) {
    if output.is_json() {
        print_json(&json!({"format": 1, "verdict": null, "error": masked(error.message())}));
    }
}
