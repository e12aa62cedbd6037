//! What came of a command on many hosts, with the hosts that say the same listed together.

use std::hash::Hash;

use aplomb_fleet::upkeep::ByHost;
use aplomb_protocol::ledger::Handled;
use aplomb_template::{Error, Text};
use clap::{Args, ValueEnum};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Page, Tone, console, diagnostic, hosts};
use crate::exit;

const HOST_COLUMNS: usize = 60;

/// Each after the name of its host.
type Named<T> = Vec<(String, T)>;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Args, Clone, Copy)]
pub struct DataFlags {
    /// How the answer is shown
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    format: Format,
}

impl DataFlags {
    pub fn is_json(self) -> bool {
        self.format == Format::Json
    }

    /// For the run that comes before the answer.
    pub fn progress(self, options: &mut aplomb_engine::Options) -> std::rc::Rc<dyn super::View> {
        if self.is_json() { std::rc::Rc::new(super::WarningsOnly) } else { super::for_progress(options) }
    }

    pub fn print(self, text: impl FnOnce(&mut Page), json: impl FnOnce() -> Value) {
        self.text(text);
        self.json(json);
    }

    /// For a command that says how it is getting on, and has one object at its end for a program.
    pub fn text(self, write: impl FnOnce(&mut Page)) {
        if !self.is_json() {
            print(write);
        }
    }

    pub fn json(self, object: impl FnOnce() -> Value) {
        if self.is_json() {
            print(|page| _ = page.block(0, Tone::Plain, &format!("{:#}", object())));
        }
    }

    /// For a command that has a few sentences, or the fields of an object, to give of each host. Gives the exit code.
    pub fn conclude<T>(
        self,
        results: ByHost<T>,
        sentences: impl Fn(&T) -> Vec<String>,
        fields: impl Fn(&T) -> Value,
    ) -> u8 {
        let (done, failed) = split(results);
        self.print(
            |page| write_sentences(page, &done, sentences),
            || json!({"format": 1, "hosts": hosts_json(&done, fields), "failed": errors_json(&failed)}),
        );
        failures(&failed)
    }
}

/// Ledgers and hosts may repeat a secret, so the whole page is masked.
pub fn print(write: impl FnOnce(&mut Page)) {
    let mut page = console::page();
    write(&mut page);
    console::print(&diagnostic::masked(page.as_str()));
}

/// Each distinct item, with the hosts that have it.
pub fn merged<H: AsRef<str>, T: Hash + Eq>(items: impl IntoIterator<Item = (H, T)>) -> Vec<(String, T)> {
    let mut groups = IndexMap::<T, Vec<Text>>::new();
    for (host, item) in items {
        let names = groups.entry(item).or_default();
        names.extend((names.last().map(Text::as_str) != Some(host.as_ref())).then(|| host.as_ref().into()));
    }
    groups.into_iter().map(|(item, names)| (hosts::in_full(&names, usize::MAX / 2).concat(), item)).collect()
}

/// In a list of many lines, where every name would hide the rest.
pub fn briefly(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    hosts::in_brief(&names.into_iter().map(|name| name.as_ref().into()).collect::<Vec<Text>>(), HOST_COLUMNS)
}

pub fn split<T>(results: ByHost<T>) -> (Named<T>, Named<Error>) {
    let (mut done, mut failed) = (Vec::new(), Vec::new());
    for (host, result) in results {
        match result {
            Ok(value) => done.push((host, value)),
            Err(error) => failed.push((host, error)),
        }
    }
    (done, failed)
}

/// Prints them, and gives the exit code.
pub fn failures(failed: &[(String, Error)]) -> u8 {
    for (hosts, error) in merged(failed.iter().map(|(host, error)| (host, error))) {
        super::print_error(&error.clone().context(hosts));
    }
    if failed.is_empty() { 0 } else { exit::ERROR }
}

pub fn write_sentences<T>(page: &mut Page, done: &[(String, T)], sentences: impl Fn(&T) -> Vec<String>) {
    let said = done
        .iter()
        .flat_map(|(host, value)| sentences(value).into_iter().map(move |sentence| (host, sentence)));
    for (hosts, sentence) in merged(said) {
        page.put(Tone::Heading, format_args!("{hosts}: ")).line(Tone::Plain, sentence);
    }
}

/// For each, an object with its `host` and then those fields.
pub fn hosts_json<'a, T: 'a>(
    all: impl IntoIterator<Item = &'a (String, T)>,
    fields: impl Fn(&T) -> Value,
) -> Value {
    let object = |(host, value): &(String, T)| {
        let mut object = serde_json::Map::from_iter([("host".to_owned(), json!(host))]);
        if let Value::Object(fields) = fields(value) {
            object.extend(fields);
        }
        Value::Object(object)
    };
    all.into_iter().map(object).collect()
}

pub fn errors_json(failed: &[(String, Error)]) -> Value {
    hosts_json(failed, |error| json!({"error": error.message()}))
}

pub fn handled_json(Handled { what, result }: &Handled) -> Value {
    json!({"what": what, "detail": result.as_ref().unwrap_or_else(|why| why)})
}

/// Nothing, not even the heading, for an empty list.
pub fn section<'a>(
    page: &mut Page,
    tone: Tone,
    heading: &str,
    items: impl IntoIterator<Item = (&'a String, &'a Handled)>,
) {
    let described = items
        .into_iter()
        .map(|(host, Handled { what, result })| (host, (what, result.as_ref().unwrap_or_else(|why| why))));
    for (position, (hosts, (what, note))) in merged(described).into_iter().enumerate() {
        if position == 0 {
            page.line(Tone::Heading, heading);
        }
        page.indent(2)
            .put(tone, what)
            .put(Tone::Plain, format_args!(" on {hosts}: "))
            .line(Tone::Faint, note);
    }
}
