//! YAML 1.1, as PyYAML and Ansible read and write it.

mod load;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;

pub use load::{Document, Duplicate, load, load_all};
