//! The messages between the controller and the worker.

mod content;
mod data;
mod outcome;
mod request;

pub use content::{Blob, Digest, Payload, SourceFile, TreeEntry, TreeItem};
pub use data::{Data, Fields};
pub use outcome::{Diff, DiffSide, Difference, Outcome, Resource, ResourceKind, Status};
pub use request::{Become, Request};
