//! systemd's units. Root reads the system's over the bus, and `systemctl` serves every other case.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aplomb_protocol::Fields;

use super::files::Kind;
use super::process::{Command, Output};
use super::units_bus::{Bus, Tick};
use crate::{Failure, Host, Result, choices};

choices! {
    #[derive(Hash)]
    pub enum Scope { System = "system", User = "user", Global = "global" }
}

const UNIT_TYPES: &[&str] = &[
    "service",
    "socket",
    "target",
    "device",
    "mount",
    "automount",
    "swap",
    "timer",
    "path",
    "slice",
    "scope",
];
/// Where `systemctl enable` puts its links.
const CONFIGURATION: &str = "/etc/systemd/system";
/// Where a unit can be masked or replaced.
const OVERRIDES: [&str; 2] = [CONFIGURATION, "/run/systemd/system"];

/// What the running manager says of a unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unit {
    /// Its main name, which an alias is not.
    pub id: String,
    /// Such as `loaded`, `masked` or `not-found`. Empty if no manager answered, as for a template or in a chroot.
    pub load_state: String,
    /// Such as `active`, `inactive` or `failed`. Empty along with `load_state`.
    pub active_state: String,
    /// Why it does not load, or why no manager answered.
    pub problem: Option<String>,
}

impl Unit {
    pub fn is_running(&self) -> bool {
        matches!(self.active_state.as_str(), "active" | "activating" | "reloading" | "refreshing")
    }
}

/// What the files say of a unit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitFile {
    /// As `systemctl is-enabled` says it. Empty if there is no such file.
    pub state: String,
    pub enabled: bool,
}

type Key = (Scope, String);

#[derive(Default)]
pub(crate) struct Units {
    /// The names to read along with the first that is needed.
    foreseen: HashMap<Scope, Vec<String>>,
    seen: HashMap<Key, Unit>,
    files: HashMap<Key, UnitFile>,
    /// For each unit, a link that enabled it when the folders were listed. It is checked before each use.
    links: Option<HashMap<String, PathBuf>>,
    manager: Option<String>,
    /// `Some(None)` where there is none for us.
    bus: Option<Option<Bus>>,
    /// Units that were enabled or disabled since the last reload.
    pub(crate) awaiting_reload: HashSet<String>,
    /// Since the last reload, nothing has been written but links that only matter at boot.
    pub(crate) is_current: bool,
}

impl Units {
    /// For after a job, which can start or stop other units too.
    pub(crate) fn forget_states(&mut self) {
        self.seen.clear();
        self.files.clear();
    }

    pub(crate) fn forget(&mut self) {
        self.forget_states();
        self.manager = None;
        self.is_current = false;
        // systemd queues its announcements for every client, listening or not.
        self.bus = None;
    }
}

impl Drop for Units {
    /// The batch ends with the reload that its changes owe.
    fn drop(&mut self) {
        if !self.awaiting_reload.is_empty() {
            self.bus = None;
            // Every link is in place and every result given, so there is no task left to fail.
            let _ = Bus::connect(&mut || Ok(())).and_then(|bus| bus.reload(&mut || Ok(())));
        }
    }
}

/// The name with its type: `cron` is `cron.service`.
pub fn full_name(name: &str) -> String {
    let has_type = name.rsplit_once('.').is_some_and(|(_, kind)| UNIT_TYPES.contains(&kind));
    if has_type || name.starts_with('/') { name.to_owned() } else { format!("{name}.service") }
}

/// Whether systemd takes this full name as it is. `systemctl` would have to escape or look up any other.
pub(crate) fn is_plain(name: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte);
    let is_template = stem.is_empty() || stem.starts_with('@') || stem.ends_with('@');
    name.len() < 256 && name.bytes().all(is_allowed) && !is_template
}

