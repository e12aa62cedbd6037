//! `+`, `-`, `*`, `/`, `//`, `%` and `**`.

use jiff::SignedDuration;

use super::percent;
use crate::limits::{item_count, text_length};
use crate::{DateTime, Error, Result, Value};

enum Numbers {
    Ints(i128, i128),
    Floats(f64, f64),
}

fn numbers(symbol: &str, a: &Value, b: &Value) -> Result<Numbers> {
    let ints = a.defined()?.as_int().zip(b.defined()?.as_int()).map(|(a, b)| Numbers::Ints(a, b));
    ints.or_else(|| Some(Numbers::Floats(a.as_float()?, b.as_float()?))).ok_or_else(|| {
        let (left, right) = (a.type_name(), b.type_name());
        let error =
            Error::invalid(format!("unsupported operand type(s) for {symbol}: '{left}' and '{right}'"));
        match (a.as_str().or(b.as_str()), a.as_float().or(b.as_float())) {
            (Some(_), Some(_)) => {
                error.with_hint("`| int` makes a number of text, and `~` joins values as text")
            }
            _ => error,
        }
    })
}

/// The operands of a division.
fn divisible(symbol: &str, a: &Value, b: &Value) -> Result<Numbers> {
    let numbers = numbers(symbol, a, b)?;
    if b.is_truthy()? { Ok(numbers) } else { Err(Error::invalid("division by zero")) }
}

fn integer(result: Option<i128>) -> Result<Value> {
    result.map(Value::Int).ok_or_else(|| Error::invalid("the integer does not fit in 128 bits"))
}

fn time(result: Option<impl Into<Value>>) -> Result<Value> {
    result.map(Into::into).ok_or_else(|| Error::invalid("the date or duration is out of range"))
}

pub fn add(a: &Value, b: &Value) -> Result<Value> {
    match (a, b) {
        (Value::Str(a), Value::Str(b)) => {
            text_length(a.len() + b.len()).map(|_| [a.as_str(), b].concat().into())
        }
        (Value::Bytes(a), Value::Bytes(b)) => {
            text_length(a.len() + b.len()).map(|_| Value::Bytes([&**a, b].concat().into()))
        }
        (Value::List(first), Value::List(second)) | (Value::Tuple(first), Value::Tuple(second)) => {
            item_count(first.len() + second.len())?;
            Ok(sequence_like(a, [first.as_slice(), second].concat()))
        }
        (Value::TimeDelta(a), Value::TimeDelta(b)) => time(a.checked_add(*b)),
        (Value::DateTime(moment), Value::TimeDelta(delta))
        | (Value::TimeDelta(delta), Value::DateTime(moment)) => {
            time(moment.civil.checked_add(*delta).ok().map(|civil| DateTime { civil, ..*moment }))
        }
        (Value::Date(date), Value::TimeDelta(delta)) | (Value::TimeDelta(delta), Value::Date(date)) => {
            time(date.checked_add(*delta).ok())
        }
        _ => match numbers("+", a, b)? {
            Numbers::Ints(a, b) => integer(a.checked_add(b)),
            Numbers::Floats(a, b) => Ok((a + b).into()),
        },
    }
}

/// A list or a tuple, whichever the model is.
pub(super) fn sequence_like(model: &Value, items: Vec<Value>) -> Value {
    if matches!(model, Value::Tuple(_)) { Value::Tuple(items.into()) } else { items.into() }
}

pub fn subtract(a: &Value, b: &Value) -> Result<Value> {
    match (a, b) {
        (Value::DateTime(a), Value::DateTime(b)) if a.offset.is_some() == b.offset.is_some() => {
            Ok((a.since_epoch() - b.since_epoch()).into())
        }
        (Value::DateTime(_), Value::DateTime(_)) => {
            Err(Error::invalid("only one of the two times in this subtraction has a time zone"))
        }
        (Value::Date(a), Value::Date(b)) => Ok(a.duration_since(*b).into()),
        (Value::DateTime(_) | Value::Date(_) | Value::TimeDelta(_), Value::TimeDelta(_)) => {
            add(a, &negate(b)?)
        }
        _ => match numbers("-", a, b)? {
            Numbers::Ints(a, b) => integer(a.checked_sub(b)),
            Numbers::Floats(a, b) => Ok((a - b).into()),
        },
    }
}

