//! Event filters, which reshape an event before the rules see it.

use std::borrow::Cow;

use aplomb_pytext::wildcard;
use aplomb_template::{Dict, Error, Origin, Result, Text, Value};

use crate::event::{dig, meta_of};
use crate::rulebook::{Entry, Options};

const NAMES: [&str; 7] = [
    "dashes_to_underscores",
    "event_splitter",
    "insert_hosts_to_meta",
    "insert_meta_info",
    "json_filter",
    "noop",
    "normalize_keys",
];

pub enum Filter {
    Nothing,
    Dashes { overwrite: bool },
    Normalize { overwrite: bool },
    Keys { include: Vec<Text>, exclude: Vec<Text> },
    Hosts { path: Needed, separator: Option<Text> },
    Split { path: Needed, attributes: Dict, extras: Dict },
}

/// A path that every event should have.
pub struct Needed {
    written: Text,
    separator: Text,
    is_required: bool,
    warns: bool,
    origin: Option<Origin>,
}

impl Needed {
    fn read(options: &Options, key: &str, warns: bool) -> Result<Needed> {
        Ok(Needed {
            written: options.required(key, Options::text)?,
            separator: options.text("path_separator")?.unwrap_or_else(|| ".".into()),
            is_required: options.flag("raise_error")?.unwrap_or(false),
            warns: options.flag("log_error")?.unwrap_or(warns),
            origin: options.origin(key).cloned(),
        })
    }

    fn find(&self, event: &Dict, fits: fn(&Value) -> bool, warn: &dyn Fn(Error)) -> Result<Option<Value>> {
        let mut steps = self.written.split(self.separator.as_str());
        let found = steps.next().and_then(|first| dig(event.get(first)?, steps)).filter(|value| fits(value));
        let missing =
            || Error::invalid(format!("an event has no usable `{}`", self.written)).at(&self.origin);
        match found {
            None if self.is_required => return Err(missing()),
            None if self.warns => warn(missing()),
            _ => {}
        }
        Ok(found.cloned())
    }
}

impl Filter {
    pub fn read(entry: &Entry) -> Result<Filter> {
        let overwrite = || entry.options(&["overwrite"])?.flag("overwrite").map(|flag| flag.unwrap_or(true));
        Ok(match entry.short_name() {
            // Every event gets its `meta` anyway.
            "noop" | "insert_meta_info" => entry.options(&[]).map(|_| Filter::Nothing)?,
            "dashes_to_underscores" => Filter::Dashes { overwrite: overwrite()? },
            "normalize_keys" => Filter::Normalize { overwrite: overwrite()? },
            "json_filter" => {
                let options = entry.options(&["include_keys", "exclude_keys"])?;
                Filter::Keys {
                    include: options.texts("include_keys")?,
                    exclude: options.texts("exclude_keys")?,
                }
            }
            "insert_hosts_to_meta" => {
                let options = entry.options(&[
                    "host_path",
                    "path_separator",
                    "host_separator",
                    "raise_error",
                    "log_error",
                ])?;
                let separator = options.text("host_separator")?.filter(|separator| !separator.is_empty());
                Filter::Hosts { path: Needed::read(&options, "host_path", true)?, separator }
            }
            "event_splitter" => {
                let options =
                    entry.options(&["splitter_key", "attributes_key_map", "extras", "raise_error"])?;
                Filter::Split {
                    path: Needed::read(&options, "splitter_key", false)?,
                    attributes: options.dict("attributes_key_map")?.unwrap_or_default(),
                    extras: options.dict("extras")?.unwrap_or_default(),
                }
            }
            _ => return Err(entry.unknown("an event filter", &NAMES)),
        })
    }

