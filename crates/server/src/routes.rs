//! The route table. The router, the OpenAPI description and the test of isolation are all made from it.

use std::time::Instant;

use aplomb_api::Permission;
use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::handler::Handler;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{self, MethodRouter};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use crate::access::{Scope, guard};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::{bodies, dashboard};

const LARGEST_BODY: usize = 16 << 20;
const LARGEST_PUBLIC_BODY: usize = 16 << 10;
pub const JSON: &str = "application/json";

pub fn table() -> Vec<Route> {
    [
        crate::access::routes(),
        crate::agents::routes(),
        crate::audit::routes(),
        crate::dashboard::routes(),
        crate::login::routes(),
        crate::policies::routes(),
        crate::shares::routes(),
        crate::metrics::routes(),
        crate::openapi::routes(),
        crate::orders::routes(),
        crate::plans::routes(),
        crate::reports::routes(),
        crate::rollouts::routes(),
        crate::stream::routes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Public,
    /// Any person or token. The handler shows only `visible_tenants`.
    Anyone,
    /// In the tenant that the path names as `{tenant}`.
    Tenant(Permission),
    Organisation(Permission),
    Agent,
    /// A one-time token for an agent.
    Enrolment,
}

#[derive(Clone, Copy)]
pub struct Gate {
    pub access: Access,
    /// Open to a token for one project.
    pub by_project: bool,
}

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub gate: Gate,
    pub summary: &'static str,
    pub query: Option<Describe>,
    /// The JSON body's schema, and a valid example.
    pub body: Option<(Describe, serde_json::Value)>,
    pub answer: Option<Describe>,
    pub media_type: &'static str,
    handler: MethodRouter<App>,
}

impl Route {
    pub(crate) fn get<T: 'static>(
        path: &'static str,
        access: Access,
        handler: impl Handler<T, App>,
        summary: &'static str,
    ) -> Route {
        Route::new(Method::GET, path, access, routing::get(handler), summary)
    }

    pub(crate) fn post<T: 'static>(
        path: &'static str,
        access: Access,
        handler: impl Handler<T, App>,
        summary: &'static str,
    ) -> Route {
        Route::new(Method::POST, path, access, routing::post(handler), summary)
    }

    pub(crate) fn delete<T: 'static>(
        path: &'static str,
        access: Access,
        handler: impl Handler<T, App>,
        summary: &'static str,
    ) -> Route {
        Route::new(Method::DELETE, path, access, routing::delete(handler), summary)
    }

    fn new(
        method: Method,
        path: &'static str,
        access: Access,
        handler: MethodRouter<App>,
        summary: &'static str,
    ) -> Route {
        let gate = Gate { access, by_project: false };
        Route {
            method,
            path,
            gate,
            summary,
            query: None,
            body: None,
            answer: None,
            media_type: JSON,
            handler,
        }
    }

    /// The handler must keep to `Caller::project`.
    pub(crate) fn by_project(mut self) -> Route {
        self.gate.by_project = true;
        self
    }

    pub(crate) fn asks<Query: JsonSchema>(self) -> Route {
        Route { query: Some(Query::json_schema), ..self }
    }

    /// The example must be one that a rightful caller succeeds with.
    pub(crate) fn takes<Body: JsonSchema + Serialize>(self, example: Body) -> Route {
        Route { body: Some((SchemaGenerator::subschema_for::<Body>, serde_json::json!(example))), ..self }
    }

    pub(crate) fn gives<Answer: JsonSchema>(self) -> Route {
        Route { answer: Some(SchemaGenerator::subschema_for::<Answer>), ..self }
    }

    pub(crate) fn gives_text(self, media_type: &'static str) -> Route {
        Route { media_type, ..self }
    }
}

pub(crate) fn router(app: &App) -> Router {
    let routes = table().into_iter().fold(Router::new(), |router, route| {
        let Route { path, gate, handler, media_type, .. } = route;
        let guard = middleware::from_fn_with_state((app.clone(), path, gate), guarded);
        let mut handler = handler.route_layer((DefaultBodyLimit::disable(), guard));
        if media_type == dashboard::HTML {
            handler = handler.route_layer(middleware::from_fn_with_state(app.clone(), dashboard::as_page));
        }
        router.route(path, handler)
    });
    routes
        .fallback(dashboard::not_found)
        .method_not_allowed_fallback(async || Failure::new(StatusCode::METHOD_NOT_ALLOWED, "wrong method"))
        .with_state(app.clone())
}

async fn guarded(
    State((app, path, gate)): State<(App, &'static str, Gate)>,
    request: Request,
    next: Next,
) -> Response {
    let began = Instant::now();
    let mut response = answer(&app, gate, request, next).await.into_response();
    app.metrics.count_request(path, response.status(), began.elapsed());
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn answer(app: &App, gate: Gate, request: Request, next: Next) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    guard::admit(app, gate, &mut head).await?;
    let limit = if gate.access == Access::Public { LARGEST_PUBLIC_BODY } else { LARGEST_BODY };
    let mut loan =
        app.bodies.lend(head.extensions.get().map(|scope: &Scope| scope.caller.credential.clone()));
    let body = loan.gather(body, limit, bodies::PATIENCE).await?;
    Ok(next.run(Request::from_parts(head, body)).await)
}
