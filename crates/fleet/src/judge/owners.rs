//! Two owners that want different things of one resource.

use aplomb_engine::ledger::Claimed;
use aplomb_protocol::ledger::Author;
use aplomb_protocol::{Resource, State};
use indexmap::IndexMap;

use super::Judge;
use super::machine::Machine;
use crate::{Finding, Kind};

/// What one owner wants in the end.
struct Wish<'a> {
    owner: String,
    wants: State,
    last_task: &'a Author,
}

/// Gathers each owner's wants, which come in the order of its tasks.
fn wishes<'a>(parts: impl Iterator<Item = (String, State, &'a Author)>) -> Vec<Wish<'a>> {
    let mut wishes = IndexMap::<String, Wish>::new();
    for (owner, wants, last_task) in parts {
        let wish = wishes.entry(owner.clone()).or_insert(Wish { owner, wants: State::new(), last_task });
        wish.wants.extend(wants);
        wish.last_task = last_task;
    }
    wishes.into_values().collect()
}

fn clash(reason: &'static str, one: &Wish, other: &Wish) -> Option<Finding> {
    // A symbolic mode may mean the same as a number.
    let is_number = |mode: &String| mode.bytes().all(|byte| byte.is_ascii_digit());
    let (property, _) = one.wants.iter().find(|(name, value)| {
        let differing = other.wants.get(*name).filter(|wanted| wanted != value);
        differing.is_some_and(|wanted| *name != "mode" || is_number(value) && is_number(wanted))
    })?;
    let [first, second] = [one, other].map(|wish| format!("{} at {}", wish.owner, wish.last_task.source));
    let detail = format!("Two owners want a different {property}: {first}, and {second}.");
    Some(Finding::new(Kind::TwoOwners, reason, detail).by(other.last_task))
}

impl Judge<'_> {
    pub(super) fn two_owners(&self, machine: &Machine) -> Vec<Finding> {
        let findings = machine.claims.iter().filter_map(|(resource, claims)| {
            let finding =
                between_roles(machine, claims).or_else(|| self.between_projects(machine, resource))?;
            Some(finding.about(resource).on_behalf(&claims[0].machine, &claims[0].owner.host))
        });
        findings.collect()
    }

    fn between_projects(&self, machine: &Machine, resource: &Resource) -> Option<Finding> {
        let tenures = machine.survey.get(resource)?.record.as_ref()?.tenures.iter();
        let foreign = tenures.filter(|tenure| tenure.owner.project != self.options.run.project);
        let named = foreign.filter_map(|tenure| Some((tenure.owner.project.as_ref()?, &tenure.stakes)));
        let others = wishes(named.flat_map(|(project, stakes)| {
            stakes
                .iter()
                .map(move |stake| (format!("the project `{project}`"), stake.wants.clone(), &stake.author))
        }));
        let claims = machine.claims[resource].iter().filter(|_| !others.is_empty());
        let ours = wishes(claims.map(|claimed| part(machine, "this project".to_owned(), claimed))).pop()?;
        others.iter().find_map(|other| clash("projects", other, &ours))
    }
}

fn part<'a>(machine: &Machine, owner: String, claimed: &'a Claimed) -> (String, State, &'a Author) {
    (owner, claimed.stake(&machine.opened.key).wants, &claimed.author)
}

fn between_roles(machine: &Machine, claims: &[&Claimed]) -> Option<Finding> {
    if claims.len() < 2 {
        return None;
    }
    let roles = wishes(claims.iter().filter_map(|claimed| {
        Some(part(machine, format!("the role `{}`", claimed.author.role.as_ref()?), claimed))
    }));
    let mut pairs = (0..roles.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
    pairs.find_map(|(first, second)| clash("roles", &roles[first], &roles[second]))
}
