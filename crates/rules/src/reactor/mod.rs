//! Runs a rulebook: starts its sources, keeps time for its rules, and ends in good order.

mod feed;
mod jobs;
mod recovery;

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use aplomb_template::{Dict, Error, Result, Text, Value, dict};
use foldhash::HashMap;
use tokio::sync::{Mutex, Notify};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep_until};

pub use self::feed::{Feed, Refusal};
use self::jobs::Job;
use crate::event::{MAX_BYTES, Millis, meta_of};
use crate::matcher::{Held, Matcher};
use crate::rulebook::Ruleset;
use crate::spool::Spool;
use crate::{Notice, Request, Rulebook, Runner, Status, Work};

const DEFAULT_SHUTDOWN_DELAY: Duration = Duration::from_secs(60);
/// A warning that events cause is repeated no sooner.
const QUIET_TIME: Millis = 60_000;

/// Each counts for one ruleset.
pub struct Limits {
    /// Firings whose actions have not started.
    pub queued: usize,
    /// Facts, partial matches and throttle groups.
    pub held: usize,
    /// Under `execution_strategy: parallel`.
    pub concurrent: usize,
    pub parallel_by_default: bool,
    pub shutdown_delay: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Running,
    /// A source has ended. Others that have an end may send what they have ready.
    Ending,
    Closed,
}

struct SetState {
    matcher: RefCell<Matcher>,
    queue: RefCell<VecDeque<Job>>,
    queued_bytes: Cell<usize>,
    running: Cell<usize>,
    locks: RefCell<HashMap<Text, Rc<Mutex<()>>>>,
}

struct Reactor {
    book: Rulebook,
    runner: Rc<dyn Runner>,
    limits: Limits,
    sets: Vec<SetState>,
    spool: RefCell<Spool>,
    /// How many of the spool's changes are on the disk. One sync runs at a time, for all who wait.
    synced: Mutex<u64>,
    next_job: Cell<u64>,
    /// One moment on both clocks. Windows follow the steady one, and are stored by the other.
    start: (Instant, Millis),
    phase: Cell<Phase>,
    deadline: Cell<Option<Instant>>,
    fault: RefCell<Option<Error>>,
    /// Sources with an end that are not waiting.
    sending: Cell<usize>,
    /// Requests that await their answer.
    answering: Cell<usize>,
    addresses: RefCell<Vec<String>>,
    /// The warnings given since this time.
    warned: RefCell<(Millis, HashSet<Error>)>,
    wake: Notify,
    room: Notify,
}

/// Runs until a source ends, a rule shuts it down or `interruption` is ready.
pub async fn react(
    book: Rulebook,
    runner: Rc<dyn Runner>,
    spool: &Path,
    limits: Limits,
    interruption: impl Future<Output = ()>,
) -> Result<()> {
    let (spool, damage) = Spool::open(spool)?;
    damage.iter().for_each(|damage| runner.tell(Notice::Warning(damage)));
    let reactor = Rc::new(Reactor::new(book, runner, spool, limits));
    reactor.recover();
    let tasks = LocalSet::new();
    let result = tokio::select! {
        biased;
        () = interruption => Ok(()),
        result = tasks.run_until(reactor.run()) => result,
    };
    drop(tasks);
    reactor.leave();
    let committed = reactor.commit().await;
    result.and(reactor.fault.take().map_or(committed, Err))
}

impl Reactor {
    fn new(book: Rulebook, runner: Rc<dyn Runner>, spool: Spool, limits: Limits) -> Reactor {
        let state = |set| SetState {
            matcher: Matcher::new(set).into(),
            queue: RefCell::default(),
            queued_bytes: Cell::default(),
            running: Cell::default(),
            locks: RefCell::default(),
        };
        Reactor {
            sets: book.rulesets.iter().map(state).collect(),
            book,
            runner,
            limits,
            spool: spool.into(),
            synced: Mutex::default(),
            next_job: Cell::default(),
            start: (Instant::now(), jiff::Timestamp::now().as_millisecond()),
            phase: Cell::new(Phase::Running),
            deadline: Cell::default(),
            fault: RefCell::default(),
            sending: Cell::default(),
            answering: Cell::default(),
            addresses: RefCell::default(),
            warned: RefCell::default(),
            wake: Notify::new(),
            room: Notify::new(),
        }
    }

