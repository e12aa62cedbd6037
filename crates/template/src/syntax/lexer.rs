//! Cuts a template into text, tags and the tokens inside them.

use std::fmt;

use aplomb_pytext::is_space;

use super::{Dialect, Place, Reading, literal};
use crate::{Error, Result, Value};

/// Longer ones come first.
const SYMBOLS: [&str; 25] = [
    "//", "**", "==", "!=", ">=", "<=", "+", "-", "/", "*", "%", "~", "[", "]", "(", ")", "{", "}", ">", "<",
    "=", ".", ":", "|", ",",
];

#[derive(Clone, PartialEq)]
pub enum Token {
    Data(String),
    PrintStart,
    BlockStart,
    TagEnd,
    Name(String),
    Str(String),
    Number(Value),
    Symbol(&'static str),
    End,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Data(_) => f.write_str("text"),
            Token::PrintStart | Token::BlockStart => f.write_str("the start of a tag"),
            Token::TagEnd => f.write_str("the end of the tag"),
            Token::Name(name) => write!(f, "`{name}`"),
            Token::Str(_) => f.write_str("a string"),
            Token::Number(_) => f.write_str("a number"),
            Token::Symbol(symbol) => write!(f, "`{symbol}`"),
            Token::End => f.write_str("the end"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Print,
    Block,
    Comment,
    LineStatement,
    LineComment,
    /// A bare expression, which runs to the end of the source.
    Bare,
}

/// Each token with its line, counted from 0.
pub fn tokenize(source: &str, dialect: &Dialect, place: Place) -> Result<Vec<(Token, u32)>> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let source = source.strip_suffix('\n').filter(|_| !dialect.keep_trailing_newline).unwrap_or(&source);
    let mut lexer = Lexer { source, position: 0, line: 0, dialect, place, tokens: Vec::new() };
    if place.is_bare() { lexer.inside(Tag::Bare) } else { lexer.outside() }?;
    Ok(lexer.tokens)
}

struct Lexer<'s> {
    source: &'s str,
    position: usize,
    line: u32,
    dialect: &'s Dialect,
    place: Place<'s>,
    tokens: Vec<(Token, u32)>,
}

