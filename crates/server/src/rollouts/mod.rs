//! Rollouts across agents. Each step is an order, and its end starts the next in the same write.

mod course;

use std::collections::HashSet;

use aplomb_api::waves::{Layout, Size};
use aplomb_api::{NewRollout, Patience, Permission, Rollout, RolloutState, is_commit};
use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use sqlx::AnyConnection;

use self::course::{Course, Underway};
pub use self::course::{abandon, proceed};
use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::input::{Body, Path, require_name};
use crate::routes::{Access, Route};
use crate::store::Write;
use crate::{agents, orders};

const MOST_WAVES: usize = 1000;
const MOST_SIZES: usize = 32;

#[derive(Deserialize)]
struct Named {
    rollout: String,
}

pub fn routes() -> Vec<Route> {
    let (view, order) = (Access::Tenant(Permission::View), Access::Tenant(Permission::Order));
    let example = NewRollout {
        id: "rollout-1".into(),
        revision: "0123456789".repeat(4),
        project: None,
        hosts: vec!["web1".into()],
        layout: Layout { waves: vec![Size::Count(1), Size::Percent(25.0)], apart: Vec::new() },
        patience: Patience::default(),
    };
    vec![
        Route::get(
            "/api/v1/tenants/{tenant}/rollouts",
            view,
            async |State(app): State<App>, scope: Scope| list(&app, &scope.tenant).await.map(Json),
            "The latest 50 rollouts across agents",
        )
        .gives::<Vec<Rollout>>(),
        Route::post(
            "/api/v1/tenants/{tenant}/rollouts",
            order,
            async |State(app): State<App>, scope: Scope, Body(new): Body<NewRollout>| {
                create(&app, &scope, new).await.map(Json)
            },
            "Roll a commit out to agents, wave by wave",
        )
        .takes(example)
        .gives::<Rollout>(),
        Route::get(
            "/api/v1/tenants/{tenant}/rollouts/{rollout}",
            view,
            async |State(app): State<App>, scope: Scope, Path(Named { rollout }): Path<Named>| {
                get(&app, &scope.tenant, &rollout).await.map(Json)
            },
            "A rollout and its waves",
        )
        .gives::<Rollout>(),
        Route::post(
            "/api/v1/tenants/{tenant}/rollouts/{rollout}/halt",
            order,
            async |State(app): State<App>, scope: Scope, Path(Named { rollout }): Path<Named>| {
                halt(&app, &scope, &rollout).await.map(Json)
            },
            "Halt a rollout, and take its waves back",
        ),
    ]
}

/// With its step as that stands now.
async fn live(connection: &mut AnyConnection, tenant: &str, document: &str) -> Result<Rollout> {
    let mut rollout: Rollout = serde_json::from_str(document)?;
    if let Some(step) = &mut rollout.step {
        *step = orders::find(connection, tenant, &step.id).await?;
    }
    Ok(rollout)
}

/// The latest 50, newest first.
pub async fn list(app: &App, tenant: &str) -> Result<Vec<Rollout>> {
    let sql = "SELECT document FROM rollouts WHERE tenant = $1 ORDER BY created DESC LIMIT 50";
    let (mut connection, mut rollouts) = (app.store.read().acquire().await?, Vec::new());
    for document in sqlx::query_scalar::<_, String>(sql).bind(tenant).fetch_all(&mut *connection).await? {
        rollouts.push(live(&mut connection, tenant, &document).await?);
    }
    Ok(rollouts)
}

pub async fn get(app: &App, tenant: &str, id: &str) -> Result<Rollout> {
    find(&mut *app.store.read().acquire().await?, tenant, id).await
}

async fn find(connection: &mut AnyConnection, tenant: &str, id: &str) -> Result<Rollout> {
    let query = sqlx::query_scalar("SELECT document FROM rollouts WHERE tenant = $1 AND id = $2");
    let document: Option<String> = query.bind(tenant).bind(id).fetch_optional(&mut *connection).await?;
    let document = document.ok_or_else(|| Failure::missing(format!("there is no rollout `{id}`")))?;
    live(connection, tenant, &document).await
}

