//! Reads a condition. Variables are filled in and patterns compiled here, once.

use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Error, Result, Value};

use super::lexer::{Token, is_word_character, tokens};
use super::{Comparison, Expr, Junction, MAX_NESTING, Operand, Operator, Path, Pattern, Step, Test, eval};
use crate::Variables;

const COMPARISONS: [(&str, Comparison); 10] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
    ("in", Comparison::In),
    ("not in", Comparison::NotIn),
    ("contains", Comparison::Contains),
    ("not contains", Comparison::NotContains),
];
const PATTERN_TESTS: [&str; 3] = ["match", "search", "regex"];

/// What a condition may refer to.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub variables: &'a Variables,
    /// The names of the events that its rule brings together.
    pub events: &'a [String],
    /// Its own position among them.
    pub own: usize,
}

/// Takes `events.NAME <<` off the front.
pub fn split_name(source: &str) -> (Option<&str>, &str) {
    let named = source.split_once("<<").and_then(|(target, rest)| {
        let (root, name) = target.trim().split_once('.')?;
        let is_name = !name.is_empty() && name.chars().all(is_word_character);
        match root {
            "events" | "facts" if is_name => Some((Some(name), rest)),
            "event" | "fact" if is_name => Some((None, rest)),
            _ => None,
        }
    });
    named.unwrap_or((None, source))
}

pub fn parse(source: &str, names: Names) -> Result<Expr> {
    let mut parser = Parser { tokens: tokens(source)?, next: 0, depth: 0, names };
    let expr = parser.chain()?;
    if parser.peek().is_some() { Err(parser.expected("`and` or `or`")) } else { Ok(expr) }
}

