//! Lists and dicts that change while a template runs.
//!
//! Values are immutable, so a container stands for its identity, and its changed contents are kept here. Every
//! alias then sees the change, the scope's own value never does, and a template that changes nothing pays nothing.

use super::Run;
use crate::container::ByIdentity;
use crate::limits::Depth;
use crate::{Result, Value};

#[derive(Default)]
pub struct Mutations {
    contents: Vec<Value>,
    /// Where a container's contents are. A snapshot that a filter passed on leads to the same place.
    places: ByIdentity<usize>,
    /// Containers with no change at any depth.
    untouched: ByIdentity<()>,
}

impl Mutations {
    fn place(&mut self, container: &Value) -> usize {
        self.places.get(container).copied().unwrap_or_else(|| {
            if self.untouched.get(container).is_some() {
                self.untouched = ByIdentity::default();
            }
            self.places.insert(container, self.contents.len());
            self.contents.push(container.clone());
            self.contents.len() - 1
        })
    }

    fn current(&self, container: &Value) -> Option<Value> {
        self.places.get(container).map(|place| self.contents[*place].clone())
    }

    fn snapshot(&mut self, value: &Value) -> Result<Option<Value>> {
        if !value.is_container() || self.untouched.get(value).is_some() {
            return Ok(None);
        }
        let _depth = Depth::enter()?;
        let current = self.current(value);
        let snapshot = current.as_ref().unwrap_or(value).rebuild(|child| self.snapshot(child))?.or(current);
        match &snapshot {
            Some(snapshot) => {
                let place = self.place(value);
                self.places.insert(snapshot, place);
            }
            None => self.untouched.insert(value, ()),
        }
        Ok(snapshot)
    }
}

impl Run<'_> {
    /// A container's present children. It is for reading only: it may not have the container's identity.
    pub fn current(&self, container: &Value) -> Value {
        let changed = self.mutations.borrow().as_ref().and_then(|mutations| mutations.current(container));
        changed.unwrap_or_else(|| container.clone())
    }

    /// The value with every change so far, at any depth.
    pub(super) fn settled(&self, value: &Value) -> Result<Value> {
        let snapshot =
            self.mutations.borrow_mut().as_mut().map_or(Ok(None), |mutations| mutations.snapshot(value))?;
        Ok(snapshot.unwrap_or_else(|| value.clone()))
    }

    /// Changes a container's contents. The change cannot read other values of this run.
    pub fn mutate<T>(&self, container: &Value, change: impl FnOnce(&mut Value) -> T) -> T {
        self.may_mutate.set(true);
        let mut mutations = self.mutations.borrow_mut();
        let mutations = mutations.get_or_insert_default();
        let place = mutations.place(container);
        change(&mut mutations.contents[place])
    }
}

/// A copy that shares no container with any other variable, as `a` does with `b: "{{ a }}"`.
pub fn unshared(value: &Value) -> Result<Value> {
    let copy = value.rebuild(|child| child.is_container().then(|| unshared(child)).transpose())?;
    Ok(copy.unwrap_or_else(|| value.shallow_copy()))
}
