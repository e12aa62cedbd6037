//! Finds the Python that has ansible-core, without running anything.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use aplomb_pytext::{shell, wildcard};

use crate::Launch;

const START_BYTES: u64 = 1024;

pub fn find(launch: &Launch) -> Option<PathBuf> {
    if let Some(chosen) = launch.environment.get("APLOMB_PYTHON").filter(|chosen| !chosen.is_empty()) {
        return locate(chosen, launch).next().or_else(|| Some(chosen.into()));
    }
    // A link to Aplomb under these names is no script, and so is passed over.
    let scripts = ["ansible-playbook", "ansible"].into_iter().flat_map(|name| locate(name, launch));
    let named = scripts.filter_map(|script| named_in(&start_of(&script)?));
    named.chain(["python3".to_owned()]).find_map(|name| locate(&name, launch).next())
}

fn locate<'a>(program: &'a str, launch: &'a Launch) -> impl Iterator<Item = PathBuf> + 'a {
    let path = launch.environment.get("PATH").map_or("", String::as_str);
    let folders = if program.contains('/') { "." } else { path }.split(':').filter(|path| !path.is_empty());
    let paths = folders.map(move |folder| launch.folder.join(folder).join(program).components().collect());
    paths.filter(|path: &PathBuf| path.is_file())
}

fn start_of(script: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

/// The Python that a script names. Installers put one whose path is long or has spaces on the second line.
fn named_in(script: &str) -> Option<String> {
    let mut lines = script.strip_prefix("#!")?.lines();
    let first = lines.next()?.split_whitespace().map(str::to_owned);
    let second = lines.next().and_then(|line| shell::split(line.strip_prefix("'''exec'")?).ok());
    first.chain(second.into_iter().flatten()).find(|word| {
        word.rsplit('/').next().is_some_and(|name| name.starts_with("python") || name.starts_with("pypy"))
    })
}

/// Where pip and the system's packages put collections for this Python.
pub fn package_folders(python: &Path, launch: &Launch) -> Vec<PathBuf> {
    let prefix = python.ancestors().nth(2).map(Path::to_owned);
    let own = launch.environment.get("HOME").map(|home| Path::new(home).join(".local"));
    let pattern = |prefix: PathBuf| wildcard::escape(&prefix.to_string_lossy()) + "/lib/python3*/*-packages";
    prefix.into_iter().chain(own).flat_map(|prefix| wildcard::expand(&pattern(prefix))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_a_scripts_interpreter() {
        for (script, expected) in [
            ("#!/opt/venv/bin/python3.12\nimport sys", Some("/opt/venv/bin/python3.12")),
            ("#! /usr/bin/python3 -sP\n", Some("/usr/bin/python3")),
            ("#!/usr/bin/env python\n", Some("python")),
            ("#!/bin/sh\n'''exec' \"/my venv/bin/python\" \"$0\" \"$@\"\n' '''", Some("/my venv/bin/python")),
            ("#!/bin/sh\nexec aplomb apply \"$@\"\n", None),
            ("\x7fELF", None),
        ] {
            assert_eq!(super::named_in(script).as_deref(), expected, "{script}");
        }
    }
}
