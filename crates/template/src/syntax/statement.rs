//! Statements: text, `{{ }}` and every `{% %}` tag.

use std::sync::Arc;

use super::ast::{Argument, Block, Branch, Expr, For, Imports, Kind, Macro, Statement, Step, Target};
use super::expression::{chain, keyword_value};
use super::lexer::Token;
use super::parser::Parser;
use crate::{Origin, Result, Text};

type Parameters = Vec<(Text, Option<Expr>)>;

impl Parser<'_> {
    /// Parses up to a tag with one of these names, and moves past that name. With none, parses to the end.
    pub fn statements(&mut self, enders: &[&'static str]) -> Result<(Vec<Statement>, &'static str)> {
        let mut body = Vec::new();
        loop {
            let (token, origin) = (self.peek().clone(), self.origin());
            self.advance();
            let kind = match token {
                Token::Data(data) => {
                    body.push(Statement {
                        kind: Kind::Print(Expr::Constant(self.literal(data).into())),
                        origin,
                    });
                    continue;
                }
                Token::PrintStart => Kind::Print(self.items(Parser::expression)?),
                Token::BlockStart => match enders.iter().find(|ender| self.eat(ender)) {
                    Some(ender) => return Ok((body, ender)),
                    None => self.nested(|parser| parser.tag(enders, &origin))?,
                },
                _ => return Ok((body, "")),
            };
            self.expect_token(&Token::TagEnd)?;
            body.push(Statement { kind, origin });
        }
    }

    /// Parses the end of the current tag, then the statements up to one of the enders.
    fn body(&mut self, enders: &[&'static str]) -> Result<(Vec<Statement>, &'static str)> {
        let start = self.origin();
        self.eat(":");
        self.expect_token(&Token::TagEnd)?;
        match (self.statements(enders)?, enders.last()) {
            ((_, ""), Some(ender)) => Err(self.error(format!("a block has no `{ender}`")).moved_to(start)),
            (parsed, _) => Ok(parsed),
        }
    }

    /// A body that gives a value of its own, which `break` cannot leave.
    fn closed_body(&mut self, ender: &'static str) -> Result<Vec<Statement>> {
        let in_loop = std::mem::take(&mut self.in_loop);
        let (body, _) = self.body(&[ender])?;
        self.in_loop = in_loop;
        Ok(body)
    }

    fn tag(&mut self, enders: &[&str], origin: &Option<Origin>) -> Result<Kind> {
        let name = self.name()?;
        match name.as_str() {
            "if" => self.branches(origin.clone()),
            "for" => self.for_loop(),
            "set" => self.set(),
            "with" => self.with(),
            "macro" => self.definition(),
            "call" => self.call_block(),
            "filter" => {
                self.filter().and_then(|first| self.capture(vec![first], "endfilter")).map(Kind::Print)
            }
            "block" => self.block(),
            "include" => self.include(),
            "import" | "from" => self.import(&*name == "import"),
            "extends" => {
                self.extends = true;
                self.expression().map(Kind::Extends)
            }
            // Ansible never escapes, whatever the tag says.
            "autoescape" => {
                self.expression().and_then(|_| Ok(Kind::With(Vec::new(), self.body(&["endautoescape"])?.0)))
            }
            "print" => self.expression().map(Kind::Print),
            "do" => self.items(Parser::expression).map(Kind::Do),
            "break" if self.in_loop => Ok(Kind::Break),
            "continue" if self.in_loop => Ok(Kind::Continue),
            _ => {
                let error = self.error(format!("unexpected tag `{name}`"));
                Err(match enders.last() {
                    Some(ender) => error.with_hint(format!("the innermost open block ends with `{ender}`")),
                    None => error,
                })
            }
        }
    }

    fn branches(&mut self, mut origin: Option<Origin>) -> Result<Kind> {
        let mut branches = Vec::new();
        loop {
            let condition = self.items(Parser::disjunction)?;
            let (body, ender) = self.body(&["elif", "else", "endif"])?;
            branches.push(Branch { condition, body, origin });
            match ender {
                "elif" => origin = self.origin(),
                "else" => return Ok(Kind::If { branches, otherwise: self.body(&["endif"])?.0 }),
                _ => return Ok(Kind::If { branches, otherwise: Vec::new() }),
            }
        }
    }

    fn for_loop(&mut self) -> Result<Kind> {
        if self.sees("loop") {
            return Err(self.error("`loop` cannot be the name of a loop's variable"));
        }
        let target = self.targets()?;
        self.expect("in")?;
        let items = self.value_for(&target, |parser| parser.items(Parser::disjunction))?;
        let condition = if self.eat("if") { Some(self.expression()?) } else { None };
        let recursive = self.eat("recursive");
        let (first_read, known_blocks) = (self.read.len(), self.blocks.len());
        let in_loop = std::mem::replace(&mut self.in_loop, true);
        let (body, ender) = self.body(&["else", "endfor"])?;
        self.in_loop = in_loop;
        let reads_loop = self.has_read("loop", first_read) || self.blocks.len() > known_blocks;
        let otherwise = if ender == "else" { self.body(&["endfor"])?.0 } else { Vec::new() };
        Ok(Kind::For(For { target, items, condition, recursive, reads_loop, body, otherwise }.into()))
    }

    fn targets(&mut self) -> Result<Target> {
        let mut targets = vec![self.target()?];
        if !self.sees(",") {
            return Ok(targets.remove(0));
        }
        while self.eat(",") && !["in", "=", ")"].iter().any(|next| self.sees(next)) {
            targets.push(self.target()?);
        }
        Ok(Target::Unpack(targets))
    }

    fn target(&mut self) -> Result<Target> {
        if self.eat("(") {
            let inner = self.nested(Parser::targets)?;
            return self.expect(")").map(|()| inner);
        }
        match self.name()? {
            name if keyword_value(&name).is_some() => Err(self.error(format!("`{name}` cannot be assigned"))),
            name if self.eat(".") => Ok(Target::Attribute(name, self.name()?)),
            name => Ok(Target::Name(name)),
        }
    }

    /// Parses the value of an assignment, and notes which names flow into the target.
    fn value_for(&mut self, target: &Target, value: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let first_read = self.read.len();
        let value = value(self)?;
        let mut targets = vec![target];
        while let Some(target) = targets.pop() {
            match target {
                Target::Name(name) | Target::Attribute(name, _) => {
                    self.assigned.push((name.clone(), first_read..self.read.len()));
                }
                Target::Unpack(inner) => targets.extend(inner),
            }
        }
        Ok(value)
    }

    fn set(&mut self) -> Result<Kind> {
        let target = self.targets()?;
        let value = self.value_for(&target, |parser| match parser.eat("=") {
            true => parser.items(Parser::expression),
            false => parser.capture(Vec::new(), "endset"),
        })?;
        Ok(Kind::Set(target, value))
    }

    fn capture(&mut self, mut filters: Vec<Step>, ender: &'static str) -> Result<Expr> {
        while self.eat("|") {
            filters.push(self.filter()?);
        }
        Ok(chain(Expr::Capture(self.closed_body(ender)?), filters))
    }

    fn with(&mut self) -> Result<Kind> {
        let mut assignments = Vec::new();
        while *self.peek() != Token::TagEnd && (assignments.is_empty() || self.eat(",")) {
            let target = self.targets()?;
            self.expect("=")?;
            let value = self.value_for(&target, Parser::expression)?;
            assignments.push((target, value));
        }
        Ok(Kind::With(assignments, self.body(&["endwith"])?.0))
    }

    fn definition(&mut self) -> Result<Kind> {
        let name = self.name()?;
        self.expect("(")?;
        let parameters = self.parameters()?;
        self.assigned.push((name.clone(), 0..0));
        Ok(Kind::Set(Target::Name(name.clone()), self.macro_body(name, parameters, "endmacro")?))
    }

    fn parameters(&mut self) -> Result<Parameters> {
        let mut after_default = false;
        self.separated(")", |parser| {
            let name = parser.name()?;
            parser.assigned.push((name.clone(), 0..0));
            let default = if parser.eat("=") { Some(parser.expression()?) } else { None };
            if std::mem::replace(&mut after_default, default.is_some()) && default.is_none() {
                return Err(
                    parser.error(format!("`{name}` has no default, but follows a parameter that has"))
                );
            }
            Ok((name, default))
        })
    }

    fn macro_body(&mut self, name: Text, parameters: Parameters, ender: &'static str) -> Result<Expr> {
        let first_read = self.read.len();
        let body = self.closed_body(ender)?;
        let [reads_varargs, reads_kwargs, reads_caller] = ["varargs", "kwargs", "caller"].map(|special| {
            self.has_read(special, first_read) && parameters.iter().all(|(name, _)| name.as_str() != special)
        });
        Ok(Expr::Macro(Macro { name, parameters, reads_varargs, reads_kwargs, reads_caller, body }.into()))
    }

    /// A `call` block is a call that gets its body as the macro `caller`.
    fn call_block(&mut self) -> Result<Kind> {
        let parameters = if self.eat("(") { self.parameters()? } else { Vec::new() };
        let mut call = self.suffixed()?;
        let Expr::Chain(_, steps) = &mut call else { return Err(self.expected("a call")) };
        let Some(Step::Call(arguments) | Step::Method(_, arguments)) = steps.last_mut() else {
            return Err(self.expected("a call"));
        };
        arguments.push(Argument::Keyword(
            "caller".into(),
            self.macro_body("caller".into(), parameters, "endcall")?,
        ));
        Ok(Kind::Print(call))
    }

    fn block(&mut self) -> Result<Kind> {
        let name = self.name()?;
        let (scoped, required) = (self.eat("scoped"), self.eat("required"));
        let body = self.closed_body("endblock")?;
        self.eat(&name);
        if self.blocks.iter().any(|block| block.name == name) {
            return Err(self.error(format!("the block `{name}` is defined twice")));
        }
        let block = Arc::new(Block { name, scoped, required, body });
        self.blocks.push(block.clone());
        Ok(Kind::Block(block))
    }

    fn include(&mut self) -> Result<Kind> {
        let name = self.expression()?;
        let ignore_missing = self.eat_all(&["ignore", "missing"]);
        Ok(Kind::Include { name, ignore_missing, with_context: self.context().unwrap_or(true) })
    }

    fn import(&mut self, whole: bool) -> Result<Kind> {
        let name = self.expression()?;
        self.expect(if whole { "as" } else { "import" })?;
        let imports =
            if whole { Imports::Whole(self.name()?) } else { Imports::Names(self.imported_names()?) };
        Ok(Kind::Import { name, imports, with_context: self.context().unwrap_or(false) })
    }

    fn imported_names(&mut self) -> Result<Vec<(Text, Text)>> {
        let mut names = Vec::new();
        while names.is_empty() || (self.eat(",") && !self.sees_at(1, "context")) {
            let name = self.name()?;
            if name.starts_with('_') {
                return Err(
                    self.error(format!("`{name}` starts with an underscore, so it cannot be imported"))
                );
            }
            let alias = if self.eat("as") { self.name()? } else { name.clone() };
            names.push((name, alias));
        }
        Ok(names)
    }

    fn context(&mut self) -> Option<bool> {
        ["with", "without"]
            .into_iter()
            .find(|word| self.eat_all(&[word, "context"]))
            .map(|word| word == "with")
    }
}
