//! Modules that change the inventory.

use aplomb_project::inventory::split_port;
use aplomb_project::playbook::words;
use aplomb_template::{Error, Result, Value, dict};

use super::{Args, Prepared};
use crate::execution::{Execution, Reply};

/// A list, or text with commas.
fn names(value: Option<Value>) -> Vec<String> {
    let value = value.unwrap_or_default();
    let words = value.as_items().iter().map(Value::to_string);
    let split = words.flat_map(|word| word.split(',').map(|name| name.trim().to_owned()).collect::<Vec<_>>());
    split.filter(|name| !name.is_empty()).collect()
}

pub fn add_host(execution: &Execution, args: &Args) -> Result<Prepared> {
    let mut variables = args.all(execution)?;
    if variables.contains_key(words::FREE_FORM) {
        return Err(Error::invalid("`add_host` takes only key=value arguments"));
    }
    let mut take = |keys: [&str; 3]| keys.map(|key| variables.shift_remove(key)).into_iter().flatten().next();
    let address =
        take(["name", "hostname", "host"]).map(|name| name.to_string()).filter(|name| !name.is_empty());
    let address = address.ok_or_else(|| Error::invalid("name, host or hostname needs to be provided"))?;
    let groups = names(take(["groupname", "groups", "group"]));
    let (name, port) = split_port(&address);
    variables.extend(port.map(|port| ("ansible_ssh_port".into(), port.into())));

    let run = execution.flow.run;
    let changed = run.inventory.borrow_mut().add_host(name, &groups, variables.clone())?;
    run.follow_inventory();
    let added = dict! { "host_name" => name, "groups" => Value::from_iter(groups), "host_vars" => variables };
    Ok(Prepared::Ready(Reply { changed, ..Reply::ok(dict! { "add_host" => added }) }))
}

pub fn group_by(execution: &Execution, args: &Args) -> Result<Prepared> {
    let group = args
        .text(execution, "key")?
        .ok_or_else(|| Error::invalid("the 'key' param is required when using group_by"))?;
    let group = group.replace(' ', "-");
    let parents = names(args.get(execution, "parents")?.or_else(|| Some("all".into())));
    let parents: Vec<String> = parents.iter().map(|parent| parent.replace(' ', "-")).collect();
    let changed = execution.flow.run.inventory.borrow_mut().add_to_group(execution.host, &group, &parents)?;
    let fields = dict! { "add_group" => group, "parent_groups" => Value::from_iter(parents) };
    Ok(Prepared::Ready(Reply { changed, ..Reply::ok(fields) }))
}
