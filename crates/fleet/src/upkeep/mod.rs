//! Work on the hosts' ledgers other than applying and judging.

pub mod history;
pub mod prune;
pub mod records;
pub mod story;

use std::collections::BTreeMap;

use aplomb_engine::Run;
use aplomb_engine::ledger::{Account, Book, NoteKind};
use aplomb_protocol::ledger::{Answer, Call, Handled, Opened, PastRun, Record, Surveyed};
use aplomb_protocol::{Resource, ResourceKind, State};
use aplomb_template::{Error, Result};
use futures_util::future::join_all;

/// What came of something on each machine, by the machine's name.
pub type ByHost<T> = Vec<(String, Result<T>)>;

/// The ledgers that a run has opened, and the hosts that it could not reach.
pub struct Machines<'r> {
    ledgers: Vec<Ledger<'r>>,
    lost: BTreeMap<&'r str, &'r str>,
}

#[derive(Clone, Copy)]
pub struct Ledger<'r> {
    pub run: &'r Run,
    pub book: &'r Book,
}

impl<'r> Machines<'r> {
    pub fn of(run: &'r Run, account: &'r Account) -> Machines<'r> {
        let distinct = account.books.iter().enumerate().filter(|(index, book)| book.first_alike == *index);
        let lost = account.notes.iter().filter_map(|note| match &note.kind {
            NoteKind::Unreachable(why) => Some((note.owner.host.as_str(), why.as_str())),
            _ => None,
        });
        Machines { ledgers: distinct.map(|(_, book)| Ledger { run, book }).collect(), lost: lost.collect() }
    }

    /// A host that was not reached is among the failures.
    pub async fn each<T>(&self, work: impl AsyncFn(Ledger<'r>) -> Result<T>) -> ByHost<T> {
        let done =
            self.ledgers.iter().map(async |ledger| (ledger.book.machine.to_string(), work(*ledger).await));
        let mut all = join_all(done).await;
        all.extend(self.lost.iter().map(|(host, why)| ((*host).to_owned(), Err(Error::invalid(*why)))));
        all.sort_by(|(a, _), (b, _)| a.cmp(b));
        all
    }
}

macro_rules! ask {
    ($ledger:expr, $call:expr, $answer:path) => {
        match $ledger.call($call).await? {
            $answer(answer) => Ok(answer),
            _ => Err(Error::invalid("the ledger answered another question")),
        }
    };
}

impl<'r> Ledger<'r> {
    pub fn opened(self) -> Result<&'r Opened> {
        self.book.opened.as_ref().map_err(Error::invalid)
    }

    pub fn project(self) -> Option<&'r str> {
        self.run.options().ledger.as_ref()?.run.project.as_deref()
    }

    pub async fn call(self, call: Call) -> Result<Answer> {
        self.run.call_ledger(self.book, vec![call]).await.map_err(Error::invalid)
    }

    pub async fn records(self) -> Result<Vec<Record>> {
        ask!(self, Call::Records, Answer::Records)
    }

    /// That resource, and all others that have a record.
    pub async fn survey(self, resource: &Resource) -> Result<(Surveyed, Vec<Surveyed>)> {
        let mut all = ask!(self, Call::Survey { also: vec![resource.clone()] }, Answer::Surveyed)?;
        let position = all.iter().position(|surveyed| surveyed.resource == *resource);
        let position =
            position.ok_or_else(|| Error::invalid(format!("the host did not describe {resource}")))?;
        Ok((all.remove(position), all))
    }

    pub async fn log(self, resource: Option<&Resource>) -> Result<Vec<PastRun>> {
        ask!(self, Call::Log(resource.cloned()), Answer::Log)
    }

    pub async fn handle(self, call: Call) -> Result<Vec<Handled>> {
        let is_dry = matches!(call, Call::Prune { dry_run: true, .. } | Call::Undo { dry_run: true, .. });
        let mut handled = ask!(self, call, Answer::Handled)?;
        let done = handled.iter_mut().flat_map(|one| &mut one.result);
        done.filter(|done| is_dry && !done.starts_with("already"))
            .for_each(|done| done.insert_str(0, "would be "));
        Ok(handled)
    }
}

/// Only a record shows that a line is there.
pub fn is_known(surveyed: &Surveyed) -> bool {
    surveyed.record.is_some()
        || (surveyed.resource.kind != ResourceKind::Line
            && !surveyed.live.as_ref().is_ok_and(State::is_absent))
}

/// Names the one of `known` that is nearest to `typed`.
pub fn suggest<'a>(error: Error, typed: &Resource, known: impl IntoIterator<Item = &'a Resource>) -> Error {
    let known = known.into_iter().flat_map(|resource| [resource.to_string(), resource.whole().to_string()]);
    error.suggesting(&typed.to_string(), known)
}

pub fn no_such_resource(typed: &Resource, others: &[Surveyed]) -> Error {
    let error = Error::invalid(format!("{typed} does not exist, and has no record"));
    suggest(error, typed, others.iter().map(|surveyed| &surveyed.resource))
}
