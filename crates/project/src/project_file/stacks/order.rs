//! What `needs` refers to, and the order that follows from it.

use std::collections::{HashMap, HashSet};

use aplomb_template::{Error, Result, Text};
use indexmap::{IndexMap, IndexSet};

use super::{Need, Passing, StackEntry};

/// Makes each need name one instance, and sorts the entries by their layers.
pub fn arrange(entries: &mut [StackEntry]) -> Result<()> {
    let names: HashSet<String> = entries.iter().map(|entry| entry.name.to_string()).collect();
    let mut members = HashMap::<String, Vec<Text>>::new();
    for entry in entries.iter() {
        members.entry(entry.stack.clone()).or_default().push(entry.name.clone());
    }
    let mut needed = IndexMap::<String, IndexSet<Text>>::new();
    for entry in entries.iter_mut() {
        let resolved = entry.needs.iter().map(|need| resolve(need, entry, &names, &members));
        entry.needs = resolved.collect::<Result<Vec<_>>>()?.concat();
        let stack_of = |need: &Need| need.on.derive(need.on.split('/').next().unwrap_or_default());
        needed.entry(entry.stack.clone()).or_default().extend(entry.needs.iter().map(stack_of));
    }
    let mut layers = HashMap::new();
    for entry in entries.iter_mut() {
        entry.layer = layer(&entry.stack.as_str().into(), &needed, &mut layers, &mut IndexSet::new())?;
    }
    entries.sort_by_key(|entry| entry.layer);
    Ok(())
}

fn resolve(
    need: &Need,
    entry: &StackEntry,
    names: &HashSet<String>,
    members: &HashMap<String, Vec<Text>>,
) -> Result<Vec<Need>> {
    let twin = entry.instance.iter().map(|own| format!("{}/{own}", need.on));
    if let Some(name) = twin.chain([need.on.to_string()]).find(|name| names.contains(name)) {
        return Ok(vec![Need { on: need.on.derive(name), ..need.clone() }]);
    }
    let error = |message: String| Error::invalid(message).at(need.on.origin());
    let Some(all) = members.get(need.on.as_str()) else {
        return Err(error(format!("`{}` in `needs` is no stack", need.on)).suggesting(&need.on, names));
    };
    let none = Passing::Listed(Vec::new());
    if need.passing == none || need.passing == Passing::ByName && entry.instance.is_none() {
        return Ok(all
            .iter()
            .map(|name| Need { on: need.on.derive(name.as_str()), passing: none.clone() })
            .collect());
    }
    Err(error(format!("`{}` must say which instance of `{}` it needs", entry.name, need.on))
        .with_hint(format!("such as `{}`; `{}: {{}}` waits for all and takes no output", all[0], need.on)))
}

fn layer(
    stack: &Text,
    needed: &IndexMap<String, IndexSet<Text>>,
    layers: &mut HashMap<String, usize>,
    path: &mut IndexSet<String>,
) -> Result<usize> {
    if let Some(layer) = layers.get(stack.as_str()) {
        return Ok(*layer);
    }
    if let (start, false) = path.insert_full(stack.to_string()) {
        let cycle: Vec<&str> = path[start..].iter().map(String::as_str).chain([stack.as_str()]).collect();
        return Err(Error::invalid(format!("`needs` has a cycle: {}", cycle.join(" -> "))).at(stack.origin()));
    }
    let mut own = 0;
    for other in &needed[stack.as_str()] {
        own = own.max(layer(other, needed, layers, path)? + 1);
    }
    path.pop();
    layers.insert(stack.to_string(), own);
    Ok(own)
}
