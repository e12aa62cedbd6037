//! What a policy needs to know of a plan, beyond what a reviewer reads.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_engine::Run;
use aplomb_engine::ledger::Account;
use serde::{Deserialize, Serialize};

use super::Plan;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Particulars {
    /// Of each machine that changes. One that the inventory lacks has none.
    groups: BTreeMap<String, Vec<String>>,
    deeds: BTreeSet<Deed>,
}

/// As [`aplomb_engine::ledger::Deed`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Deed {
    host: String,
    machine: Option<String>,
    source: String,
    task: String,
    module: Option<String>,
    bridged: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resource: Option<String>,
    /// It deletes what was there before the run, even if a later task makes it anew.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    destroys: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    arguments: BTreeMap<String, Option<String>>,
}

impl Particulars {
    pub(super) fn of(run: &Run, account: &Account, plan: &Plan) -> Particulars {
        let inventory = run.inventory();
        let masked = |text: &str| run.loader().masker().mask(text).into_owned();
        // Owed handlers are among them.
        let actions: BTreeSet<(&str, &str)> = plan.actions.iter().map(|it| (&*it.host, &*it.what)).collect();
        let due = (account.deeds.iter())
            .filter(|deed| !deed.is_idle || actions.contains(&(inventory.name(deed.host), &deed.task)));
        let mut touched = BTreeSet::new();
        let deeds: BTreeSet<Deed> = due
            .map(|deed| Deed {
                host: inventory.name(deed.host).to_string(),
                machine: deed.machine.clone(),
                source: deed.source.clone(),
                task: masked(&deed.task),
                module: deed.module.clone(),
                bridged: deed.bridged,
                resource: deed.resource.as_ref().map(|resource| masked(&resource.to_string())),
                destroys: touched.insert((&deed.machine, &deed.resource)) && deed.removes,
                arguments: deed.arguments.clone(),
            })
            .collect();
        let machines = deeds.iter().filter_map(|deed| deed.machine.as_deref());
        let machines: BTreeSet<&str> = machines
            .chain(plan.changes.iter().map(super::Change::machine))
            .chain(plan.affected_hosts())
            .collect();
        let groups_of = |machine: &str| {
            let names = inventory.group_names(inventory.find(machine)?);
            Some((machine.to_owned(), names.as_list()?.iter().map(ToString::to_string).collect()))
        };
        Particulars { groups: machines.into_iter().filter_map(groups_of).collect(), deeds }
    }
}
