//! Conversions to numbers and booleans, and arithmetic.

use std::num::IntErrorKind;
use std::sync::Arc;

use aplomb_pytext::is_space;

use super::Family;
use super::input::{Attribute, Optional, expected, number};
use crate::{Args, Error, Result, Templar, Value, limits, ops};

pub const FILTERS: Family = &[
    ("abs", abs),
    ("bool", bool),
    ("float", float),
    ("int", int),
    ("log", log),
    ("pow", pow),
    ("root", root),
    ("round", round),
    ("sum", sum),
];

fn bool(_: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    Ok(Value::Bool(match value.as_str() {
        Some(text) => ["true", "yes", "on", "1"].iter().any(|word| text.eq_ignore_ascii_case(word)),
        None => value.as_float() == Some(1.0),
    }))
}

/// Drops the surrounding space and the underscores, which must each stand between two digits.
fn bare_digits(text: &str, radix: u32) -> Option<String> {
    let text = text.trim_matches(is_space);
    let is_digit = |c: char| c.is_digit(radix);
    let mut underscores = text.match_indices('_');
    underscores
        .all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
        .then(|| text.replace('_', ""))
}

/// Python's `float()`.
pub fn to_float(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| value.as_float(), |text| bare_digits(text, 10)?.parse().ok())
}

/// Python's `int()`.
pub fn to_integer(value: &Value) -> Result<i128> {
    let number = match value {
        Value::Str(text) => parse_integer(text, 10)?,
        _ => truncate(value)?,
    };
    number.ok_or_else(|| Error::invalid(format!("{} is not an integer", value.describe())))
}

fn too_wide() -> Error {
    Error::invalid("the integer would be wider than 128 bits")
}

fn parse_integer(text: &str, base: i128) -> Result<Option<i128>> {
    let text = text.trim_matches(is_space);
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|&(prefix, radix)| {
        (base == 0 || base == i128::from(radix))
            && unsigned.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    });
    let (digits, radix) = match (prefixed, base) {
        (Some((_, radix)), _) => (&unsigned[2..], radix),
        (None, 0) => (unsigned, 10),
        (None, 2..=36) => (unsigned, base as u32),
        _ => return Ok(None),
    };
    let digits = bare_digits(digits, radix).filter(|_| digits.starts_with(|c: char| c.is_digit(radix)));
    match digits.map(|digits| i128::from_str_radix(&[sign, &digits].concat(), radix)) {
        Some(Err(error)) if *error.kind() != IntErrorKind::InvalidDigit => Err(too_wide()),
        parsed => Ok(parsed.and_then(std::result::Result::ok)),
    }
}

fn truncate(value: &Value) -> Result<Option<i128>> {
    match to_float(value).filter(|number| number.is_finite()) {
        _ if value.as_int().is_some() => Ok(value.as_int()),
        Some(number) if number.abs() >= i128::MAX as f64 => Err(too_wide()),
        number => Ok(number.map(|number| number as i128)),
    }
}

fn int(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [fallback, base] = args.bind(["default", "base"])?;
    let base = base.integer_or(10)?;
    let number = match value.as_str().map_or(Ok(None), |text| parse_integer(text, base))? {
        None => truncate(&value)?,
        parsed => parsed,
    };
    Ok(number.map(Value::Int).or(fallback).unwrap_or(Value::Int(0)))
}

fn float(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [fallback] = args.bind(["default"])?;
    Ok(to_float(&value).map(Value::Float).or(fallback).unwrap_or(Value::Float(0.0)))
}

fn abs(_: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    match value {
        Value::Float(number) => Ok(number.abs().into()),
        Value::TimeDelta(delta) => Ok(delta.abs().into()),
        _ => {
            let number = value.as_int().ok_or_else(|| expected("a number", &value))?;
            number.checked_abs().map(Value::Int).ok_or_else(too_wide)
        }
    }
}

fn finite(result: f64) -> Result<Value> {
    match result.is_finite() {
        true => Ok(result.into()),
        false => Err(Error::invalid("the result is not a finite real number")),
    }
}

fn log(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [base] = args.bind(["base"])?;
    let value = number(&value)?;
    finite(match base.as_ref().map(number).transpose()? {
        None => value.ln(),
        Some(10.0) => value.log10(),
        Some(base) => value.ln() / base.ln(),
    })
}

fn pow(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [exponent] = args.exactly(["y"])?;
    finite(number(&value)?.powf(number(&exponent)?))
}

fn root(_: &Templar, value: Value, args: Args) -> Result<Value> {
    let [base] = args.bind(["base"])?;
    let (value, base) = (number(&value)?, base.as_ref().map_or(Ok(2.0), number)?);
    finite(if base == 2.0 { value.sqrt() } else { value.powf(1.0 / base) })
}

type Rounding = Option<fn(f64) -> f64>;

fn round(_: &Templar, value: Value, args: Args) -> Result<Value> {
    const METHODS: &[(&str, Rounding)] =
        &[("common", None), ("ceil", Some(f64::ceil)), ("floor", Some(f64::floor))];
    let [precision, method] = args.bind(["precision", "method"])?;
    let precision = precision.integer_or(0)?.clamp(-308, 308) as i32;
    let (float, scale) = (number(&value)?, 10f64.powi(precision.abs()));
    let scaled = |whole: fn(f64) -> f64| {
        if precision < 0 { whole(float / scale) * scale } else { whole(float * scale) / scale }
    };
    Ok(match (method.one_of("the method", METHODS)?, value.as_int()) {
        // Adding zero turns -0.0 into 0.0, as Python's detour through an integer does.
        (Some(whole), _) => (scaled(whole) + 0.0).into(),
        (None, Some(integer)) if precision >= 0 => integer.into(),
        (None, Some(_)) => (scaled(f64::round_ties_even) as i128).into(),
        (None, None) if precision < 0 => scaled(f64::round_ties_even).into(),
        // Formatting rounds the exact value, where scaling would round twice.
        (None, None) => format!("{float:.0$}", precision as usize).parse().unwrap_or(float).into(),
    })
}

fn sum(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [attribute, start] = args.bind(["attribute", "start"])?;
    let attribute = Attribute::new(attribute);
    let mut total = start.unwrap_or(Value::Int(0));
    if total.as_str().is_some() {
        return Err(Error::invalid("strings cannot be summed").with_hint("use `join`"));
    }
    // Python carries what rounding loses along, and adds it at the end.
    let mut lost = 0.0;
    for item in templar.iterate(&value)? {
        let item = attribute.of(templar, &item)?;
        if let (&Value::Float(a), &Value::Float(b)) = (&total, &item) {
            lost += if a.abs() >= b.abs() { a - (a + b) + b } else { b - (a + b) + a };
        }
        match (&mut total, &item) {
            (Value::List(all), Value::List(more)) => {
                limits::item_count(all.len() + more.len())?;
                Arc::make_mut(all).extend_from_slice(more);
            }
            _ => total = ops::add(&total, &item)?,
        }
    }
    Ok(match total {
        Value::Float(total) if lost.is_finite() => (total + lost).into(),
        _ => total,
    })
}
