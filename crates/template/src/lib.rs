//! Values with Python's semantics, YAML 1.1, Jinja, filters and tests.

mod args;
mod container;
mod error;
mod eval;
pub mod filters;
pub mod json;
pub mod limits;
mod methods;
pub mod ops;
pub mod predicates;
mod repr;
mod scope;
mod syntax;
mod templar;
mod text;
mod time;
mod value;
pub mod yaml;

pub use args::Args;
pub use error::{Error, ErrorKind, Origin, Result, cannot};
pub use scope::{PathQuery, Plugin, PluginKind, Scope, Syntax, View};
pub use templar::Templar;
pub use text::Text;
pub use time::DateTime;
pub use value::{Dict, Object, Value};
