//! The repository, read as a run would read it, but past every fault.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_fleet::git::Past;
use aplomb_project::playbook::{Fault, Lost, Play, Task};
use aplomb_project::{DriftRules, Environment, HostId, Inventory, Loader, Settings};
use aplomb_pytext::path::{basename, dirname};
use aplomb_template::{Dict, Error, Origin, Result, Value};

use crate::known::Known;
use crate::layout::Layout;
use crate::scene::{Scene, Standing, Step, Studio};
use crate::sources::{self, Source};
use crate::tree::{Tree, folders_of, text_of};
use crate::{Place, Request, real};

/// The part of the repository under one `ansible.cfg`.
pub struct Area {
    pub settings: Settings,
    pub loader: Loader,
    environment: Environment,
}

pub struct Hosts {
    pub sources: Vec<String>,
    pub inventory: Inventory,
    /// No source is dynamic, sealed, absent or broken.
    pub is_whole: bool,
    /// A run would use it, or nothing says which one a run would use.
    pub is_chosen: bool,
}

pub struct Repository {
    pub tree: Tree,
    pub layout: Layout,
    /// By folder. The root has one.
    pub areas: BTreeMap<String, Area>,
    pub inventories: Vec<Hosts>,
    pub scenes: Vec<Scene>,
    pub sources: Vec<Source>,
    /// The files that were read as playbooks or as tasks.
    pub read: HashSet<String>,
    /// Of `group_vars` and `host_vars`.
    inventory_variables: Vec<Arc<Dict>>,
    pub faults: Vec<Fault>,
    pub warnings: Vec<Error>,
    pub drift: DriftRules,
    /// `aplomb.yml` says which playbooks are the project's.
    pub has_listed_playbooks: bool,
    pub past: Option<Past>,
}

pub fn start_of(file: impl AsRef<Path>) -> Origin {
    Origin { file: file.as_ref().into(), line: 1, column: 1 }
}

impl Repository {
    pub fn read(request: &Request, root: &Path) -> Result<Repository> {
        let tree = Tree::read(root);
        let mut repository = Repository {
            layout: Layout::of(&tree, &Loader::default().inert()),
            tree,
            areas: BTreeMap::new(),
            inventories: Vec::new(),
            scenes: Vec::new(),
            sources: Vec::new(),
            read: HashSet::new(),
            inventory_variables: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
            drift: request.file.as_ref().map(|file| file.drift.clone()).unwrap_or_default(),
            has_listed_playbooks: request.playbooks.is_empty()
                && request.file.as_ref().is_some_and(|file| !file.playbooks.is_empty()),
            past: None,
        };
        let chosen = chosen_playbooks(request)?;
        if chosen.is_empty() && repository.layout.playbooks.is_empty() && repository.layout.roles.is_empty() {
            return Err(Error::invalid(format!("there is no playbook and no role under {}", root.display()))
                .with_hint("run it in an Ansible repository, or name a playbook"));
        }
        repository.read_areas(&request.environment, &chosen);
        repository.read_inventories(request)?;
        repository.read_plays(&chosen);
        repository.sources = sources::all(&repository);
        repository.read_variables();
        let warnings = repository.areas.values().flat_map(|area| area.loader.take_warnings());
        repository.warnings.extend(warnings);
        Ok(repository)
    }

    fn fault(&mut self, error: Error, file: impl AsRef<Path>) {
        self.faults.push(Fault { error: error.at(&start_of(file)), lost: Lost::Part });
    }

    fn read_areas(&mut self, environment: &Environment, chosen: &[String]) {
        let is_configured = |folder: &&str| self.tree.files.contains_key(&format!("{folder}/ansible.cfg"));
        let playbooks = self.layout.playbooks.keys().chain(chosen);
        let configured = playbooks.filter_map(|playbook| folders_of(playbook).find(is_configured));
        let folders: BTreeSet<String> = configured.chain([&*self.tree.root]).map(String::from).collect();
        for folder in folders {
            let mut environment = Environment { cwd: PathBuf::from(&folder), ..environment.clone() };
            environment.vars.insert("PWD".to_owned(), folder.clone());
            let config = format!("{folder}/ansible.cfg");
            let loaded = Settings::load_despite(&environment, |error| {
                self.fault(error, &config);
                Ok(())
            });
            let (mut settings, _) = loaded.map_err(|error| self.fault(error, &config)).unwrap_or_default();
            if !Path::new(&config).exists() {
                // A wrapper or a variable then says where the roles are.
                let homes: BTreeSet<&str> = self.layout.roles.iter().map(|role| dirname(role)).collect();
                settings
                    .collections_path
                    .extend(homes.iter().map(|home| Path::new(home).with_file_name("collections")));
                settings.roles_path.extend(homes.into_iter().map(PathBuf::from));
            }
            let loader =
                Loader::default().with_settings(&settings).with_bridge(&settings, &environment).inert();
            self.areas.insert(folder, Area { settings, loader, environment });
        }
    }

