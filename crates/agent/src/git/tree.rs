//! The checkout: exactly the files of one revision, and nothing else.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use aplomb_protocol::Digest;
use aplomb_template::{Error, Result};

use super::{Git, WORK_LIMIT, output_of};
use crate::cannot;

fn pointer(git: &Git) -> Vec<u8> {
    [b"gitdir: ", git.folder.as_os_str().as_encoded_bytes(), b"\n"].concat()
}

/// Makes sure that emptying `tree` loses nothing but what a pull put there. Gives where another's files went.
pub fn claim(git: &Git, tree: &Path, may_move: bool) -> Result<Option<PathBuf>> {
    let is_empty = match tree.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        entries => entries.map_err(cannot("read", tree))?.next().is_none(),
    };
    let is_own = tree.parent() == git.folder.parent()
        || fs::read(tree.join(".git")).is_ok_and(|found| found == pointer(git));
    if is_empty || is_own {
        return Ok(None);
    }
    let (aside, is_checkout) = (tree.with_added_extension("before-aplomb"), tree.join(".git").exists());
    if !(may_move && is_checkout) {
        let hint = match is_checkout {
            true => format!("--clean moves it to {}", aside.display()),
            false => "name an empty folder with -d".to_owned(),
        };
        let message = format!("{} holds files that no `aplomb pull` put there", tree.display());
        return Err(Error::invalid(message).with_hint(hint));
    }
    fs::rename(tree, &aside).map_err(cannot("move", tree))?;
    Ok(Some(aside))
}

/// It changes with any file's name or content, since nobody can set the time of an inode's last change.
pub fn fingerprint(tree: &Path) -> io::Result<String> {
    let (mut facts, mut waiting) = (Vec::new(), vec![tree.to_owned()]);
    while let Some(folder) = waiting.pop() {
        let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, found) = (entry.path(), entry.metadata()?);
            facts.extend(path.as_os_str().as_encoded_bytes());
            facts.push(0);
            if found.is_dir() {
                waiting.push(path);
            } else {
                let numbers = [found.ino(), found.size(), found.ctime() as u64, found.ctime_nsec() as u64];
                facts.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
            }
        }
    }
    Ok(Digest::of(&facts).to_string())
}

pub fn purge(tree: &Path) -> Result<()> {
    match fs::remove_dir_all(tree) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(cannot("remove", tree)),
    }
}

/// The folder itself stays, since it may be a mount or someone's working folder.
fn empty(git: &Git, tree: &Path) -> io::Result<()> {
    fs::create_dir_all(tree)?;
    let marker = tree.join(".git");
    for entry in tree.read_dir()? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => fs::remove_dir_all(entry.path())?,
            kind if kind.is_file() && entry.path() == marker => {}
            _ => fs::remove_file(entry.path())?,
        }
    }
    fs::write(marker, pointer(git))?;
    // What anyone has staged or hidden there, and what a killed Git has left.
    for name in ["index", "index.lock", "HEAD.lock", "info/attributes"] {
        let _ = fs::remove_file(git.folder.join(name));
    }
    Ok(())
}

impl Git {
    /// With `tracks`, submodules are at their branches' tips and not where the revision pins them.
    pub fn check_out(&self, revision: &str, tree: &Path, tracks: bool) -> Result<()> {
        empty(self, tree).map_err(cannot("empty", tree))?;
        let mut checkout = self.in_tree(self.local(), tree);
        checkout.args(["checkout", "--quiet", "--force", "--detach", revision, "--"]);
        output_of(&mut checkout, WORK_LIMIT).map_err(cannot("check the revision out in", tree))?;
        if tree.join(".gitmodules").exists() {
            let mut update = self.in_tree(self.remote(), tree);
            update.args(["submodule", "--quiet", "update", "--init", "--recursive", "--force", "--checkout"]);
            self.ask_remote(update.args(tracks.then_some("--remote")), WORK_LIMIT)
                .map_err(cannot("check the submodules out in", tree))?;
        }
        Ok(())
    }
}
