//! Messages as bytes: a little-endian length of four bytes, then postcard. The caller does the reading and writing.

use serde::{Deserialize, Serialize};

use crate::bootstrap::Signal;
use crate::bounds::{self, Excess, MAX_DEPTH};
use crate::words::LastWords;

const HEADER_BYTES: usize = 4;
/// The least room that [`Inbox::room`] gives.
pub const READ_BYTES: usize = 32 << 10;
/// An inbox that one large message grew past this gives the memory back.
const IDLE_BYTES: usize = 1 << 20;
const MAX_NOISE_BYTES: usize = 256 << 10;

pub trait Message<'a>: Serialize + Deserialize<'a> {
    const MAX_BYTES: usize;
    const MAX_VALUES: usize;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("a message of more than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("a message with more than {0} values")]
    TooManyValues(usize),
    #[error("data that is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("a malformed message")]
    Malformed,
    #[error("more than {} KiB of other text before the worker started", MAX_NOISE_BYTES >> 10)]
    TooMuchNoise,
    #[error("{0}")]
    Unexpected(&'static str),
}

impl From<Fault> for std::io::Error {
    fn from(fault: Fault) -> std::io::Error {
        std::io::Error::new(std::io::ErrorKind::InvalidData, fault)
    }
}

fn bounded<'a, M: Message<'a>, T>(work: impl FnOnce() -> postcard::Result<T>) -> Result<T, Fault> {
    match bounds::within(M::MAX_VALUES, work) {
        Ok(result) => result.map_err(|_| Fault::Malformed),
        Err(Excess::Depth) => Err(Fault::TooDeep),
        Err(Excess::Values) => Err(Fault::TooManyValues(M::MAX_VALUES)),
    }
}

/// Appends one frame, or nothing if the other end would refuse it.
pub fn encode<'a, M: Message<'a>>(message: &M, out: &mut Vec<u8>) -> Result<(), Fault> {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    bounded::<M, _>(|| postcard::to_io(message, &mut *out).map(drop))
        .and_then(|()| {
            let length = out.len() - start - HEADER_BYTES;
            out[start..][..HEADER_BYTES].copy_from_slice(&(length as u32).to_le_bytes());
            if length > M::MAX_BYTES { Err(Fault::TooLarge(M::MAX_BYTES)) } else { Ok(()) }
        })
        .inspect_err(|_| out.truncate(start))
}

/// Bytes that were read and are not yet understood. It grows with what arrives, not with what a header claims.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
    noise: usize,
}

impl Inbox {
    /// A buffer with spare capacity to read into.
    pub fn room(&mut self) -> &mut Vec<u8> {
        if self.taken > 0 {
            self.bytes.drain(..std::mem::take(&mut self.taken));
            self.bytes.shrink_to(IDLE_BYTES);
        }
        self.bytes.reserve(READ_BYTES);
        &mut self.bytes
    }

