//! Turning a rendered value into plain data.

use std::sync::Arc;

use super::Templar;
use crate::limits::Depth;
use crate::{Dict, Error, ErrorKind, Result, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Finish {
    /// For a result: it drops what is omitted, makes lists of tuples and raises what is undefined.
    Strict,
    /// The same, but what is undefined stays.
    Lenient,
    /// For an operand: it only expands views and raises what is undefined.
    Operand,
}

impl Templar<'_> {
    /// Plain data: views become dicts, and anything undefined inside raises.
    pub fn materialize(&self, value: &Value) -> Result<Value> {
        self.finish(value, Finish::Operand)
    }

    pub(crate) fn finish(&self, value: &Value, finish: Finish) -> Result<Value> {
        Ok(self.finished_form(value, finish)?.unwrap_or_else(|| value.clone()))
    }

    fn finished_form(&self, value: &Value, finish: Finish) -> Result<Option<Value>> {
        if !self.survey(value)?.unfinished {
            return Ok(None);
        }
        let _depth = Depth::enter()?;
        match value {
            Value::Undefined(error) if finish == Finish::Lenient && error.kind() != ErrorKind::Unknown => {
                Ok(None)
            }
            Value::Undefined(error) => Err(Error::clone(error)),
            Value::View(_) => self.finish(&self.entries(value)?.into(), finish).map(Some),
            _ if finish == Finish::Operand => value.rebuild(|child| self.finished_form(child, finish)),
            Value::Omit => Ok(None),
            Value::Object(_) => Err(not_data(value)),
            Value::Str(_) => Err(Error::invalid("an inline `if` is false and has no `else`")
                .with_hint("add `else ''`, or `else omit` to leave the value out")),
            _ => Ok(tidy(value, value.rebuild(|child| self.finished_form(child, finish))?)),
        }
    }

    /// A mapping's own entries. Views among them stay unread.
    pub(crate) fn entries(&self, mapping: &Value) -> Result<Dict> {
        let entry = |key| self.item(mapping, &key).map(|item| (key, item));
        self.iterate(mapping)?.into_iter().map(entry).collect()
    }

    /// Refuses a value that would take a template's own objects out of it.
    pub(crate) fn refuse_objects(&self, value: &Value) -> Result<()> {
        let is_object = &mut |value: &Value| matches!(value, Value::Object(_));
        self.survey(value)?
            .object
            .then(|| value.find(is_object))
            .flatten()
            .map_or(Ok(()), |found| Err(not_data(found)))
    }
}

/// Drops a container's omitted children, and makes a list of a tuple.
fn tidy(original: &Value, rebuilt: Option<Value>) -> Option<Value> {
    let is_kept = |child: &Value| !matches!(child, Value::Omit);
    let omits = !rebuilt.as_ref().unwrap_or(original).children().all(is_kept);
    if !omits && !matches!(original, Value::Tuple(_)) {
        return rebuilt;
    }
    Some(match rebuilt.unwrap_or_else(|| original.clone()) {
        Value::Dict(mut dict) => {
            Arc::make_mut(&mut dict).retain(|_, child| is_kept(child));
            Value::Dict(dict)
        }
        sequence => sequence.children().filter(|child| is_kept(child)).cloned().collect(),
    })
}

fn not_data(object: &Value) -> Error {
    let error = Error::invalid(format!("a value of type '{}' cannot be a result", object.type_name()));
    match object.type_name() {
        "method" => error.with_hint("call it with `()`; to read a key of that name, write it as `['items']`"),
        _ => error,
    }
}
