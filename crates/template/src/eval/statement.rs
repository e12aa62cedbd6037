//! Running statements.

use std::rc::Rc;

use super::object::Thing;
use super::{Frame, Output, Run};
use crate::limits::Depth;
use crate::syntax::ast::{Branch, Expr, Kind, Statement, Target};
use crate::{Error, Result, Value};

/// How a body ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Onward,
    Break,
    Continue,
}

impl Run<'_> {
    pub(super) fn body(&self, body: &[Statement], frame: &Rc<Frame>, output: &mut Output) -> Result<Flow> {
        let _depth = Depth::enter()?;
        for statement in body {
            match self
                .statement(&statement.kind, frame, output)
                .map_err(|error| error.at(&statement.origin))?
            {
                Flow::Onward => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Onward)
    }

    /// What a body writes, as a value.
    pub(super) fn capture(&self, body: &[Statement], frame: &Rc<Frame>) -> Result<Value> {
        let mut output = Output::default();
        self.body(body, frame, &mut output).map(|_| output.finish())
    }

    fn statement(&self, kind: &Kind, frame: &Rc<Frame>, output: &mut Output) -> Result<Flow> {
        let done = match kind {
            Kind::Print(expr) => self.print(expr, frame, output),
            Kind::Do(expr) => self.eval(expr, frame).map(drop),
            Kind::If { branches, otherwise } => {
                return self.body(self.chosen(branches, frame)?.unwrap_or(otherwise), frame, output);
            }
            Kind::For(definition) => return self.for_loop(definition, frame, output),
            Kind::Break => return Ok(Flow::Break),
            Kind::Continue => return Ok(Flow::Continue),
            Kind::Set(target, expr) => {
                self.eval(expr, frame).and_then(|value| self.assign(target, value, frame))
            }
            Kind::With(assignments, body) => return self.body(body, &self.with(assignments, frame)?, output),
            Kind::Block(block) => self.block(block, frame, output),
            Kind::Extends(name) => self.extends(name, frame, output),
            Kind::Include { name, ignore_missing, with_context } => {
                self.include(name, *ignore_missing, *with_context, frame, output)
            }
            Kind::Import { name, imports, with_context } => self.import(name, imports, *with_context, frame),
        };
        done.map(|()| Flow::Onward)
    }

    fn print(&self, expr: &Expr, frame: &Rc<Frame>, output: &mut Output) -> Result<()> {
        match (expr, &output) {
            (_, Output::Muted) => Ok(()),
            (Expr::Constant(value), _) => output.push(self.templar, value),
            _ => output.push(self.templar, &self.settled(&self.eval(expr, frame)?)?),
        }
    }

    fn chosen<'b>(&self, branches: &'b [Branch], frame: &Rc<Frame>) -> Result<Option<&'b [Statement]>> {
        for branch in branches {
            if self.holds(&branch.condition, frame).map_err(|error| error.at(&branch.origin))? {
                return Ok(Some(&branch.body));
            }
        }
        Ok(None)
    }

    fn with(&self, assignments: &[(Target, Expr)], frame: &Rc<Frame>) -> Result<Rc<Frame>> {
        let inner = frame.child();
        for (target, expr) in assignments {
            self.assign(target, self.eval(expr, frame)?, &inner)?;
        }
        Ok(inner)
    }

    pub(super) fn assign(&self, target: &Target, value: Value, frame: &Frame) -> Result<()> {
        match target {
            Target::Name(name) => frame.set(name, value),
            Target::Attribute(name, attribute) => {
                let thing = self.thing(self.name(name, frame)?.defined()?);
                let Some(Thing::Namespace(attributes)) = thing.as_deref() else {
                    let error = Error::invalid(format!(
                        "`{name}` is not a namespace, so `{attribute}` cannot be set"
                    ));
                    return Err(error.with_hint("a dict changes with `.update()`"));
                };
                // A namespace outlives a turn of a loop, so its values could otherwise nest without end.
                self.templar.survey(&value)?;
                attributes.borrow_mut().insert(attribute.clone().into(), value);
            }
            Target::Unpack(targets) => {
                let items = self.items(&value)?;
                if items.len() != targets.len() {
                    let (wanted, got) = (targets.len(), items.len());
                    return Err(Error::invalid(format!("expected {wanted} values to unpack, but got {got}")));
                }
                for (target, item) in targets.iter().zip(items) {
                    self.assign(target, self.templar.force(item)?, frame)?;
                }
            }
        }
        Ok(())
    }
}
