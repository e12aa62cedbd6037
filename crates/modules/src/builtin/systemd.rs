use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, Resource, fields};

use crate::change::Effect;
use crate::change::unit::{Manager, Systemd as Options, UnitAction, UnitChange};
use crate::host::snapshot::state_from;
use crate::host::units::{Scope, Unit, UnitFile};
use crate::params::Params;
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Systemd;

choices! {
    pub enum Wanted { Reloaded = "reloaded", Restarted = "restarted", Started = "started", Stopped = "stopped" }
}

params! {
    pub struct Args {
        /// One unit. A name without a type means a service.
        name ["service", "unit"]: Option<String>,
        /// `started` and `stopped` act only when needed. `restarted` and `reloaded` always act, and start a unit
        /// that is not running.
        state: Option<Wanted>,
        /// Whether the unit starts at boot.
        enabled: Option<bool>,
        /// Whether the unit is kept from starting at all.
        masked: Option<bool>,
        /// Replace links that are in the way of enabling or masking.
        force: bool = "false",
        /// First have systemd read its unit files again. This alone reports no change.
        daemon_reload ["daemon-reload"]: bool = "false",
        /// First have systemd run its own program again. This alone reports no change.
        daemon_reexec ["daemon-reexec"]: bool = "false",
        /// Whose units: the system's, the running user's, or those that all users get.
        scope: Scope = "system",
        /// Queue the job and do not wait for it.
        no_block: bool = "false",
    }
}

#[derive(Debug, Default)]
pub struct State {
    unit: Unit,
    /// Read only where the plan depends on it.
    file: UnitFile,
    has_script: bool,
    is_offline: bool,
    status: Fields,
}

impl Wanted {
    pub(super) fn action(self, is_running: bool) -> Option<UnitAction> {
        match (self, is_running) {
            (Wanted::Started, true) | (Wanted::Stopped, false) => None,
            (Wanted::Stopped, true) => Some(UnitAction::Stop),
            (Wanted::Restarted, true) => Some(UnitAction::Restart),
            (Wanted::Reloaded, true) => Some(UnitAction::Reload),
            (_, false) => Some(UnitAction::Start),
        }
    }
}

impl Args {
    fn unit(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !name.is_empty())
    }

    /// The return values that repeat what was asked for.
    pub(super) fn reached(&self) -> Fields {
        let mut fields = fields! { "name" => self.name.clone() };
        if self.unit().is_some() {
            let state =
                self.state.map(|wanted| if wanted == Wanted::Stopped { "stopped" } else { "started" });
            fields.extend(self.enabled.map(|enabled| ("enabled".to_owned(), enabled.into())));
            fields.extend(state.map(|state| ("state".to_owned(), state.into())));
        }
        fields
    }

    /// A task that only restarts or reloads manages nothing.
    pub(super) fn claim(&self, unit: Resource, claims: &mut Claims) {
        let lasting = self.state.filter(|wanted| matches!(wanted, Wanted::Started | Wanted::Stopped));
        let given = [
            lasting.map(|wanted| ("state", wanted.to_string())),
            self.enabled.map(|enabled| ("enabled", enabled.to_string())),
            self.masked.map(|masked| ("masked", masked.to_string())),
        ];
        if given.iter().any(Option::is_some) {
            claims.named(unit, state_from(given.into_iter().flatten()));
        }
    }

    pub(super) fn excuse(&self, difference: &Difference) -> Option<Remark> {
        let verb = match self.state? {
            Wanted::Restarted => "restart",
            Wanted::Reloaded => "reload",
            Wanted::Started | Wanted::Stopped => return None,
        };
        (difference.property == "state")
            .then(|| Remark::Action(format!("{verb} {}", difference.resource.name)))
    }

    fn check(&self) -> Result<()> {
        let needs_name = [
            ("state", self.state.is_some()),
            ("enabled", self.enabled.is_some()),
            ("masked", self.masked.is_some()),
        ];
        let Some(name) = &self.name else {
            return match needs_name.iter().find(|(_, is_given)| *is_given) {
                Some((key, _)) => {
                    Err(Failure::new(format!("missing parameter(s) required by '{key}': name")))
                }
                None => Ok(()),
            };
        };
        match name.chars().find(|letter| "*?[".contains(*letter)) {
            Some(wildcard) => Err(Failure::new(format!(
                "A unit's name cannot be a glob pattern, found '{wildcard}' in service name: {name}"
            ))),
            None => Ok(()),
        }
    }
}

impl Module for Systemd {
    const NAME: &'static str = "systemd";
    const SUMMARY: &'static str = "Starts, stops, enables and masks systemd units.";
    const PART: Part = Part::UNIT;

