//! Applies a plan in waves behind gates, and takes it back when one turns red.

mod gates;
mod hooks;
mod past;
mod preflight;
mod report;
mod retreat;
mod soak;
mod waves;
mod witness;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use aplomb_engine::ledger::{Account, LedgerOptions};
use aplomb_engine::switch::Switches;
use aplomb_engine::{Options, Run};
use aplomb_project::playbook::Play;
use aplomb_project::project_file::RolloutRules;
use aplomb_project::{Guard, HostId};
use aplomb_protocol::switch::{Record, Status};
use aplomb_template::{Error, Result};
use futures_util::future::join_all;

use self::gates::Gates;
use self::hooks::Hooks;
use self::retreat::Reach;
pub use self::soak::NO_FAILED_UNIT;
use self::witness::Witness;
pub use self::witness::unit_of;
use crate::plan::{Inputs, Planned};

pub use gates::pass_gates;
pub use past::{Past, Sights};
pub use report::{Alarm, Ending, Fate, Outage, Phase, Progress, Restoration, Retreat, Spectator};
pub use waves::{arrange, cut_into_waves, layout};

type Verdict = std::result::Result<(), Vec<Alarm>>;

/// What a rollout is given.
pub struct Brief<'r> {
    /// It has gone through `playbooks` in pretence, with its undo foreseen. The gates use its sessions.
    pub planning: &'r Run,
    pub account: &'r Account,
    pub playbooks: &'r [Vec<Play>],
    pub switches: &'r Switches,
    pub rules: &'r RolloutRules,
    pub gates: Vec<&'r Guard>,
    /// Gates that may be red until the change has reached their hosts.
    pub expect_red: &'r [String],
    /// For the waves' runs.
    pub ledger: LedgerOptions,
    pub spectator: Rc<dyn Spectator>,
}

/// A wave that has begun.
struct Wave {
    number: usize,
    /// With the run that changed each.
    hosts: Vec<(String, Record)>,
    /// Absent for an earlier controller's wave. It holds the hosts' locks, and a way in that a broken sshd
    /// leaves open.
    run: Option<Rc<Run>>,
    /// `before_wave` may have run for it, and `after_wave` has not.
    is_drained: bool,
    /// Those of its hosts that have no switch yet, so that nothing was written there.
    unarmed: Vec<String>,
}

pub struct Rollout<'r> {
    planning: &'r Run,
    account: &'r Account,
    playbooks: &'r [Vec<Play>],
    rules: &'r RolloutRules,
    expect_red: &'r [String],
    ledger: LedgerOptions,
    spectator: Rc<dyn Spectator>,
    switches: &'r Switches,
    /// Of the controllers before this one.
    earlier_runs: RefCell<BTreeSet<String>>,
    /// The runs that are being taken back. Hosts that demand approvals never block that.
    undoing: RefCell<Vec<String>>,
    /// By host: the units that the playbooks claim.
    units: HashSet<(&'r str, String)>,
    gates: Gates<'r>,
    hooks: Hooks,
    pub sights: Sights,
    begun: RefCell<Vec<Wave>>,
    /// Of each wave that has begun.
    witnesses: RefCell<Vec<Rc<Witness>>>,
}

