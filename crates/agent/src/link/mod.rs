//! The connection to a server: one thread waits for orders, and one sends. The agent never waits for either.

mod enrolment;
mod journal;

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use aplomb_api::{Action, Instructions, LONGEST_WAIT_SECONDS, OrderState, Report, Verdict, Waiting};
use aplomb_client::{Client, Spool};
use aplomb_pytext::lock;
use aplomb_template::{Error, Result};

pub use self::enrolment::{Enrolment, unsigned_refusal};
pub use self::journal::Journal;
use self::journal::clipped;
use crate::{Home, random_part};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A wait that lasted so long was no reason to back off.
const STEADY: Duration = Duration::from_secs(10);
/// From one wait to the next, so that endless news keeps neither the disk nor the log busy.
const LEAST_ROUND: Duration = Duration::from_millis(200);
const UNAUTHORISED: u16 = 401;
const SEND_LIMIT: Duration = Duration::from_secs(30);
/// Of reports that wait in memory while the thread that sends is held up.
const MOST_REPORTS: usize = 16;
const WAIT_LIMIT: Duration = Duration::from_secs(LONGEST_WAIT_SECONDS + 20);

/// Its threads end by themselves once it is dropped.
pub(crate) struct Link {
    shared: Arc<Shared>,
    /// Readable when a thread has been at work.
    pub bell: UnixStream,
}

struct Shared {
    home: Home,
    enrolment: Enrolment,
    journal: Mutex<Journal>,
    /// Each with whether it tells of a change. Only those are kept while the server is away.
    reports: Mutex<VecDeque<(Report, bool)>>,
    /// What is wrong with the wait for orders, and with sending.
    faults: Mutex<[Option<String>; 2]>,
    is_closed: AtomicBool,
    rope: UnixStream,
    /// Wakes the thread that sends.
    nudge: mpsc::SyncSender<()>,
}

/// Pauses that double, each cut short at random, so that a fleet does not come back as one.
struct Backoff(Duration);

impl Backoff {
    fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.0 / 2 + random_part(self.0 / 2)
    }
}

impl Link {
    pub fn start(home: &Home, enrolment: Enrolment) -> Result<Link> {
        let cannot =
            |error: std::io::Error| Error::invalid(format!("cannot start the link to the server: {error}"));
        let ((bell, rope), (nudge, nudges)) = (UnixStream::pair().map_err(cannot)?, mpsc::sync_channel(1));
        [&bell, &rope].iter().try_for_each(|end| end.set_nonblocking(true)).map_err(cannot)?;
        let mut journal = Journal::read(home)?;
        journal.give_up();
        let (home, journal, (reports, faults, is_closed)) =
            (home.clone(), journal.into(), Default::default());
        let shared = Arc::new(Shared { home, enrolment, journal, reports, faults, is_closed, rope, nudge });
        let (listener, sender) = (shared.clone(), shared.clone());
        let link = Link { shared, bell };
        thread::Builder::new().spawn(move || listener.listen()).map_err(cannot)?;
        thread::Builder::new().spawn(move || sender.send(&nudges)).map_err(cannot)?;
        Ok(link)
    }

    pub fn enrolment(&self) -> &Enrolment {
        &self.shared.enrolment
    }

    pub fn silence_bell(&self) {
        while (&self.bell).read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
    }

    pub fn fault(&self) -> Option<String> {
        lock(&self.shared.faults).iter().flatten().next().cloned()
    }

    pub fn stop(&self) -> Option<String> {
        lock(&self.shared.journal).stop.clone()
    }

    pub fn has_order(&self) -> bool {
        lock(&self.shared.journal).has_next()
    }

    /// Its id is on disk already.
    pub fn next_order(&self, now: Instant) -> Option<(String, Action)> {
        let next = lock(&self.shared.journal).next(now);
        // Those before it may have expired.
        self.shared.nudge();
        next
    }

    pub fn report(&self, report: Report, is_change: bool) {
        let mut reports = lock(&self.shared.reports);
        if reports.len() == MOST_REPORTS {
            reports.pop_front();
        }
        reports.push_back((report, is_change));
        self.shared.nudge();
    }

    /// The result is sent even if it cannot be saved.
    pub fn conclude(&self, id: &str, state: OrderState, detail: &str, verdict: Verdict) -> Result<()> {
        let mut journal = lock(&self.shared.journal);
        journal.conclude(id, state, detail, Some(verdict));
        self.shared.nudge();
        journal.save(&self.shared.home)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // With the lock, so that no thread writes the journal from now on.
        let _journal = lock(&self.shared.journal);
        self.shared.is_closed.store(true, Ordering::Relaxed);
        self.shared.nudge();
    }
}

impl Shared {
    fn is_open(&self) -> bool {
        !self.is_closed.load(Ordering::Relaxed)
    }

    fn nudge(&self) {
        let _ = self.nudge.try_send(());
    }

    /// Also when there is no news, since the agent then gives back the memory that the thread has touched.
    fn ring(&self) {
        let _ = (&self.rope).write(&[0]);
    }

