//! Subscripts and slices.

use super::arithmetic::sequence_like;
use crate::{Error, Result, Value};

/// `container[key]`, or `None` if there is no such item. Negative indexes count from the end.
pub fn index(container: &Value, key: &Value) -> Option<Value> {
    match container {
        Value::Dict(dict) => dict.get(key).cloned(),
        Value::List(items) | Value::Tuple(items) => nth(items.iter(), key).cloned(),
        Value::Str(text) => nth(text.chars(), key).map(|character| character.to_string().into()),
        Value::Bytes(bytes) => nth(bytes.iter(), key).map(|byte| Value::Int((*byte).into())),
        _ => None,
    }
}

fn nth<I: DoubleEndedIterator>(mut items: I, key: &Value) -> Option<I::Item> {
    match key.as_int()? {
        index @ 0.. => items.nth(index.try_into().ok()?),
        index => items.nth_back((-(index + 1)).try_into().ok()?),
    }
}

/// `sequence[start:stop:step]`, with `None` for a part that is left out.
pub fn slice(sequence: &Value, bounds: [&Value; 3]) -> Result<Value> {
    let [start, stop, step] = bounds.map(|bound| match bound.defined()? {
        Value::None => Ok(None),
        _ => bound
            .as_int()
            .map(Some)
            .ok_or_else(|| Error::invalid(format!("a slice takes integers, not '{}'", bound.type_name()))),
    });
    let bounds = Bounds { start: start?, stop: stop?, step: step?.unwrap_or(1) };
    match sequence.defined()? {
        _ if bounds.step == 0 => Err(Error::invalid("the step of a slice cannot be zero")),
        Value::List(items) | Value::Tuple(items) => Ok(sequence_like(sequence, bounds.pick(items))),
        Value::Str(text) => Ok(String::from_iter(bounds.pick(&text.chars().collect::<Vec<_>>())).into()),
        Value::Bytes(bytes) => Ok(Value::Bytes(bounds.pick(bytes).into())),
        _ => Err(Error::invalid(format!("'{}' cannot be sliced", sequence.type_name()))),
    }
}

struct Bounds {
    start: Option<i128>,
    stop: Option<i128>,
    step: i128,
}

impl Bounds {
    fn pick<T: Clone>(&self, items: &[T]) -> Vec<T> {
        let length = items.len() as i128;
        // Going backwards, a bound names the item before the edge.
        let shift = i128::from(self.step < 0);
        let edge = |bound: i128| {
            (if bound < 0 { bound + length } else { bound }).saturating_add(shift).clamp(0, length)
        };
        let (low, high) = if self.step < 0 { (self.stop, self.start) } else { (self.start, self.stop) };
        let range = low.map_or(0, edge) as usize..high.map_or(length, edge) as usize;
        let span = items.get(range).unwrap_or_default().iter();
        let stride = usize::try_from(self.step.unsigned_abs()).unwrap_or(usize::MAX);
        if self.step < 0 {
            span.rev().step_by(stride).cloned().collect()
        } else {
            span.step_by(stride).cloned().collect()
        }
    }
}
