//! The connection to the controller, or to the worker that relays for it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use aplomb_modules::Pretence;
use aplomb_protocol::Outcome;
use aplomb_protocol::bootstrap::ready_line;
use aplomb_protocol::consult::{Consultation, Ruling};
use aplomb_protocol::frame::{Fault, Inbox, encode};
use aplomb_protocol::message::{Batch, Order, Reply, Span};
use aplomb_pytext::lock;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::keeper::Keeper;

const FLUSH_BYTES: usize = 64 << 10;
const BEAT_EVERY: Duration = Duration::from_secs(1);
/// Once the controller is gone, how long a request that shows no progress is still waited for.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

pub struct Link {
    input: Mutex<Input>,
    output: Mutex<Output>,
    gone: AtomicBool,
    busy: AtomicBool,
    progress: AtomicU64,
    /// It lasts as long as the connection.
    pub pretence: Pretence,
    pub keeper: Keeper,
    /// The other end is a worker.
    pub has_parent: bool,
}

/// Blocks until something arrives. False at the end of the stream.
pub fn read_into(inbox: &mut Inbox, source: impl AsFd) -> io::Result<bool> {
    Ok(retry_on_intr(|| rustix::io::read(&source, rustix::buffer::spare_capacity(inbox.room())))? > 0)
}

impl Link {
    /// Moves the protocol to descriptors that no child inherits, and says that the worker is ready.
    pub fn take_standard_streams(has_parent: bool) -> io::Result<&'static Link> {
        let source = io::stdin().as_fd().try_clone_to_owned()?;
        let sink = io::stdout().as_fd().try_clone_to_owned()?.into();
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;

        let watched = source.try_clone()?;
        let pending = ready_line().into_bytes();
        let link: &Link = Box::leak(Box::new(Link {
            input: Mutex::new(Input { source, inbox: Inbox::default(), spans_due: 0 }),
            output: Mutex::new(Output { sink, pending, last_sent: Instant::now(), beat_every: BEAT_EVERY }),
            gone: false.into(),
            busy: false.into(),
            progress: 0.into(),
            pretence: Pretence::default(),
            keeper: Keeper::default(),
            has_parent,
        }));
        let (signals, alarm) = UnixStream::pair()?;
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, alarm.try_clone()?)?;
        }
        std::thread::Builder::new().spawn(move || link.exit_when_gone(&watched, &signals))?;
        link.flush();
        Ok(link)
    }

    /// Ends the process whatever the other threads are stuck in, but not while a request is still moving.
    fn exit_when_gone(&self, input: &OwnedFd, signals: &UnixStream) {
        let mut events = [PollFd::new(input, PollFlags::RDHUP), PollFd::new(signals, PollFlags::IN)];
        if retry_on_intr(|| poll(&mut events, None)).is_err() {
            return;
        }
        self.gone.store(true, SeqCst);
        let mut pulse = Pulse::new(self);
        while self.busy.load(SeqCst) && pulse.still_for() < LAST_PATIENCE {
            std::thread::sleep(Duration::from_millis(20));
            pulse.has_moved();
        }
        std::process::exit(0);
    }

    pub fn is_gone(&self) -> bool {
        self.gone.load(SeqCst)
    }

    pub fn note_progress(&self) {
        self.progress.fetch_add(1, SeqCst);
    }

    /// `hear` gets what the parent has pretended since the last one.
    pub fn next_batch(
        &self,
        mut hear: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Option<Batch<'static>>> {
        let mut input = self.input();
        let batch = loop {
            match input.next(self)? {
                Some(Order::Pretended(fact)) => hear(fact)?,
                Some(Order::Batch(Batch { run, ahead, silence_limit })) => {
                    break Batch {
                        run: run.into_owned().into(),
                        ahead: ahead.into_owned().into(),
                        silence_limit,
                    };
                }
                Some(_) => return Err(Fault::Unexpected("content that was not wanted").into()),
                None => return Ok(None),
            }
        };
        lock(&self.output).beat_every = BEAT_EVERY.min(batch.silence_limit / 4);
        self.busy.store(true, SeqCst);
        Ok(Some(batch).filter(|_| !self.is_gone()))
    }

    pub fn finish_batch(&self) -> io::Result<()> {
        if !self.is_gone() {
            self.input().discard_due(self)?;
            self.send(&Reply::Done);
        }
        self.flush();
        self.busy.store(false, SeqCst);
        Ok(())
    }

    pub fn input(&self) -> MutexGuard<'_, Input> {
        lock(&self.input)
    }

    /// Buffers a reply. An outcome that is beyond the protocol's limits becomes a failure.
    pub fn send(&self, reply: &Reply) {
        let mut output = lock(&self.output);
        if let (Err(fault), Reply::Outcome(outcome)) = (encode(reply, &mut output.pending), reply) {
            drop(output);
            let failure =
                Outcome::failed(format!("The task ran, but its result cannot be sent: it makes {fault}."));
            return self.send(&Reply::Outcome(Outcome { wrote: outcome.wrote, ..failure }));
        }
        if output.pending.len() >= FLUSH_BYTES {
            self.write(&mut output);
        }
    }

    fn send_consultation(&self, consultation: Consultation) -> io::Result<()> {
        let mut output = lock(&self.output);
        encode(&Reply::Consult(consultation), &mut output.pending)?;
        self.write(&mut output);
        Ok(())
    }

    pub fn flush(&self) {
        self.write(&mut lock(&self.output));
    }

    /// Tells the controller that the worker lives, unless something else has just done so.
    pub fn beat(&self) {
        let output = lock(&self.output);
        if output.last_sent.elapsed() >= output.beat_every {
            drop(output);
            self.send(&Reply::Beat);
            self.flush();
        }
    }

    /// A failure is not passed on, so that the write to a file that is under way still finishes.
    fn write(&self, output: &mut Output) {
        if output.pending.is_empty() {
            return;
        }
        if output.sink.write_all(&output.pending).is_err() {
            self.gone.store(true, SeqCst);
        }
        output.pending.clear();
        output.pending.shrink_to(4 * FLUSH_BYTES);
        output.last_sent = Instant::now();
    }
}

