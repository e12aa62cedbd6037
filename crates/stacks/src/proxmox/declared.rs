//! The guests in the stacks' states.

use aplomb_template::{Error, Result};

use crate::state::{Object, plain};
use crate::{Estate, Instance};

/// The resources that are a guest: the bpg provider's, then Telmate's.
const KINDS: [&str; 9] = [
    "proxmox_cloned_vm",
    "proxmox_virtual_environment_cloned_vm",
    "proxmox_virtual_environment_container",
    "proxmox_virtual_environment_vm",
    "proxmox_virtual_environment_vm2",
    "proxmox_vm",
    "proxmox_lxc",
    "proxmox_lxc_guest",
    "proxmox_vm_qemu",
];

pub struct Declared {
    pub vmid: u64,
    /// It tells the guests of two clusters apart.
    pub node: Option<String>,
}

/// `names` are stacks, instances or wildcards. With none, all count.
pub fn guests(estate: &Estate, names: &[String]) -> Result<Vec<Declared>> {
    let instances = if estate.instances.is_empty() { Vec::new() } else { estate.select(names)? };
    let found = estate.each(&instances, |instance| {
        of_instance(instance).map_err(|error| error.context(format_args!("the stack `{}`", instance.name())))
    });
    Ok(found.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn of_instance(instance: &Instance) -> Result<Vec<Declared>> {
    let state = instance.state()?;
    match instance.loss(state.as_deref())? {
        Some(loss) => Err(Error::invalid(loss)),
        None => Ok(state.iter().flat_map(|state| state.managed()).filter_map(guest).collect()),
    }
}

fn guest(object: &Object) -> Option<Declared> {
    let attribute = |name: &str| plain(&object.attributes[name]).filter(|text| !text.is_empty());
    // Telmate's `id` is `NODE/lxc/ID`, and its `vmid` may be 0 if the server chose.
    let number = |name: &str| attribute(name)?.rsplit('/').next()?.parse().ok().filter(|vmid| *vmid != 0);
    let vmid = ["vm_id", "vmid", "guest_id", "id"].into_iter().find_map(number)?;
    let node = ["node_name", "current_node", "target_node"].into_iter().find_map(attribute);
    KINDS.contains(&object.kind.as_str()).then_some(Declared { vmid, node })
}
