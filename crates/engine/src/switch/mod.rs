//! The controller's side of the hosts' dead-man switches. `docs/ledger.md` describes them.

mod orders;
mod render;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use aplomb_project::Loader;
use aplomb_project::playbook::Play;
use aplomb_protocol::switch::{Lifeline, Record};
use aplomb_template::Value;
use aplomb_transport::{Session, Transport};
pub(crate) use render::{Foresight, Recorded};

use crate::ledger::{Account, Book};
use crate::run::Run;

/// The switches of the hosts that a pretending run has reached.
pub struct Switches {
    transport: Transport,
    loader: Arc<Loader>,
    deadline: Duration,
    hosts: HashMap<String, Member>,
    /// By host. Those on one machine share one.
    fuses: RefCell<HashMap<String, Rc<Fuse>>>,
}

struct Member {
    /// The way to its ledger.
    book: Rc<Book>,
    lifeline: Lifeline,
    handlers: Vec<String>,
    obstacles: Vec<String>,
    revert_play: Option<Play>,
}

/// One machine's switch, since it was first armed.
struct Fuse {
    ledger: [u8; 32],
    run: String,
    /// Those whose changes it takes back. The first one's connection carries the heartbeat.
    hosts: RefCell<Vec<String>>,
    beats: Cell<bool>,
}

#[derive(Clone, Debug)]
pub struct Armed {
    /// Why the switch will not survive a reboot.
    pub frailty: Option<String>,
}

/// A connection that a host has just accepted, and what it showed. Only one of these can disarm a switch.
pub struct Afresh {
    pub failed_units: Vec<String>,
    pub record: Option<Record>,
    host: String,
    session: Session,
}

impl Run {
    /// Has this pretending run render what hosts need to take it back. `revert` is tasks, as if in `folder`.
    pub fn foresee_undo(&self, revert: Vec<Value>, folder: &Path) {
        let revert = (!revert.is_empty()).then(|| (revert.into(), folder.to_owned()));
        self.foresight.get_or_init(|| Foresight { revert, hosts: RefCell::default() });
    }

    /// After the run, with its account.
    pub fn take_switches(&self, account: &Account, deadline: Duration) -> Switches {
        let mut foreseen = self.foresight.get().map(|foresight| foresight.hosts.take()).unwrap_or_default();
        let mut elsewhere = HashMap::<&str, BTreeSet<&str>>::new();
        for claimed in account.claims.iter().filter(|claimed| claimed.claim.differs) {
            if *claimed.machine != claimed.owner.host {
                elsewhere.entry(&claimed.owner.host).or_default().insert(&claimed.machine);
            }
        }
        let inventory = self.inventory();
        let member = |host| {
            let (name, book) =
                (inventory.name(host).to_string(), account.books.get(self.own_book(host)?)?.clone());
            let foreseen = foreseen.remove(&host).unwrap_or_default();
            let mut obstacles = [foreseen.revert_obstacles, foreseen.obstacles].concat();
            let mut steps = foreseen.lifeline.reverts.iter().chain(&foreseen.lifeline.handlers);
            if book.opening.run_as.is_none()
                && steps.any(|step| step.deeds.iter().any(|deed| deed.user.is_some()))
            {
                obstacles.push(
                    "a handler or revert task becomes another user, and the switch is not root".to_owned(),
                );
            }
            let delegates = elsewhere.get(&*name).into_iter().flatten();
            obstacles.extend(delegates.map(|machine| format!("a delegated task changes {machine}")));
            let mut said = BTreeSet::new();
            obstacles.retain(|obstacle| said.insert(obstacle.clone()));
            let (lifeline, handlers, revert_play) =
                (foreseen.lifeline, foreseen.expected, foreseen.revert_play);
            Some((name, Member { book, lifeline, handlers, obstacles, revert_play }))
        };
        Switches {
            transport: self.links.transport.clone(),
            loader: self.loader.clone(),
            deadline: deadline.clamp(Duration::from_secs(1), Duration::from_secs(u32::MAX.into())),
            hosts: inventory.hosts().filter_map(member).collect(),
            fuses: RefCell::default(),
        }
    }
}

impl Switches {
    /// Why the host could not take all of the change back by itself.
    pub fn needs_controller(&self, host: &str) -> &[String] {
        self.hosts.get(host).map_or(&[], |member| &member.obstacles)
    }

    /// Those that the change would notify, in the order in which they run.
    pub fn handlers(&self, host: &str) -> Vec<String> {
        self.hosts.get(host).map(|member| member.handlers.clone()).unwrap_or_default()
    }

    /// If the host cannot run all revert tasks by itself: those as a play, and their names.
    pub fn revert_by_controller(&self, host: &str) -> Option<(&Play, Vec<&String>)> {
        let member = self.hosts.get(host)?;
        Some((member.revert_play.as_ref()?, member.lifeline.reverts.iter().map(|step| &step.name).collect()))
    }

    fn member(&self, host: &str) -> Result<&Member, String> {
        self.hosts.get(host).ok_or_else(|| format!("{host} was not reached when the change was planned"))
    }

    fn fuse(&self, host: &str) -> Option<Rc<Fuse>> {
        self.fuses.borrow().get(host).cloned()
    }

    /// Of the host, and of the others on its machine that the rollout has reached.
    fn lifeline(&self, host: &str, record: &Record) -> Lifeline {
        let ledger = |host: &str| self.hosts.get(host).map(|member| member.book.key().0);
        let reached = record.waves.iter().take(record.wave as usize + 1).flatten();
        let of_earlier_controller =
            || reached.filter(|other| ledger(other) == ledger(host)).cloned().collect();
        let hosts: Vec<String> =
            self.fuse(host).map_or_else(of_earlier_controller, |fuse| fuse.hosts.borrow().clone());
        let each = || hosts.iter().filter_map(|host| self.hosts.get(host)).map(|member| &member.lifeline);
        Lifeline {
            reverts: each().flat_map(|lifeline| lifeline.reverts.clone()).collect(),
            handlers: each().flat_map(|lifeline| lifeline.handlers.clone()).collect(),
        }
    }
}
