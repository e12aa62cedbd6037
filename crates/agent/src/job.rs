//! Work that the resident process hands to a short-lived child, over a socket that is the child's standard input.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use aplomb_api::{Action, OrderState};
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::Time;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::policy::Policy;
use crate::report::notify::Notice;
use crate::state::{Conclusion, Reading};
use crate::tend::{Repairs, Tended, Tending};

#[derive(Debug, Serialize, Deserialize)]
pub enum Job {
    Review(Agenda),
    /// A review follows it.
    Obey(Action),
    /// Repairs what only the playbook knows the content of, then runs the handlers that are owed.
    Mend {
        resources: Vec<Resource>,
        /// The repair that this goes on with.
        run: Option<String>,
    },
    Tend(Tending),
    Notify(Notice),
}

/// Guards are read in any case, and a check follows any run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Agenda {
    pub pulls: bool,
    pub checks: bool,
    /// Apply the revision again if the check finds that the host lags.
    pub converges: bool,
    pub is_enrolled: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Reviewed(Box<Review>),
    /// `owes_handlers` says that some are still owed.
    Mended(Repairs),
    Tended(Tended),
    Sent,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Review {
    pub last: Option<Conclusion>,
    pub applied: Option<String>,
    pub succeeded: Option<Time>,
    pub policy: Option<Policy>,
    /// Of a whole check, without those of guards.
    pub findings: Option<Vec<Finding>>,
    pub guards: Vec<Reading>,
    pub guard_findings: Vec<Finding>,
    /// Of the order that came before it.
    pub outcome: Option<(OrderState, String)>,
}

/// The child's side.
pub fn serve(work: impl FnOnce(Job) -> Result<Reply, String>) -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let job = serde_json::from_reader(BufReader::new(&socket))?;
    socket.write_all(&serde_json::to_vec(&work(job))?)
}

pub(crate) struct Running {
    child: Child,
    socket: UnixStream,
}

impl Running {
    pub fn start(mut command: Command, job: &Job) -> io::Result<Running> {
        let (mut socket, theirs) = UnixStream::pair()?;
        let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        drop(command);
        // A child that has not heard all of it says so in its reply, or by giving none.
        let _ = socket.write_all(&serde_json::to_vec(job)?).and_then(|()| socket.shutdown(Shutdown::Write));
        Ok(Running { child, socket })
    }

    /// Readable once the child replies, which is the last thing that it does.
    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn finish(mut self) -> Result<Reply, String> {
        let reply = serde_json::from_reader(BufReader::new(&self.socket));
        drop(self.socket);
        let status = self.child.wait().map_err(|error| error.to_string())?;
        reply.unwrap_or_else(|_| Err(format!("the agent's child gave no reply ({status})")))
    }

    pub fn interrupt(&self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
    }
}
