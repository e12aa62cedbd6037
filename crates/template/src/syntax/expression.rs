//! Expressions, from the loosest operator to the tightest.

use super::Reading;
use super::ast::{Argument, Comparison, Expr, Operator, Step, Unary};
use super::lexer::Token;
use super::parser::Parser;
use crate::methods::changes_receiver;
use crate::templar::{NamedFilter, NamedTest};
use crate::{Result, Text, Value};

const COMPARISONS: &[(&[&str], Comparison)] = &[
    (&["=="], Comparison::Equal),
    (&["!="], Comparison::NotEqual),
    (&["<"], Comparison::Less),
    (&["<="], Comparison::LessOrEqual),
    (&[">"], Comparison::Greater),
    (&[">="], Comparison::GreaterOrEqual),
    (&["in"], Comparison::In),
    (&["not", "in"], Comparison::NotIn),
];
const SUMS: &[(&[&str], Operator)] = &[(&["+"], Operator::Add), (&["-"], Operator::Subtract)];
const PRODUCTS: &[(&[&str], Operator)] = &[
    (&["*"], Operator::Multiply),
    (&["/"], Operator::Divide),
    (&["//"], Operator::FloorDivide),
    (&["%"], Operator::Remainder),
];
const POWERS: &[(&[&str], Operator)] = &[(&["**"], Operator::Power)];

type Rule<'s> = fn(&mut Parser<'s>) -> Result<Expr>;
type Run<O> = fn(Box<Expr>, Vec<(O, Expr)>) -> Expr;

/// The value of a name that is a literal.
pub fn keyword_value(name: &str) -> Option<Value> {
    match name {
        "true" | "True" => Some(true.into()),
        "false" | "False" => Some(false.into()),
        "none" | "None" => Some(Value::None),
        _ => None,
    }
}

pub fn chain(base: Expr, steps: Vec<Step>) -> Expr {
    if steps.is_empty() { base } else { Expr::Chain(base.into(), steps) }
}