    type Args = Args;
    type State = State;

    fn foresee(calls: &[&Fields], host: &mut Host) {
        for call in calls {
            if let Ok(args) = Args::parse(call, host)
                && let Some(name) = args.unit()
            {
                host.foresee_unit(args.scope, name);
            }
        }
    }

    fn prepare(args: &Args, _: &mut Host) -> Result<Vec<Change>> {
        args.check()?;
        let reload = args.daemon_reload.then_some(UnitChange::ReloadManager(args.scope));
        let reexec = args.daemon_reexec.then_some(UnitChange::ReexecManager(args.scope));
        Ok(reload.into_iter().chain(reexec).map(Change::from).collect())
    }

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let mut state = State::default();
        let Some(name) = args.unit() else { return Ok(state) };
        state.unit = host.unit(args.scope, name)?;
        let is_answered = !state.unit.load_state.is_empty();
        if args.enabled.is_some() || args.masked.is_some() || !is_answered {
            state.file = host.unit_file(args.scope, name)?;
        }
        state.has_script = !state.is_known() && host.init_script(name)?.is_some();
        state.is_offline = !is_answered && host.is_offline();
        if host.detailed && is_answered {
            state.status = host.unit_status(args.scope, name)?;
        }
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let mut plan = Plan::default();
        let Some(name) = args.unit() else { return Ok(plan) };
        state.check(args, name)?;
        if state.has_script {
            plan.warnings
                .push(format!("systemd knows no unit {name}, but there is an init script of that name."));
        }
        let mut actions = file_actions(args, &state.file);
        if let Some(wanted) = args.state {
            let is_running = match state.unit.active_state.as_str() {
                "" if state.is_offline => {
                    plan.warnings.push(format!("systemd is not running here, so {name} was not {wanted}."));
                    None
                }
                "" => return Err(Failure::new("Service is in unknown state").with("status", Fields::new())),
                "deactivating" => Some(wanted == Wanted::Stopped),
                _ => Some(state.unit.is_running()),
            };
            actions.extend(is_running.and_then(|is_running| Some((wanted.action(is_running)?, is_running))));
        }
        let manager =
            Manager::Systemd(Options { scope: args.scope, force: args.force, no_block: args.no_block });
        let act =
            |(action, was)| UnitChange::Act { manager: manager.clone(), name: name.to_owned(), action, was };
        plan.changes = actions.into_iter().map(act).map(Change::from).collect();
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let Some(name) = args.unit() else { return };
        args.claim(args.scope.resource(name), claims);
        if state.is_offline && matches!(args.state, Some(Wanted::Started | Wanted::Stopped)) {
            claims.not_compared(format!("systemd is not running, so nothing tells whether {name} runs"));
        }
        // As in Ansible, neither is changed. But neither is as wanted.
        if args.state == Some(Wanted::Started) && state.unit.active_state == "activating" {
            claims.not_compared(format!("{name} is still starting, or keeps crashing"));
        }
        if args.masked == Some(false) && state.file.state == "masked-runtime" {
            claims.not_compared(format!("{name} is masked until the next boot"));
        }
    }

    fn excuse(args: &Args, _: &State, difference: &Difference) -> Option<Remark> {
        args.excuse(difference)
    }

    fn report(args: &Args, state: &State, _: &[Effect], _: &mut Host, outcome: &mut Outcome) -> Result<()> {
        outcome.fields = args.reached();
        outcome.fields.insert("status".to_owned(), state.status.clone().into());
        Ok(())
    }
}

impl State {
    fn is_known(&self) -> bool {
        match self.unit.load_state.as_str() {
            "" => !self.file.state.is_empty(),
            state => state != "not-found",
        }
    }

    fn check(&self, args: &Args, name: &str) -> Result<()> {
        let problem = self.unit.problem.as_deref();
        let message = match (self.unit.load_state.as_str(), problem) {
            ("" | "masked" | "not-found", _) | (_, None) if self.is_known() || self.has_script => {
                return Ok(());
            }
            ("", Some(problem)) if args.scope != Scope::Global && problem.contains(" bus") => {
                problem.to_owned()
            }
            // Masking makes a unit exist.
            ("" | "not-found", _) if args.masked == Some(true) => return Ok(()),
            ("" | "not-found", _) if args.enabled.is_none() && args.state.is_none() => return Ok(()),
            ("" | "not-found", _) => {
                return Err(Failure::lacking(format!("Could not find the requested service {name}: host")));
            }
            _ => format!("Error loading unit file '{name}': {}", problem.unwrap_or_default()),
        };
        Err(Failure::new(message))
    }
}

