//! Why a module stopped.

use std::fmt::Display;

use aplomb_protocol::{Data, Fields, fields};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    /// Return values beside `msg`, such as `rc`.
    pub fields: Box<Fields>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Failure {
        Failure { message: message.into(), fields: Box::default() }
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

    pub fn with(mut self, name: &str, value: impl Into<Data>) -> Failure {
        self.fields.insert(name.to_owned(), value.into());
        self
    }
}
