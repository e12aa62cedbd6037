//! Reads the project's data files, opening them where they are sealed.

mod inert;
mod plugins;
mod sealed;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aplomb_bridge::Bridge;
use aplomb_pytext::lock;
use aplomb_secrets::sops::{Content, Keys};
use aplomb_secrets::{Masker, Vault, VaultError};
pub use aplomb_template::filters::combine;
use aplomb_template::yaml::{self, Document};
use aplomb_template::{Dict, Error, Result, Text, Value};

pub use self::sealed::fault_in;
use crate::files;
use crate::settings::{Settings, Severity, SopsSettings};

pub const DATA_EXTENSIONS: [&str; 3] = [".yml", ".yaml", ".json"];

/// File times move in ticks, so a file this new could change again and keep its stamp.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// So many `!vault` values are opened one by one.
const FEW_VAULTED: usize = 8;

/// The sealed bytes, and what they hold.
type OpenedSops = (Vec<u8>, Arc<Content>);

#[derive(Default)]
pub struct Loader {
    vault: Vault,
    sops_keys: Keys,
    sops: SopsSettings,
    sops_files: Mutex<HashMap<PathBuf, OpenedSops>>,
    masker: Arc<Masker>,
    pub(crate) merge_hashes: bool,
    duplicate_keys: Severity,
    documents: Mutex<HashMap<PathBuf, (Stamp, Arc<Document>)>>,
    unsealed: Mutex<HashMap<Text, Box<str>>>,
    /// The `!vault` values whose keys were derived side by side.
    prepared: Mutex<HashSet<Text>>,
    warnings: Mutex<Warnings>,
    read: Mutex<HashSet<PathBuf>>,
    bridge: Bridge,
    /// The settings enable one besides `host_group_vars`.
    names_vars_plugins: bool,
    /// Only an inert loader has this list.
    passed_over: Option<Mutex<Vec<PathBuf>>>,
}

#[derive(Default)]
struct Warnings {
    given: HashSet<Error>,
    waiting: Vec<Error>,
}

