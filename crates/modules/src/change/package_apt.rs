//! Changing packages with apt and dpkg.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use super::Effect;
use super::package::{Options, PackageAction, PackageChange, Step, Target};
use crate::host::process::{Command, Output};
use crate::{Failure, Host, Result};

const POLICY: &str = "/usr/sbin/policy-rc.d";
const SAVED_POLICY: &str = "/usr/sbin/policy-rc.d.aplomb-saved";
const POLICY_START: &str = "#!/bin/sh\n# Written by Aplomb for the length of one task.\n";
/// How apt and dpkg say that another program holds their lock.
const LOCK_MESSAGES: &[&str] = &["Could not get lock", "locked by another process"];
const LOCK_POLL: Duration = Duration::from_millis(500);

impl PackageChange {
    pub(super) fn run_apt(&self, host: &mut Host) -> Result<Effect> {
        if let PackageAction::Refresh { attempts, longest_delay } = self.action {
            let before = host.package_lists_time()?;
            self.refresh(attempts, longest_delay, host)?;
            return Ok(Effect { took_effect: host.package_lists_time()? != before, ..Effect::default() });
        }
        let output = match self.options.service_policy.filter(|_| !self.is_upkeep()) {
            None => self.run_when_unlocked(host),
            Some(code) => {
                set_policy(code).map_err(Failure::cannot("write", POLICY))?;
                let output = self.run_when_unlocked(host);
                restore_policy().map_err(Failure::cannot("restore", POLICY))?;
                output
            }
        };
        let output = self.check(output?)?;
        Ok(Effect { output: (!self.is_upkeep()).then_some(output), ..Effect::default() })
    }

    fn refresh(&self, attempts: u32, longest_delay: u32, host: &mut Host) -> Result<()> {
        let mut attempt = 1;
        loop {
            let output = self.run_when_unlocked(host)?;
            if output.rc == 0 {
                return Ok(());
            }
            if attempt >= attempts || output.stderr.contains("Permission denied") {
                let reason = output.stderr.trim();
                return Err(Failure::new(format!(
                    "Failed to update apt cache after {attempt} retries: {reason}"
                )));
            }
            host.pause(Duration::from_secs(2u32.saturating_pow(attempt - 1).min(longest_delay).into()))?;
            attempt += 1;
        }
    }

    /// apt's own timeout covers only one of its locks, and dpkg has none.
    fn run_when_unlocked(&self, host: &mut Host) -> Result<Output> {
        let command = self.command(false, host)?;
        let (start, limit) = (Instant::now(), Duration::from_secs(self.options.lock_timeout.into()));
        loop {
            let output = host.run(&command)?;
            let is_locked = output.rc != 0 && LOCK_MESSAGES.iter().any(|text| output.stderr.contains(text));
            if !is_locked || start.elapsed() >= limit {
                return Ok(output);
            }
            host.pause(LOCK_POLL)?;
        }
    }

    pub(crate) fn check(&self, output: Output) -> Result<Output> {
        if output.rc == 0 {
            return Ok(output);
        }
        let (program, words) = self.work();
        Err(Failure::new(format!("'{program} {}' failed: {}", words.join(" "), output.stderr))
            .with("rc", output.rc)
            .with("stdout", output.stdout)
            .with("stderr", output.stderr))
    }

    pub(crate) fn command(&self, simulate: bool, host: &mut Host) -> Result<Command> {
        let (program, words) = self.work();
        Ok(host.apt_tool(program)?.args(simulate.then_some("--simulate")).args(self.flags()).args(words))
    }

