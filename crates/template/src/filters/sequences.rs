//! Measuring, cutting and joining one sequence.

use super::Family;
use super::input::{Attribute, Optional, elements, expected, size, stringify};
use crate::{Args, Error, Result, Templar, Value, limits, ops};

pub const FILTERS: Family = &[
    ("batch", batch),
    ("count", length),
    ("first", |templar, value, args| end(templar, value, args, 0)),
    ("flatten", flatten),
    ("join", join),
    ("last", |templar, value, args| end(templar, value, args, -1)),
    ("length", length),
    ("list", |templar, value, args| args.bind([]).and_then(|[]| elements(templar, &value)).map(Value::from)),
    ("reverse", reverse),
    ("slice", slice),
];

fn length(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    Ok(Value::from(match &value {
        Value::Str(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) | Value::Tuple(items) => items.len(),
        Value::Dict(dict) => dict.len(),
        Value::View(view) => templar.scope().view_keys(view)?.len(),
        _ => return Err(expected("a string, a list or a dictionary", &value)),
    }))
}

fn end(templar: &Templar, value: Value, args: Args, index: i32) -> Result<Value> {
    args.bind([])?;
    let sequence = match value {
        Value::Str(_) | Value::List(_) | Value::Tuple(_) => value,
        _ => templar.iterate(&value)?.into(),
    };
    Ok(ops::index(&sequence, &index.into()).unwrap_or_else(|| Value::undefined("the sequence is empty")))
}

fn join(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [separator, attribute] = args.bind(["d", "attribute"])?;
    let separator = separator.map(|separator| separator.to_text()).transpose()?;
    let attribute = Attribute::new(attribute);
    let mut joined = String::new();
    for (index, item) in templar.peruse(&value)?.iter().enumerate() {
        joined.extend(separator.as_deref().filter(|_| index > 0));
        match &*attribute.seen_in(templar, item)? {
            Value::Str(text) => joined += text,
            other => joined += &stringify(templar, other)?,
        }
        limits::text_length(joined.len())?;
    }
    Ok(joined.into())
}

fn reverse(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    Ok(match value.as_str() {
        Some(text) => String::from_iter(text.chars().rev()).into(),
        None => elements(templar, &value)?.into_iter().rev().collect(),
    })
}

fn flatten(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [levels, skip_nulls] = args.bind(["levels", "skip_nulls"])?;
    let mut flat = Vec::new();
    flatten_into(
        &mut flat,
        &templar.iterate(&value)?,
        levels.size_or(usize::MAX)?,
        skip_nulls.flag_or(true)?,
    )?;
    Ok(flat.into())
}

pub fn flatten_into(flat: &mut Vec<Value>, items: &[Value], levels: usize, skip_nulls: bool) -> Result<()> {
    for item in items {
        match item.defined()?.as_list() {
            Some(inner) if levels > 0 => flatten_into(flat, inner, levels - 1, skip_nulls)?,
            _ if skip_nulls && (item.is_none() || matches!(item.as_str(), Some("None" | "null"))) => {}
            _ => flat.push(item.clone()),
        }
    }
    limits::item_count(flat.len()).map(drop)
}

/// The count that `batch` and `slice` take, and their filler.
fn count_and_filler(args: Args, name: &str) -> Result<(usize, Option<Value>)> {
    let ([count], [filler]) = args.bind_required([name], ["fill_with"])?;
    match size(&count)? {
        0 => Err(Error::invalid(format!("`{name}` must be at least 1"))),
        count => Ok((limits::item_count(count)?, filler.given())),
    }
}

fn filled(items: &[Value], filler: &Option<Value>, length: usize) -> Value {
    items.iter().chain(filler.iter().cycle()).take(length).cloned().collect()
}

fn batch(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (length, filler) = count_and_filler(args, "linecount")?;
    Ok(elements(templar, &value)?.chunks(length).map(|row| filled(row, &filler, length)).collect())
}

fn slice(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let (count, filler) = count_and_filler(args, "slices")?;
    let items = elements(templar, &value)?;
    let (length, longer) = (items.len() / count, items.len() % count);
    let start = |index: usize| index * length + index.min(longer);
    Ok((0..count).map(|index| filled(&items[start(index)..start(index + 1)], &filler, length + 1)).collect())
}
