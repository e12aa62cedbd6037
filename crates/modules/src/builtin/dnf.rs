use aplomb_protocol::{Difference, Outcome, Payload, Remark, Resource, ResourceKind, fields};
use aplomb_pytext::wildcard::has_wildcard;

use crate::change::Effect;
use crate::change::package::{Options, PackageAction, PackageChange, Step, Target};
use crate::change::package_dnf::{self, Fate, Row};
use crate::host::packages_rpm::Rpm;
use crate::host::snapshot::state_from;
use crate::packages::UNUSED;
use crate::packages::rpm::{Spec, compare};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

const INSTALL: PackageAction = PackageAction::Install { only_upgrade: false, fix_broken: false };
const UPGRADE: PackageAction = PackageAction::Upgrade { full: false };

pub struct Dnf;

choices! {
    pub enum Presence {
        Absent = "absent", Installed = "installed", Latest = "latest", Present = "present", Removed = "removed",
    }
}

choices! {
    pub enum Backend { Auto = "auto", Dnf = "dnf", Dnf4 = "dnf4", Dnf5 = "dnf5", Yum = "yum", Yum4 = "yum4" }
}

params! {
    pub struct Args {
        /// The packages, each as `name`, `name-1.0`, `name >= 1.0`, `@group`, something that a package provides,
        /// or the path or URL of an `.rpm` file. With `latest`, `*` is every package.
        name ["pkg"]: Vec<String> = "",
        /// `latest` also upgrades them. If left out, it is `present`, or `absent` with `autoremove`.
        state: Option<Presence>,
        /// First fetch the repositories' metadata.
        update_cache ["expire-cache"]: bool = "false",
        /// With `latest`, leave alone the packages that are not installed.
        update_only: bool = "false",
        /// Remove the packages that came as dependencies and that nothing needs.
        autoremove: bool = "false",
        /// Accept a version that is older than the installed one.
        allow_downgrade: bool = "false",
        /// Remove packages that are in the way.
        allowerasing: bool = "false",
        /// Repositories to use for this task.
        enablerepo: Vec<String> = "",
        /// Repositories not to use for this task.
        disablerepo: Vec<String> = "",
        /// Plugins to use for this task.
        enable_plugin: Vec<String> = "",
        /// Plugins not to use for this task.
        disable_plugin: Vec<String> = "",
        /// Packages to leave alone.
        exclude: Vec<String> = "",
        /// Whose excluded packages count again: `all`, `main` or a repository.
        disable_excludes: Option<String>,
        /// Accept packages whose signature cannot be checked.
        disable_gpg_check: bool = "false",
        /// Whether weak dependencies come along.
        install_weak_deps: bool = "true",
        /// Leave out the packages that cannot be installed.
        skip_broken: bool = "false",
        /// Fail unless the newest version can be installed. If left out, the host's settings decide.
        best: Option<bool>,
        /// The opposite of `best`.
        nobest: Option<bool>,
        /// With `latest`, take only security updates.
        security: bool = "false",
        /// With `latest`, take only bug fixes.
        bugfix: bool = "false",
        /// Fetch no metadata.
        cacheonly: bool = "false",
        /// Another configuration file for dnf.
        conf_file: Option<String>,
        /// The release to take packages from.
        releasever: Option<String>,
        /// Check the repositories' certificates.
        sslverify: bool = "true",
        /// Check certificates in a task that names a URL.
        validate_certs: bool = "true",
        /// It has no effect, since dnf waits for its lock until the task's `timeout`.
        _lock_timeout_ignored: i64 = "30",
        /// It has no effect, since the host's `dnf` program is always used.
        _use_backend_ignored: Backend = "auto",
    }
}

/// One entry of `name`.
#[derive(Debug)]
struct Asked {
    spec: String,
    /// Something that is installed answers to it.
    is_installed: bool,
    /// The packages that it names, installed or about to be.
    names: Vec<String>,
}

