mod claims;

use std::collections::HashSet;
use std::path::PathBuf;

use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, fields};
use aplomb_pytext::wildcard::has_wildcard;

use crate::change::Effect;
use crate::change::package::{Options, PackageAction, PackageChange, Step, Target};
use crate::host::packages::{Condition, Package};
use crate::host::packages_apt::{Offer, PackageFile, Simulation};
use crate::packages::{Found, Goal, Wanted, debian};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Apt;

choices! {
    pub enum Presence {
        Absent = "absent", BuildDep = "build-dep", Fixed = "fixed", Latest = "latest", Present = "present",
    }
}

choices! {
    pub enum Upgrade { Dist = "dist", Full = "full", No = "no", Safe = "safe", Yes = "yes" }
}

params! {
    pub struct Args {
        /// The packages, each as `name`, `name=version` or `name>=version`. Names and versions may hold wildcards.
        name ["package", "pkg"]: Option<Vec<String>>,
        /// `latest` also upgrades them, `build-dep` installs what it takes to build them, and `fixed` repairs
        /// broken dependencies while installing them.
        state: Presence = "present",
        /// A `.deb` file to install, as a path on the host or a URL. Commas separate several.
        deb: Option<PathBuf>,
        /// Upgrade every package. `dist` and `full` may remove some to make way; `safe` and `yes` do not.
        upgrade: Upgrade = "no",
        /// First fetch the lists of available packages.
        update_cache ["update-cache"]: bool = "false",
        /// Fetch the lists only if they are older than this many seconds. It implies `update_cache`.
        cache_valid_time: i64 = "0",
        /// How many times to try fetching the lists.
        update_cache_retries: u32 = "5",
        /// The longest wait between those tries, in seconds. The wait doubles until then.
        update_cache_retry_max_delay: u32 = "12",
        /// Also remove the configuration of what is removed.
        purge: bool = "false",
        /// Remove the packages that came as dependencies and that nothing needs.
        autoremove: bool = "false",
        /// Delete the downloaded packages that the sources no longer have.
        autoclean: bool = "false",
        /// First delete every downloaded package.
        clean: bool = "false",
        /// The release to prefer, as with `apt-get -t`.
        default_release ["default-release"]: Option<String>,
        /// Whether recommended packages come along. If left out, the host's settings decide.
        install_recommends ["install-recommends"]: Option<bool>,
        /// Leave alone the packages that are not installed.
        only_upgrade: bool = "false",
        /// Fail if a package would have to be removed.
        fail_on_autoremove: bool = "false",
        /// Accept packages whose signature cannot be checked.
        allow_unauthenticated ["allow-unauthenticated"]: bool = "false",
        /// Accept a version that is older than the installed one.
        allow_downgrade ["allow-downgrade", "allow_downgrades", "allow-downgrades"]: bool = "false",
        /// Change packages even if they are on hold.
        allow_change_held_packages: bool = "false",
        /// Override every safety check of apt and dpkg. This can ruin a system.
        force: bool = "false",
        /// Options for dpkg, without their dashes and with commas between them.
        dpkg_options: String = "force-confdef,force-confold",
        /// The exit code of `/usr/sbin/policy-rc.d` during the task. With 101, packages start no services.
        policy_rc_d: Option<i64>,
        /// Seconds to wait while another program holds apt's lock.
        lock_timeout: u32 = "60",
        /// It has no effect, since aptitude is never used.
        _force_apt_get_ignored: bool = "false",
        /// It has no effect, since the module needs nothing besides apt.
        _auto_install_module_deps_ignored: bool = "true",
    }
}

/// The one job that the arguments ask for.
#[derive(Debug, PartialEq)]
enum Job {
    Clean,
    /// At most the lists are fetched.
    Nothing,
    Install,
    Remove,
    Files(Vec<String>),
    /// One that only apt can work out.
    Solved(PackageAction),
}

#[derive(Debug)]
pub enum State {
    Nothing,
    Packages(Vec<Found>),
    Files { files: Vec<(PackageFile, Option<Package>)>, dependencies: Option<PackageChange> },
    Solved(PackageAction, Simulation),
}

impl Args {
    fn names(&self) -> &[String] {
        self.name.as_deref().unwrap_or_default()
    }

    fn asks_for_refresh(&self) -> bool {
        self.update_cache || self.cache_valid_time != 0
    }

