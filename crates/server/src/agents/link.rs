//! What a running agent calls: the wait for orders, and their results.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aplomb_api::{Instructions, LONGEST_WAIT_SECONDS, OrderResult, OrderState, Waiting};
use axum::Json;
use axum::extract::State;

use crate::access::{Holder, Scope};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, require_name};
use crate::orders::{self, Seat};
use crate::routes::{Access, Route};
use crate::store::{self, Batcher, Store, execute_many, row};

/// Of results in a request, and of orders in an agent's hands.
const MOST_ORDERS: usize = 1000;

pub struct Link {
    /// By credential, the time and the version that are not yet written.
    sightings: Mutex<HashMap<String, (i64, Option<String>)>>,
    returns: Batcher<(Seat, HashSet<String>), ()>,
    results: Batcher<(Seat, Vec<OrderResult>), ()>,
}

impl Link {
    pub fn start(store: Store) -> Link {
        let other = store.clone();
        Link {
            sightings: Mutex::default(),
            returns: Batcher::start(move |holdings| orders::give_up_lost(other.clone(), holdings)),
            results: Batcher::start(move |results| orders::take_results(store.clone(), results)),
        }
    }
}

pub fn routes() -> Vec<Route> {
    let example =
        OrderResult { id: "x1".into(), state: OrderState::Done, detail: String::new(), verdict: None };
    vec![
        Route::post("/api/v1/agent/wait", Access::Agent, wait, "Wait for orders, or for news of a stop")
            .takes(Waiting { seconds: Some(0), ..Waiting::default() })
            .gives::<Instructions>(),
        Route::post("/api/v1/agent/results", Access::Agent, conclude, "Say how orders ended")
            .takes(vec![example]),
    ]
}

fn seat(scope: &Scope, orders: usize) -> Result<Seat> {
    match &scope.caller.holder {
        _ if orders > MOST_ORDERS => Err(Failure::invalid(format!("name at most {MOST_ORDERS} orders"))),
        Holder::Agent { host } => Ok(Seat { tenant: scope.tenant.clone(), host: host.clone() }),
        _ => Err(Failure::forbidden("only an agent can do this")),
    }
}

async fn wait(
    State(app): State<App>,
    scope: Scope,
    Body(asked): Body<Waiting>,
) -> Result<Json<Instructions>> {
    let Waiting { version, stopped, holding, seconds } = asked;
    let (seat, link) = (seat(&scope, holding.as_ref().map_or(0, Vec::len))?, &app.agents.link);
    version.iter().try_for_each(|version| require_name("a version", version))?;
    let credential = scope.caller.credential.clone();
    let sighting = (store::now(), version);
    link.sightings.lock().unwrap_or_else(PoisonError::into_inner).insert(credential.clone(), sighting);
    if let Some(holding) = holding {
        link.returns.submit((seat.clone(), holding.into_iter().collect())).await?;
    }
    let patience = Duration::from_secs(seconds.unwrap_or(u64::MAX).min(LONGEST_WAIT_SECONDS));
    app.agents.hub.wait(seat, credential, stopped, patience).await.map(Json)
}

async fn conclude(
    State(app): State<App>,
    scope: Scope,
    Body(results): Body<Vec<OrderResult>>,
) -> Result<Json<()>> {
    let seat = seat(&scope, results.len())?;
    results.iter().try_for_each(|result| require_name("an order's id", &result.id))?;
    if results.iter().any(|result| result.state.is_open()) {
        return Err(Failure::invalid("a result cannot be `waiting` or `running`"));
    }
    app.agents.link.results.submit((seat, results)).await.map(Json)
}

pub async fn note_sightings(app: App) -> Result<()> {
    let sightings =
        std::mem::take(&mut *app.agents.link.sightings.lock().unwrap_or_else(PoisonError::into_inner));
    if sightings.is_empty() {
        return Ok(());
    }
    let rows = sightings.into_iter().map(|(id, (time, version))| row![id, time, version]).collect();
    let sql = "WITH sighted (id, time, release) AS (VALUES {rows}) \
               UPDATE agents SET seen = sighted.time, version = sighted.release FROM sighted \
               WHERE credential = sighted.id";
    let mut write = app.store.write().await?;
    execute_many(&mut write, sql, rows).await?;
    write.commit().await
}
