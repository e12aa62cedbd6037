//! The methods of lists and tuples.

use std::sync::Arc;

use super::{ContainerMethod, plain};
use crate::eval::Run;
use crate::filters::input::{Optional, expected, integer};
use crate::limits::item_count;
use crate::{Args, Error, Result, Value, ops};

pub fn reading(name: &str) -> Option<ContainerMethod> {
    Some(match name {
        "copy" => |run, list, args| plain(args, run.current(list).shallow_copy()),
        "count" => count,
        "index" => index,
        _ => return None,
    })
}

pub fn changing(name: &str) -> Option<ContainerMethod> {
    Some(match name {
        "append" => |run, list, args| args.exactly(["object"]).and_then(|[item]| push(run, list, item)),
        "clear" => |run, list, args| args.bind([]).and_then(|[]| edit(run, list, Vec::clear)),
        "extend" => extend,
        "insert" => insert,
        "pop" => pop,
        "remove" => remove,
        "reverse" => |run, list, args| args.bind([]).and_then(|[]| edit(run, list, |items| items.reverse())),
        "sort" => sort,
        _ => return None,
    })
}

fn change<T>(run: &Run, list: &Value, change: impl FnOnce(&mut Vec<Value>) -> T) -> Result<T> {
    run.mutate(list, |contents| match contents {
        Value::List(items) => {
            let result = change(Arc::make_mut(items));
            item_count(items.len()).map(|_| result)
        }
        other => Err(expected("a list", other)),
    })
}

/// A change that gives `None`.
fn edit(run: &Run, list: &Value, edit: impl FnOnce(&mut Vec<Value>)) -> Result<Value> {
    change(run, list, edit).map(|()| Value::None)
}

fn push(run: &Run, list: &Value, item: Value) -> Result<Value> {
    edit(run, list, |items| items.push(item))
}

/// An index as a slice reads it: from the end if negative, and never outside.
pub fn clamped(index: i128, length: usize) -> usize {
    (if index < 0 { index + length as i128 } else { index }).clamp(0, length as i128) as usize
}

fn count(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let [item] = args.exactly(["value"])?;
    let item = run.operand(&item)?;
    Ok(run.operand(list)?.children().filter(|candidate| **candidate == item).count().into())
}

fn index(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let ([item], [start, stop]) = args.bind_required(["value"], ["start", "stop"])?;
    let length = run.current(list).child_count();
    let (start, stop) = (clamped(start.integer_or(0)?, length), clamped(stop.integer_or(i128::MAX)?, length));
    run.position(list, &item, start)?
        .filter(|index| *index < stop)
        .map(Value::from)
        .ok_or_else(|| absent(&item))
}

fn absent(item: &Value) -> Error {
    Error::invalid(format!("{} is not in the list", item.describe()))
}

/// As in Ansible, it keeps the items before one that is undefined.
fn extend(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let [items] = args.exactly(["iterable"])?;
    for item in run.items(&items)? {
        push(run, list, run.templar.force(item)?.defined()?.clone())?;
    }
    Ok(Value::None)
}

fn insert(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let [index, item] = args.exactly(["index", "object"])?;
    let index = integer(&index)?;
    edit(run, list, |items| items.insert(clamped(index, items.len()), item))
}

fn pop(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let [index] = args.bind(["index"])?;
    let index = index.integer_or(-1)?;
    let popped = change(run, list, |items| {
        let length = items.len();
        (-(length as i128)..length as i128).contains(&index).then(|| items.remove(clamped(index, length)))
    });
    popped?.ok_or_else(|| Error::invalid(format!("the list has no item {index}")))
}

fn remove(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let [item] = args.exactly(["value"])?;
    let index = run.position(list, &item, 0)?.ok_or_else(|| absent(&item))?;
    edit(run, list, |items| drop(items.remove(index)))
}

fn sort(run: &Run, list: &Value, args: Args) -> Result<Value> {
    let [reverse] = args.bind(["reverse"]).map_err(Error::fatal)?;
    let keyed = run.templar.iterate(&run.rendered(list)?)?.into_iter().zip(run.items(list)?).collect();
    let sorted = ops::sort_by_key(keyed, |(key, _)| key, reverse.flag_or(false)?)?;
    edit(run, list, |items| *items = sorted.into_iter().map(|(_, item)| item).collect())
}
