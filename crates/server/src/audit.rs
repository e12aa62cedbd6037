//! Who did what. An entry is written in the same transaction as the deed, and never changed.

use aplomb_api::{AuditEntry, AuditHead, Permission};
use axum::Json;
use axum::extract::State;
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use sqlx::AnyConnection;

use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::Query;
use crate::routes::{Access, Route};
use crate::store::{self, Write, execute_many, row};

/// The actor of what is done with the database at hand, and no credential.
pub const OPERATOR: &str = "server";
pub const PAGE: i64 = 200;

type Row = (i64, i64, Option<String>, String, String, String, String);

#[derive(Default, Deserialize, JsonSchema)]
pub struct Paging {
    /// Only entries with a lower number.
    pub before: Option<i64>,
}

pub fn routes() -> Vec<Route> {
    [
        ("/api/v1/audit", Access::Organisation(Permission::View)),
        ("/api/v1/tenants/{tenant}/audit", Access::Tenant(Permission::View)),
    ]
    .map(|(path, access)| {
        Route::get(path, access, list, "The audit log, newest first, 200 entries at a time")
            .asks::<Paging>()
            .gives::<Vec<AuditEntry>>()
    })
    .into()
}

fn entry((number, time, tenant, actor, action, detail, hash): Row) -> AuditEntry {
    AuditEntry { number, time: store::time(time), tenant, actor, action, detail, hash }
}

async fn head(connection: &mut AnyConnection) -> Result<AuditHead> {
    let head = sqlx::query_as("SELECT number, hash FROM audit_head").fetch_optional(connection).await?;
    let (number, hash) = head.ok_or_else(|| Failure::internal("the audit log has lost its head"))?;
    Ok(AuditHead { number, hash })
}

/// `tenant` is '' for the organisation, and `detail` is a sentence.
pub async fn record(write: &mut Write, tenant: &str, actor: &str, action: &str, detail: &str) -> Result<()> {
    let (previous, time) = (head(write).await?, store::now());
    let (number, tenant) = (previous.number + 1, Some(tenant).filter(|name| !name.is_empty()));
    let [actor, action, detail] = [actor, action, detail].map(|text| text.replace(char::is_control, " "));
    let entry = entry((number, time, tenant.map(str::to_owned), actor, action, detail, String::new()));
    let hash = entry.hash_after(&previous.hash);
    let moved = sqlx::query("UPDATE audit_head SET number = $1, hash = $2").bind(number).bind(&hash);
    moved.execute(&mut **write).await?;
    let sql = "INSERT INTO audit (number, time, tenant, actor, action, detail, hash) VALUES {rows}";
    execute_many(write, sql, vec![row![number, time, tenant, entry.actor, entry.action, entry.detail, hash]])
        .await
}

/// Newest first. The organisation's log has those of all tenants too.
pub async fn page(app: &App, tenant: &str, paging: &Paging) -> Result<Vec<AuditEntry>> {
    let query = if tenant.is_empty() {
        "SELECT * FROM audit WHERE number < $1 AND $2 = '' ORDER BY number DESC LIMIT $3"
    } else {
        "SELECT * FROM audit WHERE number < $1 AND tenant = $2 ORDER BY number DESC LIMIT $3"
    };
    let query = sqlx::query_as(query).bind(paging.before.unwrap_or(i64::MAX)).bind(tenant).bind(PAGE);
    Ok(query.fetch_all(app.store.read()).await?.into_iter().map(entry).collect())
}

async fn list(
    State(app): State<App>,
    scope: Scope,
    Query(paging): Query<Paging>,
) -> Result<Json<Vec<AuditEntry>>> {
    page(&app, &scope.tenant, &paging).await.map(Json)
}

/// Follows the chain from its first entry. `known` is a head that was kept elsewhere.
pub async fn verify(connection: &mut AnyConnection, known: Option<&AuditHead>) -> Result<AuditHead> {
    let broken = |cause: String| Err(Failure::conflict(format!("the audit log is broken: {cause}")));
    let (stated, mut reached) = (head(connection).await, AuditHead::default());
    let mut rows = sqlx::query_as("SELECT * FROM audit ORDER BY number").fetch(connection);
    while let Some(next) = rows.try_next().await?.map(entry) {
        if next.number != reached.number + 1 {
            return broken(format!("entry {} is missing", reached.number + 1));
        }
        if next.hash != next.hash_after(&reached.hash) {
            return broken(format!("entry {} was changed", next.number));
        }
        reached = AuditHead { number: next.number, hash: next.hash };
        if known.is_some_and(|known| known.number == reached.number && *known != reached) {
            return broken(format!("it was rewritten at or before entry {}", reached.number));
        }
    }
    if reached.number == 0 {
        return broken("it is empty".into());
    }
    if stated.ok().as_ref() != Some(&reached) || known.is_some_and(|known| known.number > reached.number) {
        return broken(format!("entries after {} are missing", reached.number));
    }
    Ok(reached)
}
