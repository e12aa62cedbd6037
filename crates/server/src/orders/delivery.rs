//! An order on one host: from waiting, through its one claim, to its end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aplomb_api::{OrderResult, word_of};

use crate::bus::Signal;
use crate::failure::Result;
use crate::store::{self, Store, Write, execute_many, query_many, row};

pub const REVOKED: &str = "Its agent was revoked.";
const LONGEST_DETAIL: usize = 2000;

/// A host of a tenant.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Seat {
    pub tenant: String,
    pub host: String,
}

/// An order that some host has yet to fetch.
pub struct Due {
    pub id: String,
    pub action: serde_json::Value,
    pub finish_by: i64,
}

/// Each host's, oldest first.
pub async fn due(store: &Store) -> Result<HashMap<Seat, Vec<Arc<Due>>>> {
    let sql = "SELECT tenant, id, action, finish_by FROM orders WHERE ended IS NULL AND fetch_by > $1 \
               ORDER BY created";
    let open: Vec<(String, String, String, i64)> =
        sqlx::query_as(sql).bind(store::now()).fetch_all(store.read()).await?;
    let mut due = HashMap::<Seat, Vec<_>>::new();
    for (tenant, id, action, finish_by) in open {
        let sql = "SELECT host FROM deliveries WHERE tenant = $1 AND id = $2 AND state = 'waiting'";
        let hosts: Vec<String> =
            sqlx::query_scalar(sql).bind(&tenant).bind(&id).fetch_all(store.read()).await?;
        let order = Arc::new(Due { id, action: serde_json::from_str(&action)?, finish_by });
        for host in hosts {
            due.entry(Seat { tenant: tenant.clone(), host }).or_default().push(order.clone());
        }
    }
    Ok(due)
}

/// Those of `wanted` that were still waiting. Once this returns, no replica can hand them over again.
pub async fn claim(store: &Store, wanted: Vec<(Seat, String)>) -> Result<HashSet<(Seat, String)>> {
    if wanted.is_empty() {
        return Ok(HashSet::new());
    }
    // An upsert goes by the key, whatever the planner believes of rows that are seconds old.
    let sql = "INSERT INTO deliveries (tenant, id, host, state) VALUES {rows} ON CONFLICT (tenant, id, host) \
               DO UPDATE SET state = excluded.state WHERE deliveries.state = 'waiting' RETURNING tenant, id, host";
    let rows = wanted.into_iter().map(|(seat, id)| row![seat.tenant, id, seat.host, "running"]).collect();
    let mut write = store.write().await?;
    let claimed: Vec<(String, String, String)> = query_many(&mut write, sql, rows).await?;
    write.commit().await?;
    Ok(claimed.into_iter().map(|(tenant, id, host)| (Seat { tenant, host }, id)).collect())
}

/// One that is not expected changes nothing, and one that comes late replaces `unknown`.
pub async fn take_results(store: Store, batch: Vec<(Seat, Vec<OrderResult>)>) -> Result<Vec<()>> {
    let (done, mut rows) = (vec![(); batch.len()], Vec::new());
    for (Seat { tenant, host }, results) in batch {
        rows.extend(results.into_iter().map(|OrderResult { id, state, detail, verdict }| {
            let detail: String = detail.chars().take(LONGEST_DETAIL).collect();
            let detail = detail.replace(char::is_control, " ");
            row![&*tenant, id, &*host, word_of(state), detail, verdict.map(|it| it.as_str())]
        }));
    }
    let mut write = store.write().await?;
    let sql = "WITH said (t, i, h, ending, words, finding) AS (VALUES {rows}) \
               UPDATE deliveries SET state = ending, detail = words, verdict = finding FROM said \
               WHERE tenant = t AND id = i AND host = h \
               AND (state = 'running' OR state = 'unknown' AND ending <> 'unknown') RETURNING tenant, id";
    let changed: HashSet<(String, String)> = query_many(&mut write, sql, rows).await?.into_iter().collect();
    let sql = "WITH late (t, i) AS (VALUES {rows}) UPDATE orders SET ended = NULL, counts = NULL FROM late \
               WHERE tenant = t AND id = i AND ended IS NOT NULL";
    execute_many(&mut write, sql, changed.into_iter().map(|(tenant, id)| row![tenant, id]).collect()).await?;
    write.signal(Signal::Results);
    write.commit().await?;
    Ok(done)
}

/// Ends what was claimed for each of these hosts and is not among the orders that it holds.
pub async fn give_up_lost(store: Store, holdings: Vec<(Seat, HashSet<String>)>) -> Result<Vec<()>> {
    let sql = "SELECT tenant, id FROM orders WHERE ended IS NULL";
    let open: Vec<(String, String)> = sqlx::query_as(sql).fetch_all(store.read()).await?;
    let mut rows = Vec::new();
    for (seat, held) in &holdings {
        let absent = open.iter().filter(|(tenant, id)| *tenant == seat.tenant && !held.contains(id));
        rows.extend(absent.map(|(tenant, id)| row![tenant.as_str(), id.as_str(), seat.host.as_str()]));
    }
    if !rows.is_empty() {
        let sql = "WITH absent (t, i, h) AS (VALUES {rows}) UPDATE deliveries SET state = 'unknown', \
                   detail = 'It was handed over, and the agent has no record of it.' FROM absent \
                   WHERE tenant = t AND id = i AND host = h AND state = 'running'";
        let mut write = store.write().await?;
        execute_many(&mut write, sql, rows).await?;
        write.signal(Signal::Results);
        write.commit().await?;
    }
    Ok(vec![(); holdings.len()])
}

/// For an agent that is revoked.
pub async fn close_for_host(write: &mut Write, tenant: &str, host: &str) -> Result<()> {
    let sql = "UPDATE deliveries SET state = CASE state WHEN 'waiting' THEN 'cancelled' ELSE 'unknown' END, \
               detail = $3 WHERE tenant = $1 AND host = $2 AND state IN ('waiting', 'running') \
               AND id IN (SELECT id FROM orders WHERE tenant = $1 AND ended IS NULL)";
    sqlx::query(sql).bind(tenant).bind(host).bind(REVOKED).execute(&mut **write).await?;
    write.signal(Signal::Results);
    Ok(())
}

pub async fn cancel_waiting(write: &mut Write, tenant: &str, id: &str, why: &str) -> Result<()> {
    let sql = "UPDATE deliveries SET state = 'cancelled', detail = $3 \
               WHERE tenant = $1 AND id = $2 AND state = 'waiting'";
    sqlx::query(sql).bind(tenant).bind(id).bind(why).execute(&mut **write).await?;
    write.signal(Signal::Results);
    Ok(())
}
