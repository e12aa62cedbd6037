//! The dashboard's routes. They fetch; `aplomb_pages` draws.

mod deeds;
mod serving;
mod views;

use aplomb_api::Permission;
use aplomb_pages::{Frame, links};
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use jiff::Timestamp;
pub use serving::{HTML, as_page, not_found};

use crate::access::{Scope, visible_tenants};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::orders::stop;
use crate::routes::Route;

pub fn routes() -> Vec<Route> {
    let pages = views::routes().into_iter().chain(deeds::routes());
    pages.map(|route| route.gives_text(HTML)).chain(serving::assets()).collect()
}

/// A request for a page. It may show `frame.shown()`, and no other tenant.
struct Visit {
    app: App,
    scope: Scope,
    frame: Frame,
}

/// The last parameter of the path: a host, a plan or the like.
struct Named(String);

impl Visit {
    /// Away from the threads that answer agents, since a large diff or fleet takes a while.
    async fn draw(self, page: impl FnOnce(&Frame) -> String + Send + 'static) -> Result<Html<String>> {
        tokio::task::spawn_blocking(move || Html(page(&self.frame))).await.map_err(Failure::internal)
    }

    async fn begin(app: App, scope: Scope) -> Result<Visit> {
        let (tenants, caller) = (visible_tenants(&app, &scope.caller).await?, scope.caller.clone());
        let mut frame = Frame {
            viewer: caller.name(),
            tenant: Some(scope.tenant.clone()).filter(|name| !name.is_empty()),
            tenants,
            stops: Vec::new(),
            now: Timestamp::now(),
            may: Box::new(move |permission: Permission, tenant: &str| {
                caller.has_role_for(permission, tenant)
            }),
        };
        let mut stops = stop::all(&app.store).await?;
        stops.retain(|stop| stop.tenant.as_ref().is_none_or(|tenant| frame.shown().contains(tenant)));
        frame.stops = stops;
        Ok(Visit { app, scope, frame })
    }
}

impl FromRequestParts<App> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Visit, Response> {
        let scope = Scope::from_request_parts(parts, app).await.map_err(Failure::into_response)?;
        if scope.caller.grants.is_empty() {
            return Err(
                (StatusCode::FORBIDDEN, Html(aplomb_pages::no_role(&scope.caller.name()))).into_response()
            );
        }
        Visit::begin(app.clone(), scope).await.map_err(Failure::into_response)
    }
}

impl FromRequestParts<App> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Named> {
        let parameters = RawPathParams::from_request_parts(parts, app).await.map_err(Failure::invalid)?;
        Ok(Named(links::name_in(parameters.iter().last().map_or("", |(_, value)| value)).to_owned()))
    }
}
