//! What a report makes of what was known.

use aplomb_api::{Finding, Hold};

/// A difference that a hold hid is no longer set aside, and nobody has looked since.
pub fn end_holds(findings: &mut Vec<Finding>, has_ended: impl Fn(&Hold) -> bool) {
    findings.retain_mut(|finding| {
        if !finding.hold.as_deref().is_some_and(&has_ended) {
            return true;
        }
        let differs = finding.reason == "differs";
        let ended = Finding::unknown("hold-ended", "It differed while it was held, and the hold has ended.");
        *finding = Finding { resource: finding.resource.take(), source: finding.source.take(), ..ended };
        differs
    });
}
