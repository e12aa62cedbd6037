//! Inventory, playbooks, roles, variables and settings, with source positions.

mod environment;
mod files;
#[cfg(test)]
mod fixture;
#[cfg(test)]
mod fuzz;
pub mod inventory;
mod loader;
pub mod playbook;
pub mod project_file;
pub mod settings;
mod truth;
mod vault_passwords;

pub use environment::Environment;
pub use inventory::{GroupId, HostId, Inventory, Layer, Selection};
pub use loader::{DATA_EXTENSIONS, Loader, combine, fault_in};
pub use project_file::{Acceptance, DriftRules, Guard, ProjectFile, Subject};
pub use settings::{Gathering, Settings};
pub use truth::boolean;
pub use vault_passwords::{VaultPasswords, read_password_file};
