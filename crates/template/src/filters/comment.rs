//! Turns text into a comment block.

use super::Family;
use super::input::{Optional, string};
use super::numbers::to_integer;
use super::text::{repeat, replace_all};
use crate::{Args, Result, Templar, Value};

pub const FILTERS: Family = &[("comment", comment)];

/// The opening line, what starts each line, and the closing line.
const STYLES: &[(&str, [&str; 3])] = &[
    ("plain", ["", "# ", ""]),
    ("erlang", ["", "% ", ""]),
    ("c", ["", "// ", ""]),
    ("cblock", ["/*", " * ", " */"]),
    ("xml", ["<!--", " - ", "-->"]),
];

fn comment(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [style, beginning, decoration, end, newline, prefix, prefix_count, postfix, postfix_count] = args
        .bind([
            "style",
            "beginning",
            "decoration",
            "end",
            "newline",
            "prefix",
            "prefix_count",
            "postfix",
            "postfix_count",
        ])?;
    let style = style.one_of("the style", STYLES)?;
    let (beginning, decoration, end) =
        (beginning.string_or(style[0])?, decoration.string_or(style[1])?, end.string_or(style[2])?);
    let newline = newline.string_or("\n")?;
    let bare = decoration.trim_end();
    let line = |text: &str| if text.is_empty() { String::new() } else { format!("{text}{newline}") };
    let times = |text: &str, count: Option<Value>| {
        repeat(text, count.map(|count| to_integer(&count).map(Value::Int)).transpose()?.size_or(1)?)
    };

    let prefix = prefix.string_or(bare)?;
    let mut block = line(&beginning);
    block += &times(&if prefix == newline { newline.to_string() } else { line(&prefix) }, prefix_count)?;
    let body = replace_all(string(&value)?, &newline, &format!("{newline}{decoration}"))?;
    block += &format!("{decoration}{body}")
        .replace(&format!("{decoration}{newline}"), &format!("{bare}{newline}"));
    block += &times(&format!("{newline}{}", postfix.string_or(bare)?), postfix_count)?;
    if !end.is_empty() {
        block.extend([&*newline, &*end]);
    }
    Ok(block.into())
}
