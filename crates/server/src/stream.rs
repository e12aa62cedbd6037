//! Events for readers: in pages, or as server-sent events.
//!
//! A reader is only a position. It gets its next page when it has taken the last, so a slow one holds no backlog.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use aplomb_api::{EventPage, Permission};
use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::access::{Scope, guard};
use crate::app::App;
use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::input::Query;
use crate::routes::{Access, Gate, Route};
use crate::store::Store;

const EVENT_STREAM: &str = "text/event-stream";
const PAGE: i64 = 500;
/// Also how soon an idle stream ends once its credential has.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
struct Position {
    /// Only events with a higher number. The default is the latest, and 0 gives all that are kept.
    after: Option<i64>,
}

#[derive(Default)]
pub struct Page {
    after: i64,
    next: i64,
    gap: bool,
    /// There may be more already.
    is_full: bool,
    /// The number, the tenant, the kind of event, and its JSON.
    events: Vec<(i64, String, String, String)>,
}

/// The latest events of all tenants, read once for all of this replica's readers.
pub struct Latest(watch::Sender<Arc<Page>>);

impl Latest {
    pub fn follow(store: Store) -> Latest {
        let latest = watch::Sender::<Arc<Page>>::default();
        let (sender, mut listener) = (latest.clone(), store.bus.listen(Signal::Events));
        tokio::spawn(async move {
            loop {
                listener.news().await;
                if sender.receiver_count() > 0 {
                    refresh(&store, &sender).await.unwrap_or_else(Failure::log);
                }
            }
        });
        Latest(latest)
    }
}

async fn refresh(store: &Store, latest: &watch::Sender<Arc<Page>>) -> Result<()> {
    let (known, last) = (latest.borrow().next, page(store, "", None));
    let last = last.await?.next;
    if last != known {
        latest.send_replace(page(store, "", Some(known.max(last - PAGE))).await?.into());
    }
    Ok(())
}

/// `tenant` is '' for all.
async fn page(store: &Store, tenant: &str, after: Option<i64>) -> Result<Page> {
    let mut snapshot = store.snapshot().await?;
    let sql =
        "SELECT COALESCE((SELECT MIN(number) FROM events), 1), COALESCE((SELECT MAX(number) FROM events), 0)";
    let (first, last): (i64, i64) = sqlx::query_as(sql).fetch_one(&mut *snapshot).await?;
    let sql = if tenant.is_empty() {
        "SELECT number, tenant, event, document FROM events WHERE $1 = '' AND number > $2 ORDER BY number LIMIT $3"
    } else {
        "SELECT number, tenant, event, document FROM events WHERE tenant = $1 AND number > $2 ORDER BY number LIMIT $3"
    };
    let after = after.unwrap_or(last).max(0);
    let events: Vec<(i64, _, _, _)> =
        sqlx::query_as(sql).bind(tenant).bind(after).bind(PAGE).fetch_all(&mut *snapshot).await?;
    let is_full = events.len() as i64 == PAGE;
    let next = events.last().filter(|_| is_full).map_or(last, |event| event.0);
    Ok(Page { after, next, gap: after < first - 1 || after > last, is_full, events })
}

pub fn routes() -> Vec<Route> {
    let places = [
        ("/api/v1/events", "/api/v1/events/stream", access_to("")),
        (
            "/api/v1/tenants/{tenant}/events",
            "/api/v1/tenants/{tenant}/events/stream",
            Access::Tenant(Permission::View),
        ),
    ];
    let routes = places.map(|(paged, streamed, access)| {
        [
            Route::get(paged, access, list, "Events, oldest first, 500 at a time")
                .asks::<Position>()
                .gives::<EventPage>(),
            Route::get(streamed, access, stream, "Events as they happen. `Last-Event-ID` resumes")
                .asks::<Position>()
                .gives_text(EVENT_STREAM),
        ]
    });
    routes.into_iter().flatten().collect()
}

