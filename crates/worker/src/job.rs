//! A copy of the worker that runs one request on its own, and outlives the connection.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use aplomb_modules::host::Alone;
use aplomb_modules::{Host, jobs};
use aplomb_protocol::Request;
use rustix::process::{Signal, kill_current_process_group};

use crate::runner::{STACK_BYTES, TIMEOUT_GRACE, run_module};

/// Hands the request to a child and ends. Only a process that leads no group can start a session.
pub fn detach(result: &Path) -> io::Result<()> {
    let mut job = Command::new(jobs::THIS_PROGRAM);
    job.arg(jobs::RUN).arg(result).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut input = job.spawn()?.stdin.ok_or(io::ErrorKind::BrokenPipe)?;
    io::copy(&mut io::stdin(), &mut input).map(drop)
}

pub fn run(result: &Path) -> io::Result<()> {
    rustix::process::setsid()?;
    let mut bytes = Vec::new();
    io::copy(&mut io::stdin(), &mut bytes)?;
    let request: Request = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
    let limit = Duration::from_secs(request.timeout.unwrap_or(u32::MAX).into()) + TIMEOUT_GRACE;
    let (sender, outcome) = mpsc::channel();
    let work = move || drop(sender.send(run_module(&request, &mut Host::new(&mut Alone))));
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
    match outcome.recv_timeout(limit) {
        Ok(outcome) => jobs::finish(result, outcome),
        // The module is stuck in a system call.
        Err(_) => jobs::expire(result).and(kill_current_process_group(Signal::KILL).map_err(Into::into)),
    }
}
