//! The filters that see undefined values.

use super::Family;
use super::input::Optional;
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("d", default),
    ("default", default),
    ("mandatory", mandatory),
    ("ternary", ternary),
    ("type_debug", |_, value, args| args.bind([]).map(|[]| value.type_name().into())),
];

fn default(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [fallback, boolean] = args.bind(["default_value", "boolean"])?;
    let replace = value.is_undefined() || (boolean.flag_or(false)? && !value.is_truthy()?);
    Ok(if replace { fallback.unwrap_or_else(|| "".into()) } else { value })
}

/// Its error is of another kind than an undefined value's, so that no later `default` hides it.
fn mandatory(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [message] = args.bind(["msg"])?;
    match (&value, message.given()) {
        (_, Some(message)) if value.is_undefined() => Err(Error::invalid(message.to_text()?.as_str())),
        (Value::Undefined(error), None) if value.is_undefined() => {
            let name = error.message().strip_suffix(" is undefined");
            Err(Error::invalid(match name {
                Some(name) => format!("Mandatory variable {name} not defined."),
                None => format!("Mandatory variable not defined: {error}"),
            }))
        }
        _ => Ok(value),
    }
}

fn ternary(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([yes, no], [none]) = args.bind_required(["true_val", "false_val"], ["none_val"])?;
    Ok(match none.given() {
        Some(none) if value.is_none() => none,
        _ if value.is_truthy()? => yes,
        _ => no,
    })
}
