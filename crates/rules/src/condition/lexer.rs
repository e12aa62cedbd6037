//! Splits a condition into tokens.

use aplomb_template::{Error, Result, Value};

/// Longer ones first.
const SYMBOLS: [&str; 17] =
    ["==", "!=", "<=", ">=", "<<", "<", ">", "=", "(", ")", "[", "]", ",", ".", "+", "-", "*"];

#[derive(Clone, PartialEq)]
pub enum Token<'s> {
    /// A word or a symbol.
    Bare(&'s str),
    /// As written: a backslash escapes nothing.
    Quoted(&'s str),
    Number(Value),
}

pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Each token, with the text from its start on.
pub fn tokens(source: &str) -> Result<Vec<(Token<'_>, &str)>> {
    let mut tokens: Vec<(Token, &str)> = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let is_key = matches!(tokens.last(), Some((Token::Bare("."), _)));
        let (token, length) = match first {
            '"' | '\'' => {
                let length = rest[1..].find(first).ok_or_else(|| Error::invalid("a quote is not closed"))?;
                (Token::Quoted(&rest[1..=length]), length + 2)
            }
            '0'..='9' if !is_key => number(rest)?,
            _ if is_word_character(first) => {
                let length = rest.find(|character| !is_word_character(character)).unwrap_or(rest.len());
                (Token::Bare(&rest[..length]), length)
            }
            _ => {
                let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                symbol.map(|symbol| (Token::Bare(symbol), symbol.len())).ok_or_else(|| stray(first))?
            }
        };
        tokens.push((token, rest));
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn number(text: &str) -> Result<(Token<'_>, usize)> {
    let bytes = text.as_bytes();
    let belongs = |at: &usize| match bytes[*at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E'),
        byte => byte.is_ascii_alphanumeric() || byte == b'.',
    };
    let written = &text[..(0..bytes.len()).take_while(belongs).count()];
    let value = written.parse().map(Value::Int).or_else(|_| written.parse().map(Value::Float));
    let value = value.map_err(|_| Error::invalid(format!("`{written}` is not a number")))?;
    Ok((Token::Number(value), written.len()))
}

fn stray(character: char) -> Error {
    let error = Error::invalid(format!("`{}` has no meaning", character.escape_debug()));
    match character {
        '{' | '|' => {
            error.with_hint("a condition is not Jinja: it has no filters, and a variable is `vars.NAME`")
        }
        _ => error,
    }
}
