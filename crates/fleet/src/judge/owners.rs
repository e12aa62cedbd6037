//! Two owners that want different things of one resource.

use aplomb_protocol::State;
use aplomb_protocol::ledger::Author;
use indexmap::IndexMap;

use super::Judge;
use super::machine::{Machine, about};
use crate::{Finding, Kind};

/// What one owner wants in the end, and its last task.
type Wish<'a> = (State, &'a Author);

fn contradiction<'s>(one: &'s State, other: &State) -> Option<&'s str> {
    let differs =
        |(name, value): &(&String, &String)| other.get(*name).is_some_and(|wanted| wanted != *value);
    // A symbolic mode may mean the same as a number.
    let is_comparable = |name: &&String| {
        *name != "mode"
            || [one, other].iter().all(|state| state[*name].bytes().all(|byte| byte.is_ascii_digit()))
    };
    one.iter().filter(differs).map(|(name, _)| name).find(is_comparable).map(String::as_str)
}

fn add<'a>(wish: &mut Option<Wish<'a>>, wants: &State, author: &'a Author) {
    let (all, last) = wish.get_or_insert_with(|| (State::new(), author));
    all.extend(wants.clone());
    *last = author;
}

impl Judge<'_> {
    pub(super) fn two_owners(&self, machine: &Machine) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (resource, claims) in &machine.claims {
            let tenures = machine
                .survey
                .get(*resource)
                .and_then(|surveyed| surveyed.record.as_ref())
                .map_or(&[][..], |record| &record.tenures);
            if claims.len() < 2 && tenures.is_empty() {
                continue;
            }
            let mut wishes = IndexMap::<String, Option<Wish>>::new();
            for claimed in claims {
                let Some(role) = &claimed.author.role else { continue };
                add(
                    wishes.entry(format!("the role `{role}`")).or_default(),
                    &claimed.stake(&machine.opened.key).wants,
                    &claimed.author,
                );
            }
            let roles = wishes.len();
            let foreign = tenures.iter().filter(|tenure| tenure.owner.project != self.options.run.project);
            for (project, tenure) in
                foreign.filter_map(|tenure| Some((tenure.owner.project.as_ref()?, tenure)))
            {
                let wish = wishes.entry(format!("the project `{project}`")).or_default();
                tenure.stakes.iter().for_each(|stake| add(wish, &stake.wants, &stake.author));
            }
            let mut ours = None;
            claims.iter().for_each(|claimed| {
                add(&mut ours, &claimed.stake(&machine.opened.key).wants, &claimed.author)
            });
            let this_project = "this project".to_owned();
            let all: Vec<(&String, &Wish)> =
                wishes.iter().filter_map(|(name, wish)| Some((name, wish.as_ref()?))).collect();
            let (of_roles, of_projects) = all.split_at(roles);
            let role_pairs = of_roles
                .iter()
                .enumerate()
                .flat_map(|(at, first)| of_roles[at + 1..].iter().map(move |second| (*first, *second)));
            let project_pairs =
                of_projects.iter().filter_map(|other| Some((*other, (&this_project, ours.as_ref()?))));
            let clash = role_pairs.chain(project_pairs).find_map(|((first, one), (second, other))| {
                let property = contradiction(&one.0, &other.0)?;
                let detail = format!(
                    "Two owners want a different {property}: {first} at {}, and {second} at {}.",
                    one.1.source, other.1.source
                );
                let reason = if *second == this_project { "projects" } else { "roles" };
                Some(Finding::new(Kind::TwoOwners, reason, detail).by(other.1).on(&claims[0].machine))
            });
            findings.extend(clash.map(|finding| about(resource, finding)));
        }
        findings
    }
}
