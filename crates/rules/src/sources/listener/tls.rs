//! A listener's certificate, and those of its clients.

use aplomb_client::tls::{self, Certificates, Clients};
use aplomb_template::{Result, Text};
use tokio_rustls::TlsAcceptor;

use crate::rulebook::Options;
use crate::sources::cannot;

pub const KEYS: &[&str] = &["certfile", "keyfile", "cafile"];

pub fn read(options: &Options) -> Result<Option<TlsAcceptor>> {
    let Some(certificate_file) = options.text("certfile")? else {
        let stray = KEYS.iter().find(|key| options.get(key).is_some());
        return stray.map_or(Ok(None), |key| Err(options.fault(key, "needs a `certfile` beside it")));
    };
    let key_file = options.text("keyfile")?.unwrap_or_else(|| certificate_file.clone());
    let chain = certificates(&certificate_file)?;
    let key = tls::read_key(key_file.as_str()).map_err(cannot(format!("read a key from {key_file}")));
    let key =
        key.map_err(|error| error.at(key_file.origin()).with_hint("it must be PEM, with no password"))?;

    let clients = match options.text("cafile")? {
        Some(file) => Clients::certified_by(certificates(&file)?).map_err(cannot(format!("trust {file}")))?,
        None => Clients::any(),
    };
    Ok(Some(tls::listening(chain, key, clients).map_err(cannot(format!("use {certificate_file}")))?.into()))
}

fn certificates(file: &Text) -> Result<Certificates> {
    tls::read_certificates(file.as_str())
        .map_err(|error| cannot(format!("read certificates from {file}"))(error).at(file.origin()))
}
