//! A repository in a temporary folder, for tests.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use aplomb_project::{Environment, ProjectFile};

use crate::{Report, Request};

/// Each file starts with a line `--- PATH`. `--- PATH -> TARGET` is a link, and `--- $ COMMAND` is run there and then.
pub fn report(files: &str) -> Report {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap().join("lab");
    std::fs::create_dir(&root).unwrap();
    for entry in files.split("--- ").skip(1) {
        let (head, content) = entry.trim_end_matches(' ').split_once('\n').unwrap_or((entry, ""));
        match head.strip_prefix("$ ") {
            Some(command) => run(&root, command),
            None => write(&root, head, content),
        }
    }
    let environment =
        Environment { vars: [("HOME".into(), "/nonexistent".into())].into(), cwd: root.clone() };
    let file = ProjectFile::find(&root).unwrap();
    crate::lint(&Request { environment, file, playbooks: Vec::new(), inventory: Vec::new() }).unwrap()
}

fn write(root: &Path, head: &str, content: &str) {
    let (name, target) = head.split_once(" -> ").unwrap_or((head, ""));
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    if !target.is_empty() {
        return symlink(target, path).unwrap();
    }
    std::fs::write(&path, content).unwrap();
    if content.starts_with("#!") {
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
}

fn run(root: &Path, command: &str) {
    let commit = "commit() { git init -q; git add -A; git -c user.name=t -c user.email=t@example.org commit -qm \"$1\"; }";
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", &format!("{commit}; {command}")])
        .current_dir(root)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    assert!(shell.status().unwrap().success(), "{command}");
}

/// Each case is more files beside the `common` ones, and the rule's findings as `level place: message; hint`,
/// one on a line, with `*` for any text.
#[track_caller]
pub fn check(rule: &crate::rules::Rule, common: &str, cases: &[(&str, &str)]) {
    for (files, expected) in cases {
        let report = report(&format!("{common}\n{files}"));
        let shown = report.findings.iter().filter(|finding| finding.rule == rule.id).map(|finding| {
            let file = finding.place.file.strip_prefix(&report.root).unwrap().display();
            let line = finding.place.line.map(|line| format!(":{line}")).unwrap_or_default();
            let hint = finding.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
            format!("{} {file}{line}: {}{hint}", finding.level.as_str(), finding.message)
        });
        let unchecked = report
            .unchecked
            .iter()
            .filter(|(id, _)| *id == rule.id)
            .map(|(_, why)| format!("unchecked: {why}"));
        let shown: Vec<String> = shown.chain(unchecked).collect();
        let is_like =
            |(line, wanted): (&String, &str)| crate::pattern::matches(&wanted.replace('*', "\0"), line);
        let agrees =
            shown.len() == expected.lines().count() && shown.iter().zip(expected.lines()).all(is_like);
        assert!(agrees, "{files}\nexpected:\n{expected}\nfound:\n{}", shown.join("\n"));
    }
}
