//! `json.loads`. Beyond the standard, Python reads `NaN`, `Infinity` and integers wider than 64 bits.

use crate::{Dict, Error, ErrorKind, Result, Value};

const DEEPEST: usize = 200;

type Parsed<T> = std::result::Result<T, &'static str>;

/// Strings in the result are data, never templates.
pub fn parse(text: &str) -> Result<Value> {
    read(text, true)
}

/// Like [`parse`], but a string may hold a raw tab or newline.
pub fn parse_with_control_characters(text: &str) -> Result<Value> {
    read(text, false)
}

fn read(text: &str, strict: bool) -> Result<Value> {
    let mut parser = Parser { rest: text.strip_prefix('\u{feff}').unwrap_or(text), strict };
    parser.document().map_err(|cause| {
        let before = &text[..text.len() - parser.rest.len()];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::new(ErrorKind::Syntax, format!("invalid JSON at line {line}, column {column}: {cause}"))
    })
}

struct Parser<'t> {
    rest: &'t str,
    strict: bool,
}

impl Parser<'_> {
    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str, cause: &'static str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(cause) }
    }

    fn document(&mut self) -> Parsed<Value> {
        let value = self.value(0)?;
        self.skip_space();
        if self.rest.is_empty() { Ok(value) } else { Err("there is more after the value") }
    }

    fn value(&mut self, depth: usize) -> Parsed<Value> {
        if depth > DEEPEST {
            Err("it is nested more than 200 deep")
        } else if self.eat("\"") {
            self.string().map(Value::from)
        } else if self.eat("{") {
            self.object(depth + 1)
        } else if self.eat("[") {
            self.array(depth + 1)
        } else {
            self.word().map_or_else(|| self.number(), Ok)
        }
    }

    fn word(&mut self) -> Option<Value> {
        let words = [
            ("true", Value::Bool(true)),
            ("false", Value::Bool(false)),
            ("null", Value::None),
            ("NaN", f64::NAN.into()),
            ("Infinity", f64::INFINITY.into()),
            ("-Infinity", f64::NEG_INFINITY.into()),
        ];
        words.into_iter().find_map(|(word, value)| self.eat(word).then_some(value))
    }

    fn array(&mut self, depth: usize) -> Parsed<Value> {
        let mut items = Vec::new();
        while !self.eat("]") {
            if !items.is_empty() {
                self.expect(",", "expected `,` or `]`")?;
            }
            items.push(self.value(depth)?);
        }
        Ok(items.into())
    }

    fn object(&mut self, depth: usize) -> Parsed<Value> {
        let mut dict = Dict::default();
        while !self.eat("}") {
            if !dict.is_empty() {
                self.expect(",", "expected `,` or `}`")?;
            }
            self.expect("\"", "expected a key in double quotes")?;
            let key = self.string()?;
            self.expect(":", "expected `:`")?;
            dict.insert(key.into(), self.value(depth)?);
        }
        Ok(dict.into())
    }

    fn number(&mut self) -> Parsed<Value> {
        let bytes = self.rest.as_bytes();
        let digits_end = |from: usize| {
            let count = bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(from + count)
        };
        let past =
            |at: usize, any_of: &[u8]| bytes.get(at).filter(|byte| any_of.contains(byte)).map(|_| at + 1);
        let start = past(0, b"-").unwrap_or(0);
        let whole = past(start, b"0").or_else(|| digits_end(start)).ok_or("expected a value")?;
        let fraction = past(whole, b".").and_then(digits_end).unwrap_or(whole);
        let exponent = past(fraction, b"eE").and_then(|at| digits_end(past(at, b"+-").unwrap_or(at)));
        let (number, rest) = self.rest.split_at(exponent.unwrap_or(fraction));
        let value = match number.len() == whole {
            true => number.parse().map(Value::Int).ok(),
            false => number.parse().map(Value::Float).ok(),
        };
        value.inspect(|_| self.rest = rest).ok_or("an integer is wider than 128 bits")
    }

    /// Reads on from just after the opening quote.
    fn string(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            let is_special = |byte| byte == b'"' || byte == b'\\' || (self.strict && byte < b' ');
            let end = self.rest.bytes().position(is_special).ok_or("a string is not closed")?;
            text.push_str(&self.rest[..end]);
            self.rest = &self.rest[end..];
            if let Some(rest) = self.rest.strip_prefix('"') {
                self.rest = rest;
                return Ok(text);
            }
            self.rest = self.rest.strip_prefix('\\').ok_or("a string holds a raw control character")?;
            let (character, length) = unescape(self.rest).ok_or("an escape is not valid")?;
            text.push(character);
            self.rest = &self.rest[length..];
        }
    }
}

/// The character that the text after a backslash stands for, and the escape's length.
fn unescape(text: &str) -> Option<(char, usize)> {
    if let Some(at) = br#""\/bfnrt"#.iter().position(|letter| Some(letter) == text.as_bytes().first()) {
        return Some((b"\"\\/\x08\x0c\n\r\t"[at].into(), 1));
    }
    let unit = |text: &str, opener: &str| {
        let digits = text.strip_prefix(opener)?.get(..4).filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let units = [unit(text, "u")?].into_iter().chain(unit(&text[5..], "\\u"));
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, character.len_utf16() * 6 - 1))
}
