//! YAML 1.1, as PyYAML and Ansible read and write it.

mod dump;
mod load;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod writer;

pub use dump::{DumpOptions, dump};
pub use load::{Document, Duplicate, load, load_all, load_data};
pub use writer::Style;
