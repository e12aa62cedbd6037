//! What a plan lets a run do on each machine, for those that demand approvals.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Book};
use aplomb_protocol::approval::{Allowance, Grounds, Signed, Tree, Warrant};
use aplomb_protocol::ledger::Call;
use aplomb_protocol::{Resource, ResourceKind};
use aplomb_pytext::wildcard;
use aplomb_secrets::MASK;
use aplomb_template::Error;
use futures_util::future::join_all;

use super::{Plan, Step};

fn whole(resource: &str) -> String {
    let line = resource.strip_prefix("line:").map(|name| Resource::new(ResourceKind::Line, name));
    line.map_or_else(|| resource.to_owned(), |line| line.whole().to_string())
}

fn demands(book: &Book) -> bool {
    book.opened.as_ref().is_ok_and(|opened| opened.demands_approval)
}

impl Plan {
    /// Adds what only a host that holds a run to its plan needs to know.
    pub(super) fn add_byways(&mut self, run: &Run, account: &Account) {
        let hosts: BTreeSet<&str> = self.hosts.iter().map(String::as_str).collect();
        let reached = account.books.iter().map(|book| book.machine.as_str());
        let delegates: BTreeSet<&str> = reached.filter(|machine| !hosts.contains(machine)).collect();
        self.delegates = delegates.into_iter().map(String::from).collect();

        self.needs_signature = !self.demanding(account).is_empty();

        let changed = self.changes.iter().map(|change| (change.machine(), whole(&change.resource)));
        let mut named: BTreeSet<_> =
            changed.chain(self.held.iter().map(|held| (&*held.host, whole(&held.what)))).collect();
        for claimed in account
            .claims
            .iter()
            .filter(|claimed| claimed.claim.differs && demands(&account.books[claimed.book]))
        {
            let what = run.loader().masker().mask(&claimed.claim.resource.whole().to_string()).into_owned();
            if named.insert((claimed.machine.as_str(), what.clone())) {
                self.passing.push(Step {
                    host: claimed.machine.to_string(),
                    what,
                    source: Some(claimed.author.source.clone()),
                    detail: "A task writes it, and the run leaves no difference to report.".to_owned(),
                });
            }
        }
    }

    /// The ledgers of the affected machines that demand approvals.
    fn demanding<'a>(&self, account: &'a Account) -> Vec<&'a Book> {
        let delegates = self.changes.iter().map(|change| change.machine());
        let affected: BTreeSet<&str> = self.affected_hosts().into_iter().chain(delegates).collect();
        let books = account.books.iter().map(|book| &**book);
        books.filter(|book| demands(book) && affected.contains(book.machine.as_str())).collect()
    }

    /// In the order of the machines' names.
    pub fn allowances(&self) -> Vec<Allowance> {
        let indirect =
            [&self.unpredictable, &self.actions, &self.handlers].iter().any(|steps| !steps.is_empty());
        let machines = self.hosts.iter().chain(&self.delegates).map(String::as_str);
        let blank = |name: &str| Allowance {
            machine: name.to_owned(),
            indirect,
            hooks: !self.hooks.is_empty(),
            ..Allowance::default()
        };
        let mut all: BTreeMap<&str, Allowance> = machines.map(|name| (name, blank(name))).collect();
        let changed = self.changes.iter().map(|change| (change.machine(), &change.resource));
        for (machine, resource) in changed.chain(self.passing.iter().map(|step| (&*step.host, &step.what))) {
            let (own, resource) = (all.entry(machine).or_insert_with(|| blank(machine)), whole(resource));
            match resource.contains(MASK) {
                true => own
                    .patterns
                    .insert(resource.split(MASK).map(wildcard::escape).collect::<Vec<_>>().join("*")),
                false => own.resources.insert(resource),
            };
        }
        for step in self.unpredictable.iter().chain(&self.actions) {
            all.entry(&step.host).or_insert_with(|| blank(&step.host)).tasks.extend(step.source.clone());
        }
        all.into_values().collect()
    }

    /// What to show each machine. `digest` is that of the saved plan.
    pub fn warrants(&self, digest: &str, approvals: &[Signed]) -> HashMap<String, Grounds> {
        let allowances = self.allowances();
        let tree = Tree::of(&allowances);
        let entry = |(at, allowance): (usize, Allowance)| {
            let warrant = Warrant {
                plan: digest.to_owned(),
                allowance,
                proof: tree.proof(at),
                approvals: approvals.to_vec(),
            };
            (warrant.allowance.machine.clone(), Grounds::Approved(warrant.into()))
        };
        allowances.into_iter().enumerate().map(entry).collect()
    }

    /// Why affected machines would not let the run in, so that it need not begin on the others.
    pub async fn refusals(&self, run: &Run, account: &Account) -> Vec<Error> {
        let asked = self.demanding(account).into_iter();
        let answers =
            asked.map(async |book| (book.machine.as_str(), run.call_ledger(book, vec![Call::TryPass]).await));
        let mut by_reason = BTreeMap::<String, Vec<&str>>::new();
        for (machine, answer) in join_all(answers).await {
            answer.err().into_iter().for_each(|why| by_reason.entry(why).or_default().push(machine));
        }
        let told = |(why, machines): (String, Vec<&str>)| {
            Error::invalid(why).context(aplomb_pytext::abridge(machines, 3, ", "))
        };
        by_reason.into_iter().map(told).collect()
    }
}
