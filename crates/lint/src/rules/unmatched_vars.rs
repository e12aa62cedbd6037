//! Files in `group_vars` and `host_vars` that are for no group and no host.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use aplomb_pytext::path::basename;

use super::{Checked, Rule};
use crate::jinja::texts;
use crate::known::Known;
use crate::repository::{Hosts, Repository, VariableEntry};
use crate::tree::text_of;
use crate::{Finding, Level, Place, pattern};

pub const RULE: Rule =
    Rule { id: "unmatched-vars", summary: "A file of variables matches no group or host", check };

#[derive(Default)]
struct Names {
    exact: BTreeSet<String>,
    patterns: BTreeSet<String>,
}

impl Names {
    fn add(&mut self, name: String) {
        if pattern::is_exact(&name) { &mut self.exact } else { &mut self.patterns }.insert(name);
    }

    fn has(&self, name: &str) -> bool {
        self.exact.contains(name) || self.patterns.iter().any(|pattern| pattern::matches(pattern, name))
    }
}

/// The groups, then the hosts, that plays make. A group that a play is for counts too: it may be empty here.
fn made_by_plays(repository: &Repository) -> [Names; 2] {
    let [mut groups, mut hosts] = [Names::default(), Names::default()];
    for task in repository.tasks().filter(|task| matches!(task.action.module(), "group_by" | "add_host")) {
        for (key, value) in task.action.args.iter() {
            let names = match key.as_str() {
                Some("key" | "parents" | "groups" | "group" | "groupname") => &mut groups,
                Some("name" | "host" | "hostname") => &mut hosts,
                _ => continue,
            };
            let mut written = Vec::new();
            texts(value, &mut written);
            let patterns = written.into_iter().flat_map(|text| Known::of(&task.context).names(task, text));
            patterns
                .for_each(|list| list.split(',').for_each(|name| names.add(name.trim().replace(' ', "-"))));
        }
    }
    let mut played = Vec::new();
    repository
        .scenes
        .iter()
        .filter_map(|scene| scene.play.keyword("hosts"))
        .for_each(|hosts| texts(hosts, &mut played));
    let terms = played.iter().flat_map(|pattern| pattern.split([':', ',', '!', '&', ' ', '\'', '"']));
    groups.exact.extend(terms.map(String::from));
    hosts.exact.insert("localhost".to_owned());
    [groups, hosts]
}

fn has(hosts: &Hosts, name: &str, is_host: bool) -> bool {
    if is_host { hosts.inventory.find(name).is_some() } else { hosts.inventory.find_group(name).is_some() }
}

/// The inventories that the variables in a folder serve. Beside a playbook, that is all of them.
fn served<'r>(repository: &'r Repository, folder: &Path) -> Vec<&'r Hosts> {
    let real = |folder: &Path| repository.tree.real(folder);
    let is_home =
        |home: &Path| real(&home.join(folder.file_name().unwrap_or_default())) == Some(text_of(folder));
    let homes: HashSet<&Path> =
        repository.scenes.iter().map(|scene| scene.play.context.playbook_dir()).collect();
    let serves_all = homes.into_iter().any(is_home);
    let is_served = |hosts: &&Hosts| serves_all || hosts.folders().map(Path::new).any(is_home);
    repository.inventories.iter().filter(is_served).collect()
}

fn check(repository: &Repository, checked: &mut Checked) {
    let made = made_by_plays(repository);
    let mut inventories = HashMap::new();
    for entry in repository.variable_entries().iter().filter(|entry| entry.name != "all") {
        let (folder, made) =
            (entry.path.parent().unwrap_or(&entry.path), &made[usize::from(entry.is_for_host)]);
        let served = inventories.entry(folder.to_owned()).or_insert_with(|| served(repository, folder));
        if served.iter().any(|hosts| has(hosts, &entry.name, entry.is_for_host))
            || made.has(&entry.name)
            || is_named(repository, entry)
        {
            continue;
        }
        if served.iter().all(|hosts| hosts.is_whole) && served.iter().any(|hosts| !hosts.inventory.is_empty())
        {
            checked.add(report(entry, served));
        } else {
            let folder = repository.tree.relative(folder.to_str().unwrap_or_default());
            checked
                .could_not(format!("the inventory for {folder} is dynamic, sealed or not in the repository"));
        }
    }
}

/// As by `vars_files`, or by `-e @FILE` in a script.
fn is_named(repository: &Repository, entry: &VariableEntry) -> bool {
    let path = format!("_vars/{}", basename(&text_of(&entry.path)));
    let names_it = |text: &str| {
        text.contains(&path)
            && text.lines().any(|line| line.contains(&path) && !line.trim_start().starts_with('#'))
    };
    repository.tree.files.iter().any(|(name, file)| !basename(name).starts_with('.') && names_it(&file.text))
}

fn report(entry: &VariableEntry, served: &[&Hosts]) -> Finding {
    let (name, is_host) = (&entry.name, entry.is_for_host);
    let message = format!(
        "no {} is called `{name}`, so these variables are never read",
        if is_host { "host" } else { "group" }
    );
    let finding = Finding::new(Level::Warning, Place::of_file(&entry.path), message);
    if served.iter().any(|hosts| has(hosts, name, !is_host)) {
        return finding.with_hint(if is_host {
            "it is a group: use group_vars"
        } else {
            "it is a host: use host_vars"
        });
    }
    let known =
        served.iter().flat_map(|hosts| hosts.inventory.names().filter(|name| has(hosts, name, is_host)));
    finding.suggesting(name, known)
}

#[test]
fn cases() {
    let common = "--- site.yml\n- hosts: nodes:spare\n--- hosts.ini\n[nodes]\nn1.example.org";
    crate::fixture::check(
        &RULE,
        common,
        &[
            (
                "--- group_vars/nodes/a.yml\n--- group_vars/all\n--- host_vars/n1.example.org\n--- host_vars/localhost.yml\n--- group_vars/spare.yml",
                "",
            ),
            (
                "--- group_vars/nodse.yml",
                "warning group_vars/nodse.yml: no group is called `nodse`, *; did you mean `nodes`?",
            ),
            (
                "--- host_vars/n2.example.org/a.yml",
                "warning host_vars/n2.example.org: no host *; did you mean `n1.example.org`?",
            ),
            ("--- host_vars/nodes.yml", "warning *; it is a group: use group_vars"),
            ("--- group_vars/nodes.sops.yml\n--- group_vars/db.yml.sample\n--- group_vars/README.md", ""),
            (
                "--- group_vars/os_Debian.yml\n--- a.yml\n- {hosts: all, tasks: [group_by: 'key=os_{{ os }}']}",
                "",
            ),
            ("--- group_vars/keys.yml\n--- a.yml\n- {hosts: all, vars_files: [group_vars/keys.yml]}", ""),
            (
                "--- inventories/a/hosts\n[x]\nh1\n--- inventories/b/hosts\n[y]\nh2\n--- inventories/b/host_vars/h1\n--- group_vars/y",
                "warning inventories/b/host_vars/h1: *",
            ),
            (
                "--- group_vars/tag_web.yml\n--- aws_ec2.yml\nplugin: aws_ec2",
                "unchecked: the inventory for group_vars is dynamic*",
            ),
        ],
    );
}
