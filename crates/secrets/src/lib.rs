//! Ansible Vault and the masking of secrets in output.

mod masker;
mod vault;

pub use masker::{MASK, Masker};
pub use vault::{Password, Vault, VaultError, stretch};
