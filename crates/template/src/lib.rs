//! Values with Python's semantics, YAML 1.1, Jinja, filters and tests.

mod error;
mod scope;
mod text;
mod value;

pub use error::{Error, ErrorKind, Origin, Result};
pub use scope::{PathQuery, Scope, Syntax, View};
pub use text::Text;
pub use value::{Dict, Value};
