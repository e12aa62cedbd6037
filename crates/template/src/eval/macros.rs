//! Calling a macro.

use std::rc::Rc;

use super::{Frame, Run};
use crate::limits::Work;
use crate::syntax::ast::Macro;
use crate::{Args, Error, Result, Value};

impl Run<'_> {
    pub(super) fn call_macro(&self, definition: &Macro, outer: &Rc<Frame>, args: Args) -> Result<Value> {
        Work::Calls.spend(1)?;
        let frame = outer.child();
        self.bind_parameters(definition, args, &frame)?;
        self.capture(&definition.body, &frame)
    }

    fn bind_parameters(&self, definition: &Macro, mut args: Args, frame: &Rc<Frame>) -> Result<()> {
        let mut positional = std::mem::take(&mut args.positional).into_iter();
        for (name, default) in &definition.parameters {
            let value = match (positional.next().or_else(|| args.take(name)), default) {
                (Some(given), _) => given,
                (None, Some(default)) => self.eval(default, frame)?,
                (None, None) => Value::undefined(format!("parameter '{name}' was not provided")),
            };
            frame.set(name, value);
        }
        if definition.reads_caller {
            let caller = args.take("caller").unwrap_or_else(|| Value::undefined("'caller' is undefined"));
            frame.set(&"caller".into(), caller);
        }
        let refuse = |problem| Error::invalid(format!("the macro `{}` {problem}", definition.name));
        if definition.reads_varargs {
            frame.set(&"varargs".into(), Value::tuple(positional));
        } else if positional.next().is_some() {
            return Err(refuse(format!("takes at most {} argument(s)", definition.parameters.len())));
        }
        if definition.reads_kwargs {
            frame.set(&"kwargs".into(), args.keyword_dict().into());
        } else if let Some((name, _)) = args.keyword.first() {
            let known = definition.parameters.iter().map(|(name, _)| name);
            return Err(
                refuse(format!("has no place for the argument `{}`", name.shown())).suggesting(name, known)
            );
        }
        Ok(())
    }
}
