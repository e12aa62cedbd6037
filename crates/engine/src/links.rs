//! The open sessions of a run.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use aplomb_protocol::{Outcome, Request};
use aplomb_transport::{Client, Error, Session, Target, Transport};
use tokio::sync::Semaphore;

use crate::route::Route;

/// For a machine that many hosts delegate to. sshd starts to refuse at ten handshakes at once.
const SESSIONS_PER_MACHINE: usize = 8;
const LOCAL_SESSIONS: usize = 64;

struct Pool {
    idle: RefCell<Vec<Session>>,
    permits: Semaphore,
}

pub struct Links {
    transport: Transport,
    pools: RefCell<HashMap<Route, Rc<Pool>>>,
}

impl Links {
    pub fn new(transport: Transport) -> Links {
        Links { transport, pools: RefCell::default() }
    }

    fn pool(&self, route: &Route) -> Rc<Pool> {
        let (route, size) = match route.target {
            Target::Local => (Route { machine: "".into(), target: Target::Local }, LOCAL_SESSIONS),
            Target::Ssh(_) => (route.clone(), SESSIONS_PER_MACHINE),
        };
        let empty = || Rc::new(Pool { idle: RefCell::default(), permits: Semaphore::new(size) });
        self.pools.borrow_mut().entry(route).or_insert_with(empty).clone()
    }

    pub async fn exchange(
        &self,
        route: &Route,
        run: &[Request],
        ahead: &[Request],
        client: &mut dyn Client,
    ) -> Result<Vec<Outcome>, Error> {
        let pool = self.pool(route);
        let _permit = pool.permits.acquire().await;
        let idle = pool.idle.borrow_mut().pop();
        let mut session = idle.unwrap_or_else(|| self.transport.session(&route.target));
        let answers = session.exchange(run, ahead, client).await?;
        pool.idle.borrow_mut().push(session);
        Ok(answers)
    }

    /// Ends the sessions to a machine, so that the next task logs in afresh.
    pub async fn reset(&self, machine: &str) {
        let ended: Vec<_> =
            self.pools.borrow_mut().extract_if(|route, _| route.machine.as_str() == machine).collect();
        for mut session in ended.into_iter().flat_map(|(_, pool)| pool.idle.take()) {
            session.reset().await;
        }
    }
}
