//! The credential in a browser's cookie.

use axum::http::StatusCode;

use super::provider::Person;
use crate::access::{Holder, credentials};
use crate::app::App;
use crate::audit;
use crate::failure::{Failure, Result};

pub async fn of_token(app: &App, token: &str) -> Result<String> {
    let refusal = |message| Err(Failure::new(StatusCode::UNAUTHORIZED, message));
    let Some(caller) = credentials::identify(app, token).await? else {
        return refusal("this token is wrong, expired or revoked");
    };
    // A session would otherwise renew itself for ever.
    if !matches!(caller.holder, Holder::Token { .. }) || credentials::id_in(token) != Some(&caller.credential)
    {
        return refusal("this kind of credential cannot sign in");
    }
    if caller.project().is_some() {
        return refusal("a token for one project cannot sign in");
    }
    let detail = format!("Signed in with the token {}.", caller.credential);
    begin(app, &caller.tenant, &caller.name(), Holder::Browser { token: caller.credential.clone() }, &detail)
        .await
}

pub async fn of_person(app: &App, Person { email, groups }: Person) -> Result<String> {
    let holder = Holder::Session { person: email.clone(), groups };
    begin(app, "", &email, holder, "Signed in through the identity provider.").await
}

async fn begin(app: &App, tenant: &str, actor: &str, holder: Holder, detail: &str) -> Result<String> {
    let mut write = app.store.write().await?;
    let issued = credentials::issue(&mut write, tenant, &holder, Some(app.login.life)).await?;
    audit::record(&mut write, tenant, actor, "login", detail).await?;
    write.commit().await?;
    Ok(issued.token)
}

pub async fn end(app: &App, session: &str) -> Result<()> {
    let Some((caller, id)) = credentials::identify(app, session).await?.zip(credentials::id_in(session))
    else {
        return Ok(());
    };
    let kind = if matches!(caller.holder, Holder::Session { .. }) { "session" } else { "browser" };
    let mut write = app.store.write().await?;
    if credentials::revoke(&mut write, &caller.tenant, kind, id).await?.is_some() {
        audit::record(&mut write, &caller.tenant, &caller.name(), "logout", "Signed out.").await?;
    }
    write.commit().await
}
