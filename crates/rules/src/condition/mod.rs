//! The language of conditions. It is not Jinja: it has no filters, and what is missing makes no error.

mod eval;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;

use aplomb_pytext::{Flags, Regex};
use aplomb_template::Value;

pub use eval::{Matched, follow};
pub use parser::{Names, parse, parse_path, split_name};

/// How deep brackets and `not` can nest.
pub const MAX_NESTING: usize = 50;

pub enum Expr {
    /// A value alone, which must be `true`.
    Flag(Operand),
    Defined(Operand),
    Test(Operand, Test),
    /// Some item of a list passes the test, or with `wanted` false fails it.
    Select {
        list: Operand,
        key: Vec<Step>,
        test: Test,
        wanted: bool,
    },
    Not(Box<Expr>),
    /// `and` and `or` have one precedence, and go from left to right.
    Chain(Box<Expr>, Vec<(Junction, Expr)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Junction {
    And,
    Or,
}

pub enum Test {
    Compare(Comparison, Operand),
    Pattern { pattern: Pattern, at_start: bool },
}

pub enum Pattern {
    Fixed(Regex),
    /// Another event has it.
    Given(Operand, Flags),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
    Contains,
    NotContains,
}

pub enum Operand {
    Constant(Value),
    Path(Path),
    Arithmetic(Box<Operand>, Vec<(Operator, Operand)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
}

#[derive(Clone, PartialEq)]
pub struct Path {
    /// The position of the condition whose event it starts from, if that is another.
    pub other: Option<usize>,
    pub steps: Vec<Step>,
}

#[derive(Clone, PartialEq)]
pub enum Step {
    Key(Box<str>),
    /// From the end, if negative.
    Index(i64),
}

impl Expr {
    /// The parts that must all hold.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match self {
            Expr::Chain(first, rest) if rest.iter().all(|(junction, _)| *junction == Junction::And) => {
                [&**first]
                    .into_iter()
                    .chain(rest.iter().map(|(_, part)| part))
                    .flat_map(Expr::conjuncts)
                    .collect()
            }
            _ => vec![self],
        }
    }

    pub fn each_path(&self, visit: &mut impl FnMut(&Path)) {
        match self {
            Expr::Flag(operand) | Expr::Defined(operand) => operand.each_path(visit),
            Expr::Test(operand, test) | Expr::Select { list: operand, test, .. } => {
                operand.each_path(visit);
                match test {
                    Test::Compare(_, other) | Test::Pattern { pattern: Pattern::Given(other, _), .. } => {
                        other.each_path(visit);
                    }
                    Test::Pattern { .. } => {}
                }
            }
            Expr::Not(inner) => inner.each_path(visit),
            Expr::Chain(first, rest) => {
                first.each_path(visit);
                rest.iter().for_each(|(_, part)| part.each_path(visit));
            }
        }
    }

    /// A bit for each other condition whose event it reads.
    pub fn others(&self) -> u64 {
        let mut others = 0;
        self.each_path(&mut |path| others |= path.other.map_or(0, |other| 1 << other));
        others
    }
}

impl Operand {
    fn each_path(&self, visit: &mut impl FnMut(&Path)) {
        match self {
            Operand::Constant(_) => {}
            Operand::Path(path) => visit(path),
            Operand::Arithmetic(first, rest) => {
                first.each_path(visit);
                rest.iter().for_each(|(_, operand)| operand.each_path(visit));
            }
        }
    }
}
