//! Limits on the [`Data`] of one message, so that a few bytes cannot claim the whole stack or heap.

use std::cell::Cell;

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
