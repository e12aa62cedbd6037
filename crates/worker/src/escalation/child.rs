//! The process of sudo or its like, with a worker behind it.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aplomb_modules::Peer;
use aplomb_protocol::frame::Inbox;
use aplomb_protocol::words::LastWords;
use aplomb_pytext::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::method::Method;
use super::terminal;

const NOBODY: u32 = 65534;
const EXIT_LIMIT: Duration = Duration::from_secs(2);

pub struct Child {
    pub process: std::process::Child,
    /// Its standard output, and the worker's input.
    pub socket: UnixStream,
    pub inbox: Inbox,
    /// What it may hear and say of the pretence.
    pub peer: Peer,
    /// Its user, unless that is root.
    pub writer: Option<u32>,
    /// Its terminal, or else a pipe from its standard error.
    pub side: Arc<File>,
    pub words: Arc<Mutex<LastWords>>,
    /// Reads `side` to its end, so that nothing blocks on it.
    listener: std::thread::JoinHandle<()>,
}

impl Child {
    pub fn spawn(method: Method, argv: &[String]) -> io::Result<Child> {
        let (socket, far_end) = UnixStream::pair()?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).stdin(OwnedFd::from(far_end.try_clone()?)).stdout(OwnedFd::from(far_end));
        let side = Arc::new(open_side(method, &mut command)?);
        let process = command.spawn()?;
        let words = Arc::<Mutex<LastWords>>::default();
        let (source, heard) = (side.clone(), words.clone());
        let listener = std::thread::Builder::new().spawn(move || {
            let mut buffer = [0; 1024];
            while let Ok(count @ 1..) = (&*source).read(&mut buffer) {
                lock(&heard).push(&buffer[..count]);
            }
        })?;
        Ok(Child {
            process,
            socket,
            inbox: Inbox::default(),
            peer: Peer::stranger(),
            writer: Some(NOBODY),
            side,
            words,
            listener,
        })
    }

    /// Whether the socket has something to read, or has closed, within `limit`.
    pub fn is_readable_within(&self, limit: Duration) -> io::Result<bool> {
        let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&limit)))? > 0)
    }

    /// Between batches a worker is silent, unless it has died.
    pub fn is_waiting(&self) -> bool {
        self.is_readable_within(Duration::ZERO).is_ok_and(|readable| !readable)
    }

    /// Hangs up, waits a moment for the process to exit, and gives its last words.
    pub fn end(mut self) -> String {
        // It fails only if the other end has hung up first.
        let _ = self.socket.shutdown(Shutdown::Both);
        let start = Instant::now();
        while start.elapsed() < EXIT_LIMIT && !(self.has_exited() && self.listener.is_finished()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        lock(&self.words).quote()
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.process.try_wait(), Ok(None))
    }
}

fn open_side(method: Method, command: &mut Command) -> io::Result<File> {
    // sudo remembers a recent password by the terminal, so it keeps one that is there. Most hosts let it do without.
    if method != Method::Sudo || !terminal::is_present() {
        match terminal::attach(command) {
            Ok((ours, theirs)) => {
                if method == Method::Su {
                    command.stdin(theirs);
                }
                return Ok(ours);
            }
            Err(error) if method != Method::Sudo => return Err(error),
            Err(_) => {}
        }
    }
    let (reader, writer) = io::pipe()?;
    command.stderr(writer);
    Ok(OwnedFd::from(reader).into())
}
