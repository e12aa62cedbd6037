//! The files that count as the repository, when asking whether it has moved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aplomb_engine::Run;
use aplomb_engine::ledger::Account;
use aplomb_project::ProjectFile;
use aplomb_template::{Error, Result};
use ignore::WalkBuilder;

use crate::git;

/// Beside a playbook or in a role. A handler, or a task after a command, may read what no pretence got to.
const FOLDERS: [&str; 8] =
    ["defaults", "files", "handlers", "library", "module_utils", "tasks", "templates", "vars"];

#[derive(Clone, PartialEq)]
struct Stamp {
    size: u64,
    modified: (i64, i64),
}

/// What Git tracks, what the run read, and all in the usual folders of its roles and playbooks.
#[derive(Clone)]
pub struct Inputs {
    root: PathBuf,
    folders: Vec<PathBuf>,
    left_out: Option<PathBuf>,
    files: BTreeMap<PathBuf, Stamp>,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some(Stamp { size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
}

fn normal(path: &Path) -> PathBuf {
    PathBuf::from(aplomb_pytext::path::normalize(&path.to_string_lossy()))
}

fn files_in(folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    // Running a module or a plugin leaves `__pycache__` beside it.
    let walk = |folder: &PathBuf| {
        WalkBuilder::new(folder).filter_entry(|entry| entry.file_name() != "__pycache__").build()
    };
    folders.iter().flat_map(walk).filter_map(|entry| Some(entry.ok()?.into_path()))
}

fn stamped(paths: impl Iterator<Item = PathBuf>) -> BTreeMap<PathBuf, Stamp> {
    paths.map(|path| normal(&path)).filter_map(|path| stamp(&path).map(|stamp| (path, stamp))).collect()
}

impl Inputs {
    pub fn of(run: &Run, account: &Account, root: &Path) -> Inputs {
        let mut homes: Vec<&Path> = account
            .tasks()
            .flat_map(|task| {
                task.context.role.iter().map(|role| &*role.path).chain([task.context.playbook_dir()])
            })
            .collect();
        homes.sort();
        homes.dedup();
        let folders: Vec<PathBuf> =
            homes.into_iter().flat_map(|home| FOLDERS.map(|name| home.join(name))).collect();
        let all = git::tracked_files(root)
            .into_iter()
            .chain([ProjectFile::NAME, "ansible.cfg"].map(|name| root.join(name)))
            .chain(run.loader().files_read())
            .chain(files_in(&folders));
        let files = stamped(all);
        Inputs { root: root.to_owned(), files, folders, left_out: None }
    }

    /// A plan cannot rest on its own file, nor on its approvals.
    pub fn leave_out(&mut self, path: &Path) {
        self.files.remove(&normal(path).with_added_extension("approvals"));
        self.files.remove(self.left_out.insert(normal(path)));
    }

    /// Takes the files as they are now, and names one that was changed, removed or added since the last time.
    pub fn renew(&mut self) -> Option<String> {
        let mut now = stamped(self.files.keys().cloned().chain(files_in(&self.folders)));
        now.retain(|path, _| Some(path) != self.left_out.as_ref());
        let moved = self.files.keys().chain(now.keys()).find(|path| self.files.get(*path) != now.get(*path));
        let moved = moved.map(|path| self.name(path));
        self.files = now;
        moved
    }

    /// Those that a review of the commit does not show: edited, deleted, new or ignored by Git.
    pub(super) fn unlike(&self, commit: &str) -> Vec<String> {
        let tracked: BTreeSet<PathBuf> = git::tracked_files(&self.root).iter().map(|it| normal(it)).collect();
        let changed = git::changed_files(&self.root, commit).unwrap_or_default();
        let changed = changed.iter().map(|it| normal(it)).filter(|it| tracked.contains(it) || !it.exists());
        let unknown = self.files.keys().filter(|it| it.starts_with(&self.root) && !tracked.contains(*it));
        let all = changed.chain(unknown.cloned()).filter(|it| it.starts_with(&self.root));
        let all: BTreeSet<PathBuf> = all.filter(|it| Some(it) != self.left_out.as_ref()).collect();
        all.iter().map(|path| self.name(path)).collect()
    }

    /// What is outside the repository lies elsewhere on each controller, so only the end of its path counts.
    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .map_or_else(
                |_| {
                    Path::new("...").join(
                        path.iter().skip(path.iter().count().saturating_sub(3).max(1)).collect::<PathBuf>(),
                    )
                },
                Path::to_owned,
            )
            .display()
            .to_string()
    }

    pub(super) fn digests(&self) -> impl Iterator<Item = Result<(String, String)>> {
        self.files.keys().map(|path| {
            let digest =
                File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
            let unreadable = |error| Error::invalid(format!("cannot read {}: {error}", path.display()));
            Ok((self.name(path), digest.map_err(unreadable)?.to_string()))
        })
    }
}
