//! Python's format specifications, as in `{:>8.2f}`. `%` formatting uses the same fields.

use crate::limits::text_length;
use crate::repr::widen_exponent;
use crate::{DateTime, Error, Result, Value};

const MAX_DECIMALS: usize = 1000;

#[derive(Default)]
pub(super) struct Spec {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    pub alternate: bool,
    pub zero: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

/// Python's `format(value, spec)`.
pub fn format_value(value: &Value, spec: &str) -> Result<String> {
    match value.fully_defined()? {
        _ if spec.is_empty() => return Ok(value.to_string()),
        Value::DateTime(moment) => return moment.strftime(spec),
        Value::Date(date) => return DateTime::naive((*date).into()).strftime(spec),
        _ => {}
    }
    let spec = Spec::parse(spec).ok_or_else(|| Error::invalid("the format specification is not valid"))?;
    match (value, spec.kind, value.as_int(), value.as_float()) {
        (Value::Str(text), None | Some('s'), ..) if spec.sign.or(spec.grouping).is_none() => spec.text(text),
        (_, None | Some('b' | 'c' | 'd' | 'n' | 'o' | 'x' | 'X'), Some(number), _)
            if spec.precision.is_none() =>
        {
            spec.integer(number)
        }
        (_, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%'), _, Some(number)) => spec.float(number),
        (Value::Float(number), None | Some('n'), ..) => spec.float(*number),
        _ => Err(Error::invalid(format!("the format specification does not suit '{}'", value.type_name()))),
    }
}

/// Removes the next character if it is one of these.
pub(super) fn take_one_of(rest: &mut &str, wanted: &str) -> Option<char> {
    let next = rest.chars().next().filter(|next| wanted.contains(*next))?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

pub(super) fn take_number(rest: &mut &str) -> Option<usize> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

impl Spec {
    fn parse(mut text: &str) -> Option<Spec> {
        const ALIGNMENTS: &str = "<>=^";
        let fill =
            text.chars().next().filter(|_| text.chars().nth(1).is_some_and(|next| ALIGNMENTS.contains(next)));
        text = &text[fill.map_or(0, char::len_utf8)..];
        let rest = &mut text;
        let spec = Spec {
            fill,
            align: take_one_of(rest, ALIGNMENTS),
            sign: take_one_of(rest, "+- "),
            alternate: take_one_of(rest, "#").is_some(),
            zero: take_one_of(rest, "0").is_some(),
            width: take_number(rest).unwrap_or(0),
            grouping: take_one_of(rest, ",_"),
            precision: if take_one_of(rest, ".").is_some() { Some(take_number(rest)?) } else { None },
            kind: take_one_of(rest, "bcdeEfFgGnosxX%"),
        };
        rest.is_empty().then_some(spec)
    }

    pub fn text(&self, text: &str) -> Result<String> {
        let end = self
            .precision
            .and_then(|count| text.char_indices().nth(count))
            .map_or(text.len(), |(end, _)| end);
        self.pad("", &text[..end], '<')
    }

    pub fn integer(&self, number: i128) -> Result<String> {
        let size = number.unsigned_abs();
        let (base, digits) = match self.kind {
            Some('b') => ("0b", format!("{size:b}")),
            Some('o') => ("0o", format!("{size:o}")),
            Some('x') => ("0x", format!("{size:x}")),
            Some('X') => ("0X", format!("{size:X}")),
            Some('c') => {
                let character = u32::try_from(number).ok().and_then(char::from_u32);
                let character =
                    character.ok_or_else(|| Error::invalid("the number is not a character's code"))?;
                return self.pad("", &character.to_string(), '>');
            }
            _ => ("", size.to_string()),
        };
        let zeros = "0".repeat(text_length(self.precision.unwrap_or(0))?.saturating_sub(digits.len()));
        let prefix = [self.sign_of(number < 0), if self.alternate { base } else { "" }].concat();
        self.number(&prefix, &(zeros + &digits), "", if base.is_empty() { 3 } else { 4 })
    }

    pub fn float(&self, number: f64) -> Result<String> {
        let (size, precision) = (number.abs(), self.precision.unwrap_or(6));
        if precision > MAX_DECIMALS {
            return Err(Error::invalid(format!("a number can have at most {MAX_DECIMALS} decimals")));
        }
        let mut body = match self.kind {
            _ if !size.is_finite() => Value::Float(size).to_string(),
            Some('f' | 'F') => format!("{size:.precision$}"),
            Some('%') => format!("{:.precision$}%", size * 100.0),
            Some('e' | 'E') => widen_exponent(&format!("{size:.precision$e}")),
            None if self.precision.is_none() => Value::Float(size).to_string(),
            _ => self.general(size, precision.max(1)),
        };
        let digits = body.bytes().take_while(u8::is_ascii_digit).count();
        if self.alternate && size.is_finite() && !body.contains('.') {
            body.insert(digits, '.');
        }
        if self.kind.is_some_and(char::is_uppercase) {
            body.make_ascii_uppercase();
        }
        let sign = self.sign_of(number.is_sign_negative() && !number.is_nan());
        self.number(sign, &body[..digits], &body[digits..], 3)
    }

    /// The `g` kind: so many significant digits, with an exponent only where they need one.
    fn general(&self, size: f64, significant: usize) -> String {
        let trim = |digits: &str| match digits.contains('.') && !self.alternate {
            true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => digits.to_owned(),
        };
        let scientific = format!("{size:.*e}", significant - 1);
        let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
        let exponent: isize = exponent.parse().unwrap_or_default();
        // With no kind, a fixed number always shows a decimal, which takes one of the digits.
        if !(-4..significant as isize - isize::from(self.kind.is_none())).contains(&exponent) {
            return widen_exponent(&format!("{}e{exponent}", trim(digits)));
        }
        let fixed = trim(&format!("{size:.*}", (significant as isize - 1 - exponent) as usize));
        if self.kind.is_none() && !fixed.contains('.') { fixed + ".0" } else { fixed }
    }

    fn sign_of(&self, negative: bool) -> &'static str {
        match self.sign {
            _ if negative => "-",
            Some('+') => "+",
            Some(' ') => " ",
            _ => "",
        }
    }

    fn number(&self, prefix: &str, digits: &str, rest: &str, group: usize) -> Result<String> {
        let align = if self.zero { '=' } else { '>' };
        let Some(separator) = self.grouping else { return self.pad(prefix, &[digits, rest].concat(), align) };
        // Zeros that pad a grouped number are grouped too.
        let padded = self.zero && self.align.unwrap_or('=') == '=' && !digits.is_empty();
        let wanted =
            if padded { text_length(self.width)?.saturating_sub(prefix.len() + rest.len()) } else { 0 };
        let mut reversed = String::new();
        for (index, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
            if index >= digits.len() && reversed.len() >= wanted {
                break;
            }
            reversed.extend((index > 0 && index % group == 0).then_some(separator));
            reversed.push(digit);
        }
        self.pad(prefix, &reversed.chars().rev().chain(rest.chars()).collect::<String>(), align)
    }

    fn pad(&self, prefix: &str, body: &str, usual_alignment: char) -> Result<String> {
        let missing = text_length(self.width)?.saturating_sub(prefix.len() + body.chars().count());
        let fill = |count| self.fill.unwrap_or(if self.zero { '0' } else { ' ' }).to_string().repeat(count);
        Ok(match self.align.unwrap_or(usual_alignment) {
            '<' => [prefix, body, &fill(missing)].concat(),
            '^' => [&fill(missing / 2), prefix, body, &fill(missing - missing / 2)].concat(),
            '=' => [prefix, &fill(missing), body].concat(),
            _ => [&fill(missing), prefix, body].concat(),
        })
    }
}
