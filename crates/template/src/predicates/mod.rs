//! Jinja's tests, by name.

use crate::{Args, Result, Templar, Value};

/// Gets rendered values, which may hold undefined elements and views.
pub type Test = fn(&Templar, Value, Args) -> Result<bool>;

#[derive(Clone, Copy)]
pub struct Entry {
    pub call: Test,
    /// Without this, an undefined input or argument is the result, and the test is not called.
    pub accepts_undefined: bool,
}

const TESTS: &[(&str, Entry)] = &[("defined", Entry { call: defined, accepts_undefined: true })];

/// Finds a test by its name as written, such as `defined` or `ansible.builtin.defined`.
pub fn find(name: &str) -> Option<Entry> {
    let name = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    TESTS.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
}

/// Every test's name, for hints.
pub fn names() -> impl Iterator<Item = &'static str> {
    TESTS.iter().map(|(name, _)| *name)
}

fn defined(_: &Templar, value: Value, args: Args) -> Result<bool> {
    args.bind([])?;
    Ok(!value.is_undefined())
}
