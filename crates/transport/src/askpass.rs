//! ssh starts this program to ask a question. It passes the question to the run that started ssh, and the
//! answer back, over a socket, so that no secret is in any process's arguments or environment.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

const SOCKET_VARIABLE: &str = "APLOMB_ASKPASS_SOCKET";
const MAX_QUESTION_BYTES: u64 = 16 << 10;
const READ_LIMIT: Duration = Duration::from_secs(10);

/// `Some` if ssh started this process to ask a question, which is then dealt with.
pub fn askpass_main() -> Option<ExitCode> {
    let name = std::env::var_os(SOCKET_VARIABLE)?;
    let [_, question]: [_; 2] = std::env::args_os().collect::<Vec<_>>().try_into().ok()?;
    // A notice, such as to touch a security key, takes no answer.
    let is_notice = std::env::var_os("SSH_ASKPASS_PROMPT").is_some_and(|kind| kind == "none");
    Some(if is_notice || pass_on(&name, &question).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn pass_on(name: &OsStr, question: &OsStr) -> io::Result<()> {
    let mut socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name.as_bytes())?)?;
    check_peer(&socket)?;
    let input = rustix::fs::fstat(io::stdin()).map_or(0, |input| input.st_ino);
    socket.write_all(&[&input.to_le_bytes(), question.as_bytes()].concat())?;
    socket.shutdown(std::net::Shutdown::Write)?;
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer)?;
    if answer.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { io::stdout().write_all(&answer) }
}

/// An abstract socket leaves no file behind but has no permissions, so both ends check who is at the other.
fn check_peer(socket: impl std::os::fd::AsFd) -> io::Result<()> {
    let is_ours = rustix::net::sockopt::socket_peercred(socket)?.uid == rustix::process::geteuid();
    if is_ours { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// Takes the questions of one ssh process and of its proxies.
pub struct Listener(tokio::net::UnixListener);

impl Listener {
    pub fn attach(ssh: &mut Command, askpass: &Path) -> io::Result<Listener> {
        let name = format!("aplomb-askpass-{:016x}", getrandom::u64().map_err(io::Error::other)?);
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        ssh.env(SOCKET_VARIABLE, name).env("SSH_ASKPASS", askpass).env("SSH_ASKPASS_REQUIRE", "force");
        tokio::net::UnixListener::from_std(listener).map(Listener)
    }

    /// Safe to cancel.
    pub async fn accept(&self) -> io::Result<Caller> {
        loop {
            let (socket, _) = self.0.accept().await?;
            if check_peer(&socket).is_ok() {
                return Ok(Caller(socket));
            }
        }
    }
}

/// Dropping it refuses the question.
pub struct Caller(tokio::net::UnixStream);

pub struct Question {
    pub text: String,
    /// The inode of the asking ssh's standard input, which tells our own ssh from that of a jump host.
    pub input: u64,
}

impl Caller {
    pub async fn question(&mut self) -> io::Result<Question> {
        let read = async {
            let (input, mut text) = (self.0.read_u64_le().await?, Vec::new());
            (&mut self.0).take(MAX_QUESTION_BYTES).read_to_end(&mut text).await?;
            Ok(Question { text: aplomb_protocol::words::printable(&String::from_utf8_lossy(&text)), input })
        };
        tokio::time::timeout(READ_LIMIT, read).await?
    }

    pub async fn answer(&mut self, answer: &str) -> io::Result<()> {
        self.0.write_all(format!("{answer}\n").as_bytes()).await
    }
}
