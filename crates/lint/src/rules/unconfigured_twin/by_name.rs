//! Twins such as `dns1` and `dns2`, of which only one has files named after it.

use std::collections::{BTreeMap, HashMap, HashSet};

use aplomb_template::{Text, Value};

use crate::layout::is_scaffolding;
use crate::repository::{Hosts, Repository};
use crate::rules::Checked;
use crate::tree::is_prose;
use crate::{Finding, Level, Place, listed};

/// What tells twins apart, besides a number.
const RANKS: [&str; 10] =
    ["a", "b", "backup", "blue", "green", "main", "primary", "replica", "secondary", "standby"];
/// No name of a host or an instance has more words.
const MAX_WORDS: usize = 8;

struct Twin<'r> {
    name: &'r str,
    place: Box<dyn Fn() -> Place + 'r>,
}

fn without_rank(name: &str) -> &str {
    let ranked = name.rsplit_once(['-', '_']).filter(|(_, rank)| RANKS.contains(rank));
    ranked
        .map_or(name, |(stem, _)| stem)
        .trim_end_matches(|letter: char| letter.is_ascii_digit())
        .trim_end_matches(['-', '_'])
}

/// Of those with one key and one name but for its rank.
fn families<'r, K: Ord>(twins: impl Iterator<Item = (K, Twin<'r>)>) -> impl Iterator<Item = Vec<Twin<'r>>> {
    let mut families = BTreeMap::<_, Vec<Twin>>::new();
    twins.for_each(|(key, twin)| families.entry((key, without_rank(twin.name))).or_default().push(twin));
    families
        .into_iter()
        .filter(|((_, stem), twins)| !stem.is_empty() && twins.len() > 1)
        .map(|(_, twins)| twins)
}

fn twin_hosts<'r>(repository: &'r Repository, hosts: &'r Hosts) -> impl Iterator<Item = Vec<Twin<'r>>> {
    families(hosts.inventory.hosts().map(move |host| {
        let name = hosts.inventory.name(host).split('.').next().unwrap_or_default();
        let twin = Twin { name, place: Box::new(move || hosts.place_of(repository, host)) };
        (hosts.inventory.group_names(host).to_string(), twin)
    }))
}

/// In a variable that is a list of mappings with a `name`, or a mapping of mappings.
fn twin_instances(variable: &Value) -> impl Iterator<Item = Vec<Twin<'_>>> {
    let listed = variable.as_list().unwrap_or_default().iter().filter_map(|item| item.as_dict()?.get("name"));
    let keyed = variable
        .as_dict()
        .into_iter()
        .flatten()
        .filter(|(_, body)| body.as_dict().is_some())
        .map(|(key, _)| key);
    let names = listed.chain(keyed).filter_map(Value::as_text).filter(|name| !name.is_template());
    families(names.map(|name: &Text| ((), Twin { name, place: Box::new(|| Place::of(name.origin())) })))
}

/// Every run of whole words in a path's parts.
fn phrases(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').flat_map(|part| {
        let ends = move |from: usize| {
            part[from..].match_indices(['-', '_', '.', '@']).map(move |(at, _)| from + at).chain([part.len()])
        };
        let starts = [0].into_iter().chain(ends(0).map(|end| end + 1)).filter(|start| *start < part.len());
        starts.flat_map(move |start| ends(start).take(MAX_WORDS).map(move |end| &part[start..end]))
    })
}

pub fn check(repository: &Repository, reported: &HashSet<String>, checked: &mut Checked) {
    let tree = &repository.tree;
    let layers = repository.variables(repository.scenes.iter());
    let of_hosts = repository
        .inventories
        .iter()
        .filter(|hosts| hosts.is_chosen)
        .flat_map(|hosts| twin_hosts(repository, hosts));
    let families: Vec<_> =
        of_hosts.chain(layers.iter().flat_map(|layer| layer.values()).flat_map(twin_instances)).collect();
    let mut files: HashMap<&str, Vec<&str>> =
        families.iter().flatten().map(|twin| (twin.name, Vec::new())).collect();
    for path in tree
        .files
        .keys()
        .filter(|path| !families.is_empty() && !is_prose(path) && !is_scaffolding(tree, path))
    {
        for phrase in phrases(tree.relative(path)) {
            files.get_mut(phrase).into_iter().for_each(|named| named.push(path));
        }
    }
    let reported: HashSet<&str> = reported.iter().filter_map(|name| name.split('.').next()).collect();
    for family in &families {
        // Hosts often differ in a variable or two, so that alone is only noted.
        let is_fault = |level| report(family, &files, level, &reported);
        is_fault(Level::Warning)
            .or_else(|| is_fault(Level::Note))
            .into_iter()
            .flatten()
            .for_each(|finding| checked.add(finding));
    }
}

fn report(
    family: &[Twin],
    files: &HashMap<&str, Vec<&str>>,
    level: Level,
    reported: &HashSet<&str>,
) -> Option<Vec<Finding>> {
    // A twin called `dns` is also named by a group or a role `dns` that serves both.
    let is_plain = |twin: &Twin| without_rank(twin.name) == twin.name;
    let own = |twin: &Twin| -> Vec<&str> {
        let is_shared = |path: &str| {
            is_plain(twin)
                && [format!("roles/{}/", twin.name), "group_vars/".to_owned()]
                    .iter()
                    .any(|folder| path.contains(folder))
        };
        files[twin.name]
            .iter()
            .copied()
            .filter(|path| path.contains("/host_vars/") == (level == Level::Note) && !is_shared(path))
            .collect()
    };
    let (lack, have): (Vec<&Twin>, Vec<&Twin>) = family.iter().partition(|twin| own(twin).is_empty());
    // One in many with a file of its own is an exception, and no gap in the others.
    let model = have.first().filter(|_| !lack.is_empty() && have.len() >= lack.len())?;
    let (theirs, what) =
        (own(model), if level == Level::Note { "host_vars" } else { "file in the repository" });
    let finding = |twin: &&Twin| {
        let message =
            format!("`{}` has no {what}, but its twin `{}` has {}", twin.name, model.name, listed(&theirs));
        Finding::new(level, (twin.place)(), message).related_to(&theirs)
    };
    Some(lack.iter().filter(|twin| !reported.contains(twin.name)).map(finding).collect())
}
