//! Views of what `lint` found. `docs/lint.md` describes them.

mod json;
mod sarif;
mod text;

use std::path::Path;

use aplomb_lint::{Place, Report};
use aplomb_template::Error;
use clap::{ArgAction, Args, ValueEnum};

use super::{Page, Tone, console};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "plain", alias = "terminal")]
    Text,
    Json,
    Sarif,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct LintFlags {
    /// How the findings are shown
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// List every task that needs the bridge, or that drift cannot compare
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
}

impl LintFlags {
    pub fn print(&self, report: &Report) {
        match self.format {
            Format::Text => super::tally::print(|page| text::write(page, report, self.verbose > 0)),
            Format::Json => print_json(&json::of(report)),
            Format::Sarif => print_json(&sarif::of(report)),
        }
    }

    /// A program that reads only the report must not take an empty one for good news.
    pub fn print_failure(&self, error: &Error) {
        match self.format {
            Format::Text => {}
            Format::Json => print_json(&json::of_failure(error)),
            Format::Sarif => print_json(&sarif::of_failure(error)),
        }
    }
}

fn print_json(document: &serde_json::Value) {
    console::print(Page::default().block(0, Tone::Plain, &format!("{document:#}")).as_str());
}

fn path_from(base: &Path, file: &Path) -> String {
    aplomb_pytext::path::relative(&file.to_string_lossy(), &base.to_string_lossy())
}

/// `FILE:LINE`, or `FILE` for all of it.
fn place_from(base: &Path, place: &Place) -> String {
    path_from(base, &place.file) + &place.line.map(|line| format!(":{line}")).unwrap_or_default()
}
