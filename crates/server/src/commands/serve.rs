//! `aplomb-server serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use aplomb_pytext::parse_duration;
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::home::{self, Database};
use crate::app::App;
use crate::bus::Bus;
use crate::failure::{Failure, Result};
use crate::store::{Store, schema};
use crate::{listen, log, routes};

#[derive(Args)]
pub struct Settings {
    /// The address and port. Any but loopback needs TLS
    #[arg(long, env = "APLOMB_SERVER_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7420")]
    listen: SocketAddr,
    /// The address that people and agents use, such as https://aplomb.example.org
    #[arg(long, env = "APLOMB_SERVER_URL", value_name = "URL", value_parser = parse_url)]
    url: Option<String>,
    /// The certificate and its chain, as PEM. SIGHUP reads it again
    #[arg(long, env = "APLOMB_SERVER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "APLOMB_SERVER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    storage: Database,
    /// NATS servers with JetStream, parted by commas, through which replicas hear of orders and events
    #[arg(
        long,
        env = "APLOMB_SERVER_NATS",
        hide_env_values = true,
        value_name = "URL",
        requires = "database"
    )]
    nats: Option<String>,
    #[command(flatten)]
    pub reports: crate::reports::ReportFlags,
    /// How long events, reports and finished orders are kept. The audit log is kept for ever
    #[arg(long, env = "APLOMB_SERVER_HISTORY", value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
    pub history: Duration,
    #[command(flatten)]
    pub login: crate::login::LoginFlags,
}

fn parse_url(text: &str) -> Result<String, &'static str> {
    let url = text.parse::<axum::http::Uri>().unwrap_or_default();
    match (url.scheme_str(), url.authority(), url.path()) {
        (Some(scheme @ ("http" | "https")), Some(authority), "/") => Ok(format!("{scheme}://{authority}")),
        _ => Err("write https://HOST or https://HOST:PORT, with no path"),
    }
}

impl Settings {
    fn tls(&self) -> Result<Option<TlsAcceptor>> {
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => listen::read_tls(certificate, key).map(Some),
            None if self.listen.ip().is_loopback() => Ok(None),
            None => Err(Failure::invalid(format!(
                "{} is not loopback, so it needs --tls-cert and --tls-key",
                self.listen.ip()
            ))),
        }
    }

    async fn open(&self) -> Result<Store> {
        let bus = match &self.nats {
            Some(url) => Bus::through_nats(url).await?,
            None => Bus::local(),
        };
        let store = self.storage.open_or_create(bus).await?;
        let mut write = store.write().await?;
        // One transaction, so that a failed upgrade changes nothing and replicas may start together.
        let is_new = schema::version(&mut write).await? == 0;
        schema::advance(&mut write, schema::CURRENT).await?;
        if is_new {
            let path = self.storage.home.issue_admin_token(write).await?;
            log(format!("The first admin's token is in {}", path.display()));
        } else {
            write.commit().await?;
        }
        Ok(store)
    }
}

pub async fn run(settings: Settings) -> Result<ExitCode> {
    let (renew, tls) = watch::channel(settings.tls()?);
    let listener = listen::bind(settings.listen)?;
    let scheme = if tls.borrow().is_some() { "https" } else { "http" };
    let own = format!("{scheme}://{}", listener.local_addr()?);
    let app =
        App::start(&settings, settings.open().await?, settings.url.clone().unwrap_or(own.clone())).await?;
    settings.storage.home.put(home::URL, &app.url)?;

    let mut hangups = signal(SignalKind::hangup())?;
    let (mut terminations, mut interrupts) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(listen::accept(listener, tls, routes::router(&app)));
    log(format!("Listening on {own}"));
    loop {
        tokio::select! {
            _ = hangups.recv() => match settings.tls() {
                Ok(tls) => drop(renew.send_replace(tls)),
                Err(failure) => log(format!("The old certificate stays: {failure}")),
            },
            _ = terminations.recv() => break,
            _ = interrupts.recv() => break,
        }
    }
    // Nothing is acknowledged before it is stored, so there is nothing else to wait for.
    let _ = tokio::time::timeout(Duration::from_secs(5), app.store.close()).await;
    Ok(ExitCode::SUCCESS)
}
