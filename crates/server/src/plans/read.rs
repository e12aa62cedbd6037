//! A plan's state follows from what is stored and the time, so nothing has to notice that it expires.

use std::collections::HashMap;

use aplomb_api::{Approval, PlanDetail, PlanState, PlanSummary, SignedStatement, from_word};
use sqlx::AnyConnection;

use crate::access::Scope;
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::store::{self, query_many, row};

type Row = (String, Option<String>, String, String, i64, i64, String, i64, Option<String>, Option<String>);
type ApprovalRow = (String, String, String, i64, i64, Option<String>, Option<String>);

/// Newest first.
pub async fn list(app: &App, tenant: &str, only_project: Option<&str>) -> Result<Vec<PlanSummary>> {
    let sql = "SELECT digest, project, headline, authors, submitted, expires, denials, needed, ended, ending \
               FROM plans WHERE tenant = $1 AND ($2 = '' OR project = $2) ORDER BY submitted DESC LIMIT 200";
    let mut connection = app.store.read().acquire().await?;
    let query = sqlx::query_as(sql).bind(tenant).bind(only_project.unwrap_or_default());
    let rows: Vec<Row> = query.fetch_all(&mut *connection).await?;
    let mut approvals = approvals_of(&mut connection, tenant, &rows).await?;
    let summarise = |row: Row| {
        let own = approvals.remove(&row.0).unwrap_or_default();
        Ok(assemble(row, own)?.0)
    };
    rows.into_iter().map(summarise).collect()
}

pub async fn get(app: &App, tenant: &str, digest: &str) -> Result<PlanDetail> {
    find(&mut *app.store.read().acquire().await?, tenant, digest).await?.ok_or_else(missing)
}

pub fn missing() -> Failure {
    Failure::missing("no plan with this digest was submitted")
}

/// To a token for one project, the plans of others do not exist.
pub fn visible(plan: PlanDetail, scope: &Scope) -> Result<PlanDetail> {
    let project = plan.summary.project.as_deref().unwrap_or_default();
    scope.caller.require_project(project).map_err(|_| missing()).map(|()| plan)
}

pub async fn find(connection: &mut AnyConnection, tenant: &str, digest: &str) -> Result<Option<PlanDetail>> {
    let sql = "SELECT digest, project, headline, authors, submitted, expires, denials, needed, ended, ending \
               FROM plans WHERE tenant = $1 AND digest = $2";
    let mut rows: Vec<Row> =
        sqlx::query_as(sql).bind(tenant).bind(digest).fetch_all(&mut *connection).await?;
    let approvals = approvals_of(connection, tenant, &rows).await?.remove(digest).unwrap_or_default();
    let Some(row) = rows.pop() else { return Ok(None) };
    let query = sqlx::query_scalar("SELECT document FROM plans WHERE tenant = $1 AND digest = $2");
    let document: String = query.bind(tenant).bind(digest).fetch_one(connection).await?;
    let (summary, approvals) = assemble(row, approvals)?;
    Ok(Some(PlanDetail { summary, approvals, document: serde_json::from_str(&document)? }))
}

async fn approvals_of(
    connection: &mut AnyConnection,
    tenant: &str,
    plans: &[Row],
) -> Result<HashMap<String, Vec<ApprovalRow>>> {
    let sql = "WITH wanted (tenant, digest) AS (VALUES {rows}) \
               SELECT digest, person, lineage, given, expires, statement, signature \
               FROM wanted JOIN approvals USING (tenant, digest) ORDER BY given, person";
    let wanted = plans.iter().map(|plan| row![tenant, plan.0.as_str()]).collect();
    let mut found = HashMap::<_, Vec<_>>::new();
    for approval in query_many::<ApprovalRow>(connection, sql, wanted).await? {
        found.entry(approval.0.clone()).or_default().push(approval);
    }
    Ok(found)
}

fn assemble(row: Row, given: Vec<ApprovalRow>) -> Result<(PlanSummary, Vec<Approval>)> {
    let (digest, project, headline, authors, submitted, expires, denials, needed, ended, ending) = row;
    let (authors, denials): (Vec<String>, Vec<String>) =
        (serde_json::from_str(&authors)?, serde_json::from_str(&denials)?);
    let (now, mut approvals) = (store::now(), Vec::new());
    for (_, by, lineage, time, until, statement, signature) in given {
        // An approver may have become an author since.
        let is_own = super::people::Lineage(serde_json::from_str(&lineage)?).among(&authors).is_some();
        let signed =
            statement.zip(signature).map(|(statement, signature)| SignedStatement { statement, signature });
        if !is_own && (until > now || ended.is_some()) {
            approvals.push(Approval { by, time: store::time(time), until: store::time(until), signed });
        }
    }
    let (needed, given) = (needed as u32, approvals.len() as u32);
    let state = match ended {
        Some(ended) => from_word(&ended)?,
        None if expires <= now => PlanState::Expired,
        None if !denials.is_empty() => PlanState::Denied,
        None if given < needed => PlanState::Waiting,
        None => PlanState::Approved,
    };
    let (submitted, expires) = (store::time(submitted), store::time(expires));
    let summary = PlanSummary {
        digest,
        project,
        headline,
        authors,
        submitted,
        expires,
        state,
        denials,
        needed,
        given,
        ending,
    };
    Ok((summary, approvals))
}
