//! Ansible Vault, SOPS, and the masking of secrets in output.

mod fault;
#[cfg(test)]
mod fuzz;
mod key_path;
mod masker;
mod private_folder;
pub mod sops;
pub mod splice;
mod vault;

pub use fault::Fault;
pub use key_path::{KeyPath, Step};
pub use masker::{MASK, Masker};
pub use private_folder::PrivateFolder;
pub use sops::envelope;
pub use vault::{Password, Vault, VaultError, stretch};
