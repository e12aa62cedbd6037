//! Searching and replacing with Python's regular expressions.

use aplomb_pytext::{Flags, Match, Regex, RegexError};

use super::Family;
use super::input::{Optional, string, stringify};
use crate::limits::item_count;
use crate::{Args, Error, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("regex_escape", regex_escape),
    ("regex_findall", regex_findall),
    ("regex_replace", regex_replace),
    ("regex_search", regex_search),
];

impl From<RegexError> for Error {
    fn from(error: RegexError) -> Error {
        Error::invalid(error.to_string())
    }
}

pub fn compile(pattern: &str, flags: Flags) -> Result<Regex> {
    Ok(Regex::cached(pattern, flags)?)
}

pub fn flags(ignore_case: Option<Value>, multiline: Option<Value>) -> Result<Flags> {
    Ok(Flags::IGNORE_CASE.when(ignore_case.flag_or(false)?)
        | Flags::MULTILINE.when(multiline.flag_or(false)?))
}

fn regex_replace(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [pattern, replacement, ignore_case, multiline, count, mandatory] =
        args.bind(["pattern", "replacement", "ignorecase", "multiline", "count", "mandatory_count"])?;
    let regex = compile(&pattern.string_or("")?, flags(ignore_case, multiline)?)?;
    let replacement = replacement.map_or_else(|| Ok("".into()), |text| string(&text).cloned())?;
    let (text, replaced) = regex.sub(&replacement, &stringify(templar, &value)?, count.size_or(0)?)?;
    match mandatory.size_or(0)? {
        wanted if wanted == 0 || wanted == replaced => Ok(text.into()),
        wanted => Err(Error::invalid(format!(
            "the pattern should match {wanted} times, but matches {replaced} times"
        ))),
    }
}

fn regex_findall(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let ([pattern], [multiline, ignore_case]) = args.bind_required(["regex"], ["multiline", "ignorecase"])?;
    let regex = compile(string(&pattern)?, flags(ignore_case, multiline)?)?;
    let shape = |found: Match| match regex.group_count() {
        index @ (0 | 1) => found.group(index).unwrap_or_default().into(),
        _ => Value::tuple(found.groups().map(|group| group.unwrap_or_default().into())),
    };
    let (text, width) = (stringify(templar, &value)?, regex.group_count().max(1));
    let counted = regex.find_all(&text).zip(1..);
    counted.map(|(found, count)| item_count(count * width).and_then(|_| Ok(shape(found?)))).collect()
}

fn regex_search(templar: &Templar, value: Value, mut args: Args) -> Result<Value> {
    let references = args.positional.split_off(args.positional.len().min(1));
    let ([pattern], [ignore_case, multiline]) = args.bind_required(["regex"], ["ignorecase", "multiline"])?;
    let regex = compile(string(&pattern)?, flags(ignore_case, multiline)?)?;
    let text = stringify(templar, &value)?;
    let Some(found) = regex.search(&text)? else { return Ok(Value::None) };
    if references.is_empty() {
        return Ok(found.as_str().into());
    }
    references.iter().map(|reference| Ok(found.group(group_index(&regex, reference)?))).collect()
}

fn group_index(regex: &Regex, reference: &Value) -> Result<usize> {
    let index = string(reference)?.strip_prefix('\\').and_then(|rest| match rest.strip_prefix("g<") {
        Some(name) => regex.group_index(name.strip_suffix('>')?),
        None => rest.parse().ok(),
    });
    index.filter(|&index| index <= regex.group_count()).ok_or_else(|| {
        Error::invalid(format!("{} names no group of the pattern", reference.describe()))
            .with_hint(r"a group is written `\1` or `\g<name>`")
    })
}

fn regex_escape(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    const SPECIALS: &[(&str, Option<&str>)] =
        &[("python", None), ("posix_basic", Some(r".[]^$*\")), ("posix_extended", Some(r".[]^$*\+?(){}|"))];
    let [kind] = args.bind(["re_type"])?;
    let text = stringify(templar, &value)?;
    Ok(Value::from(match kind.one_of("`re_type`", SPECIALS)? {
        None => aplomb_pytext::escape(&text),
        Some(specials) => {
            text.chars().flat_map(|c| specials.contains(c).then_some('\\').into_iter().chain([c])).collect()
        }
    }))
}
