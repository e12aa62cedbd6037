//! Native modules: observe, plan, apply.
//!
//! A module observes through [`Host`] and plans a list of [`Change`]s as a pure function. The harness in
//! [`module`] is the only place that applies that list, and the only one that knows about check mode.

pub mod builtin;
pub mod change;
mod claims;
pub mod facts;
mod failure;
pub mod files;
pub mod guards;
pub mod host;
pub mod http;
pub mod jobs;
pub mod module;
mod packages;
pub mod params;
mod pretence;
mod running;
pub mod warden;

pub use builtin::{MODULES, find};
pub use change::Change;
pub use claims::{Claims, Part};
pub use failure::{Failure, Result};
pub use host::{Controller, Host};
pub use module::{Entry, Module, Plan};
pub use pretence::{Peer, Pretence};
