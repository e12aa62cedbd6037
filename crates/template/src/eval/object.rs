//! What only a running template can hold. A [`Value::Object`] is an index into its run's list of these.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::loops::Loop;
use super::pages::{BlockLevel, Page};
use super::{Frame, Run};
use crate::syntax::ast::Macro;
use crate::{Args, Dict, Object, Result, Text, Value, methods};

pub type Function = fn(&Run, Args) -> Result<Value>;

pub enum Thing {
    Function(Text, Function),
    Lookup {
        wants_list: bool,
    },
    /// A method that was named but not called, with its receiver.
    Method(Value, Text),
    /// With the frame that it was defined in.
    Macro(Arc<Macro>, Rc<Frame>),
    Namespace(RefCell<Dict>),
    /// An imported template's top level.
    Module(Rc<Frame>),
    Loop(Rc<Loop>),
    Cycler {
        items: Vec<Value>,
        position: Cell<usize>,
    },
    Joiner {
        separator: Value,
        used: Cell<bool>,
    },
    /// `self`
    Page(Rc<Page>),
    /// `super`, or `self.name`
    Block(BlockLevel),
}

impl Thing {
    fn type_name(&self) -> &'static str {
        match self {
            Thing::Function(..) | Thing::Lookup { .. } => "function",
            Thing::Method(..) => "method",
            Thing::Macro(..) => "Macro",
            Thing::Namespace(_) => "Namespace",
            Thing::Module(_) => "TemplateModule",
            Thing::Loop(_) => "LoopContext",
            Thing::Cycler { .. } => "Cycler",
            Thing::Joiner { .. } => "Joiner",
            Thing::Page(_) => "TemplateReference",
            Thing::Block(_) => "BlockReference",
        }
    }

    pub fn has_method(&self, name: &str) -> bool {
        match self {
            Thing::Loop(_) => matches!(name, "changed" | "cycle"),
            Thing::Cycler { .. } => matches!(name, "next" | "reset"),
            Thing::Function(function, _) => (function.as_str(), name) == ("dict", "fromkeys"),
            _ => false,
        }
    }

    /// Calls a method that it has.
    pub fn call_method(&self, run: &Run, name: &str, args: Args) -> Result<Value> {
        match (self, name) {
            (Thing::Loop(state), "cycle") => state.cycle(args),
            (Thing::Loop(state), _) => state.changed(run, args),
            (Thing::Cycler { items, position }, "next") => {
                args.bind([]).map(|[]| items[position.replace((position.get() + 1) % items.len())].clone())
            }
            (Thing::Cycler { position, .. }, _) => {
                args.bind([]).map(|[]| position.set(0)).map(|()| Value::None)
            }
            _ => methods::from_keys(run, args),
        }
    }
}

impl Run<'_> {
    pub(super) fn object(&self, thing: Thing) -> Value {
        let mut things = self.things.borrow_mut();
        let object = Object { type_name: thing.type_name(), index: things.len() };
        things.push(thing.into());
        Value::Object(object)
    }

    pub(super) fn thing(&self, value: &Value) -> Option<Rc<Thing>> {
        let Value::Object(object) = value else { return None };
        self.things.borrow().get(object.index).cloned()
    }

    pub(super) fn object_attribute(&self, object: &Value, name: &Value) -> Result<Option<Value>> {
        let (Some(thing), Some(name)) = (self.thing(object), name.as_str()) else { return Ok(None) };
        Ok(match (&*thing, name) {
            (Thing::Namespace(attributes), _) => attributes.borrow().get(name).cloned(),
            (Thing::Module(frame), _) => frame.own(name).filter(|_| !name.starts_with('_')),
            (Thing::Loop(state), _) => state.attribute(self, name)?,
            (Thing::Cycler { items, position }, "current") => items.get(position.get()).cloned(),
            (Thing::Macro(definition, _), "name") => Some(definition.name.clone().into()),
            (Thing::Macro(definition, _), "arguments") => {
                Some(Value::tuple(definition.parameters.iter().map(|(name, _)| name.clone().into())))
            }
            (Thing::Page(page), _) => page.block(name, None).map(|block| self.object(Thing::Block(block))),
            (Thing::Block(block), "super") => Some(self.parent_block(block)),
            _ => None,
        })
    }
}
