//! All that one machine's ledger has to say.

use std::collections::{HashMap, HashSet};

use aplomb_engine::ledger::{Book, Claimed, Holdings};
use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Answer, Call, Opened, Owed, Owner, Surveyed};
use indexmap::{IndexMap, IndexSet};

use super::Judge;
use super::recorded::rests_on_record;
use crate::{Finding, Kind, Verdict};

/// A machine with its claims and its survey.
pub struct Machine<'a> {
    /// The inventory's names for it. All local hosts are one machine.
    pub names: Vec<&'a str>,
    pub opened: &'a Opened,
    pub holdings: Holdings<'a>,
    /// In the order of the tasks.
    pub claims: IndexMap<&'a Resource, Vec<&'a Claimed>>,
    pub survey: HashMap<Resource, Surveyed>,
}

impl Machine<'_> {
    pub fn writes_whole(&self, resource: &Resource) -> bool {
        self.claims.get(resource).is_some_and(|claims| claims.iter().any(|claimed| claimed.is_whole()))
    }

    /// The owner's own host, unless its task was delegated here.
    pub fn name_for(&self, owner: &Owner) -> &str {
        self.names.iter().find(|name| **name == owner.host).unwrap_or(&self.names[0])
    }
}

impl<'a> Judge<'a> {
    pub(super) async fn machine(&self, index: usize, claims: &[&'a Claimed]) -> Vec<Finding> {
        let book = &self.account.books[index];
        let findings = self.examine(book, claims).await.unwrap_or_else(|why| {
            let detail = format!("The ledger cannot be read, so nothing here was judged: {why}");
            vec![Finding::new(Kind::Unknown, "ledger", detail)]
        });
        // Local hosts share a machine. Its findings go under the host whose task it is.
        let host_of =
            |finding: Finding| if finding.host.is_some() { finding } else { finding.on(&book.machine) };
        findings.into_iter().map(|finding| Finding { book: Some(index), ..host_of(finding) }).collect()
    }

    async fn examine(&self, book: &'a Book, claims: &[&'a Claimed]) -> Result<Vec<Finding>, String> {
        let opened = book.opened.as_ref().map_err(String::clone)?;
        let names: IndexSet<&str> = [book.machine.as_str()]
            .into_iter()
            .chain(claims.iter().map(|claimed| claimed.machine.as_str()))
            .collect();
        let mut machine = Machine {
            names: names.into_iter().collect(),
            opened,
            holdings: Holdings::new(claims, opened.key),
            claims: IndexMap::new(),
            survey: HashMap::new(),
        };
        claims
            .iter()
            .for_each(|claimed| machine.claims.entry(&claimed.claim.resource).or_default().push(claimed));
        if claims.iter().any(|claimed| claimed.claim.differs || rests_on_record(claimed))
            || !machine.holdings.match_ledger(self.account, opened, self.options)
        {
            machine.survey = self.survey(book, claims).await?;
        }
        let mut findings = self.differences(&machine);
        findings.extend(self.recorded(&machine));
        let disputes = self.two_owners(&machine);
        // No plain `apply` settles these.
        let disputed: HashSet<_> = disputes.iter().map(|finding| &finding.resource).collect();
        findings.retain(|finding| finding.kind != Kind::Pending || !disputed.contains(&finding.resource));
        findings.extend(disputes);
        findings.extend(self.leftovers(&machine));
        findings.extend(self.owed_handlers(opened));
        if self.is_watched(book) {
            findings.extend(self.unmanaged(&machine));
        }
        set_held_aside(opened, &mut findings);
        findings.extend(opened.busy_with.iter().map(|run| {
            let detail = format!("`aplomb {}` by {} was changing the host meanwhile.", run.command, run.by);
            Finding::new(Kind::Unknown, "busy", detail)
        }));
        if let Some(surveys) = self.surveys {
            surveys.borrow_mut().insert(book.first_alike, machine.survey);
        }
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
        let finding = |owed: &Owed| {
            let detail = format!("The handler `{}` was notified and never ran.", owed.topic);
            let finding = Finding::new(Kind::OwedHandler, "notified", detail).on(&owed.owner.host);
            Finding { task: Some(owed.topic.clone()), source: Some(owed.source.clone()), ..finding }
        };
        own.map(finding).collect()
    }
}

/// Every hold is listed, so that none is forgotten.
fn set_held_aside(opened: &Opened, findings: &mut Vec<Finding>) {
    for hold in &opened.holds {
        let held = Finding::held(hold);
        let is_held = |finding: &&mut Finding| {
            finding.kind.counts_as() == Verdict::Drift && finding.concerns(&hold.resource)
        };
        let mut listed = false;
        for finding in findings.iter_mut().filter(is_held) {
            (finding.kind, finding.reason, finding.prunable, listed) = (Kind::Held, "differs", false, true);
            (finding.detail, finding.hold) = (held.detail.clone(), held.hold.clone());
        }
        findings.extend((!listed).then_some(held));
    }
}
