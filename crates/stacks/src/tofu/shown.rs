//! A saved plan as `show -json` prints it, with its sensitive values taken out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use aplomb_pytext::wildcard;
use aplomb_secrets::Masker;
use aplomb_template::{Error, Result, Text};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::inputs::Foreseen;
use crate::state::{Output, each_leaf, plain};
use crate::stored;

const LONGEST_VALUE: usize = 80;
const UNKNOWN: &str = "(known after apply)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Destroy,
    Replace,
    Update,
    Create,
    Import,
    Move,
    Forget,
    Build,
}

#[derive(Clone, Serialize)]
pub struct Change {
    /// A resource, `output.NAME`, or `image`.
    pub address: String,
    pub action: Action,
    pub attributes: Vec<Attribute>,
    #[serde(skip)]
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The configuration no longer has it.
    Dropped,
    /// Its creation failed halfway, or someone marked it.
    Tainted,
    Other,
}

/// Its values are fit to be shown: JSON, or a remark in round brackets.
#[derive(Clone, Serialize)]
pub struct Attribute {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Default)]
pub struct Shown {
    pub changes: Vec<Change>,
    pub output_changes: Vec<Change>,
    /// What happened to real objects since the state was written.
    pub drift: Vec<Change>,
    /// A sentence for each `check` block that failed.
    pub failed_checks: Vec<String>,
    pub outputs: Foreseen,
    /// Digests.
    pub variables: BTreeMap<String, String>,
    pub changes_digest: String,
    pub drift_digest: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Printed {
    format_version: String,
    variables: BTreeMap<String, Json>,
    resource_changes: Vec<Entry>,
    resource_drift: Vec<Entry>,
    output_changes: BTreeMap<String, Sides>,
    checks: Vec<Json>,
}

#[derive(Deserialize)]
struct Entry {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    action_reason: Option<String>,
    mode: String,
    change: Sides,
}

/// The last three mirror the values, with `true` where they apply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Sides {
    actions: Vec<String>,
    importing: Option<Json>,
    before: Json,
    after: Json,
    after_unknown: Json,
    before_sensitive: Json,
    after_sensitive: Json,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Action::Destroy => "destroy",
            Action::Replace => "replace",
            Action::Update => "update",
            Action::Create => "create",
            Action::Import => "import",
            Action::Move => "move",
            Action::Forget => "forget",
            Action::Build => "build",
        }
    }
}

impl Attribute {
    /// Only the apply will tell its new value.
    pub fn is_unknown(&self) -> bool {
        self.after.as_deref() == Some(UNKNOWN)
    }
}

impl Sides {
    fn action(&self) -> Option<Action> {
        let has = |word: &str| self.actions.iter().any(|action| action == word);
        Some(match () {
            () if (has("delete") || has("forget")) && has("create") => Action::Replace,
            () if has("delete") => Action::Destroy,
            () if has("create") => Action::Create,
            () if has("forget") => Action::Forget,
            () if self.importing.is_some() => Action::Import,
            () if has("no-op") || has("read") => return None,
            () => Action::Update,
        })
    }

    fn all(&self) -> [&Json; 5] {
        [&self.before, &self.after, &self.after_unknown, &self.before_sensitive, &self.after_sensitive]
    }
}

impl Shown {
    pub fn read(text: &str, volatile: &[Text], given_secrets: &[Json], masker: &Masker) -> Result<Shown> {
        let mut printed: Printed = stored::parse(text, "the plan")?;
        if !printed.format_version.starts_with("1.") {
            let format = printed.format_version;
            return Err(Error::invalid(format!("the plan has format `{format}`, and Aplomb reads 1.x")));
        }
        let mut reader = Reader { masker, secrets: HashSet::new(), facts: blake3::Hasher::new() };
        given_secrets.iter().for_each(|secret| reader.learn(secret, &Json::Bool(true)));
        let entries = printed.resource_changes.iter().chain(&printed.resource_drift);
        for sides in entries.map(|entry| &entry.change).chain(printed.output_changes.values()) {
            reader.learn(&sides.before, &sides.before_sensitive);
            reader.learn(&sides.after, &sides.after_sensitive);
        }
        printed.resource_drift.retain(|entry| entry.change.action().is_some());
        let drift = reader.changes(&printed.resource_drift, Some(volatile));
        let drift_digest = std::mem::take(&mut reader.facts).finalize().to_string();
        let changes = reader.changes(&printed.resource_changes, None);
        let output_changes = printed.output_changes.iter().filter_map(|(name, sides)| {
            reader.change(&format!("output.{name}"), sides.action()?, sides, "value", None)
        });
        let output_changes = output_changes.collect();
        let staying =
            printed.output_changes.into_iter().filter(|(_, sides)| sides.action() != Some(Action::Destroy));
        let foreseen = |sides: Sides| {
            let output = Output { sensitive: is_marked(&sides.after_sensitive), value: sides.after };
            (!is_marked(&sides.after_unknown)).then_some(output)
        };
        Ok(Shown {
            changes,
            output_changes,
            drift,
            failed_checks: printed
                .checks
                .iter()
                .flat_map(failures)
                .map(|it| masker.mask(&it).into_owned())
                .collect(),
            outputs: staying.map(|(name, sides)| (name, foreseen(sides))).collect(),
            variables: printed
                .variables
                .into_iter()
                .map(|(name, it)| (name, stored::digest(it.to_string())))
                .collect(),
            changes_digest: reader.facts.finalize().to_string(),
            drift_digest,
        })
    }
}

