//! Tests of one value against another.

use std::cmp::Ordering;
use std::sync::Arc;

use super::Family;
use crate::filters::sets::set;
use crate::{Args, Result, Templar, Value, ops};

pub const TESTS: Family = &[
    ("!=", unequal),
    ("<", less),
    ("<=", at_most),
    ("==", equal),
    (">", greater),
    (">=", at_least),
    ("contains", |templar, value, args| {
        args.exactly(["value"]).and_then(|[item]| templar.contains(&value, &item))
    }),
    ("eq", equal),
    ("equalto", equal),
    ("ge", at_least),
    ("greaterthan", greater),
    ("gt", greater),
    ("in", |templar, value, args| args.exactly(["seq"]).and_then(|[all]| templar.contains(&all, &value))),
    ("issubset", subset),
    ("issuperset", superset),
    ("le", at_most),
    ("lessthan", less),
    ("lt", less),
    ("ne", unequal),
    ("sameas", same),
    ("subset", subset),
    ("superset", superset),
];

fn other(args: Args) -> Result<Value> {
    args.exactly(["other"]).map(|[other]| other)
}

fn equal(_: &Templar, value: Value, args: Args) -> Result<bool> {
    ops::equals(&value, &other(args)?)
}

fn unequal(templar: &Templar, value: Value, args: Args) -> Result<bool> {
    equal(templar, value, args).map(|equal| !equal)
}

fn ordered(value: Value, args: Args, holds: fn(Ordering) -> bool) -> Result<bool> {
    Ok(ops::partial_compare(&value, &other(args)?)?.is_some_and(holds))
}

fn less(_: &Templar, value: Value, args: Args) -> Result<bool> {
    ordered(value, args, Ordering::is_lt)
}

fn at_most(_: &Templar, value: Value, args: Args) -> Result<bool> {
    ordered(value, args, Ordering::is_le)
}

fn greater(_: &Templar, value: Value, args: Args) -> Result<bool> {
    ordered(value, args, Ordering::is_gt)
}

fn at_least(_: &Templar, value: Value, args: Args) -> Result<bool> {
    ordered(value, args, Ordering::is_ge)
}

/// Python's `is`. Equal scalars of one type count as the same object.
fn same(_: &Templar, value: Value, args: Args) -> Result<bool> {
    Ok(match (&value, &other(args)?) {
        (Value::List(a), Value::List(b)) => Arc::ptr_eq(a, b),
        (Value::Dict(a), Value::Dict(b)) => Arc::ptr_eq(a, b),
        (a, b) => a.type_name() == b.type_name() && a == b,
    })
}

fn subset(templar: &Templar, value: Value, args: Args) -> Result<bool> {
    Ok(set(templar, &value)?.is_subset(&set(templar, &other(args)?)?))
}

fn superset(templar: &Templar, value: Value, args: Args) -> Result<bool> {
    subset(templar, other(args)?, Args::new([value]))
}
