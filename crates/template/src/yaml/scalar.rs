//! Which type a scalar has, by the rules of YAML 1.1 as PyYAML applies them.

use base64::Engine;
use jiff::civil;
use jiff::tz::Offset;

use crate::{DateTime, Error, ErrorKind, Result, Value};

/// The value of an unquoted scalar, or `None` if it is a string.
pub(super) fn resolve(text: &str) -> Result<Option<Value>> {
    Ok(Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::None,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Value::Bool(true),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.')) => {
            return Ok(None);
        }
        _ if is_integer(text) => integer(text)?,
        _ if is_float(text) => float(text)?,
        _ => return Timestamp::scan(text).map(Timestamp::value).transpose(),
    }))
}

/// The value of an unquoted scalar of valid JSON.
pub(super) fn json(text: &str) -> Result<Value> {
    match text {
        "null" => Ok(Value::None),
        "true" | "false" => Ok(Value::Bool(text == "true")),
        _ if text.contains(['.', 'e', 'E']) => float(text),
        _ => integer(text),
    }
}

pub(super) fn tagged(tag: &str, text: &str) -> Result<Value> {
    match tag {
        "!!null" => Ok(Value::None),
        "!!bool" => match resolve(&text.to_lowercase()) {
            Ok(Some(value @ Value::Bool(_))) => Ok(value),
            _ => Err(unreadable("a boolean")),
        },
        "!!int" => integer(text),
        "!!float" => float(text),
        "!!timestamp" => Timestamp::scan(text).ok_or_else(|| unreadable("a date"))?.value(),
        "!!binary" => {
            let bytes =
                base64::engine::general_purpose::STANDARD.decode(text.split_whitespace().collect::<String>());
            bytes.map(|bytes| Value::Bytes(bytes.into())).map_err(|_| unreadable("Base64"))
        }
        _ => Err(Error::new(ErrorKind::Syntax, "this value has a tag that is unknown or does not fit it")
            .with_hint("`!` starts a tag, such as `!vault` or `!unsafe`: quote a value that starts with it")),
    }
}

fn unreadable(kind: &str) -> Error {
    Error::new(ErrorKind::Syntax, format!("this value cannot be read as {kind}"))
        .with_hint("if it is text, put it in quotes")
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn only_digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c == '_' || c.is_digit(radix))
}