    /// Gives back all memory that holds nothing unread.
    pub fn shrink(&mut self) {
        (self.bytes, self.taken) = (self.unread().to_vec(), 0);
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    /// The next signal that has arrived. The lines before it go to `noise`.
    pub fn signal(&mut self, noise: &mut LastWords) -> Result<Option<Signal>, Fault> {
        while let Some(end) = self.unread().iter().position(|&byte| byte == b'\n') {
            let line = &self.bytes[self.taken..][..=end];
            self.taken += line.len();
            self.noise += line.len();
            match Signal::parse(&String::from_utf8_lossy(line)) {
                Some(signal) if self.noise <= MAX_NOISE_BYTES => return Ok(Some(signal)),
                _ => noise.push(line),
            }
        }
        if self.noise + self.unread().len() > MAX_NOISE_BYTES { Err(Fault::TooMuchNoise) } else { Ok(None) }
    }

    /// Whether a whole frame has arrived.
    pub fn holds<'a, M: Message<'a>>(&self) -> Result<bool, Fault> {
        match self.split_header() {
            Some((length, _)) if length > M::MAX_BYTES => Err(Fault::TooLarge(M::MAX_BYTES)),
            Some((length, rest)) => Ok(rest.len() >= length),
            None => Ok(false),
        }
    }

    /// Decodes the frame that [`Inbox::holds`] has found.
    pub fn take<'a, M: Message<'a>>(&'a mut self) -> Result<M, Fault> {
        let (length, _) = self.split_header().ok_or(Fault::Malformed)?;
        let start = self.taken + HEADER_BYTES;
        let body = self.bytes[start..].get(..length).ok_or(Fault::Malformed)?;
        self.taken = start + length;
        bounded::<M, _>(|| bounds::decode(body, M::MAX_VALUES))
    }

    fn split_header(&self) -> Option<(usize, &[u8])> {
        let (header, rest) = self.unread().split_first_chunk()?;
        Some((u32::from_le_bytes(*header) as usize, rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Reply;
    use crate::{Data, Outcome, fields};

    fn outcome(data: Data) -> Reply<'static> {
        Reply::Outcome(Outcome { fields: fields! { "v" => data }, ..Outcome::default() })
    }

    fn nested(depth: usize) -> Data {
        (1..depth).fold(Data::Null, |inner, _| Data::List(vec![inner]))
    }

    fn framed(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_le_bytes(), body].concat()
    }

    fn fault_in(bytes: &[u8]) -> Option<Fault> {
        let mut inbox = Inbox::default();
        inbox.room().extend(bytes);
        inbox.holds::<Reply>().and_then(|_| inbox.take::<Reply>().map(drop)).err()
    }

    #[test]
    fn messages_survive_any_split() {
        let replies = [outcome(nested(MAX_DEPTH)), Reply::Output(b"a\n\0b"), Reply::Beat, Reply::Done];
        let mut wire = Vec::new();
        replies.iter().for_each(|reply| encode(reply, &mut wire).unwrap());
        for size in [1, 2, 3, 5, 64, wire.len()] {
            let (mut inbox, mut expected) = (Inbox::default(), replies.iter());
            for piece in wire.chunks(size) {
                inbox.room().extend(piece);
                while inbox.holds::<Reply>().unwrap() {
                    assert_eq!(Some(&inbox.take::<Reply>().unwrap()), expected.next());
                }
            }
            assert_eq!(expected.next(), None);
        }
    }

    #[test]
    fn what_could_not_be_read_is_not_written() {
        let mut wire = vec![1, 2];
        assert_eq!(encode(&outcome(nested(MAX_DEPTH + 1)), &mut wire), Err(Fault::TooDeep));
        let large = vec![0; Reply::MAX_BYTES];
        assert_eq!(encode(&Reply::Fetched(&large), &mut wire), Err(Fault::TooLarge(Reply::MAX_BYTES)));
        assert_eq!(wire, [1, 2]);
    }

    #[test]
    fn bad_frames_are_refused() {
        // An outcome up to its one value, which is a list when it starts with 5.
        let start = [0, 0, 0, 1, 1, b'v'];
        let deep = [&start[..], &[5, 1].repeat(1_000_000)].concat();
        let wide = [&start[..], &[5, 0x80, 0x80, 0x80, 0x02], &vec![0; 1 << 22]].concat();
        let cases = [
            (vec![0xff; 4], Fault::TooLarge(Reply::MAX_BYTES)),
            (framed(&[]), Fault::Malformed),
            (framed(&[99]), Fault::Malformed),
            (framed(&[5, 0]), Fault::Malformed),
            (framed(&[&start[..], &[5, 0xff, 0xff, 0xff, 0xff, 0x7f]].concat()), Fault::Malformed),
            (framed(&deep), Fault::TooDeep),
            (framed(&wide), Fault::TooManyValues(Reply::MAX_VALUES)),
        ];
        for (bytes, expected) in cases {
            assert_eq!(fault_in(&bytes), Some(expected));
        }
    }

    #[test]
    fn lists_of_empty_things_count_as_values() {
        let body = postcard::to_stdvec(&vec![""; 1000]).unwrap();
        let read = |values| bounds::within(values, || bounds::decode::<Vec<String>>(&body, values).is_ok());
        assert_eq!([read(1000), read(100)], [Ok(true), Err(Excess::Values)]);
    }

    #[test]
    fn noise_is_skipped_up_to_a_limit() {
        let (mut inbox, mut noise) = (Inbox::default(), LastWords::default());
        inbox.room().extend(b"Welcome\n\xff\xfeaplomb-bootstrap:sta");
        assert_eq!(inbox.signal(&mut noise), Ok(None));
        inbox.room().extend(b"rting\nrest");
        assert_eq!(inbox.signal(&mut noise), Ok(Some(Signal::Starting)));
        assert_eq!((noise.quote().as_str(), inbox.unread()), ("Welcome", &b"rest"[..]));
        inbox.room().extend(vec![b'x'; MAX_NOISE_BYTES]);
        assert_eq!(inbox.signal(&mut noise), Err(Fault::TooMuchNoise));
    }

    #[test]
    fn fuzz_replies() {
        let resource: crate::Resource = "/etc/motd".parse().unwrap();
        let answer = crate::ledger::Answer::Opened(Box::default());
        let full = Outcome {
            fields: fields! { "a" => vec![Data::from(1), "é".into(), fields! { "b" => true }.into()] },
            differences: vec![resource.differs("mode", Some("0644"), Some("0600"))],
            claims: vec![crate::Claim { resource, wants: [("a".into(), "b".into())].into(), differs: true }],
            answer: Some(answer.into()),
            ..Outcome::default()
        };
        let span = crate::message::Span { digest: crate::Digest::of(b""), offset: 1, length: 2 };
        let replies =
            [Reply::Outcome(full), outcome(nested(9)), Reply::Want(vec![span]), Reply::Output(b"text")];
        let samples = replies.map(|reply| postcard::to_stdvec(&reply).unwrap());
        aplomb_fuzz::Fuzzer::new(10_000, samples).tokens("\x01 \x02 \x03 \x05 \x06 \x05\x01").bytes(|body| {
            let (mut inbox, mut again, mut wire) = (Inbox::default(), Inbox::default(), Vec::new());
            inbox.room().extend(framed(body));
            let Ok(reply) = inbox.take::<Reply>() else { return false };
            encode(&reply, again.room()).unwrap();
            let written = again.unread().to_vec();
            encode(&again.take::<Reply>().unwrap(), &mut wire).unwrap();
            assert_eq!(wire, written);
            true
        });
    }
}
