//! The stated limits. Past one, a template fails at once instead of exhausting the stack or the memory.

use crate::{Error, Result};

/// The most bytes in a string that a template builds.
pub const MAX_TEXT: usize = 256 << 20;

/// The most items in a `range()`, or in a list that an operator or a method builds.
pub const MAX_ITEMS: usize = 4_000_000;

/// Refuses a string of this length before it is made.
pub fn text_length(length: usize) -> Result<usize> {
    match length {
        ..=MAX_TEXT => Ok(length),
        _ => Err(Error::invalid(format!("the text would be longer than {} MiB", MAX_TEXT >> 20))),
    }
}

/// Refuses a list of this length before it is made.
pub fn item_count(count: usize) -> Result<usize> {
    match count {
        ..=MAX_ITEMS => Ok(count),
        _ => Err(Error::invalid(format!("the list would have more than {MAX_ITEMS} items"))),
    }
}
