//! The server, for the commands that give it orders.

use std::thread::sleep;
use std::time::{Duration, Instant};

use aplomb_api::Stop;
use aplomb_client::Client;
use aplomb_template::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::reporting::fault;
use crate::{reporting, view};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long something is followed while the server is away.
const OUTAGE: Duration = Duration::from_secs(300);
/// For the question whether there is a stop.
const GLANCE: Duration = Duration::from_secs(2);
const TRIES: usize = 3;

/// Paths are within the tenant, such as `/orders`.
pub struct Remote(pub Client);

impl Remote {
    pub fn find() -> Result<Remote> {
        reporting::client().map(Remote)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.0.get(&self.0.in_tenant(path)).map_err(fault)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.0.post(&self.0.in_tenant(path), body).map_err(fault)
    }

    /// For a request with an `id`, which the server takes once however often it comes.
    pub fn insist<T: DeserializeOwned>(&self, path: &str, id: &str, body: &impl Serialize) -> Result<T> {
        let mut tries = 1..TRIES;
        loop {
            match self.0.post(&self.0.in_tenant(path), body) {
                Err(aplomb_client::Error::Away(_)) if tries.next().is_some() => sleep(LONGEST_PAUSE / 2),
                Err(away @ aplomb_client::Error::Away(_)) => {
                    return Err(
                        fault(away).with_hint(format!("with --id {id}, sending it again cannot do it twice"))
                    );
                }
                answer => return answer.map_err(fault),
            }
        }
    }

    /// Reads `path` again and again, until `is_over` says so.
    pub fn follow<T: DeserializeOwned>(&self, path: &str, mut is_over: impl FnMut(&T) -> bool) -> Result<T> {
        let (mut pause, mut away_since) = (FIRST_PAUSE, None::<Instant>);
        loop {
            match self.0.get(&self.0.in_tenant(path)) {
                Ok(latest) if is_over(&latest) => return Ok(latest),
                Ok(_) => away_since = None,
                Err(away @ aplomb_client::Error::Away(_))
                    if away_since.is_none_or(|it| it.elapsed() < OUTAGE) =>
                {
                    away_since.get_or_insert_with(|| {
                        view::print_warning(&fault(away).with_hint("still trying"));
                        Instant::now()
                    });
                }
                Err(error) => return Err(fault(error)),
            }
            sleep(pause);
            pause = pause.mul_f32(1.2).min(LONGEST_PAUSE);
        }
    }
}

/// For an order or a rollout. It sorts by time, as a run's does.
pub fn new_id() -> String {
    let salt = aplomb_pytext::random_number() % 0x100_0000;
    format!("{}-{salt:06x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"))
}

/// A server that gives no answer blocks nothing.
pub fn refuse_during_stop() -> Result<()> {
    let remote = reporting::client().ok().map(|client| Remote(client.with_patience(GLANCE)));
    let stops: Vec<Stop> = remote.and_then(|remote| remote.get("/stop").ok()).unwrap_or_default();
    stops.first().map_or(Ok(()), |stop| {
        let hint = "`aplomb order resume` lifts the stop; a run without APLOMB_SERVER does not ask";
        Err(Error::invalid(stop.describe()).with_hint(hint))
    })
}
