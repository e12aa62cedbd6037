//! Orders: what agents are told to do now. Each host gets each order at most once.

mod delivery;
mod ending;
mod reading;
pub mod stop;

use std::collections::{BTreeSet, HashSet};

use aplomb_api::{Action, Delivery, Event, NewOrder, Order, Patience, Permission};
use aplomb_pytext::wildcard;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};

pub use self::delivery::{Due, Seat, cancel_waiting, claim, close_for_host, due, give_up_lost, take_results};
pub use self::ending::{drop_older, watch};
pub use self::reading::{deliveries, deliveries_in, find, get, list, register};
use crate::access::Scope;
use crate::app::App;
use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path, require_name};
use crate::routes::{Access, Route};
use crate::store::{self, Write, execute_many, row};
use crate::{agents, events};

const MOST_WILDCARDS: usize = 100;
const LONGEST_PATIENCE: u64 = 7 * 86400;
const NAMED_TARGETS: usize = 5;

#[derive(Deserialize)]
struct Named {
    order: String,
}

/// An order that has passed every check.
pub struct Draft<'a> {
    pub tenant: &'a str,
    pub id: &'a str,
    pub request: &'a str,
    pub action: &'a Action,
    pub targets: &'a str,
    pub rollout: Option<&'a str>,
    pub made_by: &'a str,
    pub patience: Patience,
}

pub fn routes() -> Vec<Route> {
    let (view, order) = (Access::Tenant(Permission::View), Access::Tenant(Permission::Order));
    let (action, hosts) = (Action::Check {}, vec!["all".into()]);
    let own = vec![
        Route::get(
            "/api/v1/tenants/{tenant}/orders",
            view,
            async |State(app): State<App>, scope: Scope| list(&app, &scope.tenant).await.map(Json),
            "The latest 100 orders",
        )
        .gives::<Vec<Order>>(),
        Route::post(
            "/api/v1/tenants/{tenant}/orders",
            order,
            async |State(app): State<App>, scope: Scope, Body(new): Body<NewOrder>| {
                create(&app, &scope, new).await.map(Json)
            },
            "Give an order to agents",
        )
        .takes(NewOrder { id: "check-1".into(), action, hosts, patience: Patience::default() })
        .gives::<Order>(),
        Route::get(
            "/api/v1/tenants/{tenant}/orders/{order}",
            view,
            async |State(app): State<App>, scope: Scope, Path(Named { order }): Path<Named>| {
                get(&app, &scope.tenant, &order).await.map(Json)
            },
            "An order, with how many hosts are in each state",
        )
        .gives::<Order>(),
        Route::get(
            "/api/v1/tenants/{tenant}/orders/{order}/hosts",
            view,
            async |State(app): State<App>, scope: Scope, Path(Named { order }): Path<Named>| {
                deliveries(&app, &scope.tenant, &order).await.map(Json)
            },
            "An order's state on each host",
        )
        .gives::<Vec<Delivery>>(),
    ];
    own.into_iter().chain(stop::routes()).collect()
}

/// A dot is left for the steps of rollouts.
pub fn require_id_and_patience(id: &str, Patience { fetch, finish }: Patience) -> Result<()> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    if !(1..=64).contains(&id.len()) || !id.chars().all(fits) {
        return Err(Failure::invalid("an id has 1 to 64 letters, digits, `-` and `_`"));
    }
    if ![fetch, finish].iter().all(|seconds| (1..=LONGEST_PATIENCE).contains(seconds)) {
        return Err(Failure::invalid("an order waits for between a second and 7 days"));
    }
    Ok(())
}

pub fn digest_of(request: &impl Serialize) -> Result<String> {
    Ok(blake3::hash(&serde_json::to_vec(request)?).to_string())
}

/// `sql` selects the digest of an earlier request with this tenant and id.
pub async fn is_repeat(
    write: &mut Write,
    sql: &'static str,
    [tenant, id, request]: [&str; 3],
) -> Result<bool> {
    let earlier: Option<String> =
        sqlx::query_scalar(sql).bind(tenant).bind(id).fetch_optional(&mut **write).await?;
    match earlier {
        Some(earlier) if earlier != request => {
            Err(Failure::conflict(format!("the id `{id}` was used for something else")))
        }
        earlier => Ok(earlier.is_some()),
    }
}

