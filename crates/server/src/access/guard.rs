//! The one check in front of every route.

use std::sync::Arc;

use aplomb_api::{Permission, word_of};
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};

use super::{Caller, Holder, Scope, credentials, tenants};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::routes::{Access, Gate};

pub const SESSION_COOKIE: &str = "aplomb_session";
/// In a path, the caller's only tenant.
const OWN_TENANT: &str = "-";

/// Puts the `Scope` in the request, unless the route is public.
pub async fn admit(app: &App, gate: Gate, request: &mut Parts) -> Result<()> {
    if request.uri.path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Failure::invalid("the address holds a NUL"));
    }
    if !request.method.is_safe() && bearer(&request.headers).is_none() {
        require_own_page(app, &request.headers)?;
    }
    if gate.access == Access::Public {
        return Ok(());
    }
    let caller = authenticate(app, &request.headers).await?;
    if caller.project().is_some() && !gate.by_project {
        return Err(Failure::forbidden("a token for one project cannot do this"));
    }
    let is_user = matches!(caller.holder, Holder::Token { .. } | Holder::Session { .. });
    let tenant = match gate.access {
        Access::Agent if matches!(caller.holder, Holder::Agent { .. }) => caller.tenant.clone(),
        Access::Enrolment if matches!(caller.holder, Holder::Enrolment { .. }) => caller.tenant.clone(),
        Access::Anyone if is_user => String::new(),
        Access::Organisation(permission) => {
            authorise(app, &caller, permission, "").await?;
            String::new()
        }
        Access::Tenant(permission) => {
            let tenant = tenant_in_path(request, &caller).await?;
            authorise(app, &caller, permission, &tenant).await?;
            if caller.tenant != tenant {
                tenants::require(&app.store, &tenant).await?;
            }
            tenant
        }
        _ => return Err(Failure::forbidden("this kind of credential cannot do this")),
    };
    request.extensions.insert(Scope { caller: Arc::new(caller), tenant });
    Ok(())
}

/// `tenant` is '' for the organisation. The refusal is the same whether or not the tenant exists.
pub async fn authorise(app: &App, caller: &Caller, permission: Permission, tenant: &str) -> Result<()> {
    if !caller.has_role_for(permission, tenant) {
        let place = if tenant.is_empty() { "the whole organisation" } else { "that tenant" };
        let (name, permission) = (caller.name(), word_of(permission));
        return Err(Failure::forbidden(format!("{name} has no role that may {permission} in {place}")));
    }
    crate::policies::admit(app, caller, permission, tenant).await
}

async fn authenticate(app: &App, headers: &HeaderMap) -> Result<Caller> {
    let refusal = |message| Failure::new(StatusCode::UNAUTHORIZED, message);
    let token = bearer(headers).or_else(|| cookie(headers, SESSION_COOKIE));
    let token = token.ok_or_else(|| refusal("sign in, or send a token"))?;
    credentials::identify(app, token)
        .await?
        .ok_or_else(|| refusal("the credential is wrong, expired or revoked"))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub fn cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let pairs =
        headers.get_all(header::COOKIE).iter().flat_map(|line| line.to_str().unwrap_or("").split(';'));
    pairs.filter_map(|pair| pair.trim().split_once('=')).find(|pair| pair.0 == name).map(|pair| pair.1)
}

/// A browser sends its cookie with forms of other sites too.
fn require_own_page(app: &App, headers: &HeaderMap) -> Result<()> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let is_own = match text(header::ORIGIN) {
        Some(origin) => origin == app.url || origin.split_once("://").map(|it| it.1) == text(header::HOST),
        None => cookie(headers, SESSION_COOKIE).is_none(),
    };
    if is_own {
        Ok(())
    } else {
        Err(Failure::forbidden("the request does not come from a page of this server"))
    }
}

async fn tenant_in_path(request: &mut Parts, caller: &Caller) -> Result<String> {
    let parameters = RawPathParams::from_request_parts(request, &()).await.map_err(Failure::invalid)?;
    match parameters.iter().find(|(name, _)| *name == "tenant").map(|(_, value)| value) {
        None | Some("") => Err(Failure::missing("the path names no tenant")),
        Some(OWN_TENANT) if caller.tenant.is_empty() => {
            Err(Failure::invalid("this credential is not of one tenant: name one, as with APLOMB_TENANT"))
        }
        Some(OWN_TENANT) => Ok(caller.tenant.clone()),
        Some(name) => Ok(name.to_owned()),
    }
}
