//! `become`: child workers that run as other users, and share this worker's connection.

mod child;
mod method;
mod relay;
mod start;
mod terminal;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use aplomb_modules::{Controller, Host, Peer};
use aplomb_protocol::message::Reply;
use aplomb_protocol::{Become, Outcome};
use aplomb_pytext::lock;
use rustix::fs::Access;

use crate::batch::{Answered, Segment};
use crate::link::Link;
pub use child::Child;
pub use relay::ask;
use start::{Cause, Refusal};

/// This program, for a user who lacks it. It is held open, because a newer build may remove it from the cache.
pub struct Program {
    file: File,
    build_id: String,
}

impl Program {
    pub fn open(path: &Path, build_id: &str) -> io::Result<Program> {
        Ok(Program { file: File::open(path)?, build_id: build_id.to_owned() })
    }
}

/// Drops what a child worker has inherited and cannot use.
pub fn settle_in() {
    terminal::leave();
    if rustix::fs::access(".", Access::READ_OK | Access::EXEC_OK).is_err() {
        let mut folders = std::env::home_dir().into_iter().chain(["/".into()]);
        folders.find(|folder| std::env::set_current_dir(folder).is_ok());
    }
}

/// A failure to become a user, remembered so that a wrong password is not tried for each task.
struct Failed {
    refusal: Refusal,
    /// A task has failed with it, not only an observation ahead.
    reported: bool,
    /// Something was written since, perhaps a password or a sudoers file.
    outdated: bool,
}

impl Failed {
    fn stands_for(&self, segment: &Segment) -> bool {
        match self.refusal.cause {
            _ if segment.run_count == 0 => true,
            Cause::PasswordRefused => self.reported || !self.outdated,
            Cause::PasswordMissing => !self.outdated,
            Cause::Other | Cause::BrokenWorker => false,
        }
    }
}

pub struct Children {
    program: Program,
    running: HashMap<Become, Child>,
    failed: HashMap<Become, Failed>,
    /// By name.
    is_this_user: HashMap<String, bool>,
    /// As whom the ledger was last opened.
    pub calls_run_as: Option<Become>,
    /// The same, if that took a child.
    keeper: Option<Become>,
}

impl Children {
    pub fn new(program: Program) -> Children {
        Children {
            program,
            running: HashMap::new(),
            failed: HashMap::new(),
            is_this_user: HashMap::new(),
            calls_run_as: None,
            keeper: None,
        }
    }

    /// Whether there is nobody to become. An unsupported method is an error all the same.
    pub fn is_this_user(&mut self, run_as: &Become) -> bool {
        let known = self.is_this_user.entry(run_as.user.clone());
        method::Method::named(&run_as.method).is_ok()
            && *known.or_insert_with(|| uid_of(&run_as.user) == Some(rustix::process::geteuid().as_raw()))
    }

    /// Ends the other unprivileged workers before one user's tasks run. Those may remove a user, which a running
    /// process would prevent, or change its groups, which a running process would not see.
    pub fn make_way_for(&mut self, next: Option<&Become>) {
        let stay = [next, self.keeper.as_ref()];
        let others =
            self.running.extract_if(|run_as, _| !is_root(&run_as.user) && !stay.contains(&Some(run_as)));
        others.for_each(|(_, child)| drop(child.end()));
    }

    /// Closes the session's ledger, which this user's worker is about to open again.
    pub fn appoint_keeper(&mut self, link: &Link, run_as: Option<&Become>) {
        link.keeper.close();
        let old = std::mem::replace(&mut self.keeper, run_as.cloned()).filter(|old| Some(old) != run_as);
        old.and_then(|old| self.running.remove(&old)).map(Child::end);
    }

    /// Puts the child that keeps the ledger within reach of the worker that runs next, unless they are the same.
    pub fn lend_keeper(&mut self, link: &Link, next: Option<&Become>) {
        let keeper = self.keeper.as_ref().filter(|keeper| Some(*keeper) != next);
        *lock(&link.keeper.child) = keeper.and_then(|keeper| self.running.remove(keeper));
    }

