//! JMESPath queries. The library parses them. They run on our own values, which keeps the order of keys
//! and reads no more of a view than the query names.

mod functions;

use jmespath::ast::{Ast, Comparator};

use super::Family;
use super::input::{is_mapping, mapping, string};
use crate::{Args, Dict, Error, Result, Templar, Value, json, limits, ops};

pub const FILTERS: Family = &[("community.general.json_query", json_query)];

/// Parsing and evaluation recurse once for each of these characters at most.
const OPERATORS: &str = ".[({|&!<>=*";
const MOST_OPERATORS: usize = 200;

fn json_query(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [query] = args.exactly(["expr"])?;
    let query = string(&query)?;
    if query.matches(|c| OPERATORS.contains(c)).count() > MOST_OPERATORS {
        return Err(Error::invalid(format!("the query has more than {MOST_OPERATORS} operators")));
    }
    let tree = jmespath::parse(&quote_bare_literals(query)).map_err(|error| {
        Error::invalid(format!("the query is not valid JMESPath near column {}", error.column + 1))
    })?;
    evaluate(templar, &tree, &value)
}

/// Python's JMESPath still reads `` `text` `` as a string, and much content relies on it.
fn quote_bare_literals(mut query: &str) -> String {
    let mut rewritten = String::new();
    while let Some(start) = query.find(['`', '\'', '"']) {
        let (mark, rest) = query[start..].split_at(1);
        let mut escaped = false;
        let is_end = |c: char| {
            let ends = !escaped && mark.starts_with(c);
            escaped = !escaped && c == '\\';
            ends
        };
        let Some((inside, after)) = rest.find(is_end).map(|end| (&rest[..end], &rest[end + 1..])) else {
            break;
        };
        let bare = mark == "`" && json::parse(&inside.replace("\\`", "`")).is_err();
        let (quote, inside) = if bare { ("\"", inside.trim_start()) } else { ("", inside) };
        rewritten.extend([&query[..start], mark, quote, inside, quote, mark]);
        query = after;
    }
    rewritten + query
}

fn is_true(value: &Value) -> Result<bool> {
    Ok(is_number(value) || value.is_truthy()?)
}

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::Float(_))
}

fn evaluate(templar: &Templar, node: &Ast, current: &Value) -> Result<Value> {
    let on_current = |node| evaluate(templar, node, current);
    Ok(match node {
        Ast::Identity { .. } => current.clone(),
        Ast::Literal { value, .. } => json::parse(&value.to_string())?,
        Ast::Field { name, .. } => field(templar, current, name)?,
        Ast::Index { idx, .. } => current.as_list().and_then(|_| ops::index(current, &(*idx).into())).into(),
        Ast::Slice { start, stop, step, .. } if current.as_list().is_some() => {
            ops::slice(current, [&(*start).into(), &(*stop).into(), &(*step).into()])?
        }
        Ast::Slice { .. } => Value::None,
        Ast::Subexpr { lhs, rhs, .. } => evaluate(templar, rhs, &on_current(lhs)?)?,
        Ast::Projection { lhs, rhs, .. } => project(templar, rhs, &on_current(lhs)?)?,
        Ast::Condition { predicate, then, .. } if is_true(&on_current(predicate)?)? => on_current(then)?,
        Ast::Condition { .. } => Value::None,
        Ast::Flatten { node, .. } => on_current(node)?.as_list().map(flatten).transpose()?.into(),
        Ast::ObjectValues { node, .. } => match on_current(node)? {
            object if is_mapping(&object) => mapping(templar, &object)?.values().cloned().collect(),
            _ => Value::None,
        },
        Ast::MultiList { .. } | Ast::MultiHash { .. } if current.is_none() => Value::None,
        Ast::MultiList { elements, .. } => elements.iter().map(on_current).collect::<Result<_>>()?,
        Ast::MultiHash { elements, .. } => {
            let entries =
                elements.iter().map(|entry| Ok((entry.key.as_str().into(), on_current(&entry.value)?)));
            entries.collect::<Result<Dict>>()?.into()
        }
        Ast::Not { node, .. } => (!is_true(&on_current(node)?)?).into(),
        Ast::And { lhs, rhs, .. } | Ast::Or { lhs, rhs, .. } => {
            let left = on_current(lhs)?;
            if is_true(&left)? == matches!(node, Ast::Or { .. }) { left } else { on_current(rhs)? }
        }
        Ast::Comparison { comparator, lhs, rhs, .. } => {
            compare(comparator, &on_current(lhs)?, &on_current(rhs)?)?
        }
        Ast::Function { name, args, .. } => functions::call(templar, name, args, current)
            .map_err(|error| error.context(format_args!("{name}()")))?,
        Ast::Expref { .. } => {
            return Err(Error::invalid("`&` is allowed only in an argument of a function that takes it"));
        }
    })
}

fn field(templar: &Templar, object: &Value, name: &str) -> Result<Value> {
    let found = match object.defined()? {
        Value::Dict(dict) => dict.get(name).cloned(),
        Value::View(view) => templar.scope().view_item(view, name)?,
        _ => None,
    };
    found.unwrap_or_default().defined().cloned()
}

fn project(templar: &Templar, node: &Ast, list: &Value) -> Result<Value> {
    let Some(items) = list.as_list() else { return Ok(Value::None) };
    items
        .iter()
        .map(|item| evaluate(templar, node, item))
        .filter(|result| !matches!(result, Ok(Value::None)))
        .collect()
}

fn flatten(items: &[Value]) -> Result<Value> {
    let flat = items.iter().flat_map(|item| item.as_list().unwrap_or(std::slice::from_ref(item)));
    limits::item_count(flat.clone().count())?;
    Ok(flat.cloned().collect())
}

fn compare(comparator: &Comparator, a: &Value, b: &Value) -> Result<Value> {
    let equal = || Ok::<_, Error>(is_number(a) == is_number(b) && ops::equals(a, b)?);
    let has_order = |value: &Value| is_number(value) || value.as_str().is_some();
    Ok(Value::Bool(match comparator {
        Comparator::Equal => equal()?,
        Comparator::NotEqual => !equal()?,
        _ if !has_order(a) || !has_order(b) => return Ok(Value::None),
        Comparator::LessThan => ops::compare(a, b)?.is_lt(),
        Comparator::LessThanEqual => ops::compare(a, b)?.is_le(),
        Comparator::GreaterThan => ops::compare(a, b)?.is_gt(),
        Comparator::GreaterThanEqual => ops::compare(a, b)?.is_ge(),
    }))
}
