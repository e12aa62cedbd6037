//! What only apt can tell: what its sources offer, and what a transaction would do.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tempfile::TempDir;

use super::packages::paragraphs;
use super::process::{Command, Output, SBIN_FOLDERS};
use crate::change::package::{PackageChange, Step, Target};
use crate::{Failure, Host, Result};

pub(super) const DOWNLOADER: &str = "/usr/lib/apt/apt-helper";

/// What the package sources have under one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// As [`Package::name`](super::packages::Package::name) has it.
    pub name: String,
    /// The version that would be installed.
    pub candidate: Option<String>,
    /// Newest first.
    pub versions: Vec<String>,
    /// For a virtual package, which has no versions.
    pub providers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Simulation {
    pub steps: Vec<Step>,
    pub output: Output,
}

/// A package in a file.
#[derive(Clone, Debug, Default)]
pub struct PackageFile {
    pub path: PathBuf,
    /// With its architecture.
    pub name: String,
    pub version: String,
    /// In the syntax of a control file.
    pub depends: Vec<String>,
    pub recommends: Vec<String>,
    /// Holds a file that was downloaded.
    pub folder: Option<Rc<TempDir>>,
}

#[derive(Default)]
pub(super) struct Answers(HashMap<Vec<String>, Output>);

impl Host<'_> {
    /// One entry for each name. `release` is preferred, as with `apt-get -t`.
    pub fn package_offers(&mut self, names: &[&str], release: Option<&str>) -> Result<Vec<Option<Offer>>> {
        let valid: Vec<&str> = names.iter().copied().filter(|name| is_package_name(name)).collect();
        let mut offers = HashMap::new();
        if !valid.is_empty() {
            let words =
                release.into_iter().flat_map(|release| ["-t", release]).chain(["policy"]).chain(valid);
            let command = self.apt_tool("apt-cache")?.args(words);
            offers = parse_policy(&self.ask_manager(&command, Host::run_checked)?.stdout);
        }
        let mut offer = |name: &&str| {
            let name = self.short_package_name(name)?;
            // apt falls back on another architecture.
            let foreign = || offers.values().find(|offer| offer.name.split(':').next() == Some(&name));
            let Some(mut offer) = offers.get(&name).or_else(foreign).cloned() else { return Ok(None) };
            if offer.versions.is_empty() {
                let command = self.apt_tool("apt-cache")?.args(["showpkg", &offer.name]);
                offer.providers = parse_providers(&self.ask_manager(&command, Host::run_checked)?.stdout);
            }
            Ok(Some(offer))
        };
        names.iter().map(&mut offer).collect()
    }

    /// The names in the sources that match a wildcard pattern, sorted.
    pub fn offers_matching(&mut self, pattern: &str) -> Result<Vec<String>> {
        let (pattern, architecture) = pattern.split_at(pattern.find(':').unwrap_or(pattern.len()));
        let command = self.apt_tool("apt-cache")?.args(["pkgnames"]);
        let all = self.ask_manager(&command, Host::run_checked)?.stdout;
        let matching = all.lines().filter(|name| aplomb_pytext::wildcard::matches(pattern, name));
        let mut names: Vec<String> = matching.map(|name| format!("{name}{architecture}")).collect();
        names.sort();
        Ok(names)
    }

    /// Asks the package manager what the change would do, and fails as the change would.
    pub fn simulate(&mut self, change: &PackageChange) -> Result<Simulation> {
        if let Some(dnf) = &change.options.dnf {
            return dnf.simulate(change, self);
        }
        let command = change.command(true, self)?;
        let output = self.ask_manager(&command, Host::run)?;
        let output = change.check(output)?;
        Ok(Simulation { steps: parse_steps(&output.stdout), output })
    }

    /// Reads a `.deb` file, from a path or a URL.
    pub fn package_file(&mut self, source: &str) -> Result<PackageFile> {
        let mut file = PackageFile { path: source.into(), ..PackageFile::default() };
        if source.contains("://") {
            let folder = tempfile::tempdir()
                .map_err(Failure::cannot("create a directory in", std::env::temp_dir()))?;
            file.path = folder.path().join("package.deb");
            file.folder = Some(Rc::new(folder));
            self.download(source, &file.path)?;
        }
        // So that it cannot be taken for an option.
        file.path = std::path::absolute(&file.path).map_err(Failure::cannot("find", &file.path))?;
        // Fields that are asked for by name come as dpkg will record them, however the file spells them.
        let fields = ["Package", "Architecture", "Version", "Pre-Depends", "Depends", "Recommends"];
        let command = self.apt_tool("dpkg-deb")?.args(["--field", &file.path.to_string_lossy()]).args(fields);
        let output = self.run(&command)?;
        let Some([name, architecture, version, first, depends, recommends]) =
            paragraphs(&output.stdout, fields).pop()
        else {
            return Err(Failure::lacking(format!("Unable to install package: {}", output.stderr.trim())));
        };
        let given = |lists: &[&str]| {
            lists.iter().filter(|list| !list.is_empty()).map(|list| list.to_string()).collect()
        };
        Ok(PackageFile {
            name: self.short_package_name(&format!("{name}:{architecture}"))?,
            version: version.to_owned(),
            depends: given(&[first, depends]),
            recommends: given(&[recommends]),
            ..file
        })
    }

    /// Through apt's own downloader, which knows the host's proxies and certificates.
    fn download(&mut self, url: &str, path: &Path) -> Result<()> {
        let output =
            self.run(&Command::new([DOWNLOADER, "download-file", "--", url, &path.to_string_lossy()]))?;
        if output.rc == 0 {
            return Ok(());
        }
        let errors: Vec<&str> = output.stderr.lines().filter_map(|line| line.strip_prefix("E: ")).collect();
        Err(Failure::new(format!("Cannot download the package: {}", errors.join("; "))))
    }

    /// A program of apt or dpkg that asks no questions and answers in English.
    pub(crate) fn apt_tool(&mut self, program: &str) -> Result<Command> {
        // dpkg refuses to work without `ldconfig`, and `su` keeps the PATH of the user who logged in.
        let path = self.variable("PATH").unwrap_or_else(|| "/usr/bin:/bin".to_owned());
        Ok((self.tool(program)?)
            .env("PATH", &format!("{path}:{}", SBIN_FOLDERS.join(":")))
            .env("DEBIAN_FRONTEND", "noninteractive")
            .env("DEBIAN_PRIORITY", "critical")
            .env("LC_ALL", "C.UTF-8")
            .env("LANGUAGE", "C"))
    }

    pub(crate) fn ask_manager(
        &mut self,
        command: &Command,
        run: fn(&mut Self, &Command) -> Result<Output>,
    ) -> Result<Output> {
        if let Some(output) = self.packages.answers.0.get(&command.argv) {
            return Ok(output.clone());
        }
        let output = run(self, command)?;
        self.packages.answers.0.insert(command.argv.clone(), output.clone());
        Ok(output)
    }
}

