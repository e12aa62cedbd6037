//! Looking into values, views included.

use std::borrow::Cow;

use super::{Templar, deferred};
use crate::error::Missing;
use crate::limits::Depth;
use crate::limits::item_count;
use crate::{Error, ErrorKind, Result, Text, Value, View, methods, ops};

impl Templar<'_> {
    /// What a `for` loop would see: a list's items, a mapping's keys or a string's characters.
    pub fn iterate(&self, value: &Value) -> Result<Vec<Value>> {
        match value {
            Value::Str(text) => item_count(text.chars().count())?,
            Value::Bytes(bytes) => item_count(bytes.len())?,
            _ => 0,
        };
        Ok(match value.defined()? {
            Value::List(items) | Value::Tuple(items) => items.to_vec(),
            Value::Dict(dict) => dict.keys().map(inert).collect(),
            Value::Str(text) => text
                .chars()
                .map(|character| Text::marked(character.to_string(), text.marks()).into())
                .collect(),
            Value::Bytes(bytes) => bytes.iter().map(|byte| Value::Int((*byte).into())).collect(),
            Value::View(view) => self.scope.view_keys(view)?.into_iter().map(Value::Str).collect(),
            _ => return Err(Error::invalid(format!("'{}' object is not iterable", value.type_name()))),
        })
    }

    /// As [`Templar::iterate`], without copying a list.
    pub(crate) fn peruse<'v>(&self, value: &'v Value) -> Result<Cow<'v, [Value]>> {
        value.as_list().map_or_else(|| self.iterate(value).map(Cow::Owned), |items| Ok(items.into()))
    }

    /// `container[key]`, which is undefined when there is no such item or attribute.
    pub fn item(&self, container: &Value, key: &Value) -> Result<Value> {
        let found = match (container, key) {
            (Value::Undefined(_), _) => Some(container.clone()),
            (_, Value::Undefined(_)) => Some(key.clone()),
            _ => self.find_item(container, key)?,
        };
        Ok(found.unwrap_or_else(|| no_attribute(container, key)))
    }

    pub(crate) fn find_item(&self, container: &Value, key: &Value) -> Result<Option<Value>> {
        match (container, key) {
            (Value::View(view), Value::Str(name)) => self.find_in_view(view, name, &[]),
            _ => Ok(ops::index(container, key).or_else(|| methods::property(container, key.as_str()?))),
        }
    }

    pub(crate) fn find_in_view(&self, view: &View, name: &str, path: &[&Value]) -> Result<Option<Value>> {
        let _depth = Depth::enter()?;
        self.scope.view_part(view, name, path).transpose().map(deferred).transpose()
    }

    /// `item in container`.
    pub fn contains(&self, container: &Value, item: &Value) -> Result<bool> {
        match container {
            Value::View(_) => Ok(self.find_item(container, item.hashable()?)?.is_some()),
            _ => ops::contains(container, item),
        }
    }
}

/// A dict's key as a value. Keys are never rendered.
pub fn inert(key: &Value) -> Value {
    match key {
        Value::Str(text) if text.is_template() => Text::marked(text.as_str(), text.marks()).into(),
        _ => key.clone(),
    }
}

pub fn no_attribute(container: &Value, key: &Value) -> Value {
    let subject = match container {
        Value::View(view) => format!("'{}'", view.kind),
        _ => format!("object of type '{}'", container.type_name()),
    };
    let error = Error::new(ErrorKind::Undefined, format!("{subject} has no attribute {}", key.describe()));
    match (container, key) {
        (Value::Dict(_) | Value::View(_), Value::Str(name)) if !name.is_secret() => {
            error.with_missing(Missing::Key(name.clone(), container.clone())).into()
        }
        _ => error.into(),
    }
}