    pub fn apply(&self, mut event: Dict, out: &mut Vec<Dict>, warn: &dyn Fn(Error)) -> Result<()> {
        match self {
            Filter::Nothing => {}
            Filter::Dashes { overwrite } => event = without_dashes(&event, *overwrite),
            Filter::Normalize { overwrite } => event = normalized(&event, *overwrite),
            Filter::Keys { include, exclude } => event = with_keys(&event, include, exclude),
            Filter::Hosts { path, separator } => {
                let is_names = |value: &Value| value.as_str().is_some() || value.as_list().is_some();
                if let Some(found) = path.find(&event, is_names, warn)? {
                    let hosts = match (&found, separator) {
                        (Value::Str(names), Some(separator)) => names.split(separator.as_str()).collect(),
                        (Value::Str(_), None) => vec![found].into(),
                        _ => found,
                    };
                    meta_of(&mut event).insert("hosts".into(), hosts);
                }
            }
            Filter::Split { path, attributes, extras } => {
                let is_events = |value: &Value| {
                    value.as_list().is_some_and(|items| items.iter().all(|it| it.as_dict().is_some()))
                };
                if let Some(parts) = path.find(&event, is_events, warn)? {
                    let shared = shared_attributes(&event.into(), attributes, extras);
                    let parts = parts.as_list().unwrap_or_default().iter().filter_map(Value::as_dict);
                    out.extend(parts.map(|part| part.clone().into_iter().chain(shared.clone()).collect()));
                    return Ok(());
                }
            }
        }
        out.push(event);
        Ok(())
    }
}

fn shared_attributes(whole: &Value, attributes: &Dict, extras: &Dict) -> Dict {
    let found = attributes
        .iter()
        .filter_map(|(name, path)| Some((name.clone(), dig(whole, path.as_str()?.split('.'))?.clone())));
    found.chain(extras.clone()).collect()
}

fn map_dicts(value: &Value, change: &dyn Fn(&Dict) -> Dict) -> Value {
    match value {
        Value::Dict(dict) => change(dict).into(),
        Value::List(items) => items.iter().map(|item| map_dicts(item, change)).collect(),
        _ => value.clone(),
    }
}

/// Gives keys their new names. `replaces` is told whether the later of two alike keys was renamed.
fn renamed(dict: &Dict, rename: fn(&str) -> Cow<str>, replaces: &dyn Fn(bool) -> bool) -> Dict {
    let mut result = Dict::default();
    for (key, value) in dict {
        let new = key.as_str().map(rename).filter(|new| Some(&**new) != key.as_str());
        let name = new.as_deref().map_or_else(|| key.clone(), Value::from);
        if replaces(new.is_some()) || !result.contains_key(&name) {
            result.insert(name, map_dicts(value, &|inner| renamed(inner, rename, replaces)));
        }
    }
    result
}

fn without_dashes(event: &Dict, overwrite: bool) -> Dict {
    renamed(event, |key| key.replace('-', "_").into(), &|is_renamed| is_renamed == overwrite)
}

fn normalized(event: &Dict, overwrite: bool) -> Dict {
    fn rename(key: &str) -> Cow<'_, str> {
        let is_odd = |character: char| !character.is_alphanumeric() && character != '_';
        let mut characters: Vec<char> = key.chars().collect();
        characters.dedup_by(|next, last| is_odd(*next) && is_odd(*last));
        characters.into_iter().map(|character| if is_odd(character) { '_' } else { character }).collect()
    }
    renamed(event, rename, &|is_renamed| overwrite || !is_renamed)
}

/// It does not look inside lists.
fn with_keys(dict: &Dict, include: &[Text], exclude: &[Text]) -> Dict {
    let is_among = |patterns: &[Text], key: &Value| {
        key.as_str().is_some_and(|key| patterns.iter().any(|pattern| wildcard::matches(pattern, key)))
    };
    let kept = dict.iter().filter(|(key, _)| is_among(include, key) || !is_among(exclude, key));
    let inside = |value: &Value| {
        value.as_dict().map_or_else(|| value.clone(), |it| with_keys(it, include, exclude).into())
    };
    kept.map(|(key, value)| (key.clone(), inside(value))).collect()
}
