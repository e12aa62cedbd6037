//! A first `aplomb.yml` for an existing repository.

use std::path::{Path, PathBuf};

use aplomb_engine::support::{is_command, is_guarded};
use aplomb_project::playbook::{short_name, words};
use aplomb_project::{Loader, boolean};
use aplomb_template::{Dict, Origin, Text, Value, json, yaml};

use crate::git;

const TASK_LISTS: [&str; 6] = ["pre_tasks", "tasks", "post_tasks", "block", "rescue", "always"];
const PLAYBOOK_FOLDERS: [&str; 3] = ["", "playbooks", "ansible"];
const USUAL_PLAYBOOKS: [&str; 2] = ["site", "main"];
const INVENTORY_NAMES: [&str; 2] = ["inventory", "hosts"];
/// They hold no tasks that `drift` goes through.
const OTHER_FOLDERS: [&str; 12] = [
    "collections",
    "defaults",
    "files",
    "group_vars",
    "handlers",
    "host_vars",
    "molecule",
    "node_modules",
    "templates",
    "tests",
    "vars",
    "venv",
];

/// What a setting is, or could be.
#[derive(Debug, PartialEq)]
pub enum Choice {
    Made(Vec<String>),
    /// None, if nothing was found.
    Open(Vec<String>),
    /// `ansible.cfg` has it.
    Configured,
}

/// A command whose effect cannot be compared.
#[derive(Debug, PartialEq)]
pub struct Command {
    pub name: Option<String>,
    /// `FILE:LINE`.
    pub source: String,
    /// It has `changed_when: false`.
    pub seems_read_only: bool,
}

pub struct Starter {
    pub name: String,
    pub playbook: Choice,
    pub inventory: Choice,
    pub commands: Vec<Command>,
}

/// As YAML that reads back as this very text, and as no template.
pub fn quoted(text: &str) -> String {
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || " /._-".contains(letter))
        && yaml::load(text, None, true).is_ok_and(|document| document.value.as_str() == Some(text));
    let options = json::Options {
        ensure_ascii: text
            .chars()
            .any(|letter| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}')),
        ..json::Options::default()
    };
    if is_plain { text.to_owned() } else { json::dump(&text.into(), &options).unwrap_or_default() }
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "yml" || ending == "yaml")
}

fn mappings(list: &Value) -> impl Iterator<Item = &Dict> {
    list.as_list().unwrap_or_default().iter().filter_map(Value::as_dict)
}

fn read(path: &Path) -> Value {
    let loader = Loader::new(aplomb_secrets::Vault::new(Vec::new()), Default::default());
    let document = (is_yaml(path) && path.is_file()).then(|| loader.data(path).ok()).flatten();
    document.map(|document| document.value.clone()).unwrap_or_default()
}

fn import_of(entry: &Dict) -> Option<&Value> {
    entry
        .iter()
        .find(|(key, _)| key.as_str().map(short_name) == Some("import_playbook"))
        .map(|(_, name)| name)
}

pub fn holds_plays(document: &Value) -> bool {
    // A rulebook's rulesets have hosts too.
    let is_play = |entry: &Dict| entry.contains_key("hosts") && !entry.contains_key("rules");
    mappings(document).any(|entry| is_play(entry) || import_of(entry).is_some())
}

pub fn is_playbook(path: &Path) -> bool {
    holds_plays(&read(path))
}

