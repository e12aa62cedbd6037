//! Exceptions. Each judgement looks at their expiry, so nothing has to sweep them away in time.

use aplomb_api::{Exception, Permission};
use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use sqlx::AnyConnection;

use super::cache;
use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path, require_name};
use crate::routes::{Access, Route};
use crate::shares::require_resource;
use crate::store::{self, execute_many, row};

const LONGEST_DAYS: i64 = 366;
const MOST: usize = 500;

#[derive(Deserialize)]
struct Named {
    exception: String,
}

pub fn routes() -> Vec<Route> {
    let example = Exception {
        id: String::new(),
        policy: "keep-backups".into(),
        baseline: false,
        tenant: "payments".into(),
        project: None,
        host: Some("web*".into()),
        resource: None,
        reason: "The backups move to another disk.".into(),
        expires: Timestamp::now() + SignedDuration::from_hours(24),
    };
    let (view, admin) = (Permission::View, Permission::Administer);
    let (all, one) =
        ("/api/v1/tenants/{tenant}/exceptions", "/api/v1/tenants/{tenant}/exceptions/{exception}");
    vec![
        Route::get("/api/v1/exceptions", Access::Organisation(view), show, "The exceptions of all tenants")
            .gives::<Vec<Exception>>(),
        Route::get(all, Access::Tenant(view), show, "The exceptions that hold").gives::<Vec<Exception>>(),
        Route::post(
            all,
            Access::Tenant(admin),
            add,
            "Set a policy aside for a time; the path gives the tenant",
        )
        .takes(example)
        .gives::<Exception>(),
        Route::delete(one, Access::Tenant(admin), remove, "End an exception now"),
    ]
}

/// Those that hold, the soonest to expire first. '' gives those of all tenants.
pub async fn list(app: &App, tenant: &str) -> Result<Vec<Exception>> {
    live(&mut *app.store.read().acquire().await?, tenant).await
}

pub(super) async fn live(connection: &mut AnyConnection, tenant: &str) -> Result<Vec<Exception>> {
    let sql =
        "SELECT document FROM exceptions WHERE $1 IN ('', tenant) AND expires > $2 ORDER BY expires, id";
    let rows: Vec<String> =
        sqlx::query_scalar(sql).bind(tenant).bind(store::now()).fetch_all(connection).await?;
    Ok(rows.iter().map(|document| serde_json::from_str(document)).collect::<Result<_, _>>()?)
}

pub fn require_valid(exception: &Exception) -> Result<()> {
    require_name("an exception's policy", &exception.policy)?;
    require_name("an exception's reason", exception.reason.trim())?;
    let mut narrowing = exception.project.iter().chain(&exception.host);
    narrowing.try_for_each(|name| require_name("an exception's project or host", name))?;
    exception.resource.as_deref().map_or(Ok(()), require_resource)
}

/// Such as "the baseline policy `x` on web*".
pub fn describe(exception: &Exception) -> String {
    let Exception { policy, baseline, project, host, resource, .. } = exception;
    let narrowing = [(" for ", resource), (" on ", host), (" in ", project)].into_iter();
    let narrowing: String =
        narrowing.filter_map(|(word, name)| Some(format!("{word}{}", name.as_ref()?))).collect();
    format!("the {} policy `{policy}`{narrowing}", if *baseline { "baseline" } else { "tenant" })
}

async fn show(State(app): State<App>, scope: Scope) -> Result<Json<Vec<Exception>>> {
    list(&app, &scope.tenant).await.map(Json)
}

async fn require_possible(app: &App, scope: &Scope, exception: &Exception) -> Result<()> {
    if exception.baseline && !scope.caller.has_role_for(Permission::Administer, "") {
        return Err(Failure::forbidden("only an admin of the organisation can except the baseline"));
    }
    require_valid(exception)?;
    let life = exception.expires.duration_since(Timestamp::now());
    if !life.is_positive() || life > SignedDuration::from_hours(24 * LONGEST_DAYS) {
        return Err(Failure::invalid(format!("an exception expires in the next {LONGEST_DAYS} days")));
    }
    app.policies.refresh(&app.store).await?;
    let (sets, id) = (app.policies.sets(&scope.tenant), &exception.policy);
    Err(Failure::missing(match (exception.baseline, sets.baseline.rules.has(id), sets.own.rules.has(id)) {
        (true, true, _) | (false, _, true) => return Ok(()),
        (true, ..) => format!("the baseline has no policy with the @id `{id}`"),
        (false, true, _) => {
            format!("`{id}` is the baseline's: an admin of the organisation can pass --baseline")
        }
        (false, ..) => format!("the tenant has no policy with the @id `{id}`"),
    }))
}

async fn add(State(app): State<App>, scope: Scope, Body(new): Body<Exception>) -> Result<Json<Exception>> {
    let exception = Exception { id: store::new_id()?, tenant: scope.tenant.clone(), ..new };
    require_possible(&app, &scope, &exception).await?;
    let Exception { id, tenant, expires, reason, .. } = &exception;
    let mut write = app.store.write().await?;
    sqlx::query("DELETE FROM exceptions WHERE expires <= $1").bind(store::now()).execute(&mut *write).await?;
    if live(&mut write, tenant).await?.len() >= MOST {
        return Err(Failure::conflict(format!("a tenant has at most {MOST} exceptions")));
    }
    let row =
        row![id.as_str(), tenant.as_str(), expires.as_millisecond(), serde_json::to_string(&exception)?];
    execute_many(
        &mut write,
        "INSERT INTO exceptions (id, tenant, expires, document) VALUES {rows}",
        vec![row],
    )
    .await?;
    let detail = format!("Set {} aside until {expires:.0}, as {id}: {reason}", describe(&exception));
    scope.audit(&mut write, "exception.add", &detail).await?;
    cache::publish(&app, write, tenant).await?;
    Ok(Json(exception))
}

async fn remove(
    State(app): State<App>,
    scope: Scope,
    Path(Named { exception }): Path<Named>,
) -> Result<Json<()>> {
    let mut write = app.store.write().await?;
    let found = live(&mut write, &scope.tenant).await?.into_iter().find(|one| one.id == exception);
    let found = found.ok_or_else(|| Failure::missing(format!("no exception `{exception}` holds here")))?;
    sqlx::query("DELETE FROM exceptions WHERE id = $1").bind(&found.id).execute(&mut *write).await?;
    let detail = format!("Ended the exception {exception} from {}.", describe(&found));
    scope.audit(&mut write, "exception.remove", &detail).await?;
    cache::publish(&app, write, &scope.tenant).await.map(Json)
}