#[derive(Debug)]
pub struct State {
    asked: Vec<Asked>,
    transactions: Vec<(PackageChange, Vec<Row>)>,
    installed: Vec<Rpm>,
    suffix: &'static str,
}

impl Args {
    fn specs(&self) -> impl Iterator<Item = &str> {
        self.name.iter().flat_map(|entry| entry.split(',')).map(str::trim).filter(|spec| !spec.is_empty())
    }

    fn removes(&self) -> bool {
        self.state.map_or(self.autoremove, |state| matches!(state, Presence::Absent | Presence::Removed))
    }

    fn upgrades(&self) -> bool {
        self.state == Some(Presence::Latest)
    }

    fn flags(&self, action: &PackageAction) -> Vec<String> {
        let (adds, upgrades) = ([INSTALL, UPGRADE].contains(action), *action == UPGRADE);
        let names_url = self.specs().any(|spec| spec.contains("://"));
        let switches = [
            (self.cacheonly, "--cacheonly"),
            (self.disable_gpg_check, "--nogpgcheck"),
            (!self.disable_gpg_check, "--setopt=localpkg_gpgcheck=true"),
            (!self.install_weak_deps, "--setopt=install_weak_deps=false"),
            (!self.sslverify || !self.validate_certs && names_url, "--setopt=sslverify=false"),
            (adds && self.allowerasing, "--allowerasing"),
            (*action == INSTALL && self.skip_broken, "--skip-broken"),
            (upgrades && self.security, "--security"),
            (upgrades && self.bugfix, "--bugfix"),
        ];
        let best = self.best.or(self.nobest.map(|nobest| !nobest)).map(|best| best.to_string());
        // dnf 4 says `all`, and dnf 5 `*`.
        let counted =
            self.disable_excludes.clone().map(|whose| if whose == "all" { "all,*".into() } else { whose });
        let valued = [
            ("--disablerepo", self.disablerepo.as_slice()),
            ("--enablerepo", &self.enablerepo),
            ("--disableplugin", &self.disable_plugin),
            ("--enableplugin", &self.enable_plugin),
            ("--exclude", &self.exclude),
            ("--setopt=disable_excludes", counted.as_slice()),
            ("--config", self.conf_file.as_slice()),
            ("--releasever", self.releasever.as_slice()),
            ("--setopt=best", best.as_slice()),
        ];
        let valued = valued.iter().flat_map(|(flag, values)| {
            values
                .iter()
                .map(|value| value.trim())
                .filter(|value| !value.is_empty())
                .map(move |value| format!("{flag}={value}"))
        });
        switches
            .iter()
            .filter(|(is_set, _)| *is_set)
            .map(|(_, flag)| flag.to_string())
            .chain(valued)
            .collect()
    }

    fn change(&self, action: PackageAction, specs: Vec<String>) -> PackageChange {
        let dnf = Some(package_dnf::Dnf { specs, flags: self.flags(&action) });
        PackageChange {
            action,
            steps: Vec::new(),
            options: Options { dnf, remove_unused: self.autoremove, ..Options::default() },
        }
    }

    /// What dnf has to be asked about. It is nothing if the installed packages settle the matter.
    fn questions(&self, asked: &[Asked]) -> Vec<PackageChange> {
        let about = |action, is_open: fn(&Asked) -> bool| {
            let specs: Vec<String> =
                asked.iter().filter(|asked| is_open(asked)).map(|asked| asked.spec.clone()).collect();
            (!specs.is_empty()).then(|| self.change(action, specs))
        };
        let questions = match self.removes() {
            true if asked.is_empty() && self.autoremove => {
                [Some(self.change(PackageAction::RemoveUnused, Vec::new())), None]
            }
            true => [
                about(PackageAction::Remove, |asked| asked.is_installed || asked.spec.starts_with('@')),
                None,
            ],
            false => [
                about(UPGRADE, |asked| asked.is_installed).filter(|_| self.upgrades()),
                about(INSTALL, |asked| !asked.is_installed)
                    .filter(|_| !(self.upgrades() && self.update_only)),
            ],
        };
        questions.into_iter().flatten().collect()
    }
}