    async fn run(self: &Rc<Self>) -> Result<()> {
        self.gather_facts().await?;
        let mut sources = self.start_sources()?;
        self.write()?;
        self.runner.tell(Notice::Ready(&self.addresses.borrow()));
        (0..self.sets.len())
            .for_each(|set| self.matching(set, |matcher, rules| matcher.fire_absences(rules, None)));
        loop {
            (0..self.sets.len())
                .for_each(|set| self.matching(set, |matcher, rules| matcher.expire(rules, self.now())));
            self.pump();
            self.write()?;
            self.room.notify_waiters();
            if self.is_done() {
                return Ok(());
            }
            let alarm = self.next_alarm();
            tokio::select! {
                biased;
                Some(ended) = sources.join_next() => self.source_ended(ended.unwrap_or_else(|error| {
                    Err(Error::invalid(format!("a source has died: {error}")))
                })),
                () = self.wake.notified() => tokio::task::yield_now().await,
                () = sleep_until(alarm.unwrap_or(self.start.0)), if alarm.is_some() => {}
            }
        }
    }

    async fn gather_facts(&self) -> Result<()> {
        for (set, rules) in self.book.rulesets.iter().enumerate().filter(|(_, rules)| rules.gathers_facts) {
            let request = Request {
                work: Work::GatherFacts,
                rule: String::new(),
                pattern: rules.hosts.clone(),
                names: None,
                extra_vars: Dict::default(),
                verbosity: 0,
                wants_results: true,
            };
            let ran = self.runner.run(&request).await;
            if ran.status != Status::Ok {
                return Err(
                    Error::invalid(format!("cannot gather facts: {}", ran.detail)).at(&rules.hosts_origin)
                );
            }
            for (host, mut facts) in ran.hosts.into_iter().zip(ran.results) {
                meta_of(&mut facts).extend(dict! { "hosts" => host });
                self.offer(set, facts.into(), false, true);
            }
        }
        Ok(())
    }

    fn start_sources(self: &Rc<Self>) -> Result<JoinSet<Result<String>>> {
        let mut tasks = JoinSet::new();
        for (set, rules) in self.book.rulesets.iter().enumerate() {
            for (position, source) in rules.sources.iter().enumerate() {
                let (name, origin) = (source.name.clone(), source.kind_name.origin().cloned());
                let blame =
                    move |error: Error| error.context(format!("the source `{name}` failed")).at(&origin);
                let work = source.start(Feed::new(self, set, position)).map_err(&blame)?;
                let message = format!("the source `{}` has ended", source.name);
                tasks.spawn_local(async move { work.await.map(|()| message).map_err(blame) });
            }
        }
        Ok(tasks)
    }

    fn source_ended(&self, result: Result<String>) {
        match result {
            Ok(message) => self.stop(Phase::Ending, self.limits.shutdown_delay, &message),
            Err(error) => self.fail(error),
        }
    }

    fn fail(&self, error: Error) {
        self.shut_down(None, error.message());
        self.fault.borrow_mut().get_or_insert(error);
    }

    fn shut_down(&self, delay: Option<Duration>, why: &str) {
        self.stop(Phase::Closed, delay.or(self.limits.shutdown_delay).or(Some(DEFAULT_SHUTDOWN_DELAY)), why);
    }

    /// Actions have `delay` to finish.
    fn stop(&self, phase: Phase, delay: Option<Duration>, why: &str) {
        if phase > self.phase.get() {
            self.phase.set(phase);
            self.runner.tell(Notice::Stopping(why));
        }
        self.deadline
            .set(self.deadline.get().into_iter().chain(delay.map(|delay| Instant::now() + delay)).min());
        self.wake.notify_one();
    }