    /// The program, and its verb with what that acts on.
    fn work(&self) -> (&'static str, Vec<String>) {
        let names = || self.steps.iter().map(|step| step.name.clone()).collect();
        let (program, verb, operands) = match &self.action {
            PackageAction::Install { .. } => ("apt-get", "install", self.steps.iter().map(pinned).collect()),
            PackageAction::InstallFiles(paths) => {
                ("dpkg", "--install", paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
            }
            PackageAction::Satisfy(lists) => ("apt-get", "satisfy", lists.clone()),
            PackageAction::BuildDependencies(sources) => ("apt-get", "build-dep", sources.clone()),
            PackageAction::Remove => ("apt-get", "remove", names()),
            PackageAction::RemoveUnused => ("apt-get", "autoremove", Vec::new()),
            PackageAction::Mark { automatic } => {
                ("apt-mark", if *automatic { "auto" } else { "manual" }, names())
            }
            PackageAction::Upgrade { full: true } => ("apt-get", "dist-upgrade", Vec::new()),
            PackageAction::Upgrade { full: false } => ("apt-get", "upgrade", Vec::new()),
            PackageAction::Refresh { .. } => ("apt-get", "update", Vec::new()),
            PackageAction::Clean => ("apt-get", "clean", Vec::new()),
            PackageAction::CleanObsolete => ("apt-get", "autoclean", Vec::new()),
        };
        let end_of_options = (!operands.is_empty()).then(|| "--".to_owned());
        (program, [verb.to_owned()].into_iter().chain(end_of_options).chain(operands).collect())
    }

    fn flags(&self) -> Vec<String> {
        let options = &self.options;
        let own: &[(bool, &str)] = match self.action {
            PackageAction::Mark { .. } | PackageAction::Clean => return Vec::new(),
            // Or a source that does not answer is only a warning.
            PackageAction::Refresh { .. } => return vec!["-oAPT::Update::Error-Mode=any".to_owned()],
            PackageAction::InstallFiles(_) => {
                let force = options.force.then_some("force-all");
                return options
                    .dpkg_options
                    .iter()
                    .map(String::as_str)
                    .chain(force)
                    .map(|o| format!("--{o}"))
                    .collect();
            }
            PackageAction::Install { only_upgrade, fix_broken } => &[
                (only_upgrade, "--only-upgrade"),
                (fix_broken, "--fix-broken"),
                (options.remove_unused, "--auto-remove"),
            ],
            PackageAction::Satisfy(_)
            | PackageAction::BuildDependencies(_)
            | PackageAction::CleanObsolete => &[],
            PackageAction::Upgrade { full } => {
                &[(!full, "--with-new-pkgs"), (options.remove_unused, "--auto-remove")]
            }
            PackageAction::Remove => &[(options.purge, "--purge"), (options.remove_unused, "--auto-remove")],
            PackageAction::RemoveUnused => &[(options.purge, "--purge")],
        };
        let mut flags = options.for_apt_get();
        flags.extend(set_flags(own));
        if !matches!(
            self.action,
            PackageAction::Remove | PackageAction::RemoveUnused | PackageAction::CleanObsolete
        ) {
            flags.extend(options.for_installing(matches!(self.action, PackageAction::Upgrade { .. })));
        }
        flags
    }
}

impl Options {
    fn for_apt_get(&self) -> Vec<String> {
        let flags =
            [(true, "-y"), (self.force, "--force-yes"), (self.allow_held, "--allow-change-held-packages")];
        (set_flags(&flags))
            .chain(self.dpkg_options.iter().map(|option| format!("-oDpkg::Options::=--{option}")))
            .chain([format!("-oDPkg::Lock::Timeout={}", self.lock_timeout)])
            .collect()
    }

    fn for_installing(&self, is_upgrade: bool) -> Vec<String> {
        // As in Ansible, an upgrade follows the host's own setting.
        let recommends = self.recommends.filter(|_| !is_upgrade);
        let flags = [
            (self.forbid_removal, "--no-remove"),
            (self.allow_unauthenticated, "--allow-unauthenticated"),
            (self.allow_downgrade, "--allow-downgrades"),
        ];
        (set_flags(&flags))
            .chain(self.release.iter().map(|release| format!("--target-release={release}")))
            .chain(recommends.map(|wanted| format!("-oAPT::Install-Recommends={wanted}")))
            .collect()
    }
}

fn set_flags(flags: &[(bool, &str)]) -> impl Iterator<Item = String> {
    flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_string())
}

fn pinned(step: &Step) -> String {
    match &step.new {
        Target::Version(version) => format!("{}={version}", step.name),
        _ => step.name.clone(),
    }
}

fn set_policy(code: i64) -> io::Result<()> {
    // A run that was killed has left its own.
    if fs::read(POLICY).is_ok_and(|script| script.starts_with(POLICY_START.as_bytes())) {
        fs::remove_file(POLICY)?;
    }
    unless_missing(fs::rename(POLICY, SAVED_POLICY))?;
    let mut script = OpenOptions::new().write(true).create_new(true).mode(0o755).open(POLICY)?;
    script.write_all(format!("{POLICY_START}exit {code}\n").as_bytes())
}

fn restore_policy() -> io::Result<()> {
    unless_missing(fs::remove_file(POLICY))?;
    unless_missing(fs::rename(SAVED_POLICY, POLICY))
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
