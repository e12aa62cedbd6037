//! A task's module and arguments, in each of the forms that they can be written.

use std::sync::Arc;

use aplomb_template::{Dict, Error, Result, Text, Value};

use super::words;

const COMMANDS: &[&str] = &["command", "shell", "raw", "script", "win_command", "win_shell"];

/// Modules other than commands that take a bare word.
const TAKE_FREE_FORM: &[&str] = &[
    "add_host",
    "group_by",
    "import_role",
    "import_tasks",
    "include_role",
    "include_tasks",
    "include_vars",
    "meta",
];

#[derive(Clone, Debug)]
pub struct Action {
    /// As written, such as `ansible.builtin.copy`. Only `action:` can make it a template.
    pub name: Text,
    pub args: Arc<Dict>,
    /// Templates that give further arguments, which `args` outranks.
    pub templated_args: Vec<Value>,
}

/// A built-in's name without its collection.
pub fn short_name(name: &str) -> &str {
    ["ansible.builtin.", "ansible.legacy."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

impl Action {
    pub fn module(&self) -> &str {
        short_name(&self.name)
    }

    /// `name: value`, with the task's `args` keyword.
    pub fn new(name: &Text, value: &Value, extra: Option<&Value>) -> Result<Action> {
        let mut action = Action { name: name.clone(), args: Arc::default(), templated_args: Vec::new() };
        match extra {
            None | Some(Value::None) => {}
            Some(Value::Dict(args)) => action.args = args.clone(),
            Some(template @ Value::Str(text)) if text.is_template() => {
                action.templated_args.push(template.clone())
            }
            Some(other) => {
                return Err(Error::invalid(format!("`args` must be a mapping, not {}", other.type_name())));
            }
        }
        action.add(value).map_err(|error| error.at(name.origin()))?;
        Ok(action)
    }

    /// `action: copy src=a dest=b`, or `action: {module: copy, src: a}`.
    pub(super) fn from_keyword(value: &Value, extra: Option<&Value>) -> Result<Action> {
        let mut rest = value.as_dict().cloned().unwrap_or_default();
        let line = rest.shift_remove("module").unwrap_or_else(|| value.clone());
        let line = line.as_text().ok_or_else(|| Error::invalid("`action` must name a module"))?;
        let (name, arguments) = words::split_first(line);
        let mut action = Action::new(&name, &arguments.into(), extra)?;
        if let Some(nested) = rest.shift_remove("args") {
            action.add(&nested)?;
        }
        action.add(&rest.into())?;
        Ok(action)
    }

    fn add(&mut self, value: &Value) -> Result<()> {
        let args = match value {
            Value::None => return Ok(()),
            Value::Dict(args) => args.clone(),
            Value::Str(text) => self.parse(text)?.into(),
            Value::Bool(_) | Value::Int(_) if COMMANDS.contains(&self.module()) => {
                return Err(Error::invalid(format!("the command must be text, not {}", value.type_name()))
                    .with_hint("put it in quotes"));
            }
            other => {
                let (name, kind) = (&self.name, other.type_name());
                return Err(Error::invalid(format!(
                    "the arguments of `{name}` must be a mapping or text, not {kind}"
                )));
            }
        };
        if self.args.is_empty() {
            self.args = args;
        } else {
            Arc::make_mut(&mut self.args)
                .extend(args.iter().map(|(key, value)| (key.clone(), value.clone())));
        }
        Ok(())
    }

    fn parse(&mut self, text: &Text) -> Result<Dict> {
        let last_part = self.name.rsplit('.').next().unwrap_or_default();
        if COMMANDS.contains(&last_part) {
            return Ok(words::parse_command(text));
        }
        let mut args = words::parse_pairs(text)?;
        if TAKE_FREE_FORM.contains(&self.module()) || self.name.is_template() {
            return Ok(args);
        }
        match args.shift_remove(words::FREE_FORM) {
            None => {}
            Some(Value::Str(rest)) if rest.is_template() => {
                self.templated_args.push(rest.derive(rest.trim()).into())
            }
            Some(rest) => {
                return Err(Error::invalid(format!(
                    "`{}` takes only key=value arguments, not `{rest}`",
                    self.name
                ))
                .with_hint("quote a value that has spaces in it"));
            }
        }
        Ok(args)
    }
}
