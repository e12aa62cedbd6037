//! Pulls signed revisions, watches a host and repairs it. It evaluates no playbook: its caller does.

pub mod finding;
pub mod git;
mod home;
pub mod job;
pub mod link;
pub mod local;
pub mod obstacles;
pub mod policy;
pub mod promote;
pub mod pull;
pub mod report;
pub mod resident;
pub mod state;
mod store;
pub mod tend;

use std::time::Duration;

use aplomb_protocol::ledger::Time;
use aplomb_pytext::random_number;
use aplomb_template::cannot;

pub use home::Home;

pub fn now() -> Time {
    jiff::Timestamp::now().as_second()
}

/// From nothing up to `most`.
pub fn random_part(most: Duration) -> Duration {
    most.mul_f64(f64::from(random_number() as u32) / f64::from(u32::MAX))
}
