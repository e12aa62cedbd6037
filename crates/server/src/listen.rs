//! Accepts connections, with or without TLS.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use aplomb_client::tls::{self, Clients};
use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::failure::{Failure, Result, cannot};

/// For a handshake, and for a request's head. An idle connection ends after this too.
const PATIENCE: Duration = Duration::from_secs(30);
/// All agents come back at once after a restart.
const BACKLOG: u32 = 16384;

pub fn bind(address: SocketAddr) -> Result<TcpListener> {
    // Each agent holds a connection.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).map_err(Failure::internal)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_keepalive(true)?;
    socket.set_nodelay(true)?;
    (socket.bind(address).and_then(|()| socket.listen(BACKLOG)))
        .map_err(|error| Failure::invalid(format!("cannot listen on {address}: {error}")))
}

pub fn read_tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain = tls::read_certificates(certificate).map_err(cannot("read", certificate))?;
    let secret = tls::read_key(key).map_err(cannot("read", key))?;
    Ok(tls::listening(chain, secret, Clients::any()).map_err(cannot("use", certificate))?.into())
}

pub async fn accept(listener: TcpListener, tls: watch::Receiver<Option<TlsAcceptor>>, router: Router) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                crate::log(format!("cannot accept a connection: {error}"));
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            }
        };
        let router = router.clone();
        match tls.borrow().clone() {
            None => tokio::spawn(converse(stream, router)),
            Some(tls) => tokio::spawn(async move {
                if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, Box::pin(tls.accept(stream))).await {
                    converse(stream, router).await;
                }
            }),
        };
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    // A client that hangs up is not worth a line in the log.
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}
