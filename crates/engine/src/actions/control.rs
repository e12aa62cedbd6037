//! Modules that only read and set variables, or steer the play.

use std::sync::{Arc, LazyLock};

use aplomb_project::boolean;
use aplomb_project::playbook::{RoleCall, check_variable_name, words};
use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Dict, Error, ErrorKind, Result, Text, Value, dict};

use super::{Args, Prepared};
use crate::execution::{Effect, Execution, Reply};
use crate::flow::{IncludeSource, Inclusion};
use crate::variables::Learning;

fn message(reply: Reply) -> Result<Prepared> {
    Ok(Prepared::Ready(Reply { is_message: true, ..reply }))
}

pub fn debug(execution: &Execution, args: &Args) -> Result<Prepared> {
    if args.written("msg").is_some() && args.written("var").is_some() {
        return Err(Error::invalid("parameters are mutually exclusive: msg|var"));
    }
    let needed = execution.number(args.written("verbosity"), "verbosity")?.unwrap_or(0.0);
    if needed > f64::from(execution.flow.run.options.settings.verbosity) {
        let reason = "Verbosity threshold not met.";
        return Ok(Prepared::Ready(Reply::skipped(dict! { "skipped_reason" => reason, "msg" => reason })));
    }
    // Nothing is learned from a message, and it may be costly to render.
    if execution.is_scout() && execution.task.register.is_none() {
        return message(Reply::default());
    }
    if let Some(written) = args.written("var") {
        let expression = expression_of(execution, written)?;
        let value = match execution.vars.templar().expression(&expression) {
            // A fault inside a variable is shown. One in the expression itself fails the task.
            Err(error) if error.kind() != ErrorKind::Undefined && !names_variable(&expression) => {
                return Err(error);
            }
            value => show_undefined(value, execution)?,
        };
        return message(Reply::ok(dict! { expression.as_str() => value }));
    }
    let text = args.rendered(execution, "msg")?;
    let text = text.filter(|text| !matches!(text, Value::Omit)).unwrap_or_else(|| "Hello world!".into());
    message(Reply::ok(dict! { "msg" => text }))
}

fn names_variable(expression: &str) -> bool {
    static PATH: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"\w+(\.\w+|\[(\w+|'[^'\\]*'|"[^"\\]*")\])*"#, Flags::default()).ok());
    PATH.as_ref().is_some_and(|path| matches!(path.fullmatch(expression), Ok(Some(_))))
}

/// Rendered text may come from a host, so it may name a variable but never call anything.
fn expression_of(execution: &Execution, written: &Value) -> Result<Text> {
    if let Some(text) = written.as_text().filter(|text| text.is_trusted() && !text.is_template()) {
        return Ok(text.clone());
    }
    let rendered = execution.vars.resolve(written)?.to_string();
    let origin = written.as_text().and_then(Text::origin);
    if names_variable(&rendered) {
        return Ok(Text::trusted(rendered, origin.cloned()));
    }
    Err(Error::invalid("`var` takes an expression, without braces")
        .at(origin)
        .with_hint("to show a rendered value, use `msg`"))
}

/// `debug` shows an undefined value instead of failing on it.
fn show_undefined(value: Result<Value>, execution: &Execution) -> Result<Value> {
    match value {
        Ok(Value::Undefined(error)) => show_undefined(Err((*error).clone()), execution),
        Ok(Value::List(items)) => {
            items.iter().map(|item| show_undefined(Ok(item.clone()), execution)).collect()
        }
        Ok(Value::Dict(dict)) => {
            let pairs = dict
                .iter()
                .map(|(key, item)| Ok((key.clone(), show_undefined(Ok(item.clone()), execution)?)));
            Ok(pairs.collect::<Result<Dict>>()?.into())
        }
        Ok(view @ Value::View(_)) => show_undefined(execution.vars.templar().materialize(&view), execution),
        Err(error) if error.kind() != ErrorKind::Unknown => Ok(format!("<< error 1 - {error} >>").into()),
        other => other,
    }
}

pub fn fail(execution: &Execution, args: &Args) -> Result<Prepared> {
    let text = args.get(execution, "msg")?.unwrap_or_else(|| "Failed as requested from task".into());
    Ok(Prepared::Ready(Reply::failed(dict! { "msg" => text })))
}

