//! Equality, order and membership.

use std::cmp::Ordering;

use crate::{Error, Result, Value};

/// `a == b`.
pub fn equals(a: &Value, b: &Value) -> Result<bool> {
    match (a.defined()?, b.defined()?) {
        (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
            Ok(a.len() == b.len() && first_difference(a, b)?.is_none())
        }
        (Value::Dict(a), Value::Dict(b)) if a.len() == b.len() => {
            for (key, value) in a.iter() {
                if !b.get(key).map_or(Ok(false), |other| equals(value, other))? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        _ => Ok(a == b),
    }
}

fn first_difference<'v>(a: &'v [Value], b: &'v [Value]) -> Result<Option<(&'v Value, &'v Value)>> {
    for pair in a.iter().zip(b) {
        if !equals(pair.0, pair.1)? {
            return Ok(Some(pair));
        }
    }
    Ok(None)
}

/// The order of `a` and `b`, or `None` if one is NaN. Types that have no order between them are an error.
pub fn partial_compare(a: &Value, b: &Value) -> Result<Option<Ordering>> {
    Ok(Some(match (a.defined()?, b.defined()?) {
        (Value::Str(a), Value::Str(b)) => a.as_str().cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::TimeDelta(a), Value::TimeDelta(b)) => a.cmp(b),
        (Value::DateTime(a), Value::DateTime(b)) if a.offset.is_some() == b.offset.is_some() => {
            a.since_epoch().cmp(&b.since_epoch())
        }
        (Value::DateTime(_), Value::DateTime(_)) => {
            return Err(Error::invalid("a time with a time zone cannot be compared with one that has none"));
        }
        (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => {
            match first_difference(a, b)? {
                Some((a, b)) => return partial_compare(a, b),
                None => a.len().cmp(&b.len()),
            }
        }
        _ => match (a.as_int().zip(b.as_int()), a.as_float().zip(b.as_float())) {
            (Some((a, b)), _) => a.cmp(&b),
            (None, Some((a, b))) => return Ok(a.partial_cmp(&b)),
            (None, None) => {
                let (a, b) = (a.type_name(), b.type_name());
                return Err(Error::invalid(format!("'{a}' and '{b}' cannot be compared by order")));
            }
        },
    }))
}

/// The order for sorting, `min` and `max`. NaN counts as equal to everything.
pub fn compare(a: &Value, b: &Value) -> Result<Ordering> {
    Ok(partial_compare(a, b)?.unwrap_or(Ordering::Equal))
}

/// Python's stable sort. The standard library's may panic when a comparison fails part of the way.
pub fn sort_by_key<T>(mut items: Vec<T>, key: fn(&T) -> &Value, reverse: bool) -> Result<Vec<T>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let mut sorted = Vec::with_capacity(items.len());
    let mut right = sort_by_key(items.split_off(items.len() / 2), key, reverse)?.into_iter().peekable();
    let overtakes = if reverse { Ordering::Greater } else { Ordering::Less };
    for left in sort_by_key(items, key, reverse)? {
        while let Some(next) = right.peek()
            && compare(key(next), key(&left))? == overtakes
        {
            sorted.extend(right.next());
        }
        sorted.push(left);
    }
    sorted.extend(right);
    Ok(sorted)
}

/// `item in container`. [`crate::Templar::contains`] also looks into views.
pub fn contains(container: &Value, item: &Value) -> Result<bool> {
    match (container.defined()?, item.defined()?) {
        (Value::Str(text), Value::Str(part)) => Ok(text.contains(part.as_str())),
        (Value::Bytes(bytes), Value::Bytes(part)) => {
            Ok(part.is_empty() || bytes.windows(part.len()).any(|window| window == &**part))
        }
        (Value::Dict(dict), _) => Ok(dict.contains_key(item.hashable()?)),
        (Value::List(items) | Value::Tuple(items), _) => {
            for candidate in items.iter() {
                if equals(candidate, item)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ => Err(Error::invalid(format!(
            "`in` cannot look for '{}' in '{}'",
            item.type_name(),
            container.type_name()
        ))),
    }
}