#[derive(Clone, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Stamp {
        Stamp { inode: file.ino(), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

impl Loader {
    pub fn new(vault: Vault, masker: Arc<Masker>) -> Loader {
        Loader { vault, masker, ..Loader::default() }
    }

    /// Applies `hash_behaviour` and `duplicate_dict_key`.
    pub fn with_settings(self, settings: &Settings) -> Loader {
        Loader { merge_hashes: settings.merge_hashes, duplicate_keys: settings.duplicate_dict_key, ..self }
    }

    /// A YAML or JSON file of the project. Every string value of a vault or a SOPS file is secret.
    pub fn data(&self, path: &Path) -> Result<Arc<Document>> {
        let file = path.metadata().map_err(|error| files::unreadable(path, &error))?;
        let stamp = Stamp::of(&file);
        if let Some((_, document)) = lock(&self.documents).get(path).filter(|(known, _)| *known == stamp) {
            return Ok(document.clone());
        }
        let settling = file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SETTLING_TIME));
        let (bytes, vaulted) = self.bytes(path)?;
        let document = Arc::new(self.parse(&bytes, &path.into(), vaulted)?);
        if !settling {
            lock(&self.documents).insert(path.to_owned(), (stamp, document.clone()));
        }
        Ok(document)
    }

    pub(crate) fn parse(&self, bytes: &[u8], file: &Arc<Path>, vaulted: bool) -> Result<Document> {
        if let Some(document) = self.sops_document(bytes, file)? {
            return Ok(document);
        }
        let text = files::decode(bytes, file)?;
        // It may be meant, inside a block of text. Otherwise it is the cause of whatever error follows.
        let trap = files::no_break_space_at_key(text, file);
        let mut document = yaml::load(text, Some(file), true).map_err(|error| {
            let line_of = |error: &Error| error.origin().map_or(0, |origin| origin.line);
            let is_near = |trap: &Error| (line_of(trap)..line_of(trap) + 3).contains(&line_of(&error));
            trap.clone().filter(is_near).unwrap_or(error)
        })?;
        trap.into_iter().for_each(|trap| self.warn(trap));
        if vaulted {
            self.conceal(&mut document.value);
        }
        Ok(document)
    }

    /// Marks the strings in a value that came out of a vault, and teaches them to the masker.
    pub fn conceal(&self, value: &mut Value) {
        match value {
            Value::Str(text) => {
                self.masker.add(text);
                *text = text.clone().into_secret();
            }
            Value::Int(_) | Value::Float(_) => self.masker.add(&value.to_string()),
            Value::List(items) | Value::Tuple(items) => {
                Arc::make_mut(items).iter_mut().for_each(|item| self.conceal(item));
            }
            Value::Dict(dict) => Arc::make_mut(dict).values_mut().for_each(|item| self.conceal(item)),
            _ => {}
        }
    }

    /// A file of variables: a mapping, or nothing.
    pub fn variables(&self, path: &Path) -> Result<Arc<Dict>> {
        let document = self.data(path)?;
        self.report_duplicates(&document)?;
        match &document.value {
            Value::Dict(variables) => Ok(variables.clone()),
            Value::None => Ok(Arc::default()),
            Value::List(items) if items.is_empty() => Ok(Arc::default()),
            other => Err(Error::invalid(format!(
                "a file of variables must hold a mapping, not a {}",
                other.type_name()
            ))
            .at(&files::line_of(&path.into(), 1))
            .with_hint("write one `name: value` on each line")),
        }
    }

    pub(crate) fn report_duplicates(&self, document: &Document) -> Result<()> {
        for duplicate in &document.duplicates {
            let message = format!("`{}` is already set on line {}", duplicate.key, duplicate.first.line);
            let problem = Error::invalid(message).at(&duplicate.again);
            match self.duplicate_keys {
                Severity::Error => return Err(problem),
                Severity::Warning => self.warn(problem.with_hint("only the last value is used")),
                Severity::Ignore => {}
            }
        }
        Ok(())
    }

    /// The variables in the first of `NAME`, `NAME.yml`, `NAME.yaml` and `NAME.json`, each a file or a folder
    /// of files. For a role's `main`, the bare name comes last.
    pub fn variables_at(&self, folder: &Path, name: &str) -> Result<Option<Arc<Dict>>> {
        Loader::variable_entries(folder, name).next().map(|path| self.variables_in(&path)).transpose()
    }

    /// The entries of a folder that hold the variables of a name. Only the first is read.
    pub fn variable_entries(folder: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
        let mut candidates = candidates(name);
        if name == "main" && (folder.ends_with("vars") || folder.ends_with("defaults")) {
            candidates.rotate_left(1);
        }
        candidates.into_iter().map(|name| folder.join(name)).filter(|path| path.exists())
    }

    pub(crate) fn variables_in(&self, path: &Path) -> Result<Arc<Dict>> {
        self.variables_of(&self.variable_files(path)?)
    }

    pub(crate) fn variables_of(&self, files: &[PathBuf]) -> Result<Arc<Dict>> {
        let mut all = Arc::default();
        for file in files {
            combine(&mut all, &self.variables(file)?, self.merge_hashes);
        }
        Ok(all)
    }

    /// The files of variables in a folder, in the order in which they are read. A file stands for itself.
    pub fn variable_files(&self, path: &Path) -> Result<Vec<PathBuf>> {
        Loader::variable_files_below(path, 0)
    }

    fn variable_files_below(path: &Path, depth: usize) -> Result<Vec<PathBuf>> {
        // Fewer than the links that the system follows, so that a loop of them is found on the first way down.
        const MAX_DEPTH: usize = 30;
        if depth > MAX_DEPTH {
            let message = format!("folders are nested more than {MAX_DEPTH} deep at {}", path.display());
            return Err(Error::invalid(message).with_hint("does a link lead back to its own folder?"));
        }
        if !path.is_dir() {
            return Ok(vec![path.to_owned()]);
        }
        let mut all = Vec::new();
        for name in files::visible_names(path)?.iter().filter(|name| !name.ends_with('~')) {
            let entry = path.join(name);
            let is_data =
                || DATA_EXTENSIONS.iter().any(|extension| name.ends_with(extension)) && entry.is_file();
            if !name.contains('.') || is_data() {
                all.extend(Loader::variable_files_below(&entry, depth + 1)?);
            }
        }
        Ok(all)
    }

    /// A file's content, and whether it came out of a vault.
    pub fn bytes(&self, path: &Path) -> Result<(Vec<u8>, bool)> {
        let bytes = files::read(path)?;
        self.note_read(path);
        if self.passes_over(path, || Loader::is_sealed(path, &bytes)) {
            return Ok((Vec::new(), false));
        }
        if !Vault::is_sealed(&bytes) {
            return Ok((bytes, false));
        }
        let clear = self.vault.open(&bytes).map_err(|error| refusal(&path.display().to_string(), &error))?;
        Ok((clear, true))
    }

    pub fn note_read(&self, path: &Path) {
        lock(&self.read).insert(path.to_owned());
    }

    /// The project's files that have been read so far.
    pub fn files_read(&self) -> Vec<PathBuf> {
        lock(&self.read).iter().cloned().collect()
    }

    /// The text of a `!vault` value. As in Ansible, it is never rendered as a template.
    pub fn unseal(&self, sealed: &Text) -> Result<Text> {
        let secret = |clear: &str| Text::untrusted(clear, sealed.origin().cloned()).into_secret();
        if let Some(clear) = lock(&self.unsealed).get(sealed) {
            return Ok(secret(clear));
        }
        self.prepare_from(sealed);
        let opened = self.vault.open(sealed.as_bytes()).map_err(|error| refusal("this value", &error));
        let clear = String::from_utf8(opened.map_err(|error| error.at(sealed.origin()))?)
            .map_err(|_| Error::invalid("this vaulted value is not UTF-8 text").at(sealed.origin()))?;
        self.masker.add(&clear);
        lock(&self.unsealed).insert(sealed.clone(), clear.as_str().into());
        Ok(secret(&clear))
    }

    /// Each value has a key of its own, which is slow to derive. Once many were needed, the other cores
    /// derive those of the values that follow in the file.
    fn prepare_from(&self, needed: &Text) {
        if lock(&self.unsealed).len() < FEW_VAULTED || !lock(&self.prepared).insert(needed.clone()) {
            return;
        }
        let file = needed.origin().map(|origin| &*origin.file);
        let Some((_, document)) = file.and_then(|file| lock(&self.documents).get(file).cloned()) else {
            return;
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (mut batch, mut has_passed) = (vec![needed.clone()], false);
        document.value.find(&mut |value| {
            let Value::Sealed(sealed) = value else { return false };
            has_passed |= sealed.origin() == needed.origin();
            if has_passed && batch.len() < cores && lock(&self.prepared).insert(sealed.clone()) {
                batch.push(sealed.clone());
            }
            batch.len() == cores
        });
        self.vault.prepare(batch.iter().map(|sealed| sealed.as_bytes()));
    }

    /// Whether [`Loader::unseal`] has given this text.
    pub fn has_unsealed(&self, clear: &str) -> bool {
        lock(&self.unsealed).values().any(|known| **known == *clear)
    }

    pub fn masker(&self) -> &Arc<Masker> {
        &self.masker
    }

    /// Keeps a warning for [`Loader::take_warnings`], unless it was given before.
    pub fn warn(&self, warning: Error) {
        let mut warnings = lock(&self.warnings);
        if warnings.given.insert(warning.clone()) {
            warnings.waiting.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<Error> {
        std::mem::take(&mut lock(&self.warnings).waiting)
    }
}

/// The entries that may hold the variables of a name, the preferred one first.
pub(crate) fn candidates(name: &str) -> Vec<String> {
    [""].iter().chain(&DATA_EXTENSIONS).map(|extension| format!("{name}{extension}")).collect()
}

fn refusal(subject: &str, error: &VaultError) -> Error {
    let refusal = Error::invalid(format!("cannot decrypt {subject}: {error}"));
    match error {
        VaultError::NoPassword(_) => {
            refusal.with_hint("give one with `--ask-vault-pass`, `--vault-password-file` or `--vault-id`")
        }
        _ => refusal,
    }
}
