//! Markdown in which whatever could be markup, a link or a mention goes in a code span.

use super::diff::Lines;
use super::page::escaped;
use super::{Page, Tone};

pub fn paragraph(page: &mut Page, text: String) {
    page.end().line(Tone::Plain, text);
}

/// Nothing for no lines.
pub fn fenced(page: &mut Page, lines: &Lines) {
    if let Some(longest) = lines.iter().map(|(_, line)| longest_backticks(line)).max() {
        let fence = "`".repeat(longest.max(2) + 1);
        paragraph(page, format!("{fence}diff"));
        lines.iter().for_each(|(_, line)| _ = page.line(Tone::Plain, line));
        page.line(Tone::Plain, fence);
    }
}

fn longest_backticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

pub fn code(text: &str) -> String {
    let fence = "`".repeat(longest_backticks(text) + 1);
    let padding = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", escaped(text))
}

/// Keeps the code spans that messages have, where they stand apart from other words.
pub fn prose(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (mut rest, mut pieces) = (text.as_str(), Vec::new());
    while !rest.is_empty() {
        let span = rest.strip_prefix('`').and_then(|inner| inner.split_once('`'));
        let span = span.filter(|(_, after)| first_word(after).chars().all(is_stop));
        let (piece, after) = span.map_or_else(|| word(rest), |(inner, after)| (code(inner), after));
        let stops = first_word(after);
        pieces.push(piece + stops);
        rest = after[stops.len()..].trim_start();
    }
    pieces.join(" ")
}

fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

fn is_stop(character: char) -> bool {
    ",.;:".contains(character)
}

/// The first word without the punctuation that ends it, and all that follows.
fn word(text: &str) -> (String, &str) {
    let (word, after) = text.split_at(first_word(text).trim_end_matches(is_stop).len());
    let is_link = word.contains("://") || word.to_lowercase().contains("www.");
    let is_plain = word.chars().all(|it| it.is_alphanumeric() || is_stop(it) || "'\"()/-".contains(it));
    (if is_plain && !is_link && !word.starts_with('-') { word.to_owned() } else { code(word) }, after)
}

#[cfg(test)]
mod tests {
    #[test]
    fn prose_holds_no_markup() {
        for (text, shown) in [
            ("The handler `Restart it` never ran.", "The handler `Restart it` never ran."),
            ("ask @all: see <b>#1</b>,\n# *now*", "ask `@all`: see `<b>#1</b>`, `#` `*now*`"),
            ("[x](https://a.b) www.a.b", "`[x](https://a.b)` `www.a.b`"),
            ("`a`<i>`b` `", "`` `a`<i>`b` `` `` ` ``"),
            ("`` ... \x1b", "`  ` ... `\\x1b`"),
        ] {
            assert_eq!(super::prose(text), shown);
        }
    }
}
