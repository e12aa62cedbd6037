//! The dashboard and the drift report, as HTML. Each view is a pure function, and all that it is given is text.

pub mod assets;
mod diff;
mod file;
mod finding;
mod fleet;
mod frame;
mod history;
pub mod links;
mod map;
mod orders;
mod parts;
mod plans;
mod rollouts;
mod sign_in;
mod subject;

pub use file::{ReportFile, file_without_verdict};
pub use fleet::{Filter, fleet};
pub use frame::{Frame, Section, steers};
pub use history::{audit, holds, timeline};
pub use orders::order;
pub use plans::{plan, plans};
pub use rollouts::{Activity, rollouts};
pub use sign_in::{SignIn, no_role, problem};
pub use subject::SubjectPage;

/// What belongs to a tenant, beside that tenant's name.
pub type Owned<T> = (String, T);
