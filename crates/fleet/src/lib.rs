//! Verdicts: whether the repository and the machines agree.

pub mod adopt;
mod finding;
pub mod git;
pub mod guards;
mod judge;
pub mod plan;
mod report;
mod roll;
pub mod rollout;
pub mod starter;
pub mod upkeep;

pub use finding::{Assessment, Finding, Kind, Property, Verdict};
pub use judge::assess;
pub use report::{Extent, of_versions};
pub use roll::Roll;
