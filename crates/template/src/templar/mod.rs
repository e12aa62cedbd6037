//! Renders values against one scope.

mod access;
mod finish;
mod lazy;
mod marks;
mod plugins;
mod survey;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use aplomb_pytext::is_space;
use foldhash::HashSet;

pub(crate) use access::{inert, no_attribute};
pub(crate) use finish::Finish;
pub(crate) use lazy::deferred;
pub(crate) use plugins::{NamedFilter, NamedTest, Reach};

use crate::error::Missing;
use crate::syntax::{HEADER, Reading};
use crate::{Error, ErrorKind, Result, Scope, Syntax, Text, Value, eval};

/// It keeps what it has rendered, so it must not outlive a change to its scope.
pub struct Templar<'a> {
    scope: &'a dyn Scope,
    rendered: RefCell<lazy::Rendered>,
    /// Numbers and bytes that were made from secrets. They have no room for a mark of their own.
    secret_scalars: RefCell<HashSet<Value>>,
}

impl<'a> Templar<'a> {
    pub fn new(scope: &'a dyn Scope) -> Templar<'a> {
        Templar { scope, rendered: RefCell::default(), secret_scalars: RefCell::default() }
    }

    pub fn scope(&self) -> &'a dyn Scope {
        self.scope
    }

    /// Plain data: templates are rendered, vaulted values opened, views expanded, tuples made lists and omitted
    /// items dropped, and anything undefined raises. `Omit` itself is returned as it is, and so is data with
    /// nothing to do. As in Ansible, a dict's keys are not rendered.
    pub fn resolve(&self, value: &Value) -> Result<Value> {
        self.resolve_as(value, Finish::Strict)
    }

    /// Like [`Templar::resolve`], but undefined values and elements that failed stay in their places.
    pub fn resolve_lenient(&self, value: &Value) -> Result<Value> {
        self.resolve_as(value, Finish::Lenient)
    }

    fn resolve_as(&self, value: &Value, finish: Finish) -> Result<Value> {
        let resolved = match value {
            // Nothing else can ask for this text, so keeping its result would be wasted.
            Value::Str(text) if text.is_template() => deferred(eval::render(self, text, Reading::Inline)),
            _ => self.force(value.clone()),
        };
        let resolved = resolved.and_then(|resolved| match resolved {
            Value::Undefined(error) if error.kind() != ErrorKind::Undefined => Err(Error::clone(&error)),
            _ => self.finish(&self.render_all(&resolved)?, finish),
        });
        resolved.map_err(|error| self.explain(error).at(value.as_text().and_then(Text::origin)))
    }

    /// [`Templar::resolve`] of one variable.
    pub fn variable(&self, name: &str) -> Result<Option<Value>> {
        self.scope.variable(name)?.map(|value| self.resolve(&value)).transpose()
    }

    /// The value of a bare expression, as lenient as [`Templar::resolve_lenient`].
    pub fn expression(&self, source: &Text) -> Result<Value> {
        let value = deferred(self.evaluate(source, Reading::Expression));
        value.and_then(|value| self.resolve_lenient(&value)).map_err(|error| error.at(source.origin()))
    }

    fn evaluate(&self, source: &Text, reading: Reading) -> Result<Value> {
        if !source.is_trusted() {
            let hint = "text that a template built, a host sent or `!unsafe` marks is never evaluated";
            return Err(Error::invalid("encountered an untrusted expression").with_hint(hint));
        }
        eval::render(self, source, reading)
    }

    /// One entry of a `when`, `until`, `changed_when`, `failed_when` or `that`.
    pub fn condition(&self, condition: &Value) -> Result<bool> {
        self.decide(condition)
            .map_err(|error| self.explain(error).at(condition.as_text().and_then(Text::origin)))
    }

