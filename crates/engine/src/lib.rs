//! Runs plays and emits events.
//!
//! [`flow`] walks a play with all its hosts in step. For each task and host an [`execution`] renders the task
//! through [`variables`] into one of the [`actions`], and sends what the host must do over the [`links`].
//! [`ahead`] lets one message answer many tasks.

mod actions;
mod ahead;
mod convert;
mod event;
mod execution;
mod fact_cache;
mod flow;
pub mod ledger;
mod links;
mod lookups;
mod options;
mod outline;
mod passes;
mod plugins;
mod preflight;
mod probes;
mod redact;
mod route;
mod run;
mod sops;
mod sources;
mod stage;
mod stall;
pub mod support;
pub mod switch;
mod variables;
mod wave;

pub use actions::reference;
pub use event::{Event, Heading, Observer, Report, Silence, Stats, Status};
pub use options::Options;
pub use outline::{Outline, TaskOutline};
pub use passes::Passes;
pub use probes::{GuardVars, Probed};
pub use redact::value as redacted;
pub use run::{Run, Summary};
pub use variables::{ANSIBLE_VERSION, Definition, Lineage, Provenance, Sighting};
pub use wave::Trail;
