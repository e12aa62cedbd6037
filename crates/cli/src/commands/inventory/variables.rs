//! The variables of hosts and groups, fit to be shown.

use std::cell::Cell;
use std::sync::Arc;

use aplomb_project::{GroupId, HostId, Layer, combine};
use aplomb_secrets::MASK;
use aplomb_template::{Dict, Result, Value};

use crate::setup::Project;

/// The inventory sets these by itself.
const IMPLIED: [&str; 2] = ["inventory_file", "inventory_dir"];

pub struct Variables<'a> {
    project: &'a Project,
    /// A host has only its own, and a group has its own too.
    pub export: bool,
    masked: Cell<bool>,
}

impl<'a> Variables<'a> {
    pub fn new(project: &'a Project, export: bool) -> Variables<'a> {
        Variables { project, export, masked: Cell::new(false) }
    }

    pub fn any_masked(&self) -> bool {
        self.masked.get()
    }

    pub fn of_host(&self, host: HostId) -> Result<Dict> {
        let Project { inventory, loader, extra_vars, .. } = self.project;
        Ok(match self.export {
            true => self.merged(&inventory.host_variables(host, loader)?, None),
            false => self.merged(&inventory.variables(host, loader)?, Some(extra_vars)),
        })
    }

    pub fn of_group(&self, group: GroupId) -> Result<Dict> {
        Ok(self.merged(&self.project.inventory.group_variables(group, &self.project.loader)?, None))
    }

    fn merged(&self, layers: &[Layer], last: Option<&Arc<Dict>>) -> Dict {
        let mut all = Arc::default();
        for vars in layers.iter().map(|layer| &layer.vars).chain(last) {
            combine(&mut all, vars, self.project.settings.merge_hashes);
        }
        let own = all.iter().filter(|(name, _)| !name.as_str().is_some_and(|name| IMPLIED.contains(&name)));
        own.map(|(name, value)| (name.clone(), self.hidden(value))).collect()
    }

    /// A `!vault` value stays sealed. A number has no mark of secrecy, so the masker must know it.
    fn hidden(&self, value: &Value) -> Value {
        let masker = self.project.loader.masker();
        let is_secret = |value: &Value| match value {
            Value::Str(text) => text.is_secret(),
            Value::Int(_) | Value::Float(_) => masker.mask(&value.to_string()) == MASK,
            _ => false,
        };
        replaced(value, &is_secret, &|_| {
            self.masked.set(true);
            MASK.into()
        })
    }
}

/// Replaces the values that `chosen` picks, at any depth. All else is shared with the original.
pub fn replaced(
    value: &Value,
    chosen: &impl Fn(&Value) -> bool,
    replace: &impl Fn(&Value) -> Value,
) -> Value {
    match value {
        _ if chosen(value) => replace(value),
        _ if value.find(&mut |value| chosen(value)).is_none() => value.clone(),
        Value::List(items) | Value::Tuple(items) => {
            items.iter().map(|item| replaced(item, chosen, replace)).collect()
        }
        Value::Dict(dict) => dict
            .iter()
            .map(|(key, item)| (key.clone(), replaced(item, chosen, replace)))
            .collect::<Dict>()
            .into(),
        _ => value.clone(),
    }
}
