//! `webhook` and `alertmanager`: events that are posted over HTTP.

mod alerts;
mod connections;
mod credentials;
mod request;
mod spelling;
mod tls;

use std::net::{SocketAddr, ToSocketAddrs};
use std::rc::Rc;

use aplomb_template::Result;
use tokio_rustls::TlsAcceptor;

use self::alerts::Alerts;
use self::credentials::Credentials;
use super::{Kind, Running, cannot};
use crate::Variables;
use crate::reactor::Feed;
use crate::rulebook::{Entry, Options};

const DEFAULT_HOST: &str = "127.0.0.1";
const ALERTMANAGER_PORT: u16 = 5000;

struct Listener {
    address: SocketAddr,
    credentials: Credentials,
    tls: Option<TlsAcceptor>,
    /// Absent for a plain webhook.
    alerts: Option<Alerts>,
}

fn options<'e>(entry: &'e Entry, own: &[&str]) -> Result<Options<'e>> {
    entry.options(&[&["host", "port"], credentials::KEYS, tls::KEYS, own].concat())
}

pub fn webhook(entry: &Entry, variables: &Variables) -> Result<Box<dyn Kind>> {
    let options = options(entry, &[])?;
    read(&options, options.required("port", Options::count)?, None, variables)
}

pub fn alertmanager(entry: &Entry, variables: &Variables) -> Result<Box<dyn Kind>> {
    let options = options(entry, alerts::KEYS)?;
    read(
        &options,
        options.count("port")?.unwrap_or(ALERTMANAGER_PORT),
        Some(Alerts::read(&options)?),
        variables,
    )
}

fn read(
    options: &Options,
    port: u16,
    alerts: Option<Alerts>,
    variables: &Variables,
) -> Result<Box<dyn Kind>> {
    let host = options.text("host")?.unwrap_or_else(|| DEFAULT_HOST.into());
    let address = (host.as_str(), port).to_socket_addrs().ok().and_then(Iterator::min);
    let address = address.ok_or_else(|| options.fault("host", "is no address, and no name of one"))?;
    let credentials = Credentials::read(options, variables)?;
    if !address.ip().is_loopback() && !credentials.are_required() {
        return Err(options
            .fault("host", "lets other machines start actions, so it needs a `token` or an `hmac_secret`")
            .with_hint(format!(
                "add `token: \"{{{{ NAME }}}}\"` and run with `-E NAME`, or listen on {DEFAULT_HOST}"
            )));
    }
    Ok(Box::new(Rc::new(Listener { address, credentials, tls: tls::read(options)?, alerts })))
}

impl Kind for Rc<Listener> {
    fn start(&self, feed: Feed) -> Result<Running> {
        let failed = cannot(format!("listen on {}", self.address));
        let socket = connections::bind(self.address).map_err(&failed)?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        feed.listens_on(format!("{scheme}://{}", socket.local_addr().map_err(&failed)?));
        Ok(Box::pin(connections::serve(self.clone(), socket, Rc::new(feed))))
    }
}
