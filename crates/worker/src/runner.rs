//! Runs modules on a thread of their own, while the main thread keeps time. A thread that is stuck in a system
//! call cannot be ended, so it is dismissed: another takes over, and it unwinds at its next sign of life.

use std::cell::Cell;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use aplomb_modules::{Controller, Failure, Host, MODULES};
use aplomb_protocol::message::{CHUNK_BYTES, Order, Reply, Span};
use aplomb_protocol::{Blob, Outcome, Request};
use aplomb_pytext::lock;

use crate::batch::{Answered, Segment};
use crate::link::{Link, Pulse};
use crate::supply::{Piece, Source, Supply};

/// The longest that a reply waits in the buffer.
const TICK: Duration = Duration::from_millis(25);
/// After a task's timeout, a module gets this long to end its command's process group and say so itself.
pub const TIMEOUT_GRACE: Duration = Duration::from_secs(3);
/// How long work that nobody waits for, such as observing ahead, may stand still before it is dropped.
const SPECULATION_PATIENCE: Duration = Duration::from_secs(5);
pub const STACK_BYTES: usize = 16 << 20;

/// One thread's turn at a segment.
struct Shift {
    link: &'static Link,
    segment: Arc<Segment>,
    state: Mutex<State>,
    /// Set only with `state` locked, so that whoever holds that lock and sees it unset may send.
    dismissed: AtomicBool,
}

#[derive(Clone, Copy)]
struct State {
    answered: Answered,
    foreseeing: bool,
    deadline: Option<Instant>,
}

pub fn run(link: &'static Link, segment: Segment) -> io::Result<Answered> {
    let segment = Arc::new(segment);
    let mut state = State { answered: Answered::default(), foreseeing: true, deadline: None };
    loop {
        let shift =
            Arc::new(Shift { link, segment: segment.clone(), state: state.into(), dismissed: false.into() });
        let (working, finished) = mpsc::channel::<()>();
        let own = shift.clone();
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            own.work();
            drop(working);
        })?;
        let goes_on = shift.supervise(&finished);
        state = State { foreseeing: false, deadline: None, ..*lock(&shift.state) };
        if !goes_on {
            return Ok(state.answered);
        }
    }
}

impl Shift {
    /// True if the thread was dismissed and another is to go on.
    fn supervise(&self, finished: &Receiver<()>) -> bool {
        let mut pulse = Pulse::new(self.link);
        let patience = SPECULATION_PATIENCE.min(self.segment.silence_limit / 2);
        while finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let mut state = lock(&self.state);
            let has_moved = pulse.has_moved();
            let is_running = !state.foreseeing && state.answered.count < self.segment.run_count;
            let is_late = state.deadline.is_some_and(|deadline| deadline.elapsed() >= TIMEOUT_GRACE);
            if is_late || !is_running && pulse.still_for() >= patience {
                self.dismissed.store(true, SeqCst);
                if is_running {
                    let outcome = timed_out(&self.segment.requests[state.answered.count]);
                    self.report(&mut state, outcome);
                }
                self.link.beat();
                return is_running || state.foreseeing;
            }
            self.link.flush();
            // A task with a timeout ends by that, however long the controller would wait.
            if has_moved || state.deadline.is_some() {
                self.link.beat();
            }
        }
        false
    }

    fn report(&self, state: &mut State, outcome: Outcome) {
        let wrote = outcome.wrote;
        state.answered = Answered { count: state.answered.count + 1, wrote: state.answered.wrote || wrote };
        state.deadline = None;
        self.link.send(&Reply::Outcome(outcome));
        self.link.note_progress();
        if wrote {
            // The next request may be the one that cuts the link.
            self.link.flush();
        }
    }

    fn work(&self) {
        let (running, spoiled) = (Cell::new(None), Cell::new(false));
        let mut desk = Desk { shift: self, running: &running, spoiled: &spoiled, supply: Supply::default() };
        let mut host = Host::in_session(&mut desk, self.link.pretence.clone());
        host.warden = Some(self.link);
        let State { answered, foreseeing, .. } = *self.state();
        if foreseeing
            && catch_unwind(AssertUnwindSafe(|| foresee(&self.segment.requests, &mut host))).is_err()
        {
            host.forget();
        }
        self.state().foreseeing = false;
        for (index, request) in self.segment.requests.iter().enumerate().skip(answered.count) {
            if self.link.is_gone() {
                return;
            }
            let limit = request.timeout.filter(|&seconds| seconds > 0);
            self.state().deadline = limit.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
            running.set((index < self.segment.run_count).then_some(index));
            spoiled.set(false);
            let outcome = match running.get() {
                Some(_) => Some(execute(request, self.link, &mut host)),
                None => observe(request, &mut host).filter(|_| !spoiled.get()),
            };
            let Some(outcome) = outcome else { return };
            if request.secret {
                self.link.keeper.note_secrets(&outcome);
            }
            self.report(&mut self.state(), outcome);
        }
    }

    /// For the modules' thread.
    fn state(&self) -> MutexGuard<'_, State> {
        let state = lock(&self.state);
        self.leave_if_dismissed();
        state
    }

    /// Unwinding removes temporary files and ends commands.
    fn leave_if_dismissed(&self) {
        if self.dismissed.load(SeqCst) && !std::thread::panicking() {
            resume_unwind(Box::new(()));
        }
    }
}

/// Leaves out requests with a timeout, which could not bound this work.
fn foresee(requests: &[Request], host: &mut Host) {
    for entry in MODULES {
        let is_call = |request: &&Request| request.module == entry.name && request.timeout.unwrap_or(0) == 0;
        let calls: Vec<_> = requests.iter().filter(is_call).map(|request| &request.args).collect();
        if !calls.is_empty() {
            (entry.foresee)(&calls, host);
        }
    }
}

