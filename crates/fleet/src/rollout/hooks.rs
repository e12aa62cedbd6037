//! The playbooks around a wave, and the one for a failure.

use std::path::PathBuf;
use std::rc::Rc;

use aplomb_engine::{Options, Run};
use aplomb_project::combine;
use aplomb_project::playbook::Play;
use aplomb_project::project_file::RolloutRules;
use aplomb_protocol::ledger::Handled;
use aplomb_protocol::switch::Report;
use aplomb_template::{Error, Result, Value, dict};

use super::witness::Witness;
use super::{Alarm, Phase, Rollout};

pub struct Hook {
    key: &'static str,
    plays: Vec<Play>,
}

pub struct Hooks {
    pub before_wave: Option<Hook>,
    pub after_wave: Option<Hook>,
    pub on_failure: Option<Hook>,
}

impl Hooks {
    /// Read before the first write, so that a mistake in one cannot show when it is needed.
    pub fn read(run: &Run, rules: &RolloutRules) -> Result<Hooks> {
        let read = |key, path: &Option<PathBuf>| {
            let plays = path.as_ref().map(|path| run.read_playbook(path)).transpose();
            let plays = plays.map_err(|error| error.context(format!("`rollout.{key}`")))?;
            plays.iter().try_for_each(|plays| run.check_modules(std::slice::from_ref(plays)))?;
            Ok::<_, Error>(plays.map(|plays| Hook { key, plays }))
        };
        Ok(Hooks {
            before_wave: read("before_wave", &rules.before_wave)?,
            after_wave: read("after_wave", &rules.after_wave)?,
            on_failure: read("on_failure", &rules.on_failure)?,
        })
    }

    /// A hook that names no host cannot do its job. `waved` are the hosts of all waves.
    pub fn check_hosts(&self, run: &Run, waved: &[&str]) -> Result<Vec<Error>> {
        let (inventory, mut warnings) = (run.inventory(), Vec::new());
        for hook in [&self.before_wave, &self.after_wave, &self.on_failure].into_iter().flatten() {
            let patterns = hook.plays.iter().filter_map(|play| play.keyword("hosts")?.as_text());
            for pattern in patterns.filter(|pattern| !pattern.is_template()) {
                let hosts = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?.hosts;
                let fault = |problem| {
                    Error::invalid(format!("`{pattern}` in `rollout.{}` {problem}", hook.key))
                        .at(pattern.origin())
                };
                let plays = |host: &aplomb_project::HostId| {
                    *host == inventory.localhost() || waved.contains(&inventory.name(*host).as_str())
                };
                if hosts.is_empty() {
                    return Err(fault("matches no host").suggesting(pattern, inventory.names()));
                } else if hook.key != "on_failure" && !hosts.iter().any(plays) {
                    let hint = "it runs on each wave's own hosts; reach others with `delegate_to`";
                    warnings.push(fault("is in no wave, so its play never runs").with_hint(hint));
                }
            }
        }
        Ok(warnings)
    }
}

impl Rollout<'_> {
    /// Runs `before_wave` or `after_wave` on `hosts`.
    pub(super) async fn around(
        &self,
        phase: Phase,
        wave: usize,
        hosts: &[String],
    ) -> std::result::Result<(), Vec<Alarm>> {
        let hook = if phase == Phase::Draining { &self.hooks.before_wave } else { &self.hooks.after_wave };
        let Some(hook) = hook.as_ref().filter(|_| !hosts.is_empty()) else { return Ok(()) };
        self.enter(wave, phase);
        let witness = Rc::new(Witness::new(self.spectator.clone()));
        let run =
            self.planning.part(self.hook_options(wave, hosts, &[]), &self.playing(hosts), witness.clone());
        witness.judge(hook.key, &run, run.execute(vec![hook.plays.clone()]).await)
    }

    /// Runs `on_failure`, on whichever hosts it names. `None` if there is none.
    pub(super) async fn fail_over(
        &self,
        wave: usize,
        hosts: &[String],
        alarms: &[Alarm],
    ) -> Option<Vec<Alarm>> {
        let hook = self.hooks.on_failure.as_ref()?;
        let witness = Rc::new(Witness::new(self.spectator.clone()));
        let run = self.planning.again_with(self.hook_options(wave, hosts, alarms), witness.clone());
        Some(
            witness
                .judge(hook.key, &run, run.execute(vec![hook.plays.clone()]).await)
                .err()
                .unwrap_or_default(),
        )
    }

    /// Plays `rollout.revert` on a host that could not run all of it, and corrects its report.
    pub(super) async fn finish_revert(&self, wave: usize, host: &str, report: &mut Report) {
        let Some((play, names)) = self.switches.revert_by_controller(host) else { return };
        if !report.spared.iter().any(|one| names.contains(&&one.what)) {
            return;
        }
        let (hosts, witness) = ([host.to_owned()], Rc::new(Witness::new(self.spectator.clone())));
        let playing = Vec::from_iter(self.planning.inventory().find(host));
        let run = self.planning.part(self.hook_options(wave, &hosts, &[]), &playing, witness.clone());
        match witness.judge("revert", &run, run.execute(vec![vec![play.clone()]]).await) {
            Ok(()) => report.count_as_run(|what| names.iter().any(|name| *name == what)),
            Err(alarms) => {
                report.spared.extend(
                    alarms.into_iter().map(|one| Handled { what: one.what, result: Err(one.detail) }),
                );
            }
        }
    }

    /// Hooks keep no ledger: the waves hold the locks, and undoing a wave must not undo its drain.
    fn hook_options(&self, wave: usize, hosts: &[String], alarms: &[Alarm]) -> Options {
        let mut options = Options { limit: None, start_at_task: None, ..self.options_aside(None) };
        (options.settings.tags_run, options.settings.tags_skip) = Default::default();
        let list = |names: Vec<&String>| {
            Value::from(names.into_iter().map(|name| name.as_str().into()).collect::<Vec<Value>>())
        };
        let gates: indexmap::IndexSet<&String> = alarms.iter().map(|alarm| &alarm.what).collect();
        let variables = dict! {
            "aplomb_wave" => wave as i64 + 1,
            "aplomb_wave_hosts" => list(hosts.iter().collect()),
            "aplomb_failed_gates" => list(gates.into_iter().collect()),
        };
        combine(&mut options.extra_vars, &variables.into(), false);
        options
    }
}
