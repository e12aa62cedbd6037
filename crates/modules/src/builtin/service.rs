use std::time::Duration;

use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, fields};

use super::systemd::{self, Systemd, Wanted};
use crate::change::Effect;
use crate::change::unit::{Manager, Script, UnitAction, UnitChange};
use crate::host::units::Scope;
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Service;

params! {
    pub struct Args {
        /// The service manager: `systemd`, `sysvinit`, or `auto` to detect it. Any other word detects it too.
        r#use: String = "auto",
        /// Words that follow the action on an init script's command line.
        arguments ["args"]: Option<String>,
        /// For an init script with no `status`: the service runs if a process's command line holds this text.
        pattern: Option<String>,
        /// The OpenRC runlevel that `enabled` is about. If left out, `default`.
        runlevel: Option<String>,
        /// Seconds between stopping and starting, when an init script is restarted.
        sleep: Option<i64>,
    }
    .. unit: systemd::Args
}

pub struct State {
    route: Route,
    found: Found,
}

/// Ansible hands the task to one of three modules, and each has its own return values.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Systemd,
    SysV,
    Generic,
}

enum Found {
    Unit(Box<systemd::State>),
    Script { script: Script, is_enabled: bool, is_running: bool },
}

impl Args {
    fn route(&self, host: &mut Host) -> Route {
        let asked = self.r#use.to_lowercase();
        match asked.rsplit('.').next().filter(|name| *name != "auto").unwrap_or(host.service_manager()) {
            "systemd" | "systemd_service" => Route::Systemd,
            "sysvinit" => Route::SysV,
            _ => Route::Generic,
        }
    }

    fn uses_systemd(&self, host: &mut Host) -> bool {
        let route = self.route(host);
        route == Route::Systemd || route == Route::Generic && host.service_manager() == "systemd"
    }

    fn script_service(&self) -> Result<&str> {
        let unit = &self.unit;
        let only_systemd = [
            ("daemon_reload", unit.daemon_reload),
            ("daemon_reexec", unit.daemon_reexec),
            ("force", unit.force),
            ("masked", unit.masked.is_some()),
            ("no_block", unit.no_block),
            ("scope", unit.scope != Scope::System),
        ];
        if let Some((key, _)) = only_systemd.iter().find(|(_, is_given)| *is_given) {
            return Err(Failure::new(format!(
                "The parameter {key} needs systemd, which does not run this service."
            )));
        }
        if unit.state.is_none() && unit.enabled.is_none() {
            return Err(Failure::new("one of the following is required: state, enabled"));
        }
        unit.name.as_deref().ok_or_else(|| Failure::new("missing required arguments: name"))
    }
}

impl Module for Service {
    const NAME: &'static str = "service";
    const SUMMARY: &'static str = "Starts, stops and enables services under systemd, SysV init or OpenRC.";
    const PART: Part = Part::UNIT;

    type Args = Args;
    type State = State;

    fn foresee(calls: &[&Fields], host: &mut Host) {
        Systemd::foresee(calls, host);
    }

    fn prepare(args: &Args, host: &mut Host) -> Result<Vec<Change>> {
        if args.uses_systemd(host) { Systemd::prepare(&args.unit, host) } else { Ok(Vec::new()) }
    }

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        let found = match args.uses_systemd(host) {
            true => Found::Unit(Box::new(Systemd::observe(&args.unit, payload, host)?)),
            false => observe_script(args, host)?,
        };
        Ok(State { route: args.route(host), found })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        match &state.found {
            Found::Unit(unit) => plan_unit(args, unit),
            Found::Script { script, is_enabled, is_running } => {
                Ok(plan_script(args, state.route, script, *is_enabled, *is_running))
            }
        }
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        match &state.found {
            Found::Unit(unit) => Systemd::claim(&args.unit, unit, claims),
            Found::Script { script, .. } => args.unit.claim(script.resource(), claims),
        }
    }

    fn excuse(args: &Args, _: &State, difference: &Difference) -> Option<Remark> {
        args.unit.excuse(difference)
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        match (state.route, &state.found) {
            (Route::Systemd, Found::Unit(unit)) => Systemd::report(&args.unit, unit, effects, host, outcome)?,
            (Route::SysV, _) => outcome.fields = sysv_fields(&args.unit, effects, outcome),
            _ => outcome.fields = args.unit.reached(),
        }
        Ok(())
    }
}

