//! A rollout's progress. A thread of its own sends the latest, so the rollout never waits for the server.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use aplomb_api::{PushRollout, PushState, PushWave, Report, SubjectKind};
use aplomb_client::Spool;
use aplomb_fleet::rollout::{Alarm, Ending, Fate, Phase, Progress, Spectator};
use jiff::Timestamp;

use super::runs::touched;
use super::{PATIENCE, Reporter, mask};
use crate::view::page::counted;

const HEARTBEAT: Duration = Duration::from_secs(30);
const NAMED_HOSTS: usize = 20;
const NAMED_ALARMS: usize = 20;

/// Passes everything on to the terminal's spectator.
pub struct Broadcast {
    terminal: Rc<dyn Spectator>,
    reporter: Reporter,
    updates: mpsc::Sender<Report>,
    waves: RefCell<Vec<(Vec<String>, Phase)>>,
    alarms: RefCell<Vec<String>>,
}

/// Its failures are silent: the last report, which is spooled, has the one line that tells of the server.
fn keep_sending(spool: &Spool, updates: &mpsc::Receiver<Report>) {
    let mut latest = updates.recv().ok();
    while let Some(report) = latest {
        let report = updates.try_iter().last().unwrap_or(report);
        let _ = spool.send_once(Report { time: Timestamp::now(), ..report.clone() }, 5 * PATIENCE);
        latest = match updates.recv_timeout(HEARTBEAT) {
            Err(RecvTimeoutError::Timeout) => Some(report),
            next => next.ok(),
        };
    }
}

impl Broadcast {
    pub fn start(reporter: Reporter, terminal: Rc<dyn Spectator>) -> Broadcast {
        let (updates, received) = mpsc::channel();
        if let Ok(spool) = reporter.spool.clone() {
            let _ = std::thread::Builder::new().spawn(move || keep_sending(&spool, &received));
        }
        Broadcast { terminal, reporter, updates, waves: RefCell::default(), alarms: RefCell::default() }
    }

    fn rollout(&self, state: PushState) -> Option<PushRollout> {
        let wave = |(hosts, phase): &(Vec<String>, Phase)| PushWave {
            size: hosts.len(),
            hosts: hosts.iter().take(NAMED_HOSTS).cloned().collect(),
            phase: phase.as_str().to_owned(),
        };
        let (head, waves) = (&self.reporter.head, self.waves.borrow().iter().map(wave).collect());
        Some(PushRollout {
            id: head.id.clone(),
            started: head.time,
            state,
            waves,
            alarms: self.alarms.borrow().clone(),
        })
    }

    /// `ending` is absent if it stopped early.
    pub fn conclude(&self, ending: Option<&Ending>) {
        let waves = self.waves.borrow();
        if waves.is_empty() && ending.is_none() {
            return;
        }
        let (state, words) = match ending.map(Ending::fate) {
            Some(Fate::Landed) => (PushState::Landed, "landed"),
            Some(Fate::Restored) => (PushState::Restored, "taken back"),
            Some(Fate::NotRestored) => (PushState::NotRestored, "halted, and not all taken back"),
            None => (PushState::Unknown, "stopped early"),
        };
        let retreat = ending.and_then(|ending| ending.retreat.as_ref());
        let harmed: HashSet<&String> = (retreat.into_iter())
            .flat_map(|it| {
                it.restorations.iter().filter(|one| !one.is_whole(it.has_revert)).map(|one| &one.host)
            })
            .collect();
        let mut hosts = Vec::new();
        for (names, phase) in waves.iter().filter(|(_, phase)| *phase != Phase::Waiting) {
            hosts.extend(names.iter().map(|name| {
                let is_open = harmed.contains(name) || !matches!(phase, Phase::Landed | Phase::Undone);
                touched(
                    SubjectKind::Host,
                    name,
                    is_open.then_some(("rollout-halted", "A rollout left it part way.")),
                )
            }));
        }
        let summary =
            format!("{words}, on {} in {}.", counted(hosts.len(), "host"), counted(waves.len(), "wave"));
        let failed = state != PushState::Landed
            && retreat.is_none_or(|it| state != PushState::Restored || !it.causes.is_empty());
        self.reporter
            .send(Report { rollout: self.rollout(state), ..self.reporter.of_run(summary, failed, hosts) });
    }
}

impl Spectator for Broadcast {
    fn see(&self, progress: Progress) {
        match &progress {
            Progress::Waves { waves, landed } => {
                let phase = |at: usize| if at < *landed { Phase::Landed } else { Phase::Waiting };
                self.waves.replace(
                    waves.iter().enumerate().map(|(at, hosts)| (hosts.clone(), phase(at))).collect(),
                );
            }
            Progress::Phase { wave, phase } => {
                self.waves.borrow_mut().get_mut(*wave).into_iter().for_each(|it| it.1 = *phase)
            }
            Progress::Halted { alarms } => {
                _ = self.alarms.replace(alarms.iter().take(NAMED_ALARMS).map(Alarm::to_string).collect())
            }
            _ => return self.terminal.see(progress),
        }
        let mut report = Report { rollout: self.rollout(PushState::Running), ..self.reporter.head.clone() };
        mask(&mut report);
        let _ = self.updates.send(report);
        self.terminal.see(progress);
    }
}
