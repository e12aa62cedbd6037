//! Submitted plans: what policy says of each, who wrote it, and who has approved it.

mod deeds;
mod glass;
mod judge;
mod people;
mod read;

use aplomb_api::{BrokenGlass, NewApproval, Permission, PlanDetail, PlanSummary, Rejection, Submission};
use axum::Json;
use axum::extract::State;
pub use deeds::{approve, drop_older, objection, reject};
pub use read::{get, list};
use serde::Deserialize;
use serde_json::json;

use crate::access::Scope;
use crate::app::App;
use crate::failure::Result;
use crate::input::{Body, Path};
use crate::routes::{Access, Route};

#[derive(Deserialize)]
struct Named {
    plan: String,
}

type Answer = Result<Json<PlanDetail>>;

pub fn routes() -> Vec<Route> {
    let [view, plan, decide] = [Permission::View, Permission::Plan, Permission::Approve].map(Access::Tenant);
    let document = json!({
        "format": 1, "project": "web", "by": "ops@laptop", "made": 0, "hosts": ["web1"], "changes": [],
        "unpredictable": [], "actions": [], "handlers": [], "held": []
    });
    let glass = BrokenGlass {
        id: "20270102-101500-1a2b".into(),
        time: Default::default(),
        by: "ops@laptop".into(),
        command: "apply".into(),
        reason: "The site is down".into(),
        project: Some("web".into()),
        plan: None,
    };
    let all = "/api/v1/tenants/{tenant}/plans";
    let of_one = [
        Route::post(all, plan, submit, "Submit a saved plan")
            .takes(Submission { document, authors: Vec::new() }),
        Route::get("/api/v1/tenants/{tenant}/plans/{plan}", view, show, "A plan, by its digest"),
        Route::post(
            "/api/v1/tenants/{tenant}/plans/{plan}/approvals",
            decide,
            add_approval,
            "Approve a plan",
        )
        .takes(NewApproval::default()),
        Route::post(
            "/api/v1/tenants/{tenant}/plans/{plan}/rejection",
            decide,
            add_rejection,
            "Reject a plan",
        )
        .takes(Rejection { reason: "Not during the sale".into() }),
        Route::post(
            "/api/v1/tenants/{tenant}/plans/{plan}/judgement",
            plan,
            judge_again,
            "Judge a plan again",
        ),
        Route::post(
            "/api/v1/tenants/{tenant}/plans/{plan}/applied",
            plan,
            note_applied,
            "Note that it was applied",
        ),
    ];
    let others = [
        Route::get(all, view, show_all, "The latest 200 plans").gives::<Vec<PlanSummary>>(),
        Route::post(
            "/api/v1/tenants/{tenant}/broken-glass",
            plan,
            glass::record,
            "Audit a run without approval",
        )
        .takes(glass),
    ];
    of_one.into_iter().map(Route::gives::<PlanDetail>).chain(others).map(Route::by_project).collect()
}

async fn show_all(State(app): State<App>, scope: Scope) -> Result<Json<Vec<PlanSummary>>> {
    list(&app, &scope.tenant, scope.caller.project()).await.map(Json)
}

async fn show(State(app): State<App>, scope: Scope, Path(Named { plan }): Path<Named>) -> Answer {
    read::visible(get(&app, &scope.tenant, &plan).await?, &scope).map(Json)
}

async fn submit(State(app): State<App>, scope: Scope, Body(submission): Body<Submission>) -> Answer {
    deeds::submit(&app, &scope, submission).await.map(Json)
}

async fn add_approval(
    State(app): State<App>,
    scope: Scope,
    Path(Named { plan }): Path<Named>,
    Body(new): Body<NewApproval>,
) -> Answer {
    approve(&app, &scope, &plan, new).await.map(Json)
}

async fn add_rejection(
    State(app): State<App>,
    scope: Scope,
    Path(Named { plan }): Path<Named>,
    Body(Rejection { reason }): Body<Rejection>,
) -> Answer {
    reject(&app, &scope, &plan, &reason).await.map(Json)
}

async fn judge_again(State(app): State<App>, scope: Scope, Path(Named { plan }): Path<Named>) -> Answer {
    deeds::judge_again(&app, &scope, &plan).await.map(Json)
}

async fn note_applied(State(app): State<App>, scope: Scope, Path(Named { plan }): Path<Named>) -> Answer {
    deeds::note_applied(&app, &scope, &plan).await.map(Json)
}