impl<'r> Rollout<'r> {
    pub async fn new(brief: Brief<'r>) -> Result<Rollout<'r>> {
        let Brief { planning, account, playbooks, switches, rules, gates, expect_red, ledger, spectator } =
            brief;
        let names = || gates.iter().map(|gate| gate.name.as_str());
        if let Some(name) = expect_red.iter().find(|name| !names().any(|gate| gate == *name)) {
            return Err(Error::invalid(format!("--expect-red `{name}` is not in `rollout.gates`"))
                .suggesting(name, names()));
        }
        Ok(Rollout {
            hooks: Hooks::read(planning, rules)?,
            earlier_runs: RefCell::default(),
            undoing: RefCell::default(),
            units: account
                .claims
                .iter()
                .filter_map(|one| Some((one.machine.as_str(), unit_of(&one.claim.resource)?)))
                .collect(),
            switches,
            sights: Sights::take(planning, account).await?,
            gates: Gates::new(planning, gates),
            begun: RefCell::default(),
            witnesses: RefCell::default(),
            planning,
            account,
            playbooks,
            rules,
            expect_red,
            ledger,
            spectator,
        })
    }

    /// Carries the plan out, after the waves of `past` if it resumes those. An error means that nothing was
    /// written.
    pub async fn carry_out(&self, planned: &Planned, past: Option<&Past>) -> Result<Ending> {
        self.begun.replace(past.map(|past| past.waves_where(Past::is_landed)).unwrap_or_default());
        self.earlier_runs.replace(past.map(Past::runs).unwrap_or_default());
        let mut waves: Vec<Vec<String>> = self.begun.borrow().iter().map(Wave::names).collect();
        let landed = waves.len();
        waves.extend(self.waves_to_come(planned, &waves.concat(), past)?);
        self.check_beforehand(&waves[landed..].concat()).await?;
        self.warn_of_repeats(&planned.plan, waves.len());
        self.spectator.see(Progress::Waves { waves: &waves, landed });

        let record = Record {
            id: past.map_or(&self.ledger.run.id, |past| &past.id).clone(),
            plan: self.scope(),
            commit: planned.plan.commit.clone(),
            waves: waves.clone(),
            ..Record::default()
        };
        self.gates.wait_for(waves[landed..].concat());
        let mut inputs = planned.premises.inputs.clone();
        self.under_watch(async {
            if let Some(last) = landed.checked_sub(1) {
                // Its controller may have died before it could return them.
                if let Err(alarms) = self.around(Phase::Returning, last, &waves[last]).await {
                    return Some(self.retreat(alarms, Reach::AllMachines).await);
                }
            }
            for number in landed..waves.len() {
                if let Err(alarms) =
                    self.land(&mut inputs, &Record { wave: number as u32, ..record.clone() }).await
                {
                    return Some(self.retreat(alarms, Reach::AllMachines).await);
                }
            }
            None
        })
        .await
    }

    pub async fn take_back(&self, past: &Past) -> Result<Ending> {
        self.earlier_runs.replace(past.runs());
        self.take_waves_back(past.waves_where(Past::stands), Reach::AllMachines).await
    }

    /// On other machines its writes cannot be told from those of the waves that landed, so they stay.
    pub async fn take_open_wave_back(&self, past: &Past) -> Result<Ending> {
        self.take_waves_back(past.waves_where(Status::is_live), Reach::OwnHosts).await
    }

    async fn take_waves_back(&self, waves: Vec<Wave>, reach: Reach) -> Result<Ending> {
        self.begun.replace(waves);
        let waves: Vec<Vec<String>> = self.begun.borrow().iter().map(Wave::names).collect();
        self.spectator.see(Progress::Waves { waves: &waves, landed: waves.len() });
        self.under_watch(async { Some(self.retreat(Vec::new(), reach).await) }).await
    }

    async fn under_watch(&self, work: impl Future<Output = Option<Retreat>>) -> Result<Ending> {
        tokio::select! {
            retreat = self.switches.beating(work) => Ok(Ending { retreat, outages: self.gates.outages() }),
            error = self.gates.watch(|readings| self.spectator.see(Progress::Gates(readings))) => Err(error),
        }
    }

    fn waves_to_come(
        &self,
        planned: &Planned,
        done: &[String],
        past: Option<&Past>,
    ) -> Result<Vec<Vec<String>>> {
        let (plan, inventory) = (&planned.plan, self.planning.inventory());
        let done: HashSet<&str> = done.iter().map(String::as_str).collect();
        if let Some(change) = plan.changes.iter().find(|change| done.contains(change.host.as_str())) {
            let message =
                format!("{} on {} has moved since its wave landed", change.resource, change.machine());
            return Err(
                Error::invalid(message).with_hint("start a new rollout, or take this one back with --undo")
            );
        }
        let mut hosts = plan.affected_hosts();
        hosts.retain(|host| !done.contains(host));
        // Its plays run in every wave.
        let controller = inventory.name(inventory.localhost()).as_str();
        if hosts.len() + done.len() > 1 {
            hosts.retain(|host| *host != controller);
        }
        let mut kept: Vec<Vec<String>> = past.iter().flat_map(|past| past.waves.clone()).collect();
        let mut left: HashSet<&str> = hosts.iter().copied().collect();
        kept.iter_mut().for_each(|wave| wave.retain(|host| left.remove(host.as_str())));
        kept.retain(|wave| !wave.is_empty());
        hosts.retain(|host| left.contains(host));
        let Some(past) = past else { return arrange(&hosts, plan, self.rules, &inventory) };
        // The first controller may have had a --limit.
        if let Some(hosts) = preflight::first_of(&hosts) {
            let warning = Error::invalid(format!(
                "the rollout {} did not include {hosts}, so it changes nothing there",
                past.id
            ));
            self.spectator.see(Progress::Warning(&warning));
        }
        Ok(kept)
    }

    async fn land(&self, inputs: &mut Inputs, record: &Record) -> Verdict {
        let number = record.wave as usize;
        let hosts = &record.waves[number];
        unmoved(inputs.renew())?;
        let (run, witness) = self.run_for(hosts);
        let record = Record { run: self.ledger.run.id.clone(), ..record.clone() };
        let records = hosts.iter().map(|host| (host.clone(), record.clone())).collect();
        self.begun.borrow_mut().push(Wave {
            number,
            hosts: records,
            run: Some(run.clone()),
            is_drained: true,
            unarmed: hosts.clone(),
        });
        self.gates.wait_for(record.waves[number + 1..].concat());

        self.around(Phase::Draining, number, hosts).await?;
        self.enter(number, Phase::Applying);
        self.arm(&run, hosts, &record).await?;
        let applied = run.execute(self.playbooks.to_vec()).await;
        witness.judge("the playbook", &run, applied)?;
        self.require_no_new_host(&run)?;
        if run.trail().wrote_locally || witness.saw_fetch() {
            // What the wave itself wrote into the repository is part of the change.
            inputs.renew();
        } else if number > 0 {
            unmoved(inputs.renew())?;
        }
        self.enter(number, Phase::Soaking);
        self.soak(hosts, number + 1 == record.waves.len()).await?;
        self.around(Phase::Returning, number, hosts).await?;
        self.begun.borrow_mut().last_mut().into_iter().for_each(|wave| wave.is_drained = false);
        self.enter(number, Phase::Landed);
        Ok(())
    }

    /// One that the plan could not foresee has no wave, so its plays would never run.
    fn require_no_new_host(&self, wave: &Run) -> Verdict {
        let (inventory, foreseen) = (wave.inventory(), self.planning.inventory().len());
        let detail = "The plan could not predict this host, so it has no wave. List it in the inventory, or use `apply`.";
        let new = inventory.hosts().filter(|host| host.0 >= foreseen);
        none_of(new.map(|host| Alarm::new("add_host", Some(inventory.name(host).as_str()), detail)).collect())
    }

    /// It starts from what the wave before it learned.
    fn run_for(&self, hosts: &[String]) -> (Rc<Run>, Rc<Witness>) {
        let witness = Rc::new(Witness::new(self.spectator.clone()).protecting(&self.rules.limits.protected));
        self.witnesses.borrow_mut().push(witness.clone());
        let begun = self.begun.borrow();
        let before = begun.last().and_then(|wave| wave.run.as_deref()).unwrap_or(self.planning);
        let options = Options { ledger: Some(self.ledger.clone()), ..before.options().clone() };
        (before.part(options, &self.playing(hosts), witness.clone()).into(), witness)
    }

    async fn arm(&self, run: &Run, hosts: &[String], record: &Record) -> Verdict {
        let (mut alarms, mut frail) = (Vec::new(), HashMap::new());
        for (host, armed) in hosts.iter().zip(self.switches.arm(run, hosts, record).await) {
            match armed {
                Ok(armed) => frail.extend(armed.frailty.map(|why| (why, host))),
                Err(why) => alarms.push(Alarm::new("the dead-man switch", Some(host), why)),
            }
        }
        let unarmed = || alarms.iter().filter_map(|alarm| alarm.host.clone()).collect();
        self.begun.borrow_mut().last_mut().into_iter().for_each(|wave| wave.unarmed = unarmed());
        for (why, host) in frail {
            let warning =
                Error::invalid(format!("the dead-man switch on {host} would not survive a reboot: {why}"));
            self.spectator.see(Progress::Warning(&warning));
        }
        none_of(alarms)
    }

    /// For hooks, and for the runs that take the waves back.
    fn options_aside(&self, ledger: Option<LedgerOptions>) -> Options {
        let mut options = Options { ledger, ..self.planning.options().clone() };
        options.passes.otherwise.undoes.clone_from(&self.undoing.borrow());
        options
    }

    /// The hosts, and the controller, whose plays may prepare what theirs need.
    fn playing(&self, hosts: &[String]) -> Vec<HostId> {
        let inventory = self.planning.inventory();
        hosts.iter().filter_map(|host| inventory.find(host)).chain([inventory.localhost()]).collect()
    }

    fn enter(&self, wave: usize, phase: Phase) {
        self.spectator.see(Progress::Phase { wave, phase });
    }
}

impl Wave {
    fn names(&self) -> Vec<String> {
        self.hosts.iter().map(|(host, _)| host.clone()).collect()
    }
}

fn unmoved(moved: Option<String>) -> Verdict {
    let detail =
        |file| format!("{file} changed during the rollout, so hosts would get what no canary tried.");
    none_of(moved.into_iter().map(|file| Alarm::new("the repository", None, detail(file))).collect())
}

fn none_of(alarms: Vec<Alarm>) -> Verdict {
    if alarms.is_empty() { Ok(()) } else { Err(alarms) }
}

/// All results, or the alarms of those that have none.
async fn all<T>(
    work: impl IntoIterator<Item = impl Future<Output = std::result::Result<T, Alarm>>>,
) -> std::result::Result<Vec<T>, Vec<Alarm>> {
    let (mut done, mut alarms) = (Vec::new(), Vec::new());
    for result in join_all(work).await {
        match result {
            Ok(value) => done.push(value),
            Err(alarm) => alarms.push(alarm),
        }
    }
    none_of(alarms).map(|()| done)
}
