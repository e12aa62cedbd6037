//! A finding of `drift`, or of the agent's own, with nothing in it that must stay on the host.

pub use aplomb_api::{Finding, Verdict};

use crate::state::{Conclusion, Ending};

impl Conclusion {
    /// A red gate is its guard's finding.
    pub fn finding(&self) -> Option<Finding> {
        let Conclusion { result, detail, .. } = self;
        match result {
            Ending::Applied | Ending::Red => None,
            Ending::Failed | Ending::Blocked => {
                Some(Finding::new("pending", result.as_str(), Verdict::Drift, detail))
            }
            Ending::Refused | Ending::Stale => Some(Finding::unknown(result.as_str(), detail)),
        }
    }
}
