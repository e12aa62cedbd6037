//! The fleet, for the API and the dashboard. Callers pass only tenants that the reader may see.

use std::collections::{BTreeMap, HashMap};

use aplomb_api::{
    Account, Dossier, Event, Finding, Fleet, HoldInForce, Origin, PushStanding, PushState, Standing,
    SubjectKind, Verdict,
};
use schemars::JsonSchema;
use serde::Deserialize;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::shared;
use super::state::{self, Document, LINE, State};
use crate::app::App;
use crate::failure::{Failure, Result};
use crate::store::{self, query_many, row};

/// In bytes, of one subject over all of its projects.
const MOST_CONTENT: usize = 1 << 20;
const TIMELINE_PAGE: usize = 200;
/// A controller speaks at least every 30 seconds.
const ROLLOUT_SILENCE: i64 = 120_000;
const ROLLOUTS_SHOWN_FOR: i64 = 86_400_000;
/// Of each tenant.
const MOST_ROLLOUTS: i64 = 100;

#[derive(Default, Deserialize, JsonSchema)]
pub struct TimelineFilter {
    pub project: Option<String>,
    pub host: Option<String>,
    pub stack: Option<String>,
    /// Only events with a lower number.
    pub before: Option<i64>,
}

async fn of_tenants(
    connection: &mut AnyConnection,
    tenants: &[String],
    condition: &str,
) -> Result<Vec<State>> {
    let sql = format!(
        "WITH wanted (t) AS (VALUES {{rows}}) SELECT string_agg({LINE}, '\n') \
         FROM wanted CROSS JOIN subjects WHERE tenant = t AND {condition} HAVING COUNT(*) > 0"
    );
    let wanted = tenants.iter().map(|name| row![name.as_str()]).collect();
    State::parse_all(&query_many(connection, &sql, wanted).await?)
}

/// Takes in what another project says of the subject, or a member of the project.
fn absorb(whole: &mut Standing, part: &Standing) {
    whole.since = match part.verdict.cmp(&whole.verdict) {
        std::cmp::Ordering::Less => whole.since,
        std::cmp::Ordering::Greater => part.since,
        _ if part.verdict == Verdict::Agrees => whole.since.max(part.since),
        _ => whole.since.min(part.since),
    };
    whole.verdict = whole.verdict.max(part.verdict);
    whole.reported = whole.reported.into_iter().chain(part.reported).min();
    whole.findings += part.findings;
    whole.held |= part.held;
}

/// One for each subject, in order. A project that only agents speak of is silent when all of them are.
fn standings(mut states: Vec<State>, now: i64) -> Vec<Standing> {
    states.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let mut all = Vec::with_capacity(states.len());
    let mut states = states.into_iter().peekable();
    while let Some(tenant) = states.peek().map(|state| state.key.tenant.clone()) {
        let mut projects: BTreeMap<String, (Standing, bool)> = BTreeMap::new();
        let mut members: Vec<Standing> = Vec::new();
        while let Some(state) = states.next_if(|state| state.key.tenant == tenant) {
            let is_shared = state.key.project.contains(shared::SEPARATOR);
            let mut one = state.into_standing(now);
            match one.projects.first().filter(|_| !is_shared).map(|name| (name, projects.get_mut(name))) {
                Some((_, Some((project, has_own)))) => {
                    absorb(project, &one);
                    project.silent &= *has_own || one.silent;
                }
                Some((name, None)) => {
                    let project = Standing { kind: SubjectKind::Project, name: name.clone(), ..one.clone() };
                    projects.insert(name.clone(), (project, one.kind == SubjectKind::Project));
                }
                None => one.projects.iter_mut().for_each(|name| *name = name.replace(shared::SEPARATOR, "/")),
            }
            match members.last_mut().filter(|last| (last.kind, &last.name) == (one.kind, &one.name)) {
                Some(last) => {
                    absorb(last, &one);
                    last.silent |= one.silent;
                    last.projects.append(&mut one.projects);
                }
                None => members.extend(Some(one).filter(|one| one.kind != SubjectKind::Project)),
            }
        }
        all.extend(projects.into_values().map(|(project, _)| project).chain(members));
    }
    all
}

