//! Lines and white space as Python's `str` sees them.

/// `str.isspace` for one character.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn ends_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// `str.splitlines()`.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    split_lines_inclusive(text).map(|line| line.trim_end_matches(ends_line))
}

/// `str.splitlines(keepends=True)`.
pub fn split_lines_inclusive(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.char_indices().find(|&(_, c)| ends_line(c)) {
            Some((at, _)) if text[at..].starts_with("\r\n") => at + 2,
            Some((at, c)) => at + c.len_utf8(),
            None => text.len(),
        };
        let line;
        (line, text) = text.split_at(end);
        (end > 0).then_some(line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_at_every_line_end() {
        let cases: [(&str, &[&str]); 5] = [
            ("", &[]),
            ("\n", &[""]),
            ("a\r\nb\rc\n\nd", &["a", "b", "c", "", "d"]),
            ("a\n\r", &["a", ""]),
            ("a\x0cb\u{2028}c\x1f", &["a", "b", "c\x1f"]),
        ];
        for (text, lines) in cases {
            assert_eq!(split_lines(text).collect::<Vec<_>>(), lines);
            assert_eq!(split_lines_inclusive(text).collect::<String>(), text);
        }
    }
}
