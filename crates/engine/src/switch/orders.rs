//! Arming, renewing, disarming and firing.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use aplomb_protocol::ledger::{Answer, Call, Open};
use aplomb_protocol::switch::{Arming, Order, Record, Sight};
use aplomb_protocol::{Outcome, Request};
use aplomb_transport::{Session, Target};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{Afresh, Armed, Fuse, Switches};
use crate::ledger::{Book, answer_of};
use crate::route::Route;
use crate::run::Run;

/// So that two in a row can be lost.
const BEATS_PER_DEADLINE: u32 = 4;
/// For how long a refused connection is tried again, since sshd may be restarting.
const RESTART_TIME: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Beyond two deadlines, for the undo itself.
const HEALING_TIME: Duration = Duration::from_secs(30);

type Result<T> = std::result::Result<T, String>;

fn call(order: Order) -> Call {
    Call::Switch(order.into())
}

fn sight_of(answer: Answer) -> Result<Sight> {
    if let Answer::Switch(sight) = answer { Ok(*sight) } else { Err("the switch gave no answer".to_owned()) }
}

fn last_sight(outcomes: Vec<Outcome>) -> Result<Sight> {
    outcomes.into_iter().try_fold(Answer::Done, |_, outcome| answer_of(outcome)).and_then(sight_of)
}

/// Opens the book's ledger without its lock.
fn reading(book: &Book) -> Request {
    let mut opening = book.opening.clone();
    if let Some(Call::Open(open)) = opening.call.as_deref_mut() {
        *open = Open { write_within: None, watch: Vec::new(), ..open.clone() };
    }
    // sudo must not remember a password from before the change. On this machine that may be all it has.
    let is_remote = book.route.target != Target::Local;
    if let Some(run_as) = opening.run_as.as_mut().filter(|run_as| run_as.method == "sudo" && is_remote) {
        let sudo = run_as.exe.as_deref().filter(|exe| !exe.trim().is_empty()).unwrap_or("sudo");
        run_as.exe = Some(format!("{sudo} -k"));
    }
    opening
}

async fn tell(session: &mut Session, book: &Book, order: Order) -> Result<Sight> {
    let opening = (!session.is_connected().await).then(|| reading(book));
    let requests: Vec<Request> = opening.into_iter().chain([book.request(call(order))]).collect();
    let mut outcomes = Vec::new();
    session.exchange(&requests, &[], &mut outcomes).await.map_err(|error| error.message)?;
    last_sight(outcomes)
}

impl Switches {
    /// Opens the hosts' ledgers for `wave`, which has not begun, and arms their switches over its sessions.
    pub async fn arm(&self, wave: &Run, hosts: &[String], record: &Record) -> Vec<Result<Armed>> {
        let open = async |host: &String| wave.open_alike(&self.member(host)?.book).await;
        let books: Vec<Result<Rc<Book>>> = join_all(hosts.iter().map(open)).await;
        let mut known: HashMap<[u8; 32], Rc<Fuse>> = HashMap::new();
        let run = wave.ledgers.as_ref().map(|ledgers| ledgers.options.run.id.clone()).unwrap_or_default();
        known.extend(
            self.fuses
                .borrow()
                .values()
                .filter(|fuse| fuse.run == run)
                .map(|fuse| (fuse.ledger, fuse.clone())),
        );
        let mut machines = HashMap::new();
        for (host, book) in
            hosts.iter().zip(&books).filter_map(|(host, book)| Some((host, book.as_ref().ok()?)))
        {
            let ledger = book.key().0;
            let new =
                || Rc::new(Fuse { ledger, run: run.clone(), hosts: Default::default(), beats: false.into() });
            let fuse = known.entry(ledger).or_insert_with(new);
            if !fuse.hosts.borrow().contains(host) {
                fuse.hosts.borrow_mut().push(host.clone());
            }
            self.fuses.borrow_mut().insert(host.clone(), fuse.clone());
            machines.entry(ledger).or_insert((host, book));
            book.is_armed.set(true);
        }
        let arm = async |(ledger, (host, book)): ([u8; 32], (&String, &Rc<Book>))| {
            (ledger, self.arm_machine(wave, host, book, record).await)
        };
        let armed: HashMap<_, _> = join_all(machines.into_iter().map(arm)).await.into_iter().collect();
        books.iter().map(|book| armed[&book.as_ref().map_err(String::clone)?.key().0].clone()).collect()
    }

    async fn arm_machine(&self, wave: &Run, host: &str, book: &Book, record: &Record) -> Result<Armed> {
        let is_moved = |open: &Open| open.folder.is_some() && book.route.target == Target::Local;
        let arming = Arming {
            record: record.clone(),
            lifeline: self.lifeline(host, record),
            deadline: self.deadline.as_secs_f64().ceil() as u32,
            may_install: !matches!(book.opening.call.as_deref(), Some(Call::Open(open)) if is_moved(open)),
        };
        let sight = sight_of(wave.call_ledger(book, vec![call(Order::Arm(arming))]).await?)?;
        self.set_beating(host, true);
        Ok(Armed { frailty: sight.frailty })
    }

    fn set_beating(&self, host: &str, beats: bool) {
        self.fuse(host).inspect(|fuse| fuse.beats.set(beats));
    }

    /// Does `work`, and meanwhile renews the deadline of every switch that is armed.
    pub async fn beating<T>(&self, work: impl Future<Output = T>) -> T {
        let hearts = async {
            join_all(self.hosts.iter().map(|(host, member)| self.beat(host, &member.book))).await;
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = hearts => never,
        }
    }