pub fn assert(execution: &Execution, args: &Args) -> Result<Prepared> {
    let that = args.written("that").ok_or_else(|| Error::invalid("missing required arguments: that"))?;
    let listed = execution.vars.written_value_of(that).filter(|value| value.as_list().is_some());
    let reply = match execution.vars.first_false(listed.as_ref().unwrap_or(that).as_items())? {
        Some(condition) => {
            let text = args.get(execution, "fail_msg")?.or(args.get(execution, "msg")?);
            Reply::failed(dict! {
                "assertion" => condition.as_str().map_or_else(|| condition.clone(), Value::from),
                "evaluated_to" => false,
                "msg" => text.unwrap_or_else(|| "Assertion failed".into()),
            })
        }
        None => {
            let text = args.get(execution, "success_msg")?;
            let is_message = text.is_some() && args.flag(execution, "quiet")? != Some(true);
            Reply {
                is_message,
                ..Reply::ok(dict! { "msg" => text.unwrap_or_else(|| "All assertions passed".into()) })
            }
        }
    };
    Ok(Prepared::Ready(reply))
}

pub fn set_fact(execution: &Execution, args: &Args) -> Result<Prepared> {
    let mut facts = args.all(execution)?;
    let cacheable = facts.shift_remove("cacheable").as_ref().map(boolean).transpose()?;
    if args.0.keys().all(|name| name.as_str() == Some("cacheable")) {
        return Err(Error::invalid(
            "No key/value pairs provided, at least one is required for this action to succeed",
        ));
    }
    if facts.keys().any(|name| name.as_text().is_some_and(Text::is_template)) {
        let named = facts.into_iter().map(|(name, value)| Ok((execution.vars.resolve(&name)?, value)));
        facts = named.collect::<Result<_>>()?;
    }
    facts.keys().try_for_each(check_variable_name)?;
    let how = match cacheable {
        Some(true) => Learning::SetAndCached,
        _ if execution.vars.trace.is_volatile(&args.0) => Learning::SetVolatile,
        _ => Learning::Set,
    };
    let variables = Arc::new(facts);
    let fields = dict! { "ansible_facts" => Value::Dict(variables.clone()) };
    let effect = Effect::Learn { how, variables, owner: execution.facts_owner()? };
    Ok(Prepared::Ready(Reply { effect: Some(effect), ..Reply::ok(fields) }))
}

/// Only Ansible's callbacks read the figures, so they go no further than the result.
pub fn set_stats(execution: &Execution, args: &Args) -> Result<Prepared> {
    let data = args.get(execution, "data")?.unwrap_or_else(|| Dict::default().into());
    let figures = data.as_dict().ok_or_else(|| Error::invalid("`data` must be a mapping"))?;
    figures.keys().try_for_each(check_variable_name)?;
    let stats = dict! {
        "data" => data,
        "per_host" => args.flag(execution, "per_host")?.unwrap_or(false),
        "aggregate" => args.flag(execution, "aggregate")?.unwrap_or(true),
    };
    Ok(Prepared::Ready(Reply::ok(dict! { "ansible_stats" => stats })))
}

fn include(execution: &Execution, source: IncludeSource, fields: Dict) -> Result<Prepared> {
    let effect = Effect::Include(Inclusion { source, item: execution.vars.item.clone() });
    Ok(Prepared::Ready(Reply { effect: Some(effect), ..Reply::ok(fields) }))
}

pub fn include_tasks(execution: &Execution, args: &Args) -> Result<Prepared> {
    let key = if args.written(words::FREE_FORM).is_some() { words::FREE_FORM } else { "file" };
    let name =
        args.text(execution, key)?.ok_or_else(|| Error::invalid("No file specified for include_tasks"))?;
    let origin = args.written(key).and_then(Value::as_text).and_then(Text::origin);
    let path = execution.task.context.find_tasks(name.trim()).map_err(|error| error.at(origin))?;
    include(
        execution,
        IncludeSource::Tasks(path),
        dict! { "include" => name, "include_args" => Dict::default() },
    )
}

pub fn include_role(execution: &Execution, args: &Args) -> Result<Prepared> {
    let mut own = Dict::clone(&args.0);
    // Its keywords are rendered for each included task.
    own.shift_remove("apply");
    let rendered = Args(own.into()).all(execution)?;
    let call = RoleCall::from_args(&rendered, true)?;
    include(execution, IncludeSource::Role(call.into()), dict! { "include_args" => rendered })
}

/// The flow takes `meta` tasks before they get here, unless the module's name is a template.
pub fn meta(_: &Execution, _: &Args) -> Result<Prepared> {
    Err(Error::invalid("`meta` cannot be named by a template"))
}
