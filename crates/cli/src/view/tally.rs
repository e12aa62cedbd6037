//! What came of a command on many hosts, with the hosts that say the same listed together.

use std::hash::Hash;

use aplomb_fleet::upkeep::ByHost;
use aplomb_protocol::ledger::Handled;
use aplomb_template::{Error, Text};
use clap::{Args, ValueEnum};
use indexmap::IndexMap;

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

    pub fn print(self, text: impl FnOnce(&mut Page), json: impl FnOnce() -> serde_json::Value) {
        match self.format {
            Format::Text => print(text),
            Format::Json => print(|page| _ = page.block(0, Tone::Plain, &format!("{:#}", json()))),
        }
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

/// For a command that has a few sentences to say of each host. Gives the exit code.
pub fn conclude<T>(results: ByHost<T>, sentences: impl Fn(&T) -> Vec<String>) -> u8 {
    let (done, failed) = split(results);
    let said = done
        .iter()
        .flat_map(|(host, value)| sentences(value).into_iter().map(move |sentence| (host, sentence)));
    print(|page| {
        for (hosts, sentence) in merged(said) {
            page.put(Tone::Heading, format_args!("{hosts}: ")).line(Tone::Plain, sentence);
        }
    });
    failures(&failed)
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