    fn job(&self) -> Result<Job> {
        let (names, upgrades) = (self.names(), self.upgrade != Upgrade::No);
        let deb = self.deb.as_ref().map(|deb| deb.to_string_lossy()).filter(|deb| !deb.is_empty());
        if u8::from(!names.is_empty()) + u8::from(upgrades) + u8::from(deb.is_some()) > 1 {
            return Err(Failure::new("parameters are mutually exclusive: deb|package|upgrade"));
        }
        let upgrade = PackageAction::Upgrade { full: matches!(self.upgrade, Upgrade::Dist | Upgrade::Full) };
        let names_all = names.iter().any(|name| name.trim() == "*");
        Ok(match (deb, self.state) {
            (Some(deb), Presence::Present) if deb.contains("://") => Job::Files(vec![deb.into_owned()]),
            (Some(deb), Presence::Present) => Job::Files(deb.split(',').map(str::to_owned).collect()),
            (Some(_), _) => return Err(Failure::new("deb only supports state=present")),
            _ if upgrades => Job::Solved(upgrade),
            _ if names.is_empty() => self.job_without_names(),
            (_, Presence::Latest) if names_all && names.len() == 1 => Job::Solved(upgrade),
            (_, Presence::Latest) if names_all => {
                return Err(Failure::new(
                    "unable to install additional packages when upgrading all installed packages",
                ));
            }
            (_, Presence::BuildDep) => {
                Job::Solved(PackageAction::BuildDependencies(self.specs().map(Into::into).collect()))
            }
            (_, Presence::Absent) => Job::Remove,
            _ => Job::Install,
        })
    }

    /// As in Ansible, only the first of these is done.
    fn job_without_names(&self) -> Job {
        match self {
            Args { clean: true, .. } => Job::Clean,
            _ if self.asks_for_refresh() => Job::Nothing,
            Args { autoclean: true, .. } => Job::Solved(PackageAction::CleanObsolete),
            Args { autoremove: true, .. } => Job::Solved(PackageAction::RemoveUnused),
            Args { state: Presence::Absent, .. } => Job::Remove,
            _ => Job::Nothing,
        }
    }

    /// A bare `*` only ever means an upgrade, never every package.
    fn specs(&self) -> impl Iterator<Item = &str> {
        self.names().iter().map(|spec| spec.trim()).filter(|spec| *spec != "*")
    }

    fn goal(&self) -> Goal {
        Goal {
            latest: self.state == Presence::Latest,
            only_upgrade: self.only_upgrade,
            order: debian::compare,
        }
    }

    fn release(&self) -> Option<&str> {
        self.default_release.as_deref().filter(|release| !release.is_empty())
    }

    fn change(&self, action: PackageAction, steps: Vec<Step>) -> PackageChange {
        let dpkg_options = self.dpkg_options.split(',').map(str::trim).filter(|option| !option.is_empty());
        let options = Options {
            release: self.release().map(str::to_owned),
            recommends: self.install_recommends,
            purge: self.purge,
            remove_unused: self.autoremove,
            forbid_removal: self.fail_on_autoremove,
            force: self.force,
            allow_unauthenticated: self.allow_unauthenticated,
            allow_downgrade: self.allow_downgrade,
            allow_held: self.allow_change_held_packages,
            dpkg_options: dpkg_options.map(str::to_owned).collect(),
            lock_timeout: self.lock_timeout,
            service_policy: self.policy_rc_d,
            dnf: None,
        };
        PackageChange { action, steps, options }
    }

    fn change_if_any(&self, action: PackageAction, steps: Vec<Step>) -> Option<PackageChange> {
        (!steps.is_empty()).then(|| self.change(action, steps))
    }

    /// Names what the job leaves undone.
    fn warnings(&self) -> Vec<String> {
        let asked = [
            ("clean", self.clean),
            ("update_cache", self.asks_for_refresh()),
            ("autoclean", self.autoclean),
            ("autoremove", self.autoremove),
        ];
        let is_alone = self.names().is_empty() && self.deb.is_none() && self.upgrade == Upgrade::No;
        let mut asked = asked.into_iter().filter(|(_, is_set)| is_alone && *is_set).map(|(name, _)| name);
        let first = asked.next().unwrap_or_default();
        asked
            .map(|name| {
                format!("The parameter {name} has no effect beside {first}. Give it a task of its own.")
            })
            .collect()
    }
}

impl Module for Apt {
    const NAME: &'static str = "apt";
    const SUMMARY: &'static str = "Installs, upgrades and removes packages on Debian and its relatives.";
    const PART: Part = Part::PACKAGES;

    type Args = Args;
    type State = State;

