//! A finding of `drift`, or of the agent's own, with nothing in it that must stay on the host.

use serde::{Deserialize, Serialize};

use crate::state::{Conclusion, Ending};

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Agrees,
    Unknown,
    Drift,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub reason: String,
    pub counts_as: Verdict,
    pub resource: Option<String>,
    pub source: Option<String>,
    pub guard: Option<String>,
    pub detail: String,
}

impl Verdict {
    pub const ALL: [Verdict; 3] = [Verdict::Agrees, Verdict::Unknown, Verdict::Drift];

    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Verdict {
        findings.into_iter().map(|finding| finding.counts_as).max().unwrap_or(Verdict::Agrees)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Agrees => "agrees",
            Verdict::Unknown => "unknown",
            Verdict::Drift => "drift",
        }
    }
}

impl Finding {
    pub fn new(kind: &str, reason: &str, counts_as: Verdict, detail: impl Into<String>) -> Finding {
        let (kind, reason, detail) = (kind.to_owned(), reason.to_owned(), detail.into());
        Finding { kind, reason, counts_as, resource: None, source: None, guard: None, detail }
    }

    pub fn unknown(reason: &str, detail: impl Into<String>) -> Finding {
        Finding::new("unknown", reason, Verdict::Unknown, detail)
    }

    /// A red gate is its guard's finding.
    pub fn of_pull(Conclusion { result, detail, .. }: &Conclusion) -> Option<Finding> {
        match result {
            Ending::Applied | Ending::Red => None,
            Ending::Failed | Ending::Blocked => {
                Some(Finding::new("pending", result.as_str(), Verdict::Drift, detail))
            }
            Ending::Refused | Ending::Stale => Some(Finding::unknown(result.as_str(), detail)),
        }
    }

    pub fn is_hand_edit(&self) -> bool {
        matches!(&*self.kind, "edited" | "conflict" | "two-owners")
    }

    /// What it is about, in a word.
    pub fn subject(&self) -> &str {
        let resource = self.resource.as_deref().map(|name| name.strip_prefix("file:").unwrap_or(name));
        resource.or(self.guard.as_deref()).or(self.source.as_deref()).unwrap_or(&self.reason)
    }
}
