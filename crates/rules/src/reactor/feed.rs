//! A source's way into its ruleset. A flood is held back here.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use aplomb_template::{Dict, Error, Result, Value, dict};

use super::{Phase, Reactor, add, subtract};
use crate::event::{MAX_BYTES, Stamp, weight};
use crate::sources::Source;
use crate::{Notice, Runner};

/// How many events a source sends before everything else has a turn.
const TURN: u32 = 256;
/// Begins the spool's key for how far a source has come.
pub(super) const POSITION: &str = "position ";

pub struct Feed {
    reactor: Rc<Reactor>,
    set: usize,
    position: usize,
    stamp: Stamp,
    sent: Cell<u32>,
}

/// Why events were not acknowledged.
pub enum Refusal {
    Busy,
    TooLarge,
    Stopping,
    Unfit(Error),
}

/// Counts for as long as it lives.
struct Answering<'r>(&'r Reactor);

impl Drop for Answering<'_> {
    fn drop(&mut self) {
        subtract(&self.0.answering, 1);
        self.0.wake.notify_one();
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.count_as_sending(false);
    }
}

impl Feed {
    pub(super) fn new(reactor: &Rc<Reactor>, set: usize, position: usize) -> Feed {
        let source = &reactor.book.rulesets[set].sources[position];
        let stamp = Stamp::new(&source.name, &source.kind_name);
        let feed = Feed { reactor: reactor.clone(), set, position, stamp, sent: Cell::default() };
        feed.count_as_sending(true);
        feed
    }

    fn source(&self) -> &Source {
        &self.reactor.book.rulesets[self.set].sources[self.position]
    }

    pub fn runner(&self) -> &dyn Runner {
        &*self.reactor.runner
    }

    pub fn listens_on(&self, address: String) {
        self.reactor.addresses.borrow_mut().push(address);
    }

    pub fn warn(&self, warning: Error) {
        self.reactor.warn(warning.at(self.source().kind_name.origin()));
    }

    pub fn show(&self, event: &Value) {
        let (ruleset, rule) = (&self.reactor.book.rulesets[self.set].name, &self.source().name);
        self.runner().tell(Notice::Printed { ruleset, rule, label: None, value: event, pretty: false });
    }

    fn count_as_sending(&self, is_sending: bool) {
        let change = if is_sending { add } else { subtract };
        change(&self.reactor.sending, self.source().is_scripted().into());
        self.reactor.wake.notify_one();
    }

    /// The end of the rulebook does not wait for this.
    async fn idle(&self, wait: impl Future<Output = ()>) {
        struct Idle<'f>(&'f Feed);
        impl Drop for Idle<'_> {
            fn drop(&mut self) {
                self.0.count_as_sending(true);
            }
        }
        self.count_as_sending(false);
        let _idle = Idle(self);
        wait.await;
        if self.reactor.phase.get() != Phase::Running {
            pending::<()>().await;
        }
    }

    pub async fn pause(&self, time: Duration) {
        if !time.is_zero() {
            self.idle(tokio::time::sleep(time)).await;
        }
    }

    fn filtered(&self, mut events: Vec<Dict>) -> Result<impl Iterator<Item = Value>> {
        for filter in &self.source().filters {
            for event in std::mem::take(&mut events) {
                filter.apply(event, &mut events, &|warning| self.warn(warning))?;
            }
        }
        Ok(events.into_iter().map(|event| self.stamp.on(event)))
    }

    /// Waits while the ruleset has no room, and for ever once the rulebook is ending.
    pub async fn send(&self, event: Dict) -> Result<()> {
        self.send_at(Some(event), "", None).await
    }

    fn position_key(&self, place: &str) -> String {
        let rules = &self.reactor.book.rulesets[self.set];
        let namesakes =
            rules.sources[..self.position].iter().filter(|it| it.name == self.source().name).count();
        format!("{POSITION}{}/{} {namesakes} {place}", rules.name, self.source().name)
    }

    /// How far this source had come in `place`, in an earlier process.
    pub fn position(&self, place: &str) -> Option<i64> {
        self.reactor.spool.borrow().get(&self.position_key(place))?.get("position")?.as_int()?.try_into().ok()
    }

    pub fn note_position(&self, place: &str, position: i64) {
        if self.position(place) != Some(position) {
            self.reactor.spool.borrow_mut().set(&self.position_key(place), dict! { "position" => position });
            self.reactor.wake.notify_one();
        }
    }

    /// The position goes to the spool in the same write as what the event leads to, so a restart has both or neither.
    pub async fn send_at(&self, event: Option<Dict>, place: &str, position: Option<i64>) -> Result<()> {
        let reactor = &self.reactor;
        let last_phase = if self.source().is_scripted() { Phase::Ending } else { Phase::Running };
        for event in self.filtered(Vec::from_iter(event))? {
            loop {
                if reactor.phase.get() > last_phase {
                    self.idle(pending()).await;
                } else if reactor.is_backed_up(self.set, 1) {
                    reactor.room.notified().await;
                } else if reactor.cannot_hold(self.set, &event) {
                    self.warn_of_flood();
                    self.idle(async {
                        while reactor.cannot_hold(self.set, &event) {
                            reactor.room.notified().await;
                        }
                    })
                    .await;
                } else {
                    break;
                }
            }
            self.take(event);
        }
        position.into_iter().for_each(|position| self.note_position(place, position));
        self.sent.set((self.sent.get() + 1) % TURN);
        if self.sent.get() == 0 {
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Once it has succeeded, what the events lead to survives a crash.
    pub async fn accept(&self, events: Vec<Dict>) -> std::result::Result<(), Refusal> {
        let reactor = &self.reactor;
        if reactor.phase.get() != Phase::Running {
            return Err(Refusal::Stopping);
        }
        let mut bytes = 0;
        let within_limit = |event| {
            bytes += weight(&event);
            if bytes < MAX_BYTES { Ok(event) } else { Err(Refusal::TooLarge) }
        };
        let events = self.filtered(events).map_err(Refusal::Unfit)?.map(within_limit);
        let events = events.collect::<std::result::Result<Vec<Value>, _>>()?;
        if reactor.is_backed_up(self.set, 1)
            || events.iter().any(|event| reactor.cannot_hold(self.set, event))
        {
            self.warn_of_flood();
            return Err(Refusal::Busy);
        }
        add(&reactor.answering, 1);
        let _answering = Answering(reactor);
        for event in events {
            // Only partners of `all` can make so many firings of one request.
            if reactor.sets[self.set].queued_bytes.get() >= 3 * MAX_BYTES {
                return Err(Refusal::Busy);
            }
            self.take(event);
        }
        reactor.commit().await.map_err(|error| reactor.fail(error)).ok();
        if reactor.fault.borrow().is_some() { Err(Refusal::Stopping) } else { Ok(()) }
    }

    fn take(&self, event: Value) {
        let reactor = &self.reactor;
        self.runner().tell(Notice::Event { ruleset: &reactor.book.rulesets[self.set].name, event: &event });
        reactor.offer(self.set, event, !self.source().is_scripted(), false);
        reactor.pump();
        reactor.wake.notify_one();
    }

    fn warn_of_flood(&self) {
        let (what, flag) = match self.reactor.is_backed_up(self.set, 1) {
            true => ("actions are queued", "--max-queued"),
            false => ("facts, partial matches and throttle groups are held", "--max-held"),
        };
        let warning = Error::invalid(format!("events are being held back: too many {what}"));
        self.warn(warning.with_hint(format!("the limit is {flag}, or 64 MiB")));
    }
}
