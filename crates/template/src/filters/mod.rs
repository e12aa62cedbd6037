//! Filters, by name. Each family lists its own in `FILTERS`.

mod choice;
mod combine;
mod comment;
pub(crate) mod encoding;
mod html;
pub(crate) mod input;
mod iterators;
mod json_query;
mod mappings;
pub(crate) mod network;
mod numbers;
mod order;
mod password;
mod paths;
mod random;
pub(crate) mod regex;
mod select;
mod sequences;
mod serialize;
pub(crate) mod sets;
mod sizes;
pub(crate) mod text;
mod time;
pub(crate) mod url;
mod vault;
mod wordwrap;

use std::sync::LazyLock;

pub use combine::combine;
use foldhash::HashMap;
pub use password::{HashOptions, password_hash};
pub use random::Random;

use crate::{Args, Result, Templar, Value};

/// Gets rendered values, which may hold undefined elements and views. The evaluator marks the result.
pub type Filter = fn(&Templar, Value, Args) -> Result<Value>;

type Family = &'static [(&'static str, Filter)];

#[derive(Clone, Copy)]
pub struct Entry {
    pub call: Filter,
    /// Without this, an undefined input or argument is the result, and the filter is not called.
    pub accepts_undefined: bool,
}

const FAMILIES: &[Family] = &[
    choice::FILTERS,
    combine::FILTERS,
    comment::FILTERS,
    encoding::FILTERS,
    html::FILTERS,
    iterators::FILTERS,
    json_query::FILTERS,
    mappings::FILTERS,
    network::FILTERS,
    numbers::FILTERS,
    order::FILTERS,
    password::FILTERS,
    paths::FILTERS,
    random::FILTERS,
    regex::FILTERS,
    select::FILTERS,
    sequences::FILTERS,
    serialize::FILTERS,
    sets::FILTERS,
    sizes::FILTERS,
    text::FILTERS,
    time::FILTERS,
    url::FILTERS,
    vault::FILTERS,
    wordwrap::FILTERS,
];

/// Finds a filter by its name as written, such as `default` or `ansible.builtin.default`.
pub fn find(name: &str) -> Option<Entry> {
    static ENTRIES: LazyLock<HashMap<&str, Entry>> = LazyLock::new(|| {
        let entry = |name, call| Entry {
            call,
            accepts_undefined: choice::FILTERS.iter().any(|(known, _)| *known == name),
        };
        all()
            .flat_map(|&(name, call)| spellings(name).map(|spelling| (spelling, entry(name, call))))
            .collect()
    });
    ENTRIES.get(without_builtin_prefix(name)).copied()
}

/// Every filter's name, for hints.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| *name)
}

fn all() -> impl Iterator<Item = &'static (&'static str, Filter)> {
    FAMILIES.iter().copied().flatten()
}

/// A plugin from a collection also answers to its short name.
pub(crate) fn spellings(name: &str) -> [&str; 2] {
    [name, name.rsplit_once('.').map_or(name, |(_, short)| short)]
}

pub(crate) fn without_builtin_prefix(name: &str) -> &str {
    name.strip_prefix("ansible.builtin.").or_else(|| name.strip_prefix("ansible.legacy.")).unwrap_or(name)
}
