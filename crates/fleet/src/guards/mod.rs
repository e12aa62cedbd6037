//! The one runner of guards. A kind hands in observations of its targets, and only [`Reading`] concludes from them.

mod identical;
mod reading;

use std::collections::{HashMap, HashSet};

use aplomb_engine::{GuardVars, Run};
use aplomb_project::{Guard, HostId};
use aplomb_protocol::guard::{Check, Observation, Probe, Seen};
use aplomb_template::{ErrorKind, Result, Text};

use reading::Evidence;
pub use reading::{Reading, Status};

/// A guard on one of its hosts, or on none.
struct Post<'g> {
    guard: &'g Guard,
    host: Option<HostId>,
    /// Absent until a machine has been asked.
    evidence: Option<Evidence>,
}

/// Looks now. A guard's hosts are those of its pattern that are within `--limit` and `only`, and a guard whose hosts
/// are all left out gives no reading. In the order of `guards`, then of their hosts.
pub async fn check(run: &Run, guards: &[&Guard], only: Option<&[HostId]>) -> Result<Vec<Reading>> {
    Ok(look(run, guards, only).await?.into_iter().map(|post| conclude(run, post)).collect())
}

/// The same, each reading with the observations that it rests on. They are not masked.
pub async fn check_in_detail(run: &Run, guards: &[&Guard]) -> Result<Vec<(Reading, Vec<Observation>)>> {
    let in_detail = |post: Post| {
        let observations = match &post.evidence {
            Some(Evidence::Observed(observations)) => observations.clone(),
            _ => Vec::new(),
        };
        (conclude(run, post), observations)
    };
    Ok(look(run, guards, None).await?.into_iter().map(in_detail).collect())
}

async fn look<'g>(run: &Run, guards: &[&'g Guard], only: Option<&[HostId]>) -> Result<Vec<Post<'g>>> {
    let mut posts = posts(run, guards, only)?;
    let (mut asking, mut probes) = (Vec::new(), Vec::new());
    for (post, probe) in rendered_with_facts(run, &mut posts).await {
        match probe {
            Ok(probe) => {
                probes.push((post.host.filter(|_| !post.guard.from_controller), probe));
                asking.push(post);
            }
            Err(error) => post.evidence = Some(Evidence::Unrendered(error.message().to_owned())),
        }
    }
    for (post, answer) in asking.into_iter().zip(run.probe(probes).await) {
        post.evidence = Some(answer.map_or_else(Evidence::Unreachable, Evidence::Observed));
    }
    for posts in posts.chunk_by_mut(|a, b| a.guard.name == b.guard.name) {
        if posts[0].guard.check.compares_hosts() {
            let observed = posts.iter_mut().filter_map(|post| match (post.host, &mut post.evidence) {
                (Some(host), Some(Evidence::Observed(observations))) => {
                    Some((run.inventory().name(host).clone(), observations))
                }
                _ => None,
            });
            identical::compare(&mut observed.collect::<Vec<_>>());
        }
    }
    Ok(posts)
}

/// Before a run that changes nothing: lets the next [`check`] use what hosts answer in the run's first message.
pub fn send_ahead(run: &Run, guards: &[&Guard]) -> Result<()> {
    let on_hosts: Vec<&Guard> = guards.iter().copied().filter(|guard| !guard.from_controller).collect();
    let mut offers = HashMap::<HostId, Vec<Probe>>::new();
    for (post, probe) in rendered(run, &mut posts(run, &on_hosts, None)?, true) {
        post.host.into_iter().for_each(|host| offers.entry(host).or_default().extend(probe.clone()));
    }
    offers.into_iter().for_each(|(host, probes)| run.offer_probes(host, probes));
    Ok(())
}

