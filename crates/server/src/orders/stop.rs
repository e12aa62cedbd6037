//! The stop: while it stands, there are no orders, and agents apply and repair nothing.

use aplomb_api::{Event, NewStop, Permission, Stop};
use axum::Json;
use axum::extract::State;
use sqlx::AnyConnection;

use crate::access::Scope;
use crate::app::App;
use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::input::{Body, require_name};
use crate::routes::{Access, Route};
use crate::store::{self, Store, Write};
use crate::{events, rollouts};

pub fn routes() -> Vec<Route> {
    let (organisation, tenant): (fn(_) -> _, fn(_) -> _) = (Access::Organisation, Access::Tenant);
    [("/api/v1/stop", organisation), ("/api/v1/tenants/{tenant}/stop", tenant)]
        .into_iter()
        .flat_map(|(path, access)| {
            [
                Route::get(
                    path,
                    access(Permission::View),
                    async |State(app): State<App>, scope: Scope| {
                        standing(&app, &scope.tenant).await.map(Json)
                    },
                    "The stops that hold here",
                )
                .by_project()
                .gives::<Vec<Stop>>(),
                Route::post(
                    path,
                    access(Permission::Order),
                    async |State(app): State<App>, scope: Scope, Body(new): Body<NewStop>| {
                        impose(&app, &scope, &new.reason).await.map(Json)
                    },
                    "Stop all orders, rollouts, pulls and repairs",
                )
                .takes(NewStop { reason: "The load balancer is failing".into() })
                .gives::<Stop>(),
                Route::delete(
                    path,
                    access(Permission::Order),
                    async |State(app): State<App>, scope: Scope| lift(&app, &scope).await.map(Json),
                    "Lift the stop",
                ),
            ]
        })
        .collect()
}

/// The organisation's comes first. `None` stands for every tenant.
async fn read(connection: &mut AnyConnection, only: Option<&str>) -> Result<Vec<Stop>> {
    let sql = "SELECT tenant, reason, made_by, since FROM stops WHERE tenant IN ('', COALESCE($1, tenant)) \
               ORDER BY tenant";
    let rows: Vec<(String, String, String, i64)> =
        sqlx::query_as(sql).bind(only).fetch_all(connection).await?;
    let stops = rows.into_iter().map(|(tenant, reason, made_by, since)| Stop {
        tenant: Some(tenant).filter(|name| !name.is_empty()),
        reason,
        made_by,
        since: store::time(since),
    });
    Ok(stops.collect())
}

pub async fn all(store: &Store) -> Result<Vec<Stop>> {
    read(&mut *store.read().acquire().await?, None).await
}

/// The organisation's and the tenant's.
pub async fn standing(app: &App, tenant: &str) -> Result<Vec<Stop>> {
    read(&mut *app.store.read().acquire().await?, Some(tenant)).await
}

pub async fn require_none(write: &mut Write, tenant: &str) -> Result<()> {
    read(write, Some(tenant)).await?.first().map_or(Ok(()), |stop| Err(Failure::conflict(stop.describe())))
}

/// A second one replaces the reason.
pub async fn impose(app: &App, scope: &Scope, reason: &str) -> Result<Stop> {
    let (reason, since) = (reason.trim(), store::now());
    require_name("a stop's reason", reason)?;
    let mut write = app.store.write().await?;
    let sql = "INSERT INTO stops (tenant, reason, made_by, since) VALUES ($1, $2, $3, $4) ON CONFLICT (tenant) \
               DO UPDATE SET reason = excluded.reason, made_by = excluded.made_by, since = excluded.since";
    let made_by = scope.caller.name();
    sqlx::query(sql).bind(&scope.tenant).bind(reason).bind(&made_by).bind(since).execute(&mut *write).await?;
    let tenant = Some(scope.tenant.clone()).filter(|name| !name.is_empty());
    let stop = Stop { tenant, reason: reason.to_owned(), made_by, since: store::time(since) };
    let sql = "SELECT tenant, id, rollout FROM orders WHERE ended IS NULL AND $1 IN ('', tenant)";
    let open: Vec<(String, String, Option<String>)> =
        sqlx::query_as(sql).bind(&scope.tenant).fetch_all(&mut *write).await?;
    for (tenant, id, rollout) in open {
        super::cancel_waiting(&mut write, &tenant, &id, "A stop came first.").await?;
        if let Some(rollout) = rollout {
            rollouts::abandon(&mut write, &tenant, &rollout, stop.describe()).await?;
        }
    }
    scope.audit(&mut write, "stop.impose", &format!("Stopped all agents: {reason}")).await?;
    announce(write, scope, "imposed", stop.describe()).await?;
    Ok(stop)
}

pub async fn lift(app: &App, scope: &Scope) -> Result<()> {
    let mut write = app.store.write().await?;
    let lifted = sqlx::query("DELETE FROM stops WHERE tenant = $1").bind(&scope.tenant);
    if lifted.execute(&mut *write).await?.rows_affected() == 0 {
        let place = if scope.tenant.is_empty() { "the organisation" } else { "this tenant" };
        return Err(Failure::missing(format!("{place} has no stop of its own")));
    }
    scope.audit(&mut write, "stop.lift", "Lifted the stop.").await?;
    announce(write, scope, "lifted", format!("{} lifted the stop.", scope.caller.name())).await
}

/// To each tenant that it is for, and commits.
async fn announce(mut write: Write, scope: &Scope, result: &str, message: String) -> Result<()> {
    let tenants = sqlx::query_scalar("SELECT name FROM tenants WHERE $1 IN ('', name)").bind(&scope.tenant);
    let tenants: Vec<String> = tenants.fetch_all(&mut *write).await?;
    let news = tenants.iter().map(|tenant| Event::new(tenant, "stop", &message).with("result", result));
    events::emit(&mut write, news.collect()).await?;
    write.signal(Signal::Orders);
    write.commit().await
}
