//! Inventories in YAML or JSON: a tree of groups.

use std::sync::Arc;

use aplomb_template::{Dict, Error, Result, Text, Value, dict};

use super::{GroupId, Inventory};

const SECTIONS: [&str; 3] = ["hosts", "vars", "children"];

pub(super) fn read(document: &Value, source: &Arc<Dict>, inventory: &mut Inventory) -> Result<()> {
    let groups = mapping(document, "an inventory")?;
    groups.iter().try_for_each(|(name, body)| group(name, body, source, inventory).map(drop))
}

fn group(name: &Value, body: &Value, source: &Arc<Dict>, inventory: &mut Inventory) -> Result<GroupId> {
    let name = text(name, "a group")?;
    let id = inventory.ensure_group(name)?;
    for (key, content) in
        mapping(body, &format!("the group `{name}`")).map_err(|error| error.at(name.origin()))?.iter()
    {
        let read = section(id, key, content, source, inventory);
        read.map_err(|error| error.at(key.as_text().unwrap_or(name).origin()))?;
    }
    Ok(id)
}

fn section(
    id: GroupId,
    key: &Value,
    content: &Value,
    source: &Arc<Dict>,
    inventory: &mut Inventory,
) -> Result<()> {
    let entries = || match content {
        Value::Str(only) => Ok(Arc::new(dict! { only.clone() => Value::None })),
        _ => mapping(content, &format!("`{key}`")),
    };
    match key.as_str() {
        Some("vars") => inventory.set_group_vars(id, entries()?),
        Some("hosts") => entries()?.iter().try_for_each(|(entry, vars)| {
            let entry = text(entry, "a host")?;
            let vars = mapping(vars, "a host's variables").map_err(|error| error.at(entry.origin()))?;
            inventory.add_entry(entry, id, &vars, source)
        }),
        Some("children") => entries()?.iter().try_for_each(|(name, body)| {
            let child = group(name, body, source, inventory)?;
            inventory
                .add_child(id, child)
                .map(drop)
                .map_err(|error| error.at(name.as_text().and_then(Text::origin)))
        }),
        _ => Err(Error::invalid(format!("a group holds `hosts`, `vars` and `children`, not `{key}`"))
            .suggesting(&key.to_string(), SECTIONS)),
    }
}

/// A mapping, for which null stands as an empty one.
pub(super) fn mapping(value: &Value, subject: &str) -> Result<Arc<Dict>> {
    let error = || Error::invalid(format!("{subject} must be a mapping, not a {}", value.type_name()));
    match value {
        Value::Dict(dict) => Ok(dict.clone()),
        Value::None => Ok(Arc::default()),
        Value::List(items) if items.is_empty() => Ok(Arc::default()),
        Value::List(_) => Err(error().with_hint("write `name:` on each line, with no dash")),
        _ => Err(error()),
    }
}

pub(super) fn text<'a>(name: &'a Value, subject: &str) -> Result<&'a Text> {
    name.as_text().ok_or_else(|| {
        Error::invalid(format!("the name of {subject} must be text, not a {}", name.type_name()))
            .with_hint("put it in quotes")
    })
}
