//! What a rule reports.

use std::path::{Path, PathBuf};

use aplomb_template::{Error, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// A run that gets there fails.
    Error,
    /// A run would pass over it in silence.
    Warning,
    Note,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "note",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Absolute.
    pub file: PathBuf,
    /// `None` for the whole file or folder.
    pub line: Option<u32>,
}

impl Place {
    pub(crate) fn of_file(file: impl AsRef<Path>) -> Place {
        Place { file: file.as_ref().to_owned(), line: None }
    }

    pub(crate) fn of(origin: Option<&Origin>) -> Place {
        origin
            .map(|origin| Place { file: origin.file.to_path_buf(), line: Some(origin.line) })
            .unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Finding {
    pub level: Level,
    pub rule: &'static str,
    pub place: Place,
    pub message: String,
    pub hint: Option<String>,
    /// The other files that the message names.
    pub related: Vec<PathBuf>,
}

impl Finding {
    /// The rule's id is filled in when the finding is collected.
    pub(crate) fn new(level: Level, place: Place, message: impl Into<String>) -> Finding {
        Finding { level, rule: "", place, message: message.into(), hint: None, related: Vec::new() }
    }

    pub(crate) fn of_error(level: Level, error: &Error) -> Finding {
        let hint = error.hint().map(String::from);
        Finding { hint, ..Finding::new(level, Place::of(error.origin()), error.message()) }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Finding {
        Finding { hint: Some(hint.into()), ..self }
    }

    /// Hints at the nearest known name, if one is near.
    pub(crate) fn suggesting<S: AsRef<str>>(
        self,
        typed: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Finding {
        let nearest = Error::invalid("").suggesting(typed, known);
        Finding { hint: nearest.hint().map(String::from).or(self.hint), ..self }
    }

    pub(crate) fn related_to<P: AsRef<Path>>(self, files: impl IntoIterator<Item = P>) -> Finding {
        Finding { related: files.into_iter().map(|file| file.as_ref().to_owned()).collect(), ..self }
    }
}

/// `a, b, c and 4 more`.
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    aplomb_pytext::abridge(names, 5, ", ")
}