impl<'s> Lexer<'s> {
    fn rest(&self) -> &'s str {
        &self.source[self.position..]
    }

    fn advance(&mut self, length: usize) {
        self.line += self.rest()[..length].bytes().filter(|byte| *byte == b'\n').count() as u32;
        self.position += length;
    }

    /// Moves on until only this is left.
    fn advance_to(&mut self, rest: &str) {
        self.advance(self.rest().len() - rest.len());
    }

    fn push(&mut self, token: Token) {
        self.tokens.push((token, self.line));
    }

    fn error(&self, problem: impl fmt::Display) -> Error {
        self.place.error(self.line, problem)
    }

    fn outside(&mut self) -> Result<()> {
        while let Some((offset, tag, opener)) = self.next_opener() {
            self.data_before(offset, tag, opener);
            match tag {
                Tag::Comment => self.comment()?,
                Tag::LineComment => self.advance(self.rest().find('\n').unwrap_or(self.rest().len())),
                Tag::Block if self.eat_raw_tag() => self.raw()?,
                _ => {
                    self.push(if tag == Tag::Print { Token::PrintStart } else { Token::BlockStart });
                    self.inside(tag)?;
                }
            }
        }
        self.push_data(self.rest());
        self.advance_to("");
        self.push(Token::End);
        Ok(())
    }

    /// The first opener, and the longest of those that start there.
    fn next_opener(&self) -> Option<(usize, Tag, &'s str)> {
        let Dialect { syntax, line_statement, line_comment, .. } = self.dialect;
        let openers = [
            (Tag::Print, Some(&syntax.variable.0)),
            (Tag::Block, Some(&syntax.block.0)),
            (Tag::Comment, Some(&syntax.comment.0)),
            (Tag::LineStatement, line_statement.as_ref()),
            (Tag::LineComment, line_comment.as_ref()),
        ];
        let openers: Vec<_> =
            openers.into_iter().filter_map(|(tag, opener)| Some((tag, opener?.as_str()))).collect();
        let rest = self.rest().as_bytes();
        (0..rest.len()).find_map(|offset| {
            let found = openers.iter().filter(|(tag, opener)| {
                rest[offset] == opener.as_bytes()[0]
                    && rest[offset..].starts_with(opener.as_bytes())
                    && (*tag != Tag::LineStatement || self.only_space_before(offset))
            });
            found.max_by_key(|(_, opener)| opener.len()).map(|(tag, opener)| (offset, *tag, *opener))
        })
    }

    /// Whether the line has nothing but white space before this offset.
    fn only_space_before(&self, offset: usize) -> bool {
        let before = trim_line_end(&self.source[..self.position + offset]);
        before.is_empty() || before.ends_with('\n')
    }

    /// Takes the text before a tag, less the white space that the tag strips, then the opener and its sign.
    fn data_before(&mut self, offset: usize, tag: Tag, opener: &str) {
        let (data, after) = (&self.rest()[..offset], &self.rest()[offset + opener.len()..]);
        let sign = after.chars().next().filter(|sign| "+-".contains(*sign));
        self.push_data(match (sign, tag) {
            (Some('-'), _) => data.trim_end_matches(is_space),
            (_, Tag::LineStatement | Tag::LineComment) => trim_line_end(data),
            (None, Tag::Block | Tag::Comment)
                if self.dialect.syntax.lstrip_blocks && self.only_space_before(offset) =>
            {
                trim_line_end(data)
            }
            _ => data,
        });
        self.advance_to(&after[usize::from(sign.is_some())..]);
    }

    fn push_data(&mut self, data: &str) {
        if !data.is_empty() {
            self.push(Token::Data(data.replace('\n', &self.dialect.syntax.newline)));
        }
    }

    /// What is left after the end of a tag and the white space that it strips, if the text starts with that end.
    fn after_closer(&self, text: &'s str, tag: Tag) -> Option<&'s str> {
        let syntax = &self.dialect.syntax;
        let closer = match tag {
            Tag::Print => &syntax.variable.1,
            Tag::Block => &syntax.block.1,
            Tag::Comment => &syntax.comment.1,
            Tag::Bare => return text.is_empty().then_some(text),
            Tag::LineStatement | Tag::LineComment => {
                let after = text.trim_start_matches(is_space);
                let last_newline = text[..text.len() - after.len()].rfind('\n');
                return if after.is_empty() {
                    Some(after)
                } else {
                    last_newline.map(|index| &text[index + 1..])
                };
            }
        };
        let signed = |sign| text.strip_prefix(sign)?.strip_prefix(closer);
        let trims = syntax.trim_blocks && tag != Tag::Print;
        signed('-')
            .map(|after| after.trim_start_matches(is_space))
            .or_else(|| signed('+').filter(|_| tag != Tag::Print))
            .or_else(|| {
                text.strip_prefix(closer)
                    .map(|after| after.strip_prefix('\n').filter(|_| trims).unwrap_or(after))
            })
    }

    fn comment(&mut self) -> Result<()> {
        let rest = self.rest();
        let after =
            rest.char_indices().find_map(|(offset, _)| self.after_closer(&rest[offset..], Tag::Comment));
        let unclosed = || {
            let error = self.error("a comment is not closed");
            error.with_hint(
                "to keep text such as `${#list}` as it is, put it between {% raw %} and {% endraw %}",
            )
        };
        self.advance_to(after.ok_or_else(unclosed)?);
        Ok(())
    }

    /// Moves past the rest of a `raw` tag, if this is one. Unlike other tags, it keeps the newline after it.
    fn eat_raw_tag(&mut self) -> bool {
        let Some(closer) = after_word(self.rest(), "raw") else { return false };
        let plain = closer.strip_prefix(&self.dialect.syntax.block.1);
        plain.or_else(|| self.after_closer(closer, Tag::Block)).map(|after| self.advance_to(after)).is_some()
    }

    fn raw(&mut self) -> Result<()> {
        let (rest, opener) = (self.rest(), self.dialect.syntax.block.0.as_str());
        let end = rest.match_indices(opener).find_map(|(offset, _)| {
            let inside = &rest[offset + opener.len()..];
            let closer = after_word(inside.strip_prefix(['+', '-']).unwrap_or(inside), "endraw")?;
            Some((offset, self.after_closer(closer, Tag::Block)?))
        });
        let (offset, after) = end.ok_or_else(|| self.error("`raw` has no `endraw`"))?;
        self.data_before(offset, Tag::Block, opener);
        self.advance_to(after);
        Ok(())
    }

    fn inside(&mut self, tag: Tag) -> Result<()> {
        let first_line = self.line;
        // The brackets that must close before the tag can.
        let mut open = Vec::new();
        loop {
            if open.is_empty()
                && let Some(after) = self.after_closer(self.rest(), tag)
            {
                self.push(if tag == Tag::Bare { Token::End } else { Token::TagEnd });
                self.advance_to(after);
                return Ok(());
            }
            match self.rest().chars().next() {
                None if open.is_empty() => return Err(self.place.error(first_line, "a tag is not closed")),
                None => return Err(self.place.error(first_line, "a bracket is not closed")),
                Some(next) if is_space(next) => self.advance_to(self.rest().trim_start_matches(is_space)),
                Some(next) => {
                    let (token, length) = self.token(next, tag)?;
                    self.balance(&token, &mut open)?;
                    self.push(token);
                    self.advance(length);
                }
            }
        }
    }

    fn balance(&self, token: &Token, open: &mut Vec<&'static str>) -> Result<()> {
        match token {
            Token::Symbol("(") => open.push(")"),
            Token::Symbol("[") => open.push("]"),
            Token::Symbol("{") => open.push("}"),
            Token::Symbol(closer @ (")" | "]" | "}")) => match open.pop() {
                Some(expected) if expected == *closer => {}
                Some(expected) => return Err(self.error(format!("expected `{expected}`, but found {token}"))),
                None => return Err(self.error(format!("{token} closes nothing"))),
            },
            _ => {}
        }
        Ok(())
    }

    fn token(&self, first: char, tag: Tag) -> Result<(Token, usize)> {
        let rest = self.rest();
        match first {
            '0'..='9' => {
                let number = literal::number(rest, self.source[..self.position].ends_with('.'));
                let (number, length) =
                    number.ok_or_else(|| self.error("an integer does not fit in 128 bits"))?;
                Ok((Token::Number(number), length))
            }
            '\'' | '"' => {
                let inside = literal::quoted(rest).ok_or_else(|| self.error("a string is not closed"))?;
                let text = inside.replace('\n', &self.dialect.syntax.newline);
                // YAML has already read the escapes of a playbook's `{{ }}`, so Ansible leaves what remains.
                let verbatim = tag == Tag::Print && *self.place.reading == Reading::Inline;
                let text = if verbatim { Some(text) } else { literal::unescape(&text) };
                let broken =
                    || self.error("a string has a broken escape").with_hint(r"`\\` gives one backslash");
                Ok((Token::Str(text.ok_or_else(broken)?), inside.len() + 2))
            }
            _ if first.is_alphabetic() || first == '_' => {
                let length =
                    rest.find(|next: char| !next.is_alphanumeric() && next != '_').unwrap_or(rest.len());
                Ok((Token::Name(rest[..length].to_owned()), length))
            }
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
                None => Err(self.error(format!("unexpected character {first:?}"))),
            },
        }
    }
}

/// Strips white space from the end, but stays on the line.
fn trim_line_end(text: &str) -> &str {
    text.trim_end_matches(|character| character != '\n' && is_space(character))
}

/// What follows the word and the white space round it.
fn after_word<'t>(text: &'t str, word: &str) -> Option<&'t str> {
    Some(text.trim_start_matches(is_space).strip_prefix(word)?.trim_start_matches(is_space))
}
