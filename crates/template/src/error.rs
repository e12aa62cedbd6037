//! The one error type of the language, from YAML to templates.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Error>;

/// A place in a file. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: Arc<Path>,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// A variable or attribute does not exist. `default` and `is defined` catch only this kind.
    Undefined,
    /// The text cannot be parsed.
    Syntax,
    /// The scope cannot know the value yet. Nothing catches it: it always reaches the caller.
    Unknown,
    Invalid,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Details {
    kind: ErrorKind,
    message: String,
    origin: Option<Origin>,
    hint: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, message: message.into(), origin: None, hint: None }))
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    /// Gives the error a place, unless it has a closer one already.
    pub fn at<'a>(mut self, origin: impl Into<Option<&'a Origin>>) -> Error {
        if self.0.origin.is_none() {
            self.0.origin = origin.into().cloned();
        }
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the known name that is closest to a mistyped one, if any is close.
    pub fn suggesting<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Error {
        let distances =
            known.into_iter().map(|name| (strsim::damerau_levenshtein(typed, name.as_ref()), name));
        match distances.min_by_key(|(distance, _)| *distance) {
            Some((distance, name)) if distance > 0 && distance <= typed.len().div_ceil(3) => {
                self.with_hint(format!("did you mean `{}`?", name.as_ref()))
            }
            _ => self,
        }
    }

    /// Puts what was being done in front of the message.
    pub fn context(mut self, doing: impl fmt::Display) -> Error {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_ref()
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}
