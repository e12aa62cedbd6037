//! One script in two places: a fix then reaches only one of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use aplomb_pytext::path::{basename, split_extension};

use super::{Checked, Rule};
use crate::layout::is_scaffolding;
use crate::repository::Repository;
use crate::{Finding, Level, Place, listed};

pub const RULE: Rule = Rule {
    id: "twin-script",
    summary: "Two scripts have one name and other content, or one content and other names",
    check,
};

/// They say where a script is used, and not what it does.
const COMMON_STEMS: [&str; 24] = [
    "build",
    "config",
    "configure",
    "docker-entrypoint",
    "entrypoint",
    "finish",
    "healthcheck",
    "hook",
    "init",
    "install",
    "main",
    "postinst",
    "prerm",
    "run",
    "script",
    "setup",
    "start",
    "startup",
    "stop",
    "test",
    "uninstall",
    "update",
    "upgrade",
    "wrapper",
];

struct Script<'r> {
    path: &'r str,
    name: &'r str,
    /// Without blank lines and line ends, which editors change.
    lines: Vec<&'r str>,
}

fn scripts(repository: &Repository) -> Vec<Script<'_>> {
    let mut scripts = Vec::new();
    for (path, file) in &repository.tree.files {
        let name = basename(path).trim_end_matches(".j2");
        let is_script =
            file.text.starts_with("#!") || matches!(split_extension(name).1, ".sh" | ".bash" | ".ps1");
        let is_plugin = path.contains("/library/") || path.contains("plugins/") && name.ends_with(".py");
        if is_script && !is_plugin && !is_scaffolding(&repository.tree, path) {
            let lines: Vec<&str> =
                file.text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
            scripts.extend(lines.iter().any(|line| !line.starts_with('#')).then_some(Script {
                path,
                name,
                lines,
            }));
        }
    }
    scripts
}

fn check(repository: &Repository, checked: &mut Checked) {
    let scripts = scripts(repository);
    let (mut by_name, mut by_content) =
        (BTreeMap::<_, Vec<&Script>>::new(), HashMap::<_, Vec<&Script>>::new());
    for script in &scripts {
        by_name.entry(script.name).or_default().push(script);
        by_content.entry(&script.lines).or_default().push(script);
    }
    for alike in by_name.values() {
        let (first, is_common) = (alike[0], COMMON_STEMS.contains(&split_extension(alike[0].name).0));
        let others = alike
            .iter()
            .filter(|other| other.lines != first.lines && (!is_common || is_near_copy(first, other)));
        report(first, others, "the same name and other content", checked);
    }
    for alike in by_content.values() {
        let others = alike.iter().filter(|other| other.name != alike[0].name);
        report(alike[0], others, "the same content under another name", checked);
    }
}

/// Whether most of the longer one's commands are in the other too.
fn is_near_copy(one: &Script, other: &Script) -> bool {
    let [one, other] = [one, other]
        .map(|script| script.lines.iter().filter(|line| !line.starts_with('#')).collect::<HashSet<_>>());
    one.intersection(&other).count() * 3 >= one.len().max(other.len()) * 2
}

fn report<'s>(
    first: &Script,
    others: impl Iterator<Item = &'s &'s Script<'s>>,
    how: &str,
    checked: &mut Checked,
) {
    let others: Vec<&str> = others.map(|other| other.path).collect();
    if !others.is_empty() {
        let message = format!("{} {} {how}", listed(&others), if others.len() == 1 { "has" } else { "have" });
        checked.add(Finding::new(Level::Warning, Place::of_file(first.path), message).related_to(others));
    }
}

#[test]
fn cases() {
    let common =
        "--- site.yml\n- hosts: all\n--- a/audit.sh\n#!/bin/sh\ndf\n--- a/run.sh\nset -e\ncd /srv\nmake";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("", ""),
            (
                "--- b/audit.sh\n#!/bin/sh\ndf -h",
                "warning a/audit.sh: b/audit.sh has the same name and other content",
            ),
            ("--- b/audit.sh.j2\ndf {{ disk }}", "warning a/audit.sh: b/audit.sh.j2 has the same name*"),
            (
                "--- b/check\n#!/bin/sh\r\ndf",
                "warning a/audit.sh: b/check has the same content under another name",
            ),
            ("--- b/audit.sh\n#!/bin/sh\ndf", ""),
            (
                "--- b/check.sh -> ../a/audit.sh\n--- tests/audit.sh\ntrue\n--- b/x.sh\n#!/bin/sh\n--- b/y.sh\n#!/bin/sh",
                "",
            ),
            ("--- b/run.sh\nset -e\nexec nginx", ""),
            ("--- b/run.sh\nset -e\ncd /srv\nmake -j2", "warning a/run.sh: b/run.sh has the same name*"),
        ],
    );
}