pub async fn create(app: &App, scope: &Scope, new: NewOrder) -> Result<Order> {
    let (NewOrder { id, action, hosts: patterns, patience }, tenant) = (&new, &*scope.tenant);
    require_id_and_patience(id, *patience)?;
    match action {
        Action::Check {} | Action::Reconcile {} => {}
        Action::Run { playbook } => require_name("a playbook's name", playbook)?,
        _ => return Err(Failure::invalid(format!("only a rollout gives the order `{}`", action.kind()))),
    }
    // A repeat is answered whatever has changed since the first.
    let admitted = admit(app, scope, &new).await;
    let (request, mut write) = (digest_of(&new)?, app.store.write().await?);
    let sql = "SELECT request FROM orders WHERE tenant = $1 AND id = $2";
    if is_repeat(&mut write, sql, [tenant, id, &request]).await? {
        return find(&mut write, tenant, id).await;
    }
    stop::require_none(&mut write, tenant).await?;
    let hosts = admitted?;
    let (targets, made_by) = (abridged(patterns), scope.caller.name());
    let (request, targets, made_by) = (&*request, &*targets, &*made_by);
    let draft = Draft { tenant, id, request, action, targets, rollout: None, made_by, patience: *patience };
    issue(&mut write, draft, &hosts).await?;
    let detail = format!("Ordered `{}` for {targets} ({} in all), as {id}.", action.describe(), hosts.len());
    scope.audit(&mut write, "order.create", &detail).await?;
    let order = find(&mut write, tenant, id).await?;
    events::emit(&mut write, vec![event(tenant, &order, "made", detail)]).await?;
    write.commit().await?;
    Ok(order)
}

/// Its hosts, if policy allows it on each.
async fn admit(app: &App, scope: &Scope, NewOrder { action, hosts, .. }: &NewOrder) -> Result<Vec<String>> {
    let enrolled = agents::in_force(&mut *app.store.read().acquire().await?, &scope.tenant).await?;
    let hosts = select(enrolled, hosts)?;
    let playbook = if let Action::Run { playbook } = action { playbook } else { "" };
    crate::policies::admit_order(app, scope, action.kind(), playbook, &hosts).await.map(|()| hosts)
}

fn event(tenant: &str, order: &Order, result: &str, message: String) -> Event {
    let event = Event::new(tenant, "order", message).with("order", &order.id).with("result", result);
    event.with("action", order.action.kind()).with("counts", &order.counts)
}

pub fn abridged(names: &[impl AsRef<str>]) -> String {
    aplomb_pytext::abridge(names, NAMED_TARGETS, ", ")
}

/// Sorted. A host's own name outranks its meaning as a wildcard, but for `all`.
fn select(enrolled: Vec<String>, patterns: &[String]) -> Result<Vec<String>> {
    patterns.iter().try_for_each(|pattern| require_name("a host's name or wildcard", pattern))?;
    let enrolled: HashSet<String> = enrolled.into_iter().collect();
    let is_wide =
        |pattern: &str| pattern == "all" || wildcard::has_wildcard(pattern) && !enrolled.contains(pattern);
    if patterns.is_empty() || patterns.iter().filter(|pattern| is_wide(pattern)).count() > MOST_WILDCARDS {
        return Err(Failure::invalid(format!(
            "an order needs hosts, with at most {MOST_WILDCARDS} wildcards"
        )));
    }
    let mut chosen = BTreeSet::new();
    for pattern in patterns {
        let matching: Vec<&String> = if is_wide(pattern) {
            enrolled.iter().filter(|host| pattern == "all" || wildcard::matches(pattern, host)).collect()
        } else {
            enrolled.get(pattern).into_iter().collect()
        };
        if matching.is_empty() {
            return Err(Failure::invalid(format!("`{pattern}` matches no enrolled host")));
        }
        chosen.extend(matching);
    }
    Ok(chosen.into_iter().cloned().collect())
}

/// A host whose agent is revoked has it cancelled.
pub async fn issue(write: &mut Write, draft: Draft<'_>, hosts: &[String]) -> Result<()> {
    let Draft { tenant, id, request, action, targets, rollout, made_by, patience } = draft;
    let (now, action) = (store::now(), serde_json::to_string(action)?);
    let [fetch_by, finish_by] =
        [patience.fetch.min(patience.finish), patience.finish].map(|it| now + 1000 * it as i64);
    let sql = "INSERT INTO orders (tenant, id, request, action, targets, rollout, made_by, created, fetch_by, \
               finish_by) VALUES {rows}";
    let order = row![tenant, id, request, action, targets, rollout, made_by, now, fetch_by, finish_by];
    execute_many(write, sql, vec![order]).await?;
    let sql = "SELECT host FROM agents WHERE tenant = $1 AND revoked IS NOT NULL";
    let revoked: Vec<String> = sqlx::query_scalar(sql).bind(tenant).fetch_all(&mut **write).await?;
    let revoked: HashSet<String> = revoked.into_iter().collect();
    let rows = hosts.iter().map(|host| match revoked.contains(host) {
        true => row![tenant, id, host.as_str(), "cancelled", Some(delivery::REVOKED)],
        false => row![tenant, id, host.as_str(), "waiting", None::<&str>],
    });
    let sql = "INSERT INTO deliveries (tenant, id, host, state, detail) VALUES {rows}";
    execute_many(write, sql, rows.collect()).await?;
    write.signal(Signal::Orders);
    Ok(())
}
