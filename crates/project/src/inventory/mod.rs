//! Hosts, their groups and their variables.

mod address;
mod constructed;
mod edit;
mod ini;
mod literal;
mod options;
mod pattern;
mod plugins;
pub mod proxmox;
mod script;
mod source;
#[cfg(test)]
mod tests;
mod variables;
mod yaml;

use std::sync::{Arc, OnceLock};

use aplomb_template::{Dict, Result, Text, Value};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

pub use self::address::split_port;
pub use self::pattern::Selection;
pub use self::variables::Layer;
use self::variables::VarsFolders;
use crate::settings::Severity;
use crate::{Environment, Loader, Settings};

const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Ids are dense, and follow the order in which hosts first appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(usize);

impl GroupId {
    pub const ALL: GroupId = GroupId(0);
    pub const UNGROUPED: GroupId = GroupId(1);
}

#[derive(Clone, Default)]
struct Host {
    /// A refresh did not find it again. It only holds its id.
    retired: bool,
    /// The groups that list it.
    groups: Vec<GroupId>,
    /// `inventory_file` and `inventory_dir`, shared by the hosts of one source.
    source: Arc<Dict>,
    vars: Arc<Dict>,
    layers: OnceLock<Arc<[Layer]>>,
    group_names: OnceLock<Value>,
}

#[derive(Clone, Default)]
struct Group {
    hosts: IndexSet<HostId, RandomState>,
    children: IndexSet<GroupId, RandomState>,
    parents: Vec<GroupId>,
    /// The length of the longest path from `all`.
    depth: usize,
    priority: i128,
    vars: Arc<Dict>,
}

#[derive(Clone)]
pub struct Inventory {
    hosts: IndexMap<Text, Host, RandomState>,
    groups: IndexMap<Text, Group, RandomState>,
    /// How many names the entries of all sources have given.
    expanded: usize,
    localhost: HostId,
    localhost_is_implicit: bool,
    /// `group_vars` and `host_vars` beside each source.
    beside_sources: Vec<Arc<VarsFolders>>,
    beside_playbook: Option<Arc<VarsFolders>>,
    groups_variable: OnceLock<Value>,
    merge_hashes: bool,
    force_valid_group_names: bool,
    host_pattern_mismatch: Severity,
    /// What tasks added, which outlasts a refresh.
    additions: Vec<edit::Addition>,
}

impl Inventory {
    /// Reads files, folders, scripts and lists such as `a,b,`. Any fault in any of them is an error.
    pub fn load(
        sources: &[String],
        loader: &Loader,
        environment: &Environment,
        settings: &Settings,
    ) -> Result<Inventory> {
        Inventory::read(sources, &source::Reader { loader, environment, settings }, IndexMap::default())
    }

    /// Reads the sources of `settings` again. Every host keeps its id.
    pub fn refresh(&mut self, loader: &Loader, environment: &Environment, settings: &Settings) -> Result<()> {
        let retired = self.hosts.keys().map(|name| (name.clone(), Host { retired: true, ..Host::default() }));
        let reader = source::Reader { loader, environment, settings };
        let mut fresh = Inventory::read(&settings.inventory, &reader, retired.collect())?;
        if let Some(folders) = &self.beside_playbook {
            fresh.set_playbook_dir(&folders.folder, loader)?;
        }
        self.additions.iter().try_for_each(|addition| fresh.repeat(addition))?;
        *self = fresh;
        Ok(())
    }

    fn read(
        sources: &[String],
        reader: &source::Reader,
        hosts: IndexMap<Text, Host, RandomState>,
    ) -> Result<Inventory> {
        let settings = reader.settings;
        let mut inventory = Inventory {
            hosts,
            additions: Vec::new(),
            expanded: 0,
            groups: IndexMap::default(),
            localhost: HostId(0),
            localhost_is_implicit: false,
            beside_sources: Vec::new(),
            beside_playbook: None,
            groups_variable: OnceLock::new(),
            merge_hashes: settings.merge_hashes,
            force_valid_group_names: settings.force_valid_group_names,
            host_pattern_mismatch: settings.host_pattern_mismatch,
        };
        inventory.groups.insert("all".into(), Group::default());
        inventory.ensure_group(&"ungrouped".into())?;
        inventory.add_child(GroupId::ALL, GroupId::UNGROUPED)?;
        sources.iter().try_for_each(|source| reader.read(source, &mut inventory))?;
        inventory.finish()?;
        Ok(inventory)
    }

