//! The agent's own credential for a server.

use std::path::PathBuf;

use aplomb_api::{Enrol, Enrolled};
use aplomb_client::{Access, Client};
use aplomb_template::{Error, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::report::status::{Life, Status};
use crate::{Home, cannot, store};

const LARGEST_ANSWER: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    pub url: String,
    pub tenant: String,
    pub host: String,
    token: String,
    /// Certificates to trust in place of the system's.
    authority: Option<PathBuf>,
}

pub fn unsigned_refusal() -> Error {
    Error::invalid(
        "an agent with --unsigned cannot be enrolled, since only signatures limit what an order does",
    )
}

impl Enrolment {
    pub fn read(home: &Home) -> Result<Option<Enrolment>> {
        store::load(&home.enrolment())
    }

    /// Trades the one-time token in `access`. Without `host`, it takes the name that the agent goes by.
    pub fn obtain(home: &Home, access: Access, host: Option<String>) -> Result<Enrolment> {
        let (status, life) = Status::read(home)?;
        if life != Life::NotRunning && status.as_ref().is_some_and(|status| status.unsigned) {
            return Err(unsigned_refusal());
        }
        // A folder that cannot be written must not cost the token.
        store::make_private(home.path())?;
        tempfile::tempfile_in(home.path()).map_err(cannot("write in", home.path()))?;
        let host = host.or(status.map(|status| status.host)).unwrap_or_else(crate::local::node_name);
        let asked =
            wary_client(access.clone()).and_then(|it| it.post("/api/v1/agent/enrol", &Enrol { host }));
        let Enrolled { tenant, host, token } = asked.map_err(|error| Error::invalid(error.to_string()))?;
        let enrolment = Enrolment { url: access.url, tenant, host, token, authority: access.authority };
        store::save(&home.enrolment(), &enrolment, true)?;
        tell_agent(home).map(|()| enrolment)
    }

    /// Forgets the server, and with it any stop. Says whether there was one.
    pub fn forget(home: &Home) -> Result<bool> {
        let was_enrolled = home.enrolment().exists();
        for file in [home.enrolment(), home.orders()].iter().filter(|file| file.exists()) {
            std::fs::remove_file(file).map_err(cannot("remove", file))?;
        }
        tell_agent(home).map(|()| was_enrolled)
    }

    pub(crate) fn client(&self) -> aplomb_client::Result<Client> {
        let Enrolment { url, tenant, token, authority, .. } = self.clone();
        wary_client(Access { url, token, tenant: Some(tenant), authority })
    }
}

fn wary_client(access: Access) -> aplomb_client::Result<Client> {
    Client::new(access).map(|client| client.with_largest_answer(LARGEST_ANSWER))
}

/// Has a running agent read the file again.
fn tell_agent(home: &Home) -> Result<()> {
    if let (Some(status), Life::Running) = Status::read(home)?
        && let Some(pid) = Pid::from_raw(status.pid.cast_signed())
    {
        // One that has just ended reads it at its next start.
        let _ = kill_process(pid, Signal::HUP);
    }
    Ok(())
}
