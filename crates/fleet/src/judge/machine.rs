//! All that one machine's ledger has to say.

use std::collections::{HashMap, HashSet};

use aplomb_engine::ledger::{Book, Claimed, Holdings};
use aplomb_protocol::ledger::{Answer, Call, Opened, Surveyed};
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_pytext::wildcard;
use indexmap::IndexMap;

use super::Judge;
use crate::{Finding, Kind, Verdict};

/// A machine with its claims and its survey.
pub struct Machine<'a> {
    pub opened: &'a Opened,
    pub holdings: Holdings<'a>,
    /// In the order of the tasks.
    pub claims: IndexMap<&'a Resource, Vec<&'a Claimed>>,
    pub survey: HashMap<Resource, Surveyed>,
}

pub fn about(resource: &Resource, finding: Finding) -> Finding {
    Finding { resource: Some(resource.clone()), ..finding }
}

impl<'a> Judge<'a> {
    pub(super) async fn machine(&self, index: usize, claims: &[&'a Claimed]) -> Vec<Finding> {
        let book = &self.account.books[index];
        let findings = self.examine(book, claims).await.unwrap_or_else(|why| {
            vec![Finding::new(
                Kind::Unknown,
                "ledger",
                format!("The ledger cannot be read, so nothing here was judged: {why}"),
            )]
        });
        // Local hosts share a machine. Its findings go under the host whose task it is.
        let host_of =
            |finding: Finding| if finding.host.is_some() { finding } else { finding.on(&book.machine) };
        findings.into_iter().map(|finding| Finding { book: Some(index), ..host_of(finding) }).collect()
    }

    async fn examine(&self, book: &'a Book, claims: &[&'a Claimed]) -> Result<Vec<Finding>, String> {
        let opened = book.opened.as_ref().map_err(String::clone)?;
        let mut machine = Machine {
            opened,
            holdings: Holdings::new(claims, opened.key),
            claims: IndexMap::new(),
            survey: HashMap::new(),
        };
        claims
            .iter()
            .for_each(|claimed| machine.claims.entry(&claimed.claim.resource).or_default().push(claimed));
        if claims.iter().any(|claimed| claimed.claim.differs)
            || !machine.holdings.match_ledger(self.account, opened, self.options)
        {
            machine.survey = self.survey(book, claims).await?;
        }
        let mut findings = self.differences(&machine);
        findings.extend(self.two_owners(&machine));
        findings.extend(self.leftovers(&machine));
        findings.extend(self.owed_handlers(opened));
        if self.is_watched(book) {
            findings.extend(self.unmanaged(&machine));
        }
        set_held_aside(opened, &mut findings);
        findings.extend(opened.busy_with.iter().map(|run| {
            Finding::new(
                Kind::Unknown,
                "busy",
                format!("`aplomb {}` by {} was changing the host meanwhile.", run.command, run.by),
            )
        }));
        Ok(findings)
    }

    /// What was pretended lives in the session that was asked, so each resource is taken from its own.
    async fn survey(&self, first: &Book, claims: &[&Claimed]) -> Result<HashMap<Resource, Surveyed>, String> {
        let mut differing = IndexMap::<usize, HashSet<Resource>>::from([(first.first_alike, HashSet::new())]);
        for claimed in claims.iter().filter(|claimed| claimed.claim.differs) {
            differing
                .entry(claimed.book)
                .or_default()
                .extend([claimed.claim.resource.clone(), claimed.claim.resource.whole()]);
        }
        let mut survey = HashMap::new();
        for (book, resources) in differing {
            let call = Call::Survey { also: resources.iter().cloned().collect() };
            let Answer::Surveyed(all) = self.run.call_ledger(&self.account.books[book], vec![call]).await?
            else {
                return Err("it gave no survey".to_owned());
            };
            let own = all
                .into_iter()
                .filter(|surveyed| book == first.first_alike || resources.contains(&surveyed.resource));
            survey.extend(own.map(|surveyed| (surveyed.resource.clone(), surveyed)));
        }
        Ok(survey)
    }