fn observe_script(args: &Args, host: &mut Host) -> Result<Found> {
    let name = args.script_service()?;
    let Some(path) = host.init_script(name)? else {
        let manager = host.service_manager();
        return Err(Failure::lacking(format!(
            "Could not find the requested service {name}: it has no script in /etc/init.d, and the host's \
             service manager is {manager}"
        )));
    };
    let is_openrc = args.route(host) == Route::Generic && host.which("rc-update").is_some();
    let runlevel = is_openrc.then(|| args.runlevel.clone().unwrap_or_else(|| "default".to_owned()));
    let is_enabled = match &runlevel {
        Some(runlevel) => host.script_is_in_runlevel(name, runlevel)?,
        None => host.script_starts_at_boot(name)?,
    };
    let is_running = match (args.unit.state, args.pattern.as_deref()) {
        (None, _) => false,
        (_, None | Some("")) => match host.script_is_running(&path)? {
            Some(answer) => answer,
            None => host.has_process(name)?,
        },
        (_, Some(pattern)) => host.has_process(pattern)?,
    };
    let arguments = aplomb_pytext::shell::split(args.arguments.as_deref().unwrap_or_default())
        .map_err(|error| Failure::new(format!("value of arguments cannot be split into words: {error}")))?;
    let pause = Duration::from_secs(args.sleep.unwrap_or(0).max(0).unsigned_abs());
    Ok(Found::Script { script: Script { path, arguments, pause, runlevel }, is_enabled, is_running })
}

fn plan_unit(args: &Args, state: &systemd::State) -> Result<Plan> {
    let mut plan = Systemd::plan(&args.unit, state)?;
    let only_scripts = [
        ("pattern", args.pattern.is_some()),
        ("runlevel", args.runlevel.is_some()),
        ("sleep", args.sleep.is_some()),
        ("arguments", args.arguments.is_some()),
    ];
    let unused = only_scripts.iter().filter(|(_, is_given)| *is_given);
    plan.warnings.extend(unused.map(|(key, _)| format!("The parameter {key} has no effect under systemd.")));
    Ok(plan)
}

fn plan_script(args: &Args, route: Route, script: &Script, is_enabled: bool, is_running: bool) -> Plan {
    let systemd::Args { name, enabled, state, .. } = &args.unit;
    let boot = enabled.filter(|enabled| *enabled != is_enabled);
    let boot =
        boot.map(|enabled| (if enabled { UnitAction::Enable } else { UnitAction::Disable }, is_enabled));
    let job = match state {
        // A script's `status` can be wrong, and these must not be lost to that.
        Some(Wanted::Restarted) => Some(UnitAction::Restart),
        Some(Wanted::Reloaded) if route == Route::SysV => Some(UnitAction::Reload),
        _ => state.and_then(|wanted| wanted.action(is_running)),
    };
    let act = |(action, was)| {
        let (manager, name) = (Manager::Script(script.clone()), name.clone().unwrap_or_default());
        UnitChange::Act { manager, name, action, was }.into()
    };
    let changes = boot.into_iter().chain(job.map(|action| (action, is_running))).map(act).collect();
    Plan { changes, ..Plan::default() }
}

fn sysv_fields(args: &systemd::Args, effects: &[Effect], outcome: &Outcome) -> Fields {
    let mut outputs = effects.iter().filter_map(|effect| effect.output.as_ref());
    let mut step = |property: &str| {
        let is_changed = outcome.differences.iter().any(|difference| difference.property == property);
        let output = if is_changed { outputs.next() } else { None };
        fields! {
            "changed" => is_changed,
            "rc" => output.map(|output| output.rc),
            "stdout" => output.map(|output| &output.stdout),
            "stderr" => output.map(|output| &output.stderr),
        }
    };
    let wanted = args.state.map_or("null".to_owned(), |wanted| wanted.to_string());
    let status = fields! { "enabled" => step("enabled"), wanted => step("state") };
    fields! { "name" => args.name.clone(), "status" => status }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::planned;

    #[test]
    fn plans_for_scripts() {
        let cases = [
            ("state=started enabled=yes", true, ""),
            ("state=stopped enabled=no", false, ""),
            ("state=started enabled=yes", false, "unit:a enabled false>true; unit:a state stopped>started"),
            ("state=stopped enabled=no", true, "unit:a enabled true>false; unit:a state started>stopped"),
            ("state=restarted", false, "unit:a state stopped>restarted"),
            ("state=reloaded", false, "unit:a state stopped>reloaded"),
            ("state=reloaded", true, "unit:a state started>reloaded"),
        ];
        for (words, is_on, expected) in cases {
            let script = Script { path: "/etc/init.d/a".into(), ..Script::default() };
            let state = State {
                route: Route::SysV,
                found: Found::Script { script, is_enabled: is_on, is_running: is_on },
            };
            assert_eq!(planned::<Service>(&format!("name=a {words}"), &state), expected, "{words}");
        }
    }
}
