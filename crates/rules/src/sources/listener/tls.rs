//! A listener's certificate, and those of its clients.

use std::sync::Arc;

use aplomb_template::{Result, Text};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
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
    let key = PrivateKeyDer::from_pem_file(&*key_file).map_err(cannot(format!("read a key from {key_file}")));
    let key =
        key.map_err(|error| error.at(key_file.origin()).with_hint("it must be PEM, with no password"))?;

    #[expect(deprecated, reason = "`ring` is the program's one provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let clients = match options.text("cafile")? {
        Some(file) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(&file)?);
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            verifier.map_err(cannot(format!("trust {file}")))?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key));
    Ok(Some(Arc::new(config.map_err(cannot(format!("use {certificate_file}")))?).into()))
}

fn certificates(file: &Text) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_file_iter(file.as_str()).and_then(Iterator::collect);
    found.map_err(|error| cannot(format!("read certificates from {file}"))(error).at(file.origin()))
}
