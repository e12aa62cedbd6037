//! One exchange: a [`Batch`] goes out, and replies come back in the order of its requests until [`Reply::Done`].
//! A reply is always about the first request that has no outcome yet, so none carries an index.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use crate::consult::{Consultation, Ruling};
use crate::frame::Message;
use crate::{Digest, Outcome, Request};

/// The most content in one frame.
pub const CHUNK_BYTES: usize = 128 << 10;

/// From the controller.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Order<'a> {
    Batch(Batch<'a>),
    /// Part of the first wanted span that has not ended.
    Chunk(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    SpanEnd(Result<(), String>),
    /// From a worker to its child, before a batch: one thing that the session has pretended.
    Pretended(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// From a worker to the child that consulted it.
    Ruling(Ruling),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch<'a> {
    pub run: Cow<'a, [Request]>,
    /// To be observed only, up to the first that needs a change or fails.
    pub ahead: Cow<'a, [Request]>,
    /// The controller gives up on a worker that sends nothing for this long.
    pub silence_limit: Duration,
}

/// From the worker.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply<'a> {
    Outcome(Outcome),
    /// What a running command has just printed.
    Output(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// Part of a fetched file.
    Fetched(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// Sent only when every span of the previous one has ended.
    Want(Vec<Span>),
    Beat,
    Done,
    /// From a child worker to its parent, after the outcomes: one thing that it has pretended.
    Pretended(#[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// From a child worker that does not keep the ledger to its parent, about a write.
    Consult(Consultation),
}

/// Part of a payload's blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub digest: Digest,
    pub offset: u64,
    pub length: u64,
}

impl<'a> Message<'a> for Order<'a> {
    const MAX_BYTES: usize = 1 << 30;
    const MAX_VALUES: usize = 1 << 30;
}

impl<'a> Message<'a> for Reply<'a> {
    const MAX_BYTES: usize = 128 << 20;
    const MAX_VALUES: usize = 4_000_000;
}

/// One copy, where serde would write a slice byte by byte.
fn as_bytes<S: Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
