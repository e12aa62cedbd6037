//! One match, and the replacement templates that are filled from it.

use std::ops::Range;

use super::translate::{Numbered, control_character, read_numbered};
use super::{Regex, RegexError, Result};

/// How many bytes longer replacing can make a text.
const MOST_GROWTH: usize = 256 << 20;

pub struct Match<'a> {
    regex: &'a Regex,
    captures: fancy_regex::Captures<'a, str>,
}

impl<'a> Match<'a> {
    pub(super) fn new(regex: &'a Regex, captures: fancy_regex::Captures<'a, str>) -> Match<'a> {
        Match { regex, captures }
    }

    /// The whole match.
    pub fn as_str(&self) -> &'a str {
        self.group(0).unwrap_or_default()
    }

    /// Where the whole match is, in bytes.
    pub fn span(&self) -> Range<usize> {
        self.group_span(0).unwrap_or_default()
    }

    pub fn group_span(&self, index: usize) -> Option<Range<usize>> {
        self.captures.get(index).map(|group| group.range())
    }

    /// `None` if there is no such group or it took no part in the match.
    pub fn group(&self, index: usize) -> Option<&'a str> {
        self.captures.get(index).map(|group| group.as_str())
    }

    pub fn named(&self, name: &str) -> Option<&'a str> {
        self.group(self.regex.group_index(name)?)
    }

    /// Every group from the first on.
    pub fn groups(&self) -> impl Iterator<Item = Option<&'a str>> {
        (1..=self.regex.group_count()).map(|index| self.group(index))
    }

    /// Fills in `\1`, `\g<name>` and escapes such as `\n`.
    pub fn expand(&self, template: &str) -> Result<String> {
        let mut expanded = String::new();
        Replacement::parse(template, self.regex)?.write(self, &mut expanded)?;
        Ok(expanded)
    }
}

enum Piece<'t> {
    Text(&'t str),
    Character(char),
    Group(usize),
}

pub(super) struct Replacement<'t>(Vec<Piece<'t>>);

impl<'t> Replacement<'t> {
    pub(super) fn parse(template: &'t str, regex: &Regex) -> Result<Replacement<'t>> {
        let mut pieces = Vec::new();
        let mut rest = template;
        while let Some((text, escaped)) = rest.split_once('\\') {
            rest = escaped;
            let piece = read_escape(&mut rest, regex).map_err(|cause| {
                let position = template[..template.len() - escaped.len()].chars().count() - 1;
                RegexError::Replacement(format!("{cause} at position {position}"))
            })?;
            pieces.extend([Piece::Text(text), piece]);
        }
        pieces.push(Piece::Text(rest));
        Ok(Replacement(pieces))
    }

    pub(super) fn write(&self, found: &Match, out: &mut String) -> Result<()> {
        let limit = found.captures.input_as_bytes().len().saturating_add(MOST_GROWTH);
        for piece in &self.0 {
            if out.len() > limit {
                return Err(RegexError::Replacement(format!("it adds more than {} MiB", MOST_GROWTH >> 20)));
            }
            match *piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Character(c) => out.push(c),
                Piece::Group(index) => out.push_str(found.group(index).unwrap_or_default()),
            }
        }
        Ok(())
    }
}

/// Reads what follows a backslash.
fn read_escape(rest: &mut &str, regex: &Regex) -> std::result::Result<Piece<'static>, &'static str> {
    let index = match rest.chars().next().ok_or("a backslash with nothing after it")? {
        '0'..='9' => match read_numbered(rest)? {
            Numbered::Character(c) => return Ok(Piece::Character(c)),
            Numbered::Group(index) => Some(index),
        },
        'g' => {
            let bracketed = rest.strip_prefix("g<").and_then(|rest| rest.split_once('>'));
            let name;
            (name, *rest) = bracketed.ok_or(r"`\g` without `<group>`")?;
            name.parse().ok().or_else(|| regex.group_index(name))
        }
        c if c == '\\' || c.is_ascii_alphabetic() => {
            *rest = &rest[1..];
            return control_character(c).map(Piece::Character).ok_or("an unknown escape");
        }
        _ => return Ok(Piece::Character('\\')),
    };
    index.filter(|&index| index <= regex.group_count()).map(Piece::Group).ok_or("an unknown group")
}
