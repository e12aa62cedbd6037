//! The routes of reports and of the fleet.

use std::collections::HashMap;

use aplomb_api::{
    Dossier, Event, Fleet, HoldInForce, Origin, Permission, PushStanding, Receipt, Report, Subject,
    SubjectKind,
};
use axum::Json;
use axum::extract::{DefaultBodyLimit, State};
use axum::handler::Handler;
use schemars::JsonSchema;
use serde::Deserialize;

use super::intake;
use super::read::{self, TimelineFilter};
use crate::access::{Scope, visible_tenants};
use crate::app::App;
use crate::failure::Result;
use crate::input::{Body, Path, Query};
use crate::routes::{Access, Route};

const VIEW: Access = Access::Tenant(Permission::View);

#[derive(Deserialize, JsonSchema)]
struct OneProject {
    /// Only what this project has reported.
    project: Option<String>,
}

type Names = Path<HashMap<String, String>>;

pub fn routes() -> Vec<Route> {
    let head = Report {
        id: "example".into(),
        compared: 1,
        ..Report::new(Some("shop"), Origin::Ci, "drift", "runner@ci")
    };
    let head = Report { time: jiff::Timestamp::constant(1_798_761_600, 0), ..head };
    let example =
        Report { subjects: vec![Subject::new(SubjectKind::Host, "web1", true, Vec::new())], ..head.clone() };
    let receive = || receive.layer(DefaultBodyLimit::max(Report::MOST_BYTES));
    let mut routes = vec![
        Route::post(
            "/api/v1/tenants/{tenant}/reports",
            Access::Tenant(Permission::Report),
            receive(),
            "Report a run",
        )
        .by_project()
        .takes(example)
        .gives::<Receipt>(),
        Route::post("/api/v1/agent/reports", Access::Agent, receive(), "Report on the agent's own host")
            .takes(head)
            .gives::<Receipt>(),
        Route::get(
            "/api/v1/fleet",
            Access::Anyone,
            whole_fleet,
            "The hosts, stacks and projects that you may see",
        )
        .gives::<Fleet>(),
        Route::get("/api/v1/tenants/{tenant}/fleet", VIEW, fleet, "The tenant's hosts, stacks and projects")
            .by_project()
            .asks::<OneProject>()
            .gives::<Fleet>(),
        Route::get(
            "/api/v1/tenants/{tenant}/timeline",
            VIEW,
            timeline,
            "Verdicts and runs, newest first, 200 at a time",
        )
        .asks::<TimelineFilter>()
        .gives::<Vec<Event>>(),
        Route::get("/api/v1/tenants/{tenant}/holds", VIEW, holds, "The holds in force")
            .gives::<Vec<HoldInForce>>(),
        Route::get(
            "/api/v1/tenants/{tenant}/push-rollouts",
            VIEW,
            push_rollouts,
            "The last day's runs of `aplomb rollout`",
        )
        .gives::<Vec<PushStanding>>(),
    ];
    for path in [
        "/api/v1/tenants/{tenant}/hosts/{host}",
        "/api/v1/tenants/{tenant}/stacks/{stack}",
        "/api/v1/tenants/{tenant}/projects/{project}",
    ] {
        routes.push(
            Route::get(path, VIEW, subject, "Its verdict and findings").by_project().gives::<Dossier>(),
        );
        let access = Access::Tenant(Permission::Administer);
        routes
            .push(Route::delete(path, access, forget, "Forget it, once it is retired").asks::<OneProject>());
    }
    routes
}

fn named(names: &HashMap<String, String>) -> (SubjectKind, &str) {
    let found =
        SubjectKind::ALL.into_iter().find_map(|kind| Some((kind, names.get(kind.as_str())?.as_str())));
    found.unwrap_or((SubjectKind::Host, ""))
}

async fn receive(State(app): State<App>, scope: Scope, Body(report): Body<Report>) -> Result<Json<Receipt>> {
    intake::receive(&app, &scope, report).await.map(Json)
}

async fn whole_fleet(State(app): State<App>, scope: Scope) -> Result<Json<Fleet>> {
    read::fleet(&app, &visible_tenants(&app, &scope.caller).await?, None).await.map(Json)
}

async fn fleet(
    State(app): State<App>,
    Scope { caller, tenant }: Scope,
    Query(only): Query<OneProject>,
) -> Result<Json<Fleet>> {
    only.project.iter().try_for_each(|project| caller.require_project(project))?;
    read::fleet(&app, &[tenant], caller.project().or(only.project.as_deref())).await.map(Json)
}

async fn subject(State(app): State<App>, scope: Scope, Path(names): Names) -> Result<Json<Dossier>> {
    let (kind, name) = named(&names);
    read::subject(&app, &scope.tenant, kind, name, scope.caller.project()).await.map(Json)
}

async fn forget(
    State(app): State<App>,
    scope: Scope,
    Path(names): Names,
    Query(only): Query<OneProject>,
) -> Result<Json<()>> {
    let (kind, name) = named(&names);
    super::forget(&app, &scope, kind, name, only.project.as_deref()).await.map(Json)
}

async fn timeline(
    State(app): State<App>,
    scope: Scope,
    Query(filter): Query<TimelineFilter>,
) -> Result<Json<Vec<Event>>> {
    read::timeline(&app, &[scope.tenant], &filter).await.map(Json)
}

async fn holds(State(app): State<App>, scope: Scope) -> Result<Json<Vec<HoldInForce>>> {
    read::holds(&app, &[scope.tenant]).await.map(Json)
}

async fn push_rollouts(State(app): State<App>, scope: Scope) -> Result<Json<Vec<PushStanding>>> {
    read::push_rollouts(&app, &[scope.tenant]).await.map(Json)
}
