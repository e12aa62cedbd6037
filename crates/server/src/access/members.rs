//! The roles of people and of their groups.

use aplomb_api::{Grant, Member, Permission, Role, from_word, word_of};
use axum::Json;
use axum::extract::State;
use serde::Deserialize;

use super::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path, require_name};
use crate::routes::{Access, Route};
use crate::store::{Store, query_many, row};

const GROUP: &str = "group:";

#[derive(Deserialize)]
struct Named {
    who: String,
}

pub fn routes() -> Vec<Route> {
    let (admin, example) = (Permission::Administer, Member { who: "group:sre".into(), role: Role::Operator });
    [
        ("/api/v1/members", "/api/v1/members/{who}", Access::Organisation(admin)),
        ("/api/v1/tenants/{tenant}/members", "/api/v1/tenants/{tenant}/members/{who}", Access::Tenant(admin)),
    ]
    .into_iter()
    .flat_map(|(all, one, access)| {
        [
            Route::get(all, access, list, "Who has which role").gives::<Vec<Member>>(),
            Route::post(all, access, add, "Give a role").takes(example.clone()).gives::<Member>(),
            Route::delete(one, access, remove, "Take all roles from a person or a group"),
        ]
    })
    .collect()
}

/// An address is the same in capitals. A group's name may not be.
fn normal(who: &str) -> String {
    if who.starts_with(GROUP) { who.to_owned() } else { who.to_ascii_lowercase() }
}

pub async fn grants_of(store: &Store, person: &str, groups: &[String]) -> Result<Vec<Grant>> {
    let own = Some(normal(person)).filter(|own| !own.starts_with(GROUP));
    let names =
        groups.iter().map(|group| format!("{GROUP}{group}")).chain(own).map(|who| row![who]).collect();
    let sql = "WITH wanted (who) AS (VALUES {rows}) SELECT DISTINCT tenant, role FROM wanted JOIN members USING (who)";
    let rows = query_many::<(String, String)>(&mut *store.read().acquire().await?, sql, names).await?;
    let grant = |(tenant, role): (String, String)| {
        Ok(Grant { tenant: Some(tenant).filter(|name| !name.is_empty()), role: from_word(&role)? })
    };
    rows.into_iter().map(grant).collect()
}

async fn list(State(app): State<App>, scope: Scope) -> Result<Json<Vec<Member>>> {
    let query = sqlx::query_as("SELECT who, role FROM members WHERE tenant = $1 ORDER BY who, role");
    let rows: Vec<(String, String)> = query.bind(&scope.tenant).fetch_all(app.store.read()).await?;
    let members = rows.into_iter().map(|(who, role)| Ok(Member { who, role: from_word(&role)? }));
    members.collect::<Result<_>>().map(Json)
}

async fn add(State(app): State<App>, scope: Scope, Body(member): Body<Member>) -> Result<Json<Member>> {
    let (who, role) = (normal(member.who.trim()), word_of(member.role));
    require_name("a member's name", &who)?;
    if !who.contains('@') && !who.starts_with(GROUP) {
        return Err(Failure::invalid(format!("`{who}` is neither an email address nor `{GROUP}NAME`")));
    }
    let mut write = app.store.write().await?;
    let sql = "INSERT INTO members (who, tenant, role) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    sqlx::query(sql).bind(&who).bind(&scope.tenant).bind(&role).execute(&mut *write).await?;
    scope.audit(&mut write, "member.add", &format!("Gave {who} the role {role}.")).await?;
    write.commit().await?;
    Ok(Json(Member { who, ..member }))
}

async fn remove(State(app): State<App>, scope: Scope, Path(Named { who }): Path<Named>) -> Result<Json<()>> {
    let (who, mut write) = (normal(&who), app.store.write().await?);
    let query =
        sqlx::query("DELETE FROM members WHERE who = $1 AND tenant = $2").bind(&who).bind(&scope.tenant);
    if query.execute(&mut *write).await?.rows_affected() == 0 {
        return Err(Failure::missing(format!("{who} has no role here")));
    }
    scope.audit(&mut write, "member.remove", &format!("Took all roles from {who}.")).await?;
    write.commit().await.map(Json)
}
