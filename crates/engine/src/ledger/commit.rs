//! The end of a run: each ledger learns what was asked of it.

use std::collections::{BTreeMap, HashMap};

use aplomb_protocol::ledger::{Answer, Call, Entry, Fingerprint, Key, Opened, Owner, Record, Stake};
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_template::Error;
use futures_util::future::join_all;
use indexmap::IndexMap;

use super::{Account, Book, Claimed, Coverage, Fate, LedgerOptions, Ledgers};
use crate::run::{Run, Standing};

/// One run's claims on one ledger, by owner and resource.
pub struct Holdings<'a> {
    pub claims: IndexMap<(&'a Owner, &'a Resource), Vec<&'a Claimed>>,
    key: Key,
}

impl<'a> Holdings<'a> {
    pub fn new(claims: &[&'a Claimed], key: Key) -> Holdings<'a> {
        let mut grouped = IndexMap::<_, Vec<_>>::new();
        for claimed in claims {
            grouped.entry((&*claimed.owner, &claimed.claim.resource)).or_default().push(*claimed);
        }
        Holdings { claims: grouped, key }
    }

    /// What is recorded of these claims: nothing, for what the run makes and deletes again.
    pub fn stakes(&self, claims: &[&Claimed]) -> Vec<Stake> {
        let stakes: Vec<Stake> = claims.iter().map(|claimed| claimed.stake(&self.key)).collect();
        let is_scratch = stakes.last().is_some_and(wants_absence) && !stakes.iter().all(wants_absence);
        if is_scratch && claims[0].claim.resource.kind == ResourceKind::File { Vec::new() } else { stakes }
    }

    /// Whether the ledger's records for the run's owners are exactly these claims, and no others are at stake.
    pub fn match_ledger(&self, account: &Account, opened: &Opened, options: &LedgerOptions) -> bool {
        let mut own = BTreeMap::<&Owner, Fingerprint>::new();
        for ((owner, resource), claims) in &self.claims {
            let stakes = self.stakes(claims);
            if !stakes.is_empty() {
                own.entry(owner).or_default().add(resource, &stakes);
            }
        }
        let concerns =
            |owner: &Owner| account.coverage_of(owner).is_some() || options.has_lost_playbook(owner);
        let recorded = opened.fingerprints.iter().filter(|(owner, _)| concerns(owner));
        own == recorded.map(|(owner, fingerprint)| (owner, *fingerprint)).collect()
    }
}

/// A stake in a resource's absence leaves nothing behind when its task goes.
pub fn wants_absence(stake: &Stake) -> bool {
    ["type", "state"].iter().any(|property| stake.wants.get(*property).is_some_and(|value| value == "absent"))
}

impl LedgerOptions {
    /// Whether this is one of the project's playbooks that no longer exists. Projects without a name cannot tell.
    pub fn has_lost_playbook(&self, owner: &Owner) -> bool {
        owner.project.is_some()
            && owner.project == self.run.project
            && !self.root.join(&owner.playbook).exists()
    }
}

fn entries(
    account: &Account,
    options: &LedgerOptions,
    holdings: &Holdings,
    records: &[Record],
) -> Vec<Entry> {
    let recorded: HashMap<&Resource, &Record> =
        records.iter().map(|record| (&record.resource, record)).collect();
    let mut entries = Vec::new();
    for ((owner, resource), claims) in &holdings.claims {
        let (Some(coverage), mut stakes) = (account.coverage_of(owner), holdings.stakes(claims)) else {
            continue;
        };
        let tenures = recorded.get(resource).into_iter().flat_map(|record| &record.tenures);
        let earlier =
            tenures.clone().filter(|tenure| tenure.owner == **owner).flat_map(|tenure| &tenure.stakes);
        let standing: Vec<Stake> =
            earlier.filter(|old| still_stands(account, coverage, old, &stakes)).cloned().collect();
        let (complete, confirmed) = (coverage.complete, claims.iter().any(|claimed| claimed.is_whole()));
        stakes.extend(standing);
        entries.push(Entry {
            resource: (*resource).clone(),
            owner: (*owner).clone(),
            stakes,
            confirmed,
            complete,
        });
        // A playbook that was renamed has handed its resources on.
        entries.extend(
            tenures
                .filter(|tenure| options.has_lost_playbook(&tenure.owner))
                .map(|tenure| release(resource, &tenure.owner)),
        );
    }
    for record in records {
        for tenure in record
            .tenures
            .iter()
            .filter(|tenure| !holdings.claims.contains_key(&(&tenure.owner, &record.resource)))
        {
            let Some(coverage) = account.coverage_of(&tenure.owner) else { continue };
            let removed = tenure
                .stakes
                .iter()
                .all(|stake| matches!(account.fate(coverage, stake), Fate::ItemRemoved | Fate::TaskRemoved));
            let claimed_by = |other: &Owner| holdings.claims.contains_key(&(other, &record.resource));
            let passed_on = record
                .tenures
                .iter()
                .any(|other| account.coverage_of(&other.owner).is_none() || claimed_by(&other.owner));
            if removed && (passed_on || tenure.stakes.last().is_some_and(wants_absence)) {
                entries.push(release(&record.resource, &tenure.owner));
            }
        }
    }
    entries
}

/// An earlier stake whose task did not run this time.
pub fn still_stands(account: &Account, coverage: &Coverage, old: &Stake, new: &[Stake]) -> bool {
    let same_task = |stake: &Stake| {
        let keys = stake.author.keys.last().zip(old.author.keys.last());
        keys.is_some_and(|(new, old)| new.is_same_task(old) && new.item == old.item)
    };
    !new.iter().any(same_task) && account.fate(coverage, old) == Fate::Declared
}

fn release(resource: &Resource, owner: &Owner) -> Entry {
    Entry {
        resource: resource.clone(),
        owner: owner.clone(),
        stakes: Vec::new(),
        confirmed: false,
        complete: false,
    }
}

impl Run {
    /// Says for each playbook and host whether it ran to its end.
    pub(crate) fn close_account(&self, reached_end: bool) {
        let Some(ledgers) = &self.ledgers else { return };
        let settings = &self.options.settings;
        let all_tasks = settings.tags_run.iter().all(|tag| tag == "all") && settings.tags_skip.is_empty();
        let whole = reached_end && all_tasks && self.options.start_at_task.is_none();
        for coverage in ledgers.account.borrow_mut().coverage.values_mut() {
            let mut state = self.host_mut(coverage.host);
            coverage.complete = whole && !state.is_lost();
            if coverage.complete && !self.compares() && !self.options.check {
                let lapsed = state.debts.write_off(&coverage.owner);
                drop(state);
                for owed in lapsed {
                    let (host, topic) = (owed.owner.host, owed.topic);
                    self.warn(Error::invalid(format!(
                        "{host} was owed the handler `{topic}`, which no longer exists"
                    )));
                }
            }
        }
    }

    /// Records the claims that `keep` passes, and the handlers still owed. Gives the machines where that failed.
    pub async fn commit(&self, account: &Account, keep: &dyn Fn(usize, &Resource) -> bool) -> Vec<Error> {
        let Some(ledgers) = &self.ledgers else { return Vec::new() };
        let mut debts: Vec<Vec<Call>> = account.books.iter().map(|_| Vec::new()).collect();
        let mut lost = vec![false; account.books.len()];
        for state in self.all_hosts().iter_mut() {
            if let Some(book) = state.debts.book.map(|book| account.books[book].first_alike) {
                debts[book].extend(state.debts.corrections());
                lost[book] |= state.standing == Standing::Unreachable;
            }
        }
        let ledgers_in_use = account.claims_by_ledger().into_iter().zip(debts).enumerate();
        let wanted =
            ledgers_in_use.filter(|(book, _)| account.books[*book].first_alike == *book && !lost[*book]);
        let commits = wanted.map(|(book, (claims, debts))| async move {
            let result = self
                .commit_one(ledgers, account, book, &claims, debts, &|resource| keep(book, resource))
                .await;
            result.err().map(|why| {
                Error::invalid(format!("nothing was recorded on {}: {why}", account.books[book].machine))
            })
        });
        join_all(commits).await.into_iter().flatten().collect()
    }

    async fn commit_one(
        &self,
        ledgers: &Ledgers,
        account: &Account,
        first: usize,
        claims: &[&Claimed],
        mut calls: Vec<Call>,
        keep: &dyn Fn(&Resource) -> bool,
    ) -> Result<(), String> {
        let opened = account.books[first].opened.as_ref().map_err(String::clone)?;
        // An earlier way in may have been closed by the run itself.
        let book: &Book = &account.books[claims.last().map_or(first, |claimed| claimed.book)];
        let holdings = Holdings::new(claims, opened.key);
        let wrote = account.written.iter().any(|written| account.books[*written].first_alike == first);
        let known = holdings.match_ledger(account, opened, &ledgers.options);
        let records = match known || opened.fingerprints.is_empty() {
            true => Vec::new(),
            false => match self.call_ledger(book, vec![Call::Records]).await? {
                Answer::Records(records) => records,
                _ => return Err("the ledger gave no records".to_owned()),
            },
        };
        let mut entries = if known && !wrote && !opened.unsettled {
            Vec::new()
        } else {
            entries(account, &ledgers.options, &holdings, &records)
        };
        entries.retain(|entry| keep(&entry.resource));
        if !wrote && !opened.unsettled {
            drop_unchanged(&mut entries, &records);
        }
        if wrote || opened.unsettled || !entries.is_empty() {
            calls.push(Call::Commit(entries));
        }
        if !self.compares() && account.coverage().all(|coverage| !self.host(coverage.host).is_lost()) {
            calls.extend(ledgers.options.appointment(claims, opened));
        }
        if !calls.is_empty() {
            self.call_ledger(book, calls).await?;
        }
        Ok(())
    }
}

fn drop_unchanged(entries: &mut Vec<Entry>, records: &[Record]) {
    let tenures = records.iter().flat_map(|record| {
        record.tenures.iter().map(|tenure| ((&record.resource, &tenure.owner), &tenure.stakes))
    });
    let recorded: HashMap<_, _> = tenures.collect();
    entries.retain(|entry| {
        recorded
            .get(&(&entry.resource, &entry.owner))
            .map_or(!entry.stakes.is_empty(), |stakes| **stakes != entry.stakes)
    });
}