/// The playbooks that the one at `path` imports by a plain name, without links.
pub fn imports(path: &Path, document: &Value) -> Vec<PathBuf> {
    let resolve = |name: &Value| path.with_file_name(name.as_str()?).canonicalize().ok();
    mappings(document).filter_map(import_of).filter_map(resolve).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    let visible = listed.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn is_one_of(name: Option<&std::ffi::OsStr>, names: &[&str]) -> bool {
    name.is_some_and(|name| names.iter().any(|known| name == *known))
}

fn choose(root: &Path, candidates: &[PathBuf]) -> Choice {
    let names =
        candidates.iter().map(|path| path.strip_prefix(root).unwrap_or(path).display().to_string()).collect();
    if candidates.len() == 1 { Choice::Made(names) } else { Choice::Open(names) }
}

/// Among those that no other imports.
fn playbook(root: &Path) -> Choice {
    let files = PLAYBOOK_FOLDERS.iter().flat_map(|folder| entries(&root.join(folder)));
    let mut found: Vec<PathBuf> = files.filter(|path| is_playbook(path)).collect();
    let imported: Vec<PathBuf> = found.iter().flat_map(|path| imports(path, &read(path))).collect();
    found.retain(|path| path.canonicalize().is_ok_and(|path| !imported.contains(&path)));
    let usual = USUAL_PLAYBOOKS
        .iter()
        .find_map(|name| found.iter().find(|path| is_one_of(path.file_stem(), &[name])));
    choose(root, usual.map_or(&found, std::slice::from_ref))
}

/// Several sources in one folder may be parts of one fleet, or staging and production.
fn inventory(root: &Path) -> Choice {
    let is_source = |path: &PathBuf| {
        !is_one_of(path.file_name(), &["group_vars", "host_vars"])
            && !is_one_of(path.extension(), &["md", "example", "sample"])
    };
    let inside = |folder: &Path| entries(folder).into_iter().filter(is_source).collect::<Vec<_>>();
    let mut found = Vec::new();
    for path in PLAYBOOK_FOLDERS.iter().flat_map(|folder| inside(&root.join(folder))) {
        let is_named = is_one_of(path.file_stem(), &INVENTORY_NAMES)
            || is_one_of(path.file_name(), &["production", "staging"]);
        match path.is_dir() {
            true if path.ends_with("inventories") => found.extend(inside(&path)),
            true if is_named && inside(&path).len() > 1 => found.extend(inside(&path)),
            _ if is_named && !is_playbook(&path) => found.push(path),
            _ => {}
        }
    }
    choose(root, &found)
}

fn add_commands(root: &Path, path: &Path, commands: &mut Vec<Command>) {
    if !path.is_dir() {
        return add_tasks(root, &read(path), commands);
    }
    let inside = entries(path)
        .into_iter()
        .filter(|path| !path.is_symlink() && !is_one_of(path.file_name(), &OTHER_FOLDERS));
    inside.for_each(|path| add_commands(root, &path, commands));
}

fn add_tasks(root: &Path, list: &Value, commands: &mut Vec<Command>) {
    let is_off =
        |entry: &Dict, key: &str| entry.get(key).is_some_and(|value| boolean(value).is_ok_and(|on| !on));
    for entry in mappings(list).filter(|entry| !is_off(entry, "check_mode")) {
        TASK_LISTS
            .iter()
            .filter_map(|key| entry.get(*key))
            .for_each(|inner| add_tasks(root, inner, commands));
        let runs_command = |key: &Value| key.as_str().map(short_name).is_some_and(is_command);
        let Some((_, args)) = entry.iter().find(|(key, _)| runs_command(key)) else { continue };
        let inline = args.as_text().map(words::parse_command);
        let mut given = [args.as_dict(), inline.as_ref(), entry.get("args").and_then(Value::as_dict)]
            .into_iter()
            .flatten();
        if given.any(is_guarded) {
            continue;
        }
        let place = |origin: &Origin| {
            format!("{}:{}", origin.file.strip_prefix(root).unwrap_or(&origin.file).display(), origin.line)
        };
        commands.push(Command {
            name: entry.get("name").and_then(Value::as_text).map(Text::to_string),
            source: entry.keys().find_map(|key| key.as_text()?.origin()).map(place).unwrap_or_default(),
            seems_read_only: is_off(entry, "changed_when"),
        });
    }
}

impl Starter {
    pub fn detect(root: &Path) -> Starter {
        let folder = root.file_name().map(|name| name.to_string_lossy().into_owned());
        // Two projects in one checkout must not share a name.
        let remote = git::remote_name(root).filter(|_| git::checkout_of(root).as_deref() == Some(root));
        let mut commands = Vec::new();
        add_commands(root, root, &mut commands);
        Starter {
            name: remote
                .or(folder)
                .filter(|name| !name.trim().is_empty())
                .unwrap_or_else(|| "fleet".to_owned()),
            playbook: playbook(root),
            inventory: inventory(root),
            commands,
        }
    }

    pub fn text(&self) -> String {
        let mut lines = vec![
            "# Hosts record this name as the owner of what is applied. Keep it once they do.".to_owned(),
            format!("name: {}", quoted(&self.name)),
        ];
        lines.extend(setting("playbook", &self.playbook, "site.yml"));
        lines.extend(setting("inventory", &self.inventory, "inventory.ini"));
        lines.extend(
            [
                "",
                "drift:",
                "  # Report the files in these folders that neither the repository nor a package owns.",
                "  # watch: [/usr/local/bin, /etc/cron.d, /etc/systemd/system]",
                "  # ignore: [\"*.dpkg-old\"]",
            ]
            .map(String::from),
        );
        let probes = "These have `changed_when: false`. Keep those that only read: drift will run them.";
        lines.extend(self.offer(true, probes, "probes", |name| name.to_owned()));
        let accept =
            "Drift cannot compare these. Give each `creates` or `removes`, or set it aside with a reason.";
        lines.extend(self.offer(false, accept, "accept", |name| {
            format!("{{task: {name}, reason: It has no state to compare}}")
        }));
        lines.into_iter().map(|line| line + "\n").collect()
    }

    fn offer(&self, read_only: bool, advice: &str, key: &str, entry: fn(&str) -> String) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        let commands = self.commands.iter().filter(|command| command.seems_read_only == read_only);
        let commands = commands.filter(|command| command.name.is_none() || seen.insert(&command.name));
        let entries: Vec<String> = commands
            .map(|Command { name, source, .. }| match (name, source.escape_debug()) {
                (Some(name), source) => format!("  #   - {}  # {source}", entry(&quoted(name))),
                (None, source) => format!("  #   # The task at {source} needs a name first."),
            })
            .collect();
        let heading = [String::new(), format!("  # {advice}"), format!("  # {key}:")];
        if entries.is_empty() { entries } else { heading.into_iter().chain(entries).collect() }
    }
}

