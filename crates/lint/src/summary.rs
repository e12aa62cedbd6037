//! What was read, what runs natively, and what `drift` can compare.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use aplomb_engine::ledger::names_task;
use aplomb_engine::support::{Runner, is_native_lookup, lacks_state, runner};
use aplomb_project::playbook::{LoopSource, Task};
use aplomb_project::{DriftRules, Subject};
use aplomb_template::{Dict, Error, Text, filters};

use crate::Place;
use crate::jinja::{self, Use};
use crate::repository::Repository;
use crate::scene::{Scene, Standing};
use crate::sources::templates_of;

/// A task that is written once counts once, however many plays run it.
#[derive(Default)]
pub struct Summary {
    pub playbooks: usize,
    pub roles: usize,
    pub inventories: usize,
    pub hosts: usize,
    /// Files that were passed over unopened.
    pub sealed: usize,
    pub tasks: usize,
    pub native: usize,
    /// The tasks whose module's name is a template.
    pub undecided: usize,
    /// By what they need, such as `module ufw`. Variables can need a plugin too.
    pub needs: BTreeMap<String, Need>,
    /// `None` if nothing needs it.
    pub bridge: Option<Result<(), Error>>,
    pub not_compared: Vec<Uncompared>,
    /// The tasks that would be among those, but for `drift.probes`.
    pub probes: usize,
    /// And but for `drift.accept`.
    pub accepted: usize,
}

#[derive(Default)]
pub struct Need {
    pub places: BTreeSet<Place>,
    /// The installed ansible-core does not have it.
    pub is_missing: bool,
}

pub struct Uncompared {
    pub place: Place,
    pub name: Option<Text>,
    pub module: String,
}

fn plugin_for(used: Use) -> Option<String> {
    match used {
        Use::Filter(name) if filters::find(name).is_none() => Some(format!("filter {name}")),
        Use::Lookup { plugin, .. } if !is_native_lookup(plugin) => Some(format!("lookup {plugin}")),
        _ => None,
    }
}

fn plugins_in(text: &str) -> impl Iterator<Item = String> {
    jinja::uses(text).into_iter().filter_map(plugin_for)
}

fn plugins_of(task: &Task) -> Vec<String> {
    let conditions = [&task.context.when, &task.changed_when, &task.failed_when, &task.until];
    let conditions = conditions.into_iter().flatten().filter_map(|condition| condition.as_str());
    let looped = task.looping.iter().filter_map(|looping| match &looping.source {
        LoopSource::Lookup(plugin, _) => {
            Some(Use::Lookup { plugin, term: String::new(), is_optional: false })
        }
        LoopSource::List(_) => None,
    });
    let bare = conditions.flat_map(jinja::uses_of_expression).chain(looped).filter_map(plugin_for);
    bare.chain(templates_of(task).into_iter().flat_map(|text| plugins_in(text))).collect()
}

impl Summary {
    pub(crate) fn of(repository: &Repository) -> Summary {
        let scenes = || repository.scenes.iter().filter(|scene| scene.standing == Standing::Chosen);
        let inventories = || repository.inventories.iter().filter(|hosts| hosts.is_chosen);
        let hosts =
            inventories().flat_map(|hosts| hosts.inventory.hosts().map(|host| hosts.inventory.name(host)));
        let playbooks = scenes()
            .filter(|scene| !scene.is_made_up)
            .flat_map(|scene| [Path::new(&scene.playbook), &scene.play.context.files[0]]);
        let roles = scenes()
            .flat_map(|scene| &scene.steps)
            .filter_map(|step| Some(&step.task.context.role.as_ref()?.path));
        let roles: HashSet<_> = roles.collect();
        let mut summary = Summary {
            playbooks: playbooks.collect::<HashSet<_>>().len(),
            roles: roles.into_iter().map(|role| repository.tree.real(role)).collect::<HashSet<_>>().len(),
            inventories: inventories().count(),
            hosts: hosts.collect::<HashSet<_>>().len(),
            sealed: repository.tree.files.values().filter(|file| file.is_sealed).count(),
            ..Summary::default()
        };
        summary.add_tasks(repository, scenes());
        summary.add_variables(repository, scenes());
        summary.bridge = (!summary.needs.is_empty()).then(|| repository.top().loader.bridge().start());
        summary
    }

