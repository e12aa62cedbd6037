//! Work that no other copy of the repository has.

use std::path::Path;
use std::process::{Command, Stdio};

use aplomb_fleet::git::checkout_of;
use aplomb_template::{Error, Result};

use super::{Precious, Role};
use crate::stored::cannot;

/// The remotes are not asked: what they had at the last fetch or push counts.
pub fn unshared(root: &Path) -> Result<Vec<Precious>> {
    let Some(top) = checkout_of(root) else {
        return Ok(vec![Precious::new(root, Role::Unversioned, "The project is in no Git checkout.")]);
    };
    let status =
        git(root, &["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", "."])?;
    let changed = status.split_terminator('\0').filter_map(|line| Some(top.join(line.get(3..)?)));
    let changed = changed.filter(|path| path.symlink_metadata().is_ok());
    let note = "It has changes that are not committed.".to_owned();
    let mut work: Vec<Precious> =
        changed.map(|path| Precious { path, role: Role::Uncommitted, note: note.clone() }).collect();

    let heads = ["--ignore-missing", "HEAD", "refs/stash", "--branches", "--not", "--remotes", "--"];
    let commits = git(root, &[&["rev-list", "--timestamp"][..], &heads[..]].concat())?;
    let times: Vec<i64> = commits.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    if let Some(last) = times.iter().max() {
        let folder = root.join(git(root, &["rev-parse", "--git-common-dir"])?.trim_end_matches('\n'));
        let note = format!("Commits that no remote has, those of the stash included: {}.", times.len());
        work.push(Precious::new(&folder, Role::Unpushed(*last), note));
    }
    Ok(work)
}

fn git(folder: &Path, words: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.arg("--no-optional-locks").args(words).current_dir(folder).stdin(Stdio::null());
    let output = command.output().map_err(cannot("run git in", folder))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    Err(Error::invalid(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}
