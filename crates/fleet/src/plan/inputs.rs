//! The files that count as the repository, when asking whether it has moved.

use std::collections::BTreeMap;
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

#[derive(PartialEq)]
struct Stamp {
    size: u64,
    modified: (i64, i64),
}

/// What Git tracks, what the run read, and all in the usual folders of its roles and playbooks.
pub struct Inputs {
    root: PathBuf,
    files: BTreeMap<PathBuf, Stamp>,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some(Stamp { size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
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
        let folders = homes.into_iter().flat_map(|home| FOLDERS.map(|name| home.join(name)));
        // Running a module or a plugin leaves `__pycache__` beside it.
        let found = folders
            .flat_map(|folder| {
                WalkBuilder::new(folder).filter_entry(|entry| entry.file_name() != "__pycache__").build()
            })
            .filter_map(|entry| Some(entry.ok()?.into_path()));
        let all = git::tracked_files(root)
            .into_iter()
            .chain([ProjectFile::NAME, "ansible.cfg"].map(|name| root.join(name)))
            .chain(run.loader().files_read())
            .chain(found);
        let normal = |path: PathBuf| PathBuf::from(aplomb_pytext::path::normalize(&path.to_string_lossy()));
        let files = all.map(normal).filter_map(|path| stamp(&path).map(|stamp| (path, stamp))).collect();
        Inputs { root: root.to_owned(), files }
    }

    /// A plan cannot rest on its own file.
    pub fn leave_out(&mut self, path: &Path) {
        self.files.remove(Path::new(&aplomb_pytext::path::normalize(&path.to_string_lossy())));
    }

    /// A file that was changed or removed since they were listed.
    pub fn first_moved(&self) -> Option<String> {
        let moved = self.files.iter().find(|(path, then)| stamp(path).as_ref() != Some(then));
        moved.map(|(path, _)| self.name(path))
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
