//! Attributes, subscripts, filters and tests: whatever follows a value.

use std::rc::Rc;

use super::object::Thing;
use super::{Frame, Run};
use crate::syntax::ast::{Expr, Step};
use crate::templar::{NamedFilter, NamedTest, Reach, no_attribute};
use crate::{Args, Result, Value, methods, ops};

/// The key of `.key` or `['key']`, unless it could name a mapping's method.
fn written_key(step: &Step) -> Option<&Value> {
    let (Step::Attribute(key) | Step::Item(Expr::Constant(key))) = step else { return None };
    (!methods::is_of_mappings(key.as_str()?)).then_some(key)
}

impl Run<'_> {
    pub(super) fn chain(&self, base: &Expr, steps: &[Step], frame: &Rc<Frame>) -> Result<Value> {
        let mut value = self.eval(base, frame)?;
        for (position, step) in steps.iter().enumerate() {
            let view = if let Value::View(view) = &value { Some(view) } else { None };
            value = match view.and_then(|view| Some((view, written_key(step)?))) {
                Some((view, key @ Value::Str(name))) => {
                    let path: Vec<_> = steps[position + 1..].iter().map_while(written_key).collect();
                    let found = self.templar.find_in_view(view, name, &path)?;
                    found.map_or_else(|| Ok(no_attribute(&value, key)), |found| self.templar.force(found))?
                }
                _ => self.step(value, step, frame)?,
            };
        }
        Ok(value)
    }

    fn step(&self, value: Value, step: &Step, frame: &Rc<Frame>) -> Result<Value> {
        match step {
            Step::Attribute(name) => self.attribute(&value, name),
            Step::Item(key) => self.eval(key, frame).and_then(|key| self.subscript(&value, &key)),
            Step::Slice(bounds) => self.each(&**bounds, frame).and_then(|bounds| self.slice(value, &bounds)),
            Step::Call(arguments) => {
                self.arguments(arguments, frame).and_then(|args| self.call(&value, args))
            }
            Step::Method(name, arguments) => {
                self.arguments(arguments, frame).and_then(|args| self.call_attribute(&value, name, args))
            }
            Step::Filter(filter, arguments) => {
                self.arguments(arguments, frame).and_then(|args| self.filter(filter, value, args))
            }
            Step::Test(test, arguments) => {
                self.arguments(arguments, frame).and_then(|args| self.test(test, &value, args))
            }
            Step::Not => value.is_truthy().map(|truthy| Value::Bool(!truthy)),
        }
    }

    /// After a dot, a method wins over a key of the same name.
    pub(super) fn attribute(&self, value: &Value, name: &Value) -> Result<Value> {
        self.bound_method(value, name).map_or_else(|| self.subscript(value, name), Ok)
    }

    fn subscript(&self, value: &Value, key: &Value) -> Result<Value> {
        let found = match value {
            Value::Undefined(_) => return Ok(value.clone()),
            Value::Object(_) => self.object_attribute(value, key.defined()?)?,
            Value::Str(_) if key.as_int().is_some() => {
                let pick = |text, _| Ok(ops::index(&text, key).unwrap_or_else(|| no_attribute(&text, key)));
                return self.templar.marking(value.clone(), Args::default(), pick);
            }
            _ => self.templar.find_item(&self.current(value), key.defined()?)?,
        };
        match found {
            Some(found) => self.templar.force(found),
            None => Ok(self.bound_method(value, key).unwrap_or_else(|| no_attribute(value, key))),
        }
    }

    fn bound_method(&self, receiver: &Value, name: &Value) -> Option<Value> {
        let name = name.as_text()?;
        let exists = methods::find(receiver, name).is_some()
            || self.thing(receiver).is_some_and(|it| it.has_method(name));
        exists.then(|| self.object(Thing::Method(receiver.clone(), name.clone())))
    }

    fn slice(&self, value: Value, bounds: &[Value]) -> Result<Value> {
        let cut = |sequence: Value, _| ops::slice(&sequence, [&bounds[0], &bounds[1], &bounds[2]]);
        match value {
            Value::Undefined(_) => Ok(value),
            _ if value.is_container() => cut(self.current(&value), Args::default()),
            _ => self.templar.marking(value, Args::default(), cut),
        }
    }

    /// What iterating gives. The items are still lazy.
    pub fn items(&self, value: &Value) -> Result<Vec<Value>> {
        self.templar.iterate(&self.current(value))
    }

    fn filter(&self, filter: &NamedFilter, input: Value, args: Args) -> Result<Value> {
        if matches!(filter.reach, Reach::Surface | Reach::Element) {
            let seen = self.current(&input);
            let result = self.templar.apply_filter(filter, seen.clone(), args)?;
            return if result.is_same_container(&seen) { Ok(input) } else { self.templar.force(result) };
        }
        let (input, args) = (self.rendered(&input)?, args.try_map(|argument| self.rendered(argument))?);
        // Where Python's filter makes a copy, ours may give its input back. A later change must not reach that.
        let original = self.may_mutate.get().then(|| input.clone());
        match self.templar.apply_filter(filter, input, args)? {
            result if original.is_some_and(|input| input.is_same_container(&result)) => {
                Ok(result.shallow_copy())
            }
            result => self.templar.force(result),
        }
    }

    fn test(&self, test: &NamedTest, input: &Value, args: Args) -> Result<Value> {
        if test.reach == Reach::Surface {
            return self.templar.apply_test(test, input.clone(), args);
        }
        self.templar.apply_test(
            test,
            self.rendered(input)?,
            args.try_map(|argument| self.rendered(argument))?,
        )
    }
}
