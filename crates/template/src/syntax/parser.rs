//! The parser's state: its place among the tokens, and what it learns about names on the way.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::Place;
use super::ast::{Block, Kind, Statement, Template};
use super::lexer::Token;
use crate::limits::MAX_NESTING;
use crate::text::Marks;
use crate::{Error, Origin, Result, Text};

pub struct Parser<'s> {
    /// Ends with `Token::End`.
    tokens: Vec<(Token, u32)>,
    position: usize,
    nesting: usize,
    pub place: Place<'s>,
    /// Whether `break` has a loop to leave.
    pub in_loop: bool,
    pub blocks: Vec<Arc<Block>>,
    pub extends: bool,
    /// Every name that is read, in order. A range of it says what a part of the template reads.
    pub read: Vec<Text>,
    /// Each name that is assigned, with the names that its value is made from.
    pub assigned: Vec<(Text, Range<usize>)>,
    /// For each method that changes its receiver, the names that the receiver is made from.
    pub mutated: Vec<Range<usize>>,
}

impl<'s> Parser<'s> {
    pub fn new(tokens: Vec<(Token, u32)>, place: Place<'s>) -> Parser<'s> {
        Parser {
            tokens,
            position: 0,
            nesting: 0,
            place,
            in_loop: false,
            blocks: Vec::new(),
            extends: false,
            read: Vec::new(),
            assigned: Vec::new(),
            mutated: Vec::new(),
        }
    }

    pub fn template(mut self) -> Result<Template> {
        let body = if self.place.is_bare() { self.bare_expression()? } else { self.statements(&[])?.0 };
        Ok(Template {
            body,
            extends: self.extends,
            mutates: !self.mutated.is_empty(),
            mutated_names: self.mutated_names(),
            assigned_names: self.assigned.into_iter().map(|(name, _)| name).collect(),
            blocks: self.blocks,
        })
    }

    fn bare_expression(&mut self) -> Result<Vec<Statement>> {
        let kind = Kind::Print(self.expression()?);
        self.expect_token(&Token::End)?;
        Ok(vec![Statement { kind, origin: None }])
    }

    /// Follows assignments backwards from the receivers of changing methods.
    fn mutated_names(&self) -> Vec<Text> {
        let mut names: HashSet<_> =
            self.mutated.iter().flat_map(|sources| &self.read[sources.clone()]).collect();
        for (name, sources) in self.assigned.iter().rev() {
            if names.contains(name) {
                names.extend(&self.read[sources.clone()]);
            }
        }
        names.into_iter().cloned().collect()
    }

    pub fn has_read(&self, name: &str, since: usize) -> bool {
        self.read[since..].iter().any(|read| read.as_str() == name)
    }

    pub fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    pub fn peek_at(&self, distance: usize) -> &Token {
        self.tokens.get(self.position + distance).map_or(&Token::End, |(token, _)| token)
    }

    pub fn advance(&mut self) {
        self.position += 1;
    }

    /// Whether the token at this distance is the given symbol or word.
    pub fn sees_at(&self, distance: usize, wanted: &str) -> bool {
        match self.peek_at(distance) {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Name(name) => name == wanted,
            _ => false,
        }
    }

    pub fn sees(&self, wanted: &str) -> bool {
        self.sees_at(0, wanted)
    }

    pub fn eat(&mut self, wanted: &str) -> bool {
        self.eat_all(&[wanted])
    }

    /// Moves past these symbols or words if they are all next.
    pub fn eat_all(&mut self, wanted: &[&str]) -> bool {
        let found = wanted.iter().enumerate().all(|(distance, wanted)| self.sees_at(distance, wanted));
        self.position += if found { wanted.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted) { Ok(()) } else { Err(self.expected(format!("`{wanted}`"))) }
    }

    pub fn expect_token(&mut self, wanted: &Token) -> Result<()> {
        if self.peek() != wanted {
            return Err(self.expected(wanted));
        }
        self.advance();
        Ok(())
    }

    pub fn name(&mut self) -> Result<Text> {
        let Token::Name(name) = self.peek() else { return Err(self.expected("a name")) };
        let name = name.as_str().into();
        self.advance();
        Ok(name)
    }

    /// Items parted by commas, up to and including the closing symbol. A last comma is allowed.
    pub fn separated<T>(
        &mut self,
        closer: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.sees(closer) && !self.eat(",") {
                return Err(self.expected(format!("`,` or `{closer}`")));
            }
        }
        Ok(items)
    }

    /// Parses something that sits one level deeper.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format!("blocks and brackets are nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// A piece of the source as data, which is secret if the source is.
    pub fn literal(&self, text: String) -> Text {
        Text::marked(text, Marks { secret: self.place.source.is_secret(), ..Marks::default() })
    }

    fn line(&self) -> u32 {
        self.tokens.get(self.position).or(self.tokens.last()).map_or(0, |(_, line)| *line)
    }

    pub fn origin(&self) -> Option<Origin> {
        self.place.origin(self.line())
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        self.place.error(self.line(), problem)
    }

    pub fn expected(&self, wanted: impl std::fmt::Display) -> Error {
        let error = self.error(format!("expected {wanted}, but found {}", self.peek()));
        let doubled = |pair: &[(Token, u32)]| pair.iter().all(|(token, _)| *token == Token::Symbol("{"));
        let so_far = self.tokens.get(..self.position + 2).unwrap_or(&self.tokens);
        match self.peek() {
            _ if so_far.windows(2).any(doubled) => {
                error.with_hint("inside an expression, a variable needs no `{{ }}`")
            }
            Token::Symbol("=") => error.with_hint("`==` compares two values"),
            _ => error,
        }
    }
}
