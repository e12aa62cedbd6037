//! A template's own variables.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Text, Value};

/// The variables of one block. A macro keeps the frame that it was defined in.
pub struct Frame {
    variables: RefCell<Vec<(Text, Value)>>,
    parent: Option<Rc<Frame>>,
    /// It is false in a template that was pulled in without context.
    pub sees_scope: bool,
}

impl Frame {
    pub fn root() -> Rc<Frame> {
        Rc::new(Frame { variables: RefCell::default(), parent: None, sees_scope: true })
    }

    pub fn isolated() -> Rc<Frame> {
        Rc::new(Frame { variables: RefCell::default(), parent: None, sees_scope: false })
    }

    pub fn child(self: &Rc<Frame>) -> Rc<Frame> {
        Rc::new(Frame {
            variables: RefCell::default(),
            parent: Some(self.clone()),
            sees_scope: self.sees_scope,
        })
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        std::iter::successors(Some(self), |frame| frame.parent.as_deref()).find_map(|frame| frame.own(name))
    }

    pub fn own(&self, name: &str) -> Option<Value> {
        self.variables
            .borrow()
            .iter()
            .find(|(known, _)| known.as_str() == name)
            .map(|(_, value)| value.clone())
    }

    pub fn set(&self, name: &Text, value: Value) {
        let mut variables = self.variables.borrow_mut();
        match variables.iter_mut().find(|(known, _)| known == name) {
            Some((_, slot)) => *slot = value,
            None => variables.push((name.clone(), value)),
        }
    }
}
