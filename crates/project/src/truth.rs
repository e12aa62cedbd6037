//! Keywords and options that take a boolean.

use aplomb_template::{Error, Result, Value};

pub fn boolean(value: &Value) -> Result<bool> {
    match value {
        Value::Bool(flag) => Ok(*flag),
        other => aplomb_pytext::truth_of(&other.to_string()).ok_or_else(|| {
            Error::invalid(format!("{} is not a boolean", other.repr())).with_hint("use true or false")
        }),
    }
}
