//! What every request shares. All that lasts is in the database, so replicas are interchangeable.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use crate::access::credentials::Finder;
use crate::commands::serve::Settings;
use crate::failure::{Failure, Result};
use crate::metrics::Metrics;
use crate::store::Store;

#[derive(Clone)]
pub struct App(Arc<Parts>);

pub struct Parts {
    /// As people and agents reach the server, with no slash at the end.
    pub url: String,
    pub store: Store,
    pub agents: crate::agents::Agents,
    pub bodies: crate::bodies::Bodies,
    pub credentials: Finder,
    pub latest_events: crate::stream::Latest,
    pub metrics: Metrics,
    pub login: crate::login::Login,
    pub reports: crate::reports::Reports,
    pub policies: Arc<crate::policies::Cache>,
}

impl App {
    /// Also starts the work that no request causes.
    pub async fn start(settings: &Settings, store: Store, url: String) -> Result<App> {
        let app = App(Arc::new(Parts {
            login: crate::login::Login::new(&settings.login, &url)?,
            url,
            agents: crate::agents::Agents::start(&store),
            bodies: crate::bodies::Bodies::default(),
            credentials: Finder::start(store.clone()),
            latest_events: crate::stream::Latest::follow(store.clone()),
            metrics: Metrics::default(),
            reports: crate::reports::Reports::new(&settings.reports, store.clone()),
            policies: crate::policies::Cache::start(&store).await?,
            store,
        }));
        let history = settings.history;
        crate::reports::start(&app, &settings.reports, history).await?;
        crate::agents::begin_work(&app);
        tokio::spawn(crate::orders::watch(app.clone()));
        app.every(Duration::from_secs(3600), move |app| crate::orders::drop_older(app, history));
        app.every(Duration::from_secs(3600), crate::access::credentials::drop_expired);
        app.every(Duration::from_secs(3600), move |app| crate::events::drop_older(app, history));
        app.every(Duration::from_secs(3600), move |app| crate::plans::drop_older(app, history));
        Ok(app)
    }

    /// Every replica does this work, so it must be safe to do twice.
    pub fn every<Work>(&self, period: Duration, work: impl Fn(App) -> Work + Send + 'static)
    where
        Work: Future<Output = Result<()>> + Send,
    {
        let app = self.clone();
        tokio::spawn(async move {
            loop {
                work(app.clone()).await.unwrap_or_else(Failure::log);
                tokio::time::sleep(period).await;
            }
        });
    }
}

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}
