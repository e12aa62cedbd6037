//! Posts alerts of silence and recovery. One replica at a time does, until the receiver has taken them.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use sqlx::AnyConnection;
use ureq::http::Uri;

use crate::app::App;
use crate::failure::{Failure, Result};
use crate::store;

const PATIENCE: Duration = Duration::from_secs(10);
/// After this, another replica takes the sender for dead.
const LEASE: i64 = 30_000;
const RETRY_AFTER: i64 = 5000;
/// Older alerts are given up.
const STALE_AFTER: i64 = 86_400_000;
/// How far the cursor may trail other events before it is worth a write.
const LONGEST_TRAIL: i64 = 5000;
const AT_ONCE: i64 = 200;
const SENTENCES: usize = 10;

#[derive(Clone)]
pub struct Webhook {
    agent: ureq::Agent,
    url: Uri,
}

struct Due {
    alerts: Vec<(i64, String)>,
    /// The cursor once they are taken.
    up_to: i64,
}

impl Webhook {
    /// Alerts begin with those that are raised after the first start with a webhook.
    pub async fn open(store: &store::Store, url: &str, authority: Option<&Path>) -> Result<Webhook> {
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url =
            url.ok_or_else(|| Failure::invalid("--alert-webhook must begin with https:// or http://"))?;
        let config = ureq::Agent::config_builder().timeout_global(Some(PATIENCE)).max_redirects(0);
        let agent = config.tls_config(aplomb_client::tls::trusting(authority)?).build().into();
        let mut write = store.write().await?;
        let sql = "INSERT INTO alert_cursor (id, number, leased) \
                   SELECT 1, COALESCE(MAX(number), 0), 0 FROM events WHERE TRUE ON CONFLICT DO NOTHING";
        sqlx::query(sql).execute(&mut *write).await?;
        write.commit().await.map(|()| Webhook { agent, url })
    }

    pub async fn deliver(self, app: App) -> Result<()> {
        while due(&mut *app.store.read().acquire().await?).await?.is_some() {
            let mut write = app.store.write().await?;
            let Some(Due { alerts, up_to }) = due(&mut write).await? else { break };
            advance(&mut write, 0, store::now() + LEASE).await?;
            write.commit().await?;

            let webhook = self.clone();
            let posted = tokio::task::spawn_blocking(move || webhook.post(&alerts))
                .await
                .map_err(Failure::internal)?;
            let (number, leased) = if posted.is_ok() { (up_to, 0) } else { (0, store::now() + RETRY_AFTER) };
            let mut write = app.store.write().await?;
            advance(&mut write, number, leased).await?;
            write.commit().await?;
            posted.inspect_err(|_| _ = app.reports.webhook_failures.inc())?;
        }
        Ok(())
    }

    fn post(&self, alerts: &[(i64, String)]) -> Result<()> {
        if alerts.is_empty() {
            return Ok(());
        }
        let alerts =
            alerts.iter().map(|(_, text)| serde_json::from_str(text)).collect::<Result<Vec<Value>, _>>()?;
        let sentence = |alert: &Value| {
            format!(
                "{}: {}",
                alert["tenant"].as_str().unwrap_or_default(),
                alert["message"].as_str().unwrap_or_default()
            )
        };
        let more = (alerts.len() > SENTENCES).then(|| format!("And {} more.", alerts.len() - SENTENCES));
        let lines: Vec<String> = alerts.iter().take(SENTENCES).map(sentence).chain(more).collect();
        let body = json!({"format": 1, "text": lines.join("\n"), "alerts": alerts}).to_string();
        // The address may hold a secret, so no message repeats it.
        let failed =
            |cause: String| Failure::internal(format!("the alert webhook will be tried again: {cause}"));
        let answer = self.agent.post(&self.url).content_type("application/json").send(body);
        let status = answer.map_err(|error| failed(error.to_string()))?.status();
        if status.is_success() { Ok(()) } else { Err(failed(format!("it answered {status}"))) }
    }
}

async fn due(connection: &mut AnyConnection) -> Result<Option<Due>> {
    let sql = "SELECT number, leased, (SELECT COALESCE(MAX(number), 0) FROM events) FROM alert_cursor";
    let (cursor, leased, last): (i64, i64, i64) = sqlx::query_as(sql).fetch_one(&mut *connection).await?;
    if leased > store::now() {
        return Ok(None);
    }
    let sql = "SELECT number, document FROM events WHERE number > $1 AND number <= $2 AND time > $3 \
               AND event IN ('silent', 'recovered') ORDER BY number LIMIT $4";
    let query = sqlx::query_as(sql).bind(cursor).bind(last).bind(store::now() - STALE_AFTER).bind(AT_ONCE);
    let alerts: Vec<(i64, String)> = query.fetch_all(connection).await?;
    let up_to = alerts.last().map_or(last, |(number, _)| *number);
    Ok((!alerts.is_empty() || last - cursor > LONGEST_TRAIL).then_some(Due { alerts, up_to }))
}

/// The cursor never goes back.
async fn advance(connection: &mut AnyConnection, number: i64, leased: i64) -> Result<()> {
    let sql = "UPDATE alert_cursor SET number = CASE WHEN number < $1 THEN $1 ELSE number END, leased = $2";
    sqlx::query(sql).bind(number).bind(leased).execute(connection).await?;
    Ok(())
}