impl Module for Dnf {
    const NAME: &'static str = "dnf";
    const SUMMARY: &'static str = "Installs, upgrades and removes packages on Red Hat and its relatives.";
    const PART: Part = Part::PACKAGES;

    type Args = Args;
    type State = State;

    fn prepare(args: &Args, _: &mut Host) -> Result<Vec<Change>> {
        Failure::if_both(("best", &args.best), ("nobest", &args.nobest))?;
        if args.autoremove && !args.removes() {
            return Err(Failure::new("Autoremove should be used alone or with state=absent"));
        }
        let refresh =
            || args.change(PackageAction::Refresh { attempts: 1, longest_delay: 0 }, Vec::new()).into();
        Ok(Vec::from_iter(args.update_cache.then(refresh)))
    }

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let (installed, suffix) = (host.rpms()?, host.rpm_suffix());
        let mut asked =
            args.specs().map(|spec| look_up(args, spec, &installed, host)).collect::<Result<Vec<_>>>()?;
        let mut transactions = Vec::new();
        for change in args.questions(&asked) {
            transactions.extend(solve(change, suffix, host)?);
        }
        let rows: Vec<Rpm> =
            transactions.iter().flat_map(|(_, rows)| rows).map(|row| row.rpm.clone()).collect();
        for asked in asked.iter_mut().filter(|asked| asked.names.is_empty()) {
            asked.names = named_by(&asked.spec, &rows);
        }
        // What has no claim of its own, such as a dependency, is put down to the first.
        asked.sort_by_key(|asked| asked.is_installed != args.removes());
        Ok(State { asked, transactions, installed, suffix })
    }

    fn plan(_: &Args, state: &State) -> Result<Plan> {
        let shown = |verb: &str, rpm: &Rpm| {
            format!(
                "{verb}: {}-{}.{}",
                rpm.name,
                rpm.full_version(),
                rpm.architecture.as_deref().unwrap_or_default()
            )
        };
        let mut results = Vec::new();
        for Row { rpm, fate } in state.transactions.iter().flat_map(|(_, rows)| rows) {
            results.push(shown(if *fate == Fate::Removed { "Removed" } else { "Installed" }, rpm));
            let replaced =
                state.installed.iter().find(|own| *fate == Fate::Replacing && own.name == rpm.name);
            results.extend(replaced.map(|old| shown("Removed", old)));
        }
        results.sort();
        let changes = state.transactions.iter().map(|(change, _)| change.clone().into()).collect();
        Ok(Plan { changes, ..Plan::returning(fields! { "rc" => 0, "results" => results }) })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let presence = if args.removes() { "absent" } else { "present" };
        let wants = state_from((!(args.upgrades() && args.update_only)).then_some(("state", presence)));
        let mut claim = |name: &str| {
            claims.named(
                Resource::new(ResourceKind::Package, format!("{name}{}", state.suffix)),
                wants.clone(),
            );
        };
        if state.asked.is_empty() && args.autoremove {
            claim(UNUSED);
        }
        for Asked { spec, names, .. } in
            state.asked.iter().filter(|asked| args.removes() || asked.spec != "*")
        {
            match names.as_slice() {
                // A URL may hold a password.
                [] if spec.contains("://") => {
                    claim(spec.split('?').next().and_then(|url| url.rsplit('/').next()).unwrap_or_default())
                }
                [] => claim(Spec::parse(spec).pattern),
                names => names.iter().for_each(|name| claim(name)),
            }
        }
    }

    fn excuse(_: &Args, state: &State, difference: &Difference) -> Option<Remark> {
        let (upgrade, _) = state.transactions.iter().find(|(change, _)| change.action == UPGRADE)?;
        let version = match &upgrade.steps.iter().find(|step| step.name == difference.resource.name)?.new {
            Target::Version(version) => version.clone(),
            Target::Present | Target::Absent => difference.wanted.clone()?,
        };
        Some(Remark::UpdateAvailable { resource: difference.resource.clone(), version })
    }

    fn report(
        args: &Args,
        state: &State,
        _: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let message = match state.transactions.is_empty() {
            true if args.update_cache && state.asked.is_empty() => "Cache updated",
            true => "Nothing to do",
            false if host.checking => "Check mode: No changes made, but would have if not in check mode",
            false => "",
        };
        outcome.fields.insert("msg".to_owned(), message.into());
        Ok(())
    }
}

