//! Text for people. Everything written to a page is data: its control characters are spelled out.

use std::fmt::{self, Display, Write};

use aplomb_pages::steers;
pub use aplomb_pytext::counted;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// What a piece of text means. The colours are Ansible's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Good,
    Changed,
    Bad,
    Unreachable,
    Aside,
    Warning,
}

impl Tone {
    fn code(self) -> Option<&'static str> {
        Some(match self {
            Tone::Plain => return None,
            Tone::Heading => "1",
            Tone::Faint => "2",
            Tone::Good => "0;32",
            Tone::Changed => "0;33",
            Tone::Bad => "0;31",
            Tone::Unreachable => "1;31",
            Tone::Aside => "0;36",
            Tone::Warning => "1;35",
        })
    }
}

#[derive(Default)]
pub struct Page {
    text: String,
    colored: bool,
}

impl Page {
    pub fn new(colored: bool) -> Page {
        Page { text: String::new(), colored }
    }

    pub fn is_colored(&self) -> bool {
        self.colored
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Of a page of one line.
    pub fn width(&self) -> usize {
        let mut parts = self.text.trim_end_matches('\n').split('\x1b');
        let first = parts.next().map_or(0, str::width);
        first + parts.filter_map(|part| part.split_once('m')).map(|(_, text)| text.width()).sum::<usize>()
    }

    pub fn clear(&mut self) {
        self.text.clear();
    }

    /// Adds to the current line. Line ends in `text` are spelled out too, so that it cannot forge a line.
    pub fn put(&mut self, tone: Tone, text: impl Display) -> &mut Page {
        let code = tone.code().filter(|_| self.colored);
        if let Some(code) = code {
            self.text.extend(["\x1b[", code, "m"]);
        }
        let _ = write!(Escaping(&mut self.text), "{text}");
        if code.is_some() {
            self.text.push_str("\x1b[0m");
        }
        self
    }

    pub fn indent(&mut self, columns: usize) -> &mut Page {
        self.text.extend(std::iter::repeat_n(' ', columns));
        self
    }

    pub fn end(&mut self) -> &mut Page {
        self.text.push('\n');
        self
    }

    pub fn line(&mut self, tone: Tone, text: impl Display) -> &mut Page {
        self.put(tone, text).end()
    }

    /// Text of any number of lines.
    pub fn block(&mut self, indent: usize, tone: Tone, text: &str) -> &mut Page {
        for line in text.lines() {
            self.indent(if line.is_empty() { 0 } else { indent }).line(tone, line);
        }
        self
    }

    /// Lines that are safe already, and may have colours of their own.
    pub(super) fn verbatim(&mut self, indent: usize, lines: &str) {
        for line in lines.lines() {
            self.indent(if line.is_empty() { 0 } else { indent }).text.push_str(line);
            self.end();
        }
    }
}

struct Escaping<'a>(&'a mut String);

impl Write for Escaping<'_> {
    /// Sequences are not stripped: that would hide a difference, or join the halves of a secret after masking.
    /// Beyond ASCII's first 32 the spelling is JSON's, so JSON stays valid.
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while let Some((at, character)) = text.char_indices().find(|(_, character)| steers(*character)) {
            self.0.push_str(&text[..at]);
            match character {
                '\n' => self.0.push_str("\\n"),
                '\r' => self.0.push_str("\\r"),
                ..' ' => write!(self.0, "\\x{:02x}", u32::from(character))?,
                _ => write!(self.0, "\\u{:04x}", u32::from(character))?,
            }
            text = &text[at + character.len_utf8()..];
        }
        self.0.write_str(text)
    }
}

pub fn escaped(text: &str) -> String {
    let mut page = Page::default();
    page.put(Tone::Plain, text);
    page.text
}

/// Keeps the line ends.
pub fn escaped_lines(text: &str) -> String {
    text.lines().map(escaped).collect::<Vec<_>>().join("\n")
}

/// One line of at most `columns`.
pub fn shortened(text: &str, columns: usize) -> String {
    let text = escaped(text).replace('\t', " ");
    if text.width() <= columns {
        return text;
    }
    let mut used = "...".len();
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= columns
    };
    text.chars().take_while(fits).chain("...".chars().take(columns)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        for (text, shown) in [
            ("é\tü 日本", "é\tü 日本"),
            ("\x1b[2J\x1b]0;title\x07", r"\x1b[2J\x1b]0;title\x07"),
            ("a\rb\nok: [h]\x08", r"a\rb\nok: [h]\x08"),
            ("\u{9b}2J\x7f\u{202e}", r"\u009b2J\u007f\u202e"),
        ] {
            assert_eq!(escaped(text), shown);
        }
    }

    #[test]
    fn each_line_of_a_block_has_its_own_colour() {
        let mut page = Page::new(true);
        page.block(1, Tone::Bad, "a\r\nb\x1b");
        assert_eq!(page.as_str(), " \x1b[0;31ma\x1b[0m\n \x1b[0;31mb\\x1b\x1b[0m\n");
    }

    #[test]
    fn text_is_shortened_by_columns() {
        for (text, columns, shown) in [
            ("abcdef", 6, "abcdef"),
            ("abcdefg", 6, "abc..."),
            ("日本語日本語", 8, "日本..."),
            ("abcd", 2, ".."),
        ] {
            assert_eq!(shortened(text, columns), shown);
        }
    }
}
