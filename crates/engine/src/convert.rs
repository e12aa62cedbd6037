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
    from_data_like(data, None)
}

/// Shares the keys and texts that `model`, an earlier result of this function, has in the same places. The mappings
/// of a list mostly have the same keys, and so have the facts of two hosts.
pub fn from_data_like(data: Data, model: Option<&Value>) -> Value {
    match data {
        Data::Null => Value::None,
        Data::Bool(flag) => flag.into(),
        Data::Int(number) => number.into(),
        Data::Float(number) => number.into(),
        Data::Str(text) => {
            model.filter(|model| model.as_str() == Some(&text)).cloned().unwrap_or_else(|| text.into())
        }
        Data::List(items) => {
            let models = model.and_then(Value::as_list).unwrap_or_default();
            let mut values = Vec::with_capacity(items.len());
            for item in items {
                values.push(from_data_like(item, models.get(values.len()).or(values.last())));
            }
            values.into()
        }
        Data::Map(fields) => {
            let entry = |(key, data): (String, Data)| {
                let known =
                    model.and_then(Value::as_dict).and_then(|model| model.get_key_value(key.as_str()));
                let (known_key, model) = known.unzip();
                (known_key.cloned().unwrap_or_else(|| key.into()), from_data_like(data, model))
            };
            fields.into_iter().map(entry).collect::<Dict>().into()
        }
    }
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

#[cfg(test)]
mod tests {
    use aplomb_protocol::fields;

    use super::*;

    #[test]
    fn a_model_lends_only_what_is_the_same() {
        let facts = |name: &str, disks: &[&str]| {
            Data::from(fields! { "os" => "Debian", "name" => name, "disks" => disks.to_vec(), name => 1 })
        };
        let model = from_data(facts("a", &["sda"]));
        let made = from_data_like(facts("b", &["sdb", "sda"]), Some(&model));
        assert_eq!(
            made,
            dict! { "os" => "Debian", "name" => "b", "disks" => Value::from_iter(["sdb", "sda"]), "b" => 1 }
                .into()
        );
        let place = |facts: &Value| facts.as_dict().unwrap().get("os").unwrap().as_str().unwrap().as_ptr();
        assert_eq!(place(&made), place(&model));
    }
}
