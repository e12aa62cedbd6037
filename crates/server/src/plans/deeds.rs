//! The steps of a plan's life. Each is audited, and is an event.

use std::collections::BTreeSet;
use std::time::Duration;

use aplomb_api::{
    APPROVAL_LIFE, Changes, Event, NewApproval, PLAN_LIFE, PlanDetail, PlanState, PlanSummary,
    SignedStatement, Submission, plan_authors, plan_digest, plan_lines, word_of,
};
use aplomb_pytext::counted;
use serde_json::{Value, json};

use super::judge::{Ruling, judge};
use super::people::{Lineage, normal};
use super::read;
use crate::access::{Caller, Scope};
use crate::app::App;
use crate::events;
use crate::failure::{Failure, Result};
use crate::input::require_name;
use crate::store::{self, Write, execute_many, row};

const MAX_AUTHORS: usize = 200;
const MAX_SIGNED_BYTES: usize = 128 << 10;
const MAX_REASON: usize = 1000;
/// Between the approver's clock and this one, in seconds.
const SKEW: u64 = 300;

fn in_seconds(seconds: u64) -> i64 {
    store::now() + store::milliseconds(Duration::from_secs(seconds))
}

pub fn clip(reason: &str) -> String {
    reason.trim().replace(char::is_control, " ").chars().take(MAX_REASON).collect()
}

/// The same for a plan that is made again, or saved under another name: all but who, when and the salt.
fn substance(document: &Value) -> String {
    // The seal does not cover these, so they could be edited to make a plan seem another.
    let sealed = plan_lines(document).into_iter().filter(|it| !matches!(&*it.effect, "hook" | "passing"));
    let lines: BTreeSet<_> = sealed.map(|it| (it.place, it.effect, it.what, it.detail)).collect();
    plan_digest(&json!([lines, document["seal"]["hints"]]))
}

fn headline(document: &Value) -> String {
    let lines = plan_lines(document);
    let places: BTreeSet<&str> = lines.iter().filter(|it| it.effect != "hook").map(|it| &*it.place).collect();
    let (steps, noun) =
        (counted(lines.len(), "step"), if document["stacks"].is_object() { "stack" } else { "host" });
    format!("{steps} on {}", counted(places.len(), noun))
}

pub async fn submit(
    app: &App,
    scope: &Scope,
    Submission { document, authors }: Submission,
) -> Result<PlanDetail> {
    let project = Changes::of_plan(&document).map_err(Failure::invalid)?.project;
    let (digest, substance, project) = (plan_digest(&document), substance(&document), project.as_deref());
    project.iter().try_for_each(|project| require_name("a project's name", project))?;
    scope.caller.require_project(project.unwrap_or_default())?;
    let named = plan_authors(&document).chain(authors.iter().map(String::as_str)).map(normal);
    let mut authors: BTreeSet<String> = named.chain(Lineage::of(&scope.caller).holders().cloned()).collect();
    authors.iter().try_for_each(|author| require_name("an author's name", author))?;
    let submitter = scope.caller.name();
    let ruling = judge(app, scope, &document, &submitter).await?;

    let mut write = app.store.write().await?;
    let sql = "SELECT authors FROM plans WHERE tenant = $1 AND substance = $2 \
               AND (digest = $3 OR COALESCE(ended, '') <> 'applied' AND expires > $4)";
    let query = sqlx::query_scalar::<_, String>(sql).bind(&scope.tenant).bind(&substance).bind(&digest);
    for earlier in query.bind(store::now()).fetch_all(&mut *write).await? {
        authors.extend(serde_json::from_str::<Vec<String>>(&earlier)?);
    }
    if authors.len() > MAX_AUTHORS {
        return Err(Failure::invalid(format!("a plan has at most {MAX_AUTHORS} authors")));
    }
    let sql = "INSERT INTO plans \
               (tenant, digest, project, substance, headline, authors, submitted, expires, denials, needed, document, \
               submitter) \
               VALUES {rows} ON CONFLICT (tenant, digest) DO UPDATE SET authors = excluded.authors, \
               submitter = excluded.submitter";
    let (tenant, authors, headline) =
        (scope.tenant.as_str(), json!(authors).to_string(), headline(&document));
    let (now, end, text) = (store::now(), in_seconds(PLAN_LIFE), document.to_string());
    let row = row![
        tenant,
        digest.as_str(),
        project,
        substance,
        headline,
        authors,
        now,
        end,
        "[]",
        0,
        text,
        submitter
    ];
    execute_many(&mut write, sql, vec![row]).await?;
    keep_ruling(&mut write, scope, &digest, &ruling).await?;
    conclude(write, scope, &digest, "submit", "Submitted").await
}

