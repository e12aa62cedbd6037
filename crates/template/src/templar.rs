//! Renders values against one scope.

use crate::{Args, Dict, Error, Result, Scope, Value, filters, ops, predicates};

pub struct Templar<'a> {
    scope: &'a dyn Scope,
}

impl<'a> Templar<'a> {
    pub fn new(scope: &'a dyn Scope) -> Templar<'a> {
        Templar { scope }
    }

    pub fn scope(&self) -> &'a dyn Scope {
        self.scope
    }

    /// What a `for` loop would see: a list's items, a mapping's keys or a string's characters.
    pub fn iterate(&self, value: &Value) -> Result<Vec<Value>> {
        Ok(match value.defined()? {
            Value::List(items) | Value::Tuple(items) => items.to_vec(),
            Value::Dict(dict) => dict.keys().cloned().collect(),
            Value::Str(text) => text.chars().map(|character| character.to_string().into()).collect(),
            Value::Bytes(bytes) => bytes.iter().map(|byte| Value::Int((*byte).into())).collect(),
            Value::View(view) => self.scope.view_keys(view)?.into_iter().map(Value::Str).collect(),
            _ => return Err(Error::invalid(format!("'{}' object is not iterable", value.type_name()))),
        })
    }

    /// `container[key]`, which is undefined when there is no such item.
    pub fn item(&self, container: &Value, key: &Value) -> Result<Value> {
        let found = match (container, key) {
            (Value::Undefined(_), _) => Some(container.clone()),
            (_, Value::Undefined(_)) => Some(key.clone()),
            (Value::View(view), Value::Str(name)) => self.scope.view_item(view, name)?,
            _ => ops::index(container, key),
        };
        Ok(found.unwrap_or_else(|| {
            let kind = container.type_name();
            Value::undefined(format!("object of type '{kind}' has no attribute {}", key.describe()))
        }))
    }

    /// `item in container`.
    pub fn contains(&self, container: &Value, item: &Value) -> Result<bool> {
        match container {
            Value::View(_) => ops::contains(&self.iterate(container)?.into(), item),
            _ => ops::contains(container, item),
        }
    }

    /// Plain data: views become dicts, and anything undefined inside raises.
    pub fn materialize(&self, value: &Value) -> Result<Value> {
        let each =
            |items: &[Value]| items.iter().map(|item| self.materialize(item)).collect::<Result<Vec<_>>>();
        match value.defined()? {
            Value::List(items) => each(items).map(Value::from),
            Value::Tuple(items) => each(items).map(Value::tuple),
            Value::Dict(_) | Value::View(_) => {
                let entry = |key| self.materialize(&self.item(value, &key)?).map(|item| (key, item));
                self.iterate(value)?.into_iter().map(entry).collect::<Result<Dict>>().map(Value::from)
            }
            _ => Ok(value.clone()),
        }
    }

    /// Applies a filter by name, as `map` does, with the rules for undefined values and marks.
    pub fn filter(&self, name: &str, input: Value, args: Args) -> Result<Value> {
        let unknown =
            || Error::invalid(format!("no filter named '{name}'")).suggesting(name, filters::names());
        let entry = filters::find(name).ok_or_else(unknown)?;
        if !entry.accepts_undefined && input.is_undefined() {
            return Ok(input);
        }
        (entry.call)(self, input, args)
    }

    /// Applies a test by name, as `select` does.
    pub fn test(&self, name: &str, input: Value, args: Args) -> Result<bool> {
        let unknown =
            || Error::invalid(format!("no test named '{name}'")).suggesting(name, predicates::names());
        let entry = predicates::find(name).ok_or_else(unknown)?;
        if !entry.accepts_undefined {
            input.defined()?;
        }
        (entry.call)(self, input, args)
    }
}
