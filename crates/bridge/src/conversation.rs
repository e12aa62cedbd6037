//! One job with one worker. The two sides speak in turns.

use std::io::{self, BufRead, BufReader, ErrorKind as IoKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use aplomb_pytext::lock;
use aplomb_template::{Dict, Error, ErrorKind, Result, Value};

use crate::Bridge;
use crate::server::Server;
use crate::wire::Wire;

/// A worker whose conversation is dropped before its end is ended.
pub struct Conversation<'b> {
    bridge: &'b Bridge,
    server: &'b Server,
    socket: UnixStream,
    folders: usize,
    wire: Wire,
    pub patience: Duration,
    printed_before: u64,
    /// An answer that no plugin may get past by catching an exception.
    fault: Option<Error>,
}

pub struct Question {
    pub name: String,
    pub details: Vec<Value>,
}

pub enum Turn {
    Question(Question),
    Done(Value),
}

impl Question {
    pub fn detail(&self, index: usize) -> &Value {
        self.details.get(index).unwrap_or(&Value::None)
    }
}

impl<'b> Conversation<'b> {
    pub(crate) fn begin(bridge: &'b Bridge, job: &str, details: Dict) -> Result<Conversation<'b>> {
        let (server, patience, folders) = (bridge.server()?, bridge.patience()?, bridge.folders());
        let idle = {
            // Ansible remembers what it has found, so a new folder takes new workers.
            let mut idle = lock(&bridge.idle);
            idle.retain(|(known, _)| *known == folders.count());
            idle.pop()
        };
        let is_new = idle.is_none();
        let socket = idle.map_or_else(|| server.fork(), |(_, socket)| Ok(socket));
        let mut conversation = Conversation {
            socket: socket.map_err(|_| ended(server, 0))?,
            folders: folders.count(),
            printed_before: server.printed(),
            wire: Wire::default(),
            fault: None,
            bridge,
            server,
            patience,
        };
        if is_new {
            let socket = &conversation.socket;
            let limited =
                socket.set_read_timeout(Some(patience)).and(socket.set_write_timeout(Some(patience)));
            limited.map_err(|error| conversation.broken(&error))?;
            let list =
                |paths: &[PathBuf]| paths.iter().map(|path| Value::from(&*path.to_string_lossy())).collect();
            conversation.say([list(&folders.of_playbooks), list(&folders.with_plugins)])?;
        }
        conversation.say([job.into(), details.into()])?;
        Ok(conversation)
    }

    /// Blocks until the worker speaks. The error is the job's, or says that the worker is lost.
    pub fn listen(&mut self) -> Result<Turn> {
        let mut line = Vec::new();
        let read = BufReader::new(&self.socket).read_until(b'\n', &mut line);
        read.map_err(|error| self.broken(&error))?;
        if !line.ends_with(b"\n") {
            return Err(ended(self.server, self.printed_before));
        }
        let mut words = self.wire.decode(&line)?.into_iter();
        let name = words.next().unwrap_or_default().to_string();
        let kind = match name.as_str() {
            "done" => None,
            "failed" => Some(ErrorKind::Invalid),
            "undefined" => Some(ErrorKind::Undefined),
            _ => return Ok(Turn::Question(Question { name, details: words.collect() })),
        };
        lock(&self.bridge.idle).extend(self.socket.try_clone().map(|socket| (self.folders, socket)));
        let last = words.next().unwrap_or_default();
        let fault = self.fault.take().or(kind.map(|kind| Error::new(kind, last.to_string())));
        fault.map_or(Ok(Turn::Done(last)), Err)
    }

    /// An error is raised in the plugin.
    pub fn answer(&mut self, answer: Result<Value>) -> Result<()> {
        let line = answer.and_then(|answer| self.wire.encode(["answer".into(), answer]));
        match line {
            Ok(line) => self.write(&line),
            Err(error) => {
                let words = ["error".into(), error.message().into()];
                self.fault =
                    self.fault.take().or(Some(error).filter(|error| error.kind() == ErrorKind::Unknown));
                self.say(words)
            }
        }
    }

    fn say(&mut self, words: [Value; 2]) -> Result<()> {
        let line = self.wire.encode(words)?;
        self.write(&line)
    }

    fn write(&mut self, line: &str) -> Result<()> {
        self.socket.write_all(line.as_bytes()).map_err(|error| self.broken(&error))
    }

    fn broken(&self, error: &io::Error) -> Error {
        match error.kind() {
            IoKind::WouldBlock | IoKind::TimedOut => self.silent(),
            _ => ended(self.server, self.printed_before),
        }
    }

    /// The error for a worker that has said nothing for as long as [`Conversation::patience`].
    pub fn silent(&self) -> Error {
        Error::invalid(format!("the Python bridge gave no answer in {} seconds", self.patience.as_secs()))
            .with_hint("if the plugin needs longer, set APLOMB_BRIDGE_TIMEOUT")
            .fatal()
    }
}

fn ended(server: &Server, since: u64) -> Error {
    Error::invalid(format!("the Python bridge ended unexpectedly{}", server.last_words(since))).fatal()
}

impl AsFd for Conversation<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
