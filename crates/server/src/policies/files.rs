//! The files of the baseline, and of each tenant.

use aplomb_api::{Permission, PolicyFile};
use aplomb_policy::Rules;
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use sqlx::AnyConnection;

use super::cache;
use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path};
use crate::routes::{Access, Route};

const LONGEST_NAME: usize = 100;
const EXAMPLE: &str = "@id(\"keep-backups\")\nforbid (principal, action == Action::\"destroy\", resource)\n\
                       when { resource.path like \"/srv/backup/*\" };\n";

#[derive(Deserialize)]
struct Named {
    policy: String,
}

pub fn routes() -> Vec<Route> {
    let example = PolicyFile { name: "backups".into(), text: EXAMPLE.into() };
    type Reach = fn(Permission) -> Access;
    let places: [(_, _, Reach); 2] = [
        ("/api/v1/policies", "/api/v1/policies/{policy}", Access::Organisation),
        ("/api/v1/tenants/{tenant}/policies", "/api/v1/tenants/{tenant}/policies/{policy}", Access::Tenant),
    ];
    let routes = |(all, one, access): (_, _, Reach)| {
        let admin = access(Permission::Administer);
        [
            Route::get(all, access(Permission::View), show, "The files of policies")
                .gives::<Vec<PolicyFile>>(),
            Route::post(all, admin, put, "Add or replace a file of policies").takes(example.clone()),
            Route::delete(one, admin, remove, "Remove a file of policies"),
        ]
    };
    places.into_iter().flat_map(routes).collect()
}

/// By name. `tenant` is '' for the baseline.
pub async fn list(app: &App, tenant: &str) -> Result<Vec<PolicyFile>> {
    stored(&mut *app.store.read().acquire().await?, tenant).await
}

pub(super) async fn stored(connection: &mut AnyConnection, tenant: &str) -> Result<Vec<PolicyFile>> {
    let query = sqlx::query_as("SELECT name, text FROM policies WHERE tenant = $1").bind(tenant);
    let mut rows: Vec<(String, String)> = query.fetch_all(connection).await?;
    rows.sort();
    Ok(rows.into_iter().map(|(name, text)| PolicyFile { name, text }).collect())
}

/// It becomes a file's name in an export.
pub fn require_file_name(name: &str) -> Result<()> {
    let fits = |letter: char| letter.is_alphanumeric() || "-_. ".contains(letter);
    if name.len() > LONGEST_NAME || !name.starts_with(char::is_alphanumeric) || !name.chars().all(fits) {
        return Err(Failure::invalid(format!(
            "a policy file's name starts with a letter or a digit, and has up to {LONGEST_NAME} of those, spaces and `-_.`"
        )));
    }
    Ok(())
}

async fn show(State(app): State<App>, scope: Scope) -> Result<Json<Vec<PolicyFile>>> {
    list(&app, &scope.tenant).await.map(Json)
}

async fn put(State(app): State<App>, scope: Scope, Body(file): Body<PolicyFile>) -> Result<Json<()>> {
    require_file_name(&file.name)?;
    if file.text.contains('\0') {
        return Err(Failure::invalid(format!("{} holds a NUL", file.name)));
    }
    let others = |mut files: Vec<PolicyFile>| {
        files.retain(|other| other.name != file.name);
        files
    };
    // Compiling takes too long for a write.
    let before = others(list(&app, &scope.tenant).await?);
    let all = [before.clone(), vec![file.clone()]].concat();
    app.policies.in_turn(&scope.tenant, move || Rules::compile(&all).map(drop)).await?;
    let mut write = app.store.write().await?;
    if others(stored(&mut write, &scope.tenant).await?) != before {
        return Err(Failure::conflict("another file of the set has just changed: try again"));
    }
    let sql = "INSERT INTO policies (tenant, name, text) VALUES ($1, $2, $3) \
               ON CONFLICT (tenant, name) DO UPDATE SET text = excluded.text";
    sqlx::query(sql).bind(&scope.tenant).bind(&file.name).bind(&file.text).execute(&mut *write).await?;
    let detail = format!("Put the policies {} (BLAKE3 {}).", file.name, blake3::hash(file.text.as_bytes()));
    scope.audit(&mut write, "policy.put", &detail).await?;
    cache::publish(&app, write, &scope.tenant).await.map(Json)
}

async fn remove(
    State(app): State<App>,
    scope: Scope,
    Path(Named { policy }): Path<Named>,
) -> Result<Json<()>> {
    let mut write = app.store.write().await?;
    let query =
        sqlx::query("DELETE FROM policies WHERE tenant = $1 AND name = $2").bind(&scope.tenant).bind(&policy);
    if query.execute(&mut *write).await?.rows_affected() == 0 {
        return Err(Failure::missing(format!("there is no file of policies `{policy}` here")));
    }
    scope.audit(&mut write, "policy.remove", &format!("Removed the policies {policy}.")).await?;
    cache::publish(&app, write, &scope.tenant).await.map(Json)
}
