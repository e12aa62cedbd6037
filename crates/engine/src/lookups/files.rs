//! Lookups that read the controller's files.

use std::path::Path;

use aplomb_pytext::{path, wildcard};
use aplomb_template::{Result, Value};

use super::Lookup;
use crate::sources::read_text;

impl Lookup<'_, '_> {
    /// Text out of a file, which is a secret if the file was vaulted.
    pub(super) fn extract(&self, text: &str, vaulted: bool) -> Value {
        if vaulted { self.vars.run.secret(text.to_owned()).into() } else { text.into() }
    }
}

pub fn file(lookup: &Lookup) -> Result<Vec<Value>> {
    read_each(lookup, lookup.flag("lstrip", false)?, lookup.flag("rstrip", true)?)
}

pub fn unvault(lookup: &Lookup) -> Result<Vec<Value>> {
    read_each(lookup, false, false)
}

fn read_each(lookup: &Lookup, lstrip: bool, rstrip: bool) -> Result<Vec<Value>> {
    lookup.each(|name| {
        let file = lookup.vars.find("files", &name.to_string())?;
        let (whole, vaulted) = read_text(&file.path, &lookup.vars.run.loader)?;
        let text = if lstrip { whole.trim_start() } else { &whole };
        Ok(lookup.extract(if rstrip { text.trim_end() } else { text }, vaulted))
    })
}

pub fn fileglob(lookup: &Lookup) -> Result<Vec<Value>> {
    lookup.vars.before_reading()?;
    let mut found = Vec::new();
    for term in lookup.terms.iter().map(Value::to_string) {
        let (folder, pattern) = path::split(&term);
        let folders: Vec<_> = match folder {
            "" => {
                lookup.vars.search_path().iter().flat_map(|base| [base.join("files"), base.into()]).collect()
            }
            _ => lookup.vars.find("files", folder).into_iter().map(|found| found.path).collect(),
        };
        let mut matches = folders.iter().map(|folder| files_like(folder, pattern));
        found.extend(matches.find(|files| !files.is_empty()).unwrap_or_default());
    }
    Ok(found)
}

/// Sorted, so that a run does not depend on the order in which a folder lists its entries.
fn files_like(folder: &Path, pattern: &str) -> Vec<Value> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| {
        (pattern.starts_with('.') || !name.starts_with('.')) && wildcard::matches(pattern, name)
    });
    names.sort_unstable();
    let paths = names.iter().map(|name| folder.join(name)).filter(|path| path.is_file());
    paths.map(|path| path.to_string_lossy().into_owned().into()).collect()
}
