//! Accepts connections, and keeps slow or idle clients from shutting others out.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_template::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::Listener;
use super::spelling::{Transcribed, Transcript};
use crate::reactor::Feed;
use crate::sources::cannot;

pub const MAX_HEAD_BYTES: usize = 32 << 10;
/// For the handshake, for the head of a request, and for its body.
pub const PATIENCE: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 128;
const BACKLOG: u32 = 1024;
/// When all places are taken, a connection that has posted nothing for this long makes way.
const GRACE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(10);

/// When it opened or last posted an event.
type LastUse = Rc<Cell<Instant>>;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn serve(listener: Rc<Listener>, socket: TcpListener, feed: Rc<Feed>) -> Result<()> {
    let mut open: Vec<(JoinHandle<()>, LastUse)> = Vec::new();
    loop {
        match socket.accept().await {
            Ok((stream, _)) => {
                make_room(&mut open).await;
                let last_use = Rc::new(Cell::new(Instant::now()));
                let connection =
                    Connection { listener: listener.clone(), feed: feed.clone(), last_use: last_use.clone() };
                open.push((spawn_local(connection.run(stream)), last_use));
            }
            Err(error) => {
                feed.warn(cannot("accept a connection")(error));
                sleep(PAUSE).await;
            }
        }
    }
}

async fn make_room(open: &mut Vec<(JoinHandle<()>, LastUse)>) {
    loop {
        open.retain(|(task, _)| !task.is_finished());
        let Some(idlest) =
            (0..open.len()).min_by_key(|at| open[*at].1.get()).filter(|_| open.len() >= MAX_CONNECTIONS)
        else {
            return;
        };
        if open[idlest].1.get().elapsed() >= GRACE {
            return open.swap_remove(idlest).0.abort();
        }
        sleep(PAUSE).await;
    }
}

struct Connection {
    listener: Rc<Listener>,
    feed: Rc<Feed>,
    last_use: LastUse,
}

impl Connection {
    /// Whatever goes wrong here is the client's to notice.
    async fn run(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.listener.tls else { return self.converse(stream).await };
        if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
            self.converse(stream).await;
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin + 'static) {
        let transcript = &Transcript::default();
        let service = service_fn(|request| async move {
            let response = self.listener.answer(request, transcript, &self.feed).await;
            transcript.clear();
            if response.status().is_success() {
                self.last_use.set(Instant::now());
            }
            Ok::<_, Infallible>(response)
        });
        let mut server = http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(MAX_HEAD_BYTES)
            .half_close(true);
        let _ = server.serve_connection(TokioIo::new(Transcribed(stream, transcript.clone())), service).await;
    }
}
