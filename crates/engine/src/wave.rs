//! Runs that play on some of the selected hosts only.

use std::collections::HashSet;
use std::rc::Rc;

use aplomb_project::HostId;
use aplomb_template::Origin;
use aplomb_transport::Target;

use crate::ledger::{Account, Book};
use crate::route::Access;
use crate::run::Run;
use crate::{Observer, Options};

/// Where a run that has ended may have written.
#[derive(Clone, Default)]
pub struct Trail {
    /// The ledgers that it opened and armed no switch on: those of delegates, and of the controller.
    pub without_switch: Vec<Rc<Book>>,
    /// Some task wrote, or ran a command, on the controller.
    pub wrote_locally: bool,
}

impl Trail {
    pub(crate) fn of(Account { books, written, .. }: &Account) -> Trail {
        let armed: HashSet<usize> =
            books.iter().filter(|book| book.is_armed.get()).map(|book| book.first_alike).collect();
        let is_bare = |book: &&Rc<Book>| book.opened.is_ok() && !armed.contains(&book.first_alike);
        Trail {
            without_switch: books.iter().filter(is_bare).cloned().collect(),
            wrote_locally: written.iter().any(|book| books[*book].route.target == Target::Local),
        }
    }
}

impl Run {
    /// Another run, in which only `hosts` carry out tasks. Unlike under `--limit`, the others still count among
    /// each play's hosts and keep the variables that this run learned of them, so templates that walk the fleet
    /// give what they give in a whole run.
    pub fn part(&self, options: Options, hosts: &[HostId], observer: Rc<dyn Observer>) -> Run {
        let mut part = self.again_with(options, observer);
        let playing: HashSet<HostId> = hosts.iter().copied().collect();
        let known = self.all_hosts().len();
        for other in (0..known).map(HostId).filter(|host| !playing.contains(host)) {
            part.host_mut(other).learned = self.host(other).learned.clone();
        }
        part.playing = Some(playing);
        part.census = self.census.clone();
        part
    }

    /// A part starts with the hosts that the whole run added, which the plays before their `add_host` must not see.
    pub(crate) fn hosts_known_to(&self, play: Option<&Origin>) -> usize {
        let (known, mut census) = (self.inventory().len(), self.census.borrow_mut());
        match play {
            Some(play) if self.playing.is_some() => census.get(play).copied().unwrap_or(known),
            Some(play) => *census.entry(play.clone()).insert_entry(known).get(),
            None => known,
        }
    }

    pub fn trail(&self) -> Trail {
        self.trail.borrow().clone()
    }

    /// Opens the ledger that another run's book leads to.
    pub async fn open_alike(&self, other: &Book) -> Result<Rc<Book>, String> {
        let ledgers = self.ledgers.as_ref().ok_or("the run keeps no ledger")?;
        let access = Access {
            machine: other.machine.clone(),
            route: other.route.clone(),
            run_as: None,
            keeper: other.opening.run_as.clone(),
            python: None,
            shell: String::new(),
        };
        let (book, _) = self.open_book(ledgers, &access, &[]).await.map_err(|error| error.message)?;
        let book = ledgers.account.borrow().books[book].clone();
        book.opened.as_ref().map_err(String::clone)?;
        // The run falls back to the user's own ledger if it cannot become root.
        if book.opening.run_as != other.opening.run_as {
            return Err(format!("{} no longer lets this user become root", other.machine));
        }
        Ok(book)
    }

    pub(crate) fn plays_on(&self, host: HostId) -> bool {
        self.playing.as_ref().is_none_or(|playing| playing.contains(&host))
    }
}
