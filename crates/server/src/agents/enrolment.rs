//! One-time tokens, and their trade for an agent's own credential.

use std::time::Duration;

use aplomb_api::{Enrol, Enrolled, Enrolment, NewEnrolments, Permission};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use crate::access::{Holder, Scope, credentials};
use crate::app::App;
use crate::events;
use crate::failure::{Failure, Result};
use crate::input::{Body, require_name};
use crate::routes::{Access, Route};
use crate::store::{self, Batcher, Store, Write, execute_many, row};

const MOST_AT_ONCE: usize = 10_000;
const LONGEST_LIFE: Duration = Duration::from_secs(30 * 86400);

/// Many hosts enrol in one write.
pub struct Desk(Batcher<(Scope, String), Result<Enrolled>>);

impl Desk {
    pub fn start(store: Store) -> Desk {
        Desk(Batcher::start(move |asked| enrol_all(store.clone(), asked)))
    }
}

pub fn routes() -> Vec<Route> {
    let admin = Access::Tenant(Permission::Administer);
    vec![
        Route::post("/api/v1/tenants/{tenant}/enrolments", admin, create, "Make one-time tokens for agents")
            .takes(NewEnrolments { hosts: vec!["web1".into()], unbound: 0, seconds: 3600 })
            .gives::<Vec<Enrolment>>(),
        Route::post("/api/v1/agent/enrol", Access::Enrolment, enrol, "Trade such a token for a credential")
            .takes(Enrol { host: "web1".into() })
            .gives::<Enrolled>(),
    ]
}

async fn create(
    State(app): State<App>,
    scope: Scope,
    Body(NewEnrolments { hosts, unbound, seconds }): Body<NewEnrolments>,
) -> Result<Json<Vec<Enrolment>>> {
    let (life, bound) = (Duration::from_secs(seconds), hosts.len());
    if !(1..=MOST_AT_ONCE).contains(&bound.saturating_add(unbound)) {
        return Err(Failure::invalid(format!("ask for 1 to {MOST_AT_ONCE} enrolment tokens at a time")));
    }
    if life.is_zero() || life > LONGEST_LIFE {
        return Err(Failure::invalid("an enrolment token lives for between a second and 30 days"));
    }
    hosts.iter().try_for_each(|host| require_name("a host's name", host))?;
    let (mut write, mut made) = (app.store.write().await?, Vec::new());
    for host in hosts.into_iter().map(Some).chain(vec![None; unbound]) {
        let holder = Holder::Enrolment { host: host.clone() };
        let issued = credentials::issue(&mut write, &scope.tenant, &holder, Some(life)).await?;
        made.push(Enrolment { host, token: issued.token, expires: issued.expires.unwrap_or_default() });
    }
    let detail = format!("Made enrolment tokens: {bound} for named hosts and {unbound} for any host.");
    scope.audit(&mut write, "enrolment.create", &detail).await?;
    write.commit().await?;
    Ok(Json(made))
}

async fn enrol(State(app): State<App>, scope: Scope, Body(asked): Body<Enrol>) -> Result<Json<Enrolled>> {
    require_name("a host's name", &asked.host)?;
    if let Holder::Enrolment { host: Some(own) } = &scope.caller.holder
        && *own != asked.host
    {
        return Err(Failure::forbidden(format!("this token is for the host `{own}`, not `{}`", asked.host)));
    }
    app.agents.enrolments.0.submit((scope, asked.host)).await?.map(Json)
}

async fn enrol_all(store: Store, asked: Vec<(Scope, String)>) -> Result<Vec<Result<Enrolled>>> {
    let (mut write, mut results, mut news) = (store.write().await?, Vec::new(), Vec::new());
    for (scope, host) in asked {
        let result = match spend_token(&mut write, &scope, &host).await? {
            Err(refusal) => Err(refusal),
            Ok(()) => {
                let detail = format!("Enrolled {host}, with the token {}.", scope.caller.credential);
                scope.audit(&mut write, "agent.enrol", &detail).await?;
                news.push(super::event(&scope.tenant, &host, "enrolled", format!("Enrolled {host}.")));
                Ok(admit(&mut write, scope.tenant, host).await?)
            }
        };
        results.push(result);
    }
    let enrolled: Vec<_> = results.iter().flatten().map(|it| (&*it.tenant, &*it.host)).collect();
    crate::reports::expect_hosts(&mut write, &enrolled).await?;
    events::emit(&mut write, news).await?;
    write.commit().await?;
    Ok(results)
}

/// The inner failure is this host's alone, and has changed nothing.
async fn spend_token(write: &mut Write, scope: &Scope, host: &str) -> Result<Result<()>> {
    let taken = sqlx::query("SELECT host FROM agents WHERE tenant = $1 AND host = $2 AND revoked IS NULL");
    if taken.bind(&scope.tenant).bind(host).fetch_optional(&mut **write).await?.is_some() {
        return Ok(Err(Failure::conflict(format!("`{host}` is enrolled already; an admin can revoke it"))));
    }
    let spent = sqlx::query("DELETE FROM credentials WHERE id = $1").bind(&scope.caller.credential);
    Ok(match spent.execute(&mut **write).await?.rows_affected() {
        0 => Err(Failure::new(StatusCode::UNAUTHORIZED, "the token has been used")),
        _ => Ok(()),
    })
}

async fn admit(write: &mut Write, tenant: String, host: String) -> Result<Enrolled> {
    let issued = credentials::issue(write, &tenant, &Holder::Agent { host: host.clone() }, None).await?;
    let sql = "INSERT INTO agents (tenant, host, credential, enrolled) VALUES {rows} \
               ON CONFLICT (tenant, host) DO UPDATE SET credential = excluded.credential, \
               enrolled = excluded.enrolled, version = NULL, seen = NULL, revoked = NULL";
    execute_many(write, sql, vec![row![&*tenant, &*host, issued.id, store::now()]]).await?;
    Ok(Enrolled { tenant, host, token: issued.token })
}
