//! From observations to pass, fail or unknown. Nothing else can make a [`Reading`].

use std::collections::HashSet;

use aplomb_protocol::guard::{Observation, Seen};
use aplomb_secrets::Masker;

use crate::{Finding, Kind, Verdict};

/// How many of a reading's problems its detail names.
const MAX_PROBLEMS: usize = 5;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Status {
    Pass,
    Unknown,
    Fail,
}

impl Status {
    pub const ALL: [Status; 3] = [Status::Pass, Status::Unknown, Status::Fail];

    /// The worst. No reading at all is no pass.
    pub fn of<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Option<Status> {
        readings.into_iter().map(Reading::status).max()
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Status::Pass => "pass",
            Status::Unknown => "unknown",
            Status::Fail => "fail",
        }
    }

    pub fn counts_as(self) -> Verdict {
        match self {
            Status::Pass => Verdict::Agrees,
            Status::Unknown => Verdict::Unknown,
            Status::Fail => Verdict::Drift,
        }
    }
}

pub(super) enum Evidence {
    Observed(Vec<Observation>),
    Unreachable(String),
    Unrendered(String),
}

/// What one guard found on one host.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub guard: String,
    /// Absent for a guard without `hosts`, and for a pattern whose hosts are gone.
    pub host: Option<String>,
    /// `aplomb.yml:LINE`.
    pub source: Option<String>,
    status: Status,
    examined: usize,
    reason: &'static str,
    detail: String,
}

impl Reading {
    /// For a kind that the controller observes by itself.
    pub fn of_observations(guard: &str, observations: Vec<Observation>) -> Reading {
        Reading::new(guard, Evidence::Observed(observations))
    }

    pub(super) fn new(guard: &str, evidence: Evidence) -> Reading {
        let unknown = |reason, detail| Reading {
            guard: guard.to_owned(),
            host: None,
            source: None,
            status: Status::Unknown,
            examined: 0,
            reason,
            detail,
        };
        let observations = match evidence {
            Evidence::Unreachable(why) => return unknown("unreachable", why),
            Evidence::Unrendered(why) => {
                return unknown("template", format!("A value cannot be rendered: {why}."));
            }
            Evidence::Observed(observations) => observations,
        };
        let was_examined =
            |it: &&Observation| matches!(it.seen, Seen::Holds | Seen::Saved(_) | Seen::Violates(_));
        let examined =
            observations.iter().filter(was_examined).map(|it| &it.target).collect::<HashSet<_>>().len();
        let mut problems: Vec<Problem> = observations.iter().filter_map(Problem::of).collect();
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.status));
        let (status, reason) = match problems.first() {
            Some(worst) => (worst.status, worst.reason),
            None if examined > 0 => (Status::Pass, "holds"),
            None => return unknown("nothing-examined", "No target was examined.".to_owned()),
        };
        Reading { status, examined, ..unknown(reason, describe(&problems)) }
    }

    pub(super) fn masked(self, masker: &Masker) -> Reading {
        Reading { detail: masker.mask(&self.detail).into_owned(), ..self }
    }

    pub fn status(&self) -> Status {
        self.status
    }

    /// How many targets it looked at: files, or else one address, unit or command.
    pub fn examined(&self) -> usize {
        self.examined
    }

    /// A stable word for the cause: `holds`, `violated`, `target-gone`, `timeout`...
    pub fn reason(&self) -> &'static str {
        self.reason
    }

    /// A sentence on a line for each problem. Empty for a pass.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    pub fn finding(&self) -> Option<Finding> {
        let kind = match self.status {
            Status::Pass => return None,
            Status::Unknown => Kind::Unknown,
            Status::Fail => Kind::Guard,
        };
        let Reading { guard, host, source, reason, detail, .. } = self.clone();
        Some(Finding { guard: Some(guard), host, source, ..Finding::new(kind, reason, detail) })
    }
}

struct Problem<'a> {
    status: Status,
    reason: &'static str,
    target: &'a str,
    predicate: &'a str,
}

impl Problem<'_> {
    fn of(Observation { target, seen }: &Observation) -> Option<Problem<'_>> {
        let (status, reason, predicate) = match seen {
            Seen::Holds | Seen::Saved(_) => return None,
            Seen::Violates(how) => (Status::Fail, "violated", how.as_str()),
            Seen::Gone(how) => (Status::Fail, "target-gone", how.as_str()),
            Seen::Unreadable(why) => (Status::Unknown, "unreadable", why.as_str()),
            Seen::TimedOut(how) => (Status::Unknown, "timeout", how.as_str()),
            Seen::Content { .. } => {
                (Status::Unknown, "no-twin", "has no copy on another host to compare with")
            }
        };
        Some(Problem { status, reason, target, predicate })
    }
}

fn describe(problems: &[Problem]) -> String {
    let sentence = |Problem { reason, target, predicate, .. }: &Problem| {
        let note = if *reason == "target-gone" { " (target gone)" } else { "" };
        format!("{target} {}{note}.", predicate.trim_end_matches('.'))
    };
    let more = problems.len().saturating_sub(MAX_PROBLEMS);
    let named = problems.iter().take(MAX_PROBLEMS).map(sentence);
    named.chain((more > 0).then(|| format!("And {more} more."))).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::Digest;

    use super::*;

    #[test]
    fn only_targets_that_were_examined_and_all_hold_give_a_pass() {
        let why = || "is so".to_owned();
        let uncompared = Seen::Content { key: why(), digest: Digest::of(b"") };
        for (seen, expected) in [
            (vec![], "unknown nothing-examined 0"),
            (vec![Seen::Holds, Seen::Holds], "pass holds 2"),
            (vec![Seen::Holds, Seen::Unreadable(why())], "unknown unreadable 1"),
            (vec![Seen::Holds, Seen::TimedOut(why())], "unknown timeout 1"),
            (vec![Seen::Holds, uncompared], "unknown no-twin 1"),
            (vec![Seen::Holds, Seen::Gone(why())], "fail target-gone 1"),
            (vec![Seen::TimedOut(why()), Seen::Violates(why())], "fail violated 1"),
        ] {
            let observations = seen.into_iter().enumerate().map(|(n, seen)| seen.at(format!("/{n}")));
            let reading = Reading::of_observations("g", observations.collect());
            assert_eq!(
                format!("{} {} {}", reading.status.as_str(), reading.reason, reading.examined),
                expected
            );
            assert_eq!(reading.finding().is_none(), reading.status == Status::Pass);
        }
        assert_eq!(Status::of([]), None);
    }

    #[test]
    fn the_detail_is_bounded() {
        let observations = (0..100).map(|n| Seen::Violates("is bad".into()).at(format!("/{n}")));
        let reading = Reading::of_observations("g", observations.collect());
        assert!(reading.detail.ends_with("/3 is bad.\n/4 is bad.\nAnd 95 more."), "{}", reading.detail);
    }
}
