//! What the last pull and the last check found, and how that goes with what the sentry finds.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use aplomb_protocol::Resource;

use crate::finding::Finding;
use crate::job::Review;

pub struct Outlook {
    /// The ledger has been read, or there is nothing to watch.
    pub is_armed: bool,
    pub ledger_fault: Option<String>,
    review_fault: Option<String>,
    of_pull: Option<Finding>,
    of_check: Option<Vec<Finding>>,
    of_guards: Vec<Finding>,
    /// The last check, or else the agent's start.
    checked: Instant,
}

impl Outlook {
    pub fn new() -> Outlook {
        Outlook {
            is_armed: false,
            ledger_fault: None,
            review_fault: None,
            of_pull: None,
            of_check: None,
            of_guards: Vec::new(),
            checked: Instant::now(),
        }
    }

    pub fn take(&mut self, review: Review) {
        (self.of_pull, self.review_fault) = (review.last.as_ref().and_then(|last| last.finding()), None);
        self.of_guards = review.guard_findings;
        if review.findings.is_some() {
            (self.of_check, self.checked) = (review.findings, Instant::now());
        }
    }

    pub fn fail(&mut self, why: String) {
        (self.review_fault, self.is_armed) = (Some(why), true);
    }

    /// The agent has started up, so a verdict is worth telling.
    pub fn is_ready(&self) -> bool {
        self.is_armed && (self.of_check.is_some() || self.review_fault.is_some())
    }

    /// No check has got through, or the last one met a run.
    pub fn lacks_check(&self) -> bool {
        let failed = |finding: &Finding| matches!(&*finding.reason, "busy" | "check-failed");
        self.review_fault.is_some()
            || self.of_check.as_ref().is_none_or(|findings| findings.iter().any(failed))
    }

    pub fn accepts(&self, resource: &Resource) -> bool {
        self.accepted().any(|name| *name == resource.to_string())
    }

    fn accepted(&self) -> impl Iterator<Item = &String> {
        self.of_check
            .iter()
            .flatten()
            .filter(|finding| finding.kind == "accepted")
            .flat_map(|finding| &finding.resource)
    }

    /// Drops the edits that the check found in these, which have moved since. Says whether it had found anything there.
    pub fn outdate(&mut self, moved: &[Resource]) -> bool {
        let Some(findings) = self.of_check.as_mut().filter(|findings| !findings.is_empty()) else {
            return false;
        };
        let moved: HashSet<String> = moved.iter().map(Resource::to_string).collect();
        let has_moved =
            |finding: &Finding| finding.resource.as_ref().is_some_and(|name| moved.contains(name));
        let had_any = findings.iter().any(has_moved);
        findings.retain(|finding| !(finding.is_hand_edit() && has_moved(finding)));
        had_any
    }

    /// `patience` is how old the last check may be.
    pub fn findings(&self, of_sentry: impl Iterator<Item = Finding>, patience: Duration) -> Vec<Finding> {
        let accepted: HashSet<&String> = self.accepted().collect();
        let live: Vec<Finding> = of_sentry
            .filter(|finding| finding.resource.as_ref().is_none_or(|name| !accepted.contains(name)))
            .collect();
        let watched: HashSet<&String> = live.iter().flat_map(|finding| &finding.resource).collect();
        let is_told = |finding: &&Finding| {
            (finding.is_hand_edit() || finding.kind == "held")
                && finding.resource.as_ref().is_some_and(|name| watched.contains(name))
        };
        let of_check = self.of_check.iter().flatten().filter(|finding| !is_told(finding));
        let mut findings: Vec<Finding> =
            self.of_pull.iter().chain(&self.of_guards).chain(of_check).cloned().collect();
        findings.extend(self.ledger_fault.iter().map(|why| Finding::unknown("ledger", why)));
        findings.extend(self.review_fault.iter().map(|why| Finding::unknown("check-failed", why)));
        if self.checked.elapsed() > patience {
            findings.push(Finding::unknown("overdue", "No check has ended for twice its interval."));
        }
        let with_content = self.of_check.iter().flatten().filter(|finding| finding.content.is_some());
        let contents: HashMap<_, _> =
            with_content.map(|finding| (&finding.resource, &finding.content)).collect();
        let content_of = |finding: &Finding| contents.get(&finding.resource).and_then(|it| (*it).clone());
        findings.extend(live.into_iter().map(|finding| Finding { content: content_of(&finding), ..finding }));
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.counts_as));
        findings
    }
}
