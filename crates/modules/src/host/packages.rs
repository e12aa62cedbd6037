//! What is installed, read from dpkg's own files without running a program.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::files::Time;
use super::packages_apt::Answers;
use super::packages_rpm::Rpm;
use crate::{Host, Result};

pub(super) const STATUS: &str = "/var/lib/dpkg/status";
/// dpkg writes each change here first, and merges them into the status file only now and then.
const JOURNAL: &str = "/var/lib/dpkg/updates";
const MARKS: &str = "/var/lib/apt/extended_states";
pub(super) const LISTS: &str = "/var/lib/apt/lists";
const UPDATE_STAMP: &str = "/var/lib/apt/periodic/update-success-stamp";

/// A package that is on the host, whole or in part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    /// With its architecture, as in `libc6:i386`, if that is not the host's.
    pub name: String,
    pub version: String,
    pub condition: Condition,
    /// It came as a dependency, and goes when nothing needs it.
    pub automatic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    #[default]
    Installed,
    /// Its installation or removal failed or was cut short.
    Unfinished,
    /// It was removed, and its configuration is left.
    Configuration,
}

#[derive(Default)]
pub(crate) struct Packages {
    database: Option<Database>,
    manager: Option<&'static str>,
    pub(super) answers: Answers,
    pub(super) rpms: Option<Vec<Rpm>>,
}

struct Database {
    architecture: String,
    packages: HashMap<String, Package>,
}

impl Host<'_> {
    /// As the `pkg_mgr` fact.
    pub fn package_manager(&mut self) -> &'static str {
        self.packages.manager.get_or_insert_with(crate::facts::pkg_mgr)
    }

    pub fn package(&mut self, name: &str) -> Result<Option<Package>> {
        if let Some(own) = self.as_rpm_name(name) {
            let found = self.rpms()?.into_iter().rfind(|rpm| rpm.name == own);
            return Ok(found.map(|rpm| Package {
                name: name.to_owned(),
                version: rpm.full_version(),
                ..Package::default()
            }));
        }
        let database = self.package_database()?;
        let name = short_name(name, &database.architecture);
        let real = database.packages.get(name).cloned();
        Ok(self.pretended(|overlay| overlay.packages.get(name).cloned()).unwrap_or(real))
    }

    /// The names on the host that match a wildcard pattern, sorted.
    pub fn packages_matching(&mut self, pattern: &str) -> Result<Vec<String>> {
        let pretended = self.pretended(|overlay| Some(overlay.packages.clone())).unwrap_or_default();
        let database = self.package_database()?;
        let pattern = short_name(pattern, &database.architecture);
        let matches = |name: &&String| {
            name.contains(':') == pattern.contains(':') && aplomb_pytext::wildcard::matches(pattern, name)
        };
        let real = database.packages.keys().filter(|name| !pretended.contains_key(*name));
        let all = real.chain(pretended.values().flatten().map(|package| &package.name));
        let mut names: Vec<String> = all.filter(matches).cloned().collect();
        names.sort();
        Ok(names)
    }

    /// When the lists of available packages last changed. `None` if there are none.
    pub fn package_lists_time(&mut self) -> Result<Option<Time>> {
        let Some(lists) = self.stat(Path::new(LISTS))? else { return Ok(None) };
        Ok(Some(self.stat(Path::new(UPDATE_STAMP))?.unwrap_or(lists).modified))
    }

    /// The name as [`Package::name`] has it.
    pub fn short_package_name(&mut self, name: &str) -> Result<String> {
        if self.as_rpm_name(name).is_some() {
            return Ok(name.to_owned());
        }
        Ok(short_name(name, &self.package_database()?.architecture).to_owned())
    }

    fn package_database(&mut self) -> Result<&Database> {
        let database = match self.packages.database.take() {
            Some(database) => database,
            None => self.viewing(false, Host::read_package_database)?,
        };
        Ok(self.packages.database.insert(database))
    }

    fn read_package_database(&mut self) -> Result<Database> {
        // It is read first, since dpkg empties it only after writing the status file.
        let journal = self.read_package_journal();
        let mut status = self.read(Path::new(STATUS))?;
        status.extend(journal);
        let marks =
            if self.stat(Path::new(MARKS))?.is_some() { self.read(Path::new(MARKS))? } else { Vec::new() };
        Ok(Database::parse(&String::from_utf8_lossy(&status), &String::from_utf8_lossy(&marks)))
    }

    /// Empty unless dpkg is at work, or was cut short.
    fn read_package_journal(&mut self) -> Vec<u8> {
        let mut names = self.list(Path::new(JOURNAL)).unwrap_or_default();
        names.retain(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit));
        names.sort();
        let entries = names.iter().filter_map(|name| self.read(&Path::new(JOURNAL).join(name)).ok());
        entries.flat_map(|entry| [b'\n'].into_iter().chain(entry)).collect()
    }
}

