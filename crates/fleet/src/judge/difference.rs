//! A resource that is not as the playbook would leave it: who moved, the repository or the host?

use std::collections::{BTreeSet, HashMap};

use aplomb_engine::ledger::{Claimed, NoteKind, still_stands};
use aplomb_protocol::ledger::{Stake, Surveyed, Tenure, Versions};
use aplomb_protocol::{DIGEST_PROPERTIES, Resource, ResourceKind, State};

use super::Judge;
use super::machine::Machine;
use crate::git::{self, Commit};
use crate::{Finding, Kind, Property};

/// How a run's claims on a resource stand to its record.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asked {
    Same,
    Moved,
    Never,
}

impl Asked {
    fn and(self, other: Asked) -> Asked {
        if self == other { self } else { Asked::Moved }
    }
}

/// A resource that some task would change, with all that is known of it.
struct Case<'a> {
    machine: &'a Machine<'a>,
    /// The resource, and its lines if it is written whole.
    parts: &'a [&'a Resource],
    claims: &'a [&'a Claimed],
    surveyed: &'a Surveyed,
    live: &'a State,
}

impl Judge<'_> {
    pub(super) fn differences(&self, machine: &Machine) -> Vec<Finding> {
        // The lines of a file that is written whole are judged with it, as one final content.
        let mut parts = HashMap::<Resource, Vec<&Resource>>::new();
        for resource in machine.claims.keys() {
            let whole = Some(resource.whole()).filter(|whole| machine.writes_whole(whole));
            parts.entry(whole.unwrap_or_else(|| (*resource).clone())).or_default().push(resource);
        }
        let differs = |part: &&Resource| machine.claims[*part].iter().any(|claimed| claimed.claim.differs);
        let differing = parts.iter().filter(|(_, parts)| parts.iter().any(differs));
        differing.filter_map(|(resource, parts)| self.difference(machine, resource, parts)).collect()
    }

    fn difference(&self, machine: &Machine, resource: &Resource, parts: &[&Resource]) -> Option<Finding> {
        let claims = &machine.claims[resource];
        let latest = |wanted: fn(&Claimed) -> bool| claims.iter().rfind(|claimed| wanted(claimed));
        let claimed =
            latest(Claimed::is_whole).or(latest(|claimed| claimed.claim.differs)).or(claims.last())?;
        let unreadable =
            |why: &str| Finding::new(Kind::Unknown, "unreadable", format!("It cannot be read: {why}"));
        let finding = match machine.survey.get(resource).map(|surveyed| (surveyed, &surveyed.live)) {
            Some((surveyed, Ok(live))) => {
                self.weigh(&Case { machine, parts, claims, surveyed, live }, claimed)?
            }
            Some((_, Err(why))) => unreadable(why),
            None => unreadable("the host did not describe it"),
        };
        Some(finding.about(resource).by(&claimed.author).on_behalf(&claimed.machine, &claimed.owner.host))
    }

    /// There is no finding if the run would end where it began.
    fn weigh(&self, case: &Case, claimed: &Claimed) -> Option<Finding> {
        let Case { machine, surveyed, live, .. } = *case;
        let asked = case.parts.iter().map(|part| self.asked(machine, part)).reduce(Asked::and)?;
        let is_shared =
            surveyed.resource.kind == ResourceKind::File && self.options.is_shared(&surveyed.resource.name);
        let mut names = case.differing_properties();
        if asked == Asked::Same
            && (is_shared || self.is_as_left(case))
            && live.contains_key("content") == surveyed.wanted.contains_key("content")
        {
            names.retain(|name| is_shared && *name != "content");
        }
        if names.is_empty() && !case.is_deep() {
            return None;
        }
        let mut finding = blame(asked, case.host_moved(asked, &names, is_shared), is_absent(live));
        if is_absent(live) || is_absent(&surveyed.wanted) {
            names.retain(|name| matches!(*name, "type" | "state"));
        }
        finding.properties = names.iter().map(|name| case.property(name)).collect();
        if names.contains(&"content") {
            finding.versions = case.versions();
            let is_pending = finding.kind == Kind::Pending;
            finding.matches = is_pending.then(|| self.matching_commit(machine, claimed, surveyed)).flatten();
        }
        Some(finding)
    }

    pub(super) fn tenure<'m>(&self, machine: &'m Machine, claimed: &Claimed) -> Option<&'m Tenure> {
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
        per_owner.reduce(Asked::and).unwrap_or(Asked::Never)
    }

    /// Whether a real run ends where the last one did, though pretending cannot get there: the content is made
    /// from the clock, or a later command rewrites it.
    fn is_as_left(&self, case: &Case) -> bool {
        let Case { machine, surveyed, live, .. } = *case;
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
        case.all_claims().any(as_left)
            && case.all_claims().any(|claimed| claimed.author.recipe.is_some() || command_follows(claimed))
            && !case.claims.iter().any(|claimed| self.has_lost_writer(case, claimed))
    }

    /// Whether the file has its content from a task that would no longer run.
    fn has_lost_writer(&self, case: &Case, claimed: &Claimed) -> bool {
        let Case { machine, surveyed, live, .. } = *case;
        let (Some(tenure), Some(coverage)) =
            (self.tenure(machine, claimed), self.account.coverage_of(&claimed.owner))
        else {
            return false;
        };
        let is_out = |stake: &Stake| self.note_on(&claimed.owner, stake, NoteKind::is_dependence).is_none();
        let now = machine.holdings.stakes(&machine.holdings.claims[&(&*claimed.owner, &surveyed.resource)]);
        // The stakes of the last run come first.
        let mut writers =
            tenure.stakes.iter().filter(|stake| stake.wants.contains_key("content")).enumerate();
        let is_skipped_writer = |(at, stake): (usize, &Stake)| {
            (at == 0 || stake.wants.get("content") == live.get("content"))
                && still_stands(self.account, coverage, stake, &now)
                && is_out(stake)
        };
        let unclaimed_lines = machine.survey.values().filter(|line| {
            line.resource.kind == ResourceKind::Line
                && !machine.claims.contains_key(&line.resource)
                && line.resource.whole() == surveyed.resource
        });
        let mut line_tenures =
            unclaimed_lines.flat_map(|line| &line.record).flat_map(|record| &record.tenures);
        writers.any(is_skipped_writer)
            || line_tenures.any(|line| line.run.id == tenure.run.id && line.stakes.iter().all(is_out))
    }

    fn matching_commit(&self, machine: &Machine, claimed: &Claimed, surveyed: &Surveyed) -> Option<Commit> {
        let live = surveyed.live.as_ref().ok()?.get("content")?;
        let root = &self.options.root;
        git::checkout_of(root)?;
        let source = claimed.author.content_from.as_ref().filter(|source| !source.ends_with('/'));
        let in_history = source.and_then(|source| {
            let mut histories = self.histories.borrow_mut();
            let versions = histories.entry(source.clone()).or_insert_with(|| git::versions(root, source));
            let found =
                versions.iter().find(|(_, digest)| machine.opened.key.digest(&digest.to_string()) == *live);
            found.map(|(commit, _)| commit.clone())
        });
        in_history.or_else(|| {
            let as_applied = surveyed.record.as_ref()?.state.get("content") == Some(live);
            let id = self.tenure(machine, claimed)?.run.commit.as_ref().filter(|_| as_applied)?;
            self.commits.borrow_mut().entry(id.clone()).or_insert_with(|| git::commit(root, id)).clone()
        })
    }
}

