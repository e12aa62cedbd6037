//! Local and SSH connections, and delivery of the worker.
//!
//! A [`Session`] is one `ssh` or `sh` process with a worker at its far end. Its futures are not `Send`.

mod askpass;
mod child;
mod connect;
mod container;
mod feeder;
mod patience;
mod process;
mod questions;
mod session;
mod ssh;
mod workers;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use aplomb_protocol::{Digest, Outcome};

pub use askpass::askpass_main;
pub use container::Container;
pub use session::Session;
pub use ssh::SshTarget;
pub use workers::Workers;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Local,
    Ssh(SshTarget),
}

impl Target {
    /// The same machine, over a connection of its own even where the user's configuration shares them.
    pub fn unshared(&self) -> Target {
        let mut target = self.clone();
        if let Target::Ssh(ssh) = &mut target {
            // Unlike an `-o`, this overrides all that came before it.
            ssh.args.extend(["-S", "none"].map(String::from));
        }
        target
    }
}

pub struct Options {
    pub workers: Workers,
    /// A program whose `main` starts with [`askpass_main`].
    pub askpass: PathBuf,
    pub prompter: Option<Arc<dyn Prompter>>,
    /// The working folder of local workers.
    pub local_folder: Option<PathBuf>,
    /// A host that sends nothing for this long is given up.
    pub silence_limit: Duration,
}

/// Puts ssh's questions to the user, one at a time and off the runtime's thread.
pub trait Prompter: Send + Sync {
    fn ask(&self, question: &str, echo: bool) -> std::io::Result<String>;
}

#[derive(Clone)]
pub enum Content {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

/// The caller's side of one exchange. Each index is that of a `run` request, and they never go back.
pub trait Client {
    /// Called only for the blobs of the `run` requests' payloads.
    fn content(&mut self, digest: &Digest) -> Option<Content>;
    fn outcome(&mut self, index: usize, outcome: Outcome);
    /// What a running command has just printed.
    fn output(&mut self, index: usize, text: &[u8]);
    /// The next piece of a fetched file. An error fails that request.
    fn fetched(&mut self, index: usize, bytes: &[u8]) -> std::io::Result<()>;
}

/// Collects the outcomes of requests that move no content.
impl Client for Vec<Outcome> {
    fn content(&mut self, _: &Digest) -> Option<Content> {
        None
    }

    fn outcome(&mut self, _: usize, outcome: Outcome) {
        self.push(outcome);
    }

    fn output(&mut self, _: usize, _: &[u8]) {}

    fn fetched(&mut self, _: usize, _: &[u8]) -> std::io::Result<()> {
        Err(std::io::Error::other("no file was asked for"))
    }
}

/// The host is unreachable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    fn new(message: impl Into<String>) -> Error {
        Error { message: message.into(), hint: None }
    }

    fn with_hint(self, hint: impl Into<String>) -> Error {
        Error { hint: Some(hint.into()), ..self }
    }

    /// Adds what ssh or the host said, if anything.
    fn quoting(self, words: &str) -> Error {
        if words.is_empty() { self } else { Error { message: format!("{}: {words}", self.message), ..self } }
    }
}

#[derive(Clone)]
pub struct Transport(Rc<Shared>);

/// What all sessions of a transport have in common.
struct Shared {
    options: Options,
    gate: connect::Gate,
    desk: questions::Desk,
    descriptors: process::DescriptorLimit,
}

impl Transport {
    /// Raises this process's limit on open files, since each session takes three.
    pub fn new(mut options: Options) -> Transport {
        // Keeps sums of instants and limits from overflowing.
        options.silence_limit = options.silence_limit.min(Duration::from_secs(u32::MAX.into()));
        Transport(Rc::new(Shared {
            gate: connect::Gate::new(),
            desk: questions::Desk::new(options.prompter.clone()),
            descriptors: process::DescriptorLimit::raise(),
            options,
        }))
    }

    /// A session that connects at its first exchange.
    pub fn session(&self, target: &Target) -> Session {
        Session::new(self.0.clone(), target.clone())
    }
}
