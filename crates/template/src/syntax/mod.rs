//! Jinja2's grammar, with the changes that Ansible makes to it.

pub mod ast;
mod dialect;
mod expression;
mod lexer;
mod literal;
mod parser;
mod statement;

use std::sync::Arc;

pub use dialect::{Dialect, HEADER};

use crate::{Error, ErrorKind, Origin, Result, Syntax, Text};
use ast::Template;

/// How a text is to be read.
#[derive(Clone, PartialEq)]
pub enum Reading {
    /// A string in a playbook or a variable.
    Inline,
    /// A bare expression.
    Expression,
    /// A bare expression whose string literals may hold templates.
    Condition,
    File(Box<Syntax>),
    /// A file that another pulls in. Its own header means nothing.
    Included(Arc<Dialect>),
}

pub struct Parsed {
    pub reading: Reading,
    pub dialect: Arc<Dialect>,
    pub template: Template,
}

/// Parses the text, or gives what it kept from the last time.
pub fn parse(source: &Text, reading: Reading) -> Result<Arc<Parsed>> {
    if let Some(parsed) = source.parsed().get().filter(|parsed| parsed.reading == reading) {
        return Ok(parsed.clone());
    }
    let parsed = Arc::new(parse_afresh(source, reading).map_err(|error| {
        // The message may quote any token.
        let hidden =
            || Error::new(ErrorKind::Syntax, "a secret value is not a valid template").at(error.origin());
        if source.is_secret() { hidden() } else { error.clone() }.at(source.origin())
    })?);
    source.parsed().get_or_init(|| parsed.clone());
    Ok(parsed)
}

fn parse_afresh(source: &Text, reading: Reading) -> Result<Parsed> {
    let (dialect, body) = match &reading {
        Reading::Inline => Dialect::with_header(Syntax::default(), source)?,
        Reading::File(syntax) => Dialect::with_header(Syntax::clone(syntax), source)?,
        Reading::Included(dialect) => (dialect.clone(), source.as_str()),
        Reading::Expression | Reading::Condition => (Dialect::usual(), source.as_str()),
    };
    let place = Place { source, reading: &reading, header_lines: u32::from(body.len() < source.len()) };
    let tokens = lexer::tokenize(body, &dialect, place)?;
    let template = parser::Parser::new(tokens, place).template()?;
    Ok(Parsed { reading, dialect, template })
}

/// Turns a line of the text that is being parsed into a place in a file.
#[derive(Clone, Copy)]
struct Place<'s> {
    source: &'s Text,
    reading: &'s Reading,
    header_lines: u32,
}

impl Place<'_> {
    fn is_bare(&self) -> bool {
        matches!(self.reading, Reading::Expression | Reading::Condition)
    }

    /// Lines count from 0. Those of a YAML string need not be those of its file, so they have no place.
    fn origin(&self, line: u32) -> Option<Origin> {
        let is_file = matches!(self.reading, Reading::File(_) | Reading::Included(_));
        let start = self.source.origin().filter(|_| is_file)?;
        Some(Origin { file: start.file.clone(), line: start.line + self.header_lines + line, column: 1 })
    }

    fn error(&self, line: u32, problem: impl std::fmt::Display) -> Error {
        let what = if self.is_bare() { "expression" } else { "template" };
        Error::new(ErrorKind::Syntax, format!("syntax error in {what}: {problem}")).at(&self.origin(line))
    }
}
