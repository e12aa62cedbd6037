//! Reading a rulebook's mappings. A variable from the environment is text, so text is taken for a number too.

use std::time::Duration;

use aplomb_project::boolean;
use aplomb_project::project_file::Section;
use aplomb_template::{Dict, Error, Origin, Result, Text, Value};

use crate::event::Millis;

const COLLECTIONS: [&str; 2] = ["eda.builtin.", "ansible.eda."];
const UNITS: [(&str, Millis); 5] =
    [("millisecond", 1), ("second", 1000), ("minute", 60_000), ("hour", 3_600_000), ("day", 86_400_000)];
/// Ten years, which keeps every sum of times in range.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);

/// A source, a filter or an action: its name, and the mapping under it.
#[derive(Clone)]
pub struct Entry {
    pub name: Text,
    pub value: Value,
}

impl Entry {
    /// The one key of the mapping that is not among `others`.
    pub fn of(value: &Value, what: &str, others: &[&str], origin: Option<&Origin>) -> Result<Entry> {
        let entries =
            value.as_dict().into_iter().flatten().filter_map(|(key, value)| Some((key.as_text()?, value)));
        let mut entries = entries.filter(|(key, _)| !others.contains(&key.as_str()));
        match (entries.next(), entries.next()) {
            (Some((name, value)), None) => Ok(Entry { name: name.clone(), value: value.clone() }),
            (Some((first, _)), Some((second, _))) => {
                Err(Error::invalid(format!("{what} has one kind, but here are `{first}` and `{second}`"))
                    .at(second.origin())
                    .with_hint(format!("the options of `{first}` are indented under it")))
            }
            (None, _) => {
                Err(Error::invalid(format!("{what} is written as `KIND:`, with its options under it"))
                    .at(value.as_text().and_then(Text::origin).or(origin)))
            }
        }
    }

    pub fn short_name(&self) -> &str {
        COLLECTIONS.iter().find_map(|prefix| self.name.strip_prefix(prefix)).unwrap_or(&self.name)
    }

    pub fn options(&self, keys: &[&str]) -> Result<Options<'_>> {
        Options::new(&self.value, &format!("`{}`", self.name), self.name.origin(), keys)
    }

    pub fn unknown(&self, what: &str, known: &[&str]) -> Error {
        Error::invalid(format!("`{}` is not {what} that Aplomb has", self.name))
            .at(self.name.origin())
            .with_hint(format!("it has {}", known.join(", ")))
            .suggesting(self.short_name(), known)
    }
}

/// A length of time as rules write it.
#[derive(Clone)]
pub struct Window {
    pub length: Millis,
    /// As events quote it: `5 MINUTES`.
    pub label: Value,
}

pub struct Options<'a>(Section<'a>, &'a Value);

impl<'a> Options<'a> {
    pub fn new(
        value: &'a Value,
        what: &str,
        origin: Option<&'a Origin>,
        keys: &[&str],
    ) -> Result<Options<'a>> {
        Section::new(value, what, origin, keys).map(|section| Options(section, value))
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        Some(self.0.entry(key).0).filter(|value| !value.is_none())
    }

    /// Even with no value.
    pub fn has(&self, key: &str) -> bool {
        self.1.as_dict().is_some_and(|dict| dict.contains_key(key))
    }

    pub fn origin(&self, key: &str) -> Option<&'a Origin> {
        self.0.entry(key).1
    }

    pub fn items(&self, key: &str) -> &'a [Value] {
        self.0.items(key)
    }

    pub fn fault(&self, key: &str, problem: &str) -> Error {
        self.0.fault(key, problem)
    }

    pub fn required<T>(&self, key: &str, read: impl Fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| self.fault(key, "is missing"))
    }

    fn read<T>(&self, key: &str, what: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        self.get(key)
            .map(|value| read(value).ok_or_else(|| self.fault(key, &format!("takes {what}"))))
            .transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<Text>> {
        self.read(key, "text", scalar_text)
    }

    pub fn texts(&self, key: &str) -> Result<Vec<Text>> {
        let texts = self.items(key).iter().map(scalar_text).collect::<Option<_>>();
        texts.ok_or_else(|| self.fault(key, "takes a list of texts"))
    }

    pub fn choice(&self, key: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        self.read(key, &choices.join(" or "), |value| {
            choices.iter().copied().find(|it| Some(*it) == value.as_str())
        })
    }

    pub fn dict(&self, key: &str) -> Result<Option<Dict>> {
        self.read(key, "a mapping", |value| value.as_dict().cloned())
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", |value| boolean(value).ok())
    }

    pub fn count<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.read(key, "a whole number that is in range", |value| scalar_text(value)?.trim().parse().ok())
    }

    pub fn seconds(&self, key: &str) -> Result<Option<Duration>> {
        self.read(key, "a number of seconds", |value| {
            Duration::try_from_secs_f64(scalar_text(value)?.trim().parse().ok()?)
                .ok()
                .filter(|it| *it <= LONGEST)
        })
    }

    pub fn window(&self, key: &str) -> Result<Option<Window>> {
        self.read(
            key,
            "a number and milliseconds, seconds, minutes, hours or days, such as `5 minutes`",
            |value| {
                let (count, unit) = value.as_str()?.trim().split_once(' ')?;
                let unit = unit.trim().to_lowercase();
                let (unit, each) =
                    UNITS.iter().find(|(name, _)| *name == unit.strip_suffix('s').unwrap_or(&unit))?;
                let length = each.checked_mul(count.parse().ok()?)?;
                let label = format!("{count} {}S", unit.to_uppercase()).into();
                (1..=LONGEST.as_millis() as Millis).contains(&length).then_some(Window { length, label })
            },
        )
    }
}

fn scalar_text(value: &Value) -> Option<Text> {
    match value {
        Value::Str(_) | Value::Int(_) | Value::Float(_) => value.to_text().ok(),
        _ => None,
    }
}
