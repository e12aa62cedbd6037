//! Views of `aplomb stack`. `docs/stacks.md` describes them.

pub mod apply;
pub mod lists;
pub mod plan;

use aplomb_stacks::state::Kept;
use aplomb_template::Error;
use clap::ValueEnum;
use serde_json::{Value, json};

use super::{Page, Tone, console, masked, print_warning};

/// Goes up when a key is removed or changes its meaning.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// `json` gives an object.
    fn print(self, json: impl FnOnce() -> Value, text: impl FnOnce(&mut Page)) {
        let mut page = if self == Format::Text { console::page() } else { Page::default() };
        if self == Format::Text {
            text(&mut page);
        } else {
            page.block(0, Tone::Plain, &format!("{:#}", joined(json!({"format": FORMAT}), json())));
        }
        console::print(page.as_str());
        console::flush();
    }

    pub fn print_failure(self, error: &Error) {
        self.print(|| json!({"error": described(error)}), |_| ());
    }
}

/// The keys of both objects.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second) {
        first.extend(second);
    }
    first
}

fn described(error: &Error) -> String {
    let place = error.origin().map(|origin| format!("{}: ", super::place(origin))).unwrap_or_default();
    let hint = error.hint().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    masked(&format!("{place}{}{hint}", error.message())).into_owned()
}

fn warn_of_new_key(kept: &Kept) {
    if let Some(file) = &kept.new_key {
        let warning = Error::invalid(format!("snapshots are encrypted to a new key, {}", file.display()));
        print_warning(
            &warning.with_hint("keep a copy of it elsewhere, or name `snapshots.recipients` in aplomb.yml"),
        );
    }
}