fn setting(key: &str, choice: &Choice, example: &str) -> Vec<String> {
    match choice {
        Choice::Made(names) => match &names[..] {
            [only] => vec![format!("{key}: {}", quoted(only))],
            _ => vec![format!(
                "{key}: [{}]",
                names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
            )],
        },
        Choice::Configured => vec![format!("# ansible.cfg names the {key}.")],
        Choice::Open(names) if names.is_empty() => {
            vec![format!("# No {key} was found."), format!("# {key}: {example}")]
        }
        Choice::Open(names) => {
            let options = names.iter().map(|name| format!("# {key}: {}", quoted(name)));
            ["# Choose one of these, or list several.".to_owned()].into_iter().chain(options).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use aplomb_project::ProjectFile;

    use super::*;

    const PLAY: &str = "- hosts: all\n";

    fn repository(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        folder
    }

    #[test]
    fn the_playbook_and_inventory_are_chosen_only_if_there_is_no_doubt() {
        let cases: [(&[(&str, &str)], &str); 6] = [
            (&[], "Open([]) Open([])"),
            (&[("site.yml", PLAY), ("db.yml", PLAY), ("hosts", "")], r#"Made(["site.yml"]) Made(["hosts"])"#),
            (
                &[("all.yml", "- import_playbook: playbooks/db.yml"), ("playbooks/db.yml", PLAY)],
                r#"Made(["all.yml"]) Open([])"#,
            ),
            (
                &[("a.yml", PLAY), ("hosts.yml", PLAY), ("c.yml", "a: [")],
                r#"Open(["a.yml", "hosts.yml"]) Open([])"#,
            ),
            (
                &[("inventory/hosts.yml", ""), ("inventory/group_vars/all.yml", "")],
                r#"Open([]) Made(["inventory"])"#,
            ),
            (
                &[("inventories/dev/hosts", ""), ("inventories/live/hosts", "")],
                r#"Open([]) Open(["inventories/dev", "inventories/live"])"#,
            ),
        ];
        for (files, expected) in cases {
            let starter = Starter::detect(repository(files).path());
            assert_eq!(format!("{:?} {:?}", starter.playbook, starter.inventory), expected);
        }
    }

    #[test]
    fn the_offered_lines_load_once_they_are_uncommented() {
        let tasks = "
            - {name: 'Read: {{ it }}, now', command: id, changed_when: false}
            - block: [{name: 'yes', ansible.builtin.shell: a | b}]
            - {name: Guarded, command: make creates=/x}
            - {name: Guarded too, shell: make, args: {removes: /x}}
            - {name: Always runs, command: id, check_mode: false}
            - command: nameless";
        let handlers = "- {name: Restart, command: restart}";
        let folder =
            repository(&[("roles/a/tasks/main.yml", tasks), ("roles/a/handlers/main.yml", handlers)]);
        let text = Starter::detect(folder.path()).text();
        assert!(text.contains("roles/a/tasks/main.yml:7 needs a name"), "{text}");
        let load = |text: &str| {
            std::fs::write(folder.path().join(ProjectFile::NAME), text).unwrap();
            ProjectFile::find(folder.path()).unwrap().unwrap().drift
        };
        assert!(load(&text).probes.is_empty());
        let rules = load(
            &["watch:", "probes:", "accept:", "  - "]
                .iter()
                .fold(text, |text, start| text.replace(&format!("# {start}"), start)),
        );
        assert_eq!((rules.watch.len(), &*rules.probes), (3, &["Read: {{ it }}, now".into()][..]));
        assert!(
            matches!(&rules.accept[..], [only] if matches!(&only.subject, aplomb_project::Subject::Task(name) if name.as_str() == "yes"))
        );
    }
}
