//! One file for each command.

pub mod apply;
pub mod inventory;
mod listing;
pub mod run;