impl Case<'_> {
    fn all_claims(&self) -> impl Iterator<Item = &&Claimed> {
        self.parts.iter().flat_map(|part| &self.machine.claims[*part])
    }

    fn recorded(&self) -> Option<&State> {
        self.surveyed.record.as_ref().map(|record| &record.state)
    }

    /// Among the properties that the claims speak of.
    fn differing_properties(&self) -> Vec<&str> {
        let (live, wanted) = (self.live, &self.surveyed.wanted);
        let is_claimed = |name: &str| match self.surveyed.resource.kind {
            ResourceKind::Line => matches!(name, "type" | "content"),
            ResourceKind::File => {
                name == "type" || self.claims.iter().any(|claimed| claimed.claim.wants.contains_key(name))
            }
            _ => true,
        };
        let names: BTreeSet<&str> = live.keys().chain(wanted.keys()).map(String::as_str).collect();
        names.into_iter().filter(|name| is_claimed(name) && live.get(*name) != wanted.get(*name)).collect()
    }

    /// A tree whose top is as wanted may differ further down. Nothing is pretended of checkouts and Python packages.
    fn is_deep(&self) -> bool {
        if matches!(self.surveyed.resource.kind, ResourceKind::Checkout | ResourceKind::Pip) {
            return true;
        }
        let is_folder = self.live.get("type").is_some_and(|kind| kind == "directory");
        self.parts.len() == 1
            && (matches!(self.claims, [only] if !only.is_whole()) || is_folder && !self.may_cancel_out())
            && self.surveyed.resource.kind != ResourceKind::Line
            && *self.live == self.surveyed.wanted
            && !is_absent(self.live)
    }

    /// Whether one task may take back what another changes.
    fn may_cancel_out(&self) -> bool {
        let differing = self.claims.iter().filter(|claimed| claimed.claim.differs);
        let mut wanted = HashMap::new();
        differing
            .flat_map(|claimed| &claimed.claim.wants)
            .any(|(name, value)| wanted.insert(name, value).is_some_and(|earlier| earlier != value))
    }

    fn host_moved(&self, asked: Asked, differing: &[&str], is_shared: bool) -> bool {
        if self.surveyed.resource.kind == ResourceKind::Line || self.is_deep() {
            return asked == Asked::Same || (self.surveyed.edited && !self.is_deep());
        }
        differing.iter().any(|name| match *name {
            "content" => self.surveyed.edited && !is_shared,
            name => self.recorded().is_some_and(|recorded| recorded.get(name) != self.live.get(name)),
        })
    }

    fn property(&self, name: &str) -> Property {
        let shown = |state: &State| state.get(name).filter(|_| !DIGEST_PROPERTIES.contains(&name)).cloned();
        let (live, wanted) = (shown(self.live), shown(&self.surveyed.wanted));
        Property { name: name.to_owned(), applied: self.recorded().and_then(shown), live, wanted }
    }

    fn versions(&self) -> Option<Versions> {
        let mut versions = self.machine.survey.get(&self.surveyed.resource.whole())?.versions.clone()?;
        if self.all_claims().any(|claimed| claimed.author.secret) {
            versions.withhold();
        }
        Some(versions)
    }
}

fn is_absent(state: &State) -> bool {
    state.len() == 1 && state.values().all(|value| value == "absent")
}

pub(super) fn blame(asked: Asked, host_moved: bool, is_gone: bool) -> Finding {
    use Kind::{Conflict, Edited, Pending};
    let (kind, reason, detail) = match (asked, host_moved) {
        (Asked::Never, _) => (Pending, "never-applied", "This was never applied."),
        (Asked::Moved, true) => (Conflict, "both-moved", "The repository and the host have both changed."),
        (Asked::Moved, false) => {
            (Pending, "repository-moved", "The repository changed after the last apply.")
        }
        (Asked::Same, true) if is_gone => (Edited, "deleted", "It was removed after the last apply."),
        (Asked::Same, true) => (Edited, "host-moved", "It was changed on the host after the last apply."),
        (Asked::Same, false) => {
            (Pending, "left-otherwise", "A run or a package left it otherwise than wanted.")
        }
    };
    Finding::new(kind, reason, detail)
}
