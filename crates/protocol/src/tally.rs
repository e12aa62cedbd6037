//! Checks a worker's replies against the batch that it was given.

use std::collections::HashMap;

use crate::frame::Fault;
use crate::message::{Reply, Span};
use crate::{Blob, Digest, Payload, Request, TreeItem};

/// Above what a worker lets a command print on both streams.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

pub struct Tally<'a> {
    run: &'a [Request],
    ahead: usize,
    answered: usize,
    /// Of the request that is running.
    output_bytes: usize,
    /// The sizes of the blobs that may be asked for. A converged run never builds it.
    offered: Option<HashMap<Digest, u64>>,
}

impl<'a> Tally<'a> {
    pub fn new(run: &'a [Request], ahead: &[Request]) -> Tally<'a> {
        Tally { run, ahead: ahead.len(), answered: 0, output_bytes: 0, offered: None }
    }

    /// How many outcomes were admitted, which is the index of the request that the next reply is about.
    pub fn answered(&self) -> usize {
        self.answered
    }

    pub fn admit(&mut self, reply: &Reply) -> Result<(), Fault> {
        let running = self.answered < self.run.len();
        let breach = match reply {
            Reply::Outcome(_) if self.answered == self.run.len() + self.ahead => {
                "more outcomes than requests"
            }
            Reply::Outcome(_) => {
                (self.answered, self.output_bytes) = (self.answered + 1, 0);
                return Ok(());
            }
            Reply::Pretended(_) | Reply::Consult(_) => "a message that only workers exchange",
            Reply::Done if running => "fewer outcomes than requests",
            Reply::Output(_) | Reply::Fetched(_) | Reply::Want(_) if !running => {
                "a reply to no running request"
            }
            Reply::Output(_) if !self.run[self.answered].live_output => "output that was not asked for",
            Reply::Output(text) if self.output_bytes + text.len() > MAX_OUTPUT_BYTES => {
                "more output than a command may print"
            }
            Reply::Output(text) => {
                self.output_bytes += text.len();
                return Ok(());
            }
            Reply::Fetched(_) if self.run[self.answered].module != "fetch" => "a file that was not asked for",
            Reply::Want(spans) if !self.offers(spans) => "a request for content that it was not offered",
            _ => return Ok(()),
        };
        Err(Fault::Unexpected(breach))
    }

    fn offers(&mut self, spans: &[Span]) -> bool {
        let offered = self.offered.get_or_insert_with(|| {
            let files = self.run.iter().flat_map(|request| files(&request.payload));
            files.map(|(_, blob)| (blob.digest, blob.size)).collect()
        });
        spans.iter().all(|span| {
            let size = offered.get(&span.digest);
            size.zip(span.offset.checked_add(span.length)).is_some_and(|(&size, end)| end <= size)
        })
    }
}

/// A payload's blobs in order, each with its path under a `dest` that is a folder.
pub fn files(payload: &Payload) -> impl Iterator<Item = (Option<&str>, &Blob)> {
    let (single, tree) = match payload {
        Payload::None => (None, &[][..]),
        Payload::File(file) => (Some((file.name.as_deref(), &file.blob)), &[][..]),
        Payload::Tree(entries) => (None, &entries[..]),
    };
    single.into_iter().chain(tree.iter().filter_map(|entry| match &entry.item {
        TreeItem::File { blob, .. } => Some((Some(entry.path.as_str()), blob)),
        _ => None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Outcome, SourceFile};

    fn copy(content: &str) -> Request {
        let blob = Blob { digest: Digest::of(content.as_bytes()), sha1: [0; 20], size: content.len() as u64 };
        Request {
            payload: Payload::File(SourceFile { name: None, blob, mode: None }),
            live_output: true,
            ..Request::default()
        }
    }

    fn want(content: &str, offset: u64, length: u64) -> Reply<'static> {
        Reply::Want(vec![Span { digest: Digest::of(content.as_bytes()), offset, length }])
    }

    #[test]
    fn only_replies_that_fit_the_batch_are_admitted() {
        let outcome = || Reply::Outcome(Outcome::default());
        let mebibyte = vec![0; 1 << 20];
        let cases = [
            (vec![Reply::Beat, want("run", 1, 2), Reply::Output(b"x"), outcome(), Reply::Done], true),
            (vec![outcome(), outcome(), Reply::Beat, Reply::Done], true),
            (vec![outcome(), outcome(), outcome()], false),
            (vec![Reply::Done], false),
            (vec![Reply::Fetched(b"x")], false),
            ((0..256).map(|_| Reply::Output(&mebibyte)).collect(), true),
            ((0..257).map(|_| Reply::Output(&mebibyte)).collect(), false),
            (vec![outcome(), Reply::Fetched(b"x")], false),
            (vec![outcome(), want("run", 0, 3)], false),
            (vec![want("ahead", 0, 5)], false),
            (vec![want("another host's", 0, 1)], false),
            (vec![want("run", 1, 3)], false),
            (vec![want("run", u64::MAX, 2)], false),
        ];
        let (run, ahead) = ([copy("run")], [copy("ahead")]);
        for (replies, admitted) in cases {
            let mut tally = Tally::new(&run, &ahead);
            assert_eq!(
                replies.iter().all(|reply| tally.admit(reply).is_ok()),
                admitted,
                "{:?}",
                replies.last().map(std::mem::discriminant)
            );
        }
    }
}
