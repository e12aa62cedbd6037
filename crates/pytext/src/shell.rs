//! POSIX shell words, as Python's `shlex` reads and writes them.

use std::borrow::Cow;
use std::str::Chars;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SplitError {
    #[error("a quotation is not closed")]
    OpenQuote,
    #[error("nothing follows the last backslash")]
    OpenEscape,
}

/// `shlex.split(text)`.
pub fn split(text: &str) -> Result<Vec<String>, SplitError> {
    words(text, false)
}

/// `shlex.split(text, comments=True)`: an unquoted `#` hides the rest of its line.
pub fn split_without_comments(text: &str) -> Result<Vec<String>, SplitError> {
    words(text, true)
}

fn words(text: &str, comments: bool) -> Result<Vec<String>, SplitError> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            ' ' | '\t' | '\r' | '\n' => words.extend(word.take()),
            '#' if comments => {
                chars.find(|&c| c == '\n');
                words.extend(word.take());
            }
            '\'' | '"' => read_quoted(c, &mut chars, word.get_or_insert_default())?,
            '\\' => word.get_or_insert_default().push(chars.next().ok_or(SplitError::OpenEscape)?),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    Ok(words)
}

fn read_quoted(quote: char, chars: &mut Chars, word: &mut String) -> Result<(), SplitError> {
    loop {
        match chars.next().ok_or(SplitError::OpenQuote)? {
            c if c == quote => return Ok(()),
            '\\' if quote == '"' => match chars.next().ok_or(SplitError::OpenEscape)? {
                c @ ('"' | '\\') => word.push(c),
                c => word.extend(['\\', c]),
            },
            c => word.push(c),
        }
    }
}

/// `shlex.quote(word)`.
pub fn quote(word: &str) -> Cow<'_, str> {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"_@%+=:,./-".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_safe) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r#"'"'"'"#)).into()
}

/// `shlex.join(words)`.
pub fn join<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let mut line = String::new();
    for word in words {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(&quote(word.as_ref()));
    }
    line
}

/// Every user can read a process's arguments, and only its owner its environment. So a line that holds a secret
/// goes in this variable, and the shell gets [`RUN_HIDDEN_LINE`] in its place.
pub const HIDDEN_LINE: &str = "APLOMB_LINE";
pub const RUN_HIDDEN_LINE: &str = r#"eval "unset APLOMB_LINE; $APLOMB_LINE""#;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_and_joins_words() {
        let cases: [(&str, &[&str], &str); 6] = [
            ("  a\tb\n", &["a", "b"], "a b"),
            (r#"'' "" x"#, &["", "", "x"], "'' '' x"),
            (r#"a"b c"'d'\ e"#, &["ab cd e"], "'ab cd e'"),
            (r#""\$\"\\" '\'"#, &[r#"\$"\"#, r"\"], r#"'\$"\' '\'"#),
            (r#""it's" #é"#, &["it's", "#é"], r#"'it'"'"'s' '#é'"#),
            ("a\\\nb", &["a\nb"], "'a\nb'"),
        ];
        for (text, words, joined) in cases {
            assert_eq!(split(text).unwrap(), words);
            assert_eq!(join(words), joined);
        }
        assert_eq!(split_without_comments("a#b\nc '#' # d").unwrap(), ["a", "c", "#"]);
    }

    #[test]
    fn refuses_unfinished_words() {
        assert_eq!(split("a 'b"), Err(SplitError::OpenQuote));
        assert_eq!(split("a \\"), Err(SplitError::OpenEscape));
    }
}
