//! Gets content from the controller in few round trips: with one small blob come those that will be needed next.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use aplomb_protocol::message::Span;
use aplomb_protocol::tally::files;
use aplomb_protocol::{Blob, Data, Digest, Payload, Request};

/// Larger blobs are streamed, and never held.
const SMALL_BYTES: u64 = 2 << 20;
const HELD_BYTES: u64 = 16 << 20;
/// What holding a blob costs beyond its bytes.
const OVERHEAD_BYTES: u64 = 256;
/// The most of a large blob that is asked for at once, and so the most that a failed write leaves to skip.
const SPAN_BYTES: u64 = 32 << 20;

pub trait Source {
    fn want(&mut self, spans: Vec<Span>) -> io::Result<()>;
    /// Appends the next chunk of the first span that has not ended.
    fn piece(&mut self, into: &mut Vec<u8>) -> io::Result<Piece>;
    fn keep_alive(&mut self);
}

pub enum Piece {
    Chunk,
    End(Result<(), String>),
}

/// Of a file in a batch: its request, and its place among that request's files.
type Place = (usize, usize);

struct Held {
    bytes: Result<Vec<u8>, String>,
    cost: u64,
    first_use: Place,
    last_use: Place,
}

#[derive(Default)]
pub struct Supply {
    held: HashMap<Digest, Held>,
    /// The first file that was not yet considered.
    cursor: Place,
    /// How far the modules have come.
    reached: Place,
}

impl Supply {
    /// Writes a blob of `requests[index]` to `sink`.
    pub fn receive(
        &mut self,
        blob: &Blob,
        requests: &[Request],
        index: usize,
        source: &mut dyn Source,
        sink: &mut dyn Write,
    ) -> io::Result<()> {
        if blob.size > SMALL_BYTES {
            return stream(blob, source, sink);
        }
        self.reached = self.reached.max((index, 0));
        if !self.held.contains_key(&blob.digest) {
            self.restock(blob, requests, source).inspect_err(|_| self.held.clear())?;
        }
        source.keep_alive();
        let held = &self.held[&blob.digest];
        self.reached = self.reached.max(held.first_use);
        let bytes = held.bytes.as_ref().map_err(|cause| unavailable(cause))?;
        verify(blob, Digest::of(bytes))?;
        sink.write_all(bytes)
    }

    fn restock(&mut self, needed: &Blob, requests: &[Request], source: &mut dyn Source) -> io::Result<()> {
        self.held.retain(|_, held| held.last_use > self.reached);
        let spans = self.choose(needed, requests, source);
        source.want(spans.clone())?;
        for span in spans {
            let mut bytes = Vec::with_capacity(span.length as usize);
            let end = loop {
                if let Piece::End(end) = source.piece(&mut bytes)? {
                    break end;
                }
            };
            self.held.entry(span.digest).and_modify(|held| held.bytes = end.map(|()| bytes));
        }
        Ok(())
    }

    /// Makes room for `needed` and for the next files that differ from their destination, as far as memory allows.
    fn choose(&mut self, needed: &Blob, requests: &[Request], source: &mut dyn Source) -> Vec<Span> {
        let mut spans = vec![self.reserve(needed, self.reached)];
        let mut cost: u64 = self.held.values().map(|held| held.cost).sum();
        let (current, start) = (self.reached.0, self.cursor.max((self.reached.0, 0)));
        for (index, request) in requests.iter().enumerate().skip(start.0) {
            // Looking at a later task's destination could hang outside that task's timeout.
            if request.check && !request.pretend || index != current && request.timeout.is_some() {
                continue;
            }
            let skipped = if index == start.0 { start.1 } else { 0 };
            for (position, (path, blob)) in files(&request.payload).enumerate().skip(skipped) {
                self.cursor = (index, position);
                source.keep_alive();
                if let Some(held) = self.held.get_mut(&blob.digest) {
                    held.last_use = self.cursor;
                } else if blob.size <= SMALL_BYTES && !is_in_place(request, path, blob) {
                    cost += blob.size + OVERHEAD_BYTES;
                    if cost > HELD_BYTES {
                        return spans;
                    }
                    spans.push(self.reserve(blob, self.cursor));
                }
            }
        }
        self.cursor = (requests.len(), 0);
        spans
    }

    fn reserve(&mut self, blob: &Blob, place: Place) -> Span {
        let held = Held {
            bytes: Ok(Vec::new()),
            cost: blob.size + OVERHEAD_BYTES,
            first_use: place,
            last_use: place,
        };
        self.held.insert(blob.digest, held);
        Span { digest: blob.digest, offset: 0, length: blob.size }
    }
}

/// A guess, which costs only bytes or a round trip when it is wrong.
fn is_in_place(request: &Request, path: Option<&str>, blob: &Blob) -> bool {
    let Some(dest) = request.args.get("dest").and_then(Data::as_str) else { return false };
    let home = dest.strip_prefix("~/").zip(std::env::home_dir());
    let dest = home.map_or_else(|| dest.into(), |(rest, home)| home.join(rest));
    match path {
        Some(path) if matches!(request.payload, Payload::Tree(_)) || dest.is_dir() => {
            holds(&dest.join(path), blob)
        }
        _ => holds(&dest, blob),
    }
}

fn holds(path: &Path, blob: &Blob) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.len() == blob.size)
        && File::open(path).and_then(Digest::of_reader).is_ok_and(|digest| digest == blob.digest)
}

fn stream(blob: &Blob, source: &mut dyn Source, sink: &mut dyn Write) -> io::Result<()> {
    let (mut hasher, mut chunk) = (blake3::Hasher::new(), Vec::new());
    for offset in (0..blob.size).step_by(SPAN_BYTES as usize) {
        source.want(vec![Span {
            digest: blob.digest,
            offset,
            length: SPAN_BYTES.min(blob.size - offset),
        }])?;
        loop {
            chunk.clear();
            if let Piece::End(end) = source.piece(&mut chunk)? {
                break end.map_err(|cause| unavailable(&cause))?;
            }
            hasher.update(&chunk);
            sink.write_all(&chunk)?;
        }
    }
    verify(blob, hasher.finalize().into())
}

fn verify(blob: &Blob, received: Digest) -> io::Result<()> {
    if received == blob.digest { Ok(()) } else { Err(io::Error::other("the source changed during the run")) }
}

fn unavailable(cause: &str) -> io::Error {
    io::Error::other(format!("the controller cannot read the source: {cause}"))
}

#[cfg(test)]
mod tests;
