//! Shares: one tenant owns some resources on another's hosts.

use aplomb_api::{Permission, Share};
use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use crate::access::{Scope, require_tenant};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path, require_name};
use crate::routes::{Access, Route};
use crate::store::{self, Write, execute_many, row};

const MOST_PATTERNS: usize = 100;
const KINDS: [&str; 8] = ["file", "package", "unit", "user", "group", "setting", "pip", "task"];

#[derive(Deserialize)]
struct Named {
    share: String,
}

pub fn routes() -> Vec<Route> {
    let example = Share {
        id: String::new(),
        owner: "platform".into(),
        tenant: "payments".into(),
        hosts: vec!["web*".into()],
        resources: vec!["/etc/ssh".into()],
    };
    let (view, admin) = (Permission::View, Access::Organisation(Permission::Administer));
    vec![
        Route::get("/api/v1/shares", Access::Organisation(view), show, "All shares").gives::<Vec<Share>>(),
        Route::get(
            "/api/v1/tenants/{tenant}/shares",
            Access::Tenant(view),
            show,
            "The shares that bind a tenant",
        )
        .gives::<Vec<Share>>(),
        Route::post("/api/v1/shares", admin, add, "Give a tenant resources on another's hosts")
            .takes(example)
            .gives::<Share>(),
        Route::delete("/api/v1/shares/{share}", admin, remove, "End a share"),
    ]
}

/// Those that the tenant owns, and those on its hosts. '' gives all.
pub async fn list(app: &App, tenant: &str) -> Result<Vec<Share>> {
    let sql = "SELECT document FROM shares WHERE $1 IN ('', owner, tenant) ORDER BY owner, tenant, id";
    let rows: Vec<String> = sqlx::query_scalar(sql).bind(tenant).fetch_all(app.store.read()).await?;
    Ok(rows.iter().map(|document| serde_json::from_str(document)).collect::<Result<_, _>>()?)
}

/// A pattern that could match nothing would protect nothing.
pub fn require_resource(pattern: &str) -> Result<()> {
    require_name("a resource's pattern", pattern)?;
    let full = aplomb_api::with_kind(pattern);
    let fits = match full.split_once(':') {
        Some(("file", path)) => {
            path.starts_with('/') && path.split('/').skip(1).all(|part| !matches!(part, "" | "." | ".."))
        }
        Some(("unit", name)) => name.contains(['.', '*']),
        Some((kind, name)) => (kind == "object" || KINDS.contains(&kind)) && !name.is_empty(),
        None => false,
    };
    fits.then_some(()).ok_or_else(|| {
        Failure::invalid(format!(
            "`{pattern}` names no resource: write a plain absolute path, or KIND:NAME as in unit:ssh.service; \
             the kinds are {}, and object in a stack",
            KINDS.join(", ")
        ))
    })
}

pub fn require_valid(share: &Share) -> Result<()> {
    if share.owner == share.tenant {
        return Err(Failure::invalid("a share is between two tenants"));
    } else if [&share.hosts, &share.resources].iter().any(|list| !(1..=MOST_PATTERNS).contains(&list.len())) {
        return Err(Failure::invalid(format!(
            "a share has 1 to {MOST_PATTERNS} patterns of hosts, and of resources"
        )));
    }
    let mut names = share.hosts.iter().chain([&share.owner, &share.tenant]);
    names.try_for_each(|name| require_name("a share's host or tenant", name))?;
    share.resources.iter().try_for_each(|pattern| require_resource(pattern))
}

async fn show(State(app): State<App>, scope: Scope) -> Result<Json<Vec<Share>>> {
    list(&app, &scope.tenant).await.map(Json)
}

/// Both tenants have it in their log.
async fn audit(write: &mut Write, scope: &Scope, action: &str, verb: &str, share: &Share) -> Result<()> {
    let Share { id, owner, tenant, hosts, resources } = share;
    let (resources, hosts) = (resources.join(", "), hosts.join(", "));
    let detail = format!("{verb} the share {id}, by which {owner} owns {resources} on {hosts} of {tenant}.");
    for tenant in [owner, tenant] {
        Scope { tenant: tenant.clone(), ..scope.clone() }.audit(write, action, &detail).await?;
    }
    Ok(())
}

async fn add(State(app): State<App>, scope: Scope, Body(new): Body<Share>) -> Result<Json<Share>> {
    let share = Share { id: store::new_id()?, ..new };
    require_valid(&share)?;
    for tenant in [&share.owner, &share.tenant] {
        require_tenant(&app.store, tenant).await?;
    }
    let mut write = app.store.write().await?;
    let row = row![&*share.id, &*share.owner, &*share.tenant, serde_json::to_string(&share)?];
    execute_many(&mut write, "INSERT INTO shares (id, owner, tenant, document) VALUES {rows}", vec![row])
        .await?;
    audit(&mut write, &scope, "share.add", "Granted", &share).await?;
    write.commit().await?;
    Ok(Json(share))
}

async fn remove(
    State(app): State<App>,
    scope: Scope,
    Path(Named { share }): Path<Named>,
) -> Result<Json<()>> {
    let mut write = app.store.write().await?;
    let query = sqlx::query_scalar("DELETE FROM shares WHERE id = $1 RETURNING document").bind(&share);
    let removed: Vec<String> = query.fetch_all(&mut *write).await?;
    let document = removed.first().ok_or_else(|| Failure::missing(format!("there is no share `{share}`")))?;
    audit(&mut write, &scope, "share.remove", "Ended", &serde_json::from_str(document)?).await?;
    write.commit().await.map(Json)
}