impl Host<'_> {
    /// Has this unit read together with the next that is asked for.
    pub fn foresee_unit(&mut self, scope: Scope, name: &str) {
        self.units.foreseen.entry(scope).or_default().push(full_name(name));
    }

    pub fn unit(&mut self, scope: Scope, name: &str) -> Result<Unit> {
        let unit = self.real_unit(scope, name)?;
        Ok(if self.pretending { self.overlaid_unit(scope, name, unit) } else { unit })
    }

    pub(crate) fn real_unit(&mut self, scope: Scope, name: &str) -> Result<Unit> {
        let key = (scope, full_name(name));
        if !self.units.seen.contains_key(&key) {
            self.read_foreseen_with(scope, &key.1)?;
        }
        if !self.units.seen.contains_key(&key) {
            let output = self.show(scope, &[&key.1])?;
            let mut unit = parse_unit(&output.stdout);
            if output.rc != 0 {
                unit.problem = Some(output.stderr.trim().to_owned());
            }
            self.units.seen.insert(key.clone(), unit);
        }
        Ok(self.units.seen[&key].clone())
    }

    pub fn unit_file(&mut self, scope: Scope, name: &str) -> Result<UnitFile> {
        let key = (scope, full_name(name));
        if !self.units.files.contains_key(&key) {
            let file = self.viewing(false, |host| host.read_unit_file(scope, &key.1))?;
            self.units.files.insert(key.clone(), file);
        }
        let file = self.units.files[&key].clone();
        if self.pretending { self.overlaid_unit_file(scope, name, file) } else { Ok(file) }
    }

    /// Every property, as `systemctl show` prints it.
    pub fn unit_status(&mut self, scope: Scope, name: &str) -> Result<Fields> {
        if self.units.awaiting_reload.contains(&full_name(name)) {
            self.settle_units()?;
        }
        let command = self.systemctl(scope, &["show"], &[name])?;
        let mut status = parse_status(&self.run(&command)?.stdout);
        if self.pretending {
            let Unit { load_state, active_state, .. } = self.unit(scope, name)?;
            status.extend(
                aplomb_protocol::fields! { "LoadState" => load_state, "ActiveState" => active_state },
            );
        }
        Ok(status)
    }

    /// Every name of the system's units that have failed, with those that wait to be restarted after a failure.
    pub fn failed_units(&mut self) -> Result<Vec<String>> {
        if self.service_manager() != "systemd" || self.is_offline() {
            return Ok(Vec::new());
        }
        let words = ["show", "--state=failed,auto-restart", "--property=Names,Result"];
        let command = self.systemctl(Scope::System, &words, &["*"])?;
        let Output { rc, stdout, stderr, .. } = self.run(&command)?;
        if rc != 0 {
            return Err(Failure::new(format!("Cannot list the failed units: {}", stderr.trim())));
        }
        let failed = stdout.split("\n\n").filter(|unit| unit.lines().all(|line| line != "Result=success"));
        let names = failed.flat_map(str::lines).filter_map(|line| line.strip_prefix("Names="));
        Ok(names.flat_map(str::split_whitespace).map(unquoted).collect())
    }

    /// Also lifts systemd's refusal to start a unit that has just failed several times. `name` may be a pattern.
    pub fn reset_failed(&mut self, name: &str) {
        if self.service_manager() == "systemd"
            && let Ok(command) = self.systemctl(Scope::System, &["reset-failed"], &[name])
        {
            // It fails for a unit that is not loaded, which has nothing to reset.
            let _ = self.run(&command);
            self.units.forget_states();
        }
    }

    /// As the `service_mgr` fact.
    pub fn service_manager(&mut self) -> &str {
        self.units.manager.get_or_insert_with(crate::facts::service_mgr)
    }

    /// The manager's version and features, if it gives them at once. Facts must not wait for one that is stuck.
    pub(crate) fn systemd_build(&mut self) -> Option<(String, String)> {
        if !rustix::process::geteuid().is_root() || self.is_offline() {
            return None;
        }
        let deadline = Instant::now() + Duration::from_secs(1);
        let tick =
            &mut || if Instant::now() < deadline { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) };
        let mut bus = self.units.bus.take().flatten().or_else(|| Bus::connect(tick).ok())?;
        let build = (bus.property("Version", tick).ok()??, bus.property("Features", tick).ok()??);
        self.units.bus = Some(Some(bus));
        Some(build)
    }

    /// Whether `systemctl` works on files alone here, as it does in a chroot.
    pub fn is_offline(&mut self) -> bool {
        let mut identity = |path| self.stat(Path::new(path)).ok().flatten().map(|stat| stat.identity());
        let roots = identity("/").zip(identity("/proc/1/root/."));
        roots.is_some_and(|(own, first)| own != first)
            || self.variable("SYSTEMD_OFFLINE").as_deref() == Some("1")
    }

    pub(crate) fn systemctl(&mut self, scope: Scope, words: &[&str], names: &[&str]) -> Result<Command> {
        let mut command = self.tool("systemctl")?;
        if scope != Scope::System {
            command.argv.push(format!("--{scope}"));
        }
        command.argv.extend(words.iter().chain(&["--"]).chain(names).map(|word| word.to_string()));
        if scope == Scope::User && self.variable("XDG_RUNTIME_DIR").is_none() {
            let folder = format!("/run/user/{}", rustix::process::geteuid().as_raw());
            command = command.env("XDG_RUNTIME_DIR", &folder);
        }
        Ok(command)
    }

    /// Gives `None` if there is no bus for this scope, or systemd refuses the call.
    pub(crate) fn call_systemd<T>(
        &mut self,
        scope: Scope,
        call: impl FnOnce(&mut Bus, Tick) -> io::Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some(mut bus) = self.take_bus(scope) else { return Ok(None) };
        let answer = call(&mut bus, &mut || self.progress()).map_err(|error| self.lost_systemd(error))?;
        self.units.bus = Some(Some(bus));
        Ok(answer)
    }

    fn take_bus(&mut self, scope: Scope) -> Option<Bus> {
        if scope != Scope::System || !rustix::process::geteuid().is_root() {
            return None;
        }
        let bus = match self.units.bus.take() {
            Some(known) => known,
            None if self.is_offline() => None,
            None => Bus::connect(&mut || self.progress()).ok(),
        };
        if bus.is_none() {
            self.units.bus = Some(None);
        }
        bus
    }

    fn lost_systemd(&mut self, error: io::Error) -> Failure {
        match self.progress() {
            Ok(()) => Failure::new(format!("Cannot talk to systemd: {error}")),
            Err(_) => self.timed_out(),
        }
    }

    /// Has the manager read its files again. A refusal comes back as what `systemctl` printed.
    pub(crate) fn reload_units(&mut self, scope: Scope) -> Result<Output> {
        self.units.forget_states();
        let reloaded = self.take_bus(scope).map(|bus| bus.reload(&mut || self.progress()));
        let output = match reloaded.transpose().map_err(|error| self.lost_systemd(error))?.flatten() {
            Some(()) => Output::default(),
            None => {
                let command = self.systemctl(scope, &["daemon-reload"], &[])?;
                self.run(&command)?
            }
        };
        if scope == Scope::System {
            self.units.awaiting_reload.clear();
            self.units.is_current = output.rc == 0;
        }
        Ok(output)
    }

    /// Does the reload that earlier changes owe, if they do.
    pub(crate) fn settle_units(&mut self) -> Result<()> {
        if self.units.awaiting_reload.is_empty() {
            return Ok(());
        }
        match self.reload_units(Scope::System)? {
            Output { rc: 0, .. } => Ok(()),
            Output { stderr, .. } => Err(Failure::new(format!("Cannot reload systemd: {}", stderr.trim()))),
        }
    }

    /// Leaves out the units that need a closer look.
    fn read_foreseen_with(&mut self, scope: Scope, name: &str) -> Result<()> {
        let foreseen = self.units.foreseen.remove(&scope).unwrap_or_default();
        let others = foreseen.iter().map(String::as_str).filter(|other| *other != name);
        let names: Vec<&str> = others.chain([name]).filter(|name| is_plain(name)).collect();
        let units: Vec<Unit> = match self.call_systemd(scope, |bus, tick| bus.list(&names, tick))? {
            Some(listed) => (listed.into_iter())
                .map(|unit| Unit {
                    id: unit.id,
                    load_state: unit.load_state,
                    active_state: unit.active_state,
                    problem: None,
                })
                .collect(),
            None if names.len() > 1 => {
                self.show(scope, &names)?.stdout.split("\n\n").map(parse_unit).collect()
            }
            None => Vec::new(),
        };
        if units.len() == names.len() {
            let keys = names.iter().map(|name| (scope, name.to_string()));
            let is_clear =
                |unit: &Unit| matches!(unit.load_state.as_str(), "loaded" | "masked" | "not-found");
            self.units.seen.extend(keys.zip(units).filter(|(_, unit)| is_clear(unit)));
        }
        Ok(())
    }

    fn show(&mut self, scope: Scope, names: &[&str]) -> Result<Output> {
        let command =
            self.systemctl(scope, &["show", "--property=Id,LoadState,ActiveState,LoadError"], names)?;
        self.run(&command)
    }

    /// The manager's own `UnitFileState` is not used: it stays as it was when someone removes a link by hand.
    fn read_unit_file(&mut self, scope: Scope, name: &str) -> Result<UnitFile> {
        if scope == Scope::System && self.is_plainly_enabled(name)? {
            return Ok(UnitFile { state: "enabled".to_owned(), enabled: true });
        }
        let has_script = scope == Scope::System && self.init_script(name)?.is_some();
        if !has_script
            && is_plain(name)
            && let Some(state) = self.call_systemd(scope, |bus, tick| bus.file_state(name, tick))?
            && matches!(state.as_str(), "enabled" | "static" | "disabled" | "masked")
        {
            return Ok(UnitFile { enabled: state == "enabled" || state == "static", state });
        }
        let command = self.systemctl(scope, &["is-enabled", "--full"], &[name])?;
        let mut file = parse_unit_file(&self.run(&command)?);
        if has_script && file.state.is_empty() {
            file.enabled = self.script_starts_at_boot(name)?;
        }
        Ok(file)
    }

    /// Answers the usual case with a few `stat` calls. For each unit, systemd reads every link again.
    fn is_plainly_enabled(&mut self, name: &str) -> Result<bool> {
        if self.units.links.is_none() {
            self.units.links = Some(self.enabling_links());
        }
        let link = self.units.links.as_ref().and_then(|links| links.get(name)).cloned();
        let Some(link) = link else { return Ok(false) };
        let unit = self.unit(Scope::System, name)?;
        let mut is_definition = |path: &Path| match self.stat(path) {
            Ok(stat) => stat.map(|stat| stat.kind == Kind::File && stat.size > 0),
            Err(_) => Some(false),
        };
        Ok(unit.id == name
            && unit.load_state == "loaded"
            && is_definition(&link) == Some(true)
            && OVERRIDES.iter().all(|folder| is_definition(&Path::new(folder).join(name)) != Some(false)))
    }

    fn enabling_links(&mut self) -> HashMap<String, PathBuf> {
        let mut links = HashMap::new();
        for entry in self.list(Path::new(CONFIGURATION)).unwrap_or_default() {
            let folder = Path::new(CONFIGURATION).join(entry);
            if folder.extension().is_some_and(|kind| kind == "wants" || kind == "requires") {
                let names = self.list(&folder).unwrap_or_default().into_iter();
                links.extend(names.map(|name| (name.to_string_lossy().into_owned(), folder.join(name))));
            }
        }
        links
    }
}

