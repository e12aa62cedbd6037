//! The one error type of the language, from YAML to templates.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::text::HIDDEN;
use crate::{Text, Value};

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
    fatal: bool,
    /// What Ansible says before the message. Playbooks search for it, and people need not see it.
    frames: String,
    missing: Option<Missing>,
}

/// A name that was not found. Most such errors are caught, so the search for a hint waits until one is not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Missing {
    /// With the list of the template's own names.
    Variable(Text, Value),
    /// With the mapping that lacks it.
    Key(Text, Value),
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        let message = message.into();
        let frames = String::new();
        Error(Box::new(Details {
            kind,
            message,
            origin: None,
            hint: None,
            fatal: false,
            frames,
            missing: None,
        }))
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

    pub(crate) fn moved_to(mut self, origin: Option<Origin>) -> Error {
        self.0.origin = origin;
        self
    }

    /// Makes it stop the whole evaluation, even from a value that nothing uses or under `errors='ignore'`.
    /// It is for a limit that was passed, and for a plugin that does not exist.
    pub fn fatal(mut self) -> Error {
        self.0.fatal = true;
        self
    }

    pub fn is_fatal(&self) -> bool {
        self.0.fatal
    }

    pub(crate) fn with_missing(mut self, missing: Missing) -> Error {
        self.0.missing = Some(missing);
        self
    }

    pub(crate) fn take_missing(&mut self) -> Option<Missing> {
        self.0.missing.take()
    }

    /// Takes a secret out of the message and the hint.
    pub(crate) fn hide(&mut self, secret: &str) {
        for text in self.0.hint.iter_mut().chain([&mut self.0.message]).filter(|_| !secret.is_empty()) {
            *text = text.replace(secret, HIDDEN);
        }
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Error {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the known name that is closest to a mistyped one, if any is close.
    pub fn suggesting<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Error {
        // Comparing takes the product of the lengths, and nobody types a longer name.
        const LONGEST: usize = 200;
        let distances = known
            .into_iter()
            .filter(|name| typed.len().max(name.as_ref().len()) <= LONGEST)
            .map(|name| (strsim::damerau_levenshtein(typed, name.as_ref()), name));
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

    /// Like [`Error::context`], but only [`Error::framed`] shows it.
    pub fn within(mut self, frame: impl fmt::Display) -> Error {
        self.0.frames = format!("{frame}: {}", self.0.frames);
        self
    }

    /// For the failure of a whole `template` or `expression`.
    pub fn rendering(self, what: &str) -> Error {
        if self.kind() == ErrorKind::Invalid {
            self.within(format_args!("Error rendering {what}"))
        } else {
            self
        }
    }

    /// The message as a registered result has it.
    pub fn framed(&self) -> String {
        [self.0.frames.as_str(), self.message()].concat()
    }

    /// Names the call that failed, unless the fault is in a value that it was given or comes from further in.
    pub(crate) fn blaming(self, call: impl fmt::Display) -> Error {
        let is_own = self.kind() == ErrorKind::Invalid && self.origin().is_none() && !self.is_fatal();
        if is_own { self.context(call) } else { self }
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

/// For `map_err`: "cannot {action} {path}: {error}".
pub fn cannot<E: fmt::Display>(action: &str, path: impl AsRef<Path>) -> impl FnOnce(E) -> Error {
    move |error| Error::invalid(format!("cannot {action} {}: {error}", path.as_ref().display()))
}
