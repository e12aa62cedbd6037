//! The host's Python, if it has one. Nothing here needs it, but playbooks choose packages by its version.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Fields, fields};

use super::Survey;
use crate::host::process::{Command, Running, is_executable};
use crate::{Host, Result};

/// In the order of Ansible's interpreter discovery.
const CANDIDATES: &[&str] = &[
    "python3.15",
    "python3.14",
    "python3.13",
    "python3.12",
    "python3.11",
    "python3.10",
    "python3.9",
    "python3.8",
    "/usr/bin/python3",
    "python3",
];

pub struct Python {
    pub path: Option<PathBuf>,
    chosen_by_user: bool,
    asking: Option<Running>,
    version: Option<Version>,
}

impl Python {
    pub fn find(choice: Option<&str>, host: &Host) -> Python {
        let choice = choice.filter(|choice| !choice.starts_with("auto"));
        let path = match choice {
            Some(choice) => locate(choice.trim_start_matches("/usr/bin/env ").trim(), host),
            None => CANDIDATES.iter().find_map(|candidate| locate(candidate, host)),
        };
        Python { path, chosen_by_user: choice.is_some(), asking: None, version: None }
    }

    /// Python answers `-V` before it sets up its interpreter.
    pub fn ask_version(&mut self, host: &Host) {
        let ask = |path: &PathBuf| host.start(&Command::new([&*path.to_string_lossy(), "-V"])).ok();
        self.asking = self.path.as_ref().and_then(ask);
    }

    pub fn discovered(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| !self.chosen_by_user)
    }
}

fn locate(program: &str, host: &Host) -> Option<PathBuf> {
    if program.contains('/') {
        Some(PathBuf::from(program)).filter(|path| is_executable(path))
    } else {
        host.which(program)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub text: String,
    numbers: [i64; 3],
    level: &'static str,
    serial: i64,
    implementation: &'static str,
}

impl Version {
    fn parse(answer: &str) -> Option<Version> {
        let text = answer.strip_prefix("Python ")?.split_whitespace().next()?;
        let plain = text.trim_end_matches('+');
        let (numbers, level, serial) = [("a", "alpha"), ("b", "beta"), ("rc", "candidate")]
            .into_iter()
            .find_map(|(mark, level)| {
                plain.split_once(mark).map(|(numbers, serial)| (numbers, level, serial))
            })
            .unwrap_or((plain, "final", "0"));
        let numbers: Vec<i64> =
            numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        Some(Version {
            text: text.to_owned(),
            numbers: numbers.try_into().ok()?,
            level,
            serial: serial.parse().ok()?,
            implementation: if answer.contains("PyPy") { "PyPy" } else { "cpython" },
        })
    }
}

pub fn version(survey: &mut Survey) -> Result<Option<Version>> {
    if let Some(running) = survey.python.asking.take() {
        // Python 2 answers on standard error.
        let answer = survey.hear(running, "python -V")?.map(|output| output.stdout + &output.stderr);
        survey.python.version = answer.as_deref().and_then(Version::parse);
    }
    Ok(survey.python.version.clone())
}

pub fn facts(survey: &mut Survey) -> Result<Fields> {
    let Some(Version { numbers: [major, minor, micro], level, serial, implementation, .. }) =
        version(survey)?
    else {
        return Ok(Fields::new());
    };
    let parts = fields! { "major" => major, "minor" => minor, "micro" => micro, "releaselevel" => level, "serial" => serial };
    let python = fields! {
        "version_info" => Data::List(parts.values().cloned().collect()),
        "version" => parts,
        "executable" => survey.python.path.as_deref(),
        "has_sslcontext" => [major, minor, micro] >= [2, 7, 9],
        "type" => implementation,
    };
    Ok(fields! { "python" => python })
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn versions() {
        let cases = [
            ("Python 3.11.2\n", Some(("3.11.2", [3, 11, 2], "final", 0, "cpython"))),
            ("Python 3.12.4+\n", Some(("3.12.4+", [3, 12, 4], "final", 0, "cpython"))),
            ("Python 3.14.0rc2\n", Some(("3.14.0rc2", [3, 14, 0], "candidate", 2, "cpython"))),
            ("Python 3.9.16 (7.3.11)\n[PyPy 7.3.11]\n", Some(("3.9.16", [3, 9, 16], "final", 0, "PyPy"))),
            ("Python 3\n", None),
            ("pyenv: python3.13: command not found\n", None),
        ];
        for (answer, expected) in cases {
            let found = Version::parse(answer);
            let found =
                found.as_ref().map(|v| (v.text.as_str(), v.numbers, v.level, v.serial, v.implementation));
            assert_eq!(found, expected);
        }
    }
}
