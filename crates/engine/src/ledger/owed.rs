//! Handlers that were notified and have not run. The host remembers them, so that a failed run loses none.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_project::HostId;
use aplomb_project::playbook::Task;
use aplomb_protocol::ledger::{Author, Call, Owed, Owner};
use aplomb_template::Text;

use super::Purpose;
use super::author::key_of;
use crate::flow::Flow;

#[derive(Default)]
pub struct Debts {
    /// The host's own ledger, once it is open.
    pub book: Option<usize>,
    /// Each with the play's handlers that have yet to run for it. One from an earlier run has none until
    /// its play comes round.
    owed: BTreeMap<Owed, BTreeSet<usize>>,
    /// What the ledger holds.
    recorded: BTreeSet<Owed>,
    /// Those for which this run has found a handler.
    offered: BTreeSet<Owed>,
}

impl Debts {
    /// The ledger notes these by itself before it lets a request write.
    pub fn assume_recorded(&mut self, owed: &[Owed]) {
        self.recorded.extend(owed.iter().cloned());
    }

    /// The calls that bring the ledger up to date.
    pub fn corrections(&mut self) -> Vec<Call> {
        let owed: BTreeSet<Owed> = self.owed.keys().cloned().collect();
        let owners: BTreeSet<&Owner> =
            owed.symmetric_difference(&self.recorded).map(|owed| &owed.owner).collect();
        let of = |owner: &Owner| owed.iter().filter(|owed| owed.owner == *owner).cloned().collect();
        let calls =
            owners.into_iter().map(|owner| Call::Owe { owner: owner.clone(), owed: of(owner) }).collect();
        self.recorded = owed;
        calls
    }

    fn offer(&mut self, owed: Owed, handlers: &[usize]) {
        if !handlers.is_empty() {
            self.offered.insert(owed.clone());
            self.owed.entry(owed).or_default().extend(handlers);
        }
    }

    pub fn handler_ran(&mut self, position: usize) {
        self.owed.retain(|_, handlers| !(handlers.remove(&position) && handlers.is_empty()));
    }

    /// Positions mean nothing in the next play.
    pub fn end_play(&mut self) {
        self.owed.values_mut().for_each(BTreeSet::clear);
    }

    /// Drops what this owner is owed by handlers that no longer exist, and gives it.
    pub fn write_off(&mut self, owner: &Owner) -> Vec<Owed> {
        let offered = &self.offered;
        self.owed
            .extract_if(.., |owed, _| owed.owner == *owner && !offered.contains(owed))
            .map(|(owed, _)| owed)
            .collect()
    }
}

impl Flow<'_> {
    pub(crate) fn debt(&self, owner: &Owner, author: &Author, topic: &str) -> Owed {
        let mut notifier = author.keys.last().copied().unwrap_or_default();
        notifier.item = 0;
        let topic = self.run.loader.masker().mask(topic).into_owned();
        Owed {
            owner: owner.clone(),
            topic,
            play: self.stage.name.clone(),
            notifier,
            source: author.source.clone(),
        }
    }

    /// Takes over what earlier runs left owing, when a host first reaches its own ledger.
    pub(crate) fn enter_book(&self, host: HostId, book: usize) {
        let (Some(ledgers), name) = (&self.run.ledgers, self.run.name(host)) else { return };
        let mut state = self.run.host_mut(host);
        let account = ledgers.account.borrow();
        if state.debts.book != Some(book) {
            state.own_books.retain(|known| known.route != account.books[book].route);
            state.own_books.push(account.books[book].clone());
        }
        let alike = |known: usize| account.books[known].first_alike == account.books[book].first_alike;
        if state.debts.book.replace(book).is_some_and(alike) {
            return;
        }
        let owed = account.books[book].opened.iter().flat_map(|opened| &opened.owed);
        let own =
            owed.filter(|owed| owed.owner.project == ledgers.options.run.project && owed.owner.host == *name);
        state.debts.recorded = own.cloned().collect();
        let inherited: Vec<_> =
            state.debts.recorded.iter().map(|owed| (owed.clone(), BTreeSet::new())).collect();
        state.debts.owed.extend(inherited);
    }

    /// Notes that `handlers` are to run for `topic`.
    pub(crate) fn owe(&self, task: &Task, host: HostId, topic: &Text, handlers: &[usize]) {
        if self.run.ledgers.is_some() {
            let owed = self.debt(&self.owner(host), &self.author(task, None), topic);
            self.run.host_mut(host).debts.offer(owed, handlers);
        }
    }

    /// Notifies what an earlier run left owing: after the task that notified it then, or else at the end of
    /// its play.
    pub(crate) fn recall_debts(&self, host: HostId, after: Option<&Task>) {
        if matches!(self.run.purpose(), Purpose::Compare | Purpose::Reach) {
            return;
        }
        let waiting: Vec<Owed> = {
            let debts = &self.run.host(host).debts.owed;
            debts.iter().filter(|(_, handlers)| handlers.is_empty()).map(|(owed, _)| owed.clone()).collect()
        };
        for owed in waiting.into_iter().filter(|owed| *owed.owner.playbook == *self.stage.playbook) {
            let is_notifier = |task: &Task| key_of(task, None).is_same_task(&owed.notifier);
            if after.map_or(owed.play == self.stage.name, is_notifier) {
                let handlers = self.handlers_for(&owed.topic, host);
                let mut state = self.run.host_mut(host);
                state.notified.extend(&handlers);
                state.debts.offer(owed, &handlers);
            }
        }
    }
}
