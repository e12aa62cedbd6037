//! What the pages' buttons do. Each leads to the page that shows the result.

use aplomb_api::{Action, NewApproval, NewOrder, Patience, Permission};
use aplomb_pages::{Section, links};
use axum::extract::State;
use axum::response::Redirect;
use serde::Deserialize;

use super::Named;
use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::Form;
use crate::orders::{self, stop};
use crate::routes::{Access, Route};
use crate::{agents, plans, rollouts, store};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Button {
    Check,
    Reconcile,
}

#[derive(Deserialize)]
struct Wish {
    action: Button,
    /// Names and wildcards, parted by commas.
    #[serde(default)]
    hosts: String,
}

#[derive(Deserialize)]
struct Why {
    reason: String,
}

pub fn routes() -> Vec<Route> {
    let (order, decide) = (Access::Tenant(Permission::Order), Access::Tenant(Permission::Approve));
    let order_all = Access::Organisation(Permission::Order);
    vec![
        Route::post("/t/{tenant}/orders", order, order_hosts, "Check or reconcile hosts"),
        Route::post("/t/{tenant}/hosts/{host}/orders", order, order_host, "Check or reconcile one host"),
        Route::post("/t/{tenant}/rollouts/{rollout}/halt", order, halt, "Halt a rollout"),
        Route::post("/t/{tenant}/stop", order, impose, "Stop a tenant's agents"),
        Route::post("/t/{tenant}/stop/lift", order, lift, "Lift a tenant's stop"),
        Route::post("/stop", order_all, impose, "Stop all agents"),
        Route::post("/stop/lift", order_all, lift, "Lift the organisation's stop"),
        Route::post("/t/{tenant}/plans/{plan}/approve", decide, approve, "Approve a plan"),
        Route::post("/t/{tenant}/plans/{plan}/reject", decide, reject, "Reject a plan"),
    ]
}

fn to_rollouts(scope: &Scope) -> Redirect {
    Redirect::to(&Section::Rollouts.link(Some(&*scope.tenant).filter(|name| !name.is_empty())))
}

async fn give(app: &App, scope: &Scope, button: Button, hosts: Vec<String>) -> Result<Redirect> {
    let action = match button {
        Button::Check => Action::Check {},
        Button::Reconcile => Action::Reconcile {},
    };
    let new = NewOrder { id: store::new_id()?, action, hosts, patience: Patience::default() };
    Ok(Redirect::to(&links::item(&scope.tenant, "order", &orders::create(app, scope, new).await?.id)))
}

async fn order_hosts(State(app): State<App>, scope: Scope, Form(wish): Form<Wish>) -> Result<Redirect> {
    let hosts = wish.hosts.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
    give(&app, &scope, wish.action, hosts.map(str::to_owned).collect()).await
}

async fn order_host(
    State(app): State<App>,
    scope: Scope,
    Named(host): Named,
    Form(wish): Form<Wish>,
) -> Result<Redirect> {
    // Only the name of a host that is enrolled is safe from being read as a wildcard.
    if agents::get(&app, &scope.tenant, &host).await?.is_none_or(|agent| agent.revoked.is_some()) {
        return Err(Failure::missing(format!("`{host}` has no agent in force")));
    }
    give(&app, &scope, wish.action, vec![if host == "all" { "[a]ll".into() } else { host }]).await
}

async fn halt(State(app): State<App>, scope: Scope, Named(id): Named) -> Result<Redirect> {
    rollouts::halt(&app, &scope, &id).await.map(|()| to_rollouts(&scope))
}

async fn impose(State(app): State<App>, scope: Scope, Form(why): Form<Why>) -> Result<Redirect> {
    stop::impose(&app, &scope, &why.reason).await.map(|_| to_rollouts(&scope))
}

async fn lift(State(app): State<App>, scope: Scope) -> Result<Redirect> {
    stop::lift(&app, &scope).await.map(|()| to_rollouts(&scope))
}

async fn approve(State(app): State<App>, scope: Scope, Named(digest): Named) -> Result<Redirect> {
    plans::approve(&app, &scope, &digest, NewApproval::default()).await?;
    Ok(Redirect::to(&links::item(&scope.tenant, "plan", &digest)))
}

async fn reject(
    State(app): State<App>,
    scope: Scope,
    Named(digest): Named,
    Form(why): Form<Why>,
) -> Result<Redirect> {
    plans::reject(&app, &scope, &digest, &why.reason).await?;
    Ok(Redirect::to(&links::item(&scope.tenant, "plan", &digest)))
}