/// Each with what it finds. The mask comes first, and hides whether the unit is enabled.
fn file_actions(args: &Args, file: &UnitFile) -> Vec<(UnitAction, bool)> {
    let was_masked = file.state == "masked";
    let mask = args.masked.filter(|masked| *masked != was_masked);
    let enable = args.enabled.filter(|enabled| match mask {
        None => *enabled != file.enabled,
        Some(true) => *enabled,
        Some(false) => true,
    });
    let mask = mask.map(|masked| (if masked { UnitAction::Mask } else { UnitAction::Unmask }, was_masked));
    let enable =
        enable.map(|enabled| (if enabled { UnitAction::Enable } else { UnitAction::Disable }, !enabled));
    mask.into_iter().chain(enable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::{claimed, planned};

    fn state(load_state: &str, active_state: &str, file: &str) -> State {
        let problem = (load_state != "loaded").then(|| "why".to_owned());
        State {
            unit: Unit {
                load_state: load_state.into(),
                active_state: active_state.into(),
                problem,
                ..Unit::default()
            },
            file: UnitFile { state: file.into(), enabled: matches!(file, "enabled" | "static") },
            ..State::default()
        }
    }

    #[test]
    fn claims() {
        let off = state("loaded", "inactive", "disabled");
        let offline = State { is_offline: true, ..state("", "", "disabled") };
        let cases = [
            ("state=started enabled=yes", &off, "unit:a.service enabled=true state=started"),
            ("masked=no scope=user", &off, "unit:user/a.service masked=false"),
            (
                "state=started",
                &state("loaded", "activating", ""),
                r#"unit:a.service state=started; NotCompared("a is still starting, or keeps crashing")"#,
            ),
            (
                "masked=no",
                &state("masked", "inactive", "masked-runtime"),
                r#"unit:a.service masked=false; NotCompared("a is masked until the next boot")"#,
            ),
            ("state=restarted", &off, r#"Action("restart a.service")"#),
            (
                "state=reloaded enabled=no",
                &off,
                r#"unit:a.service enabled=false; Action("reload a.service")"#,
            ),
            (
                "state=stopped",
                &offline,
                r#"unit:a.service state=stopped; NotCompared("systemd is not running, so nothing tells whether a runs")"#,
            ),
        ];
        for (words, state, expected) in cases {
            assert_eq!(claimed::<Systemd>(&format!("name=a {words}"), state), expected, "{words}");
        }
    }

    #[test]
    fn plans() {
        let (on, off) = (state("loaded", "active", "enabled"), state("loaded", "inactive", "disabled"));
        let (masked, missing) = (state("masked", "inactive", "masked"), state("not-found", "inactive", ""));
        let template = state("", "", "disabled");
        let cases = [
            ("state=started enabled=yes masked=no", &on, ""),
            ("state=stopped enabled=no", &off, ""),
            ("state=started enabled=yes", &off, "enabled false>true; state stopped>started"),
            ("state=stopped enabled=no", &on, "enabled true>false; state started>stopped"),
            ("state=restarted", &on, "state started>restarted"),
            ("state=reloaded", &on, "state started>reloaded"),
            ("state=reloaded", &off, "state stopped>started"),
            ("state=stopped", &state("loaded", "failed", ""), ""),
            ("state=started", &state("loaded", "activating", ""), ""),
            ("state=started", &state("loaded", "deactivating", ""), "state stopped>started"),
            ("state=stopped", &state("loaded", "deactivating", ""), "state started>stopped"),
            ("enabled=yes", &state("loaded", "inactive", "static"), ""),
            ("masked=yes enabled=no", &on, "masked false>true"),
            ("masked=yes enabled=no state=stopped", &masked, ""),
            ("masked=no enabled=yes", &masked, "masked true>false; enabled false>true"),
            ("masked=no", &missing, ""),
            ("masked=yes state=stopped", &missing, "masked false>true"),
            ("state=stopped", &missing, "Could not find the requested service a: host"),
            (
                "enabled=yes",
                &State { has_script: true, ..state("not-found", "inactive", "") },
                "enabled false>true",
            ),
            ("state=stopped", &state("bad-setting", "inactive", ""), "Error loading unit file 'a': why"),
            ("enabled=yes", &template, "enabled false>true"),
            ("state=started", &template, "Service is in unknown state"),
            ("state=started", &State { is_offline: true, ..state("", "", "disabled") }, ""),
            ("enabled=yes", &state("", "", ""), "Could not find the requested service a: host"),
        ];
        for (words, state, expected) in cases {
            let plan = planned::<Systemd>(&format!("name=a {words}"), state);
            assert_eq!(plan.replace("unit:a.service ", ""), expected, "{words} {state:?}");
        }
    }
}
