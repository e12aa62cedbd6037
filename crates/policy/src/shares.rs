//! Keeps the owner of a share inside it, and the hosts' tenant out of it.

use aplomb_api::{Change, Denial, Effect, Share, TASK, lies_above, with_kind};

pub fn objection(shares: &[Share], tenant: &str, change: &Change) -> Option<Denial> {
    let is_there = |share: &&Share| {
        change.stack.is_empty() && change.host.as_ref().is_none_or(|host| share.covers_host(host))
    };
    let denial = |share: &Share, reason| Denial {
        policy: share.id.clone(),
        set: "share".to_owned(),
        reason,
        ..Denial::default()
    };
    let listed = |share: &Share| aplomb_pytext::abridge(&share.resources, 5, ", ");
    let mut given = shares.iter().filter(|share| share.tenant == tenant).filter(is_there);
    if let Some(share) = given.find(|share| intrudes(share, change)) {
        return Some(denial(share, format!("On this host, {} owns {}.", share.owner, listed(share))));
    }
    let mut held = shares.iter().filter(|share| share.owner == tenant).filter(is_there);
    let first = held.clone().next()?;
    let names = [change.resource(), change.module.as_ref().map(|module| format!("{TASK}:{module}"))];
    let is_inside = held.any(|share| names.iter().flatten().any(|name| share.covers(name)));
    let reason =
        || format!("The host is of {}, and {tenant} may change only {}.", first.tenant, listed(first));
    (!is_inside).then(|| denial(first, reason()))
}

/// Errs towards yes for what the plan does not tell. What a command does is beyond it.
fn intrudes(share: &Share, change: &Change) -> bool {
    let mut patterns = share.resources.iter().map(|pattern| with_kind(pattern));
    match (change.kind.as_deref(), change.resource()) {
        (Some(TASK), _) => false,
        (None, _) => true,
        (Some(kind), None) => {
            let kind = if matches!(kind, "line" | "checkout") { "file" } else { kind };
            patterns.any(|pattern| pattern.split(':').next() == Some(kind))
        }
        (_, Some(resource)) => {
            let destroys = change.effect.is_none_or(|effect| effect == Effect::Destroy);
            share.covers(&resource) || destroys && patterns.any(|pattern| lies_above(&resource, &pattern))
        }
    }
}
