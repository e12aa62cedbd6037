//! Results as JSON, and as text that reads like YAML.

use aplomb_engine::{Report, Status};
use aplomb_template::{Dict, Value, json};

use super::{Page, Tone};

/// The return values as Ansible prints them.
pub fn result_of(report: &Report) -> Dict {
    let mut result = report.result.as_dict().cloned().unwrap_or_default();
    if report.task.module != "debug" {
        result.insert("changed".into(), report.changed.into());
    }
    if report.status == Status::Unreachable {
        result.insert("unreachable".into(), true.into());
    }
    if report.is_loop {
        result.shift_remove("skipped");
    }
    result
}

pub fn field<'a>(report: &'a Report, name: &str) -> Option<&'a Value> {
    report.result.as_dict()?.get(name)
}

/// Never fails: what JSON has no form for is written as text.
pub fn to_json(value: &Value, options: &json::Options) -> String {
    let options = json::Options { allow_nan: false, ..options.clone() };
    let written = json::dump(value, &options).or_else(|_| json::dump(&writable(value), &options));
    written.unwrap_or_else(|error| format!("{{\"unwritable\": {:?}}}", error.message()))
}

fn writable(value: &Value) -> Value {
    match value {
        Value::List(items) | Value::Tuple(items) => items.iter().map(writable).collect(),
        Value::Dict(dict) => {
            dict.iter().map(|(key, item)| (key.to_string().into(), writable(item))).collect::<Dict>().into()
        }
        Value::Float(number) if number.is_finite() => value.clone(),
        Value::None | Value::Bool(_) | Value::Int(_) | Value::Str(_) => value.clone(),
        other => other.to_string().into(),
    }
}

pub fn one_line(result: Dict) -> String {
    to_json(
        &result.into(),
        &json::Options { sort_keys: true, ensure_ascii: false, ..json::Options::default() },
    )
}

pub fn indented(result: Dict) -> String {
    to_json(&result.into(), &json::Options { ensure_ascii: false, ..json::Options::pretty(4) })
}

/// Whole lines. Text of several lines stays as it is, and other text has quotes only where it could mislead.
pub fn write_readable(page: &mut Page, indent: usize, value: &Value) {
    page.indent(indent);
    write_node(page, indent, value);
}

/// Goes on from the cursor, which is at `indent`.
fn write_node(page: &mut Page, indent: usize, value: &Value) {
    match value {
        Value::Dict(dict) if !dict.is_empty() => {
            for (position, (key, item)) in dict.iter().enumerate() {
                page.indent(if position == 0 { 0 } else { indent }).put(Tone::Aside, format_args!("{key}:"));
                let has_entries =
                    item.as_dict().map(Dict::len).or(item.as_list().map(<[Value]>::len)) > Some(0);
                match has_entries {
                    true => write_readable(page.end(), indent + 2, item),
                    false => write_node(page.indent(1), indent + 2, item),
                }
            }
        }
        Value::List(items) | Value::Tuple(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                page.indent(if position == 0 { 0 } else { indent }).put(Tone::Plain, "- ");
                write_node(page, indent + 2, item);
            }
        }
        Value::Str(text) if text.contains('\n') => {
            _ = page.line(Tone::Faint, "|").block(indent, Tone::Plain, text)
        }
        Value::Str(text) if could_mislead(text) => _ = page.line(Tone::Plain, value.repr()),
        Value::None => _ = page.line(Tone::Plain, "null"),
        Value::Bool(flag) => _ = page.line(Tone::Plain, flag),
        _ => _ = page.line(Tone::Plain, value),
    }
}

fn could_mislead(text: &str) -> bool {
    let words = ["", "true", "false", "null", "none", "[]", "{}"];
    text.trim() != text
        || text.parse::<f64>().is_ok()
        || words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use aplomb_template::dict;

    use super::*;

    #[test]
    fn values_read_like_yaml() {
        let source = r#"{"a": [1, "1", {"b": null, "c": []}, [true, "True"]], "text": "x\n  y\n", "d": {"e": "plain: é", "f": " "}}"#;
        let mut page = Page::default();
        write_readable(&mut page, 0, &json::parse(source).unwrap());
        let expected = "a:\n  - 1\n  - '1'\n  - b: null\n    c: []\n  - - true\n    - 'True'\n\
                        text: |\n  x\n    y\nd:\n  e: plain: é\n  f: ' '\n";
        assert_eq!(page.as_str(), expected);
    }

    #[test]
    fn any_value_has_a_form_in_json() {
        let result =
            dict! { "n" => f64::NAN, Value::tuple([1.into()]) => 1.5, "b" => Value::Bytes([255].into()) };
        assert_eq!(one_line(result), r#"{"(1,)": 1.5, "b": "b'\\xff'", "n": "nan"}"#);
    }
}
