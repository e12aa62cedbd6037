//! One file for each command.

pub mod apply;
pub mod drift;
pub mod inventory;
mod listing;
pub mod run;