fn execute(request: &Request, link: &Link, host: &mut Host) -> Outcome {
    if let Some(call) = &request.call {
        return survive(request, || link.keeper.call(call, request, host)).unwrap_or_else(|crash| *crash);
    }
    if !request.probes.is_empty() {
        let observations = aplomb_modules::guards::observe(&request.probes, host.controller);
        return Outcome { observations, ..Outcome::default() };
    }
    match &request.job {
        Some(job) => aplomb_modules::jobs::start(request, job, host),
        None => run_module(request, host),
    }
}

pub fn run_module(request: &Request, host: &mut Host) -> Outcome {
    let Some(entry) = aplomb_modules::find(&request.module) else {
        return Outcome::failed(format!("The worker has no module named {}.", request.module));
    };
    if let Some(unit) = unit_to_revive(request) {
        host.reset_failed(unit);
    }
    survive(request, || entry.execute(request, host)).unwrap_or_else(|crash| {
        host.forget();
        *crash
    })
}

/// To reset one that is not then started would only hide its failure.
fn unit_to_revive(request: &Request) -> Option<&str> {
    let text = |name| request.args.get(name)?.as_str();
    let starts = request.follows_undo
        && !request.check
        && matches!(&*request.module, "service" | "systemd")
        && matches!(text("state"), Some("started" | "restarted" | "reloaded"));
    ["name", "service", "unit"].into_iter().filter(|_| starts).find_map(text)
}

fn observe(request: &Request, host: &mut Host) -> Option<Outcome> {
    let entry = aplomb_modules::find(&request.module)?;
    let mut outcome = catch_unwind(AssertUnwindSafe(|| entry.observe(request, host))).ok()??;
    // The controller holds thousands of these at once.
    outcome.fields.retain(|name, _| request.detailed || name == "ansible_facts");
    Some(outcome)
}

/// Turns a panic into a failure.
fn survive(request: &Request, module: impl FnOnce() -> Outcome) -> Result<Outcome, Box<Outcome>> {
    catch_unwind(AssertUnwindSafe(module)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let text = text.unwrap_or("no message");
        let part =
            if request.call.is_some() { "ledger".to_owned() } else { format!("{} module", request.module) };
        let message = format!("The {part} crashed, which is a fault in Aplomb: {text}");
        Box::new(Outcome { wrote: !request.check, ..Outcome::failed(message) })
    })
}

fn timed_out(request: &Request) -> Outcome {
    let failure = Failure::timed_out(request.timeout.unwrap_or_default());
    let mut outcome = Outcome { wrote: !request.check, ..Outcome::failed(failure.message) };
    outcome.fields.extend(*failure.fields);
    outcome
}

/// The controller, as modules see it.
struct Desk<'a> {
    shift: &'a Shift,
    /// The index of the current request, unless it is only observed.
    running: &'a Cell<Option<usize>>,
    /// An observed request needed content to move, so its outcome is not what running it would give.
    spoiled: &'a Cell<bool>,
    supply: Supply,
}

impl Desk<'_> {
    fn running(&self) -> io::Result<usize> {
        self.running.get().ok_or_else(|| {
            self.spoiled.set(true);
            io::Error::other("no content moves for a request that is only observed")
        })
    }

    fn send_in_chunks<'b>(&self, bytes: &'b [u8], reply: fn(&'b [u8]) -> Reply<'b>) {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            let _not_dismissed = self.shift.state();
            self.shift.link.send(&reply(chunk));
        }
    }
}

impl Controller for Desk<'_> {
    fn receive(&mut self, blob: &Blob, sink: &mut dyn Write) -> io::Result<()> {
        let index = self.running()?;
        self.supply.receive(blob, self.shift.segment.run(), index, &mut self.shift, sink)
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.running()?;
        self.send_in_chunks(bytes, Reply::Fetched);
        if self.is_gone() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    fn show_output(&mut self, text: &[u8]) {
        if self.running.get().is_some() {
            self.send_in_chunks(text, Reply::Output);
        }
    }

    fn keep_alive(&mut self) {
        self.shift.keep_alive();
    }

    fn is_gone(&self) -> bool {
        self.shift.link.is_gone()
    }
}

impl Source for &Shift {
    fn want(&mut self, spans: Vec<Span>) -> io::Result<()> {
        let _not_dismissed = self.state();
        self.link.input().want(self.link, spans)
    }

    fn piece(&mut self, into: &mut Vec<u8>) -> io::Result<Piece> {
        let mut input = self.link.input();
        self.leave_if_dismissed();
        match input.content(self.link)? {
            Some(Order::Chunk(bytes)) => {
                into.extend_from_slice(bytes);
                Ok(Piece::Chunk)
            }
            Some(Order::SpanEnd(result)) => Ok(Piece::End(result)),
            _ => Err(io::Error::other("no content is due")),
        }
    }

    fn keep_alive(&mut self) {
        self.leave_if_dismissed();
        self.link.note_progress();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_failure() {
        let request = Request { module: "copy".into(), ..Request::default() };
        let cases: [(fn() -> Outcome, _); 3] = [
            (|| panic!("fixed"), "fixed"),
            (|| panic!("{}", String::from("formatted")), "formatted"),
            (|| std::panic::panic_any(7), "no message"),
        ];
        for (module, text) in cases {
            let failure =
                Outcome::failed(format!("The copy module crashed, which is a fault in Aplomb: {text}"));
            assert_eq!(survive(&request, module), Err(Box::new(Outcome { wrote: true, ..failure })));
        }
    }
}
