//! Writes YAML byte for byte as PyYAML does with libyaml, so that generated files do not change.
//! This file lays out the collections.

use base64::Engine;

use super::scalar::resolve;
use super::writer::{Place, Style, Writer};
use crate::{Dict, Error, Result, Value, limits, ops};

/// A longer key is written after `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

/// The default is that of `to_yaml`.
#[derive(Clone, Debug)]
pub struct DumpOptions {
    /// From 2 to 9. Anything else counts as 2.
    pub indent: usize,
    /// Lines are folded once they pass it. Up to twice the indent counts as 80.
    pub width: usize,
    pub sort_keys: bool,
    /// Whether collections are written in brackets. With `None`, those of only scalars are.
    pub flow: Option<bool>,
    /// The style of every scalar that allows it.
    pub style: Style,
    pub canonical: bool,
    pub explicit_start: bool,
    pub explicit_end: bool,
    pub line_break: &'static str,
}

impl Default for DumpOptions {
    fn default() -> DumpOptions {
        DumpOptions {
            indent: 2,
            width: 80,
            sort_keys: true,
            flow: None,
            style: Style::Plain,
            canonical: false,
            explicit_start: false,
            explicit_end: false,
            line_break: "\n",
        }
    }
}

/// Views must be materialized first. A sealed value is written as `!vault`.
pub fn dump(value: &Value, options: &DumpOptions) -> Result<String> {
    let step = if (2..=9).contains(&options.indent) { options.indent } else { 2 };
    let width = if options.width > step * 2 { options.width } else { 80 };
    let mut dumper = Dumper { writer: Writer::new(step, width, options.line_break), options, step };
    if options.explicit_start || options.canonical {
        dumper.writer.word("---");
    }
    if options.canonical {
        dumper.writer.start_line(0);
    }
    dumper.node(value, None, Place::Block)?;
    Ok(dumper.writer.finish(options.explicit_end))
}

struct Scalar {
    text: String,
    tag: &'static str,
    /// Whether it reads back as its own type when it has no quotes.
    plain_keeps_type: bool,
}

impl Scalar {
    fn of(value: &Value) -> Result<Scalar> {
        let (tag, text) = match value.defined()? {
            Value::None => ("!!null", "null".to_owned()),
            Value::Bool(flag) => ("!!bool", flag.to_string()),
            Value::Int(number) => ("!!int", number.to_string()),
            Value::Float(number) => ("!!float", float_text(*number)),
            Value::Str(text) => ("!!str", text.to_string()),
            Value::Date(_) | Value::DateTime(_) => ("!!timestamp", value.to_string()),
            Value::Bytes(bytes) => {
                let line = |bytes| base64::engine::general_purpose::STANDARD.encode(bytes) + "\n";
                ("!!binary", bytes.chunks(57).map(line).collect())
            }
            Value::Sealed(text) => ("!vault", text.to_string()),
            _ => {
                return Err(Error::invalid(format!(
                    "this '{}' cannot be written as YAML",
                    value.type_name()
                )));
            }
        };
        let plain_keeps_type =
            tag != "!!str" || (matches!(resolve(&text), Ok(None)) && text != "=" && text != "<<");
        Ok(Scalar { text, tag, plain_keeps_type })
    }
}

/// YAML 1.1 reads a float only with a point.
fn float_text(number: f64) -> String {
    match Value::Float(number).repr() {
        text if !number.is_finite() => text.replace("inf", ".inf").replace("nan", ".nan"),
        text if !text.contains('.') => text.replace('e', ".0e"),
        text => text,
    }
}

fn is_collection(value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::Tuple(_) | Value::Dict(_))
}

fn is_tagged_block(value: &Value) -> bool {
    matches!(value, Value::Bytes(_) | Value::Sealed(_))
}

struct Dumper<'o> {
    writer: Writer,
    options: &'o DumpOptions,
    step: usize,
}

