//! One file for each command.

pub mod apply;
pub mod run;