fn short_name<'a>(name: &'a str, own_architecture: &str) -> &'a str {
    match name.split_once(':') {
        Some((base, architecture))
            if ["", "all", "any", "native", own_architecture].contains(&architecture) =>
        {
            base
        }
        _ => name,
    }
}

/// The values of `fields` in each paragraph of a control file, as far as their first line.
pub(super) fn paragraphs<'a, const N: usize>(text: &'a str, fields: [&str; N]) -> Vec<[&'a str; N]> {
    let mut paragraphs = Vec::new();
    let mut values = [""; N];
    for line in text.lines().chain([""]) {
        if line.is_empty() && values != [""; N] {
            paragraphs.push(std::mem::replace(&mut values, [""; N]));
        }
        for (field, value) in fields.iter().zip(&mut values) {
            if let Some(rest) = line.strip_prefix(field).and_then(|rest| rest.strip_prefix(':')) {
                *value = rest.trim();
            }
        }
    }
    paragraphs
}

impl Database {
    fn parse(status: &str, marks: &str) -> Database {
        let entries = paragraphs(status, ["Package", "Architecture", "Version", "Status"]);
        let own = entries
            .iter()
            .find(|[name, ..]| *name == "dpkg")
            .map_or("", |[_, architecture, ..]| architecture);
        let key = |name: &str, architecture: &str| match architecture {
            _ if ["", "all", own].contains(&architecture) => name.to_owned(),
            foreign => format!("{name}:{foreign}"),
        };
        let marks = paragraphs(marks, ["Package", "Architecture", "Auto-Installed"]).into_iter();
        let automatic: HashSet<String> = marks
            .filter(|[.., mark]| *mark == "1")
            .map(|[name, architecture, _]| key(name, architecture))
            .collect();
        let latest: HashMap<String, [&str; 2]> = (entries.iter())
            .map(|[name, architecture, version, status]| (key(name, architecture), [*version, *status]))
            .collect();
        let packages = latest.into_iter().filter_map(|(name, [version, status])| {
            let condition = match status.rsplit(' ').next()? {
                "not-installed" => return None,
                // It is configured. Triggers are left to dpkg's next run, and apt would do nothing about them.
                "installed" | "triggers-pending" | "triggers-awaited" => Condition::Installed,
                "config-files" => Condition::Configuration,
                _ => Condition::Unfinished,
            };
            let automatic = automatic.contains(&name);
            Some((name.clone(), Package { name, version: version.to_string(), condition, automatic }))
        });
        Database { architecture: own.to_owned(), packages: packages.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_file() {
        let entry = |name: &str, architecture: &str, status: &str| {
            format!(
                "Package: {name}\nStatus: {status}\nArchitecture: {architecture}\nVersion: 1-{architecture}\n\
                 Description: x\n Version: 9\n .\n"
            )
        };
        let status = [
            entry("libc6", "i386", "install ok installed"),
            entry("dpkg", "amd64", "hold ok installed"),
            entry("libc6", "amd64", "install ok installed"),
            entry("docs", "all", "deinstall ok config-files"),
            entry("broken", "amd64", "install ok half-configured"),
            entry("triggered", "amd64", "install ok triggers-pending"),
            entry("gone", "amd64", "install ok installed"),
            entry("cut", "amd64", "install ok installed"),
            entry("gone", "amd64", "purge ok not-installed"),
            entry("cut", "amd64", "install reinstreq half-installed"),
        ];
        let marks =
            "Package: libc6\nArchitecture: i386\nAuto-Installed: 1\n\nPackage: dpkg\nAuto-Installed: 0";
        let database = Database::parse(&status.join("\n"), marks);
        let cases = [
            ("libc6", Some(("1-amd64", Condition::Installed, false))),
            ("libc6:amd64", Some(("1-amd64", Condition::Installed, false))),
            ("libc6:i386", Some(("1-i386", Condition::Installed, true))),
            ("libc6:arm64", None),
            ("dpkg", Some(("1-amd64", Condition::Installed, false))),
            ("docs:all", Some(("1-all", Condition::Configuration, false))),
            ("broken", Some(("1-amd64", Condition::Unfinished, false))),
            ("triggered", Some(("1-amd64", Condition::Installed, false))),
            ("gone", None),
            ("cut", Some(("1-amd64", Condition::Unfinished, false))),
        ];
        for (name, expected) in cases {
            let package = database.packages.get(short_name(name, &database.architecture));
            assert_eq!(package.map(|p| (p.version.as_str(), p.condition, p.automatic)), expected, "{name}");
        }
    }
}
