//! What runs and agents found, and the fleet that follows from it.

mod commit;
mod handlers;
mod intake;
mod judge;
mod news;
pub mod read;
mod shared;
mod silence;
mod state;
mod webhook;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use aplomb_api::{Counts, Receipt, SubjectKind, Verdict};
use aplomb_pytext::parse_duration;
use clap::Args;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use sqlx::AssertSqlSafe;

pub use self::handlers::routes;
use self::intake::Arrival;
use self::state::{Key, State};
use self::webhook::Webhook;
use crate::access::Scope;
use crate::app::App;
use crate::events;
use crate::failure::Result;
use crate::store::{self, Batcher, Store, Write};

const FIRST_REPORT_WITHIN: Duration = Duration::from_secs(900);
const SWEEP_EVERY: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct ReportFlags {
    /// With no report for this long, a host, stack or project is silent, unless its reports name a time
    #[arg(long, env = "APLOMB_SERVER_EXPECT", value_name = "TIME", default_value = "25h", value_parser = parse_duration)]
    expect: Duration,
    /// Post alerts of silence and recovery, of all tenants, to this address
    #[arg(long, env = "APLOMB_SERVER_ALERT_WEBHOOK", hide_env_values = true, value_name = "URL")]
    alert_webhook: Option<String>,
    /// Certificates to trust for it, in place of the system's
    #[arg(long, env = "APLOMB_SERVER_ALERT_WEBHOOK_CA", value_name = "FILE", requires = "alert_webhook")]
    alert_webhook_ca: Option<PathBuf>,
}

pub struct Reports {
    writer: Batcher<Arrival, Result<Receipt>>,
    /// In milliseconds.
    silence: i64,
    started: Instant,
    taken: Family<[(&'static str, String); 1], Counter>,
    alerts: Counter,
    webhook_failures: Counter,
}

impl Reports {
    pub fn new(flags: &ReportFlags, store: Store) -> Reports {
        Reports {
            writer: Batcher::start(move |arrivals| commit::commit(store.clone(), arrivals)),
            silence: store::milliseconds(flags.expect),
            started: Instant::now(),
            taken: Family::default(),
            alerts: Counter::default(),
            webhook_failures: Counter::default(),
        }
    }
}

pub async fn start(app: &App, flags: &ReportFlags, history: Duration) -> Result<()> {
    if let Some(url) = &flags.alert_webhook {
        let webhook = Webhook::open(&app.store, url, flags.alert_webhook_ca.as_deref()).await?;
        app.every(SWEEP_EVERY, move |app| webhook.clone().deliver(app));
    }
    app.every(SWEEP_EVERY, silence::sweep);
    app.every(Duration::from_secs(3600), move |app| drop_older(app, history));
    Ok(())
}

/// What was last said of a subject stays until it is forgotten, since dropping it would hide its silence.
async fn drop_older(app: App, age: Duration) -> Result<()> {
    let (mut write, before) = (app.store.write().await?, store::now() - store::milliseconds(age));
    for sql in ["DELETE FROM receipts WHERE time < $1", "DELETE FROM push_rollouts WHERE heard < $1"] {
        sqlx::query(sql).bind(before).execute(&mut *write).await?;
    }
    write.commit().await
}

/// For new agents, each a tenant and a host. It is `unknown` until it reports, and silent if it has not in time.
pub async fn expect_hosts(write: &mut Write, hosts: &[(&str, &str)]) -> Result<()> {
    let (kind, now) = (SubjectKind::Host, store::now());
    let expected = |&(tenant, host): &(&str, &str)| {
        let key = Key { tenant: tenant.to_owned(), kind, name: host.to_owned(), project: String::new() };
        (key.clone(), State::new(key, now, now + store::milliseconds(FIRST_REPORT_WITHIN)))
    };
    let states: BTreeMap<Key, State> = hosts.iter().map(expected).collect();
    state::save(write, &Vec::from_iter(states.values())).await
}

/// A project goes with all that it said of its hosts and stacks. The next report brings a subject back.
/// With `project`, only what that project said.
async fn forget(
    app: &App,
    scope: &Scope,
    kind: SubjectKind,
    name: &str,
    project: Option<&str>,
) -> Result<()> {
    let which = match kind {
        SubjectKind::Project => "$2 = 'project' AND project = $3",
        _ => "kind = $2 AND name = $3",
    };
    let (mut write, mut rows, project) = (app.store.write().await?, 0, project.unwrap_or_default());
    for table in ["subjects", "accounts"] {
        let sql = format!("DELETE FROM {table} WHERE tenant = $1 AND {which} AND $4 IN ('', project)");
        let query =
            sqlx::query(AssertSqlSafe(sql)).bind(&scope.tenant).bind(kind.as_str()).bind(name).bind(project);
        rows += query.execute(&mut *write).await?.rows_affected();
    }
    if rows == 0 {
        return Err(read::no_such(kind, name));
    }
    let key = Key { tenant: scope.tenant.clone(), kind, name: name.to_owned(), project: project.to_owned() };
    let event = news::about(&key, "forgotten", &format!("was forgotten by {}", scope.caller.name()));
    scope.audit(&mut write, &format!("{}.forget", kind.as_str()), &event.message).await?;
    events::emit(&mut write, vec![event]).await?;
    write.commit().await
}

pub async fn register(app: &App, registry: &mut Registry) -> Result<()> {
    type Gauges = Family<Vec<(&'static str, String)>, Gauge>;
    let (subjects, silent) = (Gauges::default(), Gauges::default());
    for tenant in
        sqlx::query_scalar::<_, String>("SELECT name FROM tenants").fetch_all(app.store.read()).await?
    {
        let fleet = read::fleet(app, std::slice::from_ref(&tenant), None).await?;
        for kind in SubjectKind::ALL {
            let counts: Counts = fleet.counts(kind);
            let labels = vec![("tenant", tenant.clone()), ("kind", kind.as_str().to_owned())];
            silent.get_or_create(&labels).set(counts.silent as i64);
            for verdict in Verdict::ALL {
                let labels = [&labels[..], &[("verdict", verdict.as_str().to_owned())]].concat();
                subjects.get_or_create(&labels).set(counts.with(verdict) as i64);
            }
        }
    }
    let Reports { taken, alerts, webhook_failures, .. } = &app.reports;
    registry.register("subjects", "Hosts, stacks and projects, by verdict", subjects);
    registry.register("subjects_silent", "Hosts, stacks and projects whose report is overdue", silent);
    registry.register("reports", "Reports that this replica acknowledged", taken.clone());
    registry.register("silence_alerts", "Alerts of silence that this replica raised", alerts.clone());
    registry.register(
        "alert_webhook_failures",
        "Posts to the alert webhook that failed",
        webhook_failures.clone(),
    );
    Ok(())
}
