//! A project's sealed files, those that Git ignores too. Every `drift` looks for them, so few files are opened.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use aplomb_project::Loader;
use aplomb_secrets::sops::Format;

use crate::Estate;

/// A file that `aplomb.yml` does not name is opened only if its path has one of these.
const TELLING: &[&str] = &["sops", "vault", "secret", ".env", ".enc", "group_vars/", "host_vars/"];
/// What tools have fetched or made.
const FOREIGN: &[&str] = &[".git", ".terraform", ".venv", "venv", "node_modules", "ansible_collections"];
const MAX_DEPTH: usize = 8;
const MAX_BYTES: u64 = 16 << 20;

pub fn find(estate: &Estate) -> BTreeSet<PathBuf> {
    let (file, root) = (estate.file(), estate.file().root());
    let of_stacks = file.stacks.instances.iter().flat_map(|entry| &entry.credentials);
    let mut found: BTreeSet<PathBuf> = (file.secrets.files.iter().map(|file| &file.sealed))
        .chain(of_stacks.flat_map(|files| files.read.iter().chain(&files.write)))
        .chain(file.guards.iter().flat_map(|guard| &guard.credentials))
        .chain(file.proxmox.iter().flat_map(|entry| &entry.credentials))
        .filter(|path| path.is_file())
        .cloned()
        .collect();
    let is_candidate = |path: &Path| {
        let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
        TELLING.iter().any(|word| name.contains(word))
            && !file.secrets.ignore.iter().any(|pattern| aplomb_pytext::wildcard::matches(pattern, &name))
    };
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).max_depth(Some(MAX_DEPTH));
    walk.filter_entry(|entry| !FOREIGN.iter().any(|name| entry.file_name() == *name));
    let paths = walk.build().flatten().map(ignore::DirEntry::into_path);
    found.extend(paths.filter(|path| is_candidate(path) && is_sealed(path)));
    found
}

fn content(path: &Path) -> Vec<u8> {
    let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
    is_small.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default()
}

fn is_sealed(path: &Path) -> bool {
    let bytes = content(path);
    let has_sealed_values = |text: &str| text.contains("!vault") && text.contains("$ANSIBLE_VAULT;");
    Loader::is_sealed(path, &bytes)
        || Format::of_path(path) == Format::Yaml && str::from_utf8(&bytes).is_ok_and(has_sealed_values)
}

pub fn is_of_sops(path: &Path) -> bool {
    Format::of_sealed(path, &content(path)).is_some()
}
