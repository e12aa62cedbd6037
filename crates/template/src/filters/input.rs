//! Reading a filter's or a test's input and arguments.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Dict, Error, Result, Templar, Text, Value};

/// Says that a value has the wrong type, or raises its own error if it is undefined.
pub fn expected(wanted: &str, value: &Value) -> Error {
    let mismatch = || Error::invalid(format!("expected {wanted}, but got '{}'", value.type_name()));
    value.defined().err().unwrap_or_else(mismatch)
}

pub fn string(value: &Value) -> Result<&Text> {
    value.as_text().ok_or_else(|| expected("a string", value))
}

pub fn integer(value: &Value) -> Result<i128> {
    value.as_int().ok_or_else(|| expected("an integer", value))
}

pub fn number(value: &Value) -> Result<f64> {
    value.as_float().ok_or_else(|| expected("a number", value))
}

/// An integer as a size: a negative one counts as 0.
pub fn size(value: &Value) -> Result<usize> {
    Ok(integer(value)?.clamp(0, isize::MAX as i128) as usize)
}

/// What the table has for a name. The error lists the names that it knows.
pub fn one_of<T: Copy>(what: &str, name: &Value, table: &[(&str, T)]) -> Result<T> {
    let found = table.iter().find(|(known, _)| name.as_str() == Some(known));
    found.map(|(_, meaning)| *meaning).ok_or_else(|| {
        let known: Vec<_> = table.iter().map(|(known, _)| *known).collect();
        Error::invalid(format!("{what} must be one of {}, not {}", known.join(", "), name.describe()))
    })
}

/// Python's `str()`, which also reads views.
pub fn stringify(templar: &Templar, value: &Value) -> Result<Text> {
    match value {
        Value::Str(text) => Ok(text.clone()),
        _ => templar.materialize(value)?.to_text(),
    }
}

/// What iterating gives, for a filter that uses every element and so fails on an undefined one.
pub fn elements(templar: &Templar, value: &Value) -> Result<Vec<Value>> {
    let items = templar.iterate(value)?;
    items.iter().try_for_each(|item| item.defined().map(drop))?;
    Ok(items)
}

pub fn is_mapping(value: &Value) -> bool {
    matches!(value, Value::Dict(_) | Value::View(_))
}

pub fn is_iterable(value: &Value) -> bool {
    is_mapping(value) || matches!(value, Value::Str(_) | Value::Bytes(_) | Value::List(_) | Value::Tuple(_))
}

/// A dict, or a view's own entries. Views among them stay unread.
pub fn mapping(templar: &Templar, value: &Value) -> Result<Arc<Dict>> {
    match value {
        Value::Dict(dict) => Ok(dict.clone()),
        Value::View(_) => templar.entries(value).map(Arc::new),
        _ => Err(expected("a dictionary", value)),
    }
}

/// An optional argument. Passing `None` is the same as leaving it out.
pub trait Optional: Sized {
    fn given(self) -> Option<Value>;

    fn flag_or(self, default: bool) -> Result<bool>;

    fn integer_or(self, default: i128) -> Result<i128> {
        self.given().map_or(Ok(default), |value| integer(&value))
    }

    fn size_or(self, default: usize) -> Result<usize> {
        self.given().map_or(Ok(default), |value| size(&value))
    }

    fn string_or(self, default: &str) -> Result<Text> {
        self.given().map_or_else(|| Ok(default.into()), |value| string(&value).cloned())
    }

    /// The first row of the table is the default.
    fn one_of<T: Copy>(self, what: &str, table: &[(&str, T)]) -> Result<T> {
        self.given().map_or(Ok(table[0].1), |name| one_of(what, &name, table))
    }
}

impl Optional for Option<Value> {
    fn given(self) -> Option<Value> {
        self.filter(|value| !value.is_none())
    }

    fn flag_or(self, default: bool) -> Result<bool> {
        self.map_or(Ok(default), |value| value.is_truthy())
    }
}

/// The `attribute` argument of `map`, `sort` and the like: a dotted path, where digits are indexes.
#[derive(Default)]
pub struct Attribute {
    path: Vec<Value>,
    fallback: Option<Value>,
}

impl Attribute {
    pub fn new(attribute: Option<Value>) -> Attribute {
        let step = |part: &str| {
            let index = part.parse::<u64>().ok().filter(|_| !part.starts_with('+'));
            index.map_or_else(|| part.into(), Value::from)
        };
        let path = match attribute.given() {
            Some(Value::Str(text)) => text.split('.').map(step).collect(),
            key => key.into_iter().collect(),
        };
        Attribute { path, fallback: None }
    }

    pub fn or(self, fallback: Option<Value>) -> Attribute {
        Attribute { fallback: fallback.given(), ..self }
    }

    /// As [`Attribute::of`], without a copy of the item where there is no path.
    pub fn seen_in<'v>(&self, templar: &Templar, item: &'v Value) -> Result<Cow<'v, Value>> {
        if self.path.is_empty() { Ok(Cow::Borrowed(item)) } else { self.of(templar, item).map(Cow::Owned) }
    }

    /// The result may be undefined.
    pub fn of(&self, templar: &Templar, item: &Value) -> Result<Value> {
        self.path.iter().try_fold(item.clone(), |container, key| {
            let found = templar.item(&container, key)?;
            Ok(self.fallback.as_ref().filter(|_| found.is_undefined()).cloned().unwrap_or(found))
        })
    }
}
