//! Inventory plugins and vars plugins, through the Python bridge.

use std::path::Path;
use std::sync::Arc;

use aplomb_bridge::Kind;
use aplomb_template::{Dict, Error, Result, Value, dict};

use super::yaml::{mapping, text};
use super::{GroupId, HostId, Inventory};
use crate::Loader;

fn path_text(path: &Path) -> Value {
    Value::from(&*path.to_string_lossy())
}

/// Reads a source with whichever of Ansible's plugins takes it. `plugin` is the one that it calls for.
pub(super) fn read(
    loader: &Loader,
    plugin: &str,
    file: &Path,
    source: &Arc<Dict>,
    inventory: &mut Inventory,
) -> Result<()> {
    let bridge = loader.bridge_for(format_args!("the inventory plugin `{plugin}`"))?;
    bridge.note_use(Kind::Inventory, plugin);
    let mut job = describe(inventory);
    let earlier: Value = inventory.beside_sources.iter().map(|beside| path_text(&beside.folder)).collect();
    let folder = path_text(file.parent().unwrap_or(file));
    job.extend(dict! { "path" => path_text(file), "folder" => folder, "earlier" => earlier });
    let mut warnings = Vec::new();
    let parsed = bridge.ask("inventory", job, |question| match question.name.as_str() {
        "warn" => {
            warnings.push(question.detail(0).to_string());
            Ok(Value::None)
        }
        _ => loader.answer(question),
    })?;
    let Some(parsed) = parsed.as_dict() else {
        // Each of Ansible's plugins has a try, and says why it failed.
        let own = warnings.iter().find(|said| ["'auto'", "'toml'"].iter().any(|name| said.contains(name)));
        let why = own.or(warnings.first()).and_then(|said| said.lines().next()).unwrap_or_default();
        return Err(Error::invalid(format!("the inventory plugin `{plugin}` failed: {why}")));
    };
    warnings.into_iter().for_each(|warning| loader.warn(Error::invalid(warning)));
    take_in(parsed, source, inventory)
}

/// What earlier sources gave.
fn describe(inventory: &Inventory) -> Dict {
    let name = |host: HostId| Value::from(inventory.name(host).clone());
    let group_name = |group: GroupId| Value::from(inventory.group_name(group).clone());
    let group = |group: GroupId| {
        dict! {
            "hosts" => inventory.direct_hosts(group).map(name).collect::<Value>(),
            "children" => inventory.children(group).map(group_name).collect::<Value>(),
            "vars" => Value::Dict(inventory.groups[group.0].vars.clone()),
        }
    };
    let hosts = inventory.hosts().map(|host| (name(host), Value::Dict(inventory.hosts[host.0].vars.clone())));
    let groups = inventory.group_ids().map(|id| (group_name(id), group(id).into()));
    dict! { "hosts" => hosts.collect::<Dict>(), "groups" => groups.collect::<Dict>() }
}

fn take_in(parsed: &Dict, source: &Arc<Dict>, inventory: &mut Inventory) -> Result<()> {
    let part = |whole: &Dict, key: &str| whole.get(key).cloned().unwrap_or_default();
    for (name, vars) in mapping(&part(parsed, "hosts"), "the hosts")?.iter() {
        let (host, _) = inventory.ensure_host(text(name, "a host")?.clone(), source)?;
        inventory.set_host_vars(host, &mapping(vars, "a host's variables")?);
    }
    for (name, body) in mapping(&part(parsed, "groups"), "the groups")?.iter() {
        let (group, body) = (inventory.ensure_group(text(name, "a group")?)?, mapping(body, "a group")?);
        inventory.set_group_vars(group, mapping(&part(&body, "vars"), "a group's variables")?)?;
        for name in part(&body, "hosts").as_list().unwrap_or_default() {
            let (host, _) = inventory.ensure_host(text(name, "a host")?.clone(), source)?;
            inventory.join(host, group);
        }
        for name in part(&body, "children").as_list().unwrap_or_default() {
            let child = inventory.ensure_group(text(name, "a group")?)?;
            inventory.add_child(group, child)?;
        }
    }
    Ok(())
}

/// What vars plugins give a host or a group for this folder.
pub(super) fn variables(loader: &Loader, folder: &Path, name: &str, is_host: bool) -> Result<Arc<Dict>> {
    let bridge = loader.bridge_for("a vars plugin")?;
    bridge.note_use(Kind::Vars, "plugins");
    let job = dict! { "folder" => path_text(folder), "name" => name, "is_host" => is_host };
    let found = bridge.ask("variables", job, |question| loader.answer(question));
    let found = found.map_err(|error| error.context(format_args!("a vars plugin failed for `{name}`")))?;
    mapping(&loader.with_secrets_marked(found), "what a vars plugin gives")
}