fn access_to(tenant: &str) -> Access {
    if tenant.is_empty() { Access::Organisation(Permission::View) } else { Access::Tenant(Permission::View) }
}

async fn list(
    State(app): State<App>,
    scope: Scope,
    Query(position): Query<Position>,
) -> Result<Json<EventPage>> {
    let Page { next, gap, events, .. } = page(&app.store, &scope.tenant, position.after).await?;
    let events = events.iter().map(|event| serde_json::from_str(&event.3)).collect::<Result<_, _>>()?;
    Ok(Json(EventPage { events, next, gap }))
}

struct Reader {
    app: App,
    request: Parts,
    tenant: String,
    position: i64,
    is_behind: bool,
    latest: watch::Receiver<Arc<Page>>,
}

async fn stream(
    State(app): State<App>,
    scope: Scope,
    Query(position): Query<Position>,
    request: Parts,
) -> Result<impl IntoResponse> {
    let resumed = request.headers.get("last-event-id").map(|id| {
        id.to_str()
            .ok()
            .and_then(|id| id.parse().ok())
            .ok_or_else(|| Failure::invalid("Last-Event-ID is not a number"))
    });
    let latest = app.latest_events.0.subscribe();
    let first = page(&app.store, &scope.tenant, resumed.transpose()?.or(position.after)).await?;
    let mut reader = Reader {
        app,
        request,
        tenant: scope.tenant,
        position: first.after,
        is_behind: first.is_full,
        latest,
    };
    let opening = reader.take(&first);
    let opening = Some(opening + &reader.keep_alive());
    let chunks = futures_util::stream::unfold((reader, opening), |(mut reader, opening)| async {
        let chunk = match opening {
            Some(opening) => opening,
            // On any failure the stream ends, and the reader's next request is told why.
            None => reader.next().await.ok()?,
        };
        Some((Ok::<_, Infallible>(chunk), (reader, None)))
    });
    let headers = [(header::CONTENT_TYPE.as_str(), EVENT_STREAM), ("x-accel-buffering", "no")];
    Ok((headers, axum::body::Body::from_stream(chunks)))
}

impl Reader {
    async fn next(&mut self) -> Result<String> {
        let deadline = Instant::now() + KEEP_ALIVE;
        let mut text = self.catch_up().await?;
        while text.is_empty() {
            text = match timeout_at(deadline, self.latest.changed()).await {
                Ok(_) => self.catch_up().await?,
                Err(_) => self.keep_alive(),
            };
        }
        let gate = Gate { access: access_to(&self.tenant), by_project: false };
        guard::admit(&self.app, gate, &mut self.request).await.map(|()| text)
    }

    async fn catch_up(&mut self) -> Result<String> {
        let latest = self.latest.borrow_and_update().clone();
        if self.is_behind || self.position < latest.after || latest.gap && self.position < latest.next {
            let own = page(&self.app.store, &self.tenant, Some(self.position)).await?;
            self.is_behind = own.is_full;
            return Ok(self.take(&own));
        }
        Ok(if self.position < latest.next { self.take(&latest) } else { String::new() })
    }

    fn take(&mut self, page: &Page) -> String {
        let mut text = String::new();
        if page.gap {
            let message = format!("Events after {} may be missing: they are no longer kept.", self.position);
            let _ = write!(
                text,
                "event: gap\ndata: {}\n\n",
                serde_json::json!({"event": "gap", "message": message})
            );
        }
        for (number, tenant, kind, document) in &page.events {
            if *number > self.position && (self.tenant.is_empty() || self.tenant == *tenant) {
                let _ = write!(text, "id: {number}\nevent: {kind}\ndata: {document}\n\n");
            }
        }
        self.position = page.next;
        text
    }

    /// It moves the reader past other tenants' events, so that a quiet tenant does not fall behind retention.
    fn keep_alive(&self) -> String {
        format!(": alive\nid: {}\n\n", self.position)
    }
}
