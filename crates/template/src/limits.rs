//! The stated limits. Past one, a template fails at once instead of exhausting the stack or the memory.

use std::cell::Cell;

use crate::{Error, Result, Value};

/// The most bytes in a string that a template builds.
pub const MAX_TEXT: usize = 256 << 20;

/// The most items in a `range()`, or in a list that an operator or a method builds.
pub const MAX_ITEMS: usize = 4_000_000;

/// How deep a template's blocks and brackets can nest.
pub const MAX_NESTING: usize = 100;

/// How deep lists and dicts can nest.
pub const MAX_HEIGHT: usize = 256;

/// The most values in a list or a dict at all depths, counting a shared one each time that it appears.
pub const MAX_VALUES: usize = 50_000_000;

/// How many blocks, expressions and containers can be open at once, through every variable, macro, include and
/// lookup. A variable that uses another takes three.
pub const MAX_DEPTH: usize = 1000;

/// The most text in a list or a dict, counted in the same way.
pub const MAX_HELD_TEXT: usize = 1 << 30;

/// What one evaluation may use only so much of, with all the variables and templates that it reaches.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// The items of each `for`, and of each list that `map` makes.
    Turns,
    Calls,
    /// Bytes that `map` makes, or that methods put into containers.
    KeptText,
}

impl Work {
    pub fn spend(self, amount: usize) -> Result<()> {
        let (limit, what) = match self {
            Work::Turns => (10_000_000, "turns of loops"),
            Work::Calls => (500_000, "calls of macros, blocks and includes"),
            Work::KeptText => (MAX_HELD_TEXT, "bytes of text in its lists and dicts"),
        };
        let mut spent = SPENT.get();
        spent[self as usize] = spent[self as usize].saturating_add(amount);
        SPENT.set(spent);
        if spent[self as usize] > limit {
            return Err(Error::invalid(format!("the template needs more than {limit} {what}")).fatal());
        }
        Ok(())
    }
}

thread_local! {
    /// By kind of [`Work`], since the outermost level was entered.
    static SPENT: Cell<[usize; 3]> = const { Cell::new([0; 3]) };
    /// Not in the templar, since a scope makes new ones for lookups and for other hosts.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// One level of evaluation, for as long as it is held.
pub(crate) struct Depth(());

impl Depth {
    pub fn enter() -> Result<Depth> {
        if DEPTH.get() == MAX_DEPTH {
            let error =
                Error::invalid(format!("recursive loop detected: the evaluation is {MAX_DEPTH} levels deep"));
            return Err(error
                .with_hint("a variable, a macro, an include or a list may refer to itself")
                .fatal());
        }
        if DEPTH.get() == 0 {
            SPENT.take();
        }
        DEPTH.set(DEPTH.get() + 1);
        Ok(Depth(()))
    }
}

impl Drop for Depth {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// Refuses a string of this length before it is made.
pub fn text_length(length: usize) -> Result<usize> {
    match length {
        ..=MAX_TEXT => Ok(length),
        _ => Err(Error::invalid(format!("the text would be longer than {} MiB", MAX_TEXT >> 20)).fatal()),
    }
}

/// Refuses a list of this length before it is made.
pub fn item_count(count: usize) -> Result<usize> {
    match count {
        ..=MAX_ITEMS => Ok(count),
        _ => Err(Error::invalid(format!("the list would have more than {MAX_ITEMS} items")).fatal()),
    }
}

/// Refuses a list as soon as it has too many items.
pub fn list_of<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Result<Value> {
    let items: Vec<T> = items.into_iter().take(MAX_ITEMS + 1).collect();
    item_count(items.len())?;
    Ok(items.into_iter().map(Into::into).collect::<Vec<Value>>().into())
}
