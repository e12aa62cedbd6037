//! Tokens for CI and the command line: one role, one tenant or all, perhaps one project, and an end.

use std::time::Duration;

use aplomb_api::{Issued, NewToken, Permission, Role, Token, word_of};
use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use super::{Holder, Scope, credentials};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path, require_name};
use crate::routes::{Access, Route};
use crate::store;

pub const LONGEST_LIFE: Duration = Duration::from_secs(366 * 86400);

#[derive(Deserialize)]
struct Named {
    token: String,
}

pub fn routes() -> Vec<Route> {
    let admin = Permission::Administer;
    let example = NewToken { name: "ci".into(), role: Role::Operator, project: None, seconds: 86400 };
    [
        ("/api/v1/tokens", "/api/v1/tokens/{token}", Access::Organisation(admin)),
        ("/api/v1/tenants/{tenant}/tokens", "/api/v1/tenants/{tenant}/tokens/{token}", Access::Tenant(admin)),
    ]
    .into_iter()
    .flat_map(|(all, one, access)| {
        [
            Route::get(all, access, list, "The tokens, without their secrets").gives::<Vec<Token>>(),
            Route::post(all, access, create, "Make a token").takes(example.clone()).gives::<Issued>(),
            Route::delete(one, access, revoke, "Revoke a token, by its id"),
        ]
    })
    .collect()
}

async fn list(State(app): State<App>, scope: Scope) -> Result<Json<Vec<Token>>> {
    let sql = "SELECT id, holder, expires, revoked FROM credentials WHERE tenant = $1 AND kind = 'token' \
               ORDER BY created";
    let rows: Vec<(String, String, i64, Option<i64>)> =
        sqlx::query_as(sql).bind(&scope.tenant).fetch_all(app.store.read()).await?;
    let mut tokens = Vec::new();
    for (id, holder, expires, revoked) in rows {
        if let Holder::Token { name, role, project, made_by } = serde_json::from_str(&holder)? {
            let (made_by, expires) = (made_by.into_iter().next(), store::time(expires));
            tokens.push(Token { id, name, role, project, made_by, expires, revoked: revoked.is_some() });
        }
    }
    Ok(Json(tokens))
}

async fn create(State(app): State<App>, scope: Scope, Body(new): Body<NewToken>) -> Result<Json<Issued>> {
    let (NewToken { name, role, project, .. }, life) = (new.clone(), Duration::from_secs(new.seconds));
    require_name("a token's name", &name)?;
    if life.is_zero() || life > LONGEST_LIFE {
        return Err(Failure::invalid("a token lives for between a second and 366 days"));
    }
    if let Some(project) = &project {
        require_name("a project's name", project)?;
        if scope.tenant.is_empty() || role == Role::Admin {
            return Err(Failure::invalid("a token for one project needs a tenant, and a role below admin"));
        }
    }
    let mut made_by = vec![scope.caller.name()];
    if let Holder::Token { made_by: earlier, .. } = &scope.caller.holder {
        // The first maker stays even if it has the same name, or this token would pass for it.
        let is_kept =
            |(at, name): &(usize, &String)| **name != scope.caller.name() || at + 1 == earlier.len();
        made_by.extend(earlier.iter().enumerate().filter(is_kept).map(|(_, name)| name.clone()));
    }
    let narrowed = project.as_ref().map(|project| format!(" in the project {project}")).unwrap_or_default();
    let (holder, mut write) = (Holder::Token { name, role, project, made_by }, app.store.write().await?);
    let issued = credentials::issue(&mut write, &scope.tenant, &holder, Some(life)).await?;
    let detail = format!("Made the token {} ({}), as {}{narrowed}.", new.name, issued.id, word_of(role));
    scope.audit(&mut write, "token.create", &detail).await?;
    write.commit().await?;
    Ok(Json(issued))
}

async fn revoke(
    State(app): State<App>,
    scope: Scope,
    Path(Named { token }): Path<Named>,
) -> Result<Json<()>> {
    let mut write = app.store.write().await?;
    let holder = credentials::revoke(&mut write, &scope.tenant, "token", &token).await?;
    let holder = holder.ok_or_else(|| Failure::missing("no token in force has this id"))?;
    scope.audit(&mut write, "token.revoke", &format!("Revoked {} ({token}).", holder.name())).await?;
    write.commit().await.map(Json)
}
