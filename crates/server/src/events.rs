//! The log of events, written in the same transaction as what they tell of.

use std::time::Duration;

use aplomb_api::Event;

use crate::app::App;
use crate::bus::Signal;
use crate::failure::Result;
use crate::store::{self, Write, execute_many, row};

pub async fn emit(write: &mut Write, events: Vec<Event>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let last = sqlx::query_scalar("SELECT COALESCE(MAX(number), 0) FROM events");
    let last: i64 = last.fetch_one(&mut **write).await?;
    let mut rows = Vec::new();
    for (number, event) in (last + 1..).zip(events) {
        let event = Event { number, ..event };
        let document = serde_json::to_string(&event)?;
        let Event { time, tenant, event, project, host, more, .. } = event;
        let stack = more.get("stack").and_then(|name| name.as_str());
        rows.push(row![number, time.as_millisecond(), tenant, event, project, host, stack, document]);
    }
    write.signal(Signal::Events);
    let sql =
        "INSERT INTO events (number, time, tenant, event, project, host, stack, document) VALUES {rows}";
    execute_many(write, sql, rows).await
}

/// The last one stays, so that no number comes twice.
pub async fn drop_older(app: App, age: Duration) -> Result<()> {
    let mut write = app.store.write().await?;
    sqlx::query("DELETE FROM events WHERE time < $1 AND number < (SELECT MAX(number) FROM events)")
        .bind(store::now() - store::milliseconds(age))
        .execute(&mut *write)
        .await?;
    write.commit().await
}
