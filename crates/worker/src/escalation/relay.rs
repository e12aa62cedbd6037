//! Passes one segment to a child worker, and its replies to the controller.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use aplomb_protocol::consult::{Consultation, Ruling};
use aplomb_protocol::frame::{Fault, encode};
use aplomb_protocol::ledger::{Refusal, Ticket};
use aplomb_protocol::message::{Batch, Order, Reply};
use aplomb_protocol::tally::Tally;
use aplomb_protocol::{Outcome, Request};

use super::aside;
use super::child::Child;
use crate::batch::{Answered, Segment};
use crate::link::{Link, read_into};

/// How soon the child hears that the controller is gone.
const TICK: Duration = Duration::from_millis(100);
/// For leave, before and after a module's preparation, and the same for its plan.
const MAX_CONSULTATIONS: usize = 6;
/// Only paces the keeper's signs of life.
const KEEPER_SILENCE: Duration = Duration::from_secs(4);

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
    let mut errand = Errand::default();
    loop {
        await_frame(link, child, true)?;
        let mut reply = child.inbox.take()?;
        if let Reply::Pretended(fact) = reply {
            aside(link, |host| child.peer.hear(fact, host))?;
            continue;
        }
        if let Reply::Consult(consultation) = reply {
            passing.take().map(ScopedJoinHandle::join);
            let ruling =
                errand.consult(link, child.writer, segment.run().get(tally.answered()), consultation)?;
            let mut bytes = Vec::new();
            encode(&Order::Ruling(ruling), &mut bytes)?;
            child.socket.write_all(&bytes)?;
            continue;
        }
        if let Reply::Outcome(outcome) = &mut reply {
            outcome.refusal = std::mem::take(&mut errand).refusal.or(outcome.refusal.take());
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

/// The child's dealings with the ledger during one request.
#[derive(Default)]
struct Errand {
    consultations: usize,
    /// It may quote files that the child cannot read, so only the controller gets it whole.
    refusal: Option<Box<Refusal>>,
}

impl Errand {
    /// The ticket is the request's, whatever the child says.
    fn consult(
        &mut self,
        link: &Link,
        writer: Option<u32>,
        request: Option<&Request>,
        consultation: Consultation,
    ) -> io::Result<Ruling> {
        self.consultations += 1;
        let request = request.filter(|request| !request.check && self.consultations <= MAX_CONSULTATIONS);
        let (none, is_asking) = (Ticket::default(), matches!(consultation, Consultation::Ask(_)));
        let ticket = request.and_then(|request| request.ticket.as_deref().or(is_asking.then_some(&none)));
        let ticket = ticket.ok_or(Fault::Unexpected("a write that it was not asked for"))?;
        let is_before = !matches!(consultation, Consultation::After { .. });
        let ruling = aside(link, |host| link.consult_for(writer, ticket, consultation, host));
        Ok(ruling.map_err(|refusal| {
            let sentence = refusal.to_string();
            self.refusal = is_before.then_some(refusal);
            sentence.into()
        }))
    }
}

/// Has the child that keeps the ledger answer one call. The controller hears only that work goes on.
pub fn ask(link: &Link, child: &mut Child, request: Request) -> io::Result<Outcome> {
    let batch = Batch { run: vec![request].into(), ahead: Vec::new().into(), silence_limit: KEEPER_SILENCE };
    let mut bytes = Vec::new();
    encode(&Order::Batch(batch), &mut bytes)?;
    child.socket.write_all(&bytes)?;
    let mut answer = None;
    loop {
        await_frame(link, child, false)?;
        match child.inbox.take()? {
            Reply::Outcome(outcome) => answer = Some(outcome),
            Reply::Pretended(fact) => aside(link, |host| child.peer.hear(fact, host))?,
            Reply::Beat => link.beat(),
            Reply::Done => return answer.ok_or_else(|| Fault::Unexpected("no answer to a call").into()),
            _ => return Err(Fault::Unexpected("a reply that is no answer to a call").into()),
        }
    }
}

/// The ledger's worker is not told that the controller is gone, so that it can still record the last write.
fn await_frame(link: &Link, child: &mut Child, tells_if_gone: bool) -> io::Result<()> {
    while !child.inbox.holds::<Reply>()? {
        link.flush();
        if tells_if_gone && link.is_gone() {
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
