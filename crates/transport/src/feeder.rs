//! Sends the content that a worker has asked for, a little at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Take};

use aplomb_protocol::frame::{Fault, encode};
use aplomb_protocol::message::{CHUNK_BYTES, Order, Span};

use crate::{Client, Content};

#[derive(Default)]
pub struct Feeder {
    wanted: VecDeque<Span>,
    /// The rest of the first wanted span.
    open: Option<Take<Box<dyn Read>>>,
}

impl Feeder {
    pub fn want(&mut self, spans: Vec<Span>) -> Result<(), Fault> {
        self.expect_idle()?;
        self.wanted = spans.into();
        Ok(())
    }

    pub fn expect_idle(&self) -> Result<(), Fault> {
        if self.wanted.is_empty() {
            Ok(())
        } else {
            Err(Fault::Unexpected("a reply before the content that it wanted"))
        }
    }

    /// Appends frames until `out` holds about one chunk.
    pub fn fill(&mut self, out: &mut Vec<u8>, client: &mut dyn Client) -> Result<(), Fault> {
        let mut chunk = Vec::new();
        while let Some(&span) = self.wanted.front().filter(|_| out.len() < CHUNK_BYTES) {
            match self.read(span, client, &mut chunk) {
                Ok(1..) => encode(&Order::Chunk(&chunk), out)?,
                end => {
                    encode(&Order::SpanEnd(end.map(drop).map_err(|error| error.to_string())), out)?;
                    self.open = None;
                    self.wanted.pop_front();
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, span: Span, client: &mut dyn Client, chunk: &mut Vec<u8>) -> io::Result<usize> {
        let source = match &mut self.open {
            Some(source) => source,
            closed => closed.insert(open(span, client)?.take(span.length)),
        };
        chunk.clear();
        chunk.reserve(source.limit().min(CHUNK_BYTES as u64) as usize);
        source.take(CHUNK_BYTES as u64).read_to_end(chunk)
    }
}

fn open(span: Span, client: &mut dyn Client) -> io::Result<Box<dyn Read>> {
    fn from(offset: u64, mut source: impl Read + Seek + 'static) -> io::Result<Box<dyn Read>> {
        source.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(source))
    }
    match client.content(&span.digest).ok_or_else(|| io::Error::other("it is no longer there"))? {
        Content::Bytes(bytes) => from(span.offset, Cursor::new(bytes)),
        Content::File(path) => {
            let named = |error| io::Error::other(format!("{}: {error}", path.display()));
            from(span.offset, File::open(&path).map_err(named)?)
        }
    }
}