    /// The number of ids, which includes the implicit localhost.
    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    /// Whether there is no host but the implicit localhost.
    pub fn is_empty(&self) -> bool {
        self.hosts().next().is_none()
    }

    /// Every host but the implicit localhost, in order of appearance.
    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        (0..self.hosts.len()).map(HostId).filter(|&host| !self.is_implicit(host) && !self.is_retired(host))
    }

    pub fn name(&self, host: HostId) -> &Text {
        self.hosts.get_index(host.0).expect("hosts are never removed").0
    }

    pub fn find(&self, name: &str) -> Option<HostId> {
        self.listed(name).or_else(|| LOCAL_NAMES.contains(&name).then_some(self.localhost))
    }

    fn listed(&self, name: &str) -> Option<HostId> {
        self.hosts.get_index_of(name).map(HostId).filter(|&host| !self.is_retired(host))
    }

    /// Whether the host left the inventory at a refresh.
    pub fn is_retired(&self, host: HostId) -> bool {
        self.hosts[host.0].retired
    }

    /// The first host that has one of the controller's own names, or else the implicit localhost.
    pub fn localhost(&self) -> HostId {
        self.localhost
    }

    pub fn is_implicit(&self, host: HostId) -> bool {
        self.localhost_is_implicit && host == self.localhost
    }

    /// The names of all hosts and groups.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.hosts.keys().chain(self.groups.keys()).map(Text::as_str)
    }

    /// Every group, in order of appearance.
    pub fn group_ids(&self) -> impl Iterator<Item = GroupId> + use<> {
        (0..self.groups.len()).map(GroupId)
    }

    pub fn find_group(&self, name: &str) -> Option<GroupId> {
        self.groups.get_index_of(name).map(GroupId)
    }

    pub fn group_name(&self, group: GroupId) -> &Text {
        self.groups.get_index(group.0).expect("groups are never removed").0
    }

    pub fn children(&self, group: GroupId) -> impl Iterator<Item = GroupId> {
        self.groups[group.0].children.iter().copied()
    }

    /// The hosts that the group itself lists.
    pub fn direct_hosts(&self, group: GroupId) -> impl Iterator<Item = HostId> {
        self.groups[group.0].hosts.iter().copied().filter(move |&host| self.stays_in(host, group))
    }

    /// The hosts of a group and of its descendants, level by level.
    pub fn members(&self, group: GroupId) -> Vec<HostId> {
        let family = reach([group], |group| self.children(group));
        let hosts: IndexSet<HostId, RandomState> =
            family.into_iter().flat_map(|group| self.direct_hosts(group)).collect();
        hosts.into_iter().filter(|&host| group != GroupId::ALL || !self.is_implicit(host)).collect()
    }

    /// The groups that hold a host, directly or not, except `all`.
    fn ancestors(&self, host: HostId) -> Vec<GroupId> {
        let direct = self.hosts[host.0].groups.iter().copied().filter(|&group| self.stays_in(host, group));
        let groups = reach(direct, |group| self.groups[group.0].parents.iter().copied());
        groups.into_iter().filter(|&group| group != GroupId::ALL).collect()
    }

    /// A host leaves `ungrouped` when it joins another group. Its entry stays, since removal is slow.
    fn stays_in(&self, host: HostId, group: GroupId) -> bool {
        group != GroupId::UNGROUPED
            || self.hosts[host.0].groups.iter().all(|&other| other <= GroupId::UNGROUPED)
    }
}

/// The given groups and all that `next` leads to, breadth first.
fn reach<I: Iterator<Item = GroupId>>(
    start: impl IntoIterator<Item = GroupId>,
    next: impl Fn(GroupId) -> I,
) -> IndexSet<GroupId, RandomState> {
    let mut found = IndexSet::from_iter(start);
    let mut visited = 0;
    while let Some(&group) = found.get_index(visited) {
        found.extend(next(group));
        visited += 1;
    }
    found
}
