//! Signing in and out of the dashboard.

mod cookies;
mod provider;
mod sessions;

use std::time::Duration;

use aplomb_pages::{SignIn, links};
use aplomb_pytext::parse_duration;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use clap::Args;
use serde::Deserialize;

use self::cookies::Attempt;
use self::provider::{Provider, ProviderFlags};
use crate::access::guard::{self, SESSION_COOKIE};
use crate::app::App;
use crate::dashboard::HTML;
use crate::failure::{Failure, Result};
use crate::input::{Form, Query};
use crate::routes::{Access, Route};

const CALLBACK: &str = "/login/callback";
const DECLINED: &str = "the identity provider did not sign you in";

#[derive(Args)]
#[command(next_help_heading = "Login")]
pub struct LoginFlags {
    /// How long a browser stays signed in
    #[arg(long, env = "APLOMB_SERVER_SESSION", value_name = "TIME", default_value = "12h", value_parser = parse_duration)]
    session: Duration,
    #[command(flatten)]
    provider: ProviderFlags,
}

pub struct Login {
    life: Duration,
    provider: Option<Provider>,
}

#[derive(Deserialize)]
struct Onward {
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
struct Pasted {
    token: String,
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
struct Returned {
    #[serde(default)]
    state: String,
    code: Option<String>,
    #[serde(default)]
    error: String,
}

impl Login {
    /// Asks the provider nothing, so that the server starts while it is down.
    pub fn new(flags: &LoginFlags, url: &str) -> Result<Login> {
        if flags.session.is_zero() {
            return Err(Failure::invalid("--session must be above zero"));
        }
        Ok(Login {
            life: flags.session,
            provider: Provider::new(&flags.provider, format!("{url}{CALLBACK}"))?,
        })
    }

    fn provider(&self) -> Result<&Provider> {
        self.provider.as_ref().ok_or_else(|| Failure::missing("this server has no identity provider"))
    }
}

pub fn routes() -> Vec<Route> {
    [
        Route::get(links::LOGIN, Access::Public, show, "The form to sign in"),
        Route::post(links::LOGIN, Access::Public, with_token, "Sign in with a token"),
        Route::get("/login/provider", Access::Public, leave, "Go to the identity provider"),
        Route::get(CALLBACK, Access::Public, come_back, "Come back from the identity provider"),
        Route::post(links::LOGOUT, Access::Public, sign_out, "End this browser's session"),
    ]
    .map(|route| route.gives_text(HTML))
    .into()
}

/// `next` if it is a page of this server. Browsers read `\` as `/`, and drop tabs and line ends.
fn own_page(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.len() <= 1024 && next.starts_with('/') && !next.starts_with("//") {
        next
    } else {
        "/"
    }
}

/// The form, in place of the page `next`.
pub fn form(app: &App, next: &str, problem: Option<&str>) -> Html<String> {
    let next = own_page(next);
    // With the server's own address, since the attempt's cookie must be where the provider sends the browser.
    let provider = app.login.provider.as_ref();
    let provider = provider.map(|_| format!("{}/login/provider?next={}", app.url, links::value(next)));
    Html(SignIn { next, problem, provider }.page())
}

fn conclude(app: &App, next: &str, session: Result<String>) -> Response {
    match session {
        Ok(session) => {
            let cookie = cookies::set(app, SESSION_COOKIE, &session, app.login.life);
            (cookie, Redirect::to(own_page(next))).into_response()
        }
        Err(failure) => refuse(app, next, failure),
    }
}

fn refuse(app: &App, next: &str, failure: Failure) -> Response {
    let Failure { status, message } = failure.into_public();
    (status, form(app, next, Some(&message))).into_response()
}

async fn show(State(app): State<App>, Query(Onward { next }): Query<Onward>) -> Html<String> {
    form(&app, &next, None)
}

async fn with_token(State(app): State<App>, Form(Pasted { token, next }): Form<Pasted>) -> Response {
    conclude(&app, &next, sessions::of_token(&app, token.trim()).await)
}

async fn leave(State(app): State<App>, Query(Onward { next }): Query<Onward>) -> Result<Response> {
    let attempt = Attempt::new(own_page(&next))?;
    Ok(match app.login.provider()?.address_for(attempt.clone()).await {
        Ok(address) => (attempt.cookie(&app), Redirect::to(&address)).into_response(),
        Err(failure) => refuse(&app, &next, failure),
    })
}

async fn come_back(State(app): State<App>, headers: HeaderMap, Query(returned): Query<Returned>) -> Response {
    let Some(attempt) = Attempt::in_request(&headers).filter(|attempt| attempt.has_state(&returned.state))
    else {
        let problem = match returned.code {
            Some(_) => "this sign-in took too long, or began in another browser or tab; try again",
            None => DECLINED,
        };
        return refuse(&app, "/", Failure::invalid(problem));
    };
    let session = async {
        let declined = || format!("{DECLINED}: {}", returned.error);
        let code = returned.code.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, declined()))?;
        sessions::of_person(&app, app.login.provider()?.person_for(attempt.clone(), code).await?).await
    };
    (Attempt::forget(&app), conclude(&app, &attempt.next, session.await)).into_response()
}

async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Result<Response> {
    if let Some(session) = guard::cookie(&headers, SESSION_COOKIE) {
        sessions::end(&app, session).await?;
    }
    Ok((cookies::set(&app, SESSION_COOKIE, "", Duration::ZERO), Redirect::to(links::LOGIN)).into_response())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_page_of_this_server_comes_next() {
        for next in ["/", "/t/web/hosts/a%2Fb?q=//x"] {
            assert_eq!(super::own_page(next), next);
        }
        for next in
            ["", "https://example.org", "//example.org", "/\\example.org", "/\t/example.org", "/é", "a"]
        {
            assert_eq!(super::own_page(next), "/", "{next:?}");
        }
    }
}
