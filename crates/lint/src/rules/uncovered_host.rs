//! Hosts that are in an inventory and in no play.

use std::collections::{BTreeSet, HashSet};

use aplomb_project::HostId;
use aplomb_project::playbook::Keyword;

use super::{Checked, Rule};
use crate::jinja::texts;
use crate::known::Known;
use crate::repository::{Hosts, Repository};
use crate::scene::{Scene, Standing};
use crate::{Finding, Level, pattern};

pub const RULE: Rule =
    Rule { id: "uncovered-host", summary: "No play runs on a host of the inventory", check };

/// A pattern for at least the hosts that the play can run on.
pub fn widest_pattern(scene: &Scene) -> String {
    let mut written = Vec::new();
    scene.play.keyword("hosts").into_iter().for_each(|hosts| texts(hosts, &mut written));
    let known = Known::of(&scene.play.context);
    let widen = |pattern: String| match pattern::is_exact(&pattern) {
        true => pattern,
        false => {
            let terms = pattern
                .split([':', ','])
                .filter(|term| pattern::is_exact(term) || !term.starts_with(['!', '&']));
            terms.map(pattern::shown).collect::<Vec<_>>().join(",")
        }
    };
    written.into_iter().map(|text| widen(known.pattern(text))).collect::<Vec<_>>().join(",")
}

fn check(repository: &Repository, checked: &mut Checked) {
    let counts = |scene: &&Scene| {
        !scene.is_made_up && (scene.standing == Standing::Chosen || !repository.has_listed_playbooks)
    };
    let scenes = || repository.scenes.iter().filter(counts);
    let delegates = scenes()
        .flat_map(|scene| &scene.steps)
        .filter_map(|step| step.task.context.values(Keyword::DelegateTo).next());
    let delegates = delegates
        .filter_map(|host| host.as_text().filter(|host| !host.is_template()))
        .map(|host| host.to_string());
    let patterns: BTreeSet<String> = scenes().map(widest_pattern).chain(delegates).collect();
    if repository.has_unread_plays() {
        return checked.could_not("a play that does not load may cover any host");
    }
    if repository.inventories.is_empty() {
        return checked.could_not("no inventory was found; name one with -i");
    }
    for hosts in repository.inventories.iter().filter(|hosts| hosts.is_chosen && !patterns.is_empty()) {
        match hosts.is_whole {
            true => check_hosts(repository, hosts, &patterns, checked),
            false => checked.could_not(format!(
                "the inventory {} is dynamic, sealed or not there",
                repository.tree.relative(&hosts.sources[0])
            )),
        }
    }
}

fn check_hosts(repository: &Repository, hosts: &Hosts, patterns: &BTreeSet<String>, checked: &mut Checked) {
    let inventory = &hosts.inventory;
    let selected = patterns.iter().filter_map(|pattern| inventory.select(pattern).ok());
    let covered: HashSet<HostId> = selected.flat_map(|selection| selection.hosts).collect();
    for host in inventory.hosts().filter(|host| !covered.contains(host) && *host != inventory.localhost()) {
        let message = format!("no play runs on `{}`", inventory.name(host));
        let groups = inventory.group_names(host);
        let groups = groups.as_list().unwrap_or_default().iter().map(ToString::to_string);
        let finding = Finding::new(Level::Warning, hosts.place_of(repository, host), message);
        checked.add(finding.with_hint(format!("it is in {}", crate::listed(groups))));
    }
}

#[test]
fn cases() {
    let common = "--- inventory.ini\nlocalhost\n[web]\nw1\n[dns]\nd1\n--- site.yml\n- hosts: web";
    let uncovered = "warning inventory.ini:5: no play runs on `d1`; it is in dns";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("", uncovered),
            ("- hosts: all:!dns", uncovered),
            ("- hosts: 'web:&{{ env }}'", uncovered),
            ("- hosts: [dns]", ""),
            ("- hosts: '{{ target }}'", ""),
            ("- hosts: 'all:!{{ spared }}'", ""),
            ("  tasks: [{ping: , delegate_to: d1}]", ""),
            ("--- dns.yml\n- hosts: d*", ""),
            ("--- dns.yml\n- hosts: d*\n--- aplomb.yml\nplaybook: site.yml", uncovered),
            ("- {hosts: dns, taks: []}", "unchecked: a play that does not load*"),
        ],
    );
}
