//! Hosts from a stack's output.

use aplomb_project::Inventory;
use aplomb_template::{Dict, Error, Result, dict, json};
use serde_json::Value as Json;

use crate::{Estate, Instance};

pub struct Host {
    name: String,
    groups: Vec<String>,
    vars: Dict,
}

/// What was left out of the inventory.
#[derive(Default)]
pub struct Gaps {
    /// Stacks that were never applied.
    pub warnings: Vec<Error>,
    /// Stacks whose state or output gives no hosts. `drift` has a finding for each.
    pub unread: Vec<Error>,
    /// Hosts that the inventory cannot take.
    pub refused: Vec<Error>,
}

pub fn add_hosts(estate: &Estate, inventory: &mut Inventory) -> Gaps {
    let givers: Vec<&Instance> = estate.instances.iter().filter(|it| it.entry.inventory.is_some()).collect();
    let (mut gaps, mut owners) = (Gaps::default(), std::collections::HashMap::new());
    for (instance, hosts) in givers.iter().zip(estate.each(&givers, |instance| instance.hosts())) {
        let add = |Host { name, groups, vars }| match owners.insert(name.clone(), instance.name()) {
            Some(other) if other != instance.name() => {
                Err(Error::invalid(format!("`{other}` has the host `{name}` too")))
            }
            _ => inventory.add_host(&name, &groups, vars).map(drop),
        };
        let context = format!("the hosts of the stack `{}`", instance.name());
        match hosts {
            Ok(Some(hosts)) => {
                gaps.refused.extend(hosts.into_iter().try_for_each(add).err().map(|it| it.context(context)))
            }
            Ok(None) => gaps.warnings.push(Error::invalid("it has no state yet").context(context)),
            Err(error) => gaps.unread.push(error.context(context)),
        }
    }
    gaps
}

impl Instance {
    /// `None` if it gives no inventory, or was never applied.
    pub(crate) fn hosts(&self) -> Result<Option<Vec<Host>>> {
        let Some(name) = &self.entry.inventory else { return Ok(None) };
        let Some(outputs) = self.outputs()? else { return Ok(None) };
        let fault =
            |problem: &str| Error::invalid(format!("the output `{name}` {problem}")).at(name.origin());
        let output = outputs
            .get(name.as_str())
            .ok_or_else(|| fault("is not in the state").suggesting(name, outputs.keys()))?;
        let own = [self.entry.stack.as_str(), self.name()].map(|name| name.replace(['-', '.', '/'], "_"));
        let hosts = hosts(&output.value, &own).ok_or_else(|| {
            fault("is no inventory")
                .with_hint("give a list of hosts, or a map from each to its address or its variables")
        });
        hosts.map(Some)
    }
}

fn hosts(value: &Json, own_groups: &[String]) -> Option<Vec<Host>> {
    let host = |name: &str, body: &Json| {
        let mut vars = match body {
            Json::Null => Dict::default(),
            Json::String(address) => dict! { "ansible_host" => address.as_str() },
            _ => json::parse(&body.to_string()).ok()?.as_dict()?.clone(),
        };
        let mut groups = own_groups.to_vec();
        if vars.shift_remove("groups").is_some() {
            groups.extend(serde_json::from_value::<Vec<String>>(body["groups"].clone()).ok()?);
        }
        Some(Host { name: name.to_owned(), groups, vars })
    };
    match value {
        Json::Array(names) => names.iter().map(|name| host(name.as_str()?, &Json::Null)).collect(),
        Json::Object(entries) => entries.iter().map(|(name, body)| host(name, body)).collect(),
        _ => None,
    }
}