fn named_by(spec: &str, rpms: &[Rpm]) -> Vec<String> {
    let spec = Spec::parse(spec);
    rpms.iter().filter(|rpm| spec.matches(rpm)).map(|rpm| rpm.name.clone()).collect()
}

fn look_up(args: &Args, text: &str, installed: &[Rpm], host: &mut Host) -> Result<Asked> {
    let (spec, keeps_newer) = (Spec::parse(text), !args.removes() && !args.allow_downgrade);
    let asked = |is_installed, names| Ok(Asked { spec: text.to_owned(), is_installed, names });
    if text.starts_with('@') || text.contains("://") {
        return asked(false, Vec::new());
    }
    if text.ends_with(".rpm") {
        let unreadable = || Failure::lacking(format!("Cannot read the package {text}."));
        let file = host.rpm_in_file(text)?.ok_or_else(unreadable)?;
        let mut orders = installed
            .iter()
            .filter(|own| own.name == file.name)
            .map(|own| compare(&own.full_version(), &file.full_version()));
        let is_installed = orders.any(|order| order.is_eq() || keeps_newer && order.is_gt());
        let spec = if args.removes() { &file.name } else { text }.to_owned();
        return Ok(Asked { spec, is_installed, names: vec![file.name] });
    }
    let mut names = named_by(text, installed);
    let newer = installed.iter().find(|rpm| keeps_newer && names.is_empty() && spec.is_older_than(rpm));
    // `python3-2to3` looks like a version of `python3`, so dnf must say which it is.
    if let Some(newer) = newer {
        let printed = host.simulate(&args.change(INSTALL, vec![text.to_owned()]))?.output.stdout;
        let is_meant = |row: &Row| row.rpm.name == newer.name && spec.matches(&row.rpm);
        names.extend(package_dnf::rows(&printed).iter().any(is_meant).then(|| newer.name.clone()));
    }
    if !names.is_empty() || has_wildcard(text) || spec.pattern != text {
        return asked(!names.is_empty(), names);
    }
    let providers = host.rpms_providing(text)?;
    asked(providers.iter().any(|provider| installed.iter().any(|own| own.name == provider.name)), names)
}

/// The change with the steps that dnf would take, unless it would take none.
fn solve(change: PackageChange, suffix: &str, host: &mut Host) -> Result<Option<(PackageChange, Vec<Row>)>> {
    let (steps, rows) = match host.simulate(&change) {
        Ok(simulation) => (simulation.steps, package_dnf::rows(&simulation.output.stdout)),
        // Its repository may be pending, so all that is certain is that it is missing.
        Err(failure) if failure.lacks && host.pretending && change.action == INSTALL => {
            let specs = change.options.dnf.iter().flat_map(|dnf| &dnf.specs);
            let step = |spec: &String| Step {
                name: format!("{}{suffix}", Spec::parse(spec).pattern),
                old: None,
                new: Target::Present,
            };
            (specs.map(step).collect(), Vec::new())
        }
        Err(failure) => return Err(failure),
    };
    Ok((!steps.is_empty()).then_some((PackageChange { steps, ..change }, rows)))
}
