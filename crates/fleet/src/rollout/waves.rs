//! Which host goes when.

use std::collections::{HashMap, HashSet};

use aplomb_api::waves::{Layout, Size};
use aplomb_project::Inventory;
use aplomb_project::project_file::{RolloutRules, WaveSize};
use aplomb_template::{Error, Result, Text};

use crate::plan::Plan;

/// `hosts` are the affected ones that are still to be changed, in the inventory's order.
pub fn arrange(
    hosts: &[&str],
    plan: &Plan,
    rules: &RolloutRules,
    inventory: &Inventory,
) -> Result<Vec<Vec<String>>> {
    Ok(layout(rules, inventory)?.cut(&by_novelty(hosts, plan), usize::MAX).unwrap_or_default())
}

/// The rules, with each pattern as its hosts.
pub fn layout(rules: &RolloutRules, inventory: &Inventory) -> Result<Layout> {
    layout_with(rules, |key, pattern| {
        let selection = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?;
        if let Some(term) = selection.unmatched.first() {
            let error = Error::invalid(format!("`{term}` in `rollout.{key}` names no host and no group"));
            return Err(error.at(pattern.origin()).suggesting(term, inventory.names()));
        }
        Ok(selection.hosts.iter().map(|host| inventory.name(*host).to_string()).collect())
    })
}

/// `members` gives the names that a pattern under a key of `rules` stands for.
pub fn cut_into_waves(
    names: Vec<&str>,
    rules: &RolloutRules,
    members: impl Fn(&str, &Text) -> Result<HashSet<String>>,
) -> Result<Vec<Vec<String>>> {
    Ok(layout_with(rules, members)?.cut(&names, usize::MAX).unwrap_or_default())
}

fn layout_with(
    rules: &RolloutRules,
    members: impl Fn(&str, &Text) -> Result<HashSet<String>>,
) -> Result<Layout> {
    let group = |key, pattern| members(key, pattern).map(FromIterator::from_iter);
    let waves = rules.waves.iter().map(|size| match size {
        WaveSize::Count(count) => Ok(Size::Count(*count)),
        WaveSize::Percent(part) => Ok(Size::Percent(*part)),
        WaveSize::Hosts(pattern) => group("waves", pattern).map(Size::Among),
    });
    let apart = rules.apart.iter().map(|pattern| group("apart", pattern));
    Ok(Layout { waves: waves.collect::<Result<_>>()?, apart: apart.collect::<Result<_>>()? })
}

/// First the hosts that bring the most changes which no host before them has, so that each change meets few
/// hosts at first. Last those on which no change is certain.
fn by_novelty<'a>(hosts: &[&'a str], plan: &Plan) -> Vec<&'a str> {
    let mut changes = HashMap::<&str, HashSet<&str>>::new();
    for change in &plan.changes {
        changes.entry(&change.host).or_default().insert(change.source.as_deref().unwrap_or(&change.resource));
    }
    let (mut rest, mut first, mut tried) = (hosts.to_vec(), Vec::new(), HashSet::new());
    loop {
        let novelty = |host: &str| changes.get(host).map_or(0, |own| own.difference(&tried).count());
        let best =
            (0..rest.len()).rev().max_by_key(|at| novelty(rest[*at])).filter(|at| novelty(rest[*at]) > 0);
        let Some(best) = best else { break };
        tried.extend(&changes[rest[best]]);
        first.push(rest.remove(best));
    }
    rest.sort_by_key(|host| !changes.contains_key(host));
    [first, rest].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Change;

    #[test]
    fn the_canary_has_the_most_changes_and_a_change_not_yet_tried_comes_next() {
        let changes = [("b", "x"), ("c", "x"), ("c", "y"), ("d", "x"), ("d", "y"), ("e", "z")];
        let plan =
            Plan { changes: changes.map(|(host, what)| Change::on(host, what)).into(), ..Plan::default() };
        assert_eq!(by_novelty(&["a", "b", "c", "d", "e"], &plan).concat(), "cebda");
    }
}
