//! The files that a repository says are secret, and what Git holds of them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use aplomb_fleet::git::checkout_of;
use aplomb_pytext::wildcard;
use aplomb_secrets::Vault;
use aplomb_secrets::sops::{self, Format, Rules};
use aplomb_template::{Error, Result};

use super::sealed::{looks_sealed, read_rules};
use super::{Context, cannot};

/// Of a file whose name and start say nothing, no more is searched for sealed values.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

pub struct Repository {
    root: PathBuf,
    tracked: BTreeSet<PathBuf>,
    /// The tracked files that differ from what Git's index holds.
    modified: BTreeSet<PathBuf>,
}

impl Repository {
    /// The project, or else the checkout, or else the working folder.
    pub fn around(context: &Context) -> Result<Repository> {
        let checkout = checkout_of(&context.environment.cwd);
        let project = context.project.as_ref().map(|project| project.root().to_owned());
        let root = project.or(checkout.clone()).unwrap_or_else(|| context.environment.cwd.clone());
        let list = |flag: &str| {
            let Some(checkout) = &checkout else { return Ok(BTreeSet::new()) };
            let names = git(checkout, &["ls-files".as_ref(), "-z".as_ref(), flag.as_ref()])?;
            let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
            Result::Ok(names.map(|name| checkout.join(OsStr::from_bytes(name))).collect())
        };
        Ok(Repository { tracked: list("--cached")?, modified: list("--modified")?, root })
    }

    pub fn tracks(&self, path: &Path) -> bool {
        self.tracked.contains(path) && !path.is_symlink()
            || path.canonicalize().is_ok_and(|real| self.tracked.contains(&real))
    }

    /// What the next commit would hold of a file that has changed since it was added.
    pub fn staged(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let Some((folder, name)) =
            path.parent().zip(path.file_name()).filter(|_| self.modified.contains(path))
        else {
            return Ok(None);
        };
        let folder = folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder);
        let object = Path::new(":.").join(path.strip_prefix(folder).unwrap_or(name.as_ref()));
        git(folder, &["cat-file".as_ref(), "blob".as_ref(), object.as_os_str()]).map(Some)
    }

    /// Those that `aplomb.yml` lists, that a rule or their name marks, and that are sealed.
    pub fn secret_files(&self, context: &Context) -> Result<BTreeSet<PathBuf>> {
        let mut found: BTreeSet<PathBuf> = context.listed().iter().map(|file| file.sealed.clone()).collect();
        let mut rules = HashMap::new();
        for path in self.files()? {
            let is_clear_copy = context.listed().iter().any(|file| file.clear.as_ref() == Some(&path));
            if is_clear_copy || self.is_ignored(context, &path) {
                continue;
            }
            let folder = path.parent().unwrap_or(&path);
            if !rules.contains_key(folder) {
                let config = Rules::config_for(folder, context.loader.sops_keys());
                rules.insert(folder.to_owned(), config.map(|config| read_rules(&config)).transpose()?);
            }
            let has_rule = rules[folder].as_ref().is_some_and(|rules| rules.declare(&path));
            // A sealed file that was decrypted in place is still sealed in the index.
            let was_sealed =
                || Result::Ok(self.staged(&path)?.is_some_and(|bytes| looks_sealed(&path, &bytes)));
            if has_rule
                || sops::is_named_so(&path)
                || is_named_as_vault(&path)
                || holds_sealed(&path)
                || was_sealed()?
            {
                found.insert(path);
            }
        }
        Ok(found)
    }

    /// Those that Git tracks or would.
    fn files(&self) -> Result<BTreeSet<PathBuf>> {
        let mut files: BTreeSet<PathBuf> =
            self.tracked.iter().filter(|path| path.starts_with(&self.root)).cloned().collect();
        let mut walk = ignore::WalkBuilder::new(&self.root);
        walk.hidden(false).ignore(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
        for entry in walk.build() {
            files.insert(
                entry.map_err(|error| Error::invalid(format!("cannot list the files: {error}")))?.into_path(),
            );
        }
        files.retain(|path| !path.is_dir() && !path.ends_with(Rules::NAME));
        Ok(files)
    }

    fn is_ignored(&self, context: &Context, path: &Path) -> bool {
        let name = path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy();
        let mut patterns = context.project.iter().flat_map(|project| &project.secrets.ignore);
        patterns.any(|pattern| wildcard::matches(pattern, &name))
    }
}

/// As `db.vault`, or Ansible's customary `group_vars/all/vault.yml`.
fn is_named_as_vault(path: &Path) -> bool {
    let is_variables = path
        .ancestors()
        .nth(2)
        .is_some_and(|above| above.ends_with("group_vars") || above.ends_with("host_vars"));
    path.extension().is_some_and(|extension| extension == "vault")
        || is_variables && path.file_stem().is_some_and(|stem| stem == "vault")
}

/// Documentation and source code may quote a sealed file, so only data is searched within.
fn holds_sealed(path: &Path) -> bool {
    let read = |limit| {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit).read_to_end(&mut bytes))
            .map(|_| bytes)
            .unwrap_or_default()
    };
    let is_data = Format::of_path(path) != Format::Binary
        || path.extension().is_none_or(|extension| extension == "enc");
    path.is_file() && {
        let start = read(64);
        Vault::is_sealed(&start)
            || (is_data || start.starts_with(b"{")) && looks_sealed(path, &read(MAX_SEARCHED_BYTES))
    }
}

/// If Git cannot say, nothing is known to be untracked.
fn git(folder: &Path, arguments: &[&OsStr]) -> Result<Vec<u8>> {
    let output = Command::new("git").args(arguments).current_dir(folder).stdin(Stdio::null()).output();
    let output = output.map_err(cannot("run git in", folder))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(Error::invalid(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}