    fn is_overdue(&self) -> bool {
        self.deadline.get().is_some_and(|deadline| deadline <= Instant::now())
    }

    fn is_done(&self) -> bool {
        let is_idle = || self.sets.iter().all(|set| set.running.get() == 0 && set.queue.borrow().is_empty());
        self.answering.get() == 0
            && match self.phase.get() {
                Phase::Running => false,
                Phase::Ending => self.is_overdue() || self.sending.get() == 0 && is_idle(),
                Phase::Closed => self.is_overdue() || is_idle(),
            }
    }

    fn next_alarm(&self) -> Option<Instant> {
        let window = self.sets.iter().filter_map(|set| set.matcher.borrow().next_deadline()).min();
        let window =
            window.map(|end| self.start.0 + Duration::from_millis((end - self.start.1).max(0) as u64));
        window.into_iter().chain(self.deadline.get().filter(|_| self.answering.get() == 0)).min()
    }

    fn now(&self) -> Millis {
        self.start.1 + self.start.0.elapsed().as_millis() as Millis
    }

    fn offer(&self, set: usize, event: Value, durable: bool, is_fact: bool) {
        // A secret is never written down.
        let durable = durable && !event.holds_secret();
        let arrival = Held { event, since: self.now(), count: 1, durable };
        self.matching(set, |matcher, rules| matcher.offer(rules, &arrival, is_fact));
    }

    /// Does something with a ruleset's matcher, and acts on the effects.
    fn matching(&self, set: usize, change: impl FnOnce(&mut Matcher, &Ruleset)) {
        let mut matcher = self.sets[set].matcher.borrow_mut();
        change(&mut matcher, &self.book.rulesets[set]);
        let effects = std::mem::take(&mut matcher.effects);
        // Firings first: a write that is cut short must not forget an event without noting its action.
        effects.firings.into_iter().for_each(|firing| self.enqueue(set, firing));
        effects.touched.into_iter().for_each(|key| self.store_held(set, key, matcher.held(&key)));
        effects.warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    /// Whether the queue has reached this many times its limit.
    fn is_backed_up(&self, set: usize, times: usize) -> bool {
        let state = &self.sets[set];
        state.queue.borrow().len() >= self.limits.queued.saturating_mul(times)
            || state.queued_bytes.get() >= MAX_BYTES * times
    }

    fn is_full(&self, set: usize) -> bool {
        let (count, bytes) = self.sets[set].matcher.borrow().size();
        count >= self.limits.held || bytes >= MAX_BYTES
    }

    /// Even when it is full, a ruleset takes the events that add nothing, since those may free room.
    fn cannot_hold(&self, set: usize, event: &Value) -> bool {
        self.is_full(set) && self.sets[set].matcher.borrow().would_grow(&self.book.rulesets[set], event)
    }

    fn warn(&self, warning: Error) {
        let (since, given) = &mut *self.warned.borrow_mut();
        if self.now() - *since > QUIET_TIME {
            *since = self.now();
            given.clear();
        }
        if !given.contains(&warning) {
            self.runner.tell(Notice::Warning(&warning));
            given.insert(warning);
        }
    }

    /// What was printed leaves first, so that nothing is recorded as shown that was not.
    fn write(&self) -> Result<std::sync::Arc<std::fs::File>> {
        self.runner.flush();
        self.spool.borrow_mut().write()
    }

    /// Ends once every change so far is on the disk.
    async fn commit(&self) -> Result<()> {
        let wanted = self.spool.borrow().changes;
        let mut synced = self.synced.lock().await;
        let (file, written) = (self.write()?, self.spool.borrow().changes);
        if *synced < wanted {
            let result =
                tokio::task::spawn_blocking(move || file.sync_data()).await.map_err(std::io::Error::from);
            result.flatten().map_err(|error| self.spool.borrow().fault(error))?;
            *synced = written;
        }
        Ok(())
    }
}

fn add(counter: &Cell<usize>, amount: usize) {
    counter.set(counter.get() + amount);
}

fn subtract(counter: &Cell<usize>, amount: usize) {
    counter.set(counter.get() - amount);
}
