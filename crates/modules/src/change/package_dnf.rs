//! Changing packages with dnf, and asking it what a change would do.

use super::Effect;
use super::package::{PackageAction, PackageChange, Step, Target};
use crate::host::packages_apt::Simulation;
use crate::host::packages_rpm::Rpm;
use crate::host::process::{Command, Output};
use crate::{Failure, Host, Result};

/// dnf chooses the packages itself, so the steps of its change are only what is expected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dnf {
    pub specs: Vec<String>,
    pub flags: Vec<String>,
}

/// One line of the table that dnf shows before a transaction.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub rpm: Rpm,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Added,
    /// It takes the place of another version.
    Replacing,
    Removed,
}

impl Dnf {
    fn command(&self, change: &PackageChange, answer: &str, host: &mut Host) -> Result<Command> {
        let verb: &[&str] = match change.action {
            PackageAction::Install { .. } => &["install"],
            PackageAction::Upgrade { .. } => &["upgrade"],
            PackageAction::Remove => &["remove"],
            PackageAction::RemoveUnused => &["autoremove"],
            PackageAction::Refresh { .. } => &["--refresh", "makecache"],
            _ => return Err(Failure::new("dnf cannot make this kind of change.")),
        };
        let cleaning = format!("--setopt=clean_requirements_on_remove={}", change.options.remove_unused);
        // dnf 5 refuses `--` before 5.4.3.
        if let Some(spec) = self.specs.iter().find(|spec| spec.starts_with('-')) {
            return Err(Failure::new(format!("'{spec}' is not the name of a package.")));
        }
        let command = host.tool("dnf")?.env("LC_ALL", "C.UTF-8").env("LANGUAGE", "C");
        let command = command.args([answer, &cleaning, "--setopt=color=never"]);
        Ok(command.args(verb.iter().copied()).args(&self.flags).args(&self.specs))
    }

    pub(super) fn run(&self, change: &PackageChange, host: &mut Host) -> Result<Effect> {
        let command = self.command(change, "--assumeyes", host)?;
        let output = host.run(&command)?;
        if output.rc == 0 { Ok(Effect::default()) } else { Err(failure(&output)) }
    }

    pub(crate) fn simulate(&self, change: &PackageChange, host: &mut Host) -> Result<Simulation> {
        let command = self.command(change, "--assumeno", host)?;
        let output = host.ask_manager(&command, Host::run)?;
        if output.rc != 0 && !was_declined(&output) {
            return Err(failure(&output));
        }
        let (installed, suffix) = (host.rpms()?, host.rpm_suffix());
        let step = |Row { rpm, fate }| Step {
            name: format!("{}{suffix}", rpm.name),
            old: installed.iter().find(|own| own.name == rpm.name).map(Rpm::full_version),
            new: if fate == Fate::Removed { Target::Absent } else { Target::Version(rpm.full_version()) },
        };
        Ok(Simulation { steps: rows(&output.stdout).into_iter().map(step).collect(), output })
    }
}

/// Work that came with no table must not pass for no work.
fn was_declined(output: &Output) -> bool {
    let says = |words| output.stdout.contains(words) || output.stderr.contains(words);
    says("Operation aborted") && output.stdout.contains("Transaction Summary")
}

fn failure(output: &Output) -> Failure {
    let missing = output.stdout.lines().chain(output.stderr.lines());
    let missing = missing.filter_map(|line| line.strip_prefix("No match for argument: "));
    let failures: Vec<String> = missing.map(|name| format!("No package {name} available.")).collect();
    let failure = match failures.is_empty() {
        true => Failure::new(format!("dnf failed: {}", output.stderr.trim())),
        false => Failure::lacking(format!(
            "Failed to install some of the specified packages. {}",
            failures.join(" ")
        )),
    };
    failure.with("failures", failures).with("rc", 1).with("results", Vec::<String>::new())
}

pub fn rows(printed: &str) -> Vec<Row> {
    let (mut rows, mut fate, mut words) = (Vec::new(), None, Vec::new());
    for line in printed.lines() {
        if !line.starts_with(' ') {
            (fate, words) = (fate_under(line), Vec::new());
            continue;
        }
        let Some(fate) = fate.filter(|_| !line.trim_start().starts_with("replacing ")) else { continue };
        // A long cell pushes the rest to the next line. The repository and the size come last.
        words.extend(line.split_whitespace());
        if let [name, architecture, version, _, _, ..] = words[..] {
            rows.push(Row {
                rpm: Rpm { architecture: Some(architecture.to_owned()), ..Rpm::new(name, version) },
                fate,
            });
            words.clear();
        }
    }
    rows
}

fn fate_under(heading: &str) -> Option<Fate> {
    let heading = heading.strip_suffix(':')?.to_lowercase();
    match heading.split(' ').next()? {
        _ if heading.contains("groups") || heading.ends_with("profiles") => None,
        "installing" => Some(Fate::Added),
        "upgrading" | "downgrading" => Some(Fate::Replacing),
        "removing" => Some(Fate::Removed),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_of_a_transaction() {
        let printed = [
            " Package  Arch  Version  Repo  Size",
            "Installing:",
            " a-long-name",
            "      noarch  2:1.0-1 demo  6.1 k",
            "     replacing  old.noarch 1-1",
            "Upgrading:",
            " b    x86_64  2.0-1   demo  6.0 k",
            "Removing unused dependencies:",
            " c    noarch  1.0-1   @demo  4  ",
            " d    noarch  1.0-1   @demo  6.0 k",
            "Installing Groups:",
            " Tools of a very long name",
            "",
            "Transaction Summary",
        ];
        let rows = super::rows(&printed.join("\n")).into_iter();
        let shown: Vec<_> =
            rows.map(|row| format!("{:?} {} {}", row.fate, row.rpm.name, row.rpm.full_version())).collect();
        assert_eq!(
            shown,
            ["Added a-long-name 2:1.0-1", "Replacing b 2.0-1", "Removed c 1.0-1", "Removed d 1.0-1"]
        );
    }

    #[test]
    fn the_table_of_dnf_5() {
        let printed = [
            "Package      Arch   Version Repository      Size",
            "Upgrading:",
            " b           x86_64 2.0-1   demo         6.0 KiB",
            "   replacing b x86_64 1.0-1 demo         0.0   B",
            "Installing groups dependencies:",
            " Tools of a very long name",
            "",
            "Transaction Summary:",
            " Upgrading:          1 package",
            " Replacing:          1 package",
        ];
        let names: Vec<_> = super::rows(&printed.join("\n")).into_iter().map(|row| row.rpm.name).collect();
        assert_eq!(names, ["b"]);
        for (stdout, expected) in [(printed.join("\n"), true), (String::new(), false)] {
            let output = super::Output { rc: 1, stdout, stderr: "Operation aborted by the user.".into() };
            assert_eq!(super::was_declined(&output), expected);
        }
    }
}
