//! Lookups that only rearrange their terms.

use aplomb_project::boolean;
use aplomb_template::filters::Random;
use aplomb_template::limits::item_count;
use aplomb_template::{Error, Result, Value, dict};

use super::Lookup;

/// Opens the lists among `values`, one level deep.
fn spread<'v>(values: impl IntoIterator<Item = &'v Value>) -> Vec<Value> {
    values
        .into_iter()
        .flat_map(|value| value.as_list().unwrap_or(std::slice::from_ref(value)))
        .cloned()
        .collect()
}

pub fn list(lookup: &Lookup) -> Result<Vec<Value>> {
    Ok(lookup.terms.to_vec())
}

pub fn items(lookup: &Lookup) -> Result<Vec<Value>> {
    Ok(spread(lookup.terms))
}

pub fn indexed_items(lookup: &Lookup) -> Result<Vec<Value>> {
    let pair = |(index, item): (usize, Value)| Value::from(vec![index.into(), item]);
    Ok(spread(lookup.terms).into_iter().enumerate().map(pair).collect())
}

pub fn flattened(lookup: &Lookup) -> Result<Vec<Value>> {
    let mut items = lookup.terms.to_vec();
    while items.iter().any(|item| item.as_list().is_some()) {
        items = spread(&items);
    }
    items.retain(|item| !item.is_none());
    Ok(items)
}

/// The terms as lists. Text is a list of one.
fn columns(lookup: &Lookup) -> Result<Vec<Vec<Value>>> {
    if lookup.terms.is_empty() {
        return Err(Error::invalid(format!(
            "with_{} requires at least one element in each list",
            lookup.name
        )));
    }
    let column = |term: &Value| match term {
        Value::Str(_) => Ok(vec![term.clone()]),
        _ => lookup.vars.templar().iterate(term),
    };
    lookup.terms.iter().map(column).collect()
}

pub fn nested(lookup: &Lookup) -> Result<Vec<Value>> {
    let columns = columns(lookup)?;
    item_count(columns.iter().fold(1, |count, column| column.len().saturating_mul(count)))?;
    if columns.iter().any(Vec::is_empty) {
        return Ok(Vec::new());
    }
    Ok(columns.iter().fold(vec![Value::from(Vec::new())], |rows, column| {
        rows.iter().flat_map(|row| column.iter().map(move |item| spread([row, item]).into())).collect()
    }))
}

pub fn together(lookup: &Lookup) -> Result<Vec<Value>> {
    let columns = columns(lookup)?;
    let row =
        |index: usize| spread(columns.iter().map(|column| column.get(index).unwrap_or(&Value::None))).into();
    Ok((0..columns.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect())
}

pub fn random_choice(lookup: &Lookup) -> Result<Vec<Value>> {
    if lookup.terms.is_empty() {
        return Ok(Vec::new());
    }
    aplomb_template::Scope::note_volatile(lookup.vars)?;
    Ok(vec![lookup.terms[Random::system().below(lookup.terms.len() as u128)? as usize].clone()])
}

pub fn subelements(lookup: &Lookup) -> Result<Vec<Value>> {
    let refuse = |why| Err(Error::invalid(format!("`subelements` {why}")));
    let (owners, path, flags) = match lookup.terms {
        [owners @ (Value::List(_) | Value::Tuple(_) | Value::Dict(_)), Value::Str(path), rest @ ..] => {
            match rest {
                [] => (owners, path, lookup.options),
                [Value::Dict(flags)] => (owners, path, &**flags),
                [_] => return refuse("has flags: the optional third item must be a dict"),
                _ => return refuse("expects a list of two or three terms"),
            }
        }
        _ => return refuse("takes first a dict or a list, and second a string"),
    };
    let skip_missing = flags.get("skip_missing").map_or(Ok(false), boolean)?;
    let was_skipped = |value: &Value| {
        value.as_dict().and_then(|result| result.get("skipped")).is_some_and(|flag| *flag != false.into())
    };
    let owners: Vec<&Value> = match owners.as_dict() {
        _ if was_skipped(owners) => Vec::new(),
        Some(owners) => owners.values().collect(),
        None => owners.as_items().iter().collect(),
    };
    let mut pairs = Vec::new();
    for owner in owners.into_iter().filter(|owner| !was_skipped(owner)) {
        if owner.as_dict().is_none() {
            return Err(Error::invalid(format!("`subelements` needs mappings, not {}", owner.type_name())));
        }
        let (owner, found) = match take_out(owner, path) {
            Err(_) if skip_missing => continue,
            taken => taken?,
        };
        let not_list =
            || Error::invalid(format!("the key {path} should point to a list, not {}", found.type_name()));
        let elements = found.as_list().ok_or_else(not_list)?;
        pairs.extend(elements.iter().map(|element| Value::from(vec![owner.clone(), element.clone()])));
    }
    Ok(pairs)
}

/// A mapping without the value at a dotted path, and that value.
fn take_out(owner: &Value, path: &str) -> Result<(Value, Value)> {
    let not_mapping = || Error::invalid(format!("the key before '{path}' should point to a dictionary"));
    let mut owner = owner.as_dict().ok_or_else(not_mapping)?.clone();
    let missing = |key| Error::invalid(format!("could not find '{key}' key in iterated item"));
    let found = match path.split_once('.') {
        None => owner.shift_remove(path).ok_or_else(|| missing(path))?,
        Some((key, rest)) => {
            let inner = owner.get_mut(key).ok_or_else(|| missing(key))?;
            let found;
            (*inner, found) = take_out(inner, rest)?;
            found
        }
    };
    Ok((owner.into(), found))
}

pub fn dict(lookup: &Lookup) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    for term in lookup.terms {
        let mapping = term.as_dict().ok_or_else(|| {
            Error::invalid(format!("the 'dict' lookup plugin expects a dictionary, not {}", term.type_name()))
        })?;
        items.extend(
            mapping
                .iter()
                .map(|(key, value)| Value::from(dict! { "key" => key.clone(), "value" => value.clone() })),
        );
    }
    Ok(items)
}
