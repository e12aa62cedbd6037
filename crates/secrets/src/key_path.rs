//! The place of one value in a document.

use std::fmt;
use std::str::FromStr;

use crate::fault::{Fault, Result};

const MAX_STEPS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// Written `db.users[0].password`, or as SOPS does: `["db"]["users"][0]["password"]`. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPath(Vec<Step>);

impl KeyPath {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }
}

impl FromStr for KeyPath {
    type Err = Fault;

    fn from_str(mut text: &str) -> Result<KeyPath> {
        let wrong = || {
            Fault::new("the key is not well formed")
                .with_hint(r#"write `name`, `db.users[0].name` or `["a.b"]`"#)
        };
        let mut steps = Vec::new();
        while !text.is_empty() || steps.is_empty() {
            let (step, rest) =
                next_step(text, steps.is_empty()).filter(|_| steps.len() < MAX_STEPS).ok_or_else(wrong)?;
            steps.push(step);
            text = rest;
        }
        Ok(KeyPath(steps))
    }
}

fn next_step(text: &str, is_first: bool) -> Option<(Step, &str)> {
    if let Some(inside) = text.strip_prefix('[') {
        if let Some(quote) = inside.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            let (key, rest) = inside[1..].split_once(&format!("{quote}]"))?;
            return Some((Step::Key(key.to_owned()), rest));
        }
        let (index, rest) = inside.split_once(']')?;
        return Some((Step::Index(index.parse().ok()?), rest));
    }
    let text = if is_first { text } else { text.strip_prefix('.')? };
    let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    (!key.is_empty()).then(|| (Step::Key(key.to_owned()), rest))
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if key.is_empty() || key.contains(['.', '[']) => write!(f, "[\"{key}\"]"),
            Step::Key(key) => write!(f, "{}{key}", if at == 0 { "" } else { "." }),
        })
    }
}

/// Why no value can be put at a path.
pub(crate) enum Obstacle {
    HoldsMore,
    NoPlace,
}

impl Obstacle {
    pub(crate) fn at(self, path: &KeyPath) -> Fault {
        Fault::new(match self {
            Obstacle::HoldsMore => format!("`{path}` holds a list or a mapping, which would be lost"),
            Obstacle::NoPlace => format!("there is no mapping or list item on the way to `{path}`"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_spellings() {
        for (text, expected) in [
            ("a", Some("a")),
            ("a.b[0].é", Some("a.b[0].é")),
            (r#"["a"]['b.c'][12]"#, Some(r#"a["b.c"][12]"#)),
            ("", None),
            ("a..b", None),
            ("a.", None),
            ("a[x]", None),
            ("a[0]b", None),
            ("[\"a]", None),
        ] {
            assert_eq!(
                text.parse::<KeyPath>().ok().map(|path| path.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }
}
