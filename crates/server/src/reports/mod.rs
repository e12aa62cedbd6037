//! What runs and agents found, and the fleet that follows from it.

mod judge;
pub mod read;
mod state;

use std::time::Duration;

use aplomb_api::SubjectKind;

use self::state::{Key, State};
use crate::failure::Result;
use crate::store::{self, Write, row};

/// For a new agent. The host is `unknown` until it reports, and silent if it has not `within` that time.
pub async fn expect_host(write: &mut Write, tenant: &str, host: &str, within: Duration) -> Result<()> {
    let (kind, now) = (SubjectKind::Host, store::now());
    let known = state::of_subjects(write, vec![row![tenant, kind.as_str(), host]]).await?;
    let key = Key { tenant: tenant.to_owned(), kind, name: host.to_owned(), project: String::new() };
    if known.iter().any(|state| state.key == key) {
        return Ok(());
    }
    state::save(write, [&State::new(key, now, now + store::milliseconds(within))]).await
}
