//! Files in `group_vars` and `host_vars` that are for no group and no host.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use aplomb_pytext::path::{basename, dirname};

use super::{Checked, Rule};
use crate::jinja::texts;
use crate::known::Known;
use crate::pattern::Names;
use crate::repository::{Hosts, Repository, VariableEntry};
use crate::tree::{is_name_letter, text_of};
use crate::{Finding, Level, Place};

pub const RULE: Rule =
    Rule { id: "unmatched-vars", summary: "A file of variables matches no group or host", check };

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
    let (made, named) = (made_by_plays(repository), LazyCell::new(|| named_elsewhere(repository)));
    let mut inventories = HashMap::new();
    for entry in repository.variable_entries().iter().filter(|entry| entry.name != "all") {
        let (path, folder) = (text_of(&entry.path), entry.path.parent().unwrap_or(&entry.path));
        let served = inventories.entry(folder.to_owned()).or_insert_with(|| served(repository, folder));
        if served.iter().any(|hosts| has(hosts, &entry.name, entry.is_for_host))
            || made[usize::from(entry.is_for_host)].has(&entry.name)
            || named.contains(basename(&path))
            || entry.is_for_host && named.contains(entry.name.as_str())
        {
            continue;
        }
        if served.iter().all(|hosts| hosts.is_whole) && served.iter().any(|hosts| !hosts.inventory.is_empty())
        {
            report(entry, served, checked);
        } else {
            let folder = repository.tree.relative(dirname(&path));
            checked
                .could_not(format!("the inventory for {folder} is dynamic, sealed or not in the repository"));
        }
    }
}

/// The files that `vars_files` or a script's `-e @FILE` may read, and the hosts that Packer or Vagrant may name.
fn named_elsewhere(repository: &Repository) -> HashSet<&str> {
    let mut named = HashSet::new();
    for (path, text) in repository.tree.speaking() {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        if path.ends_with(".pkr.hcl") || path.ends_with("/Vagrantfile") {
            named.extend(lines.flat_map(|line| line.split(['"', '\''])));
        } else if text.contains("_vars/") {
            let after = lines.flat_map(|line| line.split("_vars/").skip(1));
            named.extend(after.filter_map(|rest| rest.split(|letter| !is_name_letter(letter)).next()));
        }
    }
    named
}

fn report(entry: &VariableEntry, served: &[&Hosts], checked: &mut Checked) {
    let (name, is_host) = (&entry.name, entry.is_for_host);
    let (kind, other) = if is_host { ("host", "group") } else { ("group", "host") };
    let message = format!("no {kind} is called `{name}`, so these variables are never read");
    let finding = Finding::new(Level::Warning, Place::of_file(&entry.path), message);
    let known =
        served.iter().flat_map(|hosts| hosts.inventory.names().filter(|name| has(hosts, name, is_host)));
    checked.add(match served.iter().any(|hosts| has(hosts, name, !is_host)) {
        true => finding.with_hint(format!("it is a {other}: use {other}_vars")),
        false => finding.suggesting(name, known.take_while(|_| checked.wants_hint())),
    });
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
            (
                "--- group_vars/old.yml\n--- .gitignore\ngroup_vars/old.yml.tmp\n--- aplomb.yml\nname: group_vars/old.yml",
                "warning group_vars/old.yml: *",
            ),
            ("--- host_vars/image.yml\n--- base.pkr.hcl\nhost_alias = \"image\"", ""),
        ],
    );
}
