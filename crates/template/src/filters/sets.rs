//! Lists as sets. Ansible promises no order; here items keep that of their first appearance.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Family;
use super::input::elements;
use crate::{Args, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("difference", |templar, value, args| narrow(templar, value, args, |a, b| a - b)),
    ("intersect", |templar, value, args| narrow(templar, value, args, |a, b| a & b)),
    ("symmetric_difference", |templar, value, args| apply(templar, value, args, |a, b| a ^ b)),
    ("union", |templar, value, args| apply(templar, value, args, |a, b| a | b)),
];

type Set = IndexSet<Value, RandomState>;

pub fn set(templar: &Templar, value: &Value) -> Result<Set> {
    elements(templar, value).map(Set::from_iter)
}

/// An empty list stays empty, even beside something that is no list.
fn narrow(templar: &Templar, value: Value, args: Args, operation: fn(&Set, &Set) -> Set) -> Result<Value> {
    match value.as_list() {
        Some([]) => args.exactly(["b"]).map(|_| Vec::<Value>::new().into()),
        _ => apply(templar, value, args, operation),
    }
}

fn apply(templar: &Templar, value: Value, args: Args, operation: fn(&Set, &Set) -> Set) -> Result<Value> {
    let [other] = args.exactly(["b"])?;
    Ok(operation(&set(templar, &value)?, &set(templar, &other)?).into_iter().collect())
}