    /// How many tasks need Python.
    pub fn bridged(&self) -> usize {
        self.tasks - self.native - self.undecided
    }

    fn add_tasks<'r>(&mut self, repository: &Repository, scenes: impl Iterator<Item = &'r Scene>) {
        let mut templates: HashMap<Place, Vec<&str>> = HashMap::new();
        for source in repository.sources.iter().filter(|source| source.kind == "templates") {
            let files = source.names.iter().filter_map(|name| repository.tree.files.get(name.found.first()?));
            let place = repository.place(repository.step_of(source).task.origin.as_ref());
            templates.entry(place).or_default().extend(files.map(|file| file.text.as_str()));
        }
        let (mut written, mut seen) = (HashSet::new(), HashSet::new());
        for (scene, step) in scenes.flat_map(|scene| scene.steps.iter().map(move |step| (scene, step))) {
            let (task, origin) = (&step.task, step.task.origin.as_ref());
            let Some(place) = written.insert(origin).then(|| repository.place(origin)) else { continue };
            if !seen.insert((place.clone(), origin.map(|origin| origin.column))) {
                continue;
            }
            self.tasks += 1;
            if task.action.name.is_template() {
                self.undecided += 1;
                continue;
            }
            let in_files = templates.get(&place).into_iter().flatten().flat_map(|text| plugins_in(text));
            let plugins: Vec<String> = in_files.chain(plugins_of(task)).collect();
            match runner(&repository.area_of(&scene.playbook).loader, task) {
                Runner::Native | Runner::Refused(_) => {
                    self.native += usize::from(plugins.is_empty());
                    if !step.is_handler {
                        self.compare(task, &place, &repository.drift);
                    }
                }
                other => {
                    let need = self.need(format!("module {}", task.action.module()), &place);
                    need.is_missing = matches!(other, Runner::Missing(_));
                }
            }
            for plugin in plugins {
                self.need(plugin, &place);
            }
        }
    }

    fn need(&mut self, plugin: String, place: &Place) -> &mut Need {
        let need = self.needs.entry(plugin).or_default();
        need.places.insert(place.clone());
        need
    }

    fn compare(&mut self, task: &Task, place: &Place, rules: &DriftRules) {
        if !lacks_state(task, false) {
            return;
        }
        let role = task.context.role.as_ref().map(|role| role.name.as_str());
        let name = task.name.as_ref().unwrap_or(&task.action.name);
        let is_meant = |entry: &Text| names_task(entry, role, [name, name]);
        let mut accepted = rules.accept.iter().map(|entry| &entry.subject);
        if !lacks_state(task, task.name.is_some() && rules.probes.iter().any(is_meant)) {
            self.probes += 1;
        } else if accepted.any(|subject| matches!(subject, Subject::Task(entry) if is_meant(entry))) {
            self.accepted += 1;
        } else {
            let module = task.action.module().to_owned();
            self.not_compared.push(Uncompared { place: place.clone(), name: task.name.clone(), module });
        }
    }

    fn add_variables<'r>(&mut self, repository: &Repository, scenes: impl Iterator<Item = &'r Scene>) {
        let mut texts = Vec::new();
        let layers = repository.variables(scenes);
        layers.iter().flat_map(|layer| Dict::values(layer)).for_each(|value| jinja::texts(value, &mut texts));
        for text in texts.into_iter().filter(|text| text.is_template()) {
            for plugin in plugins_in(text) {
                self.need(plugin, &repository.place(text.origin()));
            }
        }
    }
}
