//! Passes one segment to a child worker, and its replies to the controller.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use aplomb_protocol::frame::encode;
use aplomb_protocol::message::{Batch, Order, Reply};
use aplomb_protocol::tally::Tally;

use super::aside;
use super::child::Child;
use crate::batch::{Answered, Segment};
use crate::link::{Link, read_into};

/// How soon the child hears that the controller is gone.
const TICK: Duration = Duration::from_millis(100);

pub fn relay(link: &Link, child: &mut Child, segment: &Segment, answered: &mut Answered) -> io::Result<()> {
    let batch = Batch {
        run: segment.run().into(),
        ahead: segment.ahead().into(),
        silence_limit: segment.silence_limit,
    };
    let mut bytes = Vec::new();
    aside(link, |host| child.peer.tell(host, |fact| Ok(encode(&Order::Pretended(fact), &mut bytes)?)))?;
    encode(&Order::Batch(batch), &mut bytes)?;
    child.socket.write_all(&{ bytes })?;
    std::thread::scope(|scope| {
        // Hanging up frees a thread that is passing content on.
        follow(scope, link, child, segment, answered)
            .inspect_err(|_| drop(child.socket.shutdown(Shutdown::Both)))
    })
}

/// The child's user may be less trusted than this one, so it gets only its own requests' content.
fn follow<'scope>(
    scope: &'scope Scope<'scope, '_>,
    link: &'scope Link,
    child: &mut Child,
    segment: &Segment,
    answered: &mut Answered,
) -> io::Result<()> {
    let mut tally = Tally::new(segment.run(), segment.ahead());
    let mut passing: Option<ScopedJoinHandle<()>> = None;
    loop {
        await_frame(link, child)?;
        let reply = child.inbox.take()?;
        if let Reply::Pretended(fact) = reply {
            aside(link, |host| child.peer.hear(fact, host))?;
            continue;
        }
        tally.admit(&reply)?;
        answered.count = tally.answered();
        answered.wrote |= matches!(&reply, Reply::Outcome(outcome) if outcome.wrote);
        match reply {
            Reply::Done => return Ok(()),
            Reply::Want(spans) => {
                passing.take().map(ScopedJoinHandle::join);
                link.input().want(link, spans)?;
                let socket = child.socket.try_clone()?;
                passing = Some(
                    std::thread::Builder::new().spawn_scoped(scope, move || pass_content(link, socket))?,
                );
            }
            _ => link.send(&reply),
        }
    }
}

fn await_frame(link: &Link, child: &mut Child) -> io::Result<()> {
    while !child.inbox.holds::<Reply>()? {
        link.flush();
        if link.is_gone() {
            // It finishes its write first, and goes on saying so.
            child.socket.shutdown(Shutdown::Write)?;
        }
        if child.is_readable_within(TICK)? {
            if !read_into(&mut child.inbox, &child.socket)? {
                return Err(io::Error::other("it exited"));
            }
            link.note_progress();
        }
    }
    Ok(())
}

/// Runs beside the thread that reads the child's replies, so that neither direction can block the other.
/// That thread sees for itself when either end is gone.
fn pass_content(link: &Link, mut socket: UnixStream) {
    let (mut input, mut bytes) = (link.input(), Vec::new());
    while let Ok(Some(order)) = input.content(link) {
        bytes.clear();
        if encode(&order, &mut bytes).is_err() || socket.write_all(&bytes).is_err() {
            return;
        }
    }
}
