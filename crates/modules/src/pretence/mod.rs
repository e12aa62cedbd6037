//! What a session has pretended to do. It lies over the real host for the requests that pretend, so that each is
//! judged against the result of those before it.
//!
//! Each kind of [`Change`](crate::Change) has a `pretend` that records [`Fact`]s, and the observations of
//! [`Host`] consult them. A module needs no code of its own for this.

mod accounts;
mod file_changes;
mod files;
mod packages;
mod settings;
mod sharing;
#[cfg(test)]
mod tests;
mod units;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aplomb_protocol::{Digest, State};
use serde::{Deserialize, Serialize};

pub(crate) use files::OverlaidFolders;
pub use sharing::Peer;

use crate::Host;
use crate::host::accounts::{Group, Shadow, User};
use crate::host::files::Stat;
use crate::host::packages::Package;

/// Larger content is known by its digest alone, and so is all that comes after the total is reached.
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_TOTAL_BYTES: u64 = 128 << 20;

/// A handle. Its clones share one overlay.
#[derive(Clone, Default)]
pub struct Pretence(Arc<Mutex<Overlay>>);

/// A device and an inode number.
type Identity = (u64, u64);

#[derive(Default)]
pub(crate) struct Overlay {
    /// By real path. `None` hides what is on the disk.
    names: BTreeMap<PathBuf, Option<Identity>>,
    inodes: HashMap<Identity, Inode>,
    content_bytes: u64,
    pub users: BTreeMap<String, Option<User>>,
    pub groups: BTreeMap<String, Option<Group>>,
    pub shadows: HashMap<String, Option<Shadow>>,
    pub packages: HashMap<String, Option<Package>>,
    units: HashMap<String, units::Patch>,
    pub settings: HashMap<String, State>,
    /// By user.
    pub crontabs: HashMap<String, String>,
    /// The latest thing that is due and brings what only a real run would show.
    pub pending: Option<String>,
    /// What was set, in order.
    history: Vec<Topic>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Inode {
    /// Where it was when it was last changed.
    path: OsString,
    stat: Stat,
    body: Body,
    flags: Option<u32>,
    label: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Body {
    /// Whatever the disk has, if anything.
    Unchanged,
    Bytes(Arc<[u8]>),
    /// Not kept, or not known.
    Withheld(Option<Digest>),
    Target(OsString),
}

#[derive(Serialize, Deserialize)]
enum Fact {
    Inode(Identity, Option<Inode>),
    Name(OsString, Option<Identity>),
    User(String, Option<User>),
    Group(String, Option<Group>),
    Shadow(String, Option<Shadow>),
    Package(String, Option<Package>),
    Unit(String, units::Patch),
    Setting(String, State),
    Crontab(String, String),
    Pending(String),
}

/// What a fact is about. Sorted, an inode comes before its names, and a folder before its entries.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Inode(Identity),
    Name(PathBuf),
    User(String),
    Group(String),
    Shadow(String),
    Package(String),
    Unit(String),
    Setting(String),
    Crontab(String),
    Pending,
}

impl Pretence {
    /// Never held across a system call, since a thread that is stuck in one is left behind.
    pub(crate) fn get(&self) -> MutexGuard<'_, Overlay> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It grows whenever the overlay moves.
    pub fn version(&self) -> usize {
        self.get().history.len()
    }

    /// Why something that is missing now may be there in a real run.
    pub fn may_bring_it(&self) -> Option<String> {
        self.get().pending.as_ref().map(|pending| format!("{pending} may bring it"))
    }

    pub fn has_user(&self, name: &str) -> bool {
        self.get().users.get(name).is_some_and(Option::is_some)
    }
}

impl Overlay {
    fn set(&mut self, fact: Fact) {
        fn put<T>(map: &mut impl Extend<(String, T)>, name: String, value: T) -> String {
            map.extend([(name.clone(), value)]);
            name
        }
        let topic = match fact {
            Fact::Inode(identity, inode) => self.set_inode(identity, inode),
            Fact::Name(path, identity) => self.set_name(path.into(), identity),
            Fact::User(name, user) => Topic::User(put(&mut self.users, name, user)),
            Fact::Group(name, group) => Topic::Group(put(&mut self.groups, name, group)),
            Fact::Shadow(name, shadow) => Topic::Shadow(put(&mut self.shadows, name, shadow)),
            Fact::Package(name, package) => Topic::Package(put(&mut self.packages, name, package)),
            Fact::Unit(name, patch) => Topic::Unit(put(&mut self.units, name, patch)),
            Fact::Setting(name, state) => Topic::Setting(put(&mut self.settings, name, state)),
            Fact::Crontab(user, text) => Topic::Crontab(put(&mut self.crontabs, user, text)),
            Fact::Pending(what) => {
                self.pending = Some(what);
                Topic::Pending
            }
        };
        self.history.push(topic);
    }

    fn set_inode(&mut self, identity: Identity, inode: Option<Inode>) -> Topic {
        self.content_bytes -= self.inodes.remove(&identity).map_or(0, |old| old.body.size());
        self.content_bytes += inode.as_ref().map_or(0, |new| new.body.size());
        self.inodes.extend(inode.map(|inode| (identity, inode)));
        Topic::Inode(identity)
    }

    /// What was below the name goes with what it named.
    fn set_name(&mut self, path: PathBuf, identity: Option<Identity>) -> Topic {
        if self.names.get(&path) != Some(&identity) {
            let below: Vec<PathBuf> = self.below(&path).map(|(path, _)| path.clone()).collect();
            below.iter().for_each(|path| _ = self.names.remove(path));
            self.names.insert(path.clone(), identity);
        }
        Topic::Name(path)
    }

    fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Option<Identity>)> {
        use std::ops::Bound::{Excluded, Unbounded};
        let after = self.names.range::<Path, _>((Excluded(folder), Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    pub fn has_files(&self) -> bool {
        !self.names.is_empty() || !self.inodes.is_empty()
    }

    fn has_room_for(&self, size: u64) -> bool {
        size <= MAX_FILE_BYTES && self.content_bytes + size <= MAX_TOTAL_BYTES
    }
}

impl Body {
    fn size(&self) -> u64 {
        if let Body::Bytes(bytes) = self { bytes.len() as u64 } else { 0 }
    }
}

impl Host<'_> {
    /// What the overlay says, if the current request sees it.
    pub(crate) fn pretended<T>(&self, ask: impl FnOnce(&Overlay) -> Option<T>) -> Option<T> {
        self.pretending.then(|| ask(&self.pretence.get()))?
    }

    /// Notes that `what` is due, so that later requests which miss something are not compared.
    pub(crate) fn pretend_pending(&mut self, what: String) {
        self.record(Fact::Pending(what));
    }

    fn record(&mut self, fact: Fact) {
        self.pretence.get().set(fact);
    }
}
