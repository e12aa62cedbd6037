//! Passing marks from the inputs of a filter, a method, an operator or a lookup to what it makes.

use super::Templar;
use crate::limits::text_length;
use crate::text::{Marks, Watermark};
use crate::{Args, Error, Result, Text, Value};

/// What the inputs of one operation say about its result.
struct Inputs {
    /// All of them, if one holds a secret.
    secret: Vec<Value>,
    /// One is itself secret. A number from a list that merely holds a secret says nothing of that secret.
    directly_secret: bool,
    marked_path: bool,
    /// Set if one is empty: how many `//` they have, and whether their text already ends with a slash.
    slashes: Option<(usize, bool)>,
    start: Watermark,
}

impl Templar<'_> {
    /// Whether writing this value out shows a secret.
    pub(crate) fn is_secret(&self, value: &Value) -> Result<bool> {
        let scalars = self.secret_scalars.borrow();
        let is_derived = &mut |value: &Value| is_unmarkable(value) && scalars.contains(value);
        let was_sealed = matches!(value, Value::Int(number) if self.scope.is_secret_number(*number));
        Ok(was_sealed
            || self.survey(value)?.secret
            || (!scalars.is_empty() && value.find(is_derived).is_some()))
    }

    /// Runs an operation on rendered inputs, and marks the strings that it makes.
    pub(crate) fn marking(
        &self,
        subject: Value,
        args: Args,
        operation: impl FnOnce(Value, Args) -> Result<Value>,
    ) -> Result<Value> {
        let inputs = self.inputs(&subject, &args)?;
        match operation(subject, args) {
            Ok(result) => {
                text_length(result.as_str().map_or(0, str::len))?;
                let result = inputs.mark_path(result);
                let marked =
                    if inputs.secret.is_empty() { None } else { self.mark_secret(&result, &inputs)? };
                Ok(marked.unwrap_or(result))
            }
            Err(error) => Err(inputs.secret.iter().fold(error, hide_secrets)),
        }
    }

    fn inputs(&self, subject: &Value, args: &Args) -> Result<Inputs> {
        let all = || [subject].into_iter().chain(args.values());
        let (mut holds_secret, mut directly_secret, mut marked_path, mut has_empty) =
            (false, false, false, false);
        for input in all() {
            let survey = self.survey(input)?;
            holds_secret |= survey.secret;
            directly_secret |= !input.is_container() && self.is_secret(input)?;
            marked_path |= survey.empty_segment;
            has_empty |= survey.empty_text;
        }
        let slashes = has_empty.then(|| {
            let doubles = all().map(|input| input.as_str().map_or(0, double_slashes)).sum();
            (doubles, [subject].into_iter().chain(args.positional.last()).any(ends_with_slash))
        });
        let secret = if holds_secret || directly_secret { all().cloned().collect() } else { Vec::new() };
        Ok(Inputs { secret, directly_secret, marked_path, slashes, start: Watermark::now() })
    }

    /// New keys stay plain: they name the parts of a secret, and masking them would hide common words.
    fn mark_secret(&self, value: &Value, inputs: &Inputs) -> Result<Option<Value>> {
        match value {
            Value::Str(text) if inputs.start.precedes(text) => {
                self.scope.note_secret(text);
                Ok(Some(text.clone().into_secret().into()))
            }
            _ if inputs.directly_secret && is_unmarkable(value) => {
                self.secret_scalars.borrow_mut().insert(value.clone());
                Ok(None)
            }
            _ => value.rebuild(|child| self.mark_secret(child, inputs)),
        }
    }
}

impl Inputs {
    fn mark_path(&self, result: Value) -> Value {
        let lost_segment = |text: &Text| {
            self.slashes.is_some_and(|(doubles, ended)| {
                (text.ends_with('/') && !ended) || double_slashes(text) > doubles
            })
        };
        match &result {
            Value::Str(text) if self.start.precedes(text) && (self.marked_path || lost_segment(text)) => {
                text.with_marks(Marks { empty_segment: true, ..text.marks() }).into()
            }
            _ => result,
        }
    }
}

fn is_unmarkable(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::Float(_) | Value::Bytes(_) | Value::Date(_) | Value::DateTime(_))
}

fn double_slashes(text: &str) -> usize {
    text.matches("//").count()
}

/// A lone slash is a separator, unless it is a list's last item.
fn ends_with_slash(input: &Value) -> bool {
    match input.as_list() {
        Some(items) => items.last().and_then(Value::as_str).is_some_and(|last| last.ends_with('/')),
        None => input.as_str().is_some_and(|text| text.len() > 1 && text.ends_with('/')),
    }
}

pub fn hide_secrets(mut error: Error, input: &Value) -> Error {
    input.find(&mut |value| {
        if let Some(secret) = value.as_text().filter(|text| text.is_secret()) {
            error.hide(secret);
        }
        false
    });
    error
}