    fn owed_handlers(&self, opened: &Opened) -> Vec<Finding> {
        let own = opened.owed.iter().filter(|owed| self.account.coverage_of(&owed.owner).is_some());
        own.map(|owed| Finding {
            task: Some(owed.topic.clone()),
            source: Some(owed.source.clone()),
            ..Finding::new(
                Kind::OwedHandler,
                "notified",
                format!("The handler `{}` was notified and never ran.", owed.topic),
            )
            .on(&owed.owner.host)
        })
        .collect()
    }

    /// The controller is no part of the fleet just because tasks run on it.
    fn is_watched(&self, book: &Book) -> bool {
        let inventory = self.run.inventory();
        let is_played = self.account.coverage().any(|coverage| coverage.owner.host == *book.machine);
        self.account.books.len() == 1
            || (is_played && inventory.find(&book.machine).is_some_and(|host| !inventory.is_implicit(host)))
    }

    fn unmanaged(&self, machine: &Machine) -> Vec<Finding> {
        let claimed: HashSet<Resource> = machine.claims.keys().map(|resource| resource.whole()).collect();
        let is_ignored = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or(path);
            self.rules
                .ignore
                .iter()
                .any(|pattern| wildcard::matches(pattern, if pattern.contains('/') { path } else { name }))
        };
        let mut findings = Vec::new();
        for watched in &machine.opened.watched {
            let file = |name: &String| Resource { kind: ResourceKind::File, name: name.clone() };
            match &watched.unowned {
                // It is reported as pending already.
                Err(_)
                    if machine
                        .claims
                        .get(&file(&watched.folder))
                        .is_some_and(|claims| claims[0].claim.differs) => {}
                Err(why) => {
                    let finding = Finding::new(
                        Kind::Unknown,
                        "watch-gone",
                        format!("This watched folder cannot be read: {why}"),
                    );
                    findings.push(about(&file(&watched.folder), finding));
                }
                Ok(paths) => {
                    let unowned = paths
                        .iter()
                        .filter(|path| !is_ignored(path))
                        .map(file)
                        .filter(|file| !claimed.contains(file));
                    let unowned = unowned.filter(|file| !enables_claimed_unit(file, &claimed));
                    let finding = Finding::new(
                        Kind::Unmanaged,
                        "unowned",
                        "Neither the repository nor a package owns it.",
                    );
                    findings.extend(unowned.map(|file| about(&file, finding.clone())));
                }
            }
        }
        findings
    }
}

/// A link such as `timers.target.wants/backup.timer`, on a host with no record of that unit yet.
fn enables_claimed_unit(file: &Resource, claimed: &HashSet<Resource>) -> bool {
    let Some((folder, name)) = file.name.rsplit_once('/') else { return false };
    (folder.ends_with(".wants") || folder.ends_with(".requires"))
        && claimed.contains(&Resource { kind: ResourceKind::Unit, name: name.to_owned() })
}

/// Every hold is listed, so that none is forgotten.
fn set_held_aside(opened: &Opened, findings: &mut Vec<Finding>) {
    for hold in &opened.holds {
        let detail = format!(
            "{} holds it until {}: {}",
            hold.by,
            aplomb_engine::ledger::show_time(hold.until),
            hold.reason
        );
        let is_held = |finding: &&mut Finding| {
            finding.kind.counts_as() == Verdict::Drift
                && finding
                    .resource
                    .iter()
                    .any(|resource| *resource == hold.resource || resource.whole() == hold.resource)
        };
        let mut listed = false;
        for finding in findings.iter_mut().filter(is_held) {
            (finding.kind, finding.reason, finding.prunable, listed) = (Kind::Held, "differs", false, true);
            finding.detail.clone_from(&detail);
        }
        findings.extend((!listed).then(|| about(&hold.resource, Finding::new(Kind::Held, "agrees", detail))));
    }
}
