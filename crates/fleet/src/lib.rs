//! Verdicts: whether the repository and the machines agree.

mod finding;
pub mod git;
mod judge;
mod roll;

pub use finding::{Assessment, Finding, Kind, Property, Verdict};
pub use judge::assess;
pub use roll::Roll;