fn cut(new: &NewRollout) -> Result<Vec<Vec<String>>> {
    orders::require_id_and_patience(&new.id, new.patience)?;
    new.project.iter().try_for_each(|project| require_name("a project's name", project))?;
    if !is_commit(&new.revision) {
        return Err(Failure::invalid("a rollout needs a commit's whole id, in small letters"));
    }
    let hosts: Vec<&str> = new.hosts.iter().map(String::as_str).collect();
    if hosts.is_empty() || hosts.iter().collect::<HashSet<_>>().len() < hosts.len() {
        return Err(Failure::invalid("a rollout needs hosts, each named once"));
    }
    let waves = (new.layout.waves.len() <= MOST_SIZES).then(|| new.layout.cut(&hosts, MOST_WAVES));
    waves.flatten().ok_or_else(|| {
        Failure::invalid(format!("a rollout has at most {MOST_WAVES} waves, from at most {MOST_SIZES} sizes"))
    })
}

pub async fn create(app: &App, scope: &Scope, new: NewRollout) -> Result<Rollout> {
    let (waves, tenant) = (tokio::task::block_in_place(|| cut(&new))?, &*scope.tenant);
    crate::policies::admit_order(app, scope, "rollout", "", &new.hosts).await?;
    let (request, mut write) = (orders::digest_of(&new)?, app.store.write().await?);
    let sql = "SELECT request FROM rollouts WHERE tenant = $1 AND id = $2";
    if orders::is_repeat(&mut write, sql, [tenant, &new.id, &request]).await? {
        return find(&mut write, tenant, &new.id).await;
    }
    orders::stop::require_none(&mut write, tenant).await?;
    require_free(&mut write, tenant, &new.hosts).await?;
    let (hosts, id) = (orders::abridged(&new.hosts), &new.id);
    let detail = format!("Began to roll {} out to {hosts}, as {id}.", new.revision);
    scope.audit(&mut write, "rollout.create", &detail).await?;
    let rollout = Underway::begin(&mut write, scope, new, &request, waves).await?;
    write.commit().await?;
    Ok(rollout)
}

/// Each must be enrolled, and in no other rollout.
async fn require_free(write: &mut Write, tenant: &str, hosts: &[String]) -> Result<()> {
    let enrolled: HashSet<String> = agents::in_force(write, tenant).await?.into_iter().collect();
    let strangers: Vec<&String> = hosts.iter().filter(|host| !enrolled.contains(*host)).collect();
    if !strangers.is_empty() {
        return Err(Failure::invalid(format!("no agent is enrolled for {}", orders::abridged(&strangers))));
    }
    let sql = "SELECT id, course FROM rollouts WHERE tenant = $1 AND ended IS NULL";
    let others: Vec<(String, String)> = sqlx::query_as(sql).bind(tenant).fetch_all(&mut **write).await?;
    let wanted: HashSet<&String> = hosts.iter().collect();
    for (id, course) in others {
        let course: Course = serde_json::from_str(&course)?;
        if let Some(host) = course.waves.iter().flatten().find(|host| wanted.contains(host)) {
            return Err(Failure::conflict(format!("{host} is in the rollout {id}, which has not ended")));
        }
    }
    Ok(())
}

/// The hosts that are at work finish first.
pub async fn halt(app: &App, scope: &Scope, id: &str) -> Result<()> {
    let mut write = app.store.write().await?;
    if find(&mut write, &scope.tenant, id).await?.state != RolloutState::Running {
        return Err(Failure::conflict(format!("the rollout {id} has halted or landed already")));
    }
    course::halt(&mut write, &scope.tenant, id, format!("{} halted it", scope.caller.name())).await?;
    scope.audit(&mut write, "rollout.halt", &format!("Halted the rollout {id}.")).await?;
    write.commit().await
}
