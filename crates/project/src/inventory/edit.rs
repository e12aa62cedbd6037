//! Adding hosts, groups and variables, from sources and from tasks.

use std::collections::HashMap;
use std::sync::Arc;

use aplomb_template::{Dict, Error, Result, Text, Value, dict};

use super::{Group, GroupId, Host, HostId, Inventory, LOCAL_NAMES, address};
use crate::combine;

pub(super) const MAX_HOSTS: usize = 1_000_000;
/// Counting a host once for each entry that gives it, as a range may a million at a time.
pub(super) const MAX_LISTINGS: usize = 5_000_000;
/// How deeply groups may nest.
const MAX_DEPTH: usize = 100;

#[derive(Clone)]
pub(super) enum Addition {
    Host { name: String, groups: Vec<String>, vars: Dict },
    Member { host: HostId, group: String, parents: Vec<String> },
}

impl Inventory {
    /// Roots the groups, fills `ungrouped` and chooses the localhost, once every source is read.
    pub(super) fn finish(&mut self) -> Result<()> {
        (GroupId::UNGROUPED.0..self.groups.len())
            .try_for_each(|group| self.adopt_if_orphan(GroupId(group)))?;
        self.hosts().collect::<Vec<_>>().into_iter().for_each(|host| self.list_if_ungrouped(host));
        let listed = LOCAL_NAMES.iter().filter_map(|name| self.listed(name)).min();
        self.localhost_is_implicit = listed.is_none();
        self.localhost = listed.unwrap_or_else(|| {
            let vars = Arc::new(dict! { "ansible_connection" => "local" });
            HostId(self.hosts.insert_full("localhost".into(), Host { vars, ..Host::default() }).0)
        });
        Ok(())
    }

    pub(super) fn repeat(&mut self, addition: &Addition) -> Result<()> {
        match addition {
            Addition::Host { name, groups, vars } => self.add_host(name, groups, vars.clone()).map(drop),
            Addition::Member { host, .. } if self.is_retired(*host) => Ok(()),
            Addition::Member { host, group, parents } => self.add_to_group(*host, group, parents).map(drop),
        }
    }

    /// The `add_host` task. Returns whether anything changed.
    pub fn add_host(&mut self, name: &str, groups: &[String], vars: Dict) -> Result<bool> {
        let source = Arc::new(dict! { "inventory_file" => Value::None, "inventory_dir" => Value::None });
        let (host, mut changed) = self.ensure_host(name.into(), &source)?;
        if self.is_implicit(host) {
            (self.localhost_is_implicit, changed) = (false, true);
        }
        if changed {
            self.join(host, GroupId::ALL);
        }
        self.additions.push(Addition::Host { name: name.into(), groups: groups.into(), vars: vars.clone() });
        let before = self.hosts[host.0].vars.clone();
        self.set_host_vars(host, &Arc::new(vars));
        changed |= before != self.hosts[host.0].vars;
        for group in groups {
            changed |= self.add_to_group(host, group, &[])?;
        }
        self.list_if_ungrouped(host);
        Ok(changed)
    }

    /// The `group_by` task. Returns whether anything changed.
    pub fn add_to_group(&mut self, host: HostId, group: &str, parents: &[String]) -> Result<bool> {
        let addition = Addition::Member { host, group: group.into(), parents: parents.into() };
        let group = self.ensure_group(&group.into())?;
        let mut changed = false;
        for parent in parents {
            let parent = self.ensure_group(&parent.as_str().into())?;
            self.adopt_if_orphan(parent)?;
            if self.add_child(parent, group)? {
                self.members(group).into_iter().for_each(|member| self.forget_derived(member));
                changed = true;
            }
        }
        self.adopt_if_orphan(group)?;
        self.additions.push(addition);
        Ok(self.join(host, group) | changed)
    }

    /// The host of this name, and whether it is new.
    pub(super) fn ensure_host(&mut self, name: Text, source: &Arc<Dict>) -> Result<(HostId, bool)> {
        if let Some(host) = self.listed(&name) {
            return Ok((host, false));
        }
        if name.trim().is_empty() {
            return Err(Error::invalid("a host's name cannot be empty").at(name.origin()));
        }
        if self.hosts.len() >= MAX_HOSTS {
            return Err(too_many_hosts().at(name.origin()));
        }
        Ok((HostId(self.hosts.insert_full(name, Host { source: source.clone(), ..Host::default() }).0), true))
    }

    /// Adds the hosts of an entry such as `web[1:3]:2222` to a group.
    pub(super) fn add_entry(
        &mut self,
        entry: &Text,
        group: GroupId,
        vars: &Arc<Dict>,
        source: &Arc<Dict>,
    ) -> Result<()> {
        let (pattern, port) = address::split_port(entry);
        let names = address::expand(pattern).map_err(|error| error.at(entry.origin()))?;
        self.expanded += names.len();
        if self.expanded > MAX_LISTINGS {
            let message = format!("the inventory's groups list hosts more than {MAX_LISTINGS} times");
            return Err(Error::invalid(message).at(entry.origin()));
        }
        for name in names {
            let host = self.add_listed(Text::untrusted(name, entry.origin().cloned()), port, source)?;
            self.set_host_vars(host, vars);
            self.join(host, group);
        }
        Ok(())
    }

