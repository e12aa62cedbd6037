//! One stored request, run by a copy of the worker that takes its user's rights without sudo.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;

use aplomb_ledger::Result;
use aplomb_modules::host::accounts::User;
use aplomb_modules::host::process::Command;
use aplomb_modules::jobs::THIS_PROGRAM;
use aplomb_modules::{Controller, Host};
use aplomb_protocol::switch::Deed;
use aplomb_protocol::{Blob, Digest, Outcome, Request, Status};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use crate::runner::{STACK_BYTES, TIMEOUT_GRACE, run_module};

pub const DEED: &str = "deed";
/// For a task with no `timeout`. One that hangs must not keep the others from running.
const TIME_LIMIT: u32 = 600;
const CHANGED: &str = "changed";
const MAX_MESSAGE: usize = 500;

pub fn perform(deed: &Deed, host: &mut Host) -> Result<bool> {
    perform_with_path(deed, None, host)
}

pub fn perform_with_path(deed: &Deed, path: Option<&str>, host: &mut Host) -> Result<bool> {
    let user = user_of(deed, host)?;
    let stdin = Some(postcard::to_stdvec(deed).map_err(|error| error.to_string())?);
    let mut command = Command { stdin, ..Command::new([THIS_PROGRAM, DEED]) };
    command.environment.extend(path.map(|path| ("PATH".to_owned(), path.to_owned())));
    if let Some(User { name, home, .. }) = &user {
        command = command.env("HOME", &home.to_string_lossy()).env("USER", name).env("LOGNAME", name);
    }
    let output = host.run(&command).map_err(|failure| failure.message)?;
    match output.rc {
        0 => Ok(output.stdout == CHANGED),
        _ if deed.request.secret => {
            Err("it failed, and its result is hidden because it holds a secret".to_owned())
        }
        _ => Err(output
            .stderr
            .trim()
            .trim_start_matches("aplomb-worker: ")
            .chars()
            .take(MAX_MESSAGE)
            .collect()),
    }
}

/// Nothing for this process's own user, if that has no account.
fn user_of(deed: &Deed, host: &mut Host) -> Result<Option<User>> {
    let own = format!("#{}", geteuid().as_raw());
    let name = deed.user.as_deref().unwrap_or(&own);
    let user = match name.strip_prefix('#') {
        Some(number) => number.parse().ok().and_then(|uid| host.user_by_id(uid)),
        None => host.user(name),
    };
    if user.is_some() || name == own { Ok(user) } else { Err(format!("there is no user {name}")) }
}

/// The copy's side.
pub fn carry_out() -> io::Result<()> {
    let mut bytes = Vec::new();
    io::copy(&mut io::stdin(), &mut bytes)?;
    let deed: Deed = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
    take_rights(&deed)?;
    let seconds = deed.request.timeout.unwrap_or(TIME_LIMIT);
    let (request, mut stock) = (Request { timeout: Some(seconds), ..deed.request }, Stock(deed.contents));
    let (sender, outcome) = mpsc::channel();
    let work = move || {
        // The host goes first, since it may still owe systemd a reload.
        let outcome = run_module(&request, &mut Host::new(&mut stock));
        drop(sender.send(outcome));
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?;
    let outcome = outcome.recv_timeout(Duration::from_secs(seconds.into()) + TIMEOUT_GRACE);
    match outcome.map_err(|_| io::Error::other(format!("it did not end within {seconds} s")))? {
        outcome if outcome.status == Status::Failed => Err(io::Error::other(complaint(&outcome))),
        outcome => io::stdout().write_all(if outcome.changed { CHANGED.as_bytes() } else { b"" }),
    }
}

/// The process has one thread, and later ones inherit its rights.
fn take_rights(deed: &Deed) -> io::Result<()> {
    let mut stock = Stock(Vec::new());
    let mut host = Host::new(&mut stock);
    let Some(user) = user_of(deed, &mut host).map_err(io::Error::other)? else { return Ok(()) };
    if user.uid != geteuid().as_raw() {
        let groups: Vec<Gid> =
            host.groups_of(&user.name).into_iter().map(|(_, gid)| Gid::from_raw(gid)).collect();
        (set_thread_groups(&groups).and_then(|()| set_thread_gid(Gid::from_raw(user.gid))))
            .and_then(|()| set_thread_uid(Uid::from_raw(user.uid)))
            .map_err(|error| io::Error::other(format!("the switch cannot become {}: {error}", user.name)))?;
    }
    std::env::set_current_dir(&user.home).or_else(|_| std::env::set_current_dir("/"))
}

fn complaint(outcome: &Outcome) -> String {
    let said = ["msg", "stderr"].into_iter().filter_map(|name| outcome.fields.get(name)?.as_str());
    said.map(str::trim).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The stored content, in the controller's place.
struct Stock(Vec<(Digest, Vec<u8>)>);

impl Controller for Stock {
    fn receive(&mut self, blob: &Blob, sink: &mut dyn Write) -> io::Result<()> {
        let stored = self.0.iter().find(|(digest, _)| *digest == blob.digest);
        sink.write_all(&stored.ok_or_else(|| io::Error::other("its content was not stored"))?.1)
    }
}
