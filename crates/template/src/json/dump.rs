//! `json.dumps`.

use std::fmt::Write;

use crate::{Dict, Error, Result, Text, Value, dict, limits};

/// The default is that of `json.dumps`.
#[derive(Clone, Debug)]
pub struct Options {
    /// One level of indentation. Without it, everything is on one line.
    pub indent: Option<String>,
    /// What follows an item and what follows a key.
    pub separators: Option<(String, String)>,
    pub sort_keys: bool,
    pub ensure_ascii: bool,
    pub allow_nan: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { indent: None, separators: None, sort_keys: false, ensure_ascii: true, allow_nan: true }
    }
}

impl Options {
    /// Indented, with sorted keys.
    pub fn pretty(spaces: usize) -> Options {
        Options { indent: Some(" ".repeat(spaces)), sort_keys: true, ..Options::default() }
    }
}

/// Views must be materialized first. A sealed value is written as `{"__ansible_vault": ...}`.
pub fn dump(value: &Value, options: &Options) -> Result<String> {
    let (comma, colon) = match &options.separators {
        Some((comma, colon)) => (comma.as_str(), colon.as_str()),
        None => (if options.indent.is_some() { "," } else { ", " }, ": "),
    };
    let mut writer = Writer { out: String::new(), options, comma, colon, depth: 0 };
    writer.value(value)?;
    Ok(writer.out)
}

struct Writer<'o> {
    out: String,
    options: &'o Options,
    comma: &'o str,
    colon: &'o str,
    depth: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) -> Result<()> {
        match value.defined()? {
            Value::Str(text) => self.string(text),
            Value::Bytes(bytes) => self.string(str::from_utf8(bytes).map_err(|_| unwritable(value))?),
            Value::Date(date) => self.string(&date.to_string()),
            Value::DateTime(moment) => self.string(&moment.isoformat('T')),
            Value::List(items) | Value::Tuple(items) => self.enclose(['[', ']'], items, Writer::value)?,
            Value::Dict(dict) => self.object(dict)?,
            Value::Sealed(text) => self.object(&dict! {"__ansible_vault" => text.clone()})?,
            _ => self.out += &self.literal(value)?,
        }
        Ok(())
    }

    fn literal(&self, value: &Value) -> Result<String> {
        Ok(match *value {
            Value::None => "null".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) if number.is_finite() => value.repr(),
            Value::Float(_) if self.options.allow_nan => {
                value.repr().replace("inf", "Infinity").replace("nan", "NaN")
            }
            _ => return Err(unwritable(value)),
        })
    }

    fn object(&mut self, dict: &Dict) -> Result<()> {
        let name = |key: &Value| key.as_text().cloned().map_or_else(|| self.literal(key).map(Text::from), Ok);
        let mut entries =
            dict.iter().map(|(key, value)| Ok((name(key)?, value))).collect::<Result<Vec<_>>>()?;
        if self.options.sort_keys {
            entries.sort_by(|a, b| a.0.as_str().cmp(&b.0));
        }
        self.enclose(['{', '}'], &entries, |writer, (name, value)| {
            writer.string(name);
            writer.out += writer.colon;
            writer.value(value)
        })
    }

    fn enclose<T>(
        &mut self,
        ends: [char; 2],
        items: &[T],
        write: fn(&mut Self, &T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(ends[0]);
        self.depth += 1;
        for (index, item) in items.iter().enumerate() {
            self.out += if index == 0 { "" } else { self.comma };
            self.new_line();
            write(self, item)?;
            limits::text_length(self.out.len())?;
        }
        self.depth -= 1;
        if !items.is_empty() {
            self.new_line();
        }
        self.out.push(ends[1]);
        Ok(())
    }

    fn new_line(&mut self) {
        if let Some(indent) = &self.options.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(indent.as_str(), self.depth));
        }
    }

    fn string(&mut self, text: &str) {
        self.out.push('"');
        for character in text.chars() {
            match character {
                '"' | '\\' => self.out.extend(['\\', character]),
                '\n' => self.out += "\\n",
                '\r' => self.out += "\\r",
                '\t' => self.out += "\\t",
                '\x08' => self.out += "\\b",
                '\x0c' => self.out += "\\f",
                ' '..='~' => self.out.push(character),
                '\x7f'.. if !self.options.ensure_ascii => self.out.push(character),
                _ => character
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .for_each(|unit| _ = write!(self.out, "\\u{unit:04x}")),
            }
        }
        self.out.push('"');
    }
}

fn unwritable(value: &Value) -> Error {
    Error::invalid(format!("this '{}' cannot be written as JSON", value.type_name()))
}
