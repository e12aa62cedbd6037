//! Taking the waves back, the latest first.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Options, Run};
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Handled, RunInfo};
use aplomb_protocol::switch::{Record, Status};
use aplomb_template::Result;
use futures_util::future::{join, join_all};

use super::witness::Witness;
use super::{Alarm, Phase, Progress, Restoration, Retreat, Rollout, Wave};
use crate::guards::Reading;
use crate::upkeep::Machines;
use crate::upkeep::history::{History, UNDO};

impl Rollout<'_> {
    pub(super) async fn retreat(&self, causes: Vec<Alarm>) -> Retreat {
        let waves = self.begun.take();
        let (number, latest) = waves.last().map(|wave| (wave.number, wave.names())).unwrap_or_default();
        if !causes.is_empty() {
            self.spectator.see(Progress::Halted { alarms: &causes });
        }
        let mut retreat =
            Retreat { waves: waves.len(), has_revert: !self.rules.revert.is_empty(), ..Retreat::default() };
        // A standby is needed at once, even if a host takes its whole deadline to heal.
        let failover =
            async { if causes.is_empty() { None } else { self.fail_over(number, &latest, &causes).await } };
        let (failover, ()) = join(failover, self.undo_all(waves, &mut retreat)).await;
        Retreat { causes, failover, ..retreat }
    }

    async fn undo_all(&self, waves: Vec<Wave>, retreat: &mut Retreat) {
        let changed: Vec<String> = waves.iter().flat_map(Wave::names).collect();
        let runs: BTreeSet<String> =
            waves.iter().flat_map(|wave| &wave.hosts).map(|(_, record)| record.run.clone()).collect();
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
        if self.leaves_work(&changed, retreat)
            && let Err(error) = self.sweep(&changed, &runs, retreat).await
        {
            retreat.still_red.push(Alarm::new("the undo on other machines", None, error.to_string()));
        }
        let settled = Instant::now() + self.rules.settle;
        let counts = |reading: &Reading| !self.expect_red.contains(&reading.guard);
        let (gates, logins) =
            join(self.stay_green(counts, Duration::ZERO), self.log_in(&changed, settled)).await;
        retreat.still_red.extend(gates.err().into_iter().chain(logins.err()).flatten());
        let drained = self.give_back(0, out_of_service, retreat).await;
        retreat.drained = drained.into_iter().filter(|_| self.hooks.before_wave.is_some()).collect();
    }

    async fn undo(&self, wave: &Wave, stand_in: &Run, host: &str, record: &Record) -> Restoration {
        let run = wave.work.as_ref().map_or(stand_in, |work| &work.run);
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
        let was_rerun = |what: &str| report.ran.iter().any(|ran| ran.what == what);
        let had_effect = |what: &str| match &wave.work {
            _ if what.parse::<Resource>().is_ok() => true,
            Some(work) => work.witness.saw_effect(&host, what),
            None => !was_rerun(what),
        };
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
        let red = self.stay_green(is_theirs, Duration::ZERO).await.err().unwrap_or_default();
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

    /// Whether something was written outside the hosts' switches, or they could not run a handler.
    fn leaves_work(&self, changed: &[String], retreat: &Retreat) -> bool {
        self.writes_elsewhere
            || retreat.restorations.iter().any(|one| !one.report.spared.is_empty())
            || changed.iter().any(|host| !self.switches.needs_controller(host).is_empty())
    }

    /// Undoes `runs` on the machines that tasks were delegated to, and runs the handlers still owed.
    async fn sweep(&self, changed: &[String], runs: &BTreeSet<String>, retreat: &mut Retreat) -> Result<()> {
        let witness = Rc::new(Witness::new(self.spectator.clone()));
        let undoer = self.own_run(Purpose::Compare, changed, &witness);
        undoer.execute(self.playbooks.to_vec()).await?;
        let account = undoer.take_account();
        let machines = Machines::of(&undoer, &account);
        let history = History::read(&machines).await;
        for episode in history.episodes.iter().filter(|episode| runs.contains(&episode.run.id)) {
            let undone = machines.each(async |ledger| history.undo(ledger, episode, false).await).await;
            for (host, undone) in undone.into_iter().filter(|(host, _)| !changed.contains(host)) {
                let mut one = Restoration { host, ..Restoration::default() };
                match undone {
                    Ok(undone) if undone == Default::default() => continue,
                    Ok(undone) => {
                        (one.report.restored, one.report.spared) = (undone.restored, undone.spared);
                        one.report.irreversible = undone.irreversible;
                    }
                    Err(error) => one.fault = Some(error.to_string()),
                }
                retreat.restorations.push(one);
            }
        }
        let payer = self.own_run(Purpose::PayHandlers, changed, &witness);
        let paid = payer.execute(self.playbooks.to_vec()).await;
        retreat.still_red.extend(witness.judge("the handlers", &payer, paid).err().into_iter().flatten());
        for one in &mut retreat.restorations {
            let is_paid = |left: &mut Handled| witness.saw_handler(&one.host, &left.what);
            let paid: Vec<Handled> = one.report.spared.extract_if(.., is_paid).collect();
            one.report
                .ran
                .extend(paid.into_iter().map(|paid| Handled { result: Ok("ran".to_owned()), ..paid }));
        }
        Ok(())
    }

    fn own_run(&self, purpose: Purpose, hosts: &[String], witness: &Rc<Witness>) -> Run {
        let waves = &self.ledger.run;
        let run = RunInfo { id: format!("{}-rest", waves.id), command: UNDO.to_owned(), ..waves.clone() };
        let ledger = Some(LedgerOptions { purpose, run, ..self.ledger.clone() });
        self.planning.part(
            Options { ledger, ..self.planning.options().clone() },
            &self.playing(hosts),
            witness.clone(),
        )
    }
}
