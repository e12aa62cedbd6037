//! Filters, by name.

use crate::{Args, Result, Templar, Value};

/// Gets rendered values, which may hold undefined elements and views. The evaluator marks the result.
pub type Filter = fn(&Templar, Value, Args) -> Result<Value>;

#[derive(Clone, Copy)]
pub struct Entry {
    pub call: Filter,
    /// Without this, an undefined input or argument is the result, and the filter is not called.
    pub accepts_undefined: bool,
}

const FILTERS: &[(&str, Entry)] = &[("default", Entry { call: default, accepts_undefined: true })];

/// Finds a filter by its name as written, such as `default` or `ansible.builtin.default`.
pub fn find(name: &str) -> Option<Entry> {
    let name = name.strip_prefix("ansible.builtin.").unwrap_or(name);
    FILTERS.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
}

/// Every filter's name, for hints.
pub fn names() -> impl Iterator<Item = &'static str> {
    FILTERS.iter().map(|(name, _)| *name)
}

fn default(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [fallback, boolean] = args.bind(["default_value", "boolean"])?;
    let replace = value.is_undefined() || (boolean.unwrap_or_default().is_truthy()? && !value.is_truthy()?);
    Ok(if replace { fallback.unwrap_or_else(|| "".into()) } else { value })
}
