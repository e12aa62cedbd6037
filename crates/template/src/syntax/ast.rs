//! A parsed template. Runs of operators and of suffixes are flat, so only real nesting makes the tree deep.

use std::sync::Arc;

use crate::templar::{NamedFilter, NamedTest};
use crate::{Origin, Text, Value};

pub struct Template {
    pub body: Vec<Statement>,
    /// Every `{% block %}`, at any depth.
    pub blocks: Vec<Arc<Block>>,
    pub extends: bool,
    /// Whether it names a method that changes a list or a dict.
    pub mutates: bool,
    /// The names whose lists and dicts those methods may reach.
    pub mutated_names: Vec<Text>,
    /// The list of the names that it assigns, for hints.
    pub assigned_names: Value,
}

pub struct Statement {
    pub kind: Kind,
    pub origin: Option<Origin>,
}

pub enum Kind {
    Print(Expr),
    Do(Expr),
    If { branches: Vec<Branch>, otherwise: Vec<Statement> },
    For(Arc<For>),
    Break,
    Continue,
    Set(Target, Expr),
    With(Vec<(Target, Expr)>, Vec<Statement>),
    Block(Arc<Block>),
    Extends(Expr),
    Include { name: Expr, ignore_missing: bool, with_context: bool },
    Import { name: Expr, imports: Imports, with_context: bool },
}

pub struct Branch {
    pub condition: Expr,
    pub body: Vec<Statement>,
    pub origin: Option<Origin>,
}

pub struct For {
    pub target: Target,
    pub items: Expr,
    pub condition: Option<Expr>,
    pub recursive: bool,
    pub reads_loop: bool,
    pub body: Vec<Statement>,
    pub otherwise: Vec<Statement>,
}

pub struct Macro {
    pub name: Text,
    /// Each name with its default.
    pub parameters: Vec<(Text, Option<Expr>)>,
    pub reads_varargs: bool,
    pub reads_kwargs: bool,
    pub reads_caller: bool,
    pub body: Vec<Statement>,
}

pub struct Block {
    pub name: Text,
    pub scoped: bool,
    pub required: bool,
    pub body: Vec<Statement>,
}

pub enum Imports {
    Whole(Text),
    /// Each name with its alias.
    Names(Vec<(Text, Text)>),
}

pub enum Target {
    Name(Text),
    /// A namespace's name and its attribute.
    Attribute(Text, Text),
    Unpack(Vec<Target>),
}

pub enum Expr {
    Constant(Value),
    /// A string literal that is itself rendered, as Ansible allows in conditionals and in a lookup's terms.
    Embedded(Value),
    Name(Text),
    List(Vec<Expr>),
    Tuple(Vec<Expr>),
    Dict(Vec<(Expr, Expr)>),
    Unary(Unary, Box<Expr>),
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    Compare(Box<Expr>, Vec<(Comparison, Expr)>),
    Concat(Vec<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    Chain(Box<Expr>, Vec<Step>),
    /// What the body of a `set` or `filter` block gives.
    Capture(Vec<Statement>),
    /// The value of a `macro` block, or the body of a `call` block.
    Macro(Arc<Macro>),
}

pub enum Step {
    /// The name is a string.
    Attribute(Value),
    Item(Expr),
    Slice(Box<[Expr; 3]>),
    Call(Vec<Argument>),
    /// An attribute that is called at once.
    Method(Value, Vec<Argument>),
    Filter(NamedFilter, Vec<Argument>),
    Test(NamedTest, Vec<Argument>),
    /// Follows a test that was written with `is not`.
    Not,
}

pub enum Argument {
    Positional(Expr),
    Keyword(Text, Expr),
    /// `*items`
    Spread(Expr),
    /// `**mapping`
    SpreadKeywords(Expr),
}

#[derive(Clone, Copy)]
pub enum Unary {
    Not,
    Minus,
    Plus,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}
