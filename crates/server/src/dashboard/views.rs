//! The pages that show.

use std::cmp::Reverse;

use aplomb_api::{Permission, SubjectKind, Verdict};
use aplomb_pages::{self as pages, Activity, Filter, SubjectPage};
use axum::handler::Handler;
use axum::response::Html;
use serde::Deserialize;

use super::{Named, Visit};
use crate::access::guard;
use crate::app::App;
use crate::audit::{self, Paging};
use crate::failure::Result;
use crate::input::Query;
use crate::reports::read::{self, TimelineFilter};
use crate::routes::{Access, Route};
use crate::{agents, orders, plans, rollouts};

const VIEW: Access = Access::Tenant(Permission::View);

type Page = Result<Html<String>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    q: String,
    verdict: Option<Verdict>,
    group: String,
    from: usize,
}

pub fn routes() -> Vec<Route> {
    let sections = [
        section(["/", "/t/{tenant}"], fleet, "The fleet map"),
        section(["/timeline", "/t/{tenant}/timeline"], timeline, "The drift timeline"),
        section(["/rollouts", "/t/{tenant}/rollouts"], activity, "Rollouts and orders"),
        section(["/plans", "/t/{tenant}/plans"], approvals, "Plans and their approvals"),
        section(["/holds", "/t/{tenant}/holds"], holds, "Holds in force"),
        section(["/audit", "/t/{tenant}/audit"], audit_log, "The audit log"),
    ];
    let subjects = [
        ("/t/{tenant}/hosts/{host}", SubjectKind::Host),
        ("/t/{tenant}/stacks/{stack}", SubjectKind::Stack),
        ("/t/{tenant}/projects/{project}", SubjectKind::Project),
    ]
    .map(|(path, kind)| {
        let show =
            move |visit: Visit, name: Named, asked: Query<Asked>| subject(visit, kind, name.0, asked.0.from);
        Route::get(path, VIEW, show, "Findings and diffs")
    });
    let others = [
        Route::get("/t/{tenant}/orders/{order}", VIEW, order, "An order, host by host"),
        Route::get("/t/{tenant}/plans/{plan}", VIEW, plan, "A plan, to approve or reject"),
    ];
    sections.into_iter().flatten().chain(subjects).chain(others).collect()
}

/// For all tenants that the caller may see, and for one.
fn section<T: 'static>(
    [all, one]: [&'static str; 2],
    show: impl Handler<T, App>,
    summary: &'static str,
) -> [Route; 2] {
    [Route::get(all, Access::Anyone, show.clone(), summary), Route::get(one, VIEW, show, summary)]
}

fn owned<T>(tenant: &str, items: Vec<T>) -> impl Iterator<Item = pages::Owned<T>> {
    items.into_iter().map(|item| (tenant.to_owned(), item))
}

async fn fleet(visit: Visit, Query(Asked { q, verdict, group, from }): Query<Asked>) -> Page {
    let fleet = read::fleet(&visit.app, visit.frame.shown(), None).await?;
    visit.draw(move |frame| pages::fleet(frame, &fleet, &Filter { search: q, verdict, group, from })).await
}

async fn subject(visit: Visit, kind: SubjectKind, name: String, from: usize) -> Page {
    let (app, tenant) = (&visit.app, &visit.scope.tenant);
    let dossier = read::subject(app, tenant, kind, &name, None).await?;
    let agent = if kind == SubjectKind::Host { agents::get(app, tenant, &name).await? } else { None };
    let [project, stack, host] = SubjectKind::ALL.map(|one| (one == kind).then(|| name.clone()));
    let filter = TimelineFilter { project, stack, host, before: None };
    let events = read::timeline(app, visit.frame.shown(), &filter).await?;
    visit.draw(move |frame| SubjectPage { dossier, agent, events, from }.page(frame)).await
}

async fn timeline(visit: Visit, Query(filter): Query<TimelineFilter>) -> Page {
    let events = read::timeline(&visit.app, visit.frame.shown(), &filter).await?;
    let names = [("project", filter.project), ("host", filter.host), ("stack", filter.stack)];
    let show = move |frame: &_| {
        pages::timeline(
            frame,
            &events,
            &names.each_ref().map(|(kind, name)| (*kind, name.as_deref().unwrap_or(""))),
        )
    };
    visit.draw(show).await
}

async fn activity(visit: Visit) -> Page {
    let (app, tenants) = (&visit.app, visit.frame.shown());
    let mut activity = Activity { pushed: read::push_rollouts(app, tenants).await?, ..Activity::default() };
    for tenant in tenants {
        activity.gated.extend(owned(tenant, rollouts::list(app, tenant).await?));
        activity.orders.extend(owned(tenant, orders::list(app, tenant).await?));
    }
    visit.draw(move |frame| pages::rollouts(frame, &activity)).await
}

async fn order(visit: Visit, Named(id): Named, Query(asked): Query<Asked>) -> Page {
    let tenant = visit.scope.tenant.clone();
    let order = orders::get(&visit.app, &tenant, &id).await?;
    let hosts = orders::deliveries(&visit.app, &tenant, &id).await?;
    visit.draw(move |frame| pages::order(frame, &tenant, &order, &hosts, asked.from)).await
}

async fn approvals(visit: Visit) -> Page {
    let mut all = Vec::new();
    for tenant in visit.frame.shown() {
        all.extend(owned(tenant, plans::list(&visit.app, tenant, None).await?));
    }
    visit.draw(move |frame| pages::plans(frame, &all)).await
}

async fn plan(visit: Visit, Named(digest): Named) -> Page {
    let tenant = visit.scope.tenant.clone();
    let plan = plans::get(&visit.app, &tenant, &digest).await?;
    let objection = plans::objection(&plan.summary, &visit.scope.caller);
    visit.draw(move |frame| pages::plan(frame, &tenant, &plan, objection.as_deref())).await
}

async fn holds(visit: Visit, Query(asked): Query<Asked>) -> Page {
    let all = read::holds(&visit.app, visit.frame.shown()).await?;
    visit.draw(move |frame| pages::holds(frame, &all, asked.from)).await
}

async fn audit_log(visit: Visit, Query(paging): Query<Paging>) -> Page {
    let Visit { app, scope, frame } = &visit;
    let sees_all =
        frame.tenant.is_none() && guard::authorise(app, &scope.caller, Permission::View, "").await.is_ok();
    let (organisation, mut entries) = ([String::new()], Vec::new());
    for tenant in if sees_all { &organisation } else { frame.shown() } {
        entries.extend(audit::page(app, tenant, &paging).await?);
    }
    entries.sort_by_key(|entry| Reverse(entry.number));
    entries.truncate(audit::PAGE as usize);
    visit.draw(move |frame| pages::audit(frame, &entries)).await
}
