//! One real object in two states.

use std::collections::BTreeMap;
use std::path::Path;

use aplomb_fleet::{Finding, Kind};

use crate::Instance;
use crate::state::{Object, plain};

/// Their resources exist only in a state, and their ids are values.
const UNREAL: [&str; 3] = ["random_", "time_", "tls_"];

/// What tells an object from all others of its account.
fn identity(root: &Path, object: &Object) -> Option<String> {
    let attribute = |name: &str| plain(&object.attributes[name]).filter(|text| !text.is_empty());
    match object.kind.as_str() {
        // Their id is a digest of the content.
        "local_file" | "local_sensitive_file" => {
            Some(aplomb_pytext::path::normalize(&root.join(attribute("filename")?).to_string_lossy()))
        }
        kind if UNREAL.iter().any(|start| kind.starts_with(start)) => None,
        // Two nodes can each have a `local:iso/debian.iso`, and, outside a cluster, a guest 100.
        kind if kind.starts_with("proxmox_") => {
            Some(format!("{kind} {} {}", attribute("id")?, attribute("node_name").unwrap_or_default()))
        }
        kind => Some(format!("{kind} {}", ["arn", "self_link", "id"].into_iter().find_map(attribute)?)),
    }
}

pub fn shared_objects(instances: &[&Instance]) -> Vec<Finding> {
    let mut owners = BTreeMap::<_, Vec<(&Instance, String)>>::new();
    for instance in instances {
        // A state that cannot be read has a finding already.
        for object in instance.state().ok().flatten().iter().flat_map(|state| state.managed()) {
            if let Some(identity) = identity(&instance.entry.dir, object) {
                let key = (instance.entry.account.as_deref(), identity);
                owners.entry(key).or_default().push((instance, object.address.clone()));
            }
        }
    }
    let mut findings = Vec::new();
    for owners in owners.values() {
        let (first, own) = &owners[0];
        for (other, address) in owners.iter().filter(|(other, _)| other.name() != first.name()) {
            let detail = format!("It is the same object as `{own}` of `{}`.", first.name());
            findings.push(other.finding_at(address, Kind::TwoOwners, "stacks", detail));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_id_on_two_proxmox_nodes_is_two_objects() {
        let on = |node: &str| {
            let attributes = serde_json::json!({"id": "local:iso/debian.iso", "node_name": node});
            let kind = "proxmox_virtual_environment_download_file".to_owned();
            identity(Path::new("/"), &Object { address: String::new(), is_managed: true, kind, attributes })
                .unwrap()
        };
        assert_eq!(on("pve-1"), on("pve-1"));
        assert_ne!(on("pve-1"), on("pve-2"));
    }
}