/// With `project`, only what that project says.
pub async fn fleet(app: &App, tenants: &[String], project: Option<&str>) -> Result<Fleet> {
    let mut states = of_tenants(&mut *app.store.read().acquire().await?, tenants, "TRUE").await?;
    states.retain(|state| project.is_none_or(|name| state.key.project == name));
    if project.is_none() {
        let (theirs, _) = shared::states(app, &states).await?;
        states.extend(theirs.into_iter().map(shared::adopted));
    }
    let now = store::now();
    Ok(Fleet { time: store::time(now), subjects: standings(states, now) })
}

/// With `project`, only what that project says.
pub async fn subject(
    app: &App,
    tenant: &str,
    kind: SubjectKind,
    name: &str,
    project: Option<&str>,
) -> Result<Dossier> {
    let (mut connection, now) = (app.store.read().acquire().await?, store::now());
    let mut states: Vec<State> = if kind == SubjectKind::Project {
        let all = of_tenants(&mut connection, &[tenant.to_owned()], "TRUE").await?;
        all.into_iter().filter(|state| state.key.project == name).collect()
    } else {
        state::of_subjects(&mut connection, vec![row![tenant, kind.as_str(), name]]).await?
    };
    drop(connection);
    states.retain(|state| project.is_none_or(|name| state.key.project == name));
    let with_shares = kind == SubjectKind::Host && project.is_none();
    let (theirs, shares) = shared::states(app, if with_shares { &states } else { &[] }).await?;
    let told: Vec<&State> =
        states.iter().filter(|it| it.key.kind == kind).chain(theirs.iter().map(|it| &it.1)).collect();
    let keys: Vec<_> = told.iter().map(|state| &state.key).collect();
    let documents = state::documents(&mut *app.store.read().acquire().await?, &keys).await?;
    let mut documents: HashMap<_, _> = documents.into_iter().collect();
    let mut accounts: Vec<_> = told.iter().map(|it| account(it, documents.remove(&it.key), now)).collect();
    accounts.iter_mut().filter(|it| it.tenant != tenant).for_each(|it| shared::narrow(it, name, &shares));
    accounts.sort_by(|a, b| (b.verdict, &a.project).cmp(&(a.verdict, &b.project)));
    limit_content(&mut accounts);
    states.extend(theirs.into_iter().map(shared::adopted));
    let (found, mut members): (Vec<_>, Vec<_>) =
        standings(states, now).into_iter().partition(|it| it.kind == kind);
    members.retain(|_| kind == SubjectKind::Project);
    let standing = found.into_iter().next().ok_or_else(|| no_such(kind, name))?;
    Ok(Dossier { standing, accounts, members })
}

/// A page of diffs is many times as large as their content.
fn limit_content(accounts: &mut [Account]) {
    let mut bytes = 0;
    for content in accounts.iter_mut().flat_map(|it| &mut it.findings).filter_map(|it| it.content.as_mut()) {
        bytes += aplomb_api::json_length(content);
        if bytes > MOST_CONTENT {
            content.withhold("too-large");
        }
    }
}

pub fn no_such(kind: SubjectKind, name: &str) -> Failure {
    Failure::missing(format!("no report names the {} `{name}`", kind.as_str()))
}

fn account(state: &State, document: Option<Document>, now: i64) -> Account {
    let Document { origin, command, by, revision, mut findings } = document.unwrap_or_else(|| Document {
        origin: Origin::Agent,
        command: "enrol".into(),
        by: String::new(),
        revision: None,
        findings: vec![Finding::unknown("never-reported", "Its agent has enrolled, and has not reported.")],
    });
    super::judge::end_holds(&mut findings, |hold| hold.until.as_millisecond() < now);
    let ((verdict, since), silent, due) = (state.reading(now), state.is_silent(now), store::time(state.due));
    if silent {
        let detail = format!("A report was due by {due:.0}. What else is listed may no longer be true.");
        findings.insert(0, Finding::unknown("silent", detail));
    }
    Account {
        tenant: state.key.tenant.clone(),
        project: state.key.project.clone(),
        since: store::time(since),
        reported: (state.reported > 0).then(|| store::time(state.reported)),
        verdict,
        due,
        silent,
        origin,
        command,
        by,
        revision,
        findings,
    }
}

