//! A source whose name depends on the host or the item, and that only some of them have.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use aplomb_project::playbook::Task;
use aplomb_project::{HostId, Inventory, Loader};
use aplomb_template::{Dict, Value, dict};

use crate::known::{Known, Turn, Watch};
use crate::repository::Repository;
use crate::rules::Checked;
use crate::rules::uncovered_host::widest_pattern;
use crate::scene::Scene;
use crate::sources::Source;
use crate::{Finding, Level, Place, listed, pattern};

/// What a host gives to names, with the variables of its play.
struct Member {
    host: String,
    layers: Vec<Arc<Dict>>,
}

/// By the name that the source has: whether it is there, and for whom.
type Outcomes = BTreeMap<String, (bool, BTreeSet<String>)>;

/// Gives the hosts and instances that it reported.
pub fn check(repository: &Repository, checked: &mut Checked) -> HashSet<String> {
    let mut reported = HashSet::new();
    for sources in repository.sources.chunk_by(|one, other| one.scene == other.scene) {
        let scene = &repository.scenes[sources[0].scene];
        let members = LazyCell::new(|| members(repository, scene));
        let varying = LazyCell::new(|| varying(&members));
        for source in sources.iter().filter(|source| may_vary(repository, source)) {
            let outcomes = outcomes(repository, source, &members, &varying);
            let whose = |wanted| -> BTreeSet<&String> {
                outcomes
                    .values()
                    .filter(|(is_there, _)| *is_there == wanted)
                    .flat_map(|(_, whose)| whose)
                    .collect()
            };
            let (have, lack) = (whose(true), whose(false));
            if !have.is_empty() && !lack.is_empty() {
                let message = format!(
                    "`{}` is there for {}, but not for {}",
                    source.written,
                    listed(have),
                    listed(&lack)
                );
                let missing = outcomes
                    .iter()
                    .filter(|(_, (is_there, _))| !is_there)
                    .map(|(name, _)| pattern::shown(name));
                let finding = Finding::new(Level::Warning, Place::of(source.written.origin()), message);
                checked.add(finding.with_hint(format!("missing: {}", listed(missing))));
                reported.extend(lack.into_iter().cloned());
            }
        }
    }
    reported
}

fn may_vary(repository: &Repository, source: &Source) -> bool {
    let step = repository.step_of(source);
    let is_unknown = source.written.is_template() && source.names.iter().any(|name| name.found.is_empty());
    is_unknown && step.is_linted && !step.is_guess && matches!(source.kind, "files" | "templates")
}

fn members(repository: &Repository, scene: &Scene) -> Vec<Member> {
    let (loader, of_play) = (&repository.area_of(&scene.playbook).loader, repository.play_variables(scene));
    let mut members = Vec::new();
    for hosts in repository.inventories.iter().filter(|hosts| hosts.is_chosen) {
        let mut inventory = hosts.inventory.clone();
        let selected = inventory
            .set_playbook_dir(scene.play.context.playbook_dir(), loader)
            .and_then(|()| inventory.select(&widest_pattern(scene)));
        members.extend(
            selected
                .unwrap_or_default()
                .hosts
                .into_iter()
                .map(|host| member(&inventory, host, loader, &of_play)),
        );
    }
    if members.is_empty() {
        members.push(Member { host: String::new(), layers: of_play });
    }
    members
}

fn member(inventory: &Inventory, host: HostId, loader: &Loader, of_play: &[Arc<Dict>]) -> Member {
    let name = inventory.name(host);
    let own = dict! {
        "inventory_hostname" => name.clone(),
        "inventory_hostname_short" => name.split('.').next().unwrap_or_default(),
        "group_names" => inventory.group_names(host),
    };
    let declared = inventory.variables(host, loader).unwrap_or_default();
    let layers =
        declared.iter().map(|layer| layer.vars.clone()).chain(of_play.iter().cloned()).chain([own.into()]);
    Member { host: name.to_string(), layers: layers.collect() }
}

/// The variables that not all of the members share.
fn varying(members: &[Member]) -> Watch {
    let mut uses = HashMap::<_, (&Dict, usize)>::new();
    for layer in members.iter().flat_map(|member| &member.layers) {
        uses.entry(Arc::as_ptr(layer)).or_insert((layer, 0)).1 += 1;
    }
    let names = uses.values().filter(|(_, uses)| *uses < members.len()).flat_map(|(layer, _)| layer.keys());
    Watch { names: names.map(Value::to_string).collect(), ..Watch::default() }
}

fn outcomes(repository: &Repository, source: &Source, members: &[Member], varying: &Watch) -> Outcomes {
    let (tree, task) = (&repository.tree, &repository.step_of(source).task);
    // What the task alone shows to be missing is `missing-source`'s, unless the task allows for it.
    let reported = source.names.iter().filter(|name| name.found.is_empty() && is_strict(source, task));
    let reported: HashSet<&String> = reported.map(|name| &name.text).collect();
    let mut outcomes = Outcomes::new();
    varying.was_read.set(false);
    for member in members {
        let turns = Known::declared(&task.context, &member.layers).watched_by(varying).turns(task);
        for turn in turns.iter().filter(|turn| !turn.may_be_skipped) {
            let rendered = turn.known.pattern(&source.written);
            let name = source.name_in(&rendered);
            if pattern::is_exact(&rendered) && !reported.contains(&name) {
                let whose = label(turn, &name).unwrap_or_else(|| member.host.clone());
                let is_there = || (source.leads_anywhere(tree, &task.context, &name), BTreeSet::new());
                outcomes.entry(name.clone()).or_insert_with(is_there).1.insert(whose);
            }
        }
        if !varying.was_read.get() {
            break;
        }
    }
    outcomes.retain(|name, _| source.is_own(tree, &task.context, name));
    outcomes
}

fn is_strict(source: &Source, task: &Task) -> bool {
    !source.is_optional && !crate::sources::expects_absence(task)
}

/// The part of the item that the name holds.
fn label(turn: &Turn, name: &str) -> Option<String> {
    let item = turn.item.as_ref()?;
    let named = ["name", "key"].iter().find_map(|key| item.as_dict()?.get(*key));
    let is_held = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty() && name.contains(text));
    named.or_else(|| item.find(&mut |value| is_held(value))).map(Value::to_string)
}