    fn decide(&self, condition: &Value) -> Result<bool> {
        let condition = match condition {
            // A template round the whole condition gives the answer, or the expression to evaluate.
            Value::Str(text) if is_wrapped(text) => match text.trim_matches(is_space) {
                trimmed if trimmed.len() < text.len() => self.force(text.derive(trimmed).into())?,
                _ => self.force(condition.clone())?,
            },
            Value::Sealed(_) => self.force(condition.clone())?,
            _ => condition.clone(),
        };
        let result = match &condition {
            Value::Str(text) if !text.trim_matches(is_space).is_empty() => {
                self.evaluate(text, Reading::Condition)?
            }
            Value::Str(_) | Value::None if self.scope.allows_broken_conditionals() => return Ok(true),
            Value::Str(_) | Value::None => return Err(Error::invalid("a conditional cannot be empty")),
            _ => condition,
        };
        match result.defined()? {
            Value::Bool(answer) => Ok(*answer),
            other if self.scope.allows_broken_conditionals() => other.is_truthy(),
            other => Err(not_boolean(other)),
        }
    }

    /// A template file, as the `template` module renders it. The source's origin is the file's first line.
    pub fn render_file(&self, source: &Text, syntax: &Syntax) -> Result<Text> {
        self.in_file(source, syntax, |value| eval::written(self, value).map(Value::from))
            .map(|text| text.as_text().cloned().unwrap_or_else(|| "".into()))
    }

    /// The same as the `template` lookup has it: a file that writes one value gives that value, not its text.
    pub fn file_value(&self, source: &Text, syntax: &Syntax) -> Result<Value> {
        self.in_file(source, syntax, |value| match value {
            Value::Str(_) => eval::written(self, value).map(Value::from),
            _ => self.finish(&self.render_all(value)?, Finish::Strict),
        })
    }

    fn in_file(
        &self,
        source: &Text,
        syntax: &Syntax,
        finish: impl FnOnce(&Value) -> Result<Value>,
    ) -> Result<Value> {
        let openers = [&syntax.variable.0, &syntax.block.0, &syntax.comment.0];
        // Ansible leaves a file without tags alone, line ends included.
        if !source.starts_with(HEADER) && !openers.iter().any(|opener| source.contains(*opener)) {
            return Ok(Text::marked(source.as_str(), source.marks()).into());
        }
        let text =
            eval::render(self, source, Reading::File(syntax.clone().into())).and_then(|value| match value {
                Value::Omit => Err(Error::invalid("the whole template gives `omit`")),
                _ => finish(&value),
            });
        text.map_err(|error| self.explain(error).at(source.origin()))
    }

    /// Adds the hint that was too costly to look for while the error could still be caught.
    fn explain(&self, mut error: Error) -> Error {
        let (name, near, mut known) = match error.take_missing() {
            Some(Missing::Variable(name, own)) => (name, own, self.scope.names()),
            Some(Missing::Key(name, mapping)) => (name, mapping, Vec::new()),
            None => return error,
        };
        known.extend(self.iterate(&near).iter().flatten().filter_map(Value::as_text).cloned());
        error.suggesting(&name, known.iter().filter(|known| !known.is_secret()))
    }
}

fn is_wrapped(text: &Text) -> bool {
    text.is_template()
        && matches!(
            text.trim_matches(is_space).as_bytes(),
            [b'{', b'{' | b'%' | b'#', .., b'}' | b'%' | b'#', b'}']
        )
}

fn not_boolean(result: &Value) -> Error {
    let kind = result.type_name();
    Error::invalid(format!("the conditional gives '{kind}', but conditionals must have a boolean result"))
        .with_hint(match result {
            Value::Str(_) => "`| bool` reads words such as `yes`, and `| length > 0` asks for any text",
            Value::Dict(_) => "compare `| length` with 0; a conditional with `: ` in it needs quotes in YAML",
            Value::List(_) | Value::Tuple(_) => "compare `| length` with 0",
            _ => "compare it with something, or add `is truthy`",
        })
}
