//! Cedar policy: what is stored of it, and where it is asked.

mod cache;
pub mod exceptions;
pub mod files;

use std::collections::{BTreeSet, HashMap, HashSet};

use aplomb_api::{Changes, Decision, Denial, Exception, Permission, PolicyFile, Ruling, Share, word_of};
use aplomb_policy::{Subject, Submission};
use axum::Json;
use axum::extract::State;
pub use cache::Cache;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::{Caller, Holder, Scope};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::routes::{Access, Route};
use crate::shares;
use crate::store::{query_many, row};

const NAMED_DENIALS: usize = 5;

/// All that a tenant's plans are judged by.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InForce {
    pub baseline: Vec<PolicyFile>,
    pub policies: Vec<PolicyFile>,
    pub exceptions: Vec<Exception>,
    pub shares: Vec<Share>,
}

pub fn routes() -> Vec<Route> {
    let (path, access) = ("/api/v1/tenants/{tenant}/policy", Access::Tenant(Permission::View));
    let all =
        Route::get(path, access, in_force, "The baseline, and the tenant's policies, exceptions and shares");
    [vec![all.by_project().gives::<InForce>()], files::routes(), exceptions::routes()]
        .into_iter()
        .flatten()
        .collect()
}

async fn in_force(State(app): State<App>, Scope { tenant, caller }: Scope) -> Result<Json<InForce>> {
    let mut exceptions = exceptions::list(&app, &tenant).await?;
    exceptions
        .retain(|one| one.project.as_ref().is_none_or(|project| caller.require_project(project).is_ok()));
    Ok(Json(InForce {
        baseline: files::list(&app, "").await?,
        policies: files::list(&app, &tenant).await?,
        exceptions,
        shares: shares::list(&app, &tenant).await?,
    }))
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::internal)?.map_err(Failure::invalid)
}

/// Judges a plan of the scope's tenant by what is stored at this moment. `author` is who submitted it.
pub async fn judge(
    app: &App,
    scope: &Scope,
    plan: Changes,
    author: &str,
    approvals: u32,
) -> Result<Decision> {
    // Another project may have exceptions.
    plan.project.iter().try_for_each(|project| scope.caller.require_project(project))?;
    app.policies.refresh(&app.store).await?;
    let (sets, author) = (app.policies.sets(&scope.tenant), author.to_owned());
    let shares = shares::list(app, &scope.tenant).await?;
    let foreign = match sets.baseline.rules.reads_foreign() {
        true => foreign_hosts(app, &scope.tenant, &plan, &shares).await?,
        false => HashSet::new(),
    };
    let work = move || {
        sets.bench().plan(&Submission {
            plan: &plan,
            author: &author,
            approvals,
            shares: &shares,
            foreign: &foreign,
        })
    };
    app.policies.in_turn(&scope.tenant, work).await
}

/// Those that another tenant had first, so that reporting on one does not make it this tenant's.
async fn foreign_hosts(app: &App, tenant: &str, plan: &Changes, shares: &[Share]) -> Result<HashSet<String>> {
    let hosts = plan.changes.iter().filter_map(|change| change.host.as_deref());
    let hosts: BTreeSet<&str> = hosts.filter(|host| *host != "localhost" && !host.contains('\0')).collect();
    let sql = "WITH wanted (host) AS (VALUES {rows}) SELECT wanted.host, subjects.tenant, MIN(subjects.created) \
               FROM wanted CROSS JOIN tenants CROSS JOIN subjects \
               WHERE subjects.tenant = tenants.name AND subjects.kind = 'host' AND subjects.name = wanted.host \
               GROUP BY wanted.host, subjects.tenant";
    let wanted = hosts.into_iter().map(|host| row![host]).collect();
    let rows: Vec<(String, String, i64)> =
        query_many(&mut *app.store.read().acquire().await?, sql, wanted).await?;
    let own: HashMap<&String, i64> =
        rows.iter().filter(|row| row.1 == tenant).map(|row| (&row.0, row.2)).collect();
    let was_first = |(host, other, since): &&(String, String, i64)| {
        let is_guest =
            |share: &Share| share.owner == *other && share.tenant == tenant && share.covers_host(host);
        own.get(host).is_none_or(|own| since < own) && !shares.iter().any(is_guest)
    };
    Ok(rows.iter().filter(was_first).map(|row| row.0.clone()).collect())
}

/// For a caller whose role has the permission. `tenant` is '' for the organisation.
pub async fn admit(app: &App, caller: &Caller, permission: Permission, tenant: &str) -> Result<()> {
    // No policy keeps the organisation's admin from reading and mending policy.
    let may_mend = matches!(permission, Permission::View | Permission::Administer)
        && caller.has_role_for(Permission::Administer, "");
    if may_mend || !app.policies.governs(Subject::Access, tenant) {
        return Ok(());
    }
    let mut sets = app.policies.sets(tenant);
    // A tenant cannot shut the organisation out.
    if caller.has_role_for(permission, "") {
        sets.leave_own_out();
    }
    let (asker, project) = (asker(caller, tenant), caller.project().map(String::from));
    let decision = off_thread(move || sets.bench().access(&asker, permission, project.as_deref())).await?;
    require_allowed(&decision, &format!("{} may not {}", caller.name(), word_of(permission)), Denial::cause)
}

/// Call it outside any write. `playbook` is empty if the order names none.
pub async fn admit_order(
    app: &App,
    scope: &Scope,
    kind: &str,
    playbook: &str,
    hosts: &[String],
) -> Result<()> {
    if !app.policies.governs(Subject::Order, &scope.tenant) {
        return Ok(());
    }
    let (sets, asker) = (app.policies.sets(&scope.tenant), asker(&scope.caller, &scope.tenant));
    let (kind, playbook, hosts) = (kind.to_owned(), playbook.to_owned(), hosts.to_vec());
    let work = move || sets.bench().order(&asker, &kind, &playbook, &hosts);
    let decision = app.policies.in_turn(&scope.tenant, work).await?;
    require_allowed(&decision, "policy denies the order", Denial::to_string)
}

fn require_allowed(decision: &Decision, refusal: &str, show: fn(&Denial) -> String) -> Result<()> {
    if decision.ruling == Ruling::Allowed {
        return Ok(());
    }
    let causes = aplomb_pytext::abridge(decision.denials.iter().map(show), NAMED_DENIALS, "; ");
    Err(Failure::forbidden(format!("{refusal}: {causes}")))
}

fn asker(caller: &Caller, tenant: &str) -> aplomb_policy::Caller {
    aplomb_policy::Caller {
        name: caller.name(),
        roles: caller.grants_in(tenant).map(|grant| word_of(grant.role)).collect(),
        groups: match &caller.holder {
            Holder::Session { groups, .. } => groups.clone(),
            _ => Vec::new(),
        },
    }
}
