//! Between the controller's values and a host's data.

use aplomb_project::playbook::short_name;
use aplomb_protocol::{Data, Diff, DiffSide, Fields};
use aplomb_template::{Dict, Error, Result, Value, dict};

/// `value` is already rendered.
pub fn to_data(value: &Value) -> Data {
    match value {
        Value::None => Data::Null,
        Value::Bool(flag) => Data::Bool(*flag),
        Value::Int(number) => {
            i64::try_from(*number).map_or_else(|_| Data::Str(number.to_string()), Data::Int)
        }
        Value::Float(number) => Data::Float(*number),
        Value::Str(text) => Data::Str(text.as_str().to_owned()),
        Value::List(items) | Value::Tuple(items) => Data::List(items.iter().map(to_data).collect()),
        Value::Dict(dict) => Data::Map(to_fields(dict)),
        other => Data::Str(other.to_string()),
    }
}

/// The `diff` of a registered result, in the shape that Ansible's `module` gives it. Only text is included.
pub fn from_diffs(module: &str, diffs: &[Diff]) -> Option<Value> {
    let module = short_name(module);
    let note = if matches!(module, "lineinfile" | "blockinfile") { " (content)" } else { "" };
    let mut parts = diffs.iter().filter_map(|diff| {
        let (DiffSide::Text(before), DiffSide::Text(after)) = (&diff.before, &diff.after) else {
            return None;
        };
        let header = format!("{}{note}", diff.path);
        Some(Value::from(dict! {
            "before_header" => header.as_str(),
            "before" => before.as_str(),
            "after_header" => header.as_str(),
            "after" => after.as_str(),
        }))
    });
    let first = parts.next()?;
    Some(if matches!(module, "assemble" | "replace") {
        first
    } else {
        [first].into_iter().chain(parts).collect()
    })
}

pub fn to_fields(dict: &Dict) -> Fields {
    dict.iter().map(|(key, value)| (key.to_string(), to_data(value))).collect()
}

/// The text in the result is never trusted, so a host cannot have it rendered.
pub fn from_data(data: Data) -> Value {
    match data {
        Data::Null => Value::None,
        Data::Bool(flag) => flag.into(),
        Data::Int(number) => number.into(),
        Data::Float(number) => number.into(),
        Data::Str(text) => text.into(),
        Data::List(items) => from_list(items),
        Data::Map(fields) => from_fields(fields).into(),
    }
}

/// The mappings of a list mostly have the same keys, and then share them.
fn from_list(items: Vec<Data>) -> Value {
    let mut values: Vec<Value> = Vec::with_capacity(items.len());
    for item in items {
        let value = match (item, values.last().and_then(Value::as_dict)) {
            (Data::Map(fields), Some(previous)) => {
                let known = |key: &str| previous.get_key_value(key).map(|(key, _)| key.clone());
                let entry = |(key, data): (String, Data)| {
                    (known(&key).unwrap_or_else(|| key.into()), from_data(data))
                };
                fields.into_iter().map(entry).collect::<Dict>().into()
            }
            (item, _) => from_data(item),
        };
        values.push(value);
    }
    values.into()
}

pub fn from_fields(fields: Fields) -> Dict {
    fields.into_iter().map(|(key, data)| (key.into(), from_data(data))).collect()
}

/// A number of seconds, retries or the like, which may have been written as text.
pub fn number(value: &Value, what: &str) -> Result<f64> {
    let parsed =
        value.to_string().trim().parse::<f64>().ok().filter(|number| number.abs() <= f64::from(u32::MAX));
    parsed.ok_or_else(|| Error::invalid(format!("`{what}` must be a number, not {}", value.repr())))
}
