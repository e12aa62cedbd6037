//! Orders as they stand.

use std::collections::BTreeMap;

use aplomb_api::{Delivery, Order, OrderState, from_word, word_of};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use sqlx::AnyConnection;

use crate::app::App;
use crate::failure::{Failure, Result};
use crate::store;

type Row = (String, String, String, Option<String>, String, i64, Option<i64>, Option<String>);
type Counts = BTreeMap<OrderState, u64>;

/// Those of an order that has ended are `stored` with it.
async fn counts(
    connection: &mut AnyConnection,
    tenant: &str,
    id: &str,
    stored: Option<String>,
) -> Result<Counts> {
    if let Some(stored) = stored {
        return Ok(serde_json::from_str(&stored)?);
    }
    let sql = "SELECT state, COUNT(*) FROM deliveries WHERE tenant = $1 AND id = $2 GROUP BY state";
    let rows: Vec<(String, i64)> = sqlx::query_as(sql).bind(tenant).bind(id).fetch_all(connection).await?;
    rows.into_iter().map(|(state, count)| Ok((from_word(&state)?, count.unsigned_abs()))).collect()
}

async fn order(connection: &mut AnyConnection, tenant: &str, row: Row) -> Result<Order> {
    let (id, action, targets, rollout, made_by, created, ended, stored) = row;
    Ok(Order {
        counts: counts(connection, tenant, &id, stored).await?,
        action: serde_json::from_str(&action)?,
        created: store::time(created),
        ended: ended.map(store::time),
        id,
        targets,
        rollout,
        made_by,
    })
}

/// The latest 100, newest first, without the steps of rollouts.
pub async fn list(app: &App, tenant: &str) -> Result<Vec<Order>> {
    let sql = "SELECT id, action, targets, rollout, made_by, created, ended, counts FROM orders \
               WHERE tenant = $1 AND rollout IS NULL ORDER BY created DESC LIMIT 100";
    let (mut connection, mut orders) = (app.store.read().acquire().await?, Vec::new());
    for row in sqlx::query_as(sql).bind(tenant).fetch_all(&mut *connection).await? {
        orders.push(order(&mut connection, tenant, row).await?);
    }
    Ok(orders)
}

pub async fn get(app: &App, tenant: &str, id: &str) -> Result<Order> {
    find(&mut *app.store.read().acquire().await?, tenant, id).await
}

pub async fn find(connection: &mut AnyConnection, tenant: &str, id: &str) -> Result<Order> {
    let sql = "SELECT id, action, targets, rollout, made_by, created, ended, counts FROM orders \
               WHERE tenant = $1 AND id = $2";
    let row = sqlx::query_as(sql).bind(tenant).bind(id).fetch_optional(&mut *connection).await?;
    order(connection, tenant, row.ok_or_else(|| no_such(id))?).await
}

fn no_such(id: &str) -> Failure {
    Failure::missing(format!("there is no order `{id}`"))
}

/// By host.
pub async fn deliveries(app: &App, tenant: &str, id: &str) -> Result<Vec<Delivery>> {
    let all = deliveries_in(&mut *app.store.read().acquire().await?, tenant, id).await?;
    Some(all).filter(|all| !all.is_empty()).ok_or_else(|| no_such(id))
}

pub async fn deliveries_in(connection: &mut AnyConnection, tenant: &str, id: &str) -> Result<Vec<Delivery>> {
    let sql = "SELECT host, state, detail, verdict FROM deliveries WHERE tenant = $1 AND id = $2";
    let mut rows: Vec<(String, String, Option<String>, Option<String>)> =
        sqlx::query_as(sql).bind(tenant).bind(id).fetch_all(connection).await?;
    rows.sort();
    let all = rows.into_iter().map(|(host, state, detail, verdict)| {
        let verdict = verdict.as_deref().map(from_word).transpose()?;
        Ok(Delivery { host, state: from_word(&state)?, detail: detail.unwrap_or_default(), verdict })
    });
    all.collect()
}

pub async fn register(app: &App, registry: &mut Registry) -> Result<()> {
    let sql = "SELECT tenant, id, counts FROM orders WHERE ended IS NULL OR ended > $1";
    let (mut connection, day_ago) = (app.store.read().acquire().await?, store::now() - 86_400_000);
    let rows: Vec<(String, String, Option<String>)> =
        sqlx::query_as(sql).bind(day_ago).fetch_all(&mut *connection).await?;
    let hosts = Family::<[(&str, String); 2], Gauge>::default();
    for (tenant, id, stored) in rows {
        let counts = counts(&mut connection, &tenant, &id, stored).await?;
        for state in OrderState::ALL {
            let count = counts.get(&state).copied().unwrap_or_default().cast_signed();
            hosts.get_or_create(&[("tenant", tenant.clone()), ("state", word_of(state))]).inc_by(count);
        }
    }
    registry.register("orders", "Hosts by state, over the orders that are open or ended within a day", hosts);
    Ok(())
}