    fn prepare(args: &Args, host: &mut Host) -> Result<Vec<Change>> {
        let job = args.job()?;
        let is_stale = match host.package_lists_time()? {
            None => job != Job::Remove,
            Some(time) => {
                let age = jiff::Timestamp::now().as_second() - time.seconds;
                args.asks_for_refresh() && (args.cache_valid_time <= 0 || age >= args.cache_valid_time)
            }
        };
        let refresh = PackageAction::Refresh {
            attempts: args.update_cache_retries,
            longest_delay: args.update_cache_retry_max_delay,
        };
        let actions =
            [(args.clean, PackageAction::Clean), (is_stale && job != Job::Clean, refresh)].into_iter();
        Ok(actions
            .filter(|(is_due, _)| *is_due)
            .map(|(_, action)| args.change(action, Vec::new()).into())
            .collect())
    }

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        Ok(match args.job()? {
            Job::Clean | Job::Nothing => State::Nothing,
            Job::Remove => State::Packages(find_installed(args, host)?),
            Job::Install => {
                let mut found = find_installed(args, host)?;
                add_offers(args, &mut found, host)?;
                if choose_providers(&mut found, host)? {
                    add_offers(args, &mut found, host)?;
                }
                State::Packages(found)
            }
            Job::Files(sources) => observe_files(args, &sources, host)?,
            Job::Solved(action) => {
                State::Solved(action.clone(), host.simulate(&args.change(action, Vec::new()))?)
            }
        })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let changes = match state {
            State::Nothing => Vec::new(),
            State::Packages(found) if args.state == Presence::Absent => {
                let steps = found.iter().filter_map(|found| found.remove(args.purge, debian::compare));
                Vec::from_iter(args.change_if_any(PackageAction::Remove, steps.collect()))
            }
            State::Packages(found) => plan_install(args, found)?,
            State::Files { files, dependencies } => plan_files(args, files, dependencies.clone())?,
            State::Solved(action, Simulation { steps, output }) => {
                let has_work = match action {
                    PackageAction::CleanObsolete => {
                        output.stdout.lines().any(|line| line.starts_with("Del "))
                    }
                    _ => !steps.is_empty(),
                };
                Vec::from_iter(has_work.then(|| args.change(action.clone(), steps.clone())))
            }
        };
        Ok(Plan {
            changes: changes.into_iter().map(Change::from).collect(),
            warnings: args.warnings(),
            ..Plan::default()
        })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        state.claim(args, claims);
    }

    fn excuse(args: &Args, state: &State, difference: &Difference) -> Option<Remark> {
        state.update_behind(args, difference)
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let job = args.job()?;
        let printed = Effect::printed(effects).or_else(|| match state {
            State::Solved(_, simulation) => Some(simulation.output.clone()),
            _ => matches!(job, Job::Clean | Job::Files(_)).then(Default::default),
        });
        if let Some(printed) = printed {
            let is_upgrade = matches!(job, Job::Solved(PackageAction::Upgrade { .. }));
            // Ansible leaves it empty outside diff mode. Here the differences take its place.
            if outcome.changed || !is_upgrade {
                outcome.fields.insert("diff".to_owned(), Fields::new().into());
            }
            if is_upgrade || job == Job::Clean {
                outcome.fields.insert("msg".to_owned(), printed.stdout.as_str().into());
            }
            outcome.fields.extend(fields! { "stdout" => printed.stdout, "stderr" => printed.stderr });
        }
        let is_refreshed = effects.iter().any(|effect| effect.took_effect);
        if matches!(job, Job::Nothing | Job::Install | Job::Solved(PackageAction::BuildDependencies(_))) {
            let time = host.package_lists_time()?.unwrap_or_default().seconds;
            outcome.fields.extend(fields! { "cache_updated" => is_refreshed, "cache_update_time" => time });
        }
        outcome.changed |= job == Job::Clean || job == Job::Nothing && is_refreshed;
        Ok(())
    }
}

fn find_installed(args: &Args, host: &mut Host) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for spec in args.specs() {
        let Wanted { name, constraint } = debian::parse(spec)?;
        for name in if has_wildcard(&name) { expand(args, &name, host)? } else { vec![name] } {
            let installed = host.package(&name)?;
            found.push(Found {
                wanted: Wanted { name, constraint: constraint.clone() },
                installed,
                offer: None,
            });
        }
    }
    Ok(found)
}

fn expand(args: &Args, pattern: &str, host: &mut Host) -> Result<Vec<String>> {
    let mut names =
        if args.state == Presence::Absent { host.packages_matching(pattern)? } else { Vec::new() };
    if names.is_empty() {
        names = host.offers_matching(pattern)?;
    }
    if names.is_empty() {
        return Err(Failure::lacking(format!("No package(s) matching '{pattern}' available")));
    }
    Ok(names)
}

