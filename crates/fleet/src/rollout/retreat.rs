//! Taking the waves back, the latest first.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_engine::Run;
use aplomb_engine::ledger::{Book, LedgerOptions, Purpose};
use aplomb_project::playbook::Keyword;
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::RunInfo;
use aplomb_protocol::switch::{Record, Status};
use aplomb_template::{Error, Result};
use futures_util::future::{join, join_all};

use super::witness::Witness;
use super::{Alarm, Phase, Progress, Restoration, Retreat, Rollout, Verdict, Wave};
use crate::guards::Reading;
use crate::upkeep::Machines;
use crate::upkeep::history::{UNDO, undo_runs};

/// How long a host that was restored gets to turn green, however short `settle` is.
const RECOVERY: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    OwnHosts,
    /// Delegates and the controller too.
    AllMachines,
}

impl Rollout<'_> {
    pub(super) async fn retreat(&self, causes: Vec<Alarm>, reach: Reach) -> Retreat {
        let waves = self.begun.take();
        let runs = waves.iter().flat_map(|wave| &wave.hosts).map(|(_, record)| record.run.clone());
        self.undoing.replace(
            runs.chain(self.earlier_runs.borrow().clone()).collect::<BTreeSet<_>>().into_iter().collect(),
        );
        let (number, latest) = waves.last().map(|wave| (wave.number, wave.names())).unwrap_or_default();
        if !causes.is_empty() {
            self.spectator.see(Progress::Halted { alarms: &causes });
        }
        let mut retreat =
            Retreat { waves: waves.len(), has_revert: !self.rules.revert.is_empty(), ..Retreat::default() };
        // A standby is needed at once, even if a host takes its whole deadline to heal.
        let failover =
            async { if causes.is_empty() { None } else { self.fail_over(number, &latest, &causes).await } };
        let (failover, ()) = join(failover, self.undo_all(waves, reach, &mut retreat)).await;
        Retreat { causes, failover, ..retreat }
    }

    async fn undo_all(&self, waves: Vec<Wave>, reach: Reach, retreat: &mut Retreat) {
        let changed: Vec<String> = waves.iter().flat_map(Wave::names).collect();
        let elsewhere = if reach == Reach::AllMachines { self.written_elsewhere(&waves) } else { Vec::new() };
        let mut out_of_service = Vec::new();
        // For the waves of an earlier controller.
        let stand_in = self.planning.rehearsal(self.ledger.clone());
        for wave in waves.iter().rev() {
            let hosts = wave.names();
            // A drain that fails must not keep a bad change in place.
            if !wave.is_drained {
                retreat.still_red.extend(
                    self.around(Phase::Draining, wave.number, &hosts).await.err().into_iter().flatten(),
                );
            }
            self.enter(wave.number, Phase::Undoing);
            retreat.restorations.extend(
                join_all(wave.hosts.iter().map(|(host, record)| self.undo(wave, &stand_in, host, record)))
                    .await,
            );
            self.enter(wave.number, Phase::Undone);
            // The waves before it are about to be drained, so these are needed back.
            if wave.number > 0 {
                out_of_service.extend(self.give_back(wave.number, hosts, retreat).await);
            } else {
                out_of_service.extend(hosts);
            }
        }
        // That frees the locks.
        drop((waves, stand_in));
        if !elsewhere.is_empty()
            && let Err(error) = self.sweep(&changed, &elsewhere, retreat).await
        {
            retreat.still_red.push(Alarm::new("the undo on other machines", None, error.to_string()));
        }
        if !elsewhere.is_empty() || self.leaves_handlers(&changed, retreat) {
            self.pay_handlers(&changed, retreat).await;
        }
        let settled = Instant::now() + self.rules.settle.max(RECOVERY);
        let (gates, logins) = join(self.recover(|_| true), self.log_in(&changed, settled)).await;
        retreat.still_red.extend(gates.err().into_iter().chain(logins.err()).flatten());
        let drained = self.give_back(0, out_of_service, retreat).await;
        retreat.drained = drained.into_iter().filter(|_| self.hooks.before_wave.is_some()).collect();
    }

    /// Waits for the gates to turn green after an undo, but for those that were red to begin with.
    async fn recover(&self, is_meant: impl Fn(&Reading) -> bool) -> Verdict {
        let counts = |reading: &Reading| is_meant(reading) && !self.expect_red.contains(&reading.guard);
        let end = Instant::now() + RECOVERY;
        loop {
            match self.stay_green(&counts, Duration::ZERO).await {
                Err(_) if Instant::now() < end => tokio::time::sleep(RETRY).await,
                verdict => return verdict,
            }
        }
    }

    /// Whether this controller's waves saw that the task did something. Any resource counts.
    fn had_effect(&self, host: Option<&str>, what: &str) -> bool {
        what.parse::<Resource>().is_ok()
            || self.witnesses.borrow().iter().any(|one| one.saw_effect(host, what))
    }

    async fn undo(&self, wave: &Wave, stand_in: &Run, host: &str, record: &Record) -> Restoration {
        if wave.unarmed.iter().any(|own| own == host) {
            return Restoration { host: host.to_owned(), ..Restoration::default() };
        }
        let run = wave.run.as_deref().unwrap_or(stand_in);
        let fired = match self.switches.fire(run, host, record).await {
            Err(why) => {
                self.spectator.see(Progress::Awaiting { host, why: &why });
                self.switches.await_firing(host).await.map_err(|fault| format!("{why}; {fault}"))
            }
            fired => fired,
        };
        let host = host.to_owned();
        let Record { mut report, status, .. } = match fired {
            Ok(record) => record,
            Err(fault) => return Restoration { host, fault: Some(fault), ..Restoration::default() },
        };
        self.finish_revert(wave.number, &host, &mut report).await;
        let was_rerun = |what: &str| report.ran.iter().any(|ran| ran.what == what);
        let had_effect =
            |what: &str| self.had_effect(Some(&host), what) || wave.run.is_none() && !was_rerun(what);
        report.irreversible =
            report.irreversible.iter().filter(|one| had_effect(&one.what)).cloned().collect();
        Restoration { host, report, by_itself: status == Status::Fired, fault: None }
    }

    /// Runs `after_wave` for those of `hosts` whose own gates are green, and gives the others.
    async fn give_back(&self, wave: usize, hosts: Vec<String>, retreat: &mut Retreat) -> Vec<String> {
        if self.hooks.after_wave.is_none() {
            return hosts;
        }
        let is_theirs = |reading: &Reading| reading.host.as_ref().is_some_and(|host| hosts.contains(host));
        let red = self.recover(is_theirs).await.err().unwrap_or_default();
        let is_well = |host: &String| {
            red.iter().all(|alarm| alarm.host.as_ref().is_some_and(|own| own != host))
                && retreat.restorations.iter().all(|one| one.host != *host || one.fault.is_none())
        };
        let (well, mut others): (Vec<String>, Vec<String>) = hosts.iter().cloned().partition(is_well);
        if let Err(alarms) = self.around(Phase::Returning, wave, &well).await {
            retreat.still_red.extend(alarms);
            others.extend(well);
        }
        self.enter(wave, Phase::Undone);
        others
    }

    /// The ledgers that the waves reached outside their switches. Of an earlier controller's waves that is not
    /// known, so all are searched if the playbooks could do so.
    fn written_elsewhere(&self, waves: &[Wave]) -> Vec<Rc<Book>> {
        let own = waves.iter().flat_map(|wave| &wave.run).flat_map(|run| run.trail().without_switch);
        let inventory = self.planning.inventory();
        let controller = inventory.name(inventory.localhost());
        let could = || {
            self.account.tasks().any(|task| task.context.values(Keyword::DelegateTo).next().is_some())
                || self.account.books.iter().any(|book| book.machine == *controller)
                || self.account.claims.iter().any(|one| *one.machine != one.owner.host)
        };
        let searches_all = !self.earlier_runs.borrow().is_empty() && could();
        own.chain(self.account.books.iter().filter(|_| searches_all).cloned()).collect()
    }

    /// Whether the hosts could not run one by themselves.
    fn leaves_handlers(&self, changed: &[String], retreat: &Retreat) -> bool {
        retreat.restorations.iter().any(|one| !one.report.spared.is_empty())
            || changed.iter().any(|host| !self.switches.needs_controller(host).is_empty())
    }

    /// Undoes the rollout in `books`, and in any other ledger that the playbooks lead to.
    async fn sweep(&self, changed: &[String], books: &[Rc<Book>], retreat: &mut Retreat) -> Result<()> {
        let undoer = self.own_run(Purpose::Compare, changed, &Rc::new(Witness::new(self.spectator.clone())));
        undoer.execute(self.playbooks.to_vec()).await?;
        let open = async |book: &Rc<Book>| {
            let why = undoer.open_alike(book).await.err()?;
            Some((book.machine.to_string(), Err(Error::invalid(why))))
        };
        let closed = join_all(books.iter().map(open)).await;
        let (account, earlier) = (undoer.take_account(), self.earlier_runs.borrow().clone());
        let runs: BTreeSet<String> = earlier.iter().chain([&self.ledger.run.id]).cloned().collect();
        let undone = Machines::of(&undoer, &account)
            .each(async |ledger| undo_runs(ledger, &runs, &self.ledger.run).await)
            .await;
        for (host, undone) in undone.into_iter().chain(closed.into_iter().flatten()) {
            if retreat.restorations.iter().any(|one| one.host == host && one.fault.is_some()) {
                continue;
            }
            let mut one = Restoration { host, ..Restoration::default() };
            match undone {
                Ok(mut undone) => {
                    undone
                        .irreversible
                        .retain(|left| !earlier.is_empty() || self.had_effect(None, &left.what));
                    if undone == Default::default() {
                        continue;
                    }
                    (one.report.restored, one.report.spared) = (undone.restored, undone.spared);
                    one.report.irreversible = undone.irreversible;
                }
                Err(error) => one.fault = Some(error.to_string()),
            }
            retreat.restorations.push(one);
        }
        Ok(())
    }

    async fn pay_handlers(&self, changed: &[String], retreat: &mut Retreat) {
        let witness = Rc::new(Witness::new(self.spectator.clone()));
        let payer = self.own_run(Purpose::PayHandlers, changed, &witness);
        let paid = payer.execute(self.playbooks.to_vec()).await;
        retreat.still_red.extend(witness.judge("the handlers", &payer, paid).err().into_iter().flatten());
        for one in &mut retreat.restorations {
            one.report.count_as_run(|what| witness.saw_handler(&one.host, what));
        }
    }

    fn own_run(&self, purpose: Purpose, hosts: &[String], witness: &Rc<Witness>) -> Run {
        let waves = &self.ledger.run;
        let run = RunInfo { id: format!("{}-rest", waves.id), command: UNDO.to_owned(), ..waves.clone() };
        let ledger = Some(LedgerOptions { purpose, run, ..self.ledger.clone() });
        self.planning.part(self.options_aside(ledger), &self.playing(hosts), witness.clone())
    }
}
