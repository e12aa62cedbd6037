//! The project's folders of plugins, and the names in them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

/// Ansible looks no deeper into a folder of plugins.
const MAX_DEPTH: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Module,
    Action,
    Filter,
    Test,
    Lookup,
    Vars,
    Inventory,
}

const FOLDERS: [(&str, Kind); 7] = [
    ("library", Kind::Module),
    ("action_plugins", Kind::Action),
    ("filter_plugins", Kind::Filter),
    ("test_plugins", Kind::Test),
    ("lookup_plugins", Kind::Lookup),
    ("vars_plugins", Kind::Vars),
    ("inventory_plugins", Kind::Inventory),
];

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Default)]
pub struct Folders {
    seen: HashSet<PathBuf>,
    pub of_playbooks: Vec<PathBuf>,
    /// Those that hold a folder of plugins.
    pub with_plugins: Vec<PathBuf>,
    names: HashMap<Kind, HashSet<String>>,
}

impl Folders {
    /// Grows with each folder that matters.
    pub fn count(&self) -> usize {
        self.of_playbooks.len() + self.with_plugins.len()
    }

    /// Says whether the folder is new and matters.
    pub fn add(&mut self, folder: &Path, has_playbook: bool) -> bool {
        let before = self.count();
        if has_playbook && !self.of_playbooks.iter().any(|known| known == folder) {
            self.of_playbooks.push(folder.to_owned());
        }
        if self.seen.insert(folder.to_owned()) {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let mut names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
            if names.any(|name| name == "library" || name == "module_utils" || name.ends_with("_plugins")) {
                self.with_plugins.push(folder.to_owned());
                FOLDERS.iter().for_each(|(name, kind)| self.scan(*kind, &folder.join(name)));
            }
        }
        self.count() > before
    }

    pub fn scan(&mut self, kind: Kind, folder: &Path) {
        self.scan_within(kind, folder, MAX_DEPTH);
    }

    fn scan_within(&mut self, kind: Kind, folder: &Path, depth: u32) {
        for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let (stem, extension) =
                (path.file_stem().unwrap_or_default(), path.extension().unwrap_or_default());
            let names = match kind {
                _ if path.is_dir() => {
                    if depth > 0 {
                        self.scan_within(kind, &path, depth - 1);
                    }
                    continue;
                }
                Kind::Module if matches!(extension.to_str(), Some("" | "py" | "sh")) => {
                    vec![stem.to_string_lossy().into_owned()]
                }
                _ if extension != "py" || stem == "__init__" => continue,
                Kind::Filter | Kind::Test => {
                    keys(&String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()))
                }
                _ => vec![stem.to_string_lossy().into_owned()],
            };
            self.names.entry(kind).or_default().extend(names);
        }
    }

    pub fn has(&self, kind: Kind, name: &str) -> bool {
        self.names.get(&kind).is_some_and(|names| names.contains(name))
    }

    pub fn has_any(&self, kind: Kind) -> bool {
        self.names.contains_key(&kind)
    }
}

/// The words that Python source may use as keys of a dict: `'word':`, `['word'] =` and `word=word`.
fn keys(source: &str) -> Vec<String> {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let key_before = |(at, sign): (usize, &str)| {
        let before = source[..at].trim_end();
        let is_quoted = sign == ":" || before.ends_with(']');
        let before = if is_quoted { before.trim_end_matches(']').strip_suffix(['\'', '"'])? } else { before };
        let word = &before[before.trim_end_matches(is_letter).len()..];
        let value = source[at + 1..].trim_start_matches("self.");
        (!word.is_empty() && (is_quoted || value.starts_with(word))).then(|| word.to_owned())
    };
    source.match_indices([':', '=']).filter_map(key_before).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_names_of_filters() {
        for (source, expected) in [
            ("return {'upper': shout, \"to_toml\" : dump}", "upper to_toml"),
            ("all['join'] = join", "join"),
            ("dict(first=first, last=self.last)", "first last"),
            ("def f(a, default=None):\n    x = d.get('list')\n    é = 1", ""),
        ] {
            assert_eq!(super::keys(source).join(" "), expected, "{source}");
        }
    }
}
