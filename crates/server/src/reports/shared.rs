//! What another tenant's projects say of a host in which that tenant has a share.

use std::collections::{BTreeSet, HashSet};

use aplomb_api::{Account, Finding, Share, SubjectKind, Verdict};

use super::state::{self, Key, State};
use crate::app::App;
use crate::failure::Result;
use crate::store::row;

/// Between the tenant and the name of such a project. No name holds it.
pub const SEPARATOR: &str = "\t";

/// For the hosts among `own`: each state with the tenant of the host, and the shares between the two.
pub async fn states(app: &App, own: &[State]) -> Result<(Vec<(String, State)>, Vec<Share>)> {
    let tenants: BTreeSet<&str> = own.iter().map(|state| &*state.key.tenant).collect();
    let mut shares =
        crate::shares::list(app, tenants.first().filter(|_| tenants.len() == 1).unwrap_or(&"")).await?;
    shares.retain(|share| tenants.contains(&*share.tenant));
    let (mut found, pairs): (_, BTreeSet<_>) =
        (Vec::new(), shares.iter().map(|it| (&*it.owner, &*it.tenant)).collect());
    for (owner, tenant) in pairs {
        let between: Vec<_> = shares.iter().filter(|it| it.owner == owner && it.tenant == tenant).collect();
        let hosts = own
            .iter()
            .map(|state| &state.key)
            .filter(|key| key.kind == SubjectKind::Host && key.tenant == tenant);
        let hosts: HashSet<&str> = hosts
            .map(|key| &*key.name)
            .filter(|name| between.iter().any(|it| it.covers_host(name)))
            .collect();
        let wanted = hosts.into_iter().map(|name| row![owner, SubjectKind::Host.as_str(), name]).collect();
        let states = state::of_subjects(&mut *app.store.read().acquire().await?, wanted).await?;
        found.extend(
            states.into_iter().filter(|it| !it.key.project.is_empty()).map(|it| (tenant.to_owned(), it)),
        );
    }
    Ok((found, shares))
}

/// As one more project of the host's tenant.
pub fn adopted((tenant, state): (String, State)) -> State {
    let project = format!("{}{SEPARATOR}{}", state.key.tenant, state.key.project);
    State { key: Key { tenant, project, ..state.key }, ..state }
}

/// The host's owner sees only the findings on shared resources, and that there are others.
pub fn narrow(account: &mut Account, host: &str, shares: &[Share]) {
    let shares: Vec<_> =
        shares.iter().filter(|it| it.owner == account.tenant && it.covers_host(host)).collect();
    let is_shown = |finding: &Finding| {
        let is_shared =
            |resource: &str| finding.machine.is_none() && shares.iter().any(|it| it.covers(resource));
        finding.reason == "silent" || finding.resource.as_deref().is_some_and(is_shared)
    };
    let (shown, others): (Vec<_>, Vec<_>) =
        std::mem::take(&mut account.findings).into_iter().partition(is_shown);
    let (worst, detail) =
        (Verdict::of(&others), format!("It has other findings, which {} can see.", account.tenant));
    account.findings = shown;
    account
        .findings
        .extend((worst != Verdict::Agrees).then(|| Finding::new("unknown", "not-shared", worst, detail)));
}
