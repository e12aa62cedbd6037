//! One machine's ledger, as one way of reaching that machine sees it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::io;
use std::rc::Rc;

use aplomb_project::HostId;
use aplomb_protocol::approval::Pass;
use aplomb_protocol::ledger::{Answer, Call, Key, Open, Opened, Refusal, Tenure};
use aplomb_protocol::{Become, Digest, Outcome, Request, Resource, Status};
use aplomb_template::{Error, Text};
use aplomb_transport::{Client, Content};

use super::{Ledgers, NoteKind};
use crate::flow::Flow;
use crate::route::{self, Access, Route};
use crate::run::{Run, Standing};
use crate::variables::Vars;

pub struct Book {
    /// The inventory's name for the machine.
    pub machine: Text,
    /// Or why the ledger cannot be used.
    pub opened: Result<Opened, String>,
    /// The first book that leads to the same ledger.
    pub first_alike: usize,
    pub(crate) route: Route,
    /// Comes first on every session.
    pub(crate) opening: Request,
    /// The run has armed the machine's switch through it.
    pub(crate) is_armed: Cell<bool>,
    /// Edited files that the run leaves as they are in the end, though a task may write them on the way.
    pub(super) cleared: RefCell<Vec<String>>,
    /// Files that this run or an earlier one has put a secret in.
    pub(super) secrets: RefCell<HashSet<Resource>>,
    /// While the machine has no ledger: the numbers of its secret lines, by their plain names.
    pub(super) new_lines: RefCell<HashMap<String, usize>>,
    /// For a dry run: the tenures of other projects.
    pub(super) rivals: RefCell<HashMap<Resource, Vec<Tenure>>>,
}

impl Book {
    pub fn key(&self) -> Key {
        self.opened.as_ref().map(|opened| opened.key).unwrap_or_default()
    }

    pub(crate) fn request(&self, call: Call) -> Request {
        Request { call: Some(call.into()), ..self.opening.clone() }
    }
}

/// Collects the ledger's outcomes, and passes on, once, the machine's word that it is waiting for another run.
struct Answers<'r>(Vec<Outcome>, &'r Run, Option<&'r str>);

impl Client for Answers<'_> {
    fn content(&mut self, _: &Digest) -> Option<Content> {
        None
    }

    fn outcome(&mut self, _: usize, outcome: Outcome) {
        self.0.push(outcome);
    }

    fn output(&mut self, _: usize, text: &[u8]) {
        if let Some(machine) = self.2.take() {
            self.1.warn(Error::invalid(format!("{machine}: {}", String::from_utf8_lossy(text).trim_end())));
        }
    }

    fn fetched(&mut self, _: usize, _: &[u8]) -> io::Result<()> {
        Err(io::Error::other("no file was asked for"))
    }
}

/// Collects one file.
struct Incoming {
    bytes: Vec<u8>,
    outcome: Outcome,
    limit: usize,
}

impl Client for Incoming {
    fn content(&mut self, _: &Digest) -> Option<Content> {
        None
    }

    fn outcome(&mut self, _: usize, outcome: Outcome) {
        self.outcome = outcome;
    }

    fn output(&mut self, _: usize, _: &[u8]) {}

    fn fetched(&mut self, _: usize, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::Error::other(format!("the file is larger than {} bytes", self.limit)));
        }
        self.bytes.extend(bytes);
        Ok(())
    }
}

pub fn answer_of(outcome: Outcome) -> Result<Answer, String> {
    match (outcome.answer, outcome.refusal.map(|refusal| *refusal)) {
        (Some(answer), _) => Ok(*answer),
        (None, Some(Refusal::Ledger(why))) => Err(why),
        _ => Err(outcome
            .fields
            .get("msg")
            .and_then(|text| text.as_str())
            .unwrap_or("the ledger gave no answer")
            .to_owned()),
    }
}

impl Ledgers {
    pub fn book_for(&self, route: &Route) -> Option<usize> {
        self.account.borrow().book_of_route.get(route).copied()
    }

    pub fn opening(&self, route: &Route, keeper: Option<Become>, pass: Pass) -> Request {
        let options = &self.options;
        let open = Open {
            folder: route.ledger_folder(&options.local_state_dir),
            run: options.run.clone(),
            write_within: options.write_within,
            watch: options.watch.clone(),
            pass,
        };
        // The ledger says as output that it is waiting for the lock.
        let live_output = open.write_within.is_some();
        Request { call: Some(Call::Open(open).into()), run_as: keeper, live_output, ..Request::default() }
    }
}

