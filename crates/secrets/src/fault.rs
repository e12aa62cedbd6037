//! Why a sealed file could not be read or written.

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// It may name keys, and never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    pub line: Option<usize>,
    pub hint: Option<String>,
}

impl Fault {
    pub(crate) fn new(message: impl Into<String>) -> Fault {
        Fault { message: message.into(), line: None, hint: None }
    }

    pub(crate) fn at(self, line: usize) -> Fault {
        Fault { line: self.line.or(Some(line)), ..self }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Fault {
        Fault { hint: Some(hint.into()), ..self }
    }
}

impl From<getrandom::Error> for Fault {
    fn from(error: getrandom::Error) -> Fault {
        Fault::new(format!("the system gave no random bytes: {error}"))
    }
}

impl From<granit_parser::ScanError> for Fault {
    fn from(error: granit_parser::ScanError) -> Fault {
        Fault::new(format!("invalid YAML: {}", error.info())).at(error.marker().line())
    }
}
