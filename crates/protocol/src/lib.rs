//! The messages between the controller and the worker.

pub mod approval;
pub mod bootstrap;
mod bounds;
mod claim;
pub mod consult;
mod content;
mod data;
pub mod frame;
pub mod guard;
pub mod ledger;
pub mod message;
mod outcome;
mod request;
mod state;
pub mod steward;
pub mod switch;
pub mod tally;
pub mod words;

pub use claim::{Claim, DIGEST_PROPERTIES, ORIGIN, Remark};
pub use content::{Blob, Digest, Payload, SourceFile, TreeEntry, TreeItem};
pub use data::{Data, Fields};
pub use outcome::{Diff, DiffSide, Difference, Outcome, Resource, ResourceKind, Status};
pub use request::{Become, Job, Request};
pub use state::State;
