//! `for`, and the `loop` variable.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::object::Thing;
use super::statement::Flow;
use super::{Frame, Output, Run};
use crate::limits::Work;
use crate::syntax::ast::For;
use crate::{Args, Error, Result, Text, Value};

/// Items are taken one at a time, since the body may change what the loop's `if` says of the next.
pub struct Loop {
    definition: Arc<For>,
    outer: Rc<Frame>,
    list: Value,
    depth: usize,
    /// How many of the list's items have been looked at.
    taken: Cell<usize>,
    /// Items that passed the `if` early, because `loop.last` or the like asked.
    ahead: RefCell<VecDeque<Value>>,
    /// The number of this turn, from 1.
    turn: Cell<usize>,
    current: RefCell<Value>,
    previous: RefCell<Value>,
    last_compared: RefCell<Option<Value>>,
}

impl Run<'_> {
    pub(super) fn for_loop(
        &self,
        definition: &Arc<For>,
        frame: &Rc<Frame>,
        output: &mut Output,
    ) -> Result<Flow> {
        let items = self.eval(&definition.items, frame)?;
        self.turns(&self.start(definition, frame, items, 1)?, output)
    }

    /// `loop(items)`
    pub(super) fn recurse(&self, state: &Loop, args: Args) -> Result<Value> {
        if !state.definition.recursive {
            return Err(Error::invalid("only a loop that is marked `recursive` can be called"));
        }
        let [items] = args.exactly(["iterable"])?;
        let mut output = Output::default();
        self.turns(&self.start(&state.definition, &state.outer, items, state.depth + 1)?, &mut output)?;
        Ok(output.finish())
    }

    fn start(
        &self,
        definition: &Arc<For>,
        outer: &Rc<Frame>,
        items: Value,
        depth: usize,
    ) -> Result<Rc<Loop>> {
        let list = if items.as_list().is_some() { items } else { self.items(&items)?.into() };
        Work::Turns.spend(list.child_count())?;
        Ok(Rc::new(Loop {
            definition: definition.clone(),
            outer: outer.clone(),
            list,
            depth,
            taken: Cell::new(0),
            ahead: RefCell::default(),
            turn: Cell::new(0),
            current: RefCell::default(),
            previous: RefCell::default(),
            last_compared: RefCell::default(),
        }))
    }

    fn turns(&self, state: &Rc<Loop>, output: &mut Output) -> Result<Flow> {
        let For { target, body, otherwise, reads_loop, .. } = &*state.definition;
        let around = state.outer.child();
        if *reads_loop {
            around.set(&Text::from("loop"), self.object(Thing::Loop(state.clone())));
        }
        while let Some(item) = state.advance(self)? {
            let frame = around.child();
            self.assign(target, item, &frame)?;
            if self.body(body, &frame, output)? == Flow::Break {
                break;
            }
        }
        if state.turn.get() == 0 {
            self.body(otherwise, &state.outer.child(), output)
        } else {
            Ok(Flow::Onward)
        }
    }
}

impl Loop {
    fn advance(&self, run: &Run) -> Result<Option<Value>> {
        self.look_ahead(run, 1)?;
        let Some(item) = self.ahead.borrow_mut().pop_front() else { return Ok(None) };
        self.turn.set(self.turn.get() + 1);
        self.previous.replace(self.current.replace(item.clone()));
        Ok(Some(item))
    }

    /// Finds up to so many of the coming items, and says how many are known.
    fn look_ahead(&self, run: &Run, wanted: usize) -> Result<usize> {
        while self.ahead.borrow().len() < wanted {
            let Some(item) =
                run.current(&self.list).as_list().and_then(|items| items.get(self.taken.get()).cloned())
            else {
                break;
            };
            self.taken.set(self.taken.get() + 1);
            let item = run.templar.force(item)?;
            if self.admits(run, &item)? {
                self.ahead.borrow_mut().push_back(item);
            }
        }
        Ok(self.ahead.borrow().len())
    }

    fn admits(&self, run: &Run, item: &Value) -> Result<bool> {
        let Some(condition) = &self.definition.condition else { return Ok(true) };
        let frame = self.outer.child();
        run.assign(&self.definition.target, item.clone(), &frame)?;
        run.holds(condition, &frame)
    }

    pub fn attribute(&self, run: &Run, name: &str) -> Result<Option<Value>> {
        let turn = self.turn.get();
        let remaining = || self.look_ahead(run, usize::MAX);
        Ok(Some(match name {
            "index" => turn.into(),
            "index0" => (turn - 1).into(),
            "revindex" => (remaining()? + 1).into(),
            "revindex0" => remaining()?.into(),
            "length" => (turn + remaining()?).into(),
            "first" => (turn == 1).into(),
            "last" => (self.look_ahead(run, 1)? == 0).into(),
            "depth" => self.depth.into(),
            "depth0" => (self.depth - 1).into(),
            "previtem" if turn == 1 => Value::undefined("there is no previous item"),
            "previtem" => self.previous.borrow().clone(),
            "nextitem" if self.look_ahead(run, 1)? == 0 => Value::undefined("there is no next item"),
            "nextitem" => self.ahead.borrow()[0].clone(),
            _ => return Ok(None),
        }))
    }

    pub fn cycle(&self, args: Args) -> Result<Value> {
        let index = (self.turn.get() - 1).checked_rem(args.positional.len());
        index
            .map(|index| args.positional[index].clone())
            .ok_or_else(|| Error::invalid("it needs items to go round"))
    }

    pub fn changed(&self, run: &Run, args: Args) -> Result<Value> {
        let values = Some(run.operand(&args.positional.into())?);
        Ok(Value::Bool(self.last_compared.replace(values.clone()) != values))
    }
}