    /// As in Ansible, a port counts only where the host first appears.
    pub(super) fn add_listed(&mut self, name: Text, port: Option<u32>, source: &Arc<Dict>) -> Result<HostId> {
        let (host, is_new) = self.ensure_host(name, source)?;
        if let Some(port) = port.filter(|&port| is_new && port != 0) {
            self.set_host_vars(host, &Arc::new(dict! { "ansible_port" => port }));
        }
        Ok(host)
    }

    pub(super) fn valid_group_name(&self, name: &Text) -> Text {
        let kept = if self.force_valid_group_names { sanitized(name) } else { name.to_string() };
        Text::untrusted(kept, name.origin().cloned())
    }

    pub(super) fn ensure_group(&mut self, name: &Text) -> Result<GroupId> {
        if name.is_empty() {
            return Err(Error::invalid("a group's name cannot be empty").at(name.origin()));
        }
        let entry = self.groups.entry(self.valid_group_name(name));
        let group = GroupId(entry.index());
        entry.or_insert_with(|| Group { depth: 1, priority: 1, ..Group::default() });
        Ok(group)
    }

    fn adopt_if_orphan(&mut self, group: GroupId) -> Result<()> {
        if group != GroupId::ALL && self.groups[group.0].parents.is_empty() {
            self.add_child(GroupId::ALL, group)?;
        }
        Ok(())
    }

    fn list_if_ungrouped(&mut self, host: HostId) {
        if self.stays_in(host, GroupId::UNGROUPED) {
            self.join(host, GroupId::UNGROUPED);
        }
    }

    /// Returns whether the host is new to the group.
    pub(super) fn join(&mut self, host: HostId, group: GroupId) -> bool {
        let is_new = self.groups[group.0].hosts.insert(host);
        if is_new {
            self.hosts[host.0].groups.push(group);
            self.forget_derived(host);
            self.groups_variable.take();
        }
        is_new
    }

    /// Returns whether the child is new to the parent.
    pub(super) fn add_child(&mut self, parent: GroupId, child: GroupId) -> Result<bool> {
        if self.groups[parent.0].children.contains(&child) {
            return Ok(false);
        }
        for (group, depth) in self.deepened(parent, child)? {
            self.groups[group.0].depth = depth;
        }
        self.groups[parent.0].children.insert(child);
        self.groups[child.0].parents.push(parent);
        self.groups_variable.take();
        Ok(true)
    }

    /// The groups that a new child pushes down, with their new depths. A cycle pushes down the parent itself.
    fn deepened(&self, parent: GroupId, child: GroupId) -> Result<HashMap<GroupId, usize>> {
        let mut depths = HashMap::new();
        let mut waiting = vec![(child, self.groups[parent.0].depth + 1)];
        while let Some((group, depth)) = waiting.pop() {
            if group == parent || group == GroupId::ALL {
                let (parent, child) = (self.group_name(parent), self.group_name(child));
                return Err(Error::invalid(format!(
                    "`{child}` cannot be a child of `{parent}`: it would contain itself"
                )));
            }
            if depth > MAX_DEPTH {
                return Err(Error::invalid(format!("groups are nested more than {MAX_DEPTH} levels deep")));
            }
            if depth > *depths.get(&group).unwrap_or(&self.groups[group.0].depth) {
                depths.insert(group, depth);
                waiting.extend(self.children(group).map(|child| (child, depth + 1)));
            }
        }
        Ok(depths)
    }

    pub(super) fn set_host_vars(&mut self, host: HostId, vars: &Arc<Dict>) {
        self.forget_derived(host);
        combine(&mut self.hosts[host.0].vars, vars, self.merge_hashes);
    }

    /// `ansible_group_priority` orders groups of one depth, and is no variable.
    pub(super) fn set_group_vars(&mut self, group: GroupId, mut vars: Arc<Dict>) -> Result<()> {
        let group = &mut self.groups[group.0];
        if let Some((key, priority)) = Arc::make_mut(&mut vars).shift_remove_entry("ansible_group_priority") {
            group.priority =
                priority.as_int().or_else(|| priority.as_str()?.parse().ok()).ok_or_else(|| {
                    Error::invalid("`ansible_group_priority` must be an integer")
                        .at(key.as_text().and_then(Text::origin))
                })?;
        }
        combine(&mut group.vars, &vars, self.merge_hashes);
        Ok(())
    }

    pub(super) fn forget_derived(&mut self, host: HostId) {
        let host = &mut self.hosts[host.0];
        host.layers.take();
        host.group_names.take();
    }
}

/// A group's name that can be a variable's too.
pub(super) fn sanitized(name: &str) -> String {
    let is_valid = |at: usize, c: char| c.is_alphanumeric() && !(at == 0 && c.is_numeric());
    name.char_indices().map(|(at, c)| if is_valid(at, c) { c } else { '_' }).collect()
}

pub(super) fn too_many_hosts() -> Error {
    Error::invalid(format!("an inventory holds at most {MAX_HOSTS} hosts"))
}
