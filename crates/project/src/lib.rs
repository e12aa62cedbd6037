//! Inventory, playbooks, roles, variables and settings, with source positions.

mod environment;
mod files;
#[cfg(test)]
mod fixture;
pub mod inventory;
mod loader;
pub mod settings;
mod vault_passwords;

pub use environment::Environment;
pub use inventory::{GroupId, HostId, Inventory, Layer, Selection};
pub use loader::{Loader, combine};
pub use settings::{Gathering, Settings};
pub use vault_passwords::{VaultPasswords, read_password_file};