impl<'s> Parser<'s> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let value = parser.disjunction()?;
            parser.conditional(value)
        })
    }

    fn conditional(&mut self, then: Expr) -> Result<Expr> {
        if !self.eat("if") {
            return Ok(then);
        }
        let condition = self.disjunction()?.into();
        let otherwise = if self.eat("else") { Some(self.expression()?.into()) } else { None };
        self.nested(|parser| parser.conditional(Expr::If { condition, then: then.into(), otherwise }))
    }

    /// One item, or a tuple if commas part them.
    pub fn items(&mut self, item: Rule<'s>) -> Result<Expr> {
        let mut items = vec![item(self)?];
        if !self.sees(",") {
            return Ok(items.remove(0));
        }
        while self.eat(",") && *self.peek() != Token::TagEnd && !self.sees(")") {
            items.push(item(self)?);
        }
        Ok(Expr::Tuple(items))
    }

    /// An expression with no `if` at its top, for where an `if` means something else.
    pub fn disjunction(&mut self) -> Result<Expr> {
        self.joined("or", Expr::Or, |parser| parser.joined("and", Expr::And, Parser::negation))
    }

    fn joined(&mut self, word: &str, join: fn(Vec<Expr>) -> Expr, operand: Rule<'s>) -> Result<Expr> {
        let mut operands = vec![operand(self)?];
        while self.eat(word) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { join(operands) })
    }

    fn run<O: Copy>(&mut self, operators: &[(&[&str], O)], join: Run<O>, operand: Rule<'s>) -> Result<Expr> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some((_, operator)) = operators.iter().find(|(spelling, _)| self.eat_all(spelling)) {
            rest.push((*operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { join(first.into(), rest) })
    }

    fn negation(&mut self) -> Result<Expr> {
        if self.eat("not") {
            return Ok(Expr::Unary(Unary::Not, self.nested(Parser::negation)?.into()));
        }
        self.run(COMPARISONS, Expr::Compare, Parser::sum)
    }

    fn sum(&mut self) -> Result<Expr> {
        self.run(SUMS, Expr::Arithmetic, |parser| parser.joined("~", Expr::Concat, Parser::product))
    }

    fn product(&mut self) -> Result<Expr> {
        self.run(PRODUCTS, Expr::Arithmetic, |parser| parser.run(POWERS, Expr::Arithmetic, Parser::filtered))
    }

    fn filtered(&mut self) -> Result<Expr> {
        let base = self.signed()?;
        let mut steps = Vec::new();
        loop {
            if self.eat("|") {
                steps.push(self.filter()?);
            } else if self.eat("is") {
                let negated = self.eat("not");
                steps.push(self.test()?);
                steps.extend(negated.then_some(Step::Not));
            } else if self.eat("(") {
                steps.push(Step::Call(self.arguments()?));
            } else {
                return Ok(chain(base, steps));
            }
        }
    }

    pub fn filter(&mut self) -> Result<Step> {
        let filter = NamedFilter::new(self.dotted_name()?);
        Ok(Step::Filter(filter, if self.eat("(") { self.arguments()? } else { Vec::new() }))
    }

    fn test(&mut self) -> Result<Step> {
        let test = NamedTest::new(self.dotted_name()?);
        let has_bare_argument = match self.peek() {
            Token::Name(word) => !["else", "or", "and"].contains(&word.as_str()),
            next => matches!(next, Token::Str(_) | Token::Number(_) | Token::Symbol("[" | "{")),
        };
        let arguments = match self.eat("(") {
            true => self.arguments()?,
            false if has_bare_argument => vec![Argument::Positional(self.suffixed()?)],
            false => Vec::new(),
        };
        Ok(Step::Test(test, arguments))
    }

    fn dotted_name(&mut self) -> Result<Text> {
        let mut name = self.name()?.to_string();
        while self.eat(".") {
            name.extend([".", &self.name()?]);
        }
        Ok(name.into())
    }

    fn signed(&mut self) -> Result<Expr> {
        match [("-", Unary::Minus), ("+", Unary::Plus)].into_iter().find(|(sign, _)| self.eat(sign)) {
            Some((_, operator)) => Ok(Expr::Unary(operator, self.nested(Parser::signed)?.into())),
            None => self.suffixed(),
        }
    }

    pub fn suffixed(&mut self) -> Result<Expr> {
        let first_read = self.read.len();
        let base = self.primary()?;
        let receiver = first_read..self.read.len();
        let is_lookup =
            matches!(&base, Expr::Name(name) if ["lookup", "query", "q"].contains(&name.as_str()));
        let mut steps = Vec::new();
        loop {
            if self.eat(".") {
                if matches!(self.peek(), Token::Name(name) if changes_receiver(name)) {
                    self.mutated.push(receiver.clone());
                }
                steps.push(self.attribute()?);
            } else if self.eat("[") {
                steps.push(self.subscript()?);
            } else if self.eat("(") {
                let mut arguments = self.arguments()?;
                for argument in arguments.iter_mut().filter(|_| is_lookup) {
                    if let Argument::Positional(term) = argument {
                        self.embed(term);
                    }
                }
                steps.push(Step::Call(arguments));
            } else {
                return Ok(chain(base, steps));
            }
        }
    }

    fn attribute(&mut self) -> Result<Step> {
        if let Token::Number(index) = self.peek().clone() {
            self.advance();
            return Ok(Step::Item(Expr::Constant(index)));
        }
        let name = self.name()?.into();
        Ok(if self.eat("(") { Step::Method(name, self.arguments()?) } else { Step::Attribute(name) })
    }

    fn subscript(&mut self) -> Result<Step> {
        let bound = |parser: &mut Self| match parser.sees(":") || parser.sees("]") {
            true => Ok(Expr::Constant(Value::None)),
            false => parser.expression(),
        };
        let start = if self.sees(":") { bound(self)? } else { self.items(Parser::expression)? };
        let step = if self.eat(":") {
            let stop = bound(self)?;
            let stride = if self.eat(":") { bound(self)? } else { Expr::Constant(Value::None) };
            Step::Slice([start, stop, stride].into())
        } else {
            Step::Item(start)
        };
        self.expect("]").map(|()| step)
    }

    /// What follows the `(` of a call.
    fn arguments(&mut self) -> Result<Vec<Argument>> {
        let mut keywords = Vec::new();
        self.separated(")", |parser| {
            if parser.eat("*") {
                parser.expression().map(Argument::Spread)
            } else if parser.eat("**") {
                parser.expression().map(Argument::SpreadKeywords)
            } else if parser.sees_at(1, "=") {
                let name = parser.name()?;
                if keywords.contains(&name) {
                    return Err(parser.error(format_args!("keyword argument repeated: {name}")));
                }
                keywords.push(name.clone());
                parser.advance();
                Ok(Argument::Keyword(name, parser.expression()?))
            } else if !keywords.is_empty() {
                Err(parser.error("an argument with no name follows one with a name"))
            } else {
                parser.expression().map(Argument::Positional)
            }
        })
    }

    fn primary(&mut self) -> Result<Expr> {
        match self.peek().clone() {
            Token::Name(_) => {
                let name = self.name()?;
                self.read.push(name.clone());
                Ok(keyword_value(&name).map_or(Expr::Name(name), Expr::Constant))
            }
            Token::Number(number) => {
                self.advance();
                Ok(Expr::Constant(number))
            }
            Token::Str(_) => Ok(self.string()),
            _ if self.eat_all(&["(", ")"]) => Ok(Expr::Tuple(Vec::new())),
            _ if self.eat("(") => {
                self.items(Parser::expression).and_then(|inner| self.expect(")").map(|()| inner))
            }
            _ if self.eat("[") => self.separated("]", Parser::expression).map(Expr::List),
            _ if self.eat("{") => self.separated("}", Parser::entry).map(Expr::Dict),
            _ => Err(self.expected("a value")),
        }
    }

    fn entry(&mut self) -> Result<(Expr, Expr)> {
        let key = self.expression()?;
        self.expect(":")?;
        Ok((key, self.expression()?))
    }

    /// Literals that touch are one string.
    fn string(&mut self) -> Expr {
        let mut text = String::new();
        while let Token::Str(piece) = self.peek() {
            text += piece;
            self.advance();
        }
        let mut string = Expr::Constant(self.literal(text).into());
        if *self.place.reading == Reading::Condition {
            self.embed(&mut string);
        }
        string
    }

    /// Lets the string literals that an expression gives unchanged be rendered.
    fn embed(&self, expr: &mut Expr) {
        match expr {
            Expr::Constant(Value::Str(text)) => {
                let trusted = self.place.source.derive(text.as_str());
                if trusted.is_template() {
                    *expr = Expr::Embedded(trusted.into());
                }
            }
            Expr::List(items) | Expr::Tuple(items) => items.iter_mut().for_each(|item| self.embed(item)),
            Expr::Dict(entries) => entries.iter_mut().for_each(|(_, value)| self.embed(value)),
            Expr::If { then, otherwise, .. } => {
                otherwise.iter_mut().chain([then]).for_each(|side| self.embed(side))
            }
            _ => {}
        }
    }
}