fn add_offers(args: &Args, found: &mut [Found], host: &mut Host) -> Result<()> {
    let open: Vec<&mut Found> =
        found.iter_mut().filter(|f| f.offer.is_none() && !f.is_met(args.goal())).collect();
    let names: Vec<&str> = open.iter().map(|found| found.wanted.name.as_str()).collect();
    let offers = host.package_offers(&names, args.release())?;
    for (found, offer) in open.into_iter().zip(offers) {
        if let Some(offer) = &offer {
            found.installed = host.package(&offer.name)?;
        }
        // The lists were not fetched and a source may be pending, so all that is certain is that it is missing.
        let name = found.wanted.name.clone();
        let assumed = || Offer { providers: vec![name.clone()], name, ..Offer::default() };
        found.offer = offer.or_else(|| (host.pretending && found.version().is_none()).then(assumed));
    }
    Ok(())
}

/// Puts in the place of each virtual package its installed provider, or its only one. Says whether it did.
fn choose_providers(found: &mut [Found], host: &mut Host) -> Result<bool> {
    let mut has_chosen = false;
    for found in found {
        let providers = found.offer.as_ref().map_or(&[][..], |offer| &offer.providers);
        let packages: Vec<_> = providers.iter().map(|name| host.package(name)).collect::<Result<_>>()?;
        let installed =
            packages.into_iter().flatten().find(|package| package.condition == Condition::Installed);
        let name = match (&installed, providers) {
            (Some(Package { name, .. }), _) | (None, [name]) => name.clone(),
            _ => continue,
        };
        *found = Found { wanted: Wanted { name, ..found.wanted.clone() }, installed, offer: None };
        has_chosen = true;
    }
    Ok(has_chosen)
}

fn plan_install(args: &Args, found: &[Found]) -> Result<Vec<PackageChange>> {
    let mut steps = Vec::new();
    let mut names = HashSet::new();
    for found in found {
        steps.extend(found.install(args.goal())?.filter(|step| names.insert(step.name.clone())));
    }
    let install =
        PackageAction::Install { only_upgrade: args.only_upgrade, fix_broken: args.state == Presence::Fixed };
    // What a task names must outlive the package that first pulled it in.
    let automatic = found.iter().filter(|found| found.version().is_some()).filter_map(|found| {
        let package = found.installed.as_ref().filter(|package| package.automatic)?;
        Some(Step { name: package.name.clone(), old: Some(package.version.clone()), new: Target::Present })
    });
    let mark = args.change_if_any(PackageAction::Mark { automatic: false }, automatic.collect());
    Ok(mark.into_iter().chain(args.change_if_any(install, steps)).collect())
}

fn is_installed(file: &PackageFile, package: Option<&Package>) -> bool {
    package
        .is_some_and(|package| package.condition == Condition::Installed && package.version == file.version)
}

fn observe_files(args: &Args, sources: &[String], host: &mut Host) -> Result<State> {
    let (mut files, mut needs) = (Vec::new(), Vec::new());
    for source in sources {
        let file = host.package_file(source)?;
        let package = host.package(&file.name)?;
        if !is_installed(&file, package.as_ref()) {
            needs.extend_from_slice(&file.depends);
            needs.extend(file.recommends.iter().filter(|_| args.install_recommends == Some(true)).cloned());
        }
        files.push((file, package));
    }
    let mut dependencies = None;
    if !needs.is_empty() {
        let action = PackageAction::Satisfy(needs);
        let steps = host.simulate(&args.change(action.clone(), Vec::new()))?.steps;
        dependencies = args.change_if_any(action, steps);
    }
    Ok(State::Files { files, dependencies })
}

fn plan_files(
    args: &Args,
    files: &[(PackageFile, Option<Package>)],
    dependencies: Option<PackageChange>,
) -> Result<Vec<PackageChange>> {
    let (mut paths, mut steps) = (Vec::new(), Vec::new());
    for (file, package) in files.iter().filter(|(file, package)| !is_installed(file, package.as_ref())) {
        let old = package.as_ref().filter(|package| package.condition == Condition::Installed);
        let is_downgrade = old.is_some_and(|old| debian::compare(&old.version, &file.version).is_gt());
        if is_downgrade && !args.allow_downgrade && !args.force {
            return Err(Failure::new("A later version is already installed"));
        }
        paths.push(file.path.clone());
        let (old, new) = (old.map(|old| old.version.clone()), Target::Version(file.version.clone()));
        steps.push(Step { name: file.name.clone(), old, new });
    }
    let added = dependencies.iter().flat_map(|change| &change.steps).filter(|step| step.old.is_none());
    let mark = args.change_if_any(PackageAction::Mark { automatic: true }, added.cloned().collect());
    Ok([dependencies, args.change_if_any(PackageAction::InstallFiles(paths), steps), mark]
        .into_iter()
        .flatten()
        .collect())
}

#[cfg(test)]
mod tests;
