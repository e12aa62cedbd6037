//! The variables that the inventory gives a host, in Ansible's order of precedence.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use aplomb_pytext::lock;
use aplomb_template::{Dict, Result, Text, Value, dict};

use super::{GroupId, HostId, Inventory, plugins};
use crate::loader::candidates;
use crate::{Loader, combine, files};

/// Variables from one place. A later layer overrides an earlier one.
#[derive(Clone, Debug)]
pub struct Layer {
    pub source: &'static str,
    pub vars: Arc<Dict>,
}

fn inline(source: &'static str, vars: &Arc<Dict>) -> Layer {
    Layer { source, vars: vars.clone() }
}

/// `group_vars` and `host_vars` in one folder.
pub(super) struct VarsFolders {
    pub folder: PathBuf,
    groups: VarsFolder,
    hosts: VarsFolder,
}

struct VarsFolder {
    path: PathBuf,
    entries: HashSet<String>,
    loaded: Mutex<HashMap<String, Arc<Dict>>>,
    sealed: Mutex<HashMap<String, Arc<Dict>>>,
    /// With what vars plugins add.
    extended: Mutex<HashMap<String, Arc<Dict>>>,
}

impl VarsFolders {
    pub fn list(folder: &Path) -> Result<VarsFolders> {
        let list = |name: &str| {
            let path = folder.join(name);
            let entries = if path.is_dir() { files::visible_names(&path)? } else { Vec::new() };
            Result::Ok(VarsFolder {
                path,
                entries: entries.into_iter().collect(),
                loaded: Mutex::default(),
                sealed: Mutex::default(),
                extended: Mutex::default(),
            })
        };
        Ok(VarsFolders { folder: folder.to_owned(), groups: list("group_vars")?, hosts: list("host_vars")? })
    }
}

impl VarsFolder {
    /// As in Ansible, what SOPS files give any of the names outranks what other files give.
    fn layers(&self, names: &[&str], source: &'static str, loader: &Loader) -> Result<Vec<Layer>> {
        let plain = names.iter().map(|name| self.variables(name, loader));
        let sealed = names.iter().map(|name| self.of_sops_files(name, loader));
        plain
            .chain(sealed)
            .filter_map(Result::transpose)
            .map(|vars| Ok(Layer { source, vars: vars? }))
            .collect()
    }

    fn of_sops_files(&self, name: &str, loader: &Loader) -> Result<Option<Arc<Dict>>> {
        if self.entries.is_empty() {
            return Ok(None);
        }
        let vars = match lock(&self.sealed).entry(name.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let files =
                    loader.sops_variable_files(&self.path, name, |entry| self.entries.contains(entry))?;
                place.insert(loader.sops_variables(&files)?).clone()
            }
        };
        Ok(Some(vars).filter(|vars| !vars.is_empty()))
    }

    fn variables(&self, name: &str, loader: &Loader) -> Result<Option<Arc<Dict>>> {
        if !loader.has_vars_plugins() {
            return self.of_files(name, loader);
        }
        if let Some(vars) = lock(&self.extended).get(name) {
            return Ok(Some(vars.clone()));
        }
        let mut vars = self.of_files(name, loader)?.unwrap_or_default();
        let (folder, is_host) = (self.path.parent().unwrap_or(&self.path), self.path.ends_with("host_vars"));
        combine(&mut vars, &plugins::variables(loader, folder, name, is_host)?, loader.merge_hashes);
        lock(&self.extended).insert(name.to_owned(), vars.clone());
        Ok(Some(vars))
    }

    fn of_files(&self, name: &str, loader: &Loader) -> Result<Option<Arc<Dict>>> {
        if self.entries.is_empty() {
            return Ok(None);
        }
        if let Some(vars) = lock(&self.loaded).get(name) {
            return Ok(Some(vars.clone()));
        }
        let Some(entry) = candidates(name).into_iter().find(|entry| self.entries.contains(entry)) else {
            return Ok(None);
        };
        let mut files = loader.variable_files(&self.path.join(entry))?;
        files.retain(|file| !loader.is_sops_variables(file));
        let vars = loader.variables_of(&files)?;
        lock(&self.loaded).insert(name.to_owned(), vars.clone());
        Ok(Some(vars))
    }
}