    pub fn area_of(&self, path: &str) -> &Area {
        folders_of(path).find_map(|folder| self.areas.get(folder)).unwrap_or_else(|| self.top())
    }

    pub fn top(&self) -> &Area {
        &self.areas[&self.tree.root]
    }

    fn read_inventories(&mut self, request: &Request) -> Result<()> {
        let absolute = |environment: &Environment, source: &String| match source.contains(',') {
            true => source.clone(),
            false => text_of(&environment.absolute(source)),
        };
        let named = request.inventory.iter().map(|source| absolute(&request.environment, source)).collect();
        let named = [named, request.file.as_ref().map(|file| file.inventory.clone()).unwrap_or_default()];
        let mut chosen: Vec<Vec<String>> =
            named.into_iter().filter(|sources| !sources.is_empty()).take(1).collect();
        for source in chosen.iter().flatten().filter(|source| !source.contains(',')) {
            if !self.tree.is_ignored(source) {
                crate::named("inventory", Path::new(source))?;
            }
        }
        if chosen.is_empty() {
            let configured = |area: &Area| -> Vec<String> {
                let sources =
                    area.settings.inventory.iter().map(|source| absolute(&area.environment, source));
                sources.filter(|source| self.tree.holds(source)).collect()
            };
            let configured: Vec<_> =
                self.areas.iter().map(|(at, area)| (at.clone(), configured(area))).collect();
            for (folder, sources) in configured.into_iter().filter(|(_, sources)| !sources.is_empty()) {
                sources.iter().for_each(|source| self.note_if_gone(source, &folder));
                chosen.push(sources);
            }
        }
        let is_new =
            |file: &&String| !chosen.iter().flatten().any(|source| Path::new(file).starts_with(source));
        let found =
            self.layout.inventories.values().map(|files| files.iter().filter(is_new).cloned().collect());
        let found: Vec<Vec<String>> = found.filter(|files: &Vec<_>| !files.is_empty()).collect();
        let is_open = chosen.is_empty();
        chosen.into_iter().for_each(|sources| self.read_inventory(sources, true));
        let mut stacks = request.file.iter().flat_map(|file| &file.stacks.instances);
        if request.inventory.is_empty() && stacks.any(|stack| stack.inventory.is_some()) {
            self.inventories.iter_mut().for_each(|hosts| hosts.is_whole = false);
        }
        found.into_iter().for_each(|sources| self.read_inventory(sources, is_open));
        Ok(())
    }

    /// `source` is an inventory that the `ansible.cfg` in `folder` names.
    fn note_if_gone(&mut self, source: &str, folder: &str) {
        let config = format!("{folder}/ansible.cfg");
        let is_gone = !source.contains(',') && !Path::new(source).exists() && !self.tree.is_ignored(source);
        if is_gone && self.tree.files.contains_key(&config) {
            let error = Error::invalid(format!("the inventory {} is not there", self.tree.relative(source)))
                .with_hint("if each checkout makes its own, list it in .gitignore");
            self.fault(error, config);
        }
    }

    fn read_inventory(&mut self, sources: Vec<String>, is_chosen: bool) {
        let Area { settings, loader, environment } = self.area_of(&sources[0]);
        let is_there = |source: &&String| source.contains(',') || Path::new(source).exists();
        let present: Vec<String> = sources.iter().filter(is_there).cloned().collect();
        let loaded = Inventory::load(&present, loader, environment, settings);
        let is_whole = loader.take_passed_over().is_empty() && loaded.is_ok() && present == sources;
        let empty = Inventory::load(&[], loader, environment, settings);
        if let Ok(inventory) = loaded.map_err(|error| self.fault(error, &sources[0])).or(empty) {
            self.inventories.push(Hosts { sources, inventory, is_whole, is_chosen });
        }
    }