/// Policy may have changed, and so has the time.
pub async fn judge_again(app: &App, scope: &Scope, digest: &str) -> Result<PlanDetail> {
    let plan = read::visible(read::get(app, &scope.tenant, digest).await?, scope)?;
    if closed(&plan.summary).is_some() {
        return Ok(plan);
    }
    let query = sqlx::query_scalar("SELECT submitter FROM plans WHERE tenant = $1 AND digest = $2");
    let submitter: String = query.bind(&scope.tenant).bind(digest).fetch_one(app.store.read()).await?;
    let ruling = judge(app, scope, &plan.document, &submitter).await?;
    if (&ruling.denials, ruling.needed) == (&plan.summary.denials, plan.summary.needed) {
        return Ok(plan);
    }
    let mut write = app.store.write().await?;
    keep_ruling(&mut write, scope, digest, &ruling).await?;
    conclude(write, scope, digest, "judge", "Policy now says otherwise of").await
}

async fn keep_ruling(write: &mut Write, scope: &Scope, digest: &str, ruling: &Ruling) -> Result<()> {
    let sql =
        "UPDATE plans SET denials = $1, needed = $2 WHERE tenant = $3 AND digest = $4 AND ended IS NULL";
    let query = sqlx::query(sql).bind(json!(ruling.denials).to_string()).bind(i64::from(ruling.needed));
    query.bind(&scope.tenant).bind(digest).execute(&mut **write).await?;
    Ok(())
}

fn closed(plan: &PlanSummary) -> Option<String> {
    matches!(plan.state, PlanState::Rejected | PlanState::Applied | PlanState::Expired)
        .then(|| format!("the plan is already {}", plan.standing()))
}

/// Why this caller cannot approve the plan. A denied one can be approved, since its window may open later.
pub fn objection(plan: &PlanSummary, caller: &Caller) -> Option<String> {
    let (name, lineage) = (caller.name(), Lineage::of(caller));
    closed(plan).or_else(|| match lineage.among(&plan.authors)? {
        author if Some(author) == lineage.0.first() => Some(format!("{name} is an author of the plan")),
        author => Some(format!("{name} was made by {author}, who is an author of the plan")),
    })
}

async fn begin(app: &App, scope: &Scope, digest: &str) -> Result<(Write, PlanSummary)> {
    let mut write = app.store.write().await?;
    let plan = read::find(&mut write, &scope.tenant, digest).await?.ok_or_else(read::missing)?;
    Ok((write, read::visible(plan, scope)?.summary))
}

pub async fn approve(app: &App, scope: &Scope, digest: &str, new: NewApproval) -> Result<PlanDetail> {
    let (mut write, plan) = begin(app, scope, digest).await?;
    if let Some(objection) = objection(&plan, &scope.caller) {
        return Err(if closed(&plan).is_some() {
            Failure::conflict(objection)
        } else {
            Failure::forbidden(objection)
        });
    }
    let until = new.signed.as_ref().map_or(Ok(in_seconds(APPROVAL_LIFE)), |signed| end_of(signed, digest))?;
    let deed = if new.signed.is_some() { "Approved and signed" } else { "Approved" };
    let (statement, signature) = new.signed.map(|it| (it.statement, it.signature)).unzip();
    let lineage = Lineage::of(&scope.caller);
    // A later click does not take the place of a signature that still holds.
    let sql = "INSERT INTO approvals (tenant, digest, person, lineage, given, expires, statement, signature) \
               VALUES {rows} ON CONFLICT (tenant, digest, person) DO UPDATE SET lineage = excluded.lineage, \
               given = excluded.given, expires = excluded.expires, statement = excluded.statement, \
               signature = excluded.signature WHERE excluded.signature IS NOT NULL \
               OR approvals.signature IS NULL OR approvals.expires <= excluded.given";
    let (tenant, names) = (scope.tenant.as_str(), json!(lineage.0).to_string());
    let row = row![tenant, digest, lineage.person(), names, store::now(), until, statement, signature];
    execute_many(&mut write, sql, vec![row]).await?;
    conclude(write, scope, digest, "approve", deed).await
}

