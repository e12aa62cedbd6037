//! Finds `ansible.cfg` and reads it as Python's `configparser` does.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_template::{Error, ErrorKind, Origin, Result};
use indexmap::IndexMap;

use crate::{Environment, files};

const NAME: &str = "ansible.cfg";

pub(super) fn find(environment: &Environment, warnings: &mut Vec<Error>) -> Option<PathBuf> {
    if let Some(named) = environment.vars.get("ANSIBLE_CONFIG").filter(|named| !named.is_empty()) {
        let named = environment.absolute(named);
        let named = if named.is_dir() { named.join(NAME) } else { named };
        if named.exists() {
            return Some(named);
        }
        warnings
            .push(Error::invalid(format!("ANSIBLE_CONFIG names {}, which does not exist", named.display())));
    }
    let local = environment.cwd.join(NAME);
    if local.exists() {
        if environment.cwd.metadata().is_ok_and(|folder| folder.permissions().mode() & 0o002 == 0) {
            return Some(local);
        }
        let message = format!("{} is not read, because every user can write to its folder", local.display());
        warnings
            .push(Error::invalid(message).with_hint("run `chmod o-w .`, or name the file in ANSIBLE_CONFIG"));
    }
    [environment.home().join(".ansible.cfg"), Path::new("/etc/ansible").join(NAME)]
        .into_iter()
        .find(|path| path.exists())
}

pub(super) struct Entry {
    pub value: String,
    pub origin: Origin,
    section: usize,
    is_bare: bool,
}

/// How a file differs from `ansible.cfg`.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// The section of keys that come before any heading.
    pub implied_section: Option<&'static str>,
    pub keeps_case: bool,
    /// A key needs no value.
    pub bare_keys: bool,
    pub keeps_trailing_comments: bool,
}

#[derive(Default)]
pub struct ConfigFile {
    dialect: Dialect,
    /// By `section.key`.
    entries: IndexMap<String, Entry>,
    sections: Vec<String>,
}

impl ConfigFile {
    pub(super) fn read(path: &Path) -> Result<ConfigFile> {
        ConfigFile::parse(&files::read(path)?, path, Dialect::default())
    }

    pub fn parse(bytes: &[u8], path: &Path, dialect: Dialect) -> Result<ConfigFile> {
        let file = Arc::from(path);
        let sections = Vec::from_iter(dialect.implied_section.map(String::from));
        let mut config = ConfigFile { dialect, sections, ..ConfigFile::default() };
        // Lines that are indented further than the last key continue its value.
        let mut key_indent = usize::MAX;
        for line in files::ini_lines(bytes, &file) {
            let (line, origin) = line?;
            let indent = line.len() - line.trim_start().len();
            let line = if dialect.keeps_trailing_comments { line } else { without_comment(line) }.trim();
            if let Some((_, entry)) = config.entries.last_mut().filter(|_| indent > key_indent) {
                entry.value.extend([if entry.value.is_empty() { "" } else { "\n" }, line]);
            } else if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
                config.sections.push(section.into());
                key_indent = usize::MAX;
            } else {
                config.add(line, &origin).map_err(|error| error.at(&origin))?;
                key_indent = indent;
            }
        }
        Ok(config)
    }

    fn add(&mut self, line: &str, origin: &Origin) -> Result<()> {
        let malformed = |message: &str| Error::new(ErrorKind::Syntax, message);
        let pair = line.split_once(['=', ':']);
        let (key, value) = pair
            .or(self.dialect.bare_keys.then_some((line, "")))
            .ok_or_else(|| malformed("expected `key = value` or `[section]`"))?;
        let section =
            self.sections.last().ok_or_else(|| malformed("a section such as [defaults] must come first"))?;
        let key = if self.dialect.keeps_case { key.trim().to_owned() } else { key.trim().to_lowercase() };
        let entry = Entry {
            value: value.trim().into(),
            origin: origin.clone(),
            section: self.sections.len() - 1,
            is_bare: pair.is_none(),
        };
        match self.entries.insert(format!("{section}.{key}"), entry) {
            Some(first) => Err(malformed(&format!("`{key}` is already set on line {}", first.origin.line))),
            None => Ok(()),
        }
    }

    /// Every section of the file inherits the keys of `[DEFAULT]`.
    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name).or_else(|| {
            let (_, key) =
                name.split_once('.').filter(|(section, _)| self.sections.iter().any(|s| s == section))?;
            self.entries.get(&format!("DEFAULT.{key}"))
        })
    }

    /// A section's keys, after those of `[DEFAULT]`.
    pub fn section(&self, name: &str) -> Option<IndexMap<&str, Option<&str>>> {
        let mut keys = IndexMap::new();
        for section in ["DEFAULT", name] {
            for (full, entry) in
                self.entries.iter().filter(|(_, entry)| self.sections[entry.section] == section)
            {
                keys.insert(&full[section.len() + 1..], (!entry.is_bare).then_some(entry.value.as_str()));
            }
        }
        self.sections.iter().any(|known| known == name).then_some(keys)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.entries.iter()
    }
}

/// After a value, only `;` starts a comment.
fn without_comment(line: &str) -> &str {
    let comment = line.match_indices(';').find(|(at, _)| line[..*at].ends_with(char::is_whitespace));
    comment.map_or(line, |(at, _)| &line[..at])
}