/// Changes of verdict, silences and runs, newest first, 200 at a time.
pub async fn timeline(app: &App, tenants: &[String], filter: &TimelineFilter) -> Result<Vec<Event>> {
    let given = [("project", &filter.project), ("host", &filter.host), ("stack", &filter.stack)];
    let given: Vec<_> =
        given.into_iter().filter_map(|(column, value)| Some((column, value.as_ref()?))).collect();
    let narrower: String =
        (3..).zip(&given).map(|(at, (column, _))| format!(" AND {column} = ${at}")).collect();
    let sql = format!(
        "SELECT number, document FROM events WHERE tenant = $1 AND number < $2{narrower} \
         AND event IN ('verdict', 'silent', 'recovered', 'run', 'forgotten') ORDER BY number DESC LIMIT {TIMELINE_PAGE}"
    );
    let mut found: Vec<(i64, String)> = Vec::new();
    for tenant in tenants {
        let query = sqlx::query_as(AssertSqlSafe(&*sql)).bind(tenant).bind(filter.before.unwrap_or(i64::MAX));
        let query = given.iter().fold(query, |query, (_, value)| query.bind(*value));
        found.extend(query.fetch_all(app.store.read()).await?);
    }
    found.sort_unstable_by_key(|(number, _)| -number);
    found.iter().take(TIMELINE_PAGE).map(|(_, document)| Ok(serde_json::from_str(document)?)).collect()
}

/// The one that ends first comes first.
pub async fn holds(app: &App, tenants: &[String]) -> Result<Vec<HoldInForce>> {
    let (mut snapshot, now) = (app.store.snapshot().await?, store::now());
    let states = of_tenants(&mut snapshot, tenants, "held > 0").await?;
    let keys: Vec<_> = states.iter().filter(|state| state.held > now).map(|state| &state.key).collect();
    let mut all = Vec::new();
    for (key, document) in state::documents(&mut snapshot, &keys).await? {
        for finding in document.findings {
            let Some(hold) = finding.hold.filter(|hold| hold.until.as_millisecond() > now) else { continue };
            let host = finding.machine.unwrap_or_else(|| key.name.clone());
            all.push(HoldInForce {
                tenant: key.tenant.clone(),
                project: key.project.clone(),
                host,
                hold: *hold,
            });
        }
    }
    // A hold is the host's, so each of its projects tells of it.
    let identity =
        |it: &HoldInForce| (it.hold.until, it.tenant.clone(), it.host.clone(), it.hold.resource.clone());
    all.sort_by_cached_key(identity);
    all.dedup_by_key(|it| identity(it));
    Ok(all)
}

/// Those of `aplomb rollout` that run, and those of the last day. The latest to begin comes first.
pub async fn push_rollouts(app: &App, tenants: &[String]) -> Result<Vec<PushStanding>> {
    let sql =
        "SELECT document FROM push_rollouts WHERE tenant = $1 AND heard > $2 ORDER BY heard DESC LIMIT $3";
    let (now, mut documents, mut all) = (store::now(), Vec::<String>::new(), Vec::new());
    for tenant in tenants {
        let query = sqlx::query_scalar::<_, String>(sql).bind(tenant).bind(now - ROLLOUTS_SHOWN_FOR);
        documents.extend(query.bind(MOST_ROLLOUTS).fetch_all(app.store.read()).await?);
    }
    for document in documents {
        let mut one: PushStanding = serde_json::from_str(&document)?;
        if one.rollout.state == PushState::Running && one.heard.as_millisecond() < now - ROLLOUT_SILENCE {
            one.rollout.state = PushState::Unknown;
        }
        all.push(one);
    }
    all.sort_by_key(|one| std::cmp::Reverse(one.rollout.started));
    Ok(all)
}
