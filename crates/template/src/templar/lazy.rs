//! Lazy rendering. A container stays as it was written, and each template in it is rendered when it is taken out.

use foldhash::HashMap;

use super::Templar;
use crate::container::ByIdentity;
use crate::limits::Depth;
use crate::syntax::Reading;
use crate::{Error, ErrorKind, Result, Text, Value, eval};

#[derive(Default)]
pub struct Rendered {
    /// By address, which the text keeps from being reused. The result is `None` while it is being made.
    texts: HashMap<usize, (Text, Option<Value>)>,
    containers: ByIdentity<Value>,
    /// Texts that failed after meeting one that was still being rendered. They may succeed once that one has.
    provisional: Vec<usize>,
    /// How often such a text, or one that was still being rendered, has been met.
    cycles: usize,
}

/// Turns a failure into a value that raises when it is used, unless nothing may catch it.
pub fn deferred(result: Result<Value>) -> Result<Value> {
    match result {
        Err(error) if !error.is_fatal() && error.kind() != ErrorKind::Unknown => Ok(error.into()),
        Ok(Value::Undefined(error)) if error.kind() == ErrorKind::Unknown => Err(Error::clone(&error)),
        _ => result,
    }
}

impl Templar<'_> {
    /// Renders a template or opens a vaulted value. What is inside a container stays lazy.
    pub(crate) fn force(&self, value: Value) -> Result<Value> {
        match &value {
            Value::Str(text) if text.is_template() => {
                self.once(text, || eval::render(self, text, Reading::Inline))
            }
            Value::Sealed(sealed) => self.once(sealed, || {
                self.force(self.scope.unseal(sealed).map_err(|error| error.at(sealed.origin()))?.into())
            }),
            _ => deferred(Ok(value)),
        }
    }

    fn once(&self, text: &Text, make: impl FnOnce() -> Result<Value>) -> Result<Value> {
        if let Some(known) = self.rendered.borrow_mut().recall(text) {
            return Ok(known);
        }
        let (_depth, cycles) = (Depth::enter()?, self.rendered.borrow().cycles);
        self.rendered.borrow_mut().texts.insert(text.address(), (text.clone(), None));
        let result = deferred(make());
        self.rendered.borrow_mut().remember(text, result.as_ref().ok(), cycles);
        result
    }

    /// Renders at every depth. An element that fails, or is not known yet, raises only if it is used.
    pub(crate) fn render_all(&self, value: &Value) -> Result<Value> {
        Ok(self.rendered_form(value)?.unwrap_or_else(|| value.clone()))
    }

    fn rendered_form(&self, value: &Value) -> Result<Option<Value>> {
        if !self.survey(value)?.lazy {
            return Ok(None);
        }
        if let Some(known) = self.rendered.borrow().containers.get(value) {
            return Ok(Some(known.clone()));
        }
        let (_depth, cycles) = (Depth::enter()?, self.rendered.borrow().cycles);
        if !value.is_container() {
            return match self.force(value.clone()) {
                Err(error) if !error.is_fatal() => Ok(Some(error.into())),
                forced => self.render_all(&forced?).map(Some),
            };
        }
        let rendered = value.rebuild(|child| self.rendered_form(child))?;
        if let Some(rendered) = rendered.as_ref().filter(|_| self.rendered.borrow().cycles == cycles) {
            self.rendered.borrow_mut().containers.insert(value, rendered.clone());
        }
        Ok(rendered)
    }
}

impl Rendered {
    fn recall(&mut self, text: &Text) -> Option<Value> {
        let (_, result) = self.texts.get(&text.address())?;
        let failed = matches!(result, Some(Value::Undefined(_)));
        self.cycles +=
            usize::from(result.is_none() || (failed && self.provisional.contains(&text.address())));
        Some(result.clone().unwrap_or_else(|| {
            let error = Error::invalid("recursive loop detected: this value needs itself").at(text.origin());
            error.with_hint("a variable cannot be defined by its own name, even with `default`").into()
        }))
    }

    fn remember(&mut self, text: &Text, result: Option<&Value>, cycles_before: usize) {
        let Some(result) = result else {
            self.texts.remove(&text.address());
            return;
        };
        self.texts.insert(text.address(), (text.clone(), Some(result.clone())));
        match result {
            _ if self.cycles == cycles_before => {}
            Value::Undefined(_) => self.provisional.push(text.address()),
            _ => self.provisional.drain(..).for_each(|address| drop(self.texts.remove(&address))),
        }
    }
}
