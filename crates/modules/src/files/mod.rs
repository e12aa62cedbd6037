//! What the modules that manage files share.

mod attributes;
mod flags;
mod label;
mod mode;

pub use attributes::{Account, Attributes, FileArgs, Mismatch, Node};
pub use flags::Flags;
pub use label::Label;
pub use mode::Mode;
