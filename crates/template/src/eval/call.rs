//! Calls. As in Ansible, a call that fails gives a value that raises only when it is used.

use std::rc::Rc;

use super::object::Thing;
use super::{Frame, Run};
use crate::filters::input::{mapping, string};
use crate::limits::{Depth, Work};
use crate::methods::{self, Method};
use crate::syntax::ast::Argument;
use crate::templar::deferred;
use crate::{Args, Error, Result, Text, Value};

impl Run<'_> {
    pub(super) fn arguments(&self, arguments: &[Argument], frame: &Rc<Frame>) -> Result<Args> {
        let mut args = Args::default();
        for argument in arguments {
            match argument {
                Argument::Positional(expr) => args.positional.push(self.eval(expr, frame)?),
                Argument::Keyword(name, expr) => args.keyword.push((name.clone(), self.eval(expr, frame)?)),
                Argument::Spread(expr) => self.spread(&self.eval(expr, frame)?, &mut args)?,
                Argument::SpreadKeywords(expr) => {
                    self.spread_keywords(&self.eval(expr, frame)?, &mut args)?
                }
            }
        }
        Ok(args)
    }

    fn spread(&self, items: &Value, args: &mut Args) -> Result<()> {
        for item in self.items(items)? {
            args.positional.push(self.templar.force(item)?);
        }
        Ok(())
    }

    fn spread_keywords(&self, entries: &Value, args: &mut Args) -> Result<()> {
        for (name, value) in mapping(self.templar, &self.current(entries))?.iter() {
            args.keyword.push((string(name)?.clone(), self.templar.force(value.clone())?));
        }
        Ok(())
    }

    pub(super) fn call(&self, callee: &Value, args: Args) -> Result<Value> {
        let _depth = Depth::enter()?;
        let thing = self.thing(callee);
        deferred(match thing.as_deref() {
            Some(Thing::Macro(definition, frame)) => self.call_macro(definition, frame, args),
            Some(Thing::Method(receiver, name)) => self.call_attribute(receiver, &name.clone().into(), args),
            Some(Thing::Function(name, function)) => {
                blamed(name, all_defined(args).and_then(|args| function(self, args)))
            }
            Some(Thing::Lookup { wants_list }) => self.lookup(args, *wants_list),
            Some(Thing::Loop(state)) => self.recurse(state, args),
            Some(Thing::Block(block)) => args.bind([]).and_then(|[]| self.call_block(block)),
            Some(Thing::Joiner { separator, used }) => {
                args.bind([]).map(|[]| if used.replace(true) { separator.clone() } else { "".into() })
            }
            _ => callee.defined().and_then(|_| {
                Err(Error::invalid(format!("'{}' object is not callable", callee.type_name())))
            }),
        })
    }

    pub(super) fn call_attribute(&self, receiver: &Value, name: &Value, args: Args) -> Result<Value> {
        let text = string(name)?;
        let result = if let Some(method) = methods::find(receiver, text) {
            all_defined(args).and_then(|args| self.call_method(method, receiver, args))
        } else if let Some(thing) = self.thing(receiver).filter(|thing| thing.has_method(text)) {
            all_defined(args).and_then(|args| thing.call_method(self, text, args))
        } else {
            return self.call(&self.attribute(receiver, name)?, args);
        };
        deferred(blamed(text, result))
    }

    fn call_method(&self, method: Method, receiver: &Value, args: Args) -> Result<Value> {
        let plain = |args: Args| args.try_map(|argument| self.rendered(argument));
        match method {
            Method::Container(method) => {
                Work::KeptText.spend(args.values().filter_map(Value::as_str).map(str::len).sum())?;
                self.templar.force(method(self, receiver, args)?)
            }
            Method::Text(method) => self.templar.marking(receiver.clone(), plain(args)?, |receiver, args| {
                method(self.templar, string(&receiver)?, args)
            }),
            Method::Scalar(method) => {
                self.templar.marking(receiver.clone(), plain(args)?, |receiver, args| method(&receiver, args))
            }
        }
    }
}

fn all_defined(args: Args) -> Result<Args> {
    args.values().try_for_each(|value| value.defined().map(drop))?;
    Ok(args)
}

fn blamed(name: &Text, result: Result<Value>) -> Result<Value> {
    result.map_err(|error| error.blaming(format_args!("`{name}()` failed")))
}
