//! The methods of dicts. Views have those that only read.

use std::sync::Arc;

use super::{ContainerMethod, plain};
use crate::eval::Run;
use crate::filters::input::{expected, is_mapping};
use crate::limits::item_count;
use crate::templar::inert;
use crate::{Args, Dict, Error, Result, Value};

/// As in Ansible, `keys`, `values` and `items` give lists.
pub fn reading(name: &str) -> Option<ContainerMethod> {
    Some(match name {
        "copy" => |run, dict, args| plain(args, entries(run, dict)?),
        "get" => get,
        "items" => |run, dict, args| {
            plain(
                args,
                entries(run, dict)?
                    .into_iter()
                    .map(|(key, value)| Value::tuple([key, value]))
                    .collect::<Value>(),
            )
        },
        "keys" => |run, dict, args| plain(args, run.items(dict)?),
        "values" => |run, dict, args| plain(args, entries(run, dict)?.into_values().collect::<Value>()),
        _ => return None,
    })
}

pub fn changing(name: &str) -> Option<ContainerMethod> {
    Some(match name {
        "clear" => |run, dict, args| {
            args.bind([]).and_then(|[]| change(run, dict, Dict::clear)).map(|()| Value::None)
        },
        "pop" => pop,
        "popitem" => pop_item,
        "setdefault" => set_default,
        "update" => update,
        _ => return None,
    })
}

fn entries(run: &Run, mapping: &Value) -> Result<Dict> {
    run.templar.entries(&run.current(mapping))
}

fn change<T>(run: &Run, dict: &Value, change: impl FnOnce(&mut Dict) -> T) -> Result<T> {
    run.mutate(dict, |contents| match contents {
        Value::Dict(entries) => {
            let result = change(Arc::make_mut(entries));
            item_count(entries.len()).map(|_| result)
        }
        other => Err(expected("a dictionary", other)),
    })
}

fn get(run: &Run, mapping: &Value, args: Args) -> Result<Value> {
    let ([key], [default]) = args.bind_required(["key"], ["default"])?;
    Ok(run.templar.find_item(&run.current(mapping), key.hashable()?)?.or(default).unwrap_or_default())
}

fn pop(run: &Run, dict: &Value, args: Args) -> Result<Value> {
    let ([key], [default]) = args.bind_required(["key"], ["default"])?;
    let key = key.hashable()?;
    let removed = change(run, dict, |entries| entries.shift_remove(key))?;
    removed.or(default).ok_or_else(|| Error::invalid(format!("the dict has no key {}", key.describe())))
}

fn pop_item(run: &Run, dict: &Value, args: Args) -> Result<Value> {
    args.bind([])?;
    let (key, value) = change(run, dict, Dict::pop)?.ok_or_else(|| Error::invalid("the dict is empty"))?;
    Ok(Value::tuple([inert(&key), value]))
}

fn set_default(run: &Run, dict: &Value, args: Args) -> Result<Value> {
    let ([key], [default]) = args.bind_required(["key"], ["default"])?;
    let key = key.hashable()?.clone();
    change(run, dict, |entries| entries.entry(key).or_insert(default.unwrap_or_default()).clone())
}

/// As in Ansible, it keeps the entries before one that is undefined.
fn update(run: &Run, dict: &Value, args: Args) -> Result<Value> {
    for (key, value) in given_entries(run, args)? {
        let value = run.templar.force(value)?.defined()?.clone();
        change(run, dict, |entries| entries.insert(key, value))?;
    }
    Ok(Value::None)
}

/// The arguments of `dict()` and `update()`: a mapping or a list of pairs, then keywords.
pub fn given_entries(run: &Run, args: Args) -> Result<Vec<(Value, Value)>> {
    let keywords = args.keyword_dict();
    let [source] = Args::new(args.positional).bind(["iterable"])?;
    let mut given: Vec<_> = match source {
        Some(mapping) if is_mapping(&mapping) => entries(run, &mapping)?.into_iter().collect(),
        Some(pairs) => run.items(&pairs)?.into_iter().map(|item| pair(run, item)).collect::<Result<_>>()?,
        None => Vec::new(),
    };
    given.extend(keywords);
    Ok(given)
}

fn pair(run: &Run, item: Value) -> Result<(Value, Value)> {
    let parts = run.items(&run.templar.force(item)?)?;
    let [key, value] = parts.try_into().map_err(|_| Error::invalid("each item must be a key and a value"))?;
    Ok((run.templar.force(key)?.hashable()?.clone(), value))
}

/// `dict.fromkeys()`
pub fn from_keys(run: &Run, args: Args) -> Result<Value> {
    let ([keys], [value]) = args.bind_required(["iterable"], ["value"])?;
    let value = value.unwrap_or_default();
    let entry = |key| Ok((run.templar.force(key)?.hashable()?.clone(), value.clone()));
    run.items(&keys)?.into_iter().map(entry).collect::<Result<Dict>>().map(Value::from)
}