/// An attribute such as `event.meta.hosts`.
pub fn parse_path(source: &str, variables: &Variables) -> Result<Vec<Step>> {
    match parse(source, Names { variables, events: &[], own: 0 })? {
        Expr::Flag(Operand::Path(path)) => Ok(path.steps),
        _ => Err(Error::invalid(format!("`{source}` is not an attribute of the event"))),
    }
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, &'a str)>,
    next: usize,
    depth: usize,
    names: Names<'a>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<Token<'a>> {
        self.tokens.get(self.next).map(|(token, _)| token.clone())
    }

    /// Takes these words or symbols if they come next.
    fn eat(&mut self, words: &str) -> bool {
        let mut coming = self.tokens[self.next..].iter();
        let found =
            words.split(' ').all(|word| coming.next().is_some_and(|(it, _)| *it == Token::Bare(word)));
        self.next += if found { words.split(' ').count() } else { 0 };
        found
    }

    fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(words, _)| self.eat(words)).map(|(_, meaning)| *meaning)
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// Takes the next token if `read` makes something of it.
    fn take<T>(&mut self, what: &str, read: impl FnOnce(Token<'a>) -> Option<T>) -> Result<T> {
        let found = self.peek().and_then(read).ok_or_else(|| self.expected(what))?;
        self.next += 1;
        Ok(found)
    }

    fn expected(&self, what: &str) -> Error {
        let Some((token, rest)) = self.tokens.get(self.next) else {
            return Error::invalid(format!("expected {what} at its end"));
        };
        let shown: String = rest.trim_end().chars().take(30).collect();
        let error = Error::invalid(format!("expected {what} at `{shown}`"));
        match token {
            Token::Bare("=") => error.with_hint("`==` compares"),
            Token::Bare("AND" | "OR") => error.with_hint("`and` and `or` are written in small letters"),
            Token::Bare("<<") => {
                error.with_hint("a condition names its event at its start: `events.NAME << ...`")
            }
            _ => error,
        }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(Error::invalid(format!("it is nested more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let inner = read(self);
        self.depth -= 1;
        inner
    }

    fn chain(&mut self) -> Result<Expr> {
        let (first, mut rest) = (self.negation()?, Vec::new());
        while let Some(junction) = self.eat_one_of(&[("and", Junction::And), ("or", Junction::Or)]) {
            rest.push((junction, self.negation()?));
        }
        Ok(if rest.is_empty() { first } else { Expr::Chain(first.into(), rest) })
    }

    fn negation(&mut self) -> Result<Expr> {
        if self.eat("not") {
            return Ok(Expr::Not(self.nested(Self::negation)?.into()));
        }
        let first = match self.eat("(").then(|| self.bracketed()).transpose()? {
            Some(Expr::Flag(operand)) => operand,
            Some(whole) => return Ok(whole),
            None => self.atom()?,
        };
        let subject = self.sum(first)?;
        if let Some(comparison) = self.eat_one_of(&COMPARISONS) {
            return Ok(Expr::Test(subject, Test::Compare(comparison, self.operand()?)));
        }
        match self.eat_one_of(&[("is not", false), ("is", true)]) {
            Some(wanted) => self.test(subject, wanted),
            None => Ok(Expr::Flag(subject)),
        }
    }

    fn bracketed(&mut self) -> Result<Expr> {
        let inner = self.nested(Self::chain)?;
        self.expect(")").map(|()| inner)
    }

    fn test(&mut self, subject: Operand, wanted: bool) -> Result<Expr> {
        let as_wanted = |expr: Expr| if wanted { expr } else { Expr::Not(expr.into()) };
        if self.eat("defined") {
            return Ok(as_wanted(Expr::Defined(subject)));
        }
        if let Some(name) = PATTERN_TESTS.into_iter().find(|name| self.eat(name)) {
            self.expect("(")?;
            let (pattern, flags) = (self.operand()?, self.pattern_flags()?);
            return Ok(as_wanted(Expr::Test(subject, pattern_test(pattern, flags, name == "match")?)));
        }
        let has_key = self.eat_one_of(&[("select", false), ("selectattr", true)]);
        let has_key =
            has_key.ok_or_else(|| self.expected("defined, match, search, regex, select or selectattr"))?;
        self.expect("(")?;
        let key = if has_key {
            self.argument()?.split('.').map(|key| Step::Key(key.into())).collect()
        } else {
            vec![]
        };
        let (name, operand) = (self.argument()?, self.operand()?);
        let test = match COMPARISONS.iter().find(|(known, _)| *known == name) {
            Some((_, comparison)) => Test::Compare(*comparison, operand),
            // Here ansible-rulebook's `match` looks anywhere in the text.
            None if PATTERN_TESTS.contains(&name) => pattern_test(operand, Flags::NONE, false)?,
            None => return Err(Error::invalid(format!("`{name}` is not an operator to select with"))),
        };
        self.expect(")").map(|()| Expr::Select { list: subject, key, test, wanted })
    }

    /// Quoted text and the comma after it.
    fn argument(&mut self) -> Result<&'a str> {
        let text = self.take("text in quotes", |token| match token {
            Token::Quoted(text) => Some(text),
            _ => None,
        })?;
        self.expect(",").map(|()| text)
    }

    fn pattern_flags(&mut self) -> Result<Flags> {
        let mut flags = Flags::NONE;
        while self.eat(",") {
            let flag =
                self.eat_one_of(&[("ignorecase =", Flags::IGNORE_CASE), ("multiline =", Flags::MULTILINE)]);
            let flag = flag.ok_or_else(|| self.expected("`ignorecase=` or `multiline=`"))?;
            let wanted =
                self.eat_one_of(&[("true", true), ("True", true), ("false", false), ("False", false)]);
            flags = flags | flag.when(wanted.ok_or_else(|| self.expected("`true` or `false`"))?);
        }
        self.expect(")").map(|()| flags)
    }

    fn operand(&mut self) -> Result<Operand> {
        let first = self.atom()?;
        self.sum(first)
    }

    fn sum(&mut self, first: Operand) -> Result<Operand> {
        let (first, mut rest) = (self.product(first)?, Vec::new());
        while let Some(operator) = self.eat_one_of(&[("+", Operator::Add), ("-", Operator::Subtract)]) {
            let factor = self.atom()?;
            rest.push((operator, self.product(factor)?));
        }
        Ok(arithmetic(first, rest))
    }

    fn product(&mut self, first: Operand) -> Result<Operand> {
        let mut rest = Vec::new();
        while self.eat("*") {
            rest.push((Operator::Multiply, self.atom()?));
        }
        Ok(arithmetic(first, rest))
    }

    fn atom(&mut self) -> Result<Operand> {
        if self.eat("(") {
            let inner = self.nested(Self::operand)?;
            return self.expect(")").map(|()| inner);
        }
        if self.eat("[") {
            return self.nested(Self::list);
        }
        let constant = match self.peek() {
            Some(Token::Quoted(text)) => text.into(),
            Some(Token::Bare("true" | "True")) => true.into(),
            Some(Token::Bare("false" | "False")) => false.into(),
            Some(Token::Bare("null")) => Value::None,
            Some(Token::Bare(root)) if root.starts_with(is_word_character) => return self.path(root),
            _ => return self.number().map(Operand::Constant),
        };
        self.next += 1;
        Ok(Operand::Constant(constant))
    }

    fn number(&mut self) -> Result<Value> {
        let sign = self.eat_one_of(&[("-", -1), ("+", 1)]).unwrap_or(1_i8);
        self.take("a value", |token| match token {
            Token::Number(Value::Int(number)) => Some(Value::Int(number * i128::from(sign))),
            Token::Number(number) => Some(Value::Float(number.as_float()? * f64::from(sign))),
            _ => None,
        })
    }

    fn list(&mut self) -> Result<Operand> {
        let mut items = Vec::new();
        while !self.eat("]") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            match self.atom()? {
                Operand::Constant(item) => items.push(item),
                _ => return Err(Error::invalid("a list cannot hold an attribute of an event")),
            }
        }
        Ok(Operand::Constant(items.into()))
    }

    fn path(&mut self, root: &str) -> Result<Operand> {
        self.next += 1;
        let mut steps = self.steps()?;
        let first = match steps.first() {
            Some(Step::Key(key)) => &**key,
            _ => "",
        };
        match (root, self.position_of(first)) {
            ("vars", _) => self.variable(first, steps.get(1..).unwrap_or_default()).map(Operand::Constant),
            ("events" | "facts", Some(position)) => {
                steps.remove(0);
                Ok(Operand::Path(Path { other: Some(position).filter(|it| *it != self.names.own), steps }))
            }
            ("event" | "fact" | "facts", _) => Ok(Operand::Path(Path { other: None, steps })),
            ("events", None) => Err(Error::invalid(format!("`events.{first}` is no event of this rule"))
                .with_hint("`event` is the one that is being tested; only `all` and `not_all` have others")
                .suggesting(first, self.names.events)),
            _ => Err(Error::invalid(format!("`{root}` is not known"))
                .with_hint("text needs quotes, an attribute starts with `event.`, and a key with a dash is `[\"a-b\"]`")
                .suggesting(root, ["event", "events", "fact", "facts", "vars", "true", "false", "null"])),
        }
    }

    fn position_of(&self, name: &str) -> Option<usize> {
        let numbered = || name.strip_prefix("m_")?.parse().ok().filter(|it| *it < self.names.events.len());
        self.names.events.iter().position(|known| known == name).or_else(numbered)
    }

    fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            if self.eat(".") {
                steps.push(self.take("a key", |token| match token {
                    Token::Bare(key) if key.starts_with(is_word_character) => Some(Step::Key(key.into())),
                    _ => None,
                })?);
            } else if self.eat("[") {
                let sign = if self.eat("-") { -1 } else { 1 };
                steps.push(self.take("a key in quotes or a position", |token| match token {
                    Token::Quoted(key) if sign > 0 => Some(Step::Key(key.into())),
                    Token::Number(Value::Int(index)) => Some(Step::Index(sign * i64::try_from(index).ok()?)),
                    _ => None,
                })?);
                self.expect("]")?;
            } else {
                return Ok(steps);
            }
        }
    }

    fn variable(&self, name: &str, steps: &[Step]) -> Result<Value> {
        let variables = self.names.variables;
        let whole = variables.get(name)?.ok_or_else(|| {
            Error::invalid(format!("`vars.{name}` is not set"))
                .with_hint("variables come from --vars FILE and --env-vars NAMES")
                .suggesting(name, variables.values.keys().filter_map(Value::as_str))
        })?;
        let part = eval::follow(&whole, steps).cloned();
        part.ok_or_else(|| Error::invalid(format!("`vars.{name}` has no such key")))
    }
}

fn arithmetic(first: Operand, rest: Vec<(Operator, Operand)>) -> Operand {
    if rest.is_empty() { first } else { Operand::Arithmetic(first.into(), rest) }
}

fn pattern_test(pattern: Operand, flags: Flags, at_start: bool) -> Result<Test> {
    let Operand::Constant(written) = &pattern else {
        return Ok(Test::Pattern { pattern: Pattern::Given(pattern, flags), at_start });
    };
    let written = written.as_str().ok_or_else(|| Error::invalid("a pattern must be text"))?;
    // With `multiline`, each line has a start.
    let by_line = at_start && flags | Flags::MULTILINE == flags;
    let regex =
        if by_line { Regex::new(&format!("^(?:{written})"), flags) } else { Regex::new(written, flags) };
    let regex = regex.map_err(|error| Error::invalid(format!("its pattern is not valid: {error}")))?;
    Ok(Test::Pattern { pattern: Pattern::Fixed(regex), at_start: at_start && !by_line })
}