/// Digits, then any number of base-60 places: `190:20:30`.
fn is_whole_part(text: &str) -> bool {
    let mut places = text.split(':');
    places
        .next()
        .is_some_and(|first| first.starts_with(|c: char| c.is_ascii_digit()) && only_digits(first, 10))
        && places.all(|place| matches!(place.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
}

fn split_radix(digits: &str) -> (u32, &str) {
    match digits.as_bytes() {
        [b'0', b'b', _, ..] => (2, &digits[2..]),
        [b'0', b'x', _, ..] => (16, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    }
}

fn is_integer(text: &str) -> bool {
    match split_radix(split_sign(text).1) {
        (10, digits) => is_whole_part(digits),
        (radix, digits) => only_digits(digits, radix),
    }
}

fn integer(text: &str) -> Result<Value> {
    let text = text.replace('_', "");
    let (negative, unsigned) = split_sign(&text);
    let (radix, digits) = split_radix(unsigned);
    let magnitude = digits.split(':').try_fold(0i128, |total, place| {
        total.checked_mul(60)?.checked_add(i128::from_str_radix(place, radix).ok()?)
    });
    let magnitude = magnitude.ok_or_else(|| unreadable("an integer of at most 128 bits"))?;
    Ok(Value::Int(if negative { -magnitude } else { magnitude }))
}

/// A float needs a point, and its exponent needs a sign: `1e3` and `1.0e3` are strings.
fn is_float(text: &str) -> bool {
    let unsigned = split_sign(text).1;
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return true;
    }
    let Some((whole, rest)) = unsigned.split_once('.') else { return false };
    let (fraction, exponent) = rest.split_once(['e', 'E']).map_or((rest, None), |(f, e)| (f, Some(e)));
    let starts_well = match whole {
        "" => unsigned == text && fraction.starts_with(|c: char| c.is_ascii_digit()),
        _ => is_whole_part(whole),
    };
    let is_exponent = |exponent: &str| {
        let digits = exponent.strip_prefix(['-', '+']).unwrap_or_default();
        !whole.contains(':') && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    starts_well && only_digits(fraction, 10) && exponent.is_none_or(is_exponent)
}

fn float(text: &str) -> Result<Value> {
    let text = text.replace('_', "").to_lowercase();
    let (negative, unsigned) = split_sign(&text);
    let magnitude = match unsigned {
        ".inf" => Some(f64::INFINITY),
        ".nan" => Some(f64::NAN),
        _ => {
            unsigned.split(':').try_fold(0.0, |total, place| Some(total * 60.0 + place.parse::<f64>().ok()?))
        }
    };
    let magnitude = magnitude.ok_or_else(|| unreadable("a number"))?;
    Ok(Value::Float(if negative { -magnitude } else { magnitude }))
}

/// Text that has the shape of a timestamp. Its fields may still be out of range.
#[derive(Default)]
struct Timestamp {
    date: [i32; 3],
    time: Option<[i32; 3]>,
    microseconds: i32,
    offset_minutes: Option<i32>,
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn skip(&mut self, any_of: &[char]) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(any_of)?;
        Some(self)
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        taken
    }

    fn blanks(&mut self) -> bool {
        !self.take(|c| c == ' ' || c == '\t').is_empty()
    }

    fn number(&mut self, shortest: usize, longest: usize) -> Option<i32> {
        let digits = self.take(|c| c.is_ascii_digit());
        (shortest..=longest).contains(&digits.len()).then(|| digits.parse().ok())?
    }
}

impl Timestamp {
    fn scan(text: &str) -> Option<Timestamp> {
        let mut at = Cursor(text);
        let date = [at.number(4, 4)?, at.skip(&['-'])?.number(1, 2)?, at.skip(&['-'])?.number(1, 2)?];
        let mut stamp = Timestamp { date, ..Timestamp::default() };
        if at.0.is_empty() {
            return (text.len() == "2001-01-01".len()).then_some(stamp);
        }
        if !at.blanks() {
            at.skip(&['T', 't'])?;
        }
        stamp.time = Some([at.number(1, 2)?, at.skip(&[':'])?.number(2, 2)?, at.skip(&[':'])?.number(2, 2)?]);
        if at.skip(&['.']).is_some() {
            stamp.microseconds = format!("{:0<6.6}", at.take(|c| c.is_ascii_digit())).parse().ok()?;
        }
        at.blanks();
        if at.skip(&['Z']).is_some() {
            stamp.offset_minutes = Some(0);
        } else if !at.0.is_empty() {
            let sign = if at.0.starts_with('-') { -1 } else { 1 };
            let hours = at.skip(&['-', '+'])?.number(1, 2)?;
            let minutes = at.skip(&[':']).map_or(Some(0), |at| at.number(2, 2))?;
            stamp.offset_minutes = Some(sign * (hours * 60 + minutes));
        }
        at.0.is_empty().then_some(stamp)
    }

    fn value(self) -> Result<Value> {
        self.checked().ok_or_else(|| unreadable("a date"))
    }

    fn checked(self) -> Option<Value> {
        let [year, month, day] = self.date;
        let date = civil::Date::new(year as i16, month as i8, day as i8).ok().filter(|_| year > 0)?;
        let Some([hour, minute, second]) = self.time else { return Some(Value::Date(date)) };
        let time = civil::Time::new(hour as i8, minute as i8, second as i8, self.microseconds * 1000).ok()?;
        let offset =
            self.offset_minutes.map(|minutes| Offset::from_seconds(minutes * 60)).transpose().ok()?;
        Some(Value::DateTime(DateTime { civil: date.to_datetime(time), offset }))
    }
}
