//! Lookups of one value in a CSV or INI file.

use std::path::PathBuf;

use aplomb_project::playbook::words::unescape;
use aplomb_project::settings::{ConfigFile, Dialect};
use aplomb_pytext::{Encoding, Flags, Regex};
use aplomb_template::limits::text_length;
use aplomb_template::{Error, Result, Value};

use super::Lookup;

pub const CSV_OPTIONS: &[&str] = &["col", "default", "delimiter", "encoding", "file", "keycol"];
pub const INI_OPTIONS: &[&str] = &[
    "allow_no_value",
    "allow_none",
    "case_sensitive",
    "default",
    "encoding",
    "file",
    "interpolation",
    "re",
    "section",
    "type",
];
const PROPERTIES: &str = "java_properties";
const MAX_INTERPOLATION_DEPTH: usize = 10;
const MAX_INTERPOLATIONS: usize = 10_000;

struct Table {
    path: PathBuf,
    text: String,
    vaulted: bool,
}

fn read(lookup: &Lookup, default_name: &str) -> Result<Table> {
    let found = lookup.vars.find("files", lookup.text("file").as_deref().unwrap_or(default_name));
    let path = found.map_err(|error| error.context("No such file or directory"))?.path;
    let (bytes, vaulted) = lookup.vars.run.loader.bytes(&path)?;
    let encoding = Encoding::named(lookup.text("encoding").as_deref().unwrap_or("utf-8-sig"));
    let text = encoding.and_then(|encoding| encoding.decode(bytes));
    let text = text.map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    Ok(Table { path, text, vaulted })
}

pub fn csvfile(lookup: &Lookup) -> Result<Vec<Value>> {
    if lookup.terms.is_empty() {
        return Err(Error::invalid("Search key is required but was not found"));
    }
    lookup.each_with_options(|key, lookup| {
        if key.is_empty() {
            return Err(Error::invalid("Search key is required but was not found"));
        }
        let delimiter = match unescape(lookup.text("delimiter").as_deref().unwrap_or("TAB")).as_bytes() {
            b"TAB" => b'\t',
            [delimiter] => *delimiter,
            _ => return Err(Error::invalid("`delimiter` must be one ASCII character, or TAB")),
        };
        let (key_column, column) =
            (lookup.integer("keycol")?.unwrap_or(0), lookup.integer("col")?.unwrap_or(1));
        let table = read(lookup, "ansible.csv")?;
        let fault = |why: String| Error::invalid(format!("{}: {why}", table.path.display()));
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter);
        for row in builder.from_reader(table.text.as_bytes()).records() {
            let row = row.map_err(|error| fault(error.to_string()))?;
            if row.get(key_column) == Some(key) {
                let cell = row.get(column).ok_or_else(|| fault(format!("the row has no column {column}")))?;
                return Ok(vec![lookup.extract(cell, table.vaulted)]);
            }
        }
        Ok(lookup.option("default").map(Value::as_items).unwrap_or_default().to_vec())
    })
}

pub fn ini(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.each_with_options(|key, lookup| {
        let (section, implied_section) = match lookup.text("type").as_deref().unwrap_or("ini") {
            "ini" => (lookup.text("section").unwrap_or_else(|| "global".into()), None),
            "properties" => (PROPERTIES.into(), Some(PROPERTIES)),
            _ => return Err(Error::invalid("`type` must be ini or properties")),
        };
        let dialect = Dialect {
            implied_section,
            keeps_case: lookup.flag("case_sensitive", false)?,
            bare_keys: lookup.flag("allow_no_value", lookup.flag("allow_none", false)?)?,
            keeps_trailing_comments: true,
        };
        let table = read(lookup, "ansible.ini")?;
        let file = ConfigFile::parse(table.text.as_bytes(), &table.path, dialect)?;
        let missing = || Error::invalid(format!("No section '{section}' in {}", table.path.display()));
        let entries = file.section(&section).ok_or_else(missing)?;
        let get = |key: &str| {
            let key = if dialect.keeps_case { key.to_owned() } else { key.to_lowercase() };
            entries.get(key.as_str()).copied()
        };
        let value_of = |written: &str| match lookup.flag("interpolation", true)? {
            true => interpolate(written, &|key| get(key).flatten(), 0, &mut 0)
                .map(|text| lookup.extract(&text, table.vaulted)),
            false => Ok(lookup.extract(written, table.vaulted)),
        };
        if lookup.flag("re", false)? {
            let pattern =
                Regex::cached(key, Flags::NONE).map_err(|error| Error::invalid(error.to_string()))?;
            let matching = entries.iter().filter(|(key, _)| matches!(pattern.match_start(key), Ok(Some(_))));
            return matching.map(|(_, value)| value.map_or(Ok(Value::None), value_of)).collect();
        }
        match get(key) {
            Some(value) => value.into_iter().map(value_of).collect(),
            None => Ok(vec![lookup.option("default").cloned().unwrap_or_else(|| "".into())]),
        }
    })
}

/// Replaces `%(key)s` and `%%`.
fn interpolate<'v>(
    mut rest: &str,
    get: &dyn Fn(&str) -> Option<&'v str>,
    depth: usize,
    replaced: &mut usize,
) -> Result<String> {
    *replaced += 1;
    if *replaced > MAX_INTERPOLATIONS {
        return Err(Error::invalid(format!(
            "the value refers to other keys more than {MAX_INTERPOLATIONS} times"
        )));
    }
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        if let Some(after) = after.strip_prefix('%') {
            text.push('%');
            rest = after;
            continue;
        }
        let reference = after.strip_prefix('(').and_then(|after| after.split_once(")s"));
        let found = reference.and_then(|(key, after)| Some((get(key)?, after)));
        let (value, after) = found.filter(|_| depth < MAX_INTERPOLATION_DEPTH).ok_or_else(|| {
            Error::invalid("a `%` in the value must begin `%%`, or `%(key)s` for another key")
                .with_hint("pass `interpolation=false` to take the value as it is")
        })?;
        text.push_str(&interpolate(value, get, depth + 1, replaced)?);
        text_length(text.len())?;
        rest = after;
    }
    Ok(text + rest)
}
