//! Watches the gates for as long as a rollout lasts, and measures their outages.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_api::waves::Soak;
use aplomb_engine::Run;
use aplomb_project::{Guard, HostId};
use aplomb_template::{Error, Result};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::{Alarm, Outage, Verdict};
use crate::guards::{self, Reading, Status};

/// Between two rounds. A large fleet gets as long as its round took.
const PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// What a round may take beyond its guards' own timeouts.
const PATIENCE: Duration = Duration::from_secs(10);

/// All gates, read once.
pub struct Round {
    pub began: Instant,
    pub readings: Vec<Reading>,
}

pub struct Gates<'r> {
    run: &'r Run,
    guards: Vec<&'r Guard>,
    /// Hosts whose wave is still to come. They are not watched, since their state says nothing of the change.
    waiting: RefCell<HashSet<String>>,
    latest: watch::Sender<Option<Rc<Round>>>,
    hurry: Notify,
    outages: RefCell<Vec<Outage>>,
}

impl<'r> Gates<'r> {
    pub fn new(run: &'r Run, guards: Vec<&'r Guard>) -> Gates<'r> {
        let (waiting, outages) = Default::default();
        Gates { run, guards, waiting, latest: watch::Sender::new(None), hurry: Notify::new(), outages }
    }

    /// On all their hosts. A gate that has none is an error, since it could never turn red.
    pub async fn read_all(&self) -> Result<Vec<Reading>> {
        let readings = guards::check(self.run, &self.guards, None).await?;
        match self.guards.iter().find(|guard| readings.iter().all(|one| one.guard != guard.name.as_str())) {
            Some(blind) => {
                Err(Error::invalid(format!("--limit leaves the gate `{}` nothing to examine", blind.name))
                    .at(blind.name.origin())
                    .with_hint("add its hosts to --limit"))
            }
            None => Ok(readings),
        }
    }

    pub fn wait_for(&self, hosts: impl IntoIterator<Item = String>) {
        self.waiting.replace(hosts.into_iter().collect());
    }

    /// Never ends. A read is never cut short, which would cost its session.
    pub async fn watch(&self, see: impl Fn(&[Reading])) -> Error {
        loop {
            let began = Instant::now();
            let readings = match guards::check(self.run, &self.guards, Some(&self.watched())).await {
                Ok(readings) => readings,
                Err(error) => return error,
            };
            let (round, ended) = (Rc::new(Round { began, readings }), Instant::now());
            note_outages(&mut self.outages.borrow_mut(), &round.readings, began, ended);
            see(&round.readings);
            self.latest.send_replace(Some(round));
            timeout(began.elapsed().clamp(PAUSE, LONGEST_PAUSE), self.hurry.notified()).await.ok();
        }
    }

    fn watched(&self) -> Vec<HostId> {
        let (inventory, waiting) = (self.run.inventory(), self.waiting.borrow());
        let all = inventory.hosts().chain([inventory.localhost()]);
        all.filter(|host| !waiting.contains(inventory.name(*host).as_str())).collect()
    }

    /// Has the next round start now.
    pub fn hurry(&self) {
        self.hurry.notify_one();
    }

    /// The first round that begins after `moment`, or an alarm for each gate if that does not come.
    pub async fn round_after(&self, moment: Instant) -> std::result::Result<Rc<Round>, Vec<Alarm>> {
        // The round that is under way may have to end first.
        let limit = 2 * self.guards.iter().map(|guard| guard.timeout).sum::<Duration>() + PATIENCE;
        let mut rounds = self.latest.subscribe();
        let next = rounds.wait_for(|round| round.as_ref().is_some_and(|round| round.began > moment));
        let round = timeout(limit, next).await.ok().and_then(|round| round.ok()?.clone());
        let silence =
            |guard: &&Guard| Alarm::new(&guard.name, None, format!("No answer came within {limit:?}."));
        round.ok_or_else(|| self.guards.iter().map(silence).collect())
    }

    /// The gates get `settle` to turn green, and must then stay so for `soak`.
    pub async fn stay_green(
        &self,
        counts: impl Fn(&Reading) -> bool,
        settle: Duration,
        soak: Duration,
    ) -> Verdict {
        let mut last = Instant::now();
        let mut soak = Soak::new(last, settle, soak);
        self.hurry();
        loop {
            let round = self.round_after(last).await?;
            let red = alarms(round.readings.iter().filter(|reading| counts(reading)));
            last = round.began;
            if let Some(has_passed) = soak.judge(last, red.is_empty()) {
                return if has_passed { Ok(()) } else { Err(red) };
            }
        }
    }

    pub fn latest(&self) -> Option<Rc<Round>> {
        self.latest.borrow().clone()
    }

    pub fn outages(&self) -> Vec<Outage> {
        self.outages.borrow().clone()
    }
}

/// For a change that was made elsewhere than on the run's hosts: the gates that do not turn green and stay so.
pub async fn pass_gates(
    run: &Run,
    guards: Vec<&Guard>,
    settle: Duration,
    soak: Duration,
) -> Result<Vec<Alarm>> {
    let gates = Gates::new(run, guards);
    tokio::select! {
        // A round counts only if it began after the wait for it.
        biased;
        verdict = gates.stay_green(|_| true, settle, soak) => Ok(verdict.err().unwrap_or_default()),
        error = gates.watch(|_| ()) => Err(error),
    }
}

/// An outage lasts from the start of the first red round to the end of the first green one, so it is never
/// reported as shorter than was seen.
fn note_outages(outages: &mut Vec<Outage>, readings: &[Reading], began: Instant, ended: Instant) {
    let red = readings.iter().filter(|reading| reading.status() != Status::Pass);
    let mut red: indexmap::IndexSet<_> =
        red.map(|reading| (reading.guard.as_str(), reading.host.as_deref())).collect();
    for outage in outages.iter_mut().filter(|outage| !outage.is_over) {
        outage.length = ended - outage.began;
        outage.is_over = !red.swap_remove(&(outage.gate.as_str(), outage.host.as_deref()));
    }
    let new = red.into_iter().map(|(gate, host)| Outage {
        gate: gate.to_owned(),
        host: host.map(String::from),
        began,
        length: ended - began,
        is_over: false,
    });
    let new: Vec<Outage> = new.collect();
    outages.extend(new);
}

/// Unknown counts as red.
pub fn alarms<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Vec<Alarm> {
    let red = readings.into_iter().filter(|reading| reading.status() != Status::Pass);
    red.map(|reading| Alarm::new(&reading.guard, reading.host.as_deref(), reading.detail())).collect()
}
