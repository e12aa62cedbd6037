//! A resource that is not as the playbook would leave it: who moved, the repository or the host?

use std::collections::{BTreeSet, HashMap};

use aplomb_engine::ledger::{Claimed, NoteKind, still_stands};
use aplomb_protocol::ledger::{Stake, Surveyed, Tenure};
use aplomb_protocol::{DIGEST_PROPERTIES, Resource, ResourceKind, State};

use super::Judge;
use super::machine::{Machine, about};
use crate::git::{self, Commit};
use crate::{Finding, Kind, Property};

/// How a run's claims on a resource stand to its record.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Asked {
    Same,
    Moved,
    Never,
}

impl Judge<'_> {
    pub(super) fn differences(&self, machine: &Machine) -> Vec<Finding> {
        // The lines of a file that is written whole are judged with it, as one final content.
        let is_whole = |resource: &Resource| {
            machine.claims.get(resource).is_some_and(|claims| claims.iter().any(|claimed| claimed.is_whole()))
        };
        let mut parts = HashMap::<Resource, Vec<&Resource>>::new();
        for resource in machine.claims.keys() {
            let judged_as = Some(resource.whole()).filter(is_whole).unwrap_or_else(|| (*resource).clone());
            parts.entry(judged_as).or_default().push(resource);
        }
        let differs = |part: &&Resource| machine.claims[*part].iter().any(|claimed| claimed.claim.differs);
        let differing = parts.iter().filter(|(_, parts)| parts.iter().any(differs));
        differing
            .filter_map(|(resource, parts)| Some(about(resource, self.difference(machine, resource, parts)?)))
            .collect()
    }

    fn difference(&self, machine: &Machine, resource: &Resource, parts: &[&Resource]) -> Option<Finding> {
        let claims = &machine.claims[resource];
        let latest = |wanted: fn(&Claimed) -> bool| claims.iter().rfind(|claimed| wanted(claimed));
        let claimed =
            latest(Claimed::is_whole).or(latest(|claimed| claimed.claim.differs)).or(claims.last())?;
        let finding = |kind, reason, detail: &str| {
            Finding::new(kind, reason, detail).by(&claimed.author).on(&claimed.machine)
        };
        let (surveyed, live) = match machine.survey.get(resource).map(|surveyed| (surveyed, &surveyed.live)) {
            Some((surveyed, Ok(live))) => (surveyed, live),
            Some((_, Err(why))) => {
                return Some(finding(Kind::Unknown, "unreadable", &format!("It cannot be read: {why}")));
            }
            None => return Some(finding(Kind::Unknown, "unreadable", "The host did not describe it.")),
        };
        let mut names = differing_properties(claims, live, &surveyed.wanted);
        let asked = parts
            .iter()
            .map(|part| self.asked(machine, part))
            .reduce(|a, b| if a == b { a } else { Asked::Moved })?;
        let is_shared = resource.kind == ResourceKind::File && self.options.is_shared(&resource.name);
        if asked == Asked::Same
            && (is_shared || self.is_as_left(machine, parts, surveyed, live))
            && live.contains_key("content") == surveyed.wanted.contains_key("content")
        {
            names.retain(|name| is_shared && *name != "content");
        }
        // A tree whose top is as wanted may differ further down.
        let is_deep = claims.len() == 1
            && parts.len() == 1
            && !claimed.is_whole()
            && resource.kind != ResourceKind::Line
            && *live == surveyed.wanted;
        if names.is_empty() && !is_deep {
            return None;
        }

        let recorded = surveyed.record.as_ref().map(|record| &record.state);
        let moved = |name: &&str| {
            *name != "content" && recorded.is_some_and(|recorded| recorded.get(*name) != live.get(*name))
        };
        let host_moved = match resource.kind {
            ResourceKind::Line => surveyed.edited || asked == Asked::Same,
            _ => {
                (surveyed.edited && !is_shared && names.contains(&"content"))
                    || names.iter().any(moved)
                    || (is_deep && asked == Asked::Same)
            }
        };
        let is_absent = |state: &State| state.values().any(|value| value == "absent") && state.len() == 1;
        let mut finding = match (asked, host_moved) {
            (Asked::Never, _) => finding(Kind::Pending, "never-applied", "This was never applied."),
            (Asked::Moved, true) => finding(
                Kind::Conflict,
                "both-moved",
                "The repository and the host have both changed since the last apply.",
            ),
            (Asked::Moved, false) => {
                finding(Kind::Pending, "repository-moved", "The repository has changed since the last apply.")
            }
            (Asked::Same, true) if is_absent(live) => {
                finding(Kind::Edited, "deleted", "It was removed from the host after the last apply.")
            }
            (Asked::Same, true) => {
                finding(Kind::Edited, "host-moved", "It was changed on the host after the last apply.")
            }
            (Asked::Same, false) => finding(
                Kind::Pending,
                "left-otherwise",
                "A run or a package left it otherwise than the playbook wants.",
            ),
        };
        if is_absent(live) || is_absent(&surveyed.wanted) {
            names.retain(|name| matches!(*name, "type" | "state"));
        }
        let shown = |state: Option<&State>, name: &str| {
            state?.get(name).filter(|_| !DIGEST_PROPERTIES.contains(&name)).cloned()
        };
        let property = |name: &&str| Property {
            name: (*name).to_owned(),
            applied: shown(recorded, name),
            live: shown(Some(live), name),
            wanted: shown(Some(&surveyed.wanted), name),
        };
        finding.properties = names.iter().map(property).collect();
        if names.contains(&"content") {
            let is_secret =
                parts.iter().flat_map(|part| &machine.claims[*part]).any(|claimed| claimed.author.secret);
            finding.versions = machine.survey.get(&resource.whole()).and_then(|file| file.versions.clone());
            finding
                .versions
                .iter_mut()
                .filter(|_| is_secret)
                .for_each(aplomb_protocol::ledger::Versions::withhold);
            finding.matches =
                self.matching_commit(machine, claimed, surveyed).filter(|_| finding.kind == Kind::Pending);
        }
        Some(finding)
    }

    fn tenure<'m>(&self, machine: &'m Machine, claimed: &Claimed) -> Option<&'m Tenure> {
        let tenures = &machine.survey.get(&claimed.claim.resource)?.record.as_ref()?.tenures;
        let same_project = || tenures.iter().rfind(|tenure| tenure.owner.project == claimed.owner.project);
        // A playbook or a host may have been renamed.
        tenures.iter().find(|tenure| tenure.owner == *claimed.owner).or_else(same_project)
    }

    fn asked(&self, machine: &Machine, resource: &Resource) -> Asked {
        let per_owner = machine.claims[resource].iter().map(|claimed| {
            let Some(tenure) = self.tenure(machine, claimed) else { return Asked::Never };
            let now = machine.holdings.stakes(&machine.holdings.claims[&(&*claimed.owner, resource)]);
            let coverage = self.account.coverage_of(&claimed.owner);
            let ran = |old: &&Stake| {
                !coverage.is_some_and(|coverage| still_stands(self.account, coverage, old, &now))
            };
            let then: BTreeSet<&State> = tenure.stakes.iter().filter(ran).map(|stake| &stake.wants).collect();
            if then == now.iter().map(|stake| &stake.wants).collect() { Asked::Same } else { Asked::Moved }
        });
        per_owner.reduce(|a, b| if a == b { a } else { Asked::Moved }).unwrap_or(Asked::Never)
    }

    /// Whether a real run ends where the last one did, though pretending cannot get there: the content is made
    /// from the clock, or a later command rewrites it.
    fn is_as_left(&self, machine: &Machine, parts: &[&Resource], surveyed: &Surveyed, live: &State) -> bool {
        let claims = || parts.iter().flat_map(|part| &machine.claims[*part]);
        let command_follows = |claimed: &&Claimed| {
            let mut later = self.account.notes[claimed.notes_before..].iter();
            later.any(|note| {
                note.owner == claimed.owner
                    && matches!(note.kind, NoteKind::NotCompared(_) | NoteKind::Depends(_))
            })
        };
        let as_left = |claimed: &&Claimed| {
            let left = self.tenure(machine, claimed).and_then(|tenure| tenure.left.as_ref());
            let compared = |name: &&String| claimed.claim.wants.contains_key(*name) || *name == "content";
            claimed.claim.resource == surveyed.resource
                && left.is_some_and(|left| {
                    left.keys().filter(compared).all(|name| left.get(name) == live.get(name))
                })
        };
        claims().any(as_left)
            && claims().any(|claimed| claimed.author.recipe.is_some() || command_follows(claimed))
    }

    fn matching_commit(&self, machine: &Machine, claimed: &Claimed, surveyed: &Surveyed) -> Option<Commit> {
        let live = surveyed.live.as_ref().ok()?.get("content")?;
        git::checkout_of(&self.options.root)?;
        let in_history =
            claimed.author.content_from.as_ref().filter(|source| !source.ends_with('/')).and_then(|source| {
                let mut histories = self.histories.borrow_mut();
                let versions = histories
                    .entry(source.clone())
                    .or_insert_with(|| git::versions(&self.options.root, source));
                versions
                    .iter()
                    .find(|(_, digest)| machine.opened.key.digest(&digest.to_string()) == *live)
                    .map(|(commit, _)| commit.clone())
            });
        in_history.or_else(|| {
            let as_applied = surveyed.record.as_ref()?.state.get("content") == Some(live);
            let id = self.tenure(machine, claimed)?.run.commit.as_ref().filter(|_| as_applied)?;
            self.commits
                .borrow_mut()
                .entry(id.clone())
                .or_insert_with(|| git::commit(&self.options.root, id))
                .clone()
        })
    }
}

/// Among the properties that the claims speak of.
fn differing_properties<'s>(claims: &[&Claimed], live: &'s State, wanted: &'s State) -> Vec<&'s str> {
    let is_claimed = |name: &str| match claims[0].claim.resource.kind {
        ResourceKind::Line => matches!(name, "type" | "content"),
        ResourceKind::File => {
            name == "type" || claims.iter().any(|claimed| claimed.claim.wants.contains_key(name))
        }
        _ => true,
    };
    let names: BTreeSet<&str> = live.keys().chain(wanted.keys()).map(String::as_str).collect();
    names.into_iter().filter(|name| is_claimed(name) && live.get(*name) != wanted.get(*name)).collect()
}