    fn read_plays(&mut self, chosen: &[String]) {
        let mut studio = Studio::new(self);
        chosen.iter().for_each(|playbook| studio.add_playbook(playbook, Standing::Chosen));
        let standing = if chosen.is_empty() { Standing::Chosen } else { Standing::Other };
        let imported: HashSet<&String> = self.layout.playbooks.values().flatten().collect();
        let mut playbooks: Vec<&String> = self.layout.playbooks.keys().collect();
        playbooks.sort_by_key(|playbook| imported.contains(playbook));
        playbooks.into_iter().for_each(|playbook| studio.add_playbook(playbook, standing));
        self.layout.roles.iter().for_each(|role| studio.add_rest_of_role(role, standing));
        let Studio { scenes, read, faults, .. } = studio;
        (self.scenes, self.read) = (scenes, read);
        self.faults.extend(faults);
    }

    fn read_variables(&mut self) {
        let loader = &self.top().loader;
        let entries = self.variable_entries().into_iter().filter(VariableEntry::is_read);
        let of_hosts: Vec<_> =
            entries.flat_map(|entry| loader.variable_files(&entry.path).unwrap_or_default()).collect();
        let included =
            self.sources.iter().filter(|source| source.kind == "vars" && self.step_of(source).is_linted);
        let included = included.flat_map(|source| &source.names).filter_map(|name| name.found.first());
        let plays =
            self.scenes.iter().filter(|scene| scene.standing == Standing::Chosen).map(|scene| &scene.play);
        let of_plays =
            plays.flat_map(|play| play.vars_files.iter().filter_map(|names| vars_file(play, names)));
        let files =
            included.map(PathBuf::from).filter(|path| path.is_file()).chain(of_plays).chain(of_hosts.clone());
        let faults: Vec<_> = files.filter_map(|file| Some((loader.variables(&file).err()?, file))).collect();
        self.inventory_variables = of_hosts.iter().filter_map(|file| loader.variables(file).ok()).collect();
        faults.into_iter().for_each(|(error, file)| self.fault(error, file));
    }

    /// What every `group_vars` and `host_vars` holds.
    pub fn variable_entries(&self) -> Vec<VariableEntry> {
        let beside =
            self.inventories.iter().flat_map(Hosts::folders).filter(|folder| self.tree.holds(folder));
        let homes = beside.chain(self.layout.variable_homes.iter().map(String::as_str));
        let folders =
            homes.flat_map(|home| ["group_vars", "host_vars"].map(|kind| Path::new(home).join(kind)));
        let folders: BTreeSet<String> = folders.filter_map(|folder| self.tree.real(&folder)).collect();
        let listed =
            folders.iter().filter_map(|folder| Path::new(folder).read_dir().ok()).flatten().flatten();
        let paths: BTreeSet<PathBuf> = listed.map(|entry| entry.path()).collect();
        paths.into_iter().filter_map(VariableEntry::at).collect()
    }

