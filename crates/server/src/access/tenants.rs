//! Tenants: the teams that own projects, hosts and stacks.

use aplomb_api::{Identity, Permission, Tenant};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::{Caller, Scope, guard};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::Body;
use crate::routes::{Access, Route};
use crate::store::{self, Store};

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/api/v1/me", Access::Anyone, me, "Who you are, and your roles")
            .by_project()
            .gives::<Identity>(),
        Route::get("/api/v1/tenants", Access::Anyone, list, "The tenants that you may see")
            .gives::<Vec<Tenant>>(),
        Route::post("/api/v1/tenants", Access::Organisation(Permission::Administer), add, "Add a tenant")
            .takes(Tenant { name: "payments".into() })
            .gives::<Tenant>(),
    ]
}

pub async fn require(store: &Store, name: &str) -> Result<()> {
    let found = sqlx::query("SELECT name FROM tenants WHERE name = $1").bind(name);
    let found = found.fetch_optional(store.read()).await?;
    found.map(drop).ok_or_else(|| Failure::missing(format!("there is no tenant `{name}`")))
}

/// By name. An `Access::Anyone` route shows nothing outside these.
pub async fn visible_tenants(app: &App, caller: &Caller) -> Result<Vec<String>> {
    let mut visible = Vec::new();
    for name in
        sqlx::query_scalar::<_, String>("SELECT name FROM tenants").fetch_all(app.store.read()).await?
    {
        match guard::authorise(app, caller, Permission::View, &name).await {
            Err(refusal) if refusal.status == StatusCode::FORBIDDEN => {}
            allowed => visible.push(allowed.map(|()| name)?),
        }
    }
    visible.sort();
    Ok(visible)
}

async fn me(scope: Scope) -> Json<Identity> {
    Json(scope.caller.identity())
}

async fn list(State(app): State<App>, scope: Scope) -> Result<Json<Vec<Tenant>>> {
    Ok(Json(visible_tenants(&app, &scope.caller).await?.into_iter().map(|name| Tenant { name }).collect()))
}

async fn add(State(app): State<App>, scope: Scope, Body(tenant): Body<Tenant>) -> Result<Json<Tenant>> {
    let name = &tenant.name;
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !(1..=63).contains(&name.len()) || name.starts_with('-') || !name.chars().all(fits) {
        return Err(Failure::invalid("a tenant's name has up to 63 small letters, digits and inner hyphens"));
    }
    let mut write = app.store.write().await?;
    let sql = "INSERT INTO tenants (name, created) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    if sqlx::query(sql).bind(name).bind(store::now()).execute(&mut *write).await?.rows_affected() == 0 {
        return Err(Failure::conflict(format!("there is a tenant `{name}` already")));
    }
    let detail = format!("Added the tenant {name}.");
    Scope { tenant: name.clone(), ..scope }.audit(&mut write, "tenant.add", &detail).await?;
    write.commit().await?;
    Ok(Json(tenant))
}