    pub fn reclaim_keeper(&mut self, link: &Link) {
        let lent = lock(&link.keeper.child).take();
        self.running.extend(lent.and_then(|child| Some((self.keeper.clone()?, child))));
    }

    pub fn note_write(&mut self) {
        self.failed.values_mut().for_each(|failed| failed.outdated = true);
    }

    pub fn answer(&mut self, link: &Link, run_as: Become, segment: &Segment) -> Answered {
        let mut answered = Answered::default();
        let child = match not_yet_there(link, &run_as.user, segment) {
            Some(outcome) => Err(outcome),
            None => self.take_child(link, &run_as, segment).map_err(Outcome::failed),
        };
        let failure = match child {
            Err(outcome) => outcome,
            Ok(mut child) => match relay::relay(link, &mut child, segment, &mut answered) {
                Ok(()) => {
                    self.running.insert(run_as, child);
                    return answered;
                }
                // Nothing tells how far it got, so the rest is not run again.
                Err(error) => {
                    let message =
                        format!("The worker for {} was lost: {error}\n{}", run_as.user, child.end());
                    Outcome { wrote: true, ..Outcome::failed(message.trim_end()) }
                }
            },
        };
        answered.wrote |= failure.wrote;
        let failure = Reply::Outcome(failure);
        (answered.count..segment.run_count).for_each(|_| link.send(&failure));
        Answered { count: answered.count.max(segment.run_count), ..answered }
    }

    fn take_child(&mut self, link: &Link, run_as: &Become, segment: &Segment) -> Result<Child, String> {
        if let Some(child) = self.running.remove(run_as).filter(Child::is_waiting) {
            return Ok(child);
        }
        let mut failed = match self.failed.remove(run_as).filter(|failed| failed.stands_for(segment)) {
            Some(failed) => failed,
            None => match start::start(link, run_as, &self.program, segment.silence_limit) {
                Ok(mut child) => {
                    if let Some(uid) = uid_of(&run_as.user) {
                        child.peer = aside(link, |host| Peer::user(uid, host));
                        child.writer = Some(uid).filter(|uid| *uid != 0);
                    }
                    return Ok(child);
                }
                Err(refusal) => Failed { refusal, reported: false, outdated: false },
            },
        };
        failed.reported |= segment.run_count > 0;
        let message = failed.refusal.message.clone();
        self.failed.insert(run_as.clone(), failed);
        Err(message)
    }
}

fn is_root(user: &str) -> bool {
    matches!(user, "root" | "#0")
}

fn uid_of(user: &str) -> Option<u32> {
    match user.strip_prefix('#') {
        _ if is_root(user) => Some(0),
        Some(number) => number.parse().ok(),
        None => Host::new(&mut Nobody(None)).user(user).map(|user| user.uid),
    }
}

/// For work on the host that belongs to no request.
pub fn aside<T>(link: &Link, work: impl FnOnce(&mut Host) -> T) -> T {
    work(&mut Host::in_session(&mut Nobody(Some(link)), link.pretence.clone()))
}

/// For pretending requests of a user whom only a real run would have made by now.
fn not_yet_there(link: &Link, user: &str, segment: &Segment) -> Option<Outcome> {
    let pretends = link.pretence.version() > 0 && segment.requests.iter().all(|request| request.pretend);
    if !pretends || uid_of(user).is_some() {
        return None;
    }
    let made = link.pretence.has_user(user).then(|| "an earlier task would add it".to_owned());
    let excuse = made.or_else(|| link.pretence.may_bring_it())?;
    Some(Outcome::not_compared(format!("There is no user {user} to become ({excuse})")))
}

/// The controller of a lookup that belongs to no request.
struct Nobody<'a>(Option<&'a Link>);

impl Controller for Nobody<'_> {
    fn keep_alive(&mut self) {
        if let Some(link) = self.0 {
            link.note_progress();
            link.beat();
        }
    }
}