    /// The variables of the inventories' folders, and those of these plays and their roles.
    pub fn variables<'r>(&self, scenes: impl Iterator<Item = &'r Scene>) -> Vec<Arc<Dict>> {
        let mut layers = self.inventory_variables.clone();
        let mut seen = HashSet::new();
        for scene in scenes {
            let roles = scene.steps.iter().filter_map(|step| step.task.context.role.as_ref());
            let roles = roles.filter(|role| seen.insert(&role.path));
            layers.extend(
                roles.flat_map(|role| role.exported.defaults.iter().chain(&role.exported.vars)).cloned(),
            );
            layers.extend(self.play_variables(scene));
        }
        let mut written = HashSet::new();
        layers.retain(|layer| written.insert(layer.keys().find_map(|key| key.as_text()?.origin()).cloned()));
        layers
    }

    /// With those of its `vars_files` whose names are known.
    pub fn play_variables(&self, scene: &Scene) -> Vec<Arc<Dict>> {
        let (play, loader) = (&scene.play, &self.area_of(&scene.playbook).loader);
        let files = play.vars_files.iter().filter_map(|names| vars_file(play, names));
        play.vars.iter().cloned().chain(files.filter_map(|file| loader.variables(&file).ok())).collect()
    }

    /// A file that is reached through a link is named where it is.
    pub fn place(&self, origin: Option<&Origin>) -> Place {
        self.unlinked(Place::of(origin))
    }

    pub fn unlinked(&self, place: Place) -> Place {
        match place.file.to_str().is_some_and(|file| self.tree.files.contains_key(file)) {
            true => place,
            false => Place { file: place.file.canonicalize().unwrap_or(place.file), ..place },
        }
    }

    pub fn step_of(&self, source: &Source) -> &Step {
        &self.scenes[source.scene].steps[source.step]
    }

    /// Every task that was read, once for each play that has it.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.scenes.iter().flat_map(|scene| &scene.steps).map(|step| &*step.task)
    }

    /// Whether some role is not there, or has lost a part to a fault.
    pub fn has_unread_roles(&self) -> bool {
        self.faults.iter().any(|fault| matches!(fault.lost, Lost::Role(_))) || !self.faulty_roles().is_empty()
    }

    pub fn has_unread_plays(&self) -> bool {
        self.faults.iter().any(|fault| fault.lost == Lost::Play)
    }

    /// Those that have lost a part to a fault.
    pub fn faulty_roles(&self) -> HashSet<&str> {
        let faults = self.faults.iter().filter(|fault| fault.lost == Lost::Part);
        faults.filter_map(|fault| self.layout.role_of(fault.error.origin()?.file.to_str()?)).collect()
    }
}

impl Hosts {
    /// Where a host is first listed, as far as that is known.
    pub fn place_of(&self, repository: &Repository, host: HostId) -> Place {
        let first = || {
            Place::of_file(
                self.sources.iter().find(|source| source.starts_with('/')).unwrap_or(&repository.tree.root),
            )
        };
        self.inventory.name(host).origin().map_or_else(first, |origin| Place::of(Some(origin)))
    }

    /// Where its `group_vars` and `host_vars` are.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let paths = self.sources.iter().filter(|source| source.starts_with('/'));
        paths.map(|source| if Path::new(source).is_dir() { source } else { dirname(source) })
    }
}

/// A file or a folder directly in `group_vars` or `host_vars`.
pub struct VariableEntry {
    pub path: PathBuf,
    /// The group or host that it is for.
    pub name: String,
    pub is_for_host: bool,
}

impl VariableEntry {
    fn at(path: PathBuf) -> Option<VariableEntry> {
        let text = path.to_str()?;
        let file = basename(text);
        let stem = aplomb_project::DATA_EXTENSIONS.iter().find_map(|ending| file.strip_suffix(ending));
        let name = stem.map_or(file, |stem| stem.trim_end_matches(".sops")).to_owned();
        let (is_for_host, is_aside) =
            (dirname(text).ends_with("host_vars"), file.starts_with('.') || crate::tree::is_prose(text));
        (!is_aside).then_some(VariableEntry { path, name, is_for_host })
    }

    /// A group's name seldom has a dot, so `all.txt` is some other file.
    fn is_read(&self) -> bool {
        !self.name.contains('.') || self.is_for_host || !self.path.ends_with(&self.name)
    }
}

/// The file that an entry of `vars_files` gives, if its name is known.
pub fn vars_file(play: &Play, names: &[Value]) -> Option<PathBuf> {
    let names = names.iter().filter_map(Value::as_text).map(|name| Known::of(&play.context).pattern(name));
    names.flat_map(|name| Play::vars_file_candidates(&play.context, &name)).find(|path| path.is_file())
}

fn chosen_playbooks(request: &Request) -> Result<Vec<String>> {
    let paths = match &request.file {
        Some(file) if request.playbooks.is_empty() => file.playbooks.clone(),
        _ => request.playbooks.iter().map(|name| request.environment.absolute(name)).collect(),
    };
    let found = |path: &PathBuf| match path.parent().zip(path.file_name()).filter(|_| path.is_file()) {
        Some((folder, name)) => Ok(text_of(&real(folder)?.join(name))),
        None => Err(Error::invalid(format!("the playbook {} could not be found", path.display()))),
    };
    paths.iter().map(found).collect()
}
