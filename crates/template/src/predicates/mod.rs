//! Jinja's tests, by name. Each family lists its own in `TESTS`.

mod comparisons;
mod files;
mod kinds;
mod results;
mod text;
mod version;

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::filters::{spellings, without_builtin_prefix};
use crate::{Args, Result, Templar, Value};

/// Gets rendered values, which may hold undefined elements and views.
pub type Test = fn(&Templar, Value, Args) -> Result<bool>;

type Family = &'static [(&'static str, Test)];

#[derive(Clone, Copy)]
pub struct Entry {
    pub call: Test,
    /// Without this, an undefined input or argument is the result, and the test is not called.
    pub accepts_undefined: bool,
}

const FAMILIES: &[Family] =
    &[comparisons::TESTS, files::TESTS, kinds::TESTS, results::TESTS, text::TESTS, version::TESTS];

/// Finds a test by its name as written, such as `defined` or `ansible.builtin.defined`.
pub fn find(name: &str) -> Option<Entry> {
    static ENTRIES: LazyLock<HashMap<&str, Entry>> = LazyLock::new(|| {
        let entry = |name, call| Entry { call, accepts_undefined: matches!(name, "defined" | "undefined") };
        all()
            .flat_map(|&(name, call)| spellings(name).map(|spelling| (spelling, entry(name, call))))
            .collect()
    });
    ENTRIES.get(without_builtin_prefix(name)).copied()
}

/// Every test's name, for hints.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| *name)
}

fn all() -> impl Iterator<Item = &'static (&'static str, Test)> {
    FAMILIES.iter().copied().flatten()
}

/// The answer of a test that takes no arguments.
fn plain(args: Args, answer: bool) -> Result<bool> {
    args.bind([]).map(|[]| answer)
}
