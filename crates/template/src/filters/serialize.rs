//! To and from JSON and YAML.

use super::Family;
use super::input::{Optional, elements, size, string};
use super::text::indentation;
use crate::yaml::{DumpOptions, Style};
use crate::{Args, Error, Result, Templar, Value, json, yaml};

pub const FILTERS: Family = &[
    ("from_json", from_json),
    ("from_yaml", from_yaml),
    ("from_yaml_all", from_yaml_all),
    ("pprint", |templar, value, args| {
        args.bind([]).and_then(|[]| Ok(templar.materialize(&value)?.repr().into()))
    }),
    ("to_json", to_json),
    ("to_nice_json", to_nice_json),
    ("to_nice_yaml", |templar, value, args| to_yaml(templar, value, args, 4, Some(false))),
    ("to_yaml", |templar, value, args| to_yaml(templar, value, args, 2, None)),
    ("tojson", tojson),
];

fn from_json(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [strict] = args.bind(["strict"])?;
    let parse = if strict.flag_or(true)? { json::parse } else { json::parse_with_control_characters };
    parse(string(&value)?)
}

fn from_yaml(_: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    let Some(text) = value.as_str() else { return Ok(value) };
    Ok(yaml::load_data(text)?.value)
}

fn from_yaml_all(_: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    match value {
        Value::Str(text) => {
            Ok(yaml::load_all(&text, None, false)?.into_iter().map(|document| document.value).collect())
        }
        Value::None => Ok(Vec::new().into()),
        _ => Ok(value),
    }
}

fn json_options(templar: &Templar, mut args: Args, defaults: json::Options) -> Result<json::Options> {
    // These decide nothing: no value can hold itself, none is wrapped as unsafe, and Ansible refuses
    // a key that JSON cannot hold before it could be skipped.
    for name in ["check_circular", "preprocess_unsafe", "skipkeys"] {
        args.take(name);
    }
    let [indent, sort_keys, separators, ensure_ascii, allow_nan, vault_to_text] =
        args.bind(["indent", "sort_keys", "separators", "ensure_ascii", "allow_nan", "vault_to_text"])?;
    if !vault_to_text.flag_or(true)? {
        return Err(Error::invalid("`vault_to_text=false` is not supported"));
    }
    let separators = match separators.given().map(|pair| elements(templar, &pair)).transpose()?.as_deref() {
        None => defaults.separators,
        Some([comma, colon]) => Some((string(comma)?.to_string(), string(colon)?.to_string())),
        Some(_) => return Err(Error::invalid("`separators` must be two strings")),
    };
    Ok(json::Options {
        indent: match indent {
            None => defaults.indent,
            indent => indent.given().as_ref().map(indentation).transpose()?,
        },
        separators,
        sort_keys: sort_keys.flag_or(defaults.sort_keys)?,
        ensure_ascii: ensure_ascii.flag_or(true)?,
        allow_nan: allow_nan.flag_or(true)?,
    })
}

fn dump_json(templar: &Templar, value: &Value, args: Args, defaults: json::Options) -> Result<String> {
    json::dump(&templar.materialize(value)?, &json_options(templar, args, defaults)?)
}

fn to_json(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    dump_json(templar, &value, args, json::Options::default()).map(Value::from)
}

fn to_nice_json(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let defaults =
        json::Options { separators: Some((",".to_owned(), ": ".to_owned())), ..json::Options::pretty(4) };
    dump_json(templar, &value, args, defaults).map(Value::from)
}

/// Jinja's own, which is safe inside HTML.
fn tojson(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let text =
        dump_json(templar, &value, args, json::Options { sort_keys: true, ..json::Options::default() })?;
    Ok("<>&'".chars().fold(text, |text, c| text.replace(c, &format!("\\u{:04x}", u32::from(c)))).into())
}

fn to_yaml(
    templar: &Templar,
    value: Value,
    mut args: Args,
    spaces: usize,
    flow: Option<bool>,
) -> Result<Value> {
    const STYLES: &[(&str, Style)] = &[
        ("", Style::Plain),
        ("'", Style::Single),
        ("\"", Style::Double),
        ("|", Style::Literal),
        (">", Style::Folded),
    ];
    args.take("vault_behavior").one_of("`vault_behavior`", &[("decrypt", ())])?;
    args.take("encoding").one_of("`encoding`", &[("utf-8", ()), ("utf8", ())])?;
    let [indent, width, sort_keys, flow_style, style, canonical, start, end, line_break] = args.bind([
        "indent",
        "width",
        "sort_keys",
        "default_flow_style",
        "default_style",
        "canonical",
        "explicit_start",
        "explicit_end",
        "line_break",
    ])?;
    let options = DumpOptions {
        indent: indent.size_or(spaces)?,
        width: match width.given() {
            Some(Value::Int(..0)) => usize::MAX,
            Some(Value::Float(width)) => width as usize,
            width => width.as_ref().map_or(Ok(0), size)?,
        },
        sort_keys: sort_keys.flag_or(true)?,
        flow: match flow_style {
            None => flow,
            given => given.given().map(|flow| flow.is_truthy()).transpose()?,
        },
        style: style.one_of("`default_style`", STYLES)?,
        canonical: canonical.flag_or(false)?,
        explicit_start: start.flag_or(false)?,
        explicit_end: end.flag_or(false)?,
        line_break: line_break.one_of("`line_break`", &[("\n", "\n"), ("\r\n", "\r\n"), ("\r", "\r")])?,
    };
    yaml::dump(&templar.materialize(&value)?, &options).map(Value::from)
}