pub fn multiply(a: &Value, b: &Value) -> Result<Value> {
    if let Some(repeated) = repeat(a, b).or_else(|| repeat(b, a)) {
        return repeated;
    }
    match numbers("*", a, b)? {
        Numbers::Ints(a, b) => integer(a.checked_mul(b)),
        Numbers::Floats(a, b) => Ok((a * b).into()),
    }
}

fn repeat(value: &Value, times: &Value) -> Option<Result<Value>> {
    if let Value::TimeDelta(delta) = value {
        return Some(scale(*delta, times.as_float()?));
    }
    let times = usize::try_from(times.as_int()?.max(0)).unwrap_or(usize::MAX);
    Some(match value {
        Value::Str(text) => text_length(text.len().saturating_mul(times)).map(|_| text.repeat(times).into()),
        Value::List(items) | Value::Tuple(items) => item_count(items.len().saturating_mul(times))
            .map(|count| sequence_like(value, items.iter().cycle().take(count).cloned().collect())),
        _ => return None,
    })
}

fn scale(delta: SignedDuration, factor: f64) -> Result<Value> {
    let microseconds = (delta.as_micros() as f64 * factor).round_ties_even();
    time((microseconds.abs() < i64::MAX as f64).then(|| SignedDuration::from_micros(microseconds as i64)))
}

pub fn divide(a: &Value, b: &Value) -> Result<Value> {
    match (a, b, b.as_float()) {
        (Value::TimeDelta(a), Value::TimeDelta(b), _) => divide(&a.as_micros().into(), &b.as_micros().into()),
        (Value::TimeDelta(delta), _, Some(divisor)) => scale(*delta, divisor.recip()),
        _ => Ok(match divisible("/", a, b)? {
            Numbers::Ints(a, b) => (a as f64 / b as f64).into(),
            Numbers::Floats(a, b) => (a / b).into(),
        }),
    }
}

pub fn floor_divide(a: &Value, b: &Value) -> Result<Value> {
    if let (Value::TimeDelta(a), Value::TimeDelta(b)) = (a, b) {
        return floor_divide(&a.as_micros().into(), &b.as_micros().into());
    }
    match divisible("//", a, b)? {
        Numbers::Ints(a, b) => {
            integer(a.checked_div(b).map(|quotient| quotient - i128::from(a % b != 0 && (a < 0) != (b < 0))))
        }
        Numbers::Floats(a, b) => Ok(((a - float_remainder(a, b)) / b).round().copysign(a / b).into()),
    }
}

/// `a % b`: formatting for a string, else a remainder with the sign of `b`.
pub fn remainder(a: &Value, b: &Value) -> Result<Value> {
    if let Value::Str(format) = a {
        return percent(format, b).map(Value::from);
    }
    match divisible("%", a, b)? {
        Numbers::Ints(a, b) => integer(
            a.checked_rem(b).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest }),
        ),
        Numbers::Floats(a, b) => Ok(float_remainder(a, b).into()),
    }
}

fn float_remainder(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

pub fn power(a: &Value, b: &Value) -> Result<Value> {
    let (base, exponent) = match numbers("**", a, b)? {
        Numbers::Ints(a, b @ 0..) => return integer(u32::try_from(b).ok().and_then(|b| a.checked_pow(b))),
        Numbers::Ints(a, b) => (a as f64, b as f64),
        Numbers::Floats(a, b) => (a, b),
    };
    match base.powf(exponent) {
        result if result.is_finite() || !base.is_finite() || !exponent.is_finite() => Ok(result.into()),
        _ => Err(Error::invalid("the power is too large or is not a real number")),
    }
}

pub fn negate(value: &Value) -> Result<Value> {
    match (value.defined()?, value.as_int()) {
        (_, Some(number)) => integer(number.checked_neg()),
        (Value::Float(number), _) => Ok((-number).into()),
        (Value::TimeDelta(delta), _) => time(delta.checked_neg()),
        _ => Err(Error::invalid(format!("bad operand type for unary -: '{}'", value.type_name()))),
    }
}
