//! `identical`: turns the digests that hosts gave into observations. What has no other copy stays uncompared.

use std::collections::HashMap;

use aplomb_protocol::Digest;
use aplomb_protocol::guard::{Observation, Seen};
use aplomb_template::Text;
use indexmap::IndexMap;

/// One host's copy of a file.
struct Copy {
    digest: Digest,
    /// Among the host's observations.
    position: usize,
}

/// Hosts that have what more than half have are right. With no such majority, none is.
pub fn compare(hosts: &mut [(Text, &mut Vec<Observation>)]) {
    let mut files = IndexMap::<String, IndexMap<usize, Copy>>::new();
    for (host, (_, observations)) in hosts.iter().enumerate() {
        for (position, observation) in observations.iter().enumerate() {
            if let Seen::Content { key, digest } = &observation.seen {
                files.entry(key.clone()).or_default().insert(host, Copy { digest: *digest, position });
            }
        }
    }
    // Only of a host that saw everything is it known that it lacks a file.
    let is_clear =
        |it: &Observation| matches!(it.seen, Seen::Holds | Seen::Violates(_) | Seen::Content { .. });
    let saw_all: Vec<bool> =
        hosts.iter().map(|(_, observations)| observations.iter().all(is_clear)).collect();
    for copies in files.values() {
        let voters = (0..hosts.len()).filter(|host| saw_all[*host] || copies.contains_key(host));
        let votes: Vec<_> = voters.map(|host| (host, copies.get(&host).map(|copy| copy.digest))).collect();
        if votes.len() > 1 {
            settle(hosts, copies, &votes);
        }
    }
}

/// `votes` has each host's digest, or none if it lacks the file.
fn settle(
    hosts: &mut [(Text, &mut Vec<Observation>)],
    copies: &IndexMap<usize, Copy>,
    votes: &[(usize, Option<Digest>)],
) {
    let mut counts = HashMap::<Option<Digest>, usize>::new();
    votes.iter().for_each(|(_, vote)| *counts.entry(*vote).or_default() += 1);
    let mut by_support = votes.to_vec();
    by_support.sort_by_key(|(_, vote)| std::cmp::Reverse(counts[vote]));
    for (host, vote) in votes {
        let rival =
            by_support.iter().find(|(_, other)| other != vote).filter(|_| counts[vote] * 2 <= votes.len());
        let rival = rival.map(|(rival, _)| (hosts[*rival].0.clone(), *rival, copies.get(rival)));
        match (copies.get(host), rival) {
            (Some(own), rival) => {
                hosts[*host].1[own.position].seen = match rival {
                    Some((name, _, Some(_))) => Seen::Violates(format!("differs from the copy on {name}")),
                    Some((name, _, None)) => Seen::Violates(format!("is not on {name}")),
                    None => Seen::Holds,
                };
            }
            (None, Some((name, rival, Some(theirs)))) => {
                let path = hosts[rival].1[theirs.position].target.clone();
                hosts[*host].1.push(Seen::Gone(format!("is on {name}, and not here")).at(path));
            }
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guards::Reading;

    /// `a1` is the file `a` with the content `1`, `a?` is unreadable and `a-` is gone.
    fn observation(file: &str) -> Observation {
        let (name, content) = file.split_at(1);
        match content {
            "?" => Seen::Unreadable("is closed".into()).at(name),
            "-" => Seen::Gone("does not exist".into()).at(name),
            _ => Seen::Content { key: name.into(), digest: Digest::of(content.as_bytes()) }.at(name),
        }
    }

    #[test]
    fn the_odd_one_out_fails_and_a_lone_copy_never_passes() {
        for (hosts, expected) in [
            ("a1", "no-twin"),
            ("a1|a1", "holds holds"),
            ("a1|a2", "violated violated"),
            ("a2|a1|a1", "violated holds holds"),
            ("a1|a1|a2|a2", "violated violated violated violated"),
            ("a1|a?", "no-twin unreadable"),
            ("a1|a-", "no-twin target-gone"),
            ("a1|a1|a?", "holds holds unreadable"),
            ("a1 b1|a1", "violated target-gone"),
            ("a1 b1|a1|a1", "violated holds holds"),
            ("a1 b1|a1 b1|a1", "holds holds target-gone"),
            ("a1 b1|a1 b?", "no-twin unreadable"),
        ] {
            let mut seen: Vec<Vec<_>> =
                hosts.split('|').map(|host| host.split(' ').map(observation).collect()).collect();
            compare(&mut seen.iter_mut().map(|seen| (Text::from("h"), seen)).collect::<Vec<_>>());
            let reasons: Vec<_> =
                seen.into_iter().map(|seen| Reading::of_observations("g", seen).reason()).collect();
            assert_eq!(reasons.join(" "), expected, "{hosts}");
        }
    }
}