/// Of each instance of a check, by an assertion or by its data source.
fn failures(check: &Json) -> impl Iterator<Item = String> {
    fn items(list: &Json) -> impl Iterator<Item = &Json> {
        list.as_array().into_iter().flatten()
    }
    items(&check["instances"]).filter(|it| it["status"] == "fail" || it["status"] == "error").map(|it| {
        let said: Vec<&str> =
            items(&it["problems"]).filter_map(|problem| problem["message"].as_str()).collect();
        let name = it["address"]["to_display"].as_str().unwrap_or("check");
        format!("`{name}` failed.\n{}", said.join("\n").replace("\n\n", "\n")).trim_end().to_owned()
    })
}

/// Anywhere in it.
fn is_marked(marks: &Json) -> bool {
    let mut found = false;
    each_leaf(marks, &mut |leaf| found |= *leaf == true);
    found
}

/// Providers turn one into the other when they first read an object back.
fn is_nothing(value: &Json) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|it| it.is_empty())
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

impl<'a> Key<'a> {
    fn all(value: &'a Json) -> impl Iterator<Item = Key<'a>> {
        let names =
            value.as_object().into_iter().flat_map(|fields| fields.keys()).map(|name| Key::Name(name));
        names.chain((0..value.as_array().map_or(0, Vec::len)).map(Key::Index))
    }

    fn of<'v>(&self, value: &'v Json) -> &'v Json {
        match self {
            Key::Name(name) => &value[*name],
            Key::Index(index) => &value[*index],
        }
    }
}

struct Reader<'a> {
    masker: &'a Masker,
    /// A provider can copy a sensitive value to an attribute with no mark, and the masker passes over short ones.
    secrets: HashSet<String>,
    /// Takes in each difference, in clear.
    facts: blake3::Hasher,
}

