//! Work that no other copy of the repository has.

use std::path::Path;

use aplomb_fleet::git::{ask, checkout_of};
use aplomb_template::Result;

use super::{Precious, Role};

/// The remotes are not asked: what they had at the last fetch or push counts.
pub fn unshared(root: &Path) -> Result<Vec<Precious>> {
    let Some(top) = checkout_of(root) else {
        return Ok(vec![Precious::new(root, Role::Unversioned, "The project is in no Git checkout.")]);
    };
    let everything = ["--no-renames", "--untracked-files=all", "--ignore-submodules=none", "--", "."];
    let status = git(root, &[&["status", "--porcelain", "-z"][..], &everything[..]].concat())?;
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
    let output = ask(folder, &[&["--no-optional-locks"][..], words].concat())?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}
