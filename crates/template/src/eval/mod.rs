//! Runs a parsed template.

mod access;
mod call;
mod expression;
mod frame;
mod globals;
mod loops;
mod macros;
mod mutation;
mod object;
mod output;
mod pages;
mod statement;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub use output::written;

use crate::error::Missing;
use crate::syntax::ast::Template;
use crate::syntax::{self, Parsed, Reading};
use crate::templar::deferred;
use crate::{Error, ErrorKind, Result, Templar, Text, Value};
use frame::Frame;
use mutation::Mutations;
use object::Thing;
use output::Output;

/// The value of a template. Containers in it may still be lazy.
pub fn render(templar: &Templar, source: &Text, reading: Reading) -> Result<Value> {
    let parsed = syntax::parse(source, reading)?;
    let value = Run::new(templar, &parsed).value().map_err(|error| error.at(source.origin()))?;
    Ok(match (value, &parsed.reading) {
        (Value::Str(text), Reading::Inline) => with_final_newlines(text, source, "\n").into(),
        (Value::Str(text), Reading::File(syntax)) => {
            with_final_newlines(text, source, &syntax.newline).into()
        }
        (value, _) => value,
    })
}

/// Ansible gives the text at least as many final newlines as its source has.
fn with_final_newlines(text: Text, source: &str, newline: &str) -> Text {
    let count = |text: &str| text.bytes().rev().take_while(|byte| *byte == b'\n').count();
    match count(source).saturating_sub(count(&text)) {
        0 => text,
        missing => Text::marked([text.as_str(), &newline.repeat(missing)].concat(), text.marks()),
    }
}

/// One rendering of a template, with whatever it includes.
pub struct Run<'r> {
    pub templar: &'r Templar<'r>,
    parsed: &'r Parsed,
    /// The templates that it has pulled in so far, by name.
    included: RefCell<Vec<(Text, Arc<Parsed>)>>,
    /// The scope's variables and the globals that it has read.
    loaded: RefCell<Vec<(Text, Value)>>,
    things: RefCell<Vec<Rc<Thing>>>,
    may_mutate: Cell<bool>,
    mutations: RefCell<Option<Box<Mutations>>>,
}

impl<'r> Run<'r> {
    fn new(templar: &'r Templar<'r>, parsed: &'r Parsed) -> Run<'r> {
        Run {
            templar,
            parsed,
            included: RefCell::default(),
            loaded: RefCell::default(),
            things: RefCell::default(),
            may_mutate: Cell::new(parsed.template.mutates),
            mutations: RefCell::default(),
        }
    }

    fn value(&self) -> Result<Value> {
        let mut output = Output::default();
        self.page(&self.parsed.template, &Frame::root(), &mut output)?;
        let value = output.finish();
        if !self.things.borrow().is_empty() {
            self.templar.refuse_objects(&value)?;
        }
        Ok(value)
    }

    fn name(&self, name: &Text, frame: &Frame) -> Result<Value> {
        if let Some(local) = frame.get(name) {
            return Ok(local);
        }
        if !frame.sees_scope {
            return Ok(self.global(name).unwrap_or_else(|| self.undefined_name(name)));
        }
        if let Some((_, loaded)) = self.loaded.borrow().iter().find(|(known, _)| known == name) {
            return Ok(loaded.clone());
        }
        let value = self.load(name)?;
        self.loaded.borrow_mut().push((name.clone(), value.clone()));
        Ok(value)
    }

    fn load(&self, name: &Text) -> Result<Value> {
        let Some(variable) = self.templar.scope().variable(name).transpose() else {
            return Ok(self.global(name).unwrap_or_else(|| self.undefined_name(name)));
        };
        let value = self.templar.force(deferred(variable)?)?;
        let changes_it = |template: &Template| template.mutated_names.contains(name);
        let included = || self.included.borrow().iter().any(|(_, parsed)| changes_it(&parsed.template));
        if self.may_mutate.get() && (changes_it(&self.parsed.template) || included()) {
            return mutation::unshared(&self.templar.render_all(&value)?);
        }
        Ok(value)
    }

    fn undefined_name(&self, name: &Text) -> Value {
        let missing = Missing::Variable(name.clone(), self.parsed.template.assigned_names.clone());
        Error::new(ErrorKind::Undefined, format!("'{name}' is undefined")).with_missing(missing).into()
    }

    /// The value as it is now, rendered at every depth. It may hold undefined elements and views.
    pub fn rendered(&self, value: &Value) -> Result<Value> {
        if value.is_container() { self.templar.render_all(&self.settled(value)?) } else { Ok(value.clone()) }
    }

    /// The same with views expanded, for an operator that uses all of it.
    pub fn operand(&self, value: &Value) -> Result<Value> {
        self.templar.materialize(&self.rendered(value)?)
    }
}