impl Reader<'_> {
    fn learn(&mut self, value: &Json, marks: &Json) {
        if *marks == true {
            crate::state::conceal(value, self.masker);
            each_leaf(value, &mut |leaf| self.secrets.extend(plain(leaf).filter(|text| !text.is_empty())));
        }
        Key::all(marks).for_each(|key| self.learn(key.of(value), key.of(marks)));
    }

    /// `volatile` is given for drift, in which only real differences count.
    fn changes(&mut self, entries: &[Entry], volatile: Option<&[Text]>) -> Vec<Change> {
        let change = |entry: &Entry| {
            let action = entry.change.action().or(entry.previous_address.as_ref().map(|_| Action::Move))?;
            let change = self.change(&entry.address, action, &entry.change, "", volatile)?;
            let cause = match entry.action_reason.as_deref() {
                _ if action == Action::Destroy && entry.deposed.is_none() => Cause::Dropped,
                Some("replace_because_tainted") => Cause::Tainted,
                _ => Cause::Other,
            };
            Some(Change { cause, ..change })
        };
        entries.iter().filter(|entry| entry.mode == "managed").filter_map(change).collect()
    }

    fn change(
        &mut self,
        address: &str,
        action: Action,
        sides: &Sides,
        top: &str,
        volatile: Option<&[Text]>,
    ) -> Option<Change> {
        let mut attributes = Vec::new();
        if !matches!(action, Action::Destroy | Action::Forget) {
            self.compare(top, sides.all(), volatile, &mut attributes);
        }
        if volatile.is_some() && action == Action::Update && attributes.is_empty() {
            return None;
        }
        self.facts.update(format!("{address:?} {action:?}\n").as_bytes());
        Some(Change {
            address: self.masker.mask(address).into_owned(),
            action,
            attributes,
            cause: Cause::Other,
        })
    }

    fn compare(
        &mut self,
        name: &str,
        sides: [&Json; 5],
        volatile: Option<&[Text]>,
        found: &mut Vec<Attribute>,
    ) {
        let [before, after, unknown, was_sensitive, is_sensitive] = sides;
        let is_noise = |volatile: &[Text]| {
            is_nothing(before) && is_nothing(after)
                || volatile.iter().any(|pattern| wildcard::matches(pattern, name))
        };
        if before == after && !is_marked(unknown) || volatile.is_some_and(is_noise) {
            return;
        }
        let is_sensitive = *was_sensitive == true || *is_sensitive == true;
        let keys: BTreeSet<Key> = [before, after, unknown].into_iter().flat_map(Key::all).collect();
        let has_parts = |value: &Json| value.is_null() || value.is_array() || value.is_object();
        if is_sensitive || *unknown == true || keys.is_empty() || !has_parts(before) || !has_parts(after) {
            self.facts.update(format!("{name:?} {before} {after} {unknown}\n").as_bytes());
            let hides = |value: &Json, marks| self.shown(value, is_sensitive || is_marked(marks));
            let after = if *unknown == true { Some(UNKNOWN.to_owned()) } else { hides(after, sides[4]) };
            let name = self.masker.mask(name).into_owned();
            return found.push(Attribute { name, before: hides(before, was_sensitive), after });
        }
        for key in keys {
            let inner = match key {
                Key::Name(key) if name.is_empty() => key.to_owned(),
                Key::Name(key) => format!("{name}.{key}"),
                Key::Index(index) => format!("{name}.{index}"),
            };
            self.compare(&inner, sides.map(|side| key.of(side)), volatile, found);
        }
    }

    fn shown(&self, value: &Json, mut is_sensitive: bool) -> Option<String> {
        each_leaf(value, &mut |leaf| {
            is_sensitive |= plain(leaf)
                .is_some_and(|text| self.secrets.contains(&text) || self.masker.mask(&text) != text);
        });
        Some(match value.to_string() {
            _ if value.is_null() => return None,
            _ if is_sensitive => "(sensitive)".to_owned(),
            text if text.chars().count() > LONGEST_VALUE => format!("({} characters)", text.chars().count()),
            text => text,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(list: &str, sides: &str) -> String {
        let text = format!(
            r#"{{"format_version": "1.2", "{list}": [{{"address": "t.n", "mode": "managed", "change": {{{sides}}}}}]}}"#
        );
        let shown = Shown::read(&text, &["net.*.seen".into()], &[], &Masker::new()).unwrap();
        let side = |side: &Option<String>| side.clone().unwrap_or("-".into());
        let attribute = |it: &Attribute| format!(" {} {} {}", it.name, side(&it.before), side(&it.after));
        let line = |it: &Change| {
            it.action.as_str().to_owned() + &it.attributes.iter().map(attribute).collect::<String>()
        };
        shown.changes.iter().chain(&shown.drift).map(line).collect()
    }

    #[test]
    fn a_change_names_what_differs_and_no_sensitive_value() {
        for (sides, expected) in [
            (r#""actions": ["no-op"], "before": {"a": 1}, "after": {"a": 1}"#, ""),
            (r#""actions": ["delete"], "before": {"a": 1}"#, "destroy"),
            (r#""actions": ["no-op"], "importing": {"id": "x"}"#, "import"),
            (r#""actions": ["forget"], "before": {"a": 1}"#, "forget"),
            (r#""actions": ["forget", "create"], "before": {"a": 1}, "after": {"a": 2}"#, "replace a 1 2"),
            (
                r#""actions": ["update"], "before": {"a": [1, 2], "b": 1}, "after": {"a": [1], "b": 1}"#,
                "update a.1 2 -",
            ),
            (
                r#""actions": ["create", "delete"], "before": {"id": "x"}, "after": {}, "after_unknown": {"id": true}"#,
                r#"replace id "x" (known after apply)"#,
            ),
            (
                r#""actions": ["update"], "before": {"a": {"k": "ab"}, "copy": "ab"}, "after": {"a": {"k": "cd"}},
                   "before_sensitive": {"a": true}"#,
                "update a (sensitive) (sensitive) copy (sensitive) -",
            ),
            (
                r#""actions": ["update"], "before": {"a": 1}, "after": {"a": {"k": true}},
                   "after_sensitive": {"a": {"k": true}}"#,
                "update a 1 (sensitive)",
            ),
        ] {
            assert_eq!(shown("resource_changes", sides), expected, "{sides}");
        }
    }

    #[test]
    fn another_format_is_no_empty_plan() {
        for text in ["{}", r#"{"format_version": "2.0"}"#] {
            assert!(Shown::read(text, &[], &[], &Masker::new()).is_err(), "{text}");
        }
    }

    #[test]
    fn drift_leaves_out_what_is_volatile_or_only_respelled() {
        for (before, after, expected) in [
            (r#"{"tags": null}"#, r#"{"tags": []}"#, ""),
            (r#"{"net": [{"seen": 1}]}"#, r#"{"net": [{"seen": 2}]}"#, ""),
            (
                r#"{"tags": null, "cores": 1}"#,
                r#"{"tags": ["x"], "cores": 2}"#,
                r#"update cores 1 2 tags.0 - "x""#,
            ),
        ] {
            let sides = format!(r#""actions": ["update"], "before": {before}, "after": {after}"#);
            assert_eq!(shown("resource_drift", &sides), expected);
        }
    }
}
