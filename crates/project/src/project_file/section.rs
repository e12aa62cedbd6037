//! Reading one mapping of a file that refuses unknown keys.

use std::time::Duration;

use aplomb_template::{Dict, Error, Origin, Result, Text, Value};

/// A mapping whose keys are all known.
pub struct Section<'a> {
    entries: Option<&'a Dict>,
    origin: Option<&'a Origin>,
}

impl<'a> Section<'a> {
    pub fn new(
        value: &'a Value,
        what: &str,
        origin: Option<&'a Origin>,
        keys: &[&str],
    ) -> Result<Section<'a>> {
        let entries = value.as_dict();
        if entries.is_none() && !value.is_none() {
            return Err(
                Error::invalid(format!("{what} must be a mapping, not {}", value.type_name())).at(origin)
            );
        }
        let mut written = entries.into_iter().flat_map(Dict::keys);
        if let Some(key) = written.find(|key| !keys.contains(&key.as_str().unwrap_or_default())) {
            return Err(Error::invalid(format!("`{key}` is not a key of {what}"))
                .at(place_of(key).or(origin))
                .with_hint(format!("it takes {}", keys.join(", ")))
                .suggesting(&key.to_string(), keys));
        }
        Ok(Section {
            entries,
            origin: entries.and_then(|entries| place_of(entries.keys().next()?)).or(origin),
        })
    }

    /// The value, and the place of its key.
    pub fn entry(&self, key: &str) -> (&'a Value, Option<&'a Origin>) {
        let found = self.entries.and_then(|entries| entries.get_key_value(key));
        found.map_or((&Value::None, self.origin), |(key, value)| (value, place_of(key)))
    }

    /// A list, or one value alone.
    pub fn items(&self, key: &str) -> &'a [Value] {
        self.entry(key).0.as_items()
    }

    pub fn texts(&self, key: &str) -> Result<Vec<Text>> {
        let text = |value: &Value| match value {
            Value::Str(text) if !text.trim().is_empty() => Ok(text.clone()),
            Value::Str(_) => Err(self.fault(key, "has an empty entry")),
            other => Err(self
                .fault(key, &format!("takes text, not {}", other.type_name()))
                .with_hint("put it in quotes")),
        };
        self.items(key).iter().map(text).collect()
    }

    pub fn text(&self, key: &str) -> Result<Option<Text>> {
        match self.entry(key).0.as_list() {
            Some(_) => Err(self.fault(key, "takes one value, not a list")),
            None => Ok(self.texts(key)?.pop()),
        }
    }

    /// Such as `30s` or `8d`.
    pub fn duration(&self, key: &str) -> Result<Option<Duration>> {
        let (value, origin) = self.entry(key);
        let duration = (!value.is_none()).then(|| aplomb_pytext::parse_duration(&value.to_string()));
        duration.transpose().map_err(|why| Error::invalid(format!("`{key}`: {why}")).at(origin))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        match self.entry(key).0 {
            Value::None => Ok(None),
            value => crate::boolean(value).map(Some).map_err(|_| self.fault(key, "takes true or false")),
        }
    }

    /// A pattern, or a list of them as one.
    pub fn host_pattern(&self, key: &str) -> Result<Option<Text>> {
        let terms = self.texts(key)?;
        Ok(terms
            .first()
            .map(|first| first.derive(terms.iter().map(Text::as_str).collect::<Vec<_>>().join(","))))
    }

    pub fn fault(&self, key: &str, problem: &str) -> Error {
        Error::invalid(format!("`{key}` {problem}")).at(self.entry(key).1)
    }

    /// Paths on hosts.
    pub fn absolute_paths(&self, key: &str) -> Result<Vec<Text>> {
        let paths = self.texts(key)?;
        match paths.iter().find(|path| !path.starts_with('/')) {
            Some(path) => {
                Err(Error::invalid(format!("`{key}` takes absolute paths, not `{path}`")).at(path.origin()))
            }
            None => Ok(paths.iter().map(|path| path.derive(aplomb_pytext::path::normalize(path))).collect()),
        }
    }
}

pub fn place_of(key: &Value) -> Option<&Origin> {
    key.as_text()?.origin()
}