impl Dumper<'_> {
    /// `outer` is the indentation of the collection that holds the value.
    fn node(&mut self, value: &Value, outer: Option<usize>, place: Place) -> Result<()> {
        limits::text_length(self.writer.length())?;
        match value {
            Value::List(items) | Value::Tuple(items) => self.sequence(items, outer, place),
            Value::Dict(dict) => self.mapping(dict, outer, place),
            _ => self.scalar(value, outer.unwrap_or(0) + self.step, place),
        }
    }

    fn scalar(&mut self, value: &Value, indent: usize, place: Place) -> Result<()> {
        let scalar = Scalar::of(value)?;
        let wanted = match self.options.style {
            _ if self.options.canonical => Style::Double,
            _ if is_tagged_block(value) => Style::Literal,
            Style::Plain if !scalar.plain_keeps_type => Style::Single,
            style => style,
        };
        let style = wanted.fitting(&scalar.text, place);
        if self.options.canonical || is_tagged_block(value) {
            self.writer.word(scalar.tag);
        } else if style != Style::Plain && scalar.tag != "!!str" {
            self.writer.word("!");
        }
        self.writer.scalar(&scalar.text, style, indent, place);
        Ok(())
    }

    fn is_flow<'v>(&self, children: impl Iterator<Item = &'v Value>, place: Place) -> bool {
        let mut children = children.peekable();
        let is_bare =
            |child| !is_collection(child) && !is_tagged_block(child) && self.options.style == Style::Plain;
        let forced = place.is_flow() || self.options.canonical || children.peek().is_none();
        forced || self.options.flow.unwrap_or_else(|| children.all(is_bare))
    }

    fn sequence(&mut self, items: &[Value], outer: Option<usize>, place: Place) -> Result<()> {
        if self.is_flow(items.iter(), place) {
            return self.flow(["!!seq", "[", "]"], items, outer, |dumper, item, indent| {
                dumper.node(item, Some(indent), Place::Flow)
            });
        }
        // After a simple key, the dashes line up with the key.
        let indent =
            outer.map_or(0, |outer| if self.writer.is_in_margin() { outer + self.step } else { outer });
        items.iter().try_for_each(|item| self.marked_line("-", item, indent))
    }

    fn marked_line(&mut self, marker: &str, value: &Value, indent: usize) -> Result<()> {
        self.writer.start_line(indent);
        self.writer.marker(marker);
        self.node(value, Some(indent), Place::Block)
    }

    fn mapping(&mut self, dict: &Dict, outer: Option<usize>, place: Place) -> Result<()> {
        // Keys that have no order between them stay as they are.
        let sorted = self
            .options
            .sort_keys
            .then(|| ops::sort_by_key(dict.iter().collect(), |(key, _)| key, false).ok());
        let entries: Vec<_> = sorted.flatten().unwrap_or_else(|| dict.iter().collect());
        if self.is_flow(dict.keys().chain(dict.values()), place) {
            return self.flow(["!!map", "{", "}"], &entries, outer, Dumper::flow_entry);
        }
        let indent = outer.map_or(0, |outer| outer + self.step);
        for (key, value) in entries {
            if is_simple_key(key) {
                self.writer.start_line(indent);
                self.node(key, Some(indent), Place::BlockKey)?;
                self.writer.attach(":");
                self.node(value, Some(indent), Place::Block)?;
            } else {
                self.marked_line("?", key, indent)?;
                self.marked_line(":", value, indent)?;
            }
        }
        Ok(())
    }

    fn flow<T>(
        &mut self,
        [tag, open, close]: [&str; 3],
        items: &[T],
        outer: Option<usize>,
        write: fn(&mut Self, &T, usize) -> Result<()>,
    ) -> Result<()> {
        let (outer, canonical) = (outer.unwrap_or(0), self.options.canonical);
        if canonical {
            self.writer.word(tag);
        }
        self.writer.open_bracket(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.writer.attach(",");
            }
            self.fold(outer + self.step);
            write(self, item, outer + self.step)?;
        }
        if canonical && !items.is_empty() {
            self.writer.attach(",");
            self.writer.start_line(outer);
        }
        self.writer.attach(close);
        Ok(())
    }

    fn flow_entry(&mut self, (key, value): &(&Value, &Value), indent: usize) -> Result<()> {
        if !self.options.canonical && is_simple_key(key) {
            self.node(key, Some(indent), Place::FlowKey)?;
            self.writer.attach(":");
        } else {
            self.writer.word("?");
            self.node(key, Some(indent), Place::Flow)?;
            self.fold(indent);
            self.writer.word(":");
        }
        self.node(value, Some(indent), Place::Flow)
    }

    fn fold(&mut self, indent: usize) {
        if self.options.canonical || self.writer.is_past_width() {
            self.writer.start_line(indent);
        }
    }
}

fn is_simple_key(key: &Value) -> bool {
    match key {
        Value::Str(text) => text.len() <= LONGEST_SIMPLE_KEY && !text.contains(super::writer::is_break),
        Value::Tuple(items) => items.is_empty(),
        _ => !is_tagged_block(key),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filters::Random;
    use crate::yaml::load;

    const PIECES: [&str; 24] = [
        "a",
        "some words ",
        " ",
        "  ",
        "\n",
        "\n\n",
        ":",
        "#",
        "-",
        "?",
        ",",
        "'",
        "\"",
        "é",
        "\t",
        "\\",
        "1",
        ".",
        "yes",
        "[",
        "---",
        "😀",
        "\r",
        "!",
    ];

    fn pick<T: Clone>(random: &mut Random, options: &[T]) -> T {
        options[random.below(options.len() as u128).unwrap() as usize].clone()
    }

    fn text(random: &mut Random) -> Value {
        // The first pieces need no escapes, so they reach the other styles.
        let pieces = &PIECES[..pick(random, &[2, 7, PIECES.len()])];
        (0..pick(random, &[0, 1, 2, 3, 40])).map(|_| pick(random, pieces)).collect::<String>().into()
    }

    fn value(random: &mut Random, depth: u32) -> Value {
        let children = 0..pick(random, &[0, 1, 3]);
        match pick(random, &[0, 1, 2, 3, 4]) {
            0 if depth > 0 => children.map(|_| value(random, depth - 1)).collect(),
            1 if depth > 0 => {
                Dict::from_iter(children.map(|_| (text(random), value(random, depth - 1)))).into()
            }
            2 => pick(random, &[Value::None, true.into(), (-12).into(), 1e20.into(), 0.5.into()]),
            _ => text(random),
        }
    }

    #[test]
    fn what_is_written_reads_back() {
        let random = &mut Random::seeded(&1.into()).unwrap();
        for _ in 0..2000 {
            let value = Value::from(vec![value(random, 3)]);
            let options = DumpOptions {
                indent: pick(random, &[2, 4, 9]),
                width: pick(random, &[20, 80]),
                flow: pick(random, &[None, Some(false), Some(true)]),
                ..DumpOptions::default()
            };
            let written = dump(&value, &options).unwrap();
            assert_eq!(load(&written, None, false).map(|document| document.value), Ok(value), "{written}");
        }
    }
}
