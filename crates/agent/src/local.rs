//! This machine, as the modules and the ledger see it.

use aplomb_modules::Host;
use aplomb_modules::host::Alone;

pub(crate) fn with_host<T>(work: impl FnOnce(&mut Host) -> T) -> T {
    work(&mut Host::new(&mut Alone))
}

/// Those that have failed, or keep crashing.
pub fn failed_units() -> Result<Vec<String>, String> {
    with_host(|host| host.failed_units().map_err(|failure| failure.message))
}

pub fn node_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The full name, the kernel's, and the first part of each.
pub fn own_names() -> Vec<String> {
    let node = node_name();
    let full = with_host(|host| aplomb_modules::facts::fqdn_of(&node, host)).unwrap_or_else(|_| node.clone());
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_owned();
    let mut names = Vec::new();
    // The resolver may answer with the name that every host has.
    for name in [full.clone(), node.clone(), short(&full), short(&node)] {
        if !names.contains(&name) && (short(&name) != "localhost" || name == node) {
            names.push(name);
        }
    }
    names
}
