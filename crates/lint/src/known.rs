//! Rendering with only the variables that are known before a run. No lookup runs.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;

use aplomb_project::playbook::{Context, LoopSource, Task, short_name};
use aplomb_template::{Dict, Error, ErrorKind, Result, Scope, Templar, Text, Value, dict};

use crate::jinja::next_tag;
use crate::pattern::ANY;

#[derive(Clone, Default)]
pub struct Known<'k> {
    context: Option<&'k Context>,
    /// The lowest precedence first.
    layers: Vec<Arc<Dict>>,
    watch: Option<&'k Watch>,
}

/// Tells whether any of some variables was read.
#[derive(Default)]
pub struct Watch {
    pub names: HashSet<String>,
    pub was_read: Cell<bool>,
}

/// One turn of a task.
pub struct Turn<'k> {
    pub known: Known<'k>,
    pub item: Option<Value>,
    pub may_be_skipped: bool,
}

/// Whether a condition looks as if it asked whether a file is there.
pub fn asks_for_file(condition: &str) -> bool {
    ["exists", "is file", "is directory", "fileglob"].iter().any(|word| condition.contains(word))
}

fn unknown() -> Error {
    Error::new(ErrorKind::Unknown, "this name is known only in a run, so what it brings in was not linted")
}

impl Scope for Known<'_> {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let role = || self.context?.role.as_ref();
        let found = match name {
            "playbook_dir" => self.context.map(|context| context.playbook_dir().display().to_string().into()),
            "role_path" => role().map(|role| role.path.display().to_string().into()),
            "role_name" => role().map(|role| role.name.clone().into()),
            _ => self.written(name).cloned(),
        };
        found.map(Some).ok_or_else(unknown)
    }

    fn lookup(&self, _name: &str, _terms: &[Value], _options: &Dict) -> Result<Vec<Value>> {
        Err(unknown())
    }

    fn note_volatile(&self) -> Result<()> {
        Err(unknown())
    }
}

impl<'k> Known<'k> {
    /// Only the variables that nothing can override.
    pub fn of(context: &'k Context) -> Known<'k> {
        Known { context: Some(context), ..Known::default() }
    }

    /// Also those that the repository declares. `outer` are those of the host and the play.
    pub fn declared(context: &'k Context, outer: &[Arc<Dict>]) -> Known<'k> {
        let [defaults, vars, params] = context
            .role
            .as_ref()
            .map(|role| [&role.defaults[..], &role.vars, &role.params])
            .unwrap_or_default();
        let layers = [defaults, outer, vars, &context.vars, params, &context.include_params].concat();
        Known { layers, ..Known::of(context) }
    }

    pub fn watched_by(self, watch: &'k Watch) -> Known<'k> {
        Known { watch: Some(watch), ..self }
    }

    fn written(&self, name: &str) -> Option<&Value> {
        self.watch
            .iter()
            .filter(|watch| watch.names.contains(name))
            .for_each(|watch| watch.was_read.set(true));
        self.layers.iter().rev().find_map(|layer| layer.get(name))
    }

    pub fn resolve(&self, value: &Value) -> Result<Value> {
        Templar::new(self).resolve(value).map_err(|_| unknown())
    }

    fn rendered(&self, text: Text) -> Option<String> {
        match self.resolve(&text.into()).ok()? {
            Value::Str(text) => Some(text.to_string()),
            number @ (Value::Int(_) | Value::Float(_)) => Some(number.to_string()),
            _ => None,
        }
    }

    /// The text, with a wildcard for each part that is not known.
    pub fn pattern(&self, text: &Text) -> String {
        if !text.is_template() {
            return text.to_string();
        }
        if text.contains("{%") {
            return self.rendered(text.clone()).unwrap_or_else(|| ANY.to_string());
        }
        let (mut pattern, mut rest) = (String::new(), text.as_str());
        while let Some((before, tag, after)) = next_tag(rest) {
            pattern += if tag.starts_with("{{-") { before.trim_end() } else { before };
            pattern += &self.rendered(text.derive(tag)).unwrap_or_else(|| ANY.to_string());
            rest = if tag.ends_with("-}}") { after.trim_start() } else { after };
        }
        pattern + rest
    }

    /// Whether a condition is false, or is not known and could tell this turn from others.
    fn may_skip(&self, task: &Task, loop_variable: &str) -> bool {
        let is_about_turn = |condition: &str| {
            [loop_variable, "inventory_hostname", "group_names"].iter().any(|name| condition.contains(name))
                && !asks_for_file(condition)
        };
        let may_fail = |condition: &Value| match Templar::new(self).condition(condition) {
            Ok(holds) => !holds,
            Err(_) => condition.as_str().is_some_and(is_about_turn),
        };
        task.context.when.iter().any(may_fail)
    }

    /// A list or a mapping with its parts still unrendered, so that one unknown part hides no other.
    fn container(&self, value: &Value) -> Option<Value> {
        let Some(text) = value.as_text() else { return Some(value.clone()) };
        let name =
            text.trim().strip_prefix("{{").and_then(|text| text.strip_suffix("}}")).unwrap_or_default();
        let written = self.written(name.trim());
        written.filter(|written| written.as_text().is_none()).cloned().or_else(|| self.resolve(value).ok())
    }

    fn items(&self, source: &LoopSource) -> Option<Vec<Value>> {
        let (plugin, terms) = match source {
            LoopSource::List(list) => ("list", self.container(list)?),
            LoopSource::Lookup(plugin, terms) => (short_name(plugin), self.container(terms)?),
        };
        let flat = |item: &Value| item.as_list().map_or_else(|| vec![item.clone()], <[Value]>::to_vec);
        let pair =
            |(key, value): (&Value, &Value)| dict! { "key" => key.clone(), "value" => value.clone() }.into();
        match plugin {
            "list" => Some(terms.as_list()?.to_vec()),
            "items" => Some(flat(&terms).iter().flat_map(flat).collect()),
            "dict" => Some(terms.as_dict()?.iter().map(pair).collect()),
            _ => None,
        }
    }

    /// One for each item of a known loop, or else one.
    pub fn turns(&self, task: &Task) -> Vec<Turn<'k>> {
        let looping = task.looping.as_ref();
        let name = looping.and_then(|looping| looping.control.get("loop_var")?.as_str()).unwrap_or("item");
        let turn = |item: Option<Value>| {
            let mut known = self.clone();
            known.layers.extend(item.clone().map(|item| dict! { name => item }.into()));
            Turn { may_be_skipped: known.may_skip(task, name), known, item }
        };
        match looping.and_then(|looping| self.items(&looping.source)) {
            Some(items) => items.into_iter().map(Some).map(turn).collect(),
            None => vec![turn(None)],
        }
    }

    /// What a name in a task may turn out to be.
    pub fn names(&self, task: &Task, written: &Text) -> Vec<String> {
        let mut names: Vec<_> =
            self.turns(task).iter().map(|turn| turn.known.pattern(written).trim().to_owned()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}
