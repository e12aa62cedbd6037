//! Prometheus metrics, and the check that a load balancer makes.

use std::time::Duration;

use aplomb_api::Permission;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text::{CONTENT_TYPE, encode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::app::App;
use crate::failure::{Failure, Result};
use crate::routes::{Access, Route};

/// What this replica counts. All else is read from the database at each scrape.
pub struct Metrics {
    requests: Family<[(&'static str, String); 2], Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Default for Metrics {
    fn default() -> Metrics {
        let durations = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.001, 4.0, 8))) as fn() -> _,
        );
        Metrics { requests: Family::default(), durations }
    }
}

impl Metrics {
    pub fn count_request(&self, route: &'static str, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.as_str().into())]).inc();
        self.durations.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/metrics", Access::Organisation(Permission::View), scrape, "Prometheus metrics")
            .gives_text(CONTENT_TYPE),
        Route::get("/health", Access::Public, health, "Whether the database answers")
            .gives_text("text/plain"),
    ]
}

async fn scrape(State(app): State<App>) -> Result<impl IntoResponse> {
    let mut registry = Registry::with_prefix("aplomb_server");
    registry.register("requests", "Requests that this replica answered", app.metrics.requests.clone());
    registry.register("request_duration_seconds", "Time to the answer's head", app.metrics.durations.clone());
    crate::agents::register(&app, &mut registry).await?;
    crate::orders::register(&app, &mut registry).await?;
    crate::reports::register(&app, &mut registry).await?;
    let mut text = String::new();
    encode(&mut text, &registry).map_err(Failure::internal)?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
}

async fn health(State(app): State<App>) -> Result<&'static str> {
    sqlx::query("SELECT number FROM audit_head").fetch_one(app.store.read()).await?;
    Ok("ok\n")
}