impl Run {
    /// Opens a machine's ledger. `ahead` is observed in the same message, and its answers come back.
    pub(crate) async fn open_book(
        &self,
        ledgers: &Ledgers,
        access: &Access,
        ahead: &[Request],
    ) -> Result<(usize, Vec<Outcome>), aplomb_transport::Error> {
        let route = &access.route;
        let mut opening =
            ledgers.opening(route, access.keeper.clone(), self.options.passes.for_machine(access));
        let mut link = self.links.lease(route).await;
        if let Some(book) = ledgers.book_for(route) {
            return Ok((book, Vec::new()));
        }
        let mut answers = Answers(Vec::new(), self, Some(&access.machine));
        let mut requests: Vec<Request> =
            [opening.clone()].into_iter().chain(self.offered(route, &opening.run_as)).collect();
        let observed = link.exchange(&requests, ahead, &mut answers).await;
        let observed = observed.inspect_err(|error| self.note_offer_lost(route, &error.message))?;
        for (offer, outcome) in requests.drain(1..).zip(answers.0.split_off(answers.0.len().min(1))) {
            self.note_offer_answered(route, offer.probes, outcome);
        }
        // The user may become others, but not root.
        if opening.run_as.is_some()
            && answers.0.iter().all(|outcome| outcome.answer.is_none() && outcome.refusal.is_none())
        {
            opening.run_as = None;
            link.exchange(std::slice::from_ref(&opening), &[], &mut answers).await?;
        }
        let opened = match answers.0.pop().map(answer_of) {
            Some(Ok(Answer::Opened(opened))) => Ok(*opened),
            Some(Err(why)) => Err(why),
            _ => Err("the ledger gave no answer".to_owned()),
        };
        if let Some(book) = ledgers.book_for(route) {
            return Ok((book, observed));
        }
        let mut account = ledgers.account.borrow_mut();
        let index = account.books.len();
        let key = opened.as_ref().ok().map(|opened| opened.key.0).filter(|key| *key != Key::default().0);
        let first_alike = key.map_or(index, |key| *account.book_of_key.entry(key).or_insert(index));
        let (machine, route) = (access.machine.clone(), route.clone());
        account.book_of_route.insert(route.clone(), index);
        let secrets = RefCell::new(opened.iter().flat_map(|opened| &opened.secrets).cloned().collect());
        account.books.push(Rc::new(Book {
            machine,
            opened,
            first_alike,
            route,
            opening,
            is_armed: Cell::default(),
            cleared: RefCell::default(),
            secrets,
            new_lines: RefCell::default(),
            rivals: RefCell::default(),
        }));
        Ok((index, observed))
    }

    /// Asks a ledger that the run has opened. Gives the last answer, or the first fault.
    pub async fn call_ledger(&self, book: &Book, calls: Vec<Call>) -> Result<Answer, String> {
        book.opened.as_ref().map_err(String::clone)?;
        let mut link = self.links.lease(&book.route).await;
        let opening = link.is_new().then(|| book.opening.clone());
        let requests: Vec<Request> =
            opening.into_iter().chain(calls.into_iter().map(|call| book.request(call))).collect();
        let mut answers = Answers(Vec::new(), self, Some(&book.machine));
        link.exchange(&requests, &[], &mut answers).await.map_err(|error| error.message)?;
        answers.0.into_iter().try_fold(Answer::Done, |_, outcome| answer_of(outcome))
    }

    /// Reads a file on a ledger's machine, as the user who keeps that ledger.
    pub async fn download(&self, book: &Book, path: &str, limit: usize) -> Result<Vec<u8>, String> {
        let mut link = self.links.lease(&book.route).await;
        let args = aplomb_protocol::fields! { "src" => path, "dest" => "-" };
        let fetch = Request { module: "fetch".into(), args, call: None, ..book.opening.clone() };
        let requests: Vec<Request> =
            link.is_new().then(|| book.opening.clone()).into_iter().chain([fetch]).collect();
        let mut incoming = Incoming { bytes: Vec::new(), outcome: Outcome::default(), limit };
        link.exchange(&requests, &[], &mut incoming).await.map_err(|error| error.message)?;
        match incoming.outcome.status {
            Status::Failed => answer_of(incoming.outcome).map(|_| Vec::new()),
            _ => Ok(incoming.bytes),
        }
    }
}

impl Flow<'_> {
    /// Opens the ledger of a host that no task has reached.
    pub(crate) async fn reach(&self, host: HostId) {
        let (run, task) = (self.run, &self.stage.play.gather_facts);
        let Some(ledgers) = run.ledgers.as_ref().filter(|_| run.host(host).books.is_empty()) else { return };
        let access = Vars::of_task(run, self.stage, &task.context, host)
            .and_then(|vars| route::access(&vars, self.stage, None));
        let opened = match access {
            Ok(access) => {
                run.open_book(ledgers, &access, &[]).await.map_err(|error| Error::invalid(error.message))
            }
            Err(error) => Err(error),
        };
        match opened {
            Ok((book, _)) => {
                run.host_mut(host).books.insert(book);
                self.enter_book(host, book);
            }
            Err(error) => {
                let author = self.author(task, Some("Reading the ledger")).into();
                self.note(task, &author, host, NoteKind::Unreachable(run.masked(&error).to_string()));
                run.host_mut(host).standing = Standing::Unreachable;
            }
        }
    }
}
