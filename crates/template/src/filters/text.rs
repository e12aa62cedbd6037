//! Changing a string's case, spacing and parts.

use aplomb_pytext::{is_space, shell, split_lines};

use super::Family;
use super::input::{Optional, size, string, stringify};
use crate::{Args, Dict, Error, Result, Templar, Value, limits, methods, ops};

pub const FILTERS: Family = &[
    ("capitalize", |templar, value, args| transform(templar, value, args, capitalize)),
    ("center", center),
    ("format", format),
    ("indent", indent),
    ("lower", |templar, value, args| transform(templar, value, args, str::to_lowercase)),
    ("quote", quote),
    ("register_secret", register_secret),
    ("replace", replace),
    ("split", split),
    ("string", |templar, value, args| {
        args.bind([]).and_then(|[]| stringify(templar, &value)).map(Value::from)
    }),
    ("title", |templar, value, args| transform(templar, value, args, title)),
    ("trim", |templar, value, args| method(templar, &value, "strip", args)),
    ("truncate", truncate),
    ("upper", |templar, value, args| transform(templar, value, args, str::to_uppercase)),
    ("wordcount", |templar, value, args| transform(templar, value, args, count_words)),
];

/// A filter without arguments that reads any value as a string.
pub fn transform<T: Into<Value>>(
    templar: &Templar,
    value: Value,
    args: Args,
    apply: fn(&str) -> T,
) -> Result<Value> {
    args.bind([])?;
    Ok(apply(&stringify(templar, &value)?).into())
}

/// Calls a string's method on any value, read as a string.
pub fn method(templar: &Templar, value: &Value, name: &str, args: Args) -> Result<Value> {
    let call =
        methods::of_text(name).ok_or_else(|| Error::invalid(format!("strings have no method `{name}`")))?;
    call(templar, &stringify(templar, value)?, args)
}

pub fn repeat(text: &str, count: usize) -> Result<String> {
    limits::text_length(text.len().saturating_mul(count))?;
    Ok(text.repeat(count))
}

pub fn replace_all(text: &str, old: &str, new: &str) -> Result<String> {
    replace_some(text, old, new, usize::MAX)
}

pub fn replace_some(text: &str, old: &str, new: &str, count: usize) -> Result<String> {
    let growth = new.len().saturating_sub(old.len());
    if growth > 0 {
        limits::text_length(text.matches(old).take(count).count().saturating_mul(growth))?;
    }
    Ok(text.replacen(old, new, count))
}

/// A string as it is, or a number of spaces.
pub fn indentation(width: &Value) -> Result<String> {
    width.as_str().map_or_else(|| repeat(" ", size(width)?), |text| Ok(text.to_owned()))
}

pub fn capitalize(text: &str) -> String {
    let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    first.to_uppercase() + &rest.to_lowercase()
}

/// Unlike the method of that name, this starts no word after an apostrophe or a digit.
fn title(text: &str) -> String {
    text.split_inclusive(|c| is_space(c) || "-({[<".contains(c)).map(capitalize).collect()
}

fn count_words(text: &str) -> usize {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).count()
}

fn center(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [width] = args.bind(["width"])?;
    method(templar, &value, "center", Args::new([width.unwrap_or(80.into())]))
}

fn format(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let values = match (args.positional.is_empty(), args.keyword.is_empty()) {
        (_, true) => Value::tuple(args.positional),
        (true, false) => {
            Dict::from_iter(args.keyword.into_iter().map(|(name, value)| (name.into(), value))).into()
        }
        (false, false) => {
            return Err(Error::invalid("it takes positional or keyword arguments, but not both"));
        }
    };
    ops::percent(&stringify(templar, &value)?, &templar.materialize(&values)?).map(Value::from)
}

fn indent(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [width, first, blank] = args.bind(["width", "first", "blank"])?;
    let (margin, first, blank) =
        (indentation(&width.unwrap_or(4.into()))?, first.flag_or(false)?, blank.flag_or(false)?);
    let mut indented = String::new();
    // The added newline keeps a final one from being lost in the split.
    for (index, line) in split_lines(&format!("{}\n", string(&value)?)).enumerate() {
        let (newline, wanted) = if index == 0 { ("", first) } else { ("\n", blank || !line.is_empty()) };
        indented.extend([newline, if wanted { &margin } else { "" }, line]);
        limits::text_length(indented.len())?;
    }
    Ok(indented.into())
}

fn quote(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let value = if value.is_none() { "".into() } else { value };
    transform(templar, value, args, |text| shell::quote(text).into_owned())
}

fn register_secret(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [action] = args.bind(["validation_action"])?;
    let insist =
        action.one_of("`validation_action`", &[("error", true), ("warn", false), ("ignore", false)])?;
    match value {
        Value::Str(text) if !text.trim().is_empty() => {
            templar.scope().note_secret(&text);
            Ok(text.into_secret().into())
        }
        _ if insist => Err(Error::invalid("a secret must be a string that is not blank")),
        _ => Ok(value),
    }
}

fn replace(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([old, new], [count]) = args.bind_required(["old", "new"], ["count"])?;
    let count = usize::try_from(count.integer_or(-1)?).unwrap_or(usize::MAX);
    replace_some(&stringify(templar, &value)?, &old.to_text()?, &new.to_text()?, count).map(Value::from)
}

pub fn split(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [separator, most] = args.bind(["sep", "maxsplit"])?;
    let (text, most) = (string(&value)?, usize::try_from(most.integer_or(-1)?).unwrap_or(usize::MAX));
    match separator.given() {
        Some(separator) if string(&separator)?.is_empty() => Err(Error::invalid("the separator is empty")),
        Some(separator) => limits::list_of(text.splitn(most.saturating_add(1), string(&separator)?.as_str())),
        None => {
            let mut words = Vec::new();
            let mut rest = text.trim_start_matches(is_space);
            while let Some((word, after)) =
                rest.split_once(is_space).filter(|_| words.len() < most.min(limits::MAX_ITEMS))
            {
                words.push(word);
                rest = after.trim_start_matches(is_space);
            }
            limits::list_of(words.into_iter().chain(Some(rest).filter(|rest| !rest.is_empty())))
        }
    }
}

fn truncate(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [length, cut_words, end, leeway] = args.bind(["length", "killwords", "end", "leeway"])?;
    let (length, end) = (length.size_or(255)?, end.string_or("...")?);
    let room = length
        .checked_sub(end.chars().count())
        .ok_or_else(|| Error::invalid("`end` is longer than `length`"))?;
    let size =
        if value.is_container() { templar.iterate(&value)?.len() } else { string(&value)?.chars().count() };
    if size <= length.saturating_add(leeway.size_or(5)?) {
        return Ok(value);
    }
    let kept: String = string(&value)?.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').map_or(&*kept, |(words, _)| words);
    Ok([if cut_words.flag_or(false)? { &kept } else { whole_words }, &end].concat().into())
}
