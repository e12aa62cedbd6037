//! Tells the repository's playbooks, roles and inventories among its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use aplomb_fleet::starter::{holds_plays, imports, is_yaml};
use aplomb_project::Loader;
use aplomb_pytext::path::{basename, dirname, split_extension};

use crate::tree::{Tree, folders_of, is_prose, starting, text_of};

const ROLE_PARTS: [&str; 5] = ["tasks", "handlers", "defaults", "vars", "meta"];
/// What they hold is read by tasks or for hosts.
const DATA_FOLDERS: [&str; 6] = ["files", "templates", "vars", "defaults", "group_vars", "host_vars"];
/// What they hold needs a harness, or is there to be copied.
const SCAFFOLDING: [&str; 9] =
    ["test", "tests", "molecule", "fixtures", "docs", "example", "examples", "sample", "samples"];
const INVENTORY_FOLDERS: [&str; 5] = ["inventory", "inventories", "hosts", "environments", "envs"];
const INVENTORY_STEMS: [&str; 4] = ["inventory", "hosts", "production", "staging"];

#[derive(Default)]
pub struct Layout {
    /// Each with those that it imports.
    pub playbooks: BTreeMap<String, Vec<String>>,
    pub roles: BTreeSet<String>,
    /// The sources in each folder that has any.
    pub inventories: BTreeMap<String, Vec<String>>,
    /// Those that hold `group_vars` or `host_vars`.
    pub variable_homes: BTreeSet<String>,
}

fn is_in(relative: &str, folders: &[&str]) -> bool {
    dirname(relative).split('/').any(|folder| folders.contains(&folder))
}

/// Whether a file is a test, a sample or hidden.
pub fn is_scaffolding(tree: &Tree, path: &str) -> bool {
    let relative = tree.relative(path);
    is_in(relative, &SCAFFOLDING) || relative.split('/').any(|part| part.starts_with('.'))
}

/// What it imports, if it is a playbook.
fn as_playbook(file: &Path, text: &str, loader: &Loader) -> Option<Vec<String>> {
    let may_have_plays = is_yaml(file) && (text.contains("hosts") || text.contains("import_playbook"));
    match may_have_plays.then(|| loader.data(file))? {
        Ok(document) => holds_plays(&document.value)
            .then(|| imports(file, &document.value).iter().map(|other| text_of(other)).collect()),
        Err(_) => looks_like_playbook(text).then(Vec::new),
    }
}

/// For a file that does not parse.
fn looks_like_playbook(text: &str) -> bool {
    let mut keys = text.lines().filter_map(|line| line.strip_prefix("- ").or(line.strip_prefix("  ")));
    text.lines().any(|line| line.starts_with("- "))
        && keys.any(|key| key.starts_with("hosts:") || key.contains("import_playbook:"))
}

impl Layout {
    pub fn of(tree: &Tree, loader: &Loader) -> Layout {
        let own = || tree.files.keys().filter(|path| !is_scaffolding(tree, path) && !is_prose(path));
        let is_vars =
            |folder: &&str| tree.holds(folder) && matches!(basename(folder), "group_vars" | "host_vars");
        let homes = own().filter_map(|path| folders_of(path).find(is_vars)).map(dirname);
        let mut layout = Layout {
            roles: own().filter_map(|path| role_with(tree, path)).map(String::from).collect(),
            variable_homes: homes.map(String::from).collect(),
            ..Layout::default()
        };
        for path in own().filter(|path| !is_in(tree.relative(path), &DATA_FOLDERS)) {
            let role = layout.role_of(path);
            if role.is_some_and(|role| is_in(&path[role.len()..], &ROLE_PARTS)) {
                continue;
            }
            if let Some(imports) = as_playbook(Path::new(path), &tree.files[path].text, loader) {
                layout.playbooks.insert(path.clone(), imports);
            } else if role.is_none() && layout.is_inventory(tree, path) {
                layout.inventories.entry(dirname(path).to_owned()).or_default().push(path.clone());
            }
        }
        layout
    }

    /// The repository's role that holds a file.
    pub fn role_of<'p>(&self, path: &'p str) -> Option<&'p str> {
        folders_of(path).find(|folder| self.roles.contains(*folder))
    }

    fn is_inventory(&self, tree: &Tree, path: &str) -> bool {
        let (file, folder) = (&tree.files[path], dirname(tree.relative(path)));
        let (stem, ending) = split_extension(basename(path));
        let is_named = basename(path).split(['-', '_', '.']).any(|word| INVENTORY_STEMS.contains(&word));
        let is_placed = folder.rsplit('/').take(2).any(|folder| INVENTORY_FOLDERS.contains(&folder));
        let is_at_home = is_placed || folder.is_empty() || self.variable_homes.contains(dirname(path));
        let has_line = |starts: &[&str]| {
            file.text.lines().any(|line| starts.iter().any(|start| line.trim_start().starts_with(start)))
        };
        match ending {
            _ if file.text.starts_with("#!") => {
                is_placed || is_named && is_at_home && file.text.contains("--list")
            }
            ".yml" | ".yaml" if has_line(&["plugin:"]) => is_at_home || is_named,
            _ if !is_named && !is_placed => false,
            _ if file.is_sealed => INVENTORY_STEMS.contains(&stem),
            ".yml" | ".yaml" | ".json" => has_line(&["hosts:", "children:", "\"hosts\""]),
            ".ini" | ".toml" | "" => has_line(&["["]) || INVENTORY_STEMS.contains(&stem) && is_at_home,
            _ => false,
        }
    }
}

/// The role of which this file shows that it is one.
fn role_with<'p>(tree: &Tree, path: &'p str) -> Option<&'p str> {
    let (part, role) = (basename(dirname(path)), dirname(dirname(path)));
    if !ROLE_PARTS.contains(&part) || !is_yaml(Path::new(path)) || !tree.holds(role) {
        return None;
    }
    let has_main = |part: &str| starting(&tree.files, &format!("{role}/{part}/main")).next().is_some();
    let is_among_roles = role != tree.root && basename(dirname(role)).ends_with("roles");
    let is_role = is_among_roles
        || path.contains("/tasks/main.")
            && (has_main("meta") || has_main("defaults") || is_in(tree.relative(role), &["roles"]));
    (is_role && !is_in(tree.relative(role), &DATA_FOLDERS)).then_some(role)
}
