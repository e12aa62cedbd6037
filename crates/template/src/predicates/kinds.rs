//! What kind of value something is.

use super::{Family, plain};
use crate::filters::input::{Optional, elements, is_iterable, is_mapping, number};
use crate::{Args, Result, Templar, Value, filters, ops};

pub const TESTS: Family = &[
    ("all", |templar, value, args| some_item_is(false, templar, value, args).map(|found| !found)),
    ("any", |templar, value, args| some_item_is(true, templar, value, args)),
    ("boolean", |_, value, args| plain(args, matches!(value, Value::Bool(_)))),
    ("callable", |_, value, args| {
        plain(args, matches!(value, Value::Object(object) if object.type_name != "Namespace"))
    }),
    ("defined", |_, value, args| plain(args, !value.is_undefined())),
    ("divisibleby", |_, value, args| args.exactly(["num"]).and_then(|[divisor]| leaves(&value, &divisor, 0))),
    ("even", |_, value, args| plain(args, leaves(&value, &2.into(), 0)?)),
    ("false", |_, value, args| plain(args, matches!(value, Value::Bool(false)))),
    ("falsy", |templar, value, args| truthy(templar, value, args).map(|truthy| !truthy)),
    ("filter", |_, value, args| plain(args, value.as_str().and_then(filters::find).is_some())),
    ("float", |_, value, args| plain(args, matches!(value, Value::Float(_)))),
    ("integer", |_, value, args| plain(args, matches!(value, Value::Int(_)))),
    ("isnan", nan),
    ("iterable", |_, value, args| plain(args, is_iterable(&value))),
    ("mapping", |_, value, args| plain(args, is_mapping(&value))),
    ("nan", nan),
    ("none", |_, value, args| plain(args, value.is_none())),
    ("number", |_, value, args| plain(args, value.as_float().is_some())),
    ("odd", |_, value, args| plain(args, leaves(&value, &2.into(), 1)?)),
    ("sequence", |_, value, args| plain(args, is_iterable(&value))),
    ("string", |_, value, args| plain(args, value.as_str().is_some())),
    ("test", |_, value, args| plain(args, value.as_str().and_then(super::find).is_some())),
    ("true", |_, value, args| plain(args, matches!(value, Value::Bool(true)))),
    ("truthy", truthy),
    ("undefined", |_, value, args| plain(args, value.is_undefined())),
];

fn nan(_: &Templar, value: Value, args: Args) -> Result<bool> {
    plain(args, value.as_float().is_some_and(f64::is_nan))
}

fn leaves(value: &Value, divisor: &Value, remainder: i32) -> Result<bool> {
    number(value)?;
    Ok(ops::remainder(value, divisor)? == remainder.into())
}

fn some_item_is(truth: bool, templar: &Templar, value: Value, args: Args) -> Result<bool> {
    plain(args, elements(templar, &value)?.iter().any(|item| item.is_truthy() == Ok(truth)))
}

fn truthy(_: &Templar, value: Value, args: Args) -> Result<bool> {
    let [convert] = args.bind(["convert_bool"])?;
    let means_no = |text: &str| {
        ["n", "no", "off", "0", "false", "f"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
    };
    Ok(value.is_truthy()? && !(convert.flag_or(false)? && value.as_str().is_some_and(means_no)))
}
