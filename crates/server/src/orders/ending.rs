//! Ends orders: at their deadlines, or when no host is open. Any replica may.

use std::time::{Duration, Instant};

use aplomb_api::{Action, Order, OrderState};

use super::{cancel_waiting, find};
use crate::app::App;
use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::store::{self, Write};
use crate::{events, rollouts};

/// Between two looks, so that one serves for many results.
const PAUSE: Duration = Duration::from_millis(50);

struct Open {
    tenant: String,
    fetch_by: i64,
    finish_by: i64,
}

/// Never ends.
pub async fn watch(app: App) {
    let mut listener = app.store.bus.listen(Signal::Results);
    loop {
        let began = Instant::now();
        sweep(&app).await.unwrap_or_else(Failure::log);
        tokio::time::sleep(began.elapsed().clamp(PAUSE, 20 * PAUSE)).await;
        listener.news().await;
    }
}

async fn sweep(app: &App) -> Result<()> {
    let sql = "SELECT tenant, id, fetch_by, finish_by FROM orders WHERE ended IS NULL ORDER BY created";
    let all: Vec<(String, String, i64, i64)> = sqlx::query_as(sql).fetch_all(app.store.read()).await?;
    for (tenant, id, fetch_by, finish_by) in all {
        let (order, open) = (super::get(app, &tenant, &id).await?, Open { tenant, fetch_by, finish_by });
        if open.lapsed(&order).next().is_some() || is_futile(&order) || order.count(OrderState::is_open) == 0
        {
            let mut write = app.store.write().await?;
            open.settle(&mut write, &id).await?;
            write.commit().await?;
        }
    }
    Ok(())
}

/// A wave that one host has halted goes to no other.
fn is_futile(order: &Order) -> bool {
    matches!(order.action, Action::Advance { .. } | Action::Gates { .. })
        && order.counts.contains_key(&OrderState::Waiting)
        && order.count(|state| !state.is_open() && state != OrderState::Done) > 0
}

impl Open {
    /// The state that hosts have been in for too long, the one that they get, and why.
    fn lapsed(&self, order: &Order) -> impl Iterator<Item = [&'static str; 3]> + use<> {
        let has_lapsed = |state, deadline| order.counts.contains_key(&state) && deadline <= store::now();
        [
            has_lapsed(OrderState::Waiting, self.fetch_by).then_some([
                "waiting",
                "expired",
                "Its agent did not fetch it in time.",
            ]),
            has_lapsed(OrderState::Running, self.finish_by).then_some([
                "running",
                "unknown",
                "Its agent gave no result in time.",
            ]),
        ]
        .into_iter()
        .flatten()
    }

    async fn settle(&self, write: &mut Write, id: &str) -> Result<()> {
        let (order, tenant) = (find(write, &self.tenant, id).await?, &self.tenant);
        if order.ended.is_some() {
            return Ok(());
        }
        for [from, to, why] in self.lapsed(&order) {
            let sql =
                "UPDATE deliveries SET state = $4, detail = $5 WHERE tenant = $1 AND id = $2 AND state = $3";
            sqlx::query(sql)
                .bind(tenant)
                .bind(id)
                .bind(from)
                .bind(to)
                .bind(why)
                .execute(&mut **write)
                .await?;
        }
        if is_futile(&order) {
            cancel_waiting(write, tenant, id, "Another host halted the rollout first.").await?;
        }
        let order = find(write, tenant, id).await?;
        if order.count(OrderState::is_open) == 0 { end(write, tenant, &order).await } else { Ok(()) }
    }
}

async fn end(write: &mut Write, tenant: &str, order: &Order) -> Result<()> {
    let ending = sqlx::query("UPDATE orders SET ended = $3, counts = $4 WHERE tenant = $1 AND id = $2");
    let ending = ending.bind(tenant).bind(&order.id).bind(store::now());
    ending.bind(serde_json::to_string(&order.counts)?).execute(&mut **write).await?;
    if let Some(rollout) = &order.rollout {
        return rollouts::proceed(write, tenant, rollout, order).await;
    }
    let result = if order.count(|state| state != OrderState::Done) == 0 { "done" } else { "incomplete" };
    let message = format!("The order `{}` has ended: {}.", order.action.describe(), order.tally());
    events::emit(write, vec![super::event(tenant, order, result, message)]).await
}

pub async fn drop_older(app: App, age: Duration) -> Result<()> {
    // A rollout goes only when it has ended, and its steps after it.
    const OLD: &str = "ended < $1 AND NOT EXISTS (SELECT 1 FROM rollouts WHERE rollouts.tenant = orders.tenant \
                       AND rollouts.id = orders.rollout)";
    let mut write = app.store.write().await?;
    for sql in [
        "DELETE FROM rollouts WHERE ended < $1".to_owned(),
        format!("DELETE FROM deliveries WHERE (tenant, id) IN (SELECT tenant, id FROM orders WHERE {OLD})"),
        format!("DELETE FROM orders WHERE {OLD}"),
    ] {
        let before = store::now() - store::milliseconds(age);
        sqlx::query(sqlx::AssertSqlSafe(sql)).bind(before).execute(&mut *write).await?;
    }
    write.commit().await
}
