//! JMESPath's built-in functions. Many are a filter of the same name.

use jmespath::ast::Ast;

use super::{evaluate, is_number};
use crate::filters::input::{expected, is_mapping, mapping, number, string};
use crate::filters::mappings::pair;
use crate::filters::numbers::{to_float, to_integer};
use crate::{Args, Dict, Error, Result, Templar, Value, json, ops};

pub fn call(templar: &Templar, name: &str, arguments: &[Ast], current: &Value) -> Result<Value> {
    let each = |list: &Ast, node: &Ast| {
        let with_result = |item: &Value| Ok(pair(evaluate(templar, node, item)?, item.clone()));
        array(&evaluate(templar, list, current)?)?.iter().map(with_result).collect::<Result<Value>>()
    };
    let part = |pair: &Value, index: i32| ops::index(pair, &index.into());
    match (name, arguments) {
        ("map", [Ast::Expref { ast, .. }, list]) => {
            Ok(array(&each(list, ast)?)?.iter().map(|pair| part(pair, 0)).collect())
        }
        ("sort_by", [list, Ast::Expref { ast, .. }]) => {
            let sorted = ordered(templar, "sort", &each(list, ast)?, Some(0))?;
            Ok(array(&sorted)?.iter().map(|pair| part(pair, 1)).collect())
        }
        ("min_by" | "max_by", [list, Ast::Expref { ast, .. }]) => {
            Ok(part(&ordered(templar, &name[..3], &each(list, ast)?, Some(0))?, 1).into())
        }
        _ => {
            let values = arguments.iter().map(|argument| evaluate(templar, argument, current));
            call_with_values(templar, name, &values.collect::<Result<Vec<_>>>()?)
        }
    }
}

fn array(value: &Value) -> Result<&[Value]> {
    value.as_list().ok_or_else(|| expected("an array", value))
}

/// Runs `sort`, `min` or `max` on the items or on one element of each. An empty list has no extreme.
fn ordered(templar: &Templar, filter: &str, list: &Value, element: Option<i32>) -> Result<Value> {
    if array(list)?.is_empty() && filter != "sort" {
        return Ok(Value::None);
    }
    let keyword = vec![("case_sensitive".into(), true.into()), ("attribute".into(), element.into())];
    templar.filter(filter, list.clone(), Args { keyword, ..Args::default() })?.defined().cloned()
}

fn call_with_values(templar: &Templar, name: &str, arguments: &[Value]) -> Result<Value> {
    let filter =
        |name, value: &Value| templar.filter(name, value.clone(), Args::default())?.defined().cloned();
    Ok(match (name, arguments) {
        ("abs" | "length" | "reverse" | "sum", [value]) => filter(name, value)?,
        ("avg", [list]) if array(list)?.is_empty() => Value::None,
        ("avg", [list]) => ops::divide(&filter("sum", list)?, &array(list)?.len().into())?,
        ("ceil", [value]) => to_integer(&number(value)?.ceil().into())?.into(),
        ("floor", [value]) => to_integer(&number(value)?.floor().into())?.into(),
        ("contains", [subject, item]) => ops::contains(subject, item)?.into(),
        ("starts_with", [text, part]) => string(text)?.starts_with(string(part)?.as_str()).into(),
        ("ends_with", [text, part]) => string(text)?.ends_with(string(part)?.as_str()).into(),
        ("join", [glue, list]) => {
            let parts = array(list)?.iter().map(|item| Ok(string(item)?.as_str()));
            parts.collect::<Result<Vec<_>>>()?.join(string(glue)?).into()
        }
        ("keys", [object]) => mapping(templar, object)?.keys().cloned().collect(),
        ("values", [object]) => mapping(templar, object)?.values().cloned().collect(),
        ("max" | "min" | "sort", [list]) => ordered(templar, name, list, None)?,
        ("merge", [_, ..]) => {
            let objects =
                arguments.iter().map(|object| mapping(templar, object)).collect::<Result<Vec<_>>>()?;
            Dict::from_iter(objects.iter().flat_map(|object| Dict::clone(object))).into()
        }
        ("not_null", [_, ..]) => arguments.iter().find(|value| !value.is_none()).cloned().into(),
        ("to_array", [value]) if value.as_list().is_none() => vec![value.clone()].into(),
        ("to_array", [value]) | ("to_string", [value @ Value::Str(_)]) => value.clone(),
        ("to_string", [value]) => {
            let options =
                json::Options { separators: Some((",".to_owned(), ":".to_owned())), ..Default::default() };
            json::dump(&templar.materialize(value)?, &options)?.into()
        }
        ("to_number", [value @ Value::Str(_)]) => {
            to_integer(value).map_or_else(|_| to_float(value).into(), Value::Int)
        }
        ("to_number", [value]) => is_number(value).then(|| value.clone()).into(),
        ("type", [value]) => type_name(value).into(),
        _ => {
            return Err(Error::invalid(format!(
                "there is no such function of {} argument(s)",
                arguments.len()
            )));
        }
    })
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::None => "null",
        Value::Bool(_) => "boolean",
        Value::List(_) | Value::Tuple(_) => "array",
        _ if is_number(value) => "number",
        _ if is_mapping(value) => "object",
        _ => "string",
    }
}
