//! The agents of each tenant, and their connections.

mod enrolment;
mod hub;
mod link;

use std::time::Duration;

use aplomb_api::{Agent, Event, Permission};
use axum::Json;
use axum::extract::State;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde::Deserialize;

use crate::access::{Scope, credentials};
use crate::app::App;
use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::input::Path;
use crate::routes::{Access, Route};
use crate::store::{self, Store};
use crate::{events, orders};

/// An agent asks for orders at least twice in this time.
const SILENCE: Duration = Duration::from_secs(120);

/// What a replica keeps for its agents.
pub struct Agents {
    hub: hub::Hub,
    enrolments: enrolment::Desk,
    link: link::Link,
}

#[derive(Deserialize)]
struct Named {
    host: String,
}

impl Agents {
    pub fn start(store: &Store) -> Agents {
        Agents {
            hub: hub::Hub::start(store.clone()),
            enrolments: enrolment::Desk::start(store.clone()),
            link: link::Link::start(store.clone()),
        }
    }
}

pub fn begin_work(app: &App) {
    app.every(Duration::from_secs(1), link::note_sightings);
}

pub fn routes() -> Vec<Route> {
    let own = vec![
        Route::get(
            "/api/v1/tenants/{tenant}/agents",
            Access::Tenant(Permission::View),
            async |State(app): State<App>, scope: Scope| list(&app, &scope.tenant).await.map(Json),
            "The enrolled agents, and when each was last seen",
        )
        .gives::<Vec<Agent>>(),
        Route::delete(
            "/api/v1/tenants/{tenant}/agents/{host}",
            Access::Tenant(Permission::Administer),
            async |State(app): State<App>, scope: Scope, Path(Named { host }): Path<Named>| {
                revoke(&app, &scope, &host).await.map(Json)
            },
            "Revoke an agent",
        ),
    ];
    [own, enrolment::routes(), link::routes()].into_iter().flatten().collect()
}

fn silent_before() -> i64 {
    store::now() - store::milliseconds(SILENCE)
}

/// By host.
pub async fn list(app: &App, tenant: &str) -> Result<Vec<Agent>> {
    read(app, tenant, None).await
}

pub async fn get(app: &App, tenant: &str, host: &str) -> Result<Option<Agent>> {
    Ok(read(app, tenant, Some(host)).await?.pop())
}

async fn read(app: &App, tenant: &str, only: Option<&str>) -> Result<Vec<Agent>> {
    type Row = (String, Option<String>, i64, Option<i64>, Option<i64>);
    let sql = "SELECT host, version, enrolled, seen, revoked FROM agents \
               WHERE tenant = $1 AND host = COALESCE($2, host)";
    let mut rows: Vec<Row> = sqlx::query_as(sql).bind(tenant).bind(only).fetch_all(app.store.read()).await?;
    rows.sort();
    let agent = |(host, version, enrolled, seen, revoked): Row| Agent {
        connected: revoked.is_none() && seen > Some(silent_before()),
        enrolled: store::time(enrolled),
        seen: seen.map(store::time),
        revoked: revoked.map(store::time),
        host,
        version,
    };
    Ok(rows.into_iter().map(agent).collect())
}

/// The hosts that may get orders.
pub async fn in_force(connection: &mut sqlx::AnyConnection, tenant: &str) -> Result<Vec<String>> {
    let sql = "SELECT host FROM agents WHERE tenant = $1 AND revoked IS NULL";
    Ok(sqlx::query_scalar(sql).bind(tenant).fetch_all(connection).await?)
}

pub async fn revoke(app: &App, scope: &Scope, host: &str) -> Result<()> {
    let mut write = app.store.write().await?;
    let sql = "UPDATE agents SET revoked = $1 WHERE tenant = $2 AND host = $3 AND revoked IS NULL \
               RETURNING credential";
    let query = sqlx::query_scalar(sql).bind(store::now()).bind(&scope.tenant).bind(host);
    let found: Vec<String> = query.fetch_all(&mut *write).await?;
    let id = found.first().ok_or_else(|| Failure::missing(format!("`{host}` has no agent in force")))?;
    credentials::revoke(&mut write, &scope.tenant, "agent", id).await?;
    orders::close_for_host(&mut write, &scope.tenant, host).await?;
    let detail = format!("Revoked the agent of {host}.");
    scope.audit(&mut write, "agent.revoke", &detail).await?;
    events::emit(&mut write, vec![event(&scope.tenant, host, "revoked", detail)]).await?;
    write.signal(Signal::Orders);
    write.commit().await
}

fn event(tenant: &str, host: &str, result: &str, message: String) -> Event {
    Event { host: Some(host.to_owned()), ..Event::new(tenant, "agent", message) }.with("result", result)
}

pub async fn register(app: &App, registry: &mut Registry) -> Result<()> {
    let sql = "SELECT tenant, CASE WHEN revoked IS NOT NULL THEN 'revoked' WHEN seen > $1 THEN 'connected' \
               ELSE 'silent' END, COUNT(*) FROM agents GROUP BY 1, 2";
    let rows: Vec<(String, String, i64)> =
        sqlx::query_as(sql).bind(silent_before()).fetch_all(app.store.read()).await?;
    let agents = Family::<[(&str, String); 2], Gauge>::default();
    for (tenant, state, count) in rows {
        agents.get_or_create(&[("tenant", tenant), ("state", state)]).set(count);
    }
    registry.register("agents", "Agents that are connected, silent or revoked", agents);
    let waiting = ConstGauge::new(app.agents.hub.count() as i64);
    registry.register("agents_waiting", "Agents that wait for orders on this replica", waiting);
    Ok(())
}
