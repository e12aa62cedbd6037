//! Tests of a task's registered result.

use super::Family;
use crate::filters::input::expected;
use crate::{Args, Dict, Result, Templar, Value};

pub const TESTS: Family = &[
    ("change", changed),
    ("changed", changed),
    ("failed", failed),
    ("failure", failed),
    ("finished", |_, value, args| flag(result(&value, args)?, "finished", true)),
    ("reachable", |_, value, args| Ok(!flag(result(&value, args)?, "unreachable", false)?)),
    ("skip", skipped),
    ("skipped", skipped),
    ("started", |_, value, args| flag(result(&value, args)?, "started", true)),
    ("succeeded", succeeded),
    ("success", succeeded),
    ("successful", succeeded),
    ("timedout", timed_out),
    ("unreachable", |_, value, args| flag(result(&value, args)?, "unreachable", false)),
];

fn result(value: &Value, args: Args) -> Result<&Dict> {
    args.bind([])?;
    value.as_dict().ok_or_else(|| expected("a task's result", value))
}

fn flag(result: &Dict, key: &str, when_absent: bool) -> Result<bool> {
    result.get(key).map_or(Ok(when_absent), Value::is_truthy)
}

fn failed(_: &Templar, value: Value, args: Args) -> Result<bool> {
    flag(result(&value, args)?, "failed", false)
}

fn succeeded(templar: &Templar, value: Value, args: Args) -> Result<bool> {
    failed(templar, value, args).map(|failed| !failed)
}

fn skipped(_: &Templar, value: Value, args: Args) -> Result<bool> {
    flag(result(&value, args)?, "skipped", false)
}

/// A loop's result that does not say has changed if one of its items has.
fn changed(_: &Templar, value: Value, args: Args) -> Result<bool> {
    let result = result(&value, args)?;
    let items = result.get("results").and_then(Value::as_list).unwrap_or_default();
    flag(
        result,
        "changed",
        items.iter().filter_map(Value::as_dict).any(|item| flag(item, "changed", false) == Ok(true)),
    )
}

fn timed_out(_: &Templar, value: Value, args: Args) -> Result<bool> {
    let timeout = result(&value, args)?.get("timedout").and_then(Value::as_dict);
    timeout.map_or(Ok(false), |timeout| flag(timeout, "period", false))
}
