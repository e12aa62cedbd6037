//! OpenTofu, Terraform and Packer, through their own programs. `docs/stacks.md` describes the behaviour.

pub mod backup;
pub mod change;
pub mod drift;
mod estate;
mod inputs;
pub mod inventory;
mod packer;
mod process;
mod proxmox;
mod source;
pub mod state;
mod stored;
mod tofu;

pub use estate::{Estate, Instance};
pub use source::changed_since;
pub use tofu::{Action, Attribute, Change};
