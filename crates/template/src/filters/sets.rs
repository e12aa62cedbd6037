//! Lists as sets. Ansible promises no order; here items keep that of their first appearance.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Family;
use super::input::elements;
use crate::{Args, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("difference", |templar, value, args| apply(templar, value, args, |a, b| a - b)),
    ("intersect", |templar, value, args| apply(templar, value, args, |a, b| a & b)),
    ("symmetric_difference", |templar, value, args| apply(templar, value, args, |a, b| a ^ b)),
    ("union", |templar, value, args| apply(templar, value, args, |a, b| a | b)),
];

type Set = IndexSet<Value, RandomState>;

pub fn set(templar: &Templar, value: &Value) -> Result<Set> {
    elements(templar, value).map(Set::from_iter)
}

fn apply(templar: &Templar, value: Value, args: Args, operation: fn(&Set, &Set) -> Set) -> Result<Value> {
    let [other] = args.exactly(["b"])?;
    Ok(operation(&set(templar, &value)?, &set(templar, &other)?).into_iter().collect())
}
