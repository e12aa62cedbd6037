//! What every page is sent with: its assets, its security headers, and failures as pages.

use aplomb_pages::assets::{ICON, SCRIPT, STYLE};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};

use crate::access::guard::{self, SESSION_COOKIE};
use crate::app::App;
use crate::failure::Failure;
use crate::login;
use crate::routes::{Access, Route};

pub const HTML: &str = "text/html";
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn assets() -> Vec<Route> {
    [&STYLE, &SCRIPT, &ICON]
        .map(|asset| {
            let headers = [(header::CONTENT_TYPE, asset.media_type), (header::CACHE_CONTROL, "max-age=3600")];
            let send = move || std::future::ready((headers, asset.text));
            Route::get(asset.path, Access::Public, send, "A file of the dashboard")
                .gives_text(asset.media_type)
        })
        .into()
}

/// Goes around the guard of each route that gives HTML.
pub async fn as_page(State(app): State<App>, request: Request, next: Next) -> Response {
    let asked = request.uri().path_and_query().filter(|_| request.method() == Method::GET).cloned();
    let had_session = guard::cookie(request.headers(), SESSION_COOKIE).is_some();
    let mut response = next.run(request).await;
    if let Some(Failure { status, message }) = response.extensions_mut().remove() {
        let page = if status == StatusCode::UNAUTHORIZED {
            let asked = asked.as_ref().map_or("/", |asked| asked.as_str());
            login::form(&app, asked, had_session.then_some("your session has ended"))
        } else {
            Html(aplomb_pages::problem(status.as_u16(), &message))
        };
        response = (status, [(header::CACHE_CONTROL, "no-store")], page).into_response();
    }
    secured(response)
}

/// A page for a browser, and JSON for anything else.
pub async fn not_found(headers: HeaderMap) -> Response {
    let failure = Failure::missing("there is nothing at this address");
    if !headers.get(header::ACCEPT).is_some_and(|types| types.as_bytes().starts_with(HTML.as_bytes())) {
        return failure.into_response();
    }
    let page = aplomb_pages::problem(failure.status.as_u16(), &failure.message);
    secured((failure.status, Html(page)).into_response())
}

fn secured(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, forms would come with no origin for the guard to check.
        (header::REFERRER_POLICY, "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