fn end_of(signed: &SignedStatement, digest: &str) -> Result<i64> {
    if signed.statement.len() + signed.signature.len() > MAX_SIGNED_BYTES
        || !signed.signature.starts_with("-----BEGIN SSH SIGNATURE-----")
        || !signed.signature.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    {
        return Err(Failure::invalid("this is no signature of `aplomb approve`"));
    }
    let statement: Value = serde_json::from_str(&signed.statement).unwrap_or_default();
    if statement["plan"] != digest {
        return Err(Failure::invalid("the signed statement is not about this plan"));
    }
    let until = statement["until"].as_i64().unwrap_or_default().saturating_mul(1000);
    match (store::now()..in_seconds(PLAN_LIFE + SKEW)).contains(&until) {
        true => Ok(until),
        false => Err(Failure::invalid("the signed statement must end within the next 7 days")),
    }
}

pub async fn reject(app: &App, scope: &Scope, digest: &str, reason: &str) -> Result<PlanDetail> {
    let reason = clip(reason);
    if reason.is_empty() {
        return Err(Failure::invalid("a rejection needs a reason"));
    }
    let (mut write, plan) = begin(app, scope, digest).await?;
    closed(&plan).map_or(Ok(()), |why| Err(Failure::conflict(why)))?;
    let ending = format!("{} rejected it: {reason}", scope.caller.name());
    end(&mut write, scope, digest, PlanState::Rejected, &ending).await?;
    conclude(write, scope, digest, "reject", "Rejected").await
}

/// It has happened, whatever the plan's state was.
pub async fn note_applied(app: &App, scope: &Scope, digest: &str) -> Result<PlanDetail> {
    let (mut write, plan) = begin(app, scope, digest).await?;
    if plan.state == PlanState::Applied {
        return read::find(&mut write, &scope.tenant, digest).await?.ok_or_else(read::missing);
    }
    let ending = format!("{} applied it while it was {}.", scope.caller.name(), plan.standing());
    end(&mut write, scope, digest, PlanState::Applied, &ending).await?;
    conclude(write, scope, digest, "apply", "Applied").await
}

async fn end(write: &mut Write, scope: &Scope, digest: &str, state: PlanState, ending: &str) -> Result<()> {
    let query = sqlx::query("UPDATE plans SET ended = $1, ending = $2 WHERE tenant = $3 AND digest = $4");
    query.bind(word_of(state)).bind(ending).bind(&scope.tenant).bind(digest).execute(&mut **write).await?;
    Ok(())
}

async fn conclude(
    mut write: Write,
    scope: &Scope,
    digest: &str,
    step: &str,
    deed: &str,
) -> Result<PlanDetail> {
    let plan = read::find(&mut write, &scope.tenant, digest).await?.ok_or_else(read::missing)?;
    let PlanSummary { project, headline, state, authors, ending, .. } = &plan.summary;
    let standing = ending.clone().unwrap_or_else(|| format!("It is {}.", plan.summary.standing()));
    let message = format!("{deed} the plan {digest} ({headline}). {standing}");
    scope.audit(&mut write, &format!("plan.{step}"), &message).await?;
    let event = Event { project: project.clone(), ..Event::new(&scope.tenant, "plan", message) };
    let event = event.with("plan", digest).with("step", step).with("state", state).with("authors", authors);
    events::emit(&mut write, vec![event.with("by", scope.caller.name())]).await?;
    write.commit().await?;
    Ok(plan)
}

pub async fn drop_older(app: App, age: Duration) -> Result<()> {
    let (mut write, before) = (app.store.write().await?, store::now() - store::milliseconds(age));
    let approvals = "DELETE FROM approvals WHERE (tenant, digest) IN (SELECT tenant, digest FROM plans WHERE expires < $1)";
    for sql in [approvals, "DELETE FROM plans WHERE expires < $1"] {
        sqlx::query(sql).bind(before).execute(&mut *write).await?;
    }
    write.commit().await
}
