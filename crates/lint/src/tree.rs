//! The repository's own files: not those that Git ignores, nor other projects that it holds.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::io;
use std::ops::Bound;
use std::path::Path;

use aplomb_fleet::git;
use aplomb_fleet::starter::is_yaml;
use aplomb_project::{Loader, ProjectFile};
use aplomb_pytext::path::{basename, normalize};
use ignore::gitignore::Gitignore;
use ignore::{DirEntry, WalkBuilder};

use crate::pattern;

/// No script or template is longer.
const MAX_TEXT_BYTES: u64 = 4 << 20;
const FOREIGN_FOLDERS: [&str; 5] =
    [".git", ".terraform", "__pycache__", "ansible_collections", "node_modules"];
const FOREIGN_MARKS: [&str; 3] = [".git", "pyvenv.cfg", "meta/.galaxy_install_info"];
const PROSE_ENDINGS: [&str; 14] = [
    ".md", ".rst", ".adoc", ".po", ".pot", ".license", ".lock", ".example", ".sample", ".dist", ".bak",
    ".orig", ".retry", "~",
];
const PROSE_NAMES: [&str; 4] = ["README", "LICENSE", "COPYRIGHT", "CHANGELOG"];

#[derive(Default)]
pub struct File {
    /// Empty for prose, links, and sealed, binary or very long files.
    pub text: String,
    pub is_sealed: bool,
    pub is_link: bool,
}

/// Paths are absolute, and lead through no link.
pub struct Tree {
    pub root: String,
    pub files: BTreeMap<String, File>,
    /// Folders and YAML files.
    pub unreadable: Vec<(String, io::ErrorKind)>,
    /// By the folder of each `.gitignore`.
    ignores: HashMap<String, Gitignore>,
}

/// Documents, samples and backups: there for people, and not for tasks.
pub fn is_prose(path: &str) -> bool {
    PROSE_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || PROSE_NAMES.iter().any(|name| basename(path).starts_with(name))
}

/// Whether it is usual in a file's name.
pub fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "._-+@".contains(letter)
}

pub fn text_of(path: &Path) -> String {
    normalize(&path.to_string_lossy())
}

/// The entries whose keys start with `start`.
pub fn starting<'m, T>(
    map: &'m BTreeMap<String, T>,
    start: &str,
) -> impl Iterator<Item = (&'m str, &'m T)> + use<'m, T> {
    let (range, start) = (map.range::<str, _>((Bound::Included(start), Bound::Unbounded)), start.to_owned());
    range.take_while(move |(path, _)| path.starts_with(&start)).map(|(path, entry)| (path.as_str(), entry))
}

/// The folders that hold a path, the nearest first.
pub fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn is_foreign(entry: &DirEntry) -> bool {
    FOREIGN_FOLDERS.iter().any(|name| entry.file_name() == *name)
        || is_folder(entry) && FOREIGN_MARKS.iter().any(|mark| entry.path().join(mark).exists())
}

impl File {
    fn read(entry: &DirEntry, path: &str) -> io::Result<File> {
        let is_read =
            |file: Metadata| file.is_file() && (file.len() <= MAX_TEXT_BYTES || is_yaml(entry.path()));
        let mut bytes = Vec::new();
        if !is_prose(path) && entry.metadata().is_ok_and(is_read) {
            bytes = std::fs::read(entry.path())?;
        }
        // Enough of UTF-16 to tell a playbook by. The loader then says what is wrong with it.
        if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            bytes.retain(|byte| (1..0x80).contains(byte));
        }
        let is_sealed = Loader::is_sealed(entry.path(), &bytes);
        let text = if is_sealed || bytes.contains(&0) { "".into() } else { String::from_utf8_lossy(&bytes) };
        Ok(File {
            text: text.trim_start_matches('\u{feff}').to_owned(),
            is_sealed,
            is_link: entry.path_is_symlink(),
        })
    }
}

impl Tree {
    pub fn read(root: &Path) -> Tree {
        let checkout = git::checkout_of(root);
        let mut walk = WalkBuilder::new(root);
        walk.hidden(false).ignore(false).git_global(false);
        walk.require_git(checkout.is_some())
            .parents(checkout.is_some())
            .filter_entry(|entry| !is_foreign(entry));
        let (mut files, mut unreadable) = (BTreeMap::new(), Vec::new());
        for entry in walk.build().filter(|entry| !entry.as_ref().is_ok_and(is_folder)) {
            match entry {
                Ok(entry) => {
                    let path = text_of(entry.path());
                    let file = File::read(&entry, &path)
                        .map_err(|error| unreadable.push((path.clone(), error.kind())));
                    files.insert(path, file.unwrap_or_default());
                }
                Err(ignore::Error::WithPath { path, err }) => {
                    unreadable.extend(err.io_error().map(|error| (text_of(&path), error.kind())))
                }
                Err(_) => {}
            }
        }
        // A key that only root may read is nobody's fault.
        unreadable.retain(|(path, _)| !files.contains_key(path) || is_yaml(Path::new(path)));
        let above =
            root.ancestors().take_while(|above| checkout.as_ref().is_some_and(|top| above.starts_with(top)));
        let inside = files.keys().filter_map(|path| path.strip_suffix("/.gitignore")).map(Path::new);
        let ignores =
            above.chain(inside).map(|folder| (text_of(folder), Gitignore::new(folder.join(".gitignore")).0));
        Tree { root: text_of(root), ignores: ignores.collect(), files, unreadable }
    }

    /// The texts that may put a file to use. Lists of what to ignore do not.
    pub fn speaking(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_aside =
            |name: &str| name == ProjectFile::NAME || name.starts_with('.') && !name.contains("-ci");
        let files = self.files.iter().filter(move |(path, _)| !is_aside(basename(path)));
        files.map(|(path, file)| (path.as_str(), file.text.as_str()))
    }

    pub fn under<'t>(&'t self, folder: &str) -> impl Iterator<Item = (&'t str, &'t File)> + use<'t> {
        starting(&self.files, &format!("{folder}/"))
    }

    /// The files that a pattern matches, or that a folder holds which it matches.
    pub fn matching<'t>(&'t self, pattern: &str) -> impl Iterator<Item = &'t str> + use<'t> {
        let pattern = self.unlinked(pattern);
        let near = starting(&self.files, pattern::start(&pattern)).map(|(path, _)| path);
        near.filter(move |path| pattern::covers(&pattern, path))
    }

    /// The pattern, with the folder that it starts in spelled without links.
    pub fn unlinked(&self, pattern: &str) -> String {
        let folder = folders_of(pattern::start(pattern)).next().unwrap_or_default();
        let real = self.real(Path::new(folder)).unwrap_or_else(|| folder.to_owned());
        normalize(&(real + &pattern[folder.len()..]))
    }

    /// The path without links, if anything is there.
    pub fn real(&self, path: &Path) -> Option<String> {
        let is_link = path.symlink_metadata().ok()?.is_symlink();
        let own = path.to_str().filter(|path| !is_link && self.files.contains_key(*path)).map(String::from);
        own.or_else(|| Some(text_of(&path.canonicalize().ok()?)))
    }

    pub fn holds(&self, path: &str) -> bool {
        Path::new(path).starts_with(&self.root)
    }

    /// Whether Git would ignore a file at this path. Each user then brings their own.
    pub fn is_ignored(&self, path: &str) -> bool {
        let rules = folders_of(path).filter_map(|folder| self.ignores.get(folder));
        let mut verdicts =
            rules.map(|rules| rules.matched_path_or_any_parents(path, !basename(path).contains('.')));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    pub fn relative<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(&self.root).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
    }
}
