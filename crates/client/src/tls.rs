//! Both ends of TLS, for all but the worker, which cannot link this crate.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::Error;

pub type Certificates = Vec<CertificateDer<'static>>;

/// Which clients a listener lets in.
pub struct Clients(Arc<dyn ClientCertVerifier>);

#[expect(deprecated, reason = "`ring` is the program's one provider")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn read_certificates(file: impl AsRef<Path>) -> Result<Certificates, pem::Error> {
    CertificateDer::pem_file_iter(file)?.collect()
}

pub fn read_key(file: impl AsRef<Path>) -> Result<PrivateKeyDer<'static>, pem::Error> {
    PrivateKeyDer::from_pem_file(file)
}

/// Trusts the certificates in `authority`, or else the system's.
pub fn trusting(authority: Option<&Path>) -> Result<TlsConfig, Error> {
    let roots = match authority {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => read_certificates(path)
            .map_err(|error| Error::Local(format!("cannot read {}: {error}", path.display())))?,
    };
    Ok(calling(&roots, true))
}

/// Only for a check that the user asked to make so.
pub fn unverified() -> TlsConfig {
    calling(&[], false)
}

fn calling(roots: &[CertificateDer], verifies: bool) -> TlsConfig {
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider())
        .root_certs(RootCerts::from(roots))
        .disable_verification(!verifies)
        .build()
}

pub fn listening(
    chain: Certificates,
    key: PrivateKeyDer<'static>,
    clients: Clients,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    builder.with_client_cert_verifier(clients.0).with_single_cert(chain, key).map(Arc::new)
}

impl Clients {
    pub fn any() -> Clients {
        Clients(WebPkiClientVerifier::no_client_auth())
    }

    pub fn certified_by(authorities: Certificates) -> Result<Clients, VerifierBuilderError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities);
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build().map(Clients)
    }
}