    /// Makes the client at its first use, since its certificates may be missing for a while.
    fn attempt<T>(
        &self,
        lane: usize,
        client: &mut Option<Client>,
        call: impl FnOnce(&Client) -> aplomb_client::Result<T>,
    ) -> Option<T> {
        let made = client.take().map_or_else(|| self.enrolment.client(), Ok);
        let result = made.and_then(|made| call(client.insert(made)));
        lock(&self.faults)[lane] = result.as_ref().err().map(|fault| clipped(&fault.to_string()));
        if matches!(result, Err(aplomb_client::Error::Refused { status: UNAUTHORISED, .. })) {
            lock(&self.journal).close_queue(OrderState::Cancelled, "The agent was revoked first.");
        }
        self.ring();
        result.ok()
    }

    fn listen(&self) {
        let (mut client, mut backoff, mut is_in_step) = (None, Backoff(Duration::ZERO), false);
        while self.is_open() {
            let (began, journal) = (Instant::now(), lock(&self.journal));
            let waiting = Waiting {
                version: Some(env!("CARGO_PKG_VERSION").to_owned()),
                stopped: journal.stop.is_some(),
                holding: (!is_in_step).then(|| journal.in_hand()),
                // A short one first, to know soon that the server is there.
                seconds: (!is_in_step).then_some(0),
            };
            drop(journal);
            let heard = self.attempt(0, &mut client, |client| {
                self.hear(client.clone().with_patience(WAIT_LIMIT).post("/api/v1/agent/wait", &waiting)?)
            });
            let was_in_step = std::mem::replace(&mut is_in_step, heard.is_some());
            let was_sound = heard == Some(true) || began.elapsed() > STEADY;
            if was_sound {
                backoff.0 = Duration::ZERO;
            }
            match heard {
                Some(_) if !was_in_step => self.nudge(),
                Some(_) if was_sound => thread::sleep(LEAST_ROUND.saturating_sub(began.elapsed())),
                _ => thread::sleep(backoff.next()),
            }
        }
    }

    /// No order starts before it is on disk. Says whether there was news.
    fn hear(&self, instructions: Instructions) -> aplomb_client::Result<bool> {
        let mut journal = lock(&self.journal);
        if !(self.is_open() && journal.hear(instructions, Instant::now())) {
            return Ok(false);
        }
        self.nudge();
        journal.save(&self.home).map(|()| true).map_err(|error| {
            journal.close_queue(OrderState::Refused, error.message());
            aplomb_client::Error::Local(error.message().to_owned())
        })
    }

    fn send(&self, nudges: &mpsc::Receiver<()>) {
        let (mut client, mut backoff) = (None, Backoff(Duration::ZERO));
        while self.is_open() {
            if self.attempt(1, &mut client, |client| self.send_all(client)).is_some() {
                backoff.0 = Duration::ZERO;
                let _ = nudges.recv();
            } else {
                let _ = nudges.recv_timeout(backoff.next());
            }
        }
    }

    /// Reports go first, so that whoever waits for a result finds the fleet's view current.
    fn send_all(&self, client: &Client) -> aplomb_client::Result<()> {
        let (spool, mut beat) = (Spool::of_agent(&self.home.spool(), client.clone()), None);
        let reports = std::mem::take(&mut *lock(&self.reports));
        for (report, is_change) in reports {
            // One that cannot be kept is still sent.
            let is_kept = is_change && spool.keep(report.clone()).is_ok();
            beat = (!is_kept).then_some(report);
        }
        let flushed = spool.flush(SEND_LIMIT).fault.map_or(Ok(()), Err);
        let beaten = beat.map_or(Ok(()), |report| self.send_beat(&spool, report));
        self.send_results(client).and(flushed).and(beaten)
    }

    /// One that fails waits until a newer one comes. With nothing left to send, the link would pass for sound.
    fn send_beat(&self, spool: &Spool, report: Report) -> aplomb_client::Result<()> {
        spool.send_once(report.clone(), SEND_LIMIT).inspect_err(|_| {
            let mut reports = lock(&self.reports);
            if reports.is_empty() {
                reports.push_back((report, false));
            }
        })
    }

    fn send_results(&self, client: &Client) -> aplomb_client::Result<()> {
        let results = lock(&self.journal).unsent();
        if results.is_empty() {
            return Ok(());
        }
        client.post::<()>("/api/v1/agent/results", &results)?;
        let mut journal = lock(&self.journal);
        journal.acknowledge(&results);
        let saved = if self.is_open() { journal.save(&self.home) } else { Ok(()) };
        saved.map_err(|error| aplomb_client::Error::Local(error.message().to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use aplomb_api::Origin;

    use super::*;

    #[test]
    fn sending_stays_broken_until_a_report_gets_through() {
        let (scratch, nobody) =
            (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("http://{}", nobody.local_addr().unwrap());
        drop(nobody);
        let enrolment = serde_json::json!({"url": url, "tenant": "t", "host": "h", "token": "x"});
        let report = Report::new(None, Origin::Agent, "agent", "agent:h");
        let shared = Shared {
            home: Home::at(scratch.path().to_str().unwrap()),
            enrolment: serde_json::from_value(enrolment).unwrap(),
            journal: Mutex::default(),
            reports: VecDeque::from([(report, false)]).into(),
            faults: Mutex::default(),
            is_closed: false.into(),
            rope: UnixStream::pair().unwrap().0,
            nudge: mpsc::sync_channel(1).0,
        };
        let client = shared.enrolment.client().unwrap();
        assert_eq!([(); 2].map(|()| shared.send_all(&client).is_err()), [true; 2]);
    }
}
