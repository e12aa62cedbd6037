//! One task.

use std::sync::Arc;

use aplomb_template::{Dict, Error, Origin, Result, Text, Value};

use super::reader::{origin_of, unknown_keyword};
use super::{Action, Context, Keyword, check_variable_name};

const OWN_KEYWORDS: &[&str] = &[
    "action",
    "args",
    "async",
    "changed_when",
    "delay",
    "failed_when",
    "listen",
    "local_action",
    "loop",
    "loop_control",
    "name",
    "poll",
    "register",
    "retries",
    "until",
];

/// All that a dynamic include takes. The rest would not reach the tasks inside it.
const INCLUDE_KEYWORDS: &[&str] = &[
    "action",
    "args",
    "collections",
    "debugger",
    "ignore_errors",
    "listen",
    "loop",
    "loop_control",
    "name",
    "no_log",
    "register",
    "run_once",
    "tags",
    "timeout",
    "vars",
    "when",
];

const LOOP_CONTROLS: &[&str] =
    &["break_when", "extended", "extended_allitems", "index_var", "label", "loop_var", "pause"];

#[derive(Clone, Debug)]
pub struct Task {
    pub name: Option<Text>,
    pub origin: Option<Origin>,
    pub action: Action,
    /// With the task's own keywords.
    pub context: Arc<Context>,
    /// Without them: what the tasks of a dynamic include start from.
    pub outer: Arc<Context>,
    pub looping: Option<Loop>,
    pub register: Option<Text>,
    pub changed_when: Vec<Value>,
    pub failed_when: Vec<Value>,
    pub until: Vec<Value>,
    pub retries: Option<Value>,
    pub delay: Option<Value>,
    pub async_limit: Option<Value>,
    pub poll: Option<Value>,
    pub listen: Vec<Value>,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub source: LoopSource,
    /// The keys of `loop_control`.
    pub control: Arc<Dict>,
}

#[derive(Clone, Debug)]
pub enum LoopSource {
    List(Value),
    /// `with_NAME: terms`.
    Lookup(String, Value),
}

impl Task {
    /// A task that no file spells out, such as the gathering of facts.
    pub fn implied(name: Option<Text>, action: Action, context: Arc<Context>) -> Task {
        Task {
            name,
            origin: None,
            action,
            outer: context.clone(),
            context,
            looping: None,
            register: None,
            changed_when: Vec::new(),
            failed_when: Vec::new(),
            until: Vec::new(),
            retries: None,
            delay: None,
            async_limit: None,
            poll: None,
            listen: Vec::new(),
        }
    }

    pub(super) fn parse(mapping: &Dict, outer: &Arc<Context>) -> Result<Task> {
        let get = |key: &str| mapping.get(key).filter(|value| !value.is_none());
        let list = |key: &str| get(key).map(|value| value.as_items().to_vec()).unwrap_or_default();
        let mut context = outer.with(mapping)?;
        if mapping.contains_key("local_action") {
            Arc::make_mut(&mut context).set(Keyword::DelegateTo, "localhost".into());
        }
        let register = get("register").map(|name| check_variable_name(name).map(|()| text_of(name)));
        let task = Task {
            origin: origin_of(mapping),
            outer: outer.clone(),
            looping: parse_loop(mapping)?,
            register: register.transpose()?,
            changed_when: list("changed_when"),
            failed_when: list("failed_when"),
            until: list("until"),
            retries: get("retries").cloned(),
            delay: get("delay").cloned(),
            async_limit: get("async").cloned(),
            poll: get("poll").cloned(),
            listen: list("listen"),
            ..Task::implied(
                get("name").map(text_of).filter(|name| !name.is_empty()),
                parse_action(mapping)?,
                context,
            )
        };
        if task.is_include() {
            check_include_keywords(mapping, &task)?;
        }
        Ok(task)
    }

    pub fn is_include(&self) -> bool {
        matches!(self.action.module(), "include_tasks" | "include_role")
    }

    /// The variables written on the task itself.
    pub fn own_vars(&self) -> &[Arc<Dict>] {
        &self.context.vars[self.outer.vars.len()..]
    }
}

pub(super) fn text_of(value: &Value) -> Text {
    value.as_text().cloned().unwrap_or_else(|| value.to_string().into())
}

fn is_keyword(key: &str) -> bool {
    Context::is_keyword(key) || OWN_KEYWORDS.contains(&key) || key.starts_with("with_")
}

fn parse_action(mapping: &Dict) -> Result<Action> {
    let is_action = |key: &str| !is_keyword(key) || key == "action" || key == "local_action";
    let candidates: Vec<(Text, &Value)> =
        mapping.iter().map(|(key, value)| (text_of(key), value)).filter(|(key, _)| is_action(key)).collect();
    match candidates.as_slice() {
        [] => Err(Error::invalid("this task names no module")),
        [(key, value)] if is_keyword(key) => Action::from_keyword(value, mapping.get("args")),
        [(key, value)] => Action::new(key, value, mapping.get("args")),
        [(first, _), (second, _), ..] => {
            let known = || Context::names().chain(OWN_KEYWORDS.iter().copied()).chain(["with_items"]);
            let mistyped = [first, second].map(|key| unknown_keyword(key, "a task", known()));
            let conflict =
                Error::invalid(format!("a task runs one module, but this has `{first}` and `{second}`"))
                    .at(second.origin())
                    .with_hint(format!("if `{second}` is an argument of `{first}`, indent it further"));
            Err(mistyped.into_iter().rfind(|error| error.hint().is_some()).unwrap_or(conflict))
        }
    }
}

fn parse_loop(mapping: &Dict) -> Result<Option<Loop>> {
    let mut sources = mapping.iter().filter_map(|(key, value)| {
        let key = key.as_text()?;
        match key.strip_prefix("with_") {
            Some(lookup) => Some((key, LoopSource::Lookup(lookup.to_owned(), value.clone()))),
            None => {
                (key.as_str() == "loop" && !value.is_none()).then(|| (key, LoopSource::List(value.clone())))
            }
        }
    });
    let Some((_, source)) = sources.next() else { return Ok(None) };
    if let Some((key, _)) = sources.next() {
        return Err(Error::invalid("a task can have only one loop").at(key.origin()));
    }
    let control = match mapping.get("loop_control") {
        None | Some(Value::None) => Arc::default(),
        Some(Value::Dict(control)) => control.clone(),
        Some(_) => return Err(Error::invalid("`loop_control` must be a mapping")),
    };
    match control.keys().map(text_of).find(|key| !LOOP_CONTROLS.contains(&key.as_str())) {
        Some(key) => Err(unknown_keyword(&key, "`loop_control`", LOOP_CONTROLS.iter().copied())),
        None => Ok(Some(Loop { source, control })),
    }
}

fn check_include_keywords(mapping: &Dict, task: &Task) -> Result<()> {
    let misplaced =
        |key: &Text| is_keyword(key) && !key.starts_with("with_") && !INCLUDE_KEYWORDS.contains(&&**key);
    match mapping.keys().map(text_of).find(misplaced) {
        None => Ok(()),
        Some(key) => Err(Error::invalid(format!("`{key}` is not a keyword of `{}`", task.action.module()))
            .at(key.origin())
            .with_hint("put it under `apply:`, or on a block around the include")),
    }
}
