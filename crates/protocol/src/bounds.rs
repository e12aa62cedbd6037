//! Limits on the content of one message, so that a few bytes cannot claim the whole stack or heap.

use std::cell::Cell;

use postcard::de_flavors::{Flavor, Slice};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Data;

pub const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Depth,
    Values,
}

#[derive(Clone, Copy)]
struct Allowance {
    depth: usize,
    values: usize,
    exceeded: Option<Excess>,
}

const UNLIMITED: Allowance = Allowance { depth: usize::MAX, values: usize::MAX, exceeded: None };

thread_local! {
    // Derived code passes no state down, so the count lives beside it.
    static LEFT: Cell<Allowance> = const { Cell::new(UNLIMITED) };
}

/// Encodes or decodes within the limits.
pub fn within<T>(values: usize, work: impl FnOnce() -> T) -> Result<T, Excess> {
    LEFT.set(Allowance { depth: MAX_DEPTH, values, exceeded: None });
    let result = work();
    LEFT.replace(UNLIMITED).exceeded.map_or(Ok(result), Err)
}

fn counted<T>(work: impl FnOnce() -> T) -> Option<T> {
    let left = LEFT.get();
    if left.depth == 0 || left.values == 0 {
        let excess = if left.depth == 0 { Excess::Depth } else { Excess::Values };
        LEFT.set(Allowance { exceeded: Some(excess), ..left });
        return None;
    }
    LEFT.set(Allowance { depth: left.depth - 1, values: left.values - 1, ..left });
    let result = work();
    LEFT.set(Allowance { depth: left.depth, ..LEFT.get() });
    Some(result)
}

/// Reads all of `body`. Lists of other things than [`Data`] also take far more memory than bytes, so everything that
/// is read counts, apart from the length of texts.
pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8], values: usize) -> postcard::Result<T> {
    const PIECES_OF_A_VALUE: usize = 10;
    let source = Metered { rest: Slice::new(body), left: values.saturating_mul(PIECES_OF_A_VALUE) };
    let mut deserializer = postcard::Deserializer::from_flavor(source);
    let decoded = T::deserialize(&mut deserializer)?;
    deserializer.finalize()?.is_empty().then_some(decoded).ok_or(postcard::Error::DeserializeBadEncoding)
}

struct Metered<'a> {
    rest: Slice<'a>,
    left: usize,
}

impl Metered<'_> {
    fn spend(&mut self, pieces: usize) -> postcard::Result<()> {
        self.left = self.left.checked_sub(pieces).ok_or_else(|| {
            LEFT.set(Allowance { exceeded: Some(Excess::Values), ..LEFT.get() });
            postcard::Error::DeserializeBadEncoding
        })?;
        Ok(())
    }
}

impl<'a> Flavor<'a> for Metered<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    fn pop(&mut self) -> postcard::Result<u8> {
        self.spend(1).and_then(|()| self.rest.pop())
    }

    fn size_hint(&self) -> Option<usize> {
        self.rest.size_hint()
    }

    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.spend(3).and_then(|()| self.rest.try_take_n(count))
    }

    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.rest.finalize()
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        counted(|| Data::serialize(self, serializer))
            .unwrap_or_else(|| Err(serde::ser::Error::custom("too much data")))
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Data, D::Error> {
        counted(|| Data::deserialize(deserializer))
            .unwrap_or_else(|| Err(serde::de::Error::custom("too much data")))
    }
}
