//! The open sessions of a run.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use aplomb_protocol::{Outcome, Request};
use aplomb_template::Text;
use aplomb_transport::{Client, Error, Session, Target, Transport};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::route::Route;

/// For a machine that many hosts delegate to. sshd starts to refuse at ten handshakes at once.
const SESSIONS_PER_MACHINE: usize = 8;
const LOCAL_SESSIONS: usize = 64;
/// Each session reads the whole ledger, which is worth it only for work that waits.
const LOCAL_SESSIONS_FOR_FILES: usize = 4;
const FILE_MODULES: [&str; 8] =
    ["blockinfile", "copy", "file", "lineinfile", "replace", "slurp", "stat", "template"];

struct Pool {
    /// Each with whether its worker has heard nothing but probes.
    idle: RefCell<Vec<(Session, bool)>>,
    permits: Arc<Semaphore>,
    for_files: Arc<Semaphore>,
}

pub struct Links {
    pub transport: Transport,
    /// A machine has one session, because what was pretended there lives in its worker.
    single: bool,
    pools: RefCell<HashMap<Route, Rc<Pool>>>,
    leases: Cell<u64>,
}

/// The same at two moments only if no exchange began or ended in between.
#[derive(PartialEq)]
pub struct Traffic {
    leases: u64,
    pub machines: usize,
    pub awaited: HashSet<Text>,
}

/// The use of one session.
pub struct Link {
    pool: Rc<Pool>,
    session: Option<Session>,
    is_new: bool,
    is_connected: bool,
    has_heard_only_probes: bool,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Links {
    pub fn new(transport: Transport, single: bool) -> Links {
        Links { transport, single, pools: RefCell::default(), leases: Cell::default() }
    }

    pub fn traffic(&self) -> Traffic {
        let pools = self.pools.borrow();
        let leased = pools.iter().filter(|(_, pool)| Rc::strong_count(pool) > 1);
        let awaited = leased.map(|(route, _)| route.machine.clone()).collect();
        Traffic { leases: self.leases.get(), machines: pools.len(), awaited }
    }

    /// Held while a task is sent, so that many hosts that delegate files to the controller share few workers.
    pub async fn turn(&self, route: &Route, module: &str) -> Option<OwnedSemaphorePermit> {
        let is_brief = route.target == Target::Local && FILE_MODULES.contains(&module);
        if is_brief { self.pool(route).for_files.clone().acquire_owned().await.ok() } else { None }
    }

    fn pool(&self, route: &Route) -> Rc<Pool> {
        let size = match route.target {
            _ if self.single => 1,
            Target::Local => LOCAL_SESSIONS,
            Target::Ssh(_) => SESSIONS_PER_MACHINE,
        };
        let empty = || {
            Rc::new(Pool {
                idle: RefCell::default(),
                permits: Semaphore::new(size).into(),
                for_files: Semaphore::new(LOCAL_SESSIONS_FOR_FILES).into(),
            })
        };
        self.pools.borrow_mut().entry(route.clone()).or_insert_with(empty).clone()
    }

    pub async fn lease(&self, route: &Route) -> Link {
        self.leases.update(|count| count + 1);
        let pool = self.pool(route);
        let permit = pool.permits.clone().acquire_owned().await.ok();
        let idle = pool.idle.borrow_mut().pop();
        let (mut session, has_heard_only_probes) =
            idle.unwrap_or_else(|| (self.transport.session(&route.target), true));
        let is_connected = session.is_connected().await;
        let is_new = !is_connected || has_heard_only_probes;
        Link {
            pool,
            session: Some(session),
            is_new,
            is_connected,
            has_heard_only_probes: is_new,
            _permit: permit,
        }
    }

    /// Ends the sessions to a machine, so that the next task logs in afresh.
    pub async fn reset(&self, machine: &str) {
        let pools = self
            .pools
            .borrow()
            .iter()
            .filter(|(route, _)| route.machine.as_str() == machine && !self.single)
            .map(|(_, pool)| pool.idle.take())
            .collect::<Vec<_>>();
        for (mut session, _) in pools.into_iter().flatten() {
            session.reset().await;
        }
    }
}

impl Link {
    /// Whether the next exchange finds a worker that has no ledger open.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    pub async fn exchange(
        &mut self,
        run: &[Request],
        ahead: &[Request],
        client: &mut dyn Client,
    ) -> Result<Vec<Outcome>, Error> {
        let Some(session) = &mut self.session else { return Ok(Vec::new()) };
        self.has_heard_only_probes = false;
        session.exchange(run, ahead, client).await
    }

    /// A machine that is already connected is given up after `patience`. Connecting has limits of its own.
    pub async fn probe(&mut self, request: &Request, patience: Duration) -> Result<Outcome, String> {
        let Some(session) = &mut self.session else { return Ok(Outcome::default()) };
        let (mut outcomes, patience) = (Vec::new(), if self.is_connected { patience } else { Duration::MAX });
        let exchange = session.exchange(std::slice::from_ref(request), &[], &mut outcomes);
        let silent = |_| format!("The host gave no answer within {} s", patience.as_secs());
        tokio::time::timeout(patience, exchange).await.map_err(silent)?.map_err(|error| error.message)?;
        Ok(outcomes.pop().unwrap_or_default())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.pool
            .idle
            .borrow_mut()
            .extend(self.session.take().map(|session| (session, self.has_heard_only_probes)));
    }
}