impl Inventory {
    /// Makes the `group_vars` and `host_vars` beside a playbook count, in place of the last playbook's.
    pub fn set_playbook_dir(&mut self, folder: &Path, _loader: &Loader) -> Result<()> {
        if self.beside_playbook.as_ref().is_none_or(|current| current.folder != folder) {
            self.beside_playbook = Some(Arc::new(VarsFolders::list(folder)?));
            self.hosts.values_mut().for_each(|host| drop(host.layers.take()));
        }
        Ok(())
    }

    /// The host's layers that hold anything, lowest precedence first.
    pub fn variables(&self, host: HostId, loader: &Loader) -> Result<Arc<[Layer]>> {
        let cached = &self.hosts[host.0].layers;
        if let Some(layers) = cached.get() {
            return Ok(layers.clone());
        }
        let layers = self.layers(host, loader)?;
        Ok(cached.get_or_init(|| layers.into_iter().filter(|layer| !layer.vars.is_empty()).collect()).clone())
    }

    fn layers(&self, id: HostId, loader: &Loader) -> Result<Vec<Layer>> {
        let mut groups = self.ancestors(id);
        groups.sort_unstable_by_key(|&group| {
            (self.groups[group.0].depth, self.groups[group.0].priority, self.group_name(group).as_str())
        });
        let mut layers: Vec<Layer> = [GroupId::ALL]
            .iter()
            .chain(&groups)
            .map(|group| inline("inventory group", &self.groups[group.0].vars))
            .collect();
        for groups in [&[GroupId::ALL], &groups[..]] {
            let names: Vec<&str> = groups.iter().map(|group| self.group_name(*group).as_str()).collect();
            for (folders, source) in self.folders("inventory group_vars", "playbook group_vars") {
                layers.extend(folders.groups.layers(&names, source, loader)?);
            }
        }
        layers.extend(self.host_variables(id, loader)?);
        Ok(layers)
    }

    /// The layers that a host has apart from its groups.
    pub fn host_variables(&self, id: HostId, loader: &Loader) -> Result<Vec<Layer>> {
        let host = &self.hosts[id.0];
        let mut layers = vec![inline("inventory source", &host.source), inline("inventory host", &host.vars)];
        for (folders, source) in self.folders("inventory host_vars", "playbook host_vars") {
            layers.extend(folders.hosts.layers(&[self.name(id)], source, loader)?);
        }
        Ok(layers)
    }

    /// The layers that a group has apart from its parents, with its priority if that is not the default.
    pub fn group_variables(&self, id: GroupId, loader: &Loader) -> Result<Vec<Layer>> {
        let group = &self.groups[id.0];
        let mut layers = vec![inline("inventory group", &group.vars)];
        if group.priority != 1 && id != GroupId::ALL {
            layers.push(inline(
                "inventory group",
                &dict! { "ansible_group_priority" => group.priority }.into(),
            ));
        }
        for (folders, source) in self.folders("inventory group_vars", "playbook group_vars") {
            layers.extend(folders.groups.layers(&[self.group_name(id)], source, loader)?);
        }
        Ok(layers)
    }

    /// The folders with their labels. The playbook's is left out where it would repeat the one before it.
    fn folders(
        &self,
        of_source: &'static str,
        of_playbook: &'static str,
    ) -> impl Iterator<Item = (&VarsFolders, &'static str)> {
        let last = self.beside_sources.last().map(|folders| &folders.folder);
        let playbook = self.beside_playbook.iter().filter(move |folders| Some(&folders.folder) != last);
        let sources = self.beside_sources.iter().map(move |folders| (&**folders, of_source));
        sources.chain(playbook.map(move |folders| (&**folders, of_playbook)))
    }

    /// The `group_names` variable.
    pub fn group_names(&self, host: HostId) -> Value {
        let build = || {
            let mut names: Vec<&Text> =
                self.ancestors(host).into_iter().map(|group| self.group_name(group)).collect();
            names.sort_unstable_by_key(|name| name.as_str());
            names.into_iter().cloned().collect()
        };
        self.hosts[host.0].group_names.get_or_init(build).clone()
    }

    /// The `groups` variable.
    pub fn groups(&self) -> Value {
        let entry = |group: GroupId| {
            let names = self.members(group).into_iter().map(|host| self.name(host).clone());
            (self.group_name(group).clone().into(), names.collect())
        };
        self.groups_variable.get_or_init(|| self.group_ids().map(entry).collect::<Dict>().into()).clone()
    }
}
