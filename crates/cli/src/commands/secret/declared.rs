//! The files that a repository says are secret, and what Git holds of them.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use aplomb_fleet::git::{self, checkout_of};
use aplomb_pytext::wildcard;
use aplomb_secrets::Vault;
use aplomb_secrets::sops::{self, Rules};
use aplomb_template::{Error, Result};

use super::Context;
use super::sealed::{is_data, looks_sealed, read_rules};

/// Of a file whose name and start say nothing, no more is searched for sealed values.
const MAX_SEARCHED_BYTES: u64 = 16 << 20;

pub struct Repository {
    root: PathBuf,
    tracked: BTreeSet<PathBuf>,
    /// The tracked files that differ from what Git's index holds.
    modified: BTreeSet<PathBuf>,
    /// Those of the last commit that the index holds with other content, or no longer.
    restaged: BTreeSet<PathBuf>,
}

impl Repository {
    /// The project, or else the checkout, or else the working folder.
    pub fn around(context: &Context) -> Result<Repository> {
        let checkout = checkout_of(&context.environment.cwd);
        let project = context.project.as_ref().map(|project| project.root().to_owned());
        let root = project.or(checkout.clone()).unwrap_or_else(|| context.environment.cwd.clone());
        let list = |line: &str| {
            let Some(checkout) = &checkout else { return Ok(BTreeSet::new()) };
            let names = git::ask(checkout, &line.split(' ').collect::<Vec<_>>())?;
            let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty());
            Result::Ok(names.map(|name| checkout.join(OsStr::from_bytes(name))).collect())
        };
        Ok(Repository {
            tracked: list("ls-files -z --cached")?,
            modified: list("ls-files -z --modified")?,
            restaged: list("diff --cached -z --name-only --no-renames --diff-filter=MD")?,
            root,
        })
    }

    pub fn tracks(&self, path: &Path) -> bool {
        self.tracked.contains(path) && !path.is_symlink()
            || path.canonicalize().is_ok_and(|real| self.tracked.contains(&real))
    }

    /// What the next commit would hold of a file that has changed since it was added.
    pub fn staged(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.modified.contains(path).then(|| blob(":.", path)).transpose()
    }

    /// A file that was decrypted in place is still sealed in the index, or else in the last commit.
    fn was_sealed(&self, path: &Path) -> Result<bool> {
        let committed = self.restaged.contains(path).then(|| blob("HEAD:.", path)).transpose()?;
        Ok(self.staged(path)?.iter().chain(&committed).any(|bytes| looks_sealed(path, bytes)))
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
            if has_rule
                || sops::is_named_so(&path)
                || is_named_as_vault(&path)
                // One that cannot be read may be sealed, and is listed with the cause.
                || path.is_file() && holds_sealed(&path).unwrap_or(true)
                || self.was_sealed(&path)?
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

/// Documentation and source code may quote a sealed file, so only data is searched within. A file that starts
/// as a vault or ends as SOPS ends one may have any name and size.
fn holds_sealed(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let (mut start, mut end) = (vec![0; size.min(64) as usize], vec![0; size.min(64) as usize]);
    file.read_exact_at(&mut start, 0)?;
    file.read_exact_at(&mut end, size.saturating_sub(64))?;
    let limit = match () {
        () if Vault::is_sealed(&start) => return Ok(true),
        () if ends_as_sops(&String::from_utf8_lossy(&end)) => size,
        () if is_data(path) || start.starts_with(b"{") => MAX_SEARCHED_BYTES,
        () => return Ok(false),
    };
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(looks_sealed(path, &bytes))
}

/// Its version comes last, in every format.
fn ends_as_sops(end: &str) -> bool {
    let last = end.trim_end_matches(['}', ' ', '\t', '\r', '\n']).lines().next_back().unwrap_or_default();
    ["version: ", "\"version\":", "sops_version="].iter().any(|key| last.trim_start().starts_with(key))
}

/// `place` is Git's name for the working folder in the index or in a commit.
fn blob(place: &str, path: &Path) -> Result<Vec<u8>> {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path);
    let object = Path::new(place).join(path.strip_prefix(folder).unwrap_or(path));
    git::ask(folder, &[OsStr::new("cat-file"), OsStr::new("blob"), object.as_os_str()])
}