fn posts<'g>(run: &Run, guards: &[&'g Guard], only: Option<&[HostId]>) -> Result<Vec<Post<'g>>> {
    let (inventory, options) = (run.inventory(), run.options());
    let limit =
        options.limit.as_ref().map(|limit| inventory.limit(limit, &options.environment)).transpose()?;
    let bounds: Vec<HashSet<&HostId>> =
        limit.as_deref().into_iter().chain(only).map(HashSet::from_iter).collect();
    let mut posts = Vec::new();
    for &guard in guards {
        let Some(pattern) = &guard.hosts else {
            posts.push(Post { guard, host: None, evidence: None });
            continue;
        };
        let selection = inventory.select(pattern).map_err(|error| error.at(pattern.origin()))?;
        let needed = if guard.check.compares_hosts() { 2 } else { 1 };
        let lost = lost_hosts(pattern, &selection.unmatched, selection.hosts.len(), needed);
        posts.extend(lost.map(|evidence| Post { guard, host: None, evidence: Some(evidence) }));
        let mut hosts = selection.hosts;
        hosts.retain(|host| bounds.iter().all(|bound| bound.contains(host)));
        if hosts.len() >= needed {
            posts.extend(hosts.into_iter().map(|host| Post { guard, host: Some(host), evidence: None }));
        }
    }
    Ok(posts)
}

/// What is gone of a pattern's hosts in the whole inventory. A name that it only excludes is no target.
fn lost_hosts(pattern: &Text, unmatched: &[String], found: usize, needed: usize) -> Option<Evidence> {
    let is_excluded = |term: &str| {
        let ends =
            |rest: &str| rest.chars().next().is_none_or(|next| ",:".contains(next) || next.is_whitespace());
        pattern.split('!').skip(1).any(|rest| rest.strip_prefix(term).is_some_and(ends))
    };
    let (name, how) = match unmatched.iter().find(|term| !is_excluded(term)) {
        Some(term) => (term.as_str(), "names no host and no group"),
        None if found == 0 => (pattern.as_str(), "has no hosts"),
        None if found < needed => (pattern.as_str(), "has only one host, and `identical` needs two"),
        None => return None,
    };
    Some(Evidence::Observed(vec![Seen::Gone(how.into()).at(format!("`{name}`"))]))
}

/// The posts that have no evidence yet, each with its probe.
fn rendered<'p, 'g: 'p>(
    run: &Run,
    posts: impl IntoIterator<Item = &'p mut Post<'g>>,
    ahead: bool,
) -> Vec<(&'p mut Post<'g>, Result<Probe>)> {
    let mut variables = HashMap::<Option<HostId>, Result<GuardVars>>::new();
    let render = |post: &'p mut Post<'g>| {
        let Guard { check, timeout, from_controller, folder, .. } = post.guard;
        let variables = variables.entry(post.host).or_insert_with(|| run.guard_vars(post.host, ahead));
        let check = variables.as_ref().map_err(Clone::clone).and_then(|variables| variables.render(check));
        let check = check.and_then(|check| with_credentials(run, post.guard, check));
        let folder = from_controller.then(|| folder.to_string_lossy().into_owned());
        (post, check.map(|check| Probe { check, timeout: *timeout, folder }))
    };
    posts.into_iter().filter(|post| post.evidence.is_none()).map(render).collect()
}

fn with_credentials(run: &Run, guard: &Guard, mut check: Check) -> Result<Check> {
    if let (Check::Restic(restic), Some(file)) = (&mut check, &guard.credentials) {
        let variables = run.loader().secret_environment(file)?;
        restic.environment = variables.into_iter().map(|(name, value)| (name, value.to_string())).collect();
    }
    Ok(check)
}

/// Facts are gathered only for a host whose values lack a variable.
async fn rendered_with_facts<'p, 'g>(
    run: &Run,
    posts: &'p mut [Post<'g>],
) -> Vec<(&'p mut Post<'g>, Result<Probe>)> {
    let lacks =
        |probe: &Result<Probe>| probe.as_ref().is_err_and(|error| error.kind() == ErrorKind::Undefined);
    let (lacking, mut all): (Vec<_>, Vec<_>) =
        rendered(run, posts, false).into_iter().partition(|(_, probe)| lacks(probe));
    run.gather_guard_facts(lacking.iter().filter_map(|(post, _)| post.host).collect()).await;
    all.extend(rendered(run, lacking.into_iter().map(|(post, _)| post), false));
    all
}

fn conclude(run: &Run, Post { guard, host, evidence }: Post) -> Reading {
    let mut reading = Reading::new(&guard.name, evidence.unwrap_or(Evidence::Observed(Vec::new())));
    reading.host = host.map(|host| run.inventory().name(host).to_string());
    reading.source = guard.name.origin().map(|at| {
        format!("{}:{}", at.file.strip_prefix(&guard.folder).unwrap_or(&at.file).display(), at.line)
    });
    reading.masked(run.loader().masker())
}
