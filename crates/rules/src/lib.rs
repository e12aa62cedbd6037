//! Rulebooks: events, conditions and actions.
//!
//! [`sources`] feed events through [`filters`] to the [`matcher`] of their ruleset. The [`reactor`] queues what
//! fires, keeps it in the [`spool`], and hands playbooks to a [`Runner`]. All of it runs on one thread.

mod condition;
mod event;
mod filters;
mod matcher;
mod reactor;
mod rulebook;
mod runner;
mod sources;
mod spool;
mod variables;

pub use reactor::{Limits, react};
pub use rulebook::Rulebook;
pub use runner::{Notice, Outcome, Problem, Ran, Request, Runner, Status, Subject, Survey, Work};
pub use spool::outcomes;
pub use variables::Variables;
