//! Tokens, sessions and agents' keys. Each is `aplomb_ID_SECRET`, and only a digest of it is stored.
//!
//! A tenant's token ends in `_TENANT`.

use std::collections::HashMap;
use std::time::Duration;

use aplomb_api::{Grant, Issued, Role};
use serde::{Deserialize, Serialize};

use super::{Caller, members};
use crate::app::App;
use crate::failure::Result;
use crate::store::{self, Batcher, Store, Write, execute_many, query_many, row};

/// Expired tokens stay in their list for this long.
const GRACE: Duration = Duration::from_secs(30 * 86400);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Holder {
    /// `made_by` is who asked for it, then who made that one's token, and so on.
    Token {
        name: String,
        role: Role,
        project: Option<String>,
        made_by: Vec<String>,
    },
    /// Roles are looked up at each request, so that taking one away works at once.
    Session {
        person: String,
        groups: Vec<String>,
    },
    /// A session made with the token of this id. Its caller is that token, for as long as both last.
    Browser {
        token: String,
    },
    Agent {
        host: String,
    },
    /// Good once, for that host or for any.
    Enrolment {
        host: Option<String>,
    },
}

impl Holder {
    pub fn name(&self) -> String {
        match self {
            Holder::Token { name, .. } => format!("token:{name}"),
            Holder::Session { person, .. } => person.clone(),
            Holder::Browser { token } => format!("browser:{token}"),
            Holder::Agent { host } => format!("agent:{host}"),
            Holder::Enrolment { .. } => "enrolment".into(),
        }
    }
}

#[derive(Clone)]
struct Stored {
    digest: String,
    tenant: String,
    holder: String,
}

/// Asks the database each time, so that revoking works at once on every replica.
pub struct Finder(Batcher<String, Option<Stored>>);

impl Finder {
    pub fn start(store: Store) -> Finder {
        Finder(Batcher::start(move |ids| find(store.clone(), ids)))
    }
}

async fn find(store: Store, ids: Vec<String>) -> Result<Vec<Option<Stored>>> {
    let sql = "WITH wanted (id) AS (VALUES {rows}) SELECT id, digest, tenant, holder, expires \
               FROM wanted JOIN credentials USING (id) WHERE revoked IS NULL";
    let wanted = ids.iter().map(|id| row![id.as_str()]).collect();
    let rows = query_many(&mut *store.read().acquire().await?, sql, wanted).await?;
    let found: HashMap<String, Stored> = (rows.into_iter())
        .filter(|row: &(_, _, _, _, Option<i64>)| row.4.is_none_or(|expires| expires > store::now()))
        .map(|(id, digest, tenant, holder, _)| (id, Stored { digest, tenant, holder }))
        .collect();
    Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
}

/// `tenant` is '' for the organisation.
pub async fn issue(
    write: &mut Write,
    tenant: &str,
    holder: &Holder,
    life: Option<Duration>,
) -> Result<Issued> {
    // So a client can keep reports for the tenant while the server is away, and send them with its next token.
    let names_tenant = matches!(holder, Holder::Token { .. }) && !tenant.is_empty();
    let ending = if names_tenant { format!("_{tenant}") } else { String::new() };
    let (id, now, holder) = (store::new_id()?, store::now(), serde_json::to_value(holder)?);
    let token = format!("aplomb_{id}_{}{ending}", store::random_hex::<32>()?);
    let (digest, expires) =
        (blake3::hash(token.as_bytes()), life.map(|life| now + store::milliseconds(life)));
    let sql = "INSERT INTO credentials (id, digest, kind, tenant, holder, created, expires) VALUES {rows}";
    let kind = holder["kind"].as_str();
    let row = row![id.as_str(), digest.to_string(), kind, tenant, holder.to_string(), now, expires];
    execute_many(write, sql, vec![row]).await?;
    Ok(Issued { id, token, expires: expires.map(store::time) })
}

/// `None` if there is no such credential of that tenant and kind, or it was revoked before.
pub async fn revoke(write: &mut Write, tenant: &str, kind: &str, id: &str) -> Result<Option<Holder>> {
    let sql = "UPDATE credentials SET revoked = $1 \
               WHERE id = $2 AND tenant = $3 AND kind = $4 AND revoked IS NULL RETURNING holder";
    let query = sqlx::query_scalar(sql).bind(store::now()).bind(id).bind(tenant).bind(kind);
    let holders: Vec<String> = query.fetch_all(&mut **write).await?;
    Ok(holders.first().map(|holder| serde_json::from_str(holder)).transpose()?)
}

/// Ids are looked up many at a time, so one that the database refuses would fail other callers.
pub fn id_in(token: &str) -> Option<&str> {
    let (id, _) = token.strip_prefix("aplomb_")?.split_once('_')?;
    id.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(id)
}

/// `None` for one that is wrong, expired or revoked.
pub async fn identify(app: &App, token: &str) -> Result<Option<Caller>> {
    let Some(mut id) = id_in(token).map(str::to_owned) else { return Ok(None) };
    let found = app.credentials.0.submit(id.clone()).await?;
    // `Hash` compares in constant time.
    let fits =
        |it: &Stored| it.digest.parse::<blake3::Hash>().is_ok_and(|it| it == blake3::hash(token.as_bytes()));
    let Some(Stored { tenant, holder, .. }) = found.filter(fits) else { return Ok(None) };
    let mut holder = serde_json::from_str(&holder)?;
    if let Holder::Browser { token } = holder {
        let Some(behind) = app.credentials.0.submit(token.clone()).await? else { return Ok(None) };
        (id, holder) = (token, serde_json::from_str(&behind.holder)?);
    }
    let grants = match &holder {
        Holder::Token { role, .. } => {
            vec![Grant { tenant: Some(tenant.clone()).filter(|name| !name.is_empty()), role: *role }]
        }
        Holder::Session { person, groups } => members::grants_of(&app.store, person, groups).await?,
        _ => Vec::new(),
    };
    Ok(Some(Caller { credential: id, holder, tenant, grants }))
}

pub async fn drop_expired(app: App) -> Result<()> {
    let mut write = app.store.write().await?;
    let before = store::now() - store::milliseconds(GRACE);
    sqlx::query("DELETE FROM credentials WHERE expires < $1").bind(before).execute(&mut *write).await?;
    write.commit().await
}
