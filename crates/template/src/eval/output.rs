//! Joining what a template writes.

use std::fmt::Write;

use crate::limits::text_length;
use crate::templar::Finish;
use crate::text::Marks;
use crate::{Error, Result, Templar, Text, Value};

/// Joins pieces of text, and gathers their marks.
#[derive(Default)]
pub struct Joined {
    text: String,
    marks: Marks,
    /// An empty piece has followed the final slash.
    open_segment: bool,
}

impl Joined {
    pub fn push(&mut self, piece: &Text) -> Result<()> {
        self.marks.secret |= piece.is_secret();
        self.marks.empty_segment |= piece.has_empty_segment();
        self.push_str(piece)
    }

    fn push_str(&mut self, piece: &str) -> Result<()> {
        const USUAL_LENGTH: usize = 64;
        self.marks.empty_segment |= self.open_segment && piece.starts_with('/');
        self.open_segment = piece.is_empty() && self.text.ends_with('/');
        self.text.reserve(text_length(self.text.len() + piece.len())?.max(USUAL_LENGTH) - self.text.len());
        self.text += piece;
        Ok(())
    }

    /// Adds Python's `str()` of plain data.
    pub fn push_value(&mut self, templar: &Templar, value: &Value) -> Result<()> {
        if let Value::Str(text) = value {
            return self.push(text);
        }
        self.marks.secret |= templar.is_secret(value)?;
        write!(self, "{value}").or_else(|_| text_length(usize::MAX).map(drop))
    }

    /// Adds a value as `{{ }}` writes it.
    fn write(&mut self, templar: &Templar, value: &Value) -> Result<()> {
        match value {
            Value::Str(text) => self.push(text),
            Value::None | Value::Omit => self.push_str(""),
            Value::Bytes(bytes) => {
                self.marks.secret |= templar.is_secret(value)?;
                self.push_str(
                    str::from_utf8(bytes).map_err(|_| Error::invalid("the bytes are not UTF-8 text"))?,
                )
            }
            _ => self.push_value(templar, &templar.finish(&templar.render_all(value)?, Finish::Strict)?),
        }
    }

    pub fn finish(self) -> Text {
        let empty_segment = self.marks.empty_segment || self.open_segment;
        Text::marked(self.text.as_str(), Marks { empty_segment, ..self.marks })
    }
}

/// Fails as soon as the text is too long.
impl Write for Joined {
    fn write_str(&mut self, piece: &str) -> std::fmt::Result {
        if piece.is_empty() { Ok(()) } else { self.push_str(piece).map_err(|_| std::fmt::Error) }
    }
}

/// A template's value as the text of a file.
pub fn written(templar: &Templar, value: &Value) -> Result<Text> {
    let mut joined = Joined::default();
    joined.write(templar, value).map(|()| joined.finish())
}

/// One value keeps its type, and more become text. `None` counts as nothing.
#[derive(Default)]
pub enum Output {
    #[default]
    Empty,
    One(Value),
    Many(Joined),
    /// After `extends`, only the parent writes.
    Muted,
}

impl Output {
    /// Takes a value that will not change any more.
    pub fn push(&mut self, templar: &Templar, value: &Value) -> Result<()> {
        match (&mut *self, value.defined()?) {
            (Output::Many(joined), _) => joined.write(templar, value)?,
            (Output::Muted, _) | (Output::Empty, Value::None) => {}
            (Output::Empty, _) => *self = Output::One(value.clone()),
            (Output::One(first), Value::None) if !first.as_str().is_some_and(|text| text.ends_with('/')) => {}
            (Output::One(first), _) => {
                let mut joined = Joined::default();
                joined.write(templar, first)?;
                joined.write(templar, value)?;
                *self = Output::Many(joined);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Value {
        match self {
            Output::Empty | Output::Muted => Value::None,
            Output::One(value) => value,
            Output::Many(joined) => joined.finish().into(),
        }
    }
}
