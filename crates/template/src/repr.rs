//! Python's `str()` and `repr()`.

use std::fmt::{self, Display, Formatter, Write};

use jiff::SignedDuration;
use jiff::tz::Offset;

use crate::time::{delta_parts, delta_text};
use crate::{DateTime, Result, Text, Value};

impl Value {
    /// Python's `repr()`. It shows secrets: error messages use [`Value::describe`].
    pub fn repr(&self) -> String {
        Repr(self).to_string()
    }

    /// A short `repr()` for an error message, with no secret in it.
    pub fn describe(&self) -> String {
        const LONGEST: usize = 80;
        if self.holds_secret() {
            return format!("a secret {}", self.type_name());
        }
        let repr = self.repr();
        match repr.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("{}...", &repr[..end]),
            None => repr,
        }
    }

    /// Python's `str()`, which raises if anything inside is undefined. A string is returned as it is.
    pub fn to_text(&self) -> Result<Text> {
        match self {
            Value::Str(text) => Ok(text.clone()),
            _ => Ok(self.fully_defined()?.to_string().into()),
        }
    }
}

/// Python's `str()`.
impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Value::Str(text) => f.write_str(text),
            Value::Date(date) => write!(f, "{date}"),
            Value::DateTime(moment) => write!(f, "{moment}"),
            Value::TimeDelta(delta) => f.write_str(&delta_text(*delta)),
            _ => Repr(self).fmt(f),
        }
    }
}

struct Repr<'v>(&'v Value);

impl Display for Repr<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::None => f.write_str("None"),
            Value::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Value::Int(number) => write!(f, "{number}"),
            Value::Float(number) => f.write_str(&float_repr(*number)),
            Value::Str(text) => quote(f, text.chars(), is_printable),
            Value::Bytes(bytes) => {
                f.write_char('b')?;
                quote(f, bytes.iter().copied().map(char::from), |byte| (' '..='~').contains(&byte))
            }
            Value::Date(date) => {
                write!(f, "datetime.date({}, {}, {})", date.year(), date.month(), date.day())
            }
            Value::DateTime(moment) => datetime_repr(f, moment),
            Value::TimeDelta(delta) => delta_repr(f, *delta),
            Value::List(items) => enclose(f, "[", items.iter().map(Repr), "]"),
            Value::Tuple(items) => {
                enclose(f, "(", items.iter().map(Repr), if items.len() == 1 { ",)" } else { ")" })
            }
            Value::Dict(dict) => {
                let entries = dict
                    .iter()
                    .map(|(key, value)| fmt::from_fn(|f| write!(f, "{}: {}", Repr(key), Repr(value))));
                enclose(f, "{", entries, "}")
            }
            Value::Undefined(_) => f.write_str("<undefined>"),
            Value::Omit => f.write_str("<<Omit>>"),
            Value::Sealed(_) => f.write_str("<vaulted>"),
            Value::View(view) => write!(f, "<{}>", view.kind),
            Value::Object(object) => write!(f, "<{}>", object.type_name),
        }
    }
}

fn enclose(
    f: &mut Formatter<'_>,
    open: &str,
    items: impl Iterator<Item: Display>,
    close: &str,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.enumerate() {
        write!(f, "{}{item}", if index == 0 { "" } else { ", " })?;
    }
    f.write_str(close)
}

fn quote(
    f: &mut Formatter<'_>,
    text: impl Iterator<Item = char> + Clone,
    shown: fn(char) -> bool,
) -> fmt::Result {
    let has = |wanted| text.clone().any(|character| character == wanted);
    let mark = if has('\'') && !has('"') { '"' } else { '\'' };
    f.write_char(mark)?;
    for character in text {
        match character {
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            _ if character == mark || character == '\\' => write!(f, "\\{character}"),
            _ if shown(character) => f.write_char(character),
            _ => f.write_str(&escape_code(character)),
        }?;
    }
    f.write_char(mark)
}

/// The shortest of `\xe9`, `\u20ac` and `\U0001f600`.
pub(crate) fn escape_code(character: char) -> String {
    match u32::from(character) {
        code @ ..=0xff => format!("\\x{code:02x}"),
        code @ ..=0xffff => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

pub(crate) fn is_printable(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    // Rust escapes the same characters as Python, apart from a combining mark at the start of a string.
    String::from_iter([' ', character]).escape_debug().count() == 2
}

/// The shortest digits that read back as the same number, with an exponent outside 1e-4 to 1e16.
fn float_repr(number: f64) -> String {
    match number.abs() {
        size if size.is_nan() => "nan".to_owned(),
        size if size == 0.0 || size.is_infinite() || (1e-4..1e16).contains(&size) => format!("{number:?}"),
        _ => widen_exponent(&format!("{number:e}")),
    }
}

/// Turns Rust's `1e5` into Python's `1e+05`.
pub(crate) fn widen_exponent(scientific: &str) -> String {
    let (digits, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

fn datetime_repr(f: &mut Formatter<'_>, moment: &DateTime) -> fmt::Result {
    let at = moment.civil;
    write!(
        f,
        "datetime.datetime({}, {}, {}, {}, {}",
        at.year(),
        at.month(),
        at.day(),
        at.hour(),
        at.minute()
    )?;
    match (at.second(), moment.microsecond()) {
        (0, 0) => {}
        (second, 0) => write!(f, ", {second}")?,
        (second, microsecond) => write!(f, ", {second}, {microsecond}")?,
    }
    match moment.offset {
        None => f.write_str(")"),
        Some(Offset::UTC) => f.write_str(", tzinfo=datetime.timezone.utc)"),
        Some(offset) => {
            let delta = SignedDuration::from_secs(offset.seconds().into());
            write!(f, ", tzinfo=datetime.timezone({}))", Repr(&delta.into()))
        }
    }
}

fn delta_repr(f: &mut Formatter<'_>, delta: SignedDuration) -> fmt::Result {
    let (days, seconds, microseconds) = delta_parts(delta);
    let parts = [("days", days), ("seconds", seconds), ("microseconds", microseconds)];
    let named = parts.iter().filter(|(_, count)| *count != 0).map(|(unit, count)| format!("{unit}={count}"));
    enclose(f, "datetime.timedelta(", named, if delta.is_zero() { "0)" } else { ")" })
}
