//! One script in two places: a fix then reaches only one of them.

use std::collections::{HashMap, HashSet};

use aplomb_pytext::path::{basename, split_extension};
use aplomb_template::{Text, Value};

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

/// Lines. Scripts this short have too few to show a likeness.
const SHORT: usize = 5;

struct Script<'r> {
    path: &'r str,
    name: &'r str,
    /// Without blank lines and line ends, which editors change.
    lines: Vec<&'r str>,
    /// Where tasks put it. What is not known of that is taken to be the script's own name.
    destinations: HashSet<String>,
}

fn destinations(repository: &Repository) -> HashMap<&String, HashSet<String>> {
    let mut all = HashMap::<_, HashSet<_>>::new();
    for source in &repository.sources {
        let written = repository.step_of(source).task.action.args.get("dest").and_then(Value::as_text);
        for file in source.names.iter().filter_map(|name| name.found.first()) {
            let is_named = |path: &&Text| !path.ends_with('/') && !path.contains("item");
            let own = || format!("{file}/{}", basename(file).trim_end_matches(".j2"));
            all.entry(file).or_default().insert(written.filter(is_named).map_or_else(own, Text::to_string));
        }
    }
    all
}

fn scripts(repository: &Repository) -> Vec<Script<'_>> {
    let (mut scripts, mut destinations) = (Vec::new(), destinations(repository));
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
                destinations: destinations.remove(path).unwrap_or_default(),
            }));
        }
    }
    scripts
}

fn check(repository: &Repository, checked: &mut Checked) {
    let scripts = scripts(repository);
    let (mut by_name, mut by_content) =
        (HashMap::<_, Vec<&Script>>::new(), HashMap::<_, Vec<&Script>>::new());
    for script in &scripts {
        by_name.entry(script.name).or_default().push(script);
        by_content.entry(&script.lines).or_default().push(script);
    }
    for alike in by_name.values() {
        let others: Vec<_> =
            alike.iter().filter_map(|other| Some((rivalry(alike[0], other)?, other.path))).collect();
        report(alike[0], &others, "the same name and other content", checked);
    }
    for alike in by_content.values() {
        let others = alike.iter().filter(|other| other.name != alike[0].name);
        let others: Vec<_> = others.map(|other| (Level::Warning, other.path)).collect();
        report(alike[0], &others, "the same content under another name", checked);
    }
}

/// How surely two scripts of one name are meant to be one.
fn rivalry(one: &Script, other: &Script) -> Option<Level> {
    let names = |script: &Script| {
        script.destinations.iter().map(|path| basename(path).to_owned()).collect::<HashSet<_>>()
    };
    let (ours, theirs) = (names(one), names(other));
    let go_apart = !ours.is_empty() && !theirs.is_empty() && ours.is_disjoint(&theirs);
    if one.lines == other.lines || go_apart {
        None
    } else if is_near_copy(one, other) || !one.destinations.is_disjoint(&other.destinations) {
        Some(Level::Warning)
    } else if COMMON_STEMS.contains(&split_extension(one.name).0) {
        None
    } else if ours.is_empty() != theirs.is_empty() || one.lines.len().max(other.lines.len()) <= SHORT {
        Some(Level::Warning)
    } else {
        Some(Level::Note)
    }
}

/// Whether most of the longer one's commands are in the other too.
fn is_near_copy(one: &Script, other: &Script) -> bool {
    let [one, other] = [one, other]
        .map(|script| script.lines.iter().filter(|line| !line.starts_with('#')).collect::<HashSet<_>>());
    one.intersection(&other).count() * 3 >= one.len().max(other.len()) * 2
}

fn report(first: &Script, others: &[(Level, &str)], how: &str, checked: &mut Checked) {
    let Some(level) = others.iter().map(|(level, _)| *level).min() else { return };
    let paths = others.iter().map(|(_, path)| path);
    let message =
        format!("{} {} {how}", listed(paths.clone()), if others.len() == 1 { "has" } else { "have" });
    checked.add(Finding::new(level, Place::of_file(first.path), message).related_to(paths));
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
            ("--- b/audit.sh\n1\n2\n3\n4\n5\n6", "note a/audit.sh: b/audit.sh has the same name*"),
            (
                "--- b/audit.sh\n1\n2\n3\n4\n5\n6\n--- c.yml\n- {hosts: all, tasks: [script: a/audit.sh]}",
                "warning a/audit.sh: *",
            ),
            (
                "--- b/audit.sh\nid\n--- c.yml\n- {hosts: all, tasks: [copy: src=a/audit.sh dest=/x, copy: src=b/audit.sh dest=/y]}",
                "",
            ),
        ],
    );
}
