//! The three shapes in which `ansible-inventory` gives a whole inventory.

use std::collections::HashSet;

use aplomb_project::{GroupId, HostId, Inventory};
use aplomb_secrets::MASK;
use aplomb_template::{Dict, Result, Value, dict, limits};

use super::variables::{Variables, replaced};
use crate::view::{Page, Tone};

pub struct Forms<'a> {
    pub inventory: &'a Inventory,
    pub variables: &'a Variables<'a>,
    pub limit: Option<HashSet<HostId>>,
}

#[derive(Default)]
struct Seen {
    groups: HashSet<GroupId>,
    hosts: HashSet<HostId>,
}

impl Forms<'_> {
    fn allows(&self, host: &HostId) -> bool {
        self.limit.as_ref().is_none_or(|limit| limit.contains(host))
    }

    /// Those that `all` lists itself are in `ungrouped` or another group too.
    fn hosts(&self, group: GroupId) -> impl Iterator<Item = HostId> {
        self.inventory.direct_hosts(group).filter(move |host| group != GroupId::ALL && self.allows(host))
    }

    fn group_name(&self, group: GroupId) -> Value {
        self.inventory.group_name(group).clone().into()
    }

    fn host_name(&self, host: HostId) -> Value {
        self.inventory.name(host).clone().into()
    }

    /// Without the parts that are empty.
    fn group(&self, group: GroupId, hosts: Value, children: Value) -> Result<Dict> {
        let vars = if self.variables.export { self.variables.of_group(group)? } else { Dict::default() };
        let mut parts = dict! { "hosts" => hosts, "children" => children, "vars" => vars };
        parts.retain(|_, part| part.is_truthy().unwrap_or(true));
        Ok(parts)
    }

    /// What an inventory script prints.
    pub fn flat(&self) -> Result<Dict> {
        let mut all = Dict::default();
        for group in self.inventory.group_ids() {
            let hosts = self.hosts(group).map(|host| self.host_name(host)).collect();
            let children = self.inventory.children(group).map(|child| self.group_name(child)).collect();
            insert_if_any(
                &mut all,
                self.group_name(group),
                marking_unsafe(self.group(group, hosts, children)?),
            );
        }
        let mut hostvars = Dict::default();
        for host in self.inventory.hosts().filter(|host| self.allows(host)) {
            insert_if_any(&mut hostvars, self.host_name(host), marking_unsafe(self.variables.of_host(host)?));
        }
        all.insert("_meta".into(), dict! { "hostvars" => hostvars, "profile" => "inventory_legacy" }.into());
        Ok(all)
    }

    /// What a YAML inventory holds. A host or a group is described where it first appears.
    pub fn nested(&self) -> Result<Dict> {
        let mut top = Dict::default();
        self.nest(GroupId::ALL, &mut top, &mut Seen::default())?;
        Ok(top)
    }

    fn nest(&self, group: GroupId, siblings: &mut Dict, seen: &mut Seen) -> Result<()> {
        if !seen.groups.insert(group) {
            siblings.insert(self.group_name(group), Dict::default().into());
            return Ok(());
        }
        let (mut children, mut hosts) = (Dict::default(), Dict::default());
        self.inventory.children(group).try_for_each(|child| self.nest(child, &mut children, seen))?;
        for host in self.hosts(group) {
            let vars = if seen.hosts.insert(host) { self.variables.of_host(host)? } else { Dict::default() };
            hosts.insert(self.host_name(host), vars.into());
        }
        insert_if_any(siblings, self.group_name(group), self.group(group, hosts.into(), children.into())?);
        Ok(())
    }

    pub fn graph(&self, group: GroupId, with_vars: bool) -> Result<String> {
        let mut page = Page::default();
        self.draw(&mut page, group, 0, with_vars)?;
        Ok(page.as_str().trim_end_matches('\n').to_owned())
    }

    fn draw(&self, page: &mut Page, group: GroupId, depth: usize, with_vars: bool) -> Result<()> {
        // Groups that share their children can make a graph of any size out of a few lines.
        limits::text_length(page.as_str().len()).map_err(|error| error.context("--graph"))?;
        branch(page, depth).line(Tone::Plain, format_args!("@{}:", self.group_name(group)));
        self.inventory.children(group).try_for_each(|child| self.draw(page, child, depth + 1, with_vars))?;
        for host in self.hosts(group) {
            branch(page, depth + 1).line(Tone::Plain, self.host_name(host));
            if with_vars {
                draw_variables(page, depth + 2, self.variables.of_host(host)?);
            }
        }
        if with_vars {
            draw_variables(page, depth + 1, self.variables.of_group(group)?);
        }
        Ok(())
    }
}

fn insert_if_any(into: &mut Dict, name: Value, entries: Dict) {
    if !entries.is_empty() {
        into.insert(name, entries.into());
    }
}

/// Text that looks like a template and is none must not become one when this is read back.
fn marking_unsafe(mut entries: Dict) -> Dict {
    let is_unsafe = |value: &Value| {
        value.as_text().is_some_and(|text| {
            !text.is_trusted() && ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark))
        })
    };
    for value in entries.values_mut() {
        *value = replaced(value, &is_unsafe, &|text| dict! { "__ansible_unsafe" => text.clone() }.into());
    }
    entries
}

fn branch(page: &mut Page, depth: usize) -> &mut Page {
    page.put(Tone::Plain, "  |".repeat(depth)).put(Tone::Plain, if depth > 0 { "--" } else { "" })
}

fn draw_variables(page: &mut Page, depth: usize, mut variables: Dict) {
    variables.sort_by_cached_key(|name, _| name.to_string());
    for (name, value) in &variables {
        let value = replaced(value, &|value| matches!(value, Value::Sealed(_)), &|_| MASK.into());
        branch(page, depth).line(Tone::Plain, format_args!("{{{name} = {value}}}"));
    }
}
