//! Who is calling, and whether they may.

mod caller;
pub mod credentials;
pub mod guard;
mod members;
mod tenants;
mod tokens;

pub use caller::{Caller, Scope};
pub use credentials::Holder;
pub use tenants::{require as require_tenant, visible_tenants};
pub use tokens::LONGEST_LIFE;

use crate::routes::Route;

pub fn routes() -> Vec<Route> {
    [tenants::routes(), members::routes(), tokens::routes()].into_iter().flatten().collect()
}
