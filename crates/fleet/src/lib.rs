//! Verdicts: whether the repository and the machines agree.

pub mod adopt;
mod finding;
pub mod git;
pub mod guards;
mod judge;
mod roll;
pub mod starter;
pub mod upkeep;

pub use finding::{Assessment, Finding, Kind, Property, Verdict};
pub use judge::assess;
pub use roll::Roll;