/// In a list, `systemctl show` quotes a name that has an escape, as a shell would want it.
fn unquoted(name: &str) -> String {
    let inner = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    inner.map_or_else(|| name.to_owned(), |inner| inner.replace(r"\\", r"\"))
}

fn parse_unit(shown: &str) -> Unit {
    let property = |name: &str| shown.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    let text = |name| property(name).unwrap_or_default().to_owned();
    let problem = property("LoadError").filter(|error| !error.is_empty()).map(str::to_owned);
    Unit { id: text("Id"), load_state: text("LoadState"), active_state: text("ActiveState"), problem }
}

fn parse_unit_file(output: &Output) -> UnitFile {
    // With `--full`, the lines after the state are the links to the unit.
    let mut lines = output.stdout.lines();
    let state = lines.next().filter(|state| *state != "not-found").unwrap_or_default();
    let needs_link = matches!(state, "enabled-runtime" | "indirect" | "alias");
    UnitFile { state: state.to_owned(), enabled: output.rc == 0 && (!needs_link || lines.next().is_some()) }
}

fn parse_status(shown: &str) -> Fields {
    let mut status = Fields::new();
    let mut lines = shown.lines();
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once('=') else { continue };
        let mut value = value.to_owned();
        // A command is shown in braces, and its arguments may hold line breaks.
        while name.starts_with("Exec")
            && value.starts_with('{')
            && !value.trim_end().ends_with('}')
            && let Some(more) = lines.next()
        {
            value.extend(["\n", more]);
        }
        status.insert(name.to_owned(), value.trim().into());
    }
    status
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::fields;

    use super::*;

    #[test]
    fn names() {
        let cases = [
            ("cron", "cron.service", true),
            ("job.timer", "job.timer", true),
            ("php8.2-fpm", "php8.2-fpm.service", true),
            ("getty@tty1", "getty@tty1.service", true),
            ("-.mount", "-.mount", true),
            ("getty@", "getty@.service", false),
            (".service", ".service", false),
            ("a b", "a b.service", false),
            ("/home", "/home", false),
        ];
        for (name, full, plain) in cases {
            assert_eq!((full_name(name).as_str(), is_plain(&full_name(name))), (full, plain));
        }
    }

    #[test]
    fn a_listed_name_loses_its_quotes() {
        for listed in [r#""mnt-a\\x2db.mount""#, r"mnt-a\x2db.mount"] {
            assert_eq!(unquoted(listed), r"mnt-a\x2db.mount");
        }
    }

    #[test]
    fn what_counts_as_enabled() {
        let cases = [
            (0, "enabled\n  /etc/systemd/system/a.target.wants/a.service\n", "enabled", true),
            (0, "static\n", "static", true),
            (0, "generated\n", "generated", true),
            (0, "indirect\n", "indirect", false),
            (0, "indirect\n  /etc/systemd/system/a.target.wants/b.service\n", "indirect", true),
            (0, "enabled-runtime\n", "enabled-runtime", false),
            (1, "masked\n", "masked", false),
            (1, "", "", false),
            (4, "not-found\n", "", false),
        ];
        for (rc, stdout, state, enabled) in cases {
            let file = parse_unit_file(&Output { rc, stdout: stdout.into(), stderr: String::new() });
            assert_eq!(file, UnitFile { state: state.into(), enabled });
        }
    }

    #[test]
    fn a_command_in_the_status_may_span_lines() {
        let status =
            parse_status("Id=a\nExecStart={ argv[]=sh -c a=1\nb=2 ; pid=0 }\nDescription={ x=y\nUser=\n");
        let command = "{ argv[]=sh -c a=1\nb=2 ; pid=0 }";
        assert_eq!(
            status,
            fields! { "Id" => "a", "ExecStart" => command, "Description" => "{ x=y", "User" => "" }
        );
    }
}
