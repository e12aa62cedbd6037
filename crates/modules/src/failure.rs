//! Why a module stopped.

use std::fmt::Display;

use aplomb_protocol::{Data, Fields, fields};
use aplomb_pytext::RegexError;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    /// Return values beside `msg`, such as `rc`.
    pub fields: Box<Fields>,
    /// The cause is that something is not there, which a package or a command could bring.
    pub lacks: bool,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), fields: Box::default(), lacks: false }
    }

    /// For a file, unit, account or program that is not there.
    pub fn lacking(message: impl Into<String>) -> Failure {
        Failure { lacks: true, ..Failure::new(message) }
    }

    pub fn cannot_io(action: &str, path: &std::path::Path, error: std::io::Error) -> Failure {
        Failure {
            lacks: error.kind() == std::io::ErrorKind::NotFound,
            ..Failure::cannot(action, path)(error)
        }
    }

    /// For `map_err`: "Cannot {action} {path}: {error}".
    pub fn cannot<E: Display>(action: &str, path: impl AsRef<std::path::Path>) -> impl FnOnce(E) -> Failure {
        move |error| Failure::new(format!("Cannot {action} {}: {error}", path.as_ref().display()))
    }

    /// For a task whose `timeout` of `period` seconds has passed.
    pub fn timed_out(period: u32) -> Failure {
        Failure::new(format!("Task failed: Timed out after {period} second(s)."))
            .with("timedout", fields! { "period" => period })
    }

    /// Fails if two parameters that exclude each other are both given.
    pub fn if_both<A, B>(one: (&str, &Option<A>), other: (&str, &Option<B>)) -> Result<()> {
        if one.1.is_some() && other.1.is_some() {
            return Err(Failure::new(format!("parameters are mutually exclusive: {}|{}", one.0, other.0)));
        }
        Ok(())
    }

    pub fn with_all(mut self, fields: Fields) -> Failure {
        self.fields.extend(fields);
        self
    }

    pub fn with(mut self, name: &str, value: impl Into<Data>) -> Failure {
        self.fields.insert(name.to_owned(), value.into());
        self
    }
}

impl From<RegexError> for Failure {
    fn from(error: RegexError) -> Failure {
        Failure::new(error.to_string())
    }
}
