//! The methods of integers and floats.

use super::{ScalarMethod, plain};
use crate::filters::input::{Optional, integer, number};
use crate::limits::text_length;
use crate::{Args, Error, Result, Value};

pub fn find(receiver: &Value, name: &str) -> Option<ScalarMethod> {
    Some(match name {
        "is_integer" => |value, args| plain(args, number(value)?.fract() == 0.0),
        _ if receiver.as_int().is_none() => return None,
        "bit_count" => |value, args| plain(args, integer(value)?.unsigned_abs().count_ones()),
        "bit_length" => {
            |value, args| plain(args, u128::BITS - integer(value)?.unsigned_abs().leading_zeros())
        }
        "to_bytes" => to_bytes,
        _ => return None,
    })
}

pub fn property(receiver: &Value, name: &str) -> Option<Value> {
    Some(match (receiver, name) {
        (Value::Float(_), "real") | (Value::Int(_), "real" | "numerator") => receiver.clone(),
        (Value::Float(_), "imag") => 0.0.into(),
        (Value::Int(_), "imag") => 0.into(),
        (Value::Int(_), "denominator") => 1.into(),
        _ => return None,
    })
}

fn to_bytes(value: &Value, args: Args) -> Result<Value> {
    let [length, order] = args.bind(["length", "byteorder"])?;
    let (number, length) = (integer(value)?, text_length(length.size_or(1)?)?);
    let mut bytes = number.to_le_bytes().to_vec();
    if number < 0 || bytes.iter().skip(length).any(|byte| *byte != 0) {
        return Err(Error::invalid(format!("the number does not fit in {length} unsigned byte(s)")));
    }
    bytes.resize(length, 0);
    if order.one_of("`byteorder`", &[("big", true), ("little", false)])? {
        bytes.reverse();
    }
    Ok(Value::Bytes(bytes.into()))
}
