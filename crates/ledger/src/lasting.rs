//! Which changes cannot be taken back.

use std::path::Path;

use aplomb_modules::Host;
use aplomb_protocol::{Resource, ResourceKind, State};

use crate::intent::{is_system_unit, tree};

/// Why going from `live` to `wanted` would last. `room` is what the run could still keep of old content.
pub fn foretell(
    resource: &Resource,
    (live, wanted): (&State, &State),
    room: &mut u64,
    host: &mut Host,
) -> Option<&'static str> {
    let Some(path) = resource.path() else {
        return (!is_system_unit(resource)).then(|| why_not(resource.kind));
    };
    let differs = |name: &str| live.get(name) != wanted.get(name);
    if live.is_absent() || !["type", "content", "target"].into_iter().any(differs) {
        return None;
    }
    let Some(going) = tree(Path::new(&path), differs("type"), *room, host) else {
        return Some("what is there is too large to keep");
    };
    *room -= going.iter().map(|(_, size)| size).sum::<u64>();
    None
}

pub fn why_not(kind: ResourceKind) -> &'static str {
    match kind {
        ResourceKind::Package | ResourceKind::Pip => "packages are not taken back",
        ResourceKind::Unit => "only systemd's system units are taken back",
        ResourceKind::Setting => "what the kernel or a system tool keeps is not taken back",
        ResourceKind::Checkout => "checkouts are not taken back",
        _ => "accounts are not taken back",
    }
}
