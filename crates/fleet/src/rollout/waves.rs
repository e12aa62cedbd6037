//! Which host goes when.

use std::collections::{HashMap, HashSet};

use aplomb_project::Inventory;
use aplomb_project::project_file::{RolloutRules, WaveSize};
use aplomb_template::{Error, Result, Text};

use crate::plan::Plan;

/// One entry of `rollout.waves`, worked out for a number of hosts.
enum Cut {
    Count(usize),
    Among(HashSet<String>),
}

/// `hosts` are the affected ones that are still to be changed, in the inventory's order.
pub fn arrange(
    hosts: &[&str],
    plan: &Plan,
    rules: &RolloutRules,
    inventory: &Inventory,
) -> Result<Vec<Vec<String>>> {
    let members = |key: &str, pattern: &Text| {
        let selection = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?;
        if let Some(term) = selection.unmatched.first() {
            let error = Error::invalid(format!("`{term}` in `rollout.{key}` names no host and no group"));
            return Err(error.at(pattern.origin()).suggesting(term, inventory.names()));
        }
        Ok(selection.hosts.iter().map(|host| inventory.name(*host).to_string()).collect::<HashSet<_>>())
    };
    cut_into_waves(by_novelty(hosts, plan), rules, members)
}

/// `members` gives the names that a pattern under a key of `rules` stands for.
pub fn cut_into_waves(
    names: Vec<&str>,
    rules: &RolloutRules,
    members: impl Fn(&str, &Text) -> Result<HashSet<String>>,
) -> Result<Vec<Vec<String>>> {
    let cuts = rules.waves.iter().map(|size| match size {
        WaveSize::Count(count) => Ok(Cut::Count(*count)),
        WaveSize::Percent(part) => Ok(Cut::Count(((part * names.len() as f64 / 100.0) as usize).max(1))),
        WaveSize::Hosts(pattern) => members("waves", pattern).map(Cut::Among),
    });
    let cuts = cuts.collect::<Result<Vec<_>>>()?;
    let apart = rules.apart.iter().map(|pattern| members("apart", pattern)).collect::<Result<Vec<_>>>()?;
    Ok(cut(names, &cuts, &apart))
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

fn cut(mut rest: Vec<&str>, cuts: &[Cut], apart: &[HashSet<String>]) -> Vec<Vec<String>> {
    let (mut waves, everyone) = (Vec::new(), Cut::Count(usize::MAX));
    let last = cuts.last().filter(|last| matches!(last, Cut::Count(_))).unwrap_or(&everyone);
    // A group has its own turn, though a count comes before it.
    let is_awaited = |host: &str, later: &[Cut]| {
        later.iter().any(|cut| matches!(cut, Cut::Among(own) if own.contains(host)))
    };
    for (position, cut) in cuts.iter().enumerate() {
        match cut {
            Cut::Among(group) => {
                while let Some(wave) = take(&mut rest, usize::MAX, apart, |host| group.contains(host)) {
                    waves.push(wave);
                }
            }
            Cut::Count(count) => {
                let free = take(&mut rest, *count, apart, |host| !is_awaited(host, &cuts[position..]));
                // With nobody else left, the count is a canary of the group that comes next.
                let next = cuts[position..]
                    .iter()
                    .position(|cut| rest.iter().any(|host| is_awaited(host, std::slice::from_ref(cut))));
                let within = &cuts[position..][..next.map_or(0, |next| next + 1)];
                waves
                    .extend(free.or_else(|| take(&mut rest, *count, apart, |host| is_awaited(host, within))));
            }
        }
    }
    let count = if let Cut::Count(count) = last { *count } else { usize::MAX };
    waves.extend(std::iter::from_fn(|| take(&mut rest, count, apart, |_| true)));
    waves
}

/// Moves the next wave out of `rest`.
fn take(
    rest: &mut Vec<&str>,
    count: usize,
    apart: &[HashSet<String>],
    fits: impl Fn(&str) -> bool,
) -> Option<Vec<String>> {
    let (mut wave, mut present) = (Vec::new(), HashSet::new());
    rest.retain(|host| {
        let groups = || (0..apart.len()).filter(|group| apart[*group].contains(*host));
        let joins = wave.len() < count && fits(host) && groups().all(|group| !present.contains(&group));
        if joins {
            present.extend(groups());
            wave.push((*host).to_owned());
        }
        !joins
    });
    Some(wave).filter(|wave| !wave.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Change;

    fn group(hosts: &str) -> HashSet<String> {
        hosts.chars().map(String::from).collect()
    }

    #[test]
    fn every_host_has_one_wave_and_twins_never_share_it() {
        let (count, among) = (Cut::Count, |hosts| Cut::Among(group(hosts)));
        for (cuts, apart, expected) in [
            (vec![count(1), count(2), count(9)], vec![], "a bc defg"),
            (vec![count(1), count(2)], vec![], "a bc de fg"),
            (vec![count(9)], vec!["abc", "fg"], "adef bg c"),
            (vec![among("fg"), count(3)], vec![], "fg abc de"),
            (vec![among("fg"), among("xy")], vec!["fg"], "f g abcde"),
            (vec![count(1), count(9), among("ab")], vec![], "c defg ab"),
            (vec![count(1), among("efg"), among("abcd")], vec![], "e fg abcd"),
        ] {
            let apart: Vec<_> = apart.into_iter().map(group).collect();
            let waves = cut(vec!["a", "b", "c", "d", "e", "f", "g"], &cuts, &apart);
            assert_eq!(waves.iter().map(|wave| wave.concat()).collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn the_canary_has_the_most_changes_and_a_change_not_yet_tried_comes_next() {
        let changes = [("b", "x"), ("c", "x"), ("c", "y"), ("d", "x"), ("d", "y"), ("e", "z")];
        let plan =
            Plan { changes: changes.map(|(host, what)| Change::on(host, what)).into(), ..Plan::default() };
        assert_eq!(by_novelty(&["a", "b", "c", "d", "e"], &plan).concat(), "cebda");
    }
}
