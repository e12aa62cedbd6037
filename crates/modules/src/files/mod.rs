//! What the modules that manage files share.

mod attributes;
mod checksum;
mod describe;
mod document;
mod flags;
mod folders;
mod label;
mod mode;
pub mod passage;
mod placed;
#[cfg(test)]
pub mod testing;
mod text_file;
mod writing;

pub use attributes::{Account, Attributes, FileArgs, Mismatch, Node};
pub use checksum::Algorithm;
pub use describe::{describe_path, stat_fields, state_of};
pub use document::{Document, EditArgs, Passage, Presence};
pub use flags::Flags;
pub use folders::{make_folders, missing_folders};
pub use label::Label;
pub use mode::Mode;
pub use placed::{Placed, downloaded};
pub use text_file::{TextFile, bytes_from, join_lines, one_line, text_from};
pub use writing::{WriteArgs, backup_of};
