//! One file for each command.

pub mod apply;
pub mod doc;
pub mod drift;
pub mod inventory;
mod listing;
pub mod run;