    /// On a session of its own, which no task can hold up. A wave that is quick never needs it.
    async fn beat(&self, host: &str, book: &Book) {
        let (pause, mut session) = (self.deadline / BEATS_PER_DEADLINE, None);
        loop {
            sleep(pause).await;
            let leads = |fuse: &Rc<Fuse>| {
                fuse.beats.get() && fuse.hosts.borrow().first().is_some_and(|first| first == host)
            };
            let Some(fuse) = self.fuse(host).filter(leads) else {
                session = None;
                continue;
            };
            // A session that was cut off silently must be given up while there is time to make another.
            let limit = if session.is_some() { pause } else { self.deadline };
            let own = session.get_or_insert_with(|| self.transport.session(&book.route.target));
            let renew = Order::Renew { run: fuse.run.clone(), extension: None };
            if !matches!(timeout(limit, tell(own, book, renew)).await, Ok(Ok(_))) {
                session = None;
            }
        }
    }

    /// Logs in anew, on a connection that shares nothing with any other, and becomes root if the run does.
    pub async fn reaches_afresh(&self, host: &str) -> Result<Afresh> {
        let (book, began) = (&self.member(host)?.book, Instant::now());
        loop {
            let mut session = self.transport.session(&book.route.target.unshared());
            match tell(&mut session, book, Order::Look).await {
                Ok(Sight { record, failed_units, .. }) => {
                    let record = record.map(|record| self.masked(record));
                    return Ok(Afresh { failed_units, record, host: host.to_owned(), session });
                }
                Err(why) if why.contains("Connection refused") && began.elapsed() < RESTART_TIME => {
                    sleep(RETRY_PAUSE).await;
                }
                Err(why) => return Err(why),
            }
        }
    }

    /// The record's status says if it came too late.
    pub async fn disarm(&self, Afresh { record, host, mut session, .. }: Afresh) -> Result<Record> {
        let run = self.fuse(&host).map(|fuse| fuse.run.clone()).or(record.map(|record| record.run));
        let order = Order::Disarm { run: run.ok_or("no switch was armed")? };
        let sight = tell(&mut session, &self.member(&host)?.book, order).await?;
        self.set_beating(&host, false);
        self.record_of(sight)
    }

    /// Takes the host's part of `record.run` back now, over a session of `run`, which must be one that writes.
    /// If that fails the heartbeat stops, so that the host does it by itself.
    pub async fn fire(&self, run: &Run, host: &str, record: &Record) -> Result<Record> {
        let fired = self.order_firing(run, host, record).await;
        self.set_beating(host, false);
        self.record_of(fired?)
    }

    async fn order_firing(&self, run: &Run, host: &str, record: &Record) -> Result<Sight> {
        let (book, ledgers) =
            (&self.member(host)?.book, run.ledgers.as_ref().ok_or("the run keeps no ledger")?);
        let mut record = record.clone();
        if record.run.is_empty() {
            record.run = self.fuse(host).ok_or("no switch was armed")?.run.clone();
        }
        let fire = book.request(call(Order::Fire { lifeline: self.lifeline(host, &record), record }));
        let requests = [ledgers.opening(&book.route, book.opening.run_as.clone(), Default::default()), fire];
        let mut outcomes = Vec::new();
        let mut link = run.links.lease(&book.route).await;
        link.exchange(&requests, &[], &mut outcomes).await.map_err(|error| error.message)?;
        last_sight(outcomes)
    }

    /// Stops the heartbeat, and waits until the host has taken the change back and takes a connection again.
    pub async fn await_firing(&self, host: &str) -> Result<Record> {
        self.set_beating(host, false);
        let end = Instant::now() + self.deadline * 2 + HEALING_TIME;
        loop {
            let why = match self.reaches_afresh(host).await.map(|afresh| afresh.record) {
                Ok(Some(record)) if record.status.is_taken_back() => return Ok(record),
                Ok(Some(record)) if record.status.is_live() => "its switch has not finished".to_owned(),
                Ok(_) => return Err("no switch is armed there".to_owned()),
                Err(why) => why,
            };
            if Instant::now() >= end {
                return Err(why);
            }
            // Seldom, because many failed logins can get the controller banned.
            sleep(self.deadline / BEATS_PER_DEADLINE).await;
        }
    }

    fn record_of(&self, sight: Sight) -> Result<Record> {
        Ok(self.masked(sight.record.ok_or("the host has no record of the rollout")?))
    }

    /// A handler's failure may quote a secret.
    fn masked(&self, mut record: Record) -> Record {
        for why in record.report.spared.iter_mut().filter_map(|one| one.result.as_mut().err()) {
            *why = self.loader.masker().mask(why).into_owned();
        }
        record
    }
}

impl Run {
    /// Gives the machine's switch, if one is armed, this long beyond its deadline.
    pub(crate) async fn extend_deadline(&self, route: &Route, extension: Duration) -> Result<()> {
        let Some(ledgers) = &self.ledgers else { return Ok(()) };
        let book = {
            let books = &ledgers.account.borrow().books;
            let armed = |own: usize| {
                books.iter().any(|book| book.is_armed.get() && book.first_alike == books[own].first_alike)
            };
            ledgers.book_for(route).filter(|own| armed(*own)).map(|own| books[own].clone())
        };
        let Some(book) = book else { return Ok(()) };
        let extension = Some(extension.as_secs().try_into().unwrap_or(u32::MAX));
        let renew = Order::Renew { run: ledgers.options.run.id.clone(), extension };
        self.call_ledger(&book, vec![call(renew)]).await.map(drop)
    }
}