/// apt would take anything else for an option, a pattern or a file.
fn is_package_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._:".contains(&byte))
}

fn parse_policy(text: &str) -> HashMap<String, Offer> {
    let mut offers: Vec<Offer> = Vec::new();
    for line in text.lines() {
        let indented = line.trim_start_matches([' ', '*']);
        match (line.len() - indented.len(), offers.last_mut()) {
            (0, _) => offers
                .extend(line.strip_suffix(':').map(|name| Offer { name: name.into(), ..Offer::default() })),
            (2, Some(offer)) => {
                let candidate = indented.strip_prefix("Candidate: ").filter(|version| *version != "(none)");
                offer.candidate = offer.candidate.take().or(candidate.map(str::to_owned));
            }
            (5, Some(offer)) => offer.versions.extend(indented.split(' ').next().map(str::to_owned)),
            _ => {}
        }
    }
    offers.into_iter().map(|offer| (offer.name.clone(), offer)).collect()
}

fn parse_providers(text: &str) -> Vec<String> {
    let lines = text.lines().skip_while(|line| !line.starts_with("Reverse Provides:")).skip(1);
    let mut names: Vec<String> =
        lines.filter_map(|line| line.split_whitespace().next()).map(Into::into).collect();
    names.sort();
    names.dedup();
    names
}

fn parse_steps(simulation: &str) -> Vec<Step> {
    let mut steps = indexmap::IndexMap::new();
    for line in simulation.lines() {
        let mut words = line.split(' ').peekable();
        let (Some(verb @ ("Inst" | "Conf" | "Remv" | "Purg")), Some(name)) = (words.next(), words.next())
        else {
            continue;
        };
        let old = words.next_if(|word| word.starts_with('[')).map(|word| word.trim_matches(['[', ']']));
        let (old, new) = match (verb, words.next().and_then(|word| word.strip_prefix('('))) {
            ("Inst", Some(version)) => (old, Target::Version(version.to_owned())),
            // It follows every `Inst`, and stands alone for a package that was left unfinished.
            ("Conf", Some(version)) => (Some(version), Target::Version(version.to_owned())),
            _ => (old, Target::Absent),
        };
        steps.entry(name).or_insert(Step { name: name.to_owned(), old: old.map(str::to_owned), new });
    }
    steps.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy() {
        let offers = parse_policy(
            "web:i386:\n  Installed: 1.0\n  Candidate: 1:2.0\n  Version table:\n     1:2.0 500 (phased 10%)\n        \
             500 file:/srv/debs ./ Packages\n *** 1.0 100\n        100 /var/lib/dpkg/status\n\
             httpd:\n  Installed: (none)\n  Candidate: (none)\n  Version table:\n",
        );
        let (candidate, versions) = (Some("1:2.0".into()), vec!["1:2.0".into(), "1.0".into()]);
        assert_eq!(
            offers["web:i386"],
            Offer { name: "web:i386".into(), candidate, versions, providers: vec![] }
        );
        assert_eq!(offers["httpd"], Offer { name: "httpd".into(), ..Offer::default() });
    }

    #[test]
    fn providers() {
        let text = "Package: httpd\nProvides: \nReverse Provides: \nnginx 1.2 (= )\napache2 2.4 (= )\nnginx 1.1 (= )\n";
        assert_eq!(parse_providers(text), ["apache2", "nginx"]);
    }

    #[test]
    fn a_simulation() {
        let steps = parse_steps(
            "1 upgraded, 1 newly installed, 1 to remove and 0 not upgraded.\nRemv old [1.0] [other:amd64 ]\n\
             Inst lib (1.0 testbed [all]) []\nInst app [1.0] (2.0 testbed [all])\nConf app (2.0 testbed [all])\n\
             Conf broken (3 testbed [all])\n",
        );
        let shown: Vec<_> =
            steps.iter().map(|step| (step.name.as_str(), step.old.as_deref(), &step.new)).collect();
        let version = |version: &str| Target::Version(version.into());
        assert_eq!(
            shown,
            [
                ("old", Some("1.0"), &Target::Absent),
                ("lib", None, &version("1.0")),
                ("app", Some("1.0"), &version("2.0")),
                ("broken", Some("3"), &version("3")),
            ]
        );
    }

    #[test]
    fn names_that_apt_would_misread() {
        for (name, expected) in [
            ("g++", true),
            ("libc6:i386", true),
            ("-y", false),
            ("?essential", false),
            ("./a.deb", false),
            ("", false),
        ] {
            assert_eq!(is_package_name(name), expected, "{name}");
        }
    }
}
