//! Lists, tuples and dicts as one kind of thing: their identity, and rebuilding them.

use std::any::Any;
use std::sync::{Arc, Weak};

use foldhash::HashMap;

use crate::{Dict, Result, Value};

impl Value {
    /// The same for clones of one container, and `None` for anything else.
    pub(crate) fn address(&self) -> Option<usize> {
        match self {
            Value::List(items) | Value::Tuple(items) => Some(Arc::as_ptr(items).addr()),
            Value::Dict(dict) => Some(Arc::as_ptr(dict).addr()),
            _ => None,
        }
    }

    pub(crate) fn is_container(&self) -> bool {
        self.address().is_some()
    }

    pub(crate) fn is_same_container(&self, other: &Value) -> bool {
        self.is_container() && self.address() == other.address()
    }

    /// A list's items or a dict's values.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Value> {
        self.as_list().unwrap_or_default().iter().chain(self.as_dict().into_iter().flat_map(Dict::values))
    }

    pub(crate) fn child_count(&self) -> usize {
        self.as_list().map_or(0, <[Value]>::len) + self.as_dict().map_or(0, Dict::len)
    }

    /// Another container with the same children.
    pub(crate) fn shallow_copy(&self) -> Value {
        match self {
            Value::List(items) => items.to_vec().into(),
            Value::Dict(dict) => Dict::clone(dict).into(),
            _ => self.clone(),
        }
    }

    /// A copy with the children that `change` replaces, or `None` if it replaces none.
    pub(crate) fn rebuild(
        &self,
        mut change: impl FnMut(&Value) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        let mut copy = None;
        for (index, child) in self.children().enumerate() {
            let Some(changed) = change(child)? else { continue };
            match copy.get_or_insert_with(|| self.clone()) {
                Value::List(items) | Value::Tuple(items) => Arc::make_mut(items)[index] = changed,
                Value::Dict(dict) => Arc::make_mut(dict)[index] = changed,
                _ => {}
            }
        }
        Ok(copy)
    }
}

/// Notes on containers, by identity. It keeps their addresses from being reused, but not their contents alive.
pub(crate) struct ByIdentity<T>(HashMap<usize, (Weak<dyn Any>, T)>);

impl<T> Default for ByIdentity<T> {
    fn default() -> ByIdentity<T> {
        ByIdentity(HashMap::default())
    }
}

impl<T> ByIdentity<T> {
    pub fn get(&self, container: &Value) -> Option<&T> {
        self.0.get(&container.address()?).map(|(_, note)| note)
    }

    pub fn insert(&mut self, container: &Value, note: T) {
        let pin: Weak<dyn Any> = match container {
            Value::List(items) | Value::Tuple(items) => Arc::<Vec<Value>>::downgrade(items),
            Value::Dict(dict) => Arc::<Dict>::downgrade(dict),
            _ => return,
        };
        // Before the table grows, it forgets the containers that are gone. Room is then made for as many again.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, (pin, _)| pin.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.extend(container.address().map(|address| (address, (pin, note))));
    }
}
