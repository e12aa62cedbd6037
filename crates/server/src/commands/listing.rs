//! Lists, as a table or as JSON.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::done;
use super::home::Remote;
use crate::failure::Result;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct Listing {
    #[command(flatten)]
    pub remote: Remote,
    /// How to print the list
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Listing {
    pub fn show<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        heads: [&str; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<ExitCode> {
        if let Format::Json = self.format {
            return done(serde_json::to_string_pretty(items)?);
        }
        let rows: Vec<_> = [heads.map(str::to_owned)].into_iter().chain(items.iter().map(cells)).collect();
        let widths: [_; N] = std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max());
        let lines = rows.iter().map(|row| {
            let padded = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:0$}  ", width.unwrap_or(0).min(255)));
            padded.collect::<String>().replace(char::is_control, " ").trim_end().to_owned()
        });
        done(lines.collect::<Vec<_>>().join("\n"))
    }
}

pub fn to_the_second(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}