struct Output {
    sink: File,
    pending: Vec<u8>,
    last_sent: Instant,
    beat_every: Duration,
}

pub struct Input {
    source: OwnedFd,
    inbox: Inbox,
    /// Spans that were asked for and have not ended.
    spans_due: usize,
}

impl Input {
    pub fn want(&mut self, link: &Link, spans: Vec<Span>) -> io::Result<()> {
        self.discard_due(link)?;
        self.spans_due = spans.len();
        link.send(&Reply::Want(spans));
        link.flush();
        Ok(())
    }

    /// Has the parent ask the ledger.
    pub fn consult(&mut self, link: &Link, consultation: Consultation) -> io::Result<Ruling> {
        self.discard_due(link)?;
        link.send_consultation(consultation)?;
        match self.next(link)? {
            Some(Order::Ruling(ruling)) => Ok(ruling),
            _ => Err(io::Error::other("the controller is gone")),
        }
    }

    /// The next chunk or end of a span, or `None` once all that was wanted has come.
    pub fn content(&mut self, link: &Link) -> io::Result<Option<Order<'_>>> {
        if self.spans_due == 0 {
            return Ok(None);
        }
        if !self.await_frame(link)? {
            return Err(io::Error::other("the controller is gone"));
        }
        link.note_progress();
        let order = self.inbox.take()?;
        match order {
            Order::Batch(_) | Order::Pretended(_) | Order::Ruling(_) => {
                return Err(Fault::Unexpected("a batch in place of content").into());
            }
            Order::SpanEnd(_) => self.spans_due -= 1,
            Order::Chunk(_) => {}
        }
        Ok(Some(order))
    }

    /// Skips the content that a request which failed has left unread.
    fn discard_due(&mut self, link: &Link) -> io::Result<()> {
        while self.content(link)?.is_some() {}
        Ok(())
    }

    fn next(&mut self, link: &Link) -> io::Result<Option<Order<'_>>> {
        Ok(if self.await_frame(link)? { Some(self.inbox.take()?) } else { None })
    }

    fn await_frame(&mut self, link: &Link) -> io::Result<bool> {
        while !self.inbox.holds::<Order>()? {
            if !self.inbox.unread().is_empty() {
                // On a slow link, what the controller has written takes long to arrive.
                link.beat();
            }
            if !read_into(&mut self.inbox, &self.source)? {
                link.gone.store(true, SeqCst);
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Follows [`Link::note_progress`].
pub struct Pulse<'a> {
    link: &'a Link,
    count: u64,
    moved: Instant,
}

impl Pulse<'_> {
    pub fn new(link: &Link) -> Pulse<'_> {
        Pulse { link, count: link.progress.load(SeqCst), moved: Instant::now() }
    }

    /// Since the last call.
    pub fn has_moved(&mut self) -> bool {
        let before = std::mem::replace(&mut self.count, self.link.progress.load(SeqCst));
        if before != self.count {
            self.moved = Instant::now();
        }
        before != self.count
    }

    pub fn still_for(&self) -> Duration {
        self.moved.elapsed()
    }
}
