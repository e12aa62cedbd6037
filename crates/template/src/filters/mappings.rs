//! Between dictionaries and lists.

use super::Family;
use super::input::{Optional, elements, expected, is_mapping, mapping};
use crate::{Args, Dict, Error, Result, Templar, Value, dict};

pub const FILTERS: Family = &[
    ("dict2items", dict2items),
    ("items", |templar, value, args| {
        args.bind([]).and_then(|[]| pairs(templar, &value, pair)).map(Value::from)
    }),
    ("items2dict", items2dict),
    ("rekey_on_member", rekey_on_member),
    ("subelements", subelements),
];

pub fn pair(key: Value, value: Value) -> Value {
    Value::tuple([key, value])
}

/// Makes one thing of each entry.
pub fn pairs<T>(templar: &Templar, value: &Value, make: impl Fn(Value, Value) -> T) -> Result<Vec<T>> {
    mapping(templar, value)?
        .iter()
        .map(|(key, item)| Ok(make(key.clone(), item.defined()?.clone())))
        .collect()
}

fn field_names(args: Args) -> Result<(Value, Value)> {
    let [key, value] = args.bind(["key_name", "value_name"])?;
    Ok((key.unwrap_or_else(|| "key".into()), value.unwrap_or_else(|| "value".into())))
}

fn dict2items(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (key_name, value_name) = field_names(args)?;
    let item = |key, value| Value::from(dict! {key_name.clone() => key, value_name.clone() => value});
    pairs(templar, &value, item).map(Value::from)
}

fn items2dict(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (key_name, value_name) = field_names(args)?;
    let items = value.as_list().ok_or_else(|| expected("a list", &value))?;
    let entry = |item| {
        let key = required_member(templar, item, &key_name)?;
        Ok((key.hashable()?.clone(), required_member(templar, item, &value_name)?))
    };
    items.iter().map(entry).collect::<Result<Dict>>().map(Value::from)
}

fn member(templar: &Templar, item: &Value, key: &Value) -> Result<Option<Value>> {
    if !is_mapping(item) && (item.as_list().is_none() || key.as_int().is_none()) {
        return Err(expected(&format!("a dictionary with the key {}", key.describe()), item));
    }
    let found = match item {
        Value::Dict(dict) => dict.get(key).cloned(),
        _ => Some(templar.item(item, key)?).filter(|found| !found.is_undefined()),
    };
    found.map(|found| found.defined().cloned()).transpose()
}

fn missing(key: &Value) -> Error {
    Error::invalid(format!("an item has no key {}", key.describe()))
}

fn required_member(templar: &Templar, item: &Value, key: &Value) -> Result<Value> {
    member(templar, item, key)?.ok_or_else(|| missing(key))
}

/// A list's items or a dictionary's values.
fn records(templar: &Templar, value: &Value) -> Result<Vec<Value>> {
    match value {
        Value::List(_) | Value::Tuple(_) => elements(templar, value),
        _ if is_mapping(value) => pairs(templar, value, |_, item| item),
        _ => Err(expected("a list or a dictionary", value)),
    }
}

fn rekey_on_member(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([key], [duplicates]) = args.bind_required(["key"], ["duplicates"])?;
    let overwrite = duplicates.one_of("`duplicates`", &[("error", false), ("overwrite", true)])?;
    let mut rekeyed = Dict::default();
    for record in records(templar, &value)? {
        let name = required_member(templar, &record, &key)?;
        if rekeyed.insert(name.hashable()?.clone(), record).is_some() && !overwrite {
            return Err(Error::invalid(format!("two items have {} as their key", name.describe())));
        }
    }
    Ok(rekeyed.into())
}

fn subelements(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([path], [skip_missing]) = args.bind_required(["subelements"], ["skip_missing"])?;
    let skip_missing = skip_missing.flag_or(false)?;
    let path = match path.as_str() {
        Some(dotted) => dotted.split('.').map(Value::from).collect(),
        None => elements(templar, &path)?,
    };
    let mut result = Vec::new();
    'records: for record in records(templar, &value)? {
        let mut found = record.clone();
        for key in &path {
            found = match member(templar, &found, key)? {
                Some(inner) => inner,
                None if skip_missing => continue 'records,
                None => return Err(missing(key).with_hint("`skip_missing=true` passes over such items")),
            };
        }
        let children = found.as_list().ok_or_else(|| expected("the key to hold a list", &found))?;
        result.extend(children.iter().map(|child| pair(record.clone(), child.clone())));
    }
    Ok(result.into())
}
