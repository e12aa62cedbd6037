//! The way to a server: its address, the proxy and TLS.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Proxy};

use super::{Fallible, Request, Url};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    pub accepts_any: bool,
    /// A file or folder of certificates to trust, in place of the machine's own.
    pub authorities: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

/// With the request's proxy, certificates and patience. It keeps its connections, and follows no redirect.
pub fn agent(request: &Request, url: &Url) -> Fallible<Agent> {
    let patience = Some(request.timeout).filter(|timeout| !timeout.is_zero());
    let proxy = proxy_address(request, url).filter(|_| request.use_proxy).map(proxy).transpose()?;
    let uses_tls = url.scheme == "https"
        || proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() == Some("https"));
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        .max_redirects(0)
        .accept("")
        .accept_encoding("identity")
        .timeout_connect(patience)
        .timeout_per_read(patience)
        .timeout_per_write(patience)
        .proxy(proxy);
    if uses_tls {
        config = config.tls_config(tls(request)?);
    }
    Ok(Agent::with_parts(config.build(), DefaultConnector::new(), NameService))
}

fn proxy_address<'r>(request: &'r Request, url: &Url) -> Option<&'r str> {
    let variable = |name: &str| request.variable(name).or(request.variable(&name.to_uppercase()));
    let host = url.host().to_ascii_lowercase();
    let is_exempt = |name: &str| {
        let rest = host.strip_suffix(name.trim_start_matches('.')).filter(|_| !name.is_empty());
        name == "*" || name == url.place || rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let exemptions = variable("no_proxy").unwrap_or_default().to_ascii_lowercase();
    variable(&format!("{}_proxy", url.scheme))
        .filter(|_| !exemptions.split(',').map(str::trim).any(is_exempt))
}

fn proxy(address: &str) -> Fallible<Proxy> {
    if address.to_ascii_lowercase().starts_with("socks") {
        return Err("SOCKS proxies are not supported".into());
    }
    Ok(Proxy::new(address)?)
}

#[expect(deprecated, reason = "`ring` lacks post-quantum key exchange, but is small and quick to build")]
fn tls(request: &Request) -> Fallible<TlsConfig> {
    let Tls { accepts_any, client_certificate, client_key, .. } = &request.tls;
    let roots = if *accepts_any { Vec::new() } else { roots(request)? };
    let own = client_certificate.as_ref().map(|chain| identity(chain, client_key.as_ref().unwrap_or(chain)));
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::Specific(roots.into()))
        .client_cert(own.transpose()?)
        .disable_verification(*accepts_any)
        .build())
}

fn roots(request: &Request) -> Fallible<Vec<Certificate<'static>>> {
    let [file, folder] = match request.tls.authorities.as_deref() {
        Some(path) if path.is_dir() => [None, Some(path)],
        Some(path) => [Some(path), None],
        None => ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| request.variable(name).map(Path::new)),
    };
    let found = match file.or(folder) {
        Some(_) => rustls_native_certs::load_certs_from_paths(file, folder),
        None => rustls_native_certs::load_native_certs(),
    };
    if found.certs.is_empty() {
        let cause =
            found.errors.first().map_or_else(|| "install ca-certificates".to_owned(), ToString::to_string);
        return Err(format!("there are no certificates to trust: {cause}").into());
    }
    Ok(found.certs.iter().map(|root| Certificate::from_der(root).to_owned()).collect())
}

fn identity(chain: &Path, key: &Path) -> Fallible<ClientCert> {
    let read =
        |path: &Path| std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()));
    let mut certificates = Vec::new();
    for item in parse_pem(&read(chain)?) {
        if let PemItem::Certificate(certificate) = item? {
            certificates.push(certificate);
        }
    }
    Ok(ClientCert::new_with_certs(&certificates, PrivateKey::from_pem(&read(key)?)?))
}

#[derive(Debug)]
struct NameService;

impl Resolver for NameService {
    fn resolve(&self, uri: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let name = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let addresses = name.parse().map_or_else(|_| addresses(name), |address| Ok(vec![address]))?;
        let mut found = self.empty();
        // The list has room for no more.
        addresses.into_iter().take(16).for_each(|address| found.push(SocketAddr::new(address, port)));
        if found.is_empty() { Err(ureq::Error::HostNotFound) } else { Ok(found) }
    }
}

/// A static program cannot load the name service's libraries, so `getent` asks them.
#[cfg(target_feature = "crt-static")]
pub(crate) fn addresses(name: &str) -> std::io::Result<Vec<IpAddr>> {
    let output = std::process::Command::new("getent").args(["ahosts", "--", name]).output();
    let output = output.map_err(|error| std::io::Error::other(format!("cannot run getent: {error}")))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut found: Vec<IpAddr> =
        text.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    found.dedup();
    Ok(found)
}

#[cfg(not(target_feature = "crt-static"))]
pub(crate) fn addresses(name: &str) -> std::io::Result<Vec<IpAddr>> {
    use std::net::ToSocketAddrs;
    Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
}
