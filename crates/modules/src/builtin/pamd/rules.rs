//! The lines of a file in `/etc/pam.d`.

use std::fmt;

use crate::{Failure, Result};

const TYPES: [&str; 4] = ["account", "auth", "password", "session"];
const CONTROLS: [&str; 7] =
    ["definitive", "include", "optional", "required", "requisite", "substack", "sufficient"];
const ACTIONS: [&str; 6] = ["bad", "die", "done", "ignore", "ok", "reset"];

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Rule(Rule),
    /// A comment, an `@include`, or whatever else is no rule.
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub kind: String,
    pub control: String,
    pub module: String,
    pub arguments: Vec<String>,
}

/// Splits at blanks, but not inside brackets.
pub fn arguments_in(text: &str) -> Vec<String> {
    let mut is_inside = false;
    let parts = text.split(|letter: char| {
        is_inside = letter == '[' || (is_inside && letter != ']');
        letter.is_whitespace() && !is_inside
    });
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

pub fn check_type(kind: &str) -> Result<()> {
    let is_known = TYPES.contains(&kind.strip_prefix('-').unwrap_or(kind));
    is_known.then_some(()).ok_or_else(|| Failure::new(format!("`{kind}` is not the type of a PAM rule")))
}

/// A rule that PAM cannot read locks everyone out.
pub fn check_control(control: &str) -> Result<()> {
    let is_valid = |pair: &str| {
        pair.split_once('=')
            .is_some_and(|(_, action)| ACTIONS.contains(&action) || action.parse::<u32>().is_ok())
    };
    let is_known = match control.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(pairs) => pairs.split_whitespace().all(is_valid),
        None => CONTROLS.contains(&control),
    };
    is_known
        .then_some(())
        .ok_or_else(|| Failure::new(format!("`{control}` is not the control of a PAM rule")))
}

impl Line {
    pub fn parse(text: &str) -> Line {
        match arguments_in(text).as_slice() {
            [kind, control, module, rest @ ..] if check_type(kind).is_ok() => {
                Line::Rule(Rule { arguments: rest.to_vec(), ..Rule::new(kind, control, module) })
            }
            _ => Line::Other(text.to_owned()),
        }
    }

    pub fn rule(&self) -> Option<&Rule> {
        if let Line::Rule(rule) = self { Some(rule) } else { None }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Line::Other(text) => f.write_str(text),
            Line::Rule(Rule { kind, control, module, arguments }) => {
                write!(f, "{kind:<11}{control} {module}")?;
                arguments.iter().try_for_each(|argument| write!(f, " {argument}"))
            }
        }
    }
}

impl Rule {
    pub fn new(kind: &str, control: &str, module: &str) -> Rule {
        let control = control.split_whitespace().collect::<Vec<_>>().join(" ");
        Rule { kind: kind.to_owned(), control, module: module.to_owned(), arguments: Vec::new() }
    }

    /// Whatever their arguments.
    pub fn is_like(&self, other: &Rule) -> bool {
        (&self.kind, &self.control, &self.module) == (&other.kind, &other.control, &other.module)
    }

    /// `NAME=VALUE` takes the place of another value of that name.
    pub fn set(&mut self, argument: String) {
        let name = argument.find('=').map(|at| &argument[..=at]);
        let is_same = |old: &String| *old == argument || name.is_some_and(|name| old.starts_with(name));
        match self.arguments.iter().position(is_same) {
            Some(at) => self.arguments[at] = argument,
            None => self.arguments.push(argument),
        }
    }
}
