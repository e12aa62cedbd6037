//! The agents that wait on this replica. One task reads the database for all of them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aplomb_api::{Instruction, Instructions, Stop};
use axum::http::StatusCode;
use tokio::sync::{Notify, oneshot};

use crate::bus::Signal;
use crate::failure::{Failure, Result};
use crate::orders::{self, Due, Seat};
use crate::store::{self, Store};

/// Longer than any wait, also by another replica's clock.
const RECENT: Duration = Duration::from_secs(600);
/// So that the first agents have their orders while the rest are being claimed.
const CLAIMS_AT_ONCE: usize = 2048;

#[derive(Clone)]
pub struct Hub {
    room: Arc<Mutex<Room>>,
    hurry: Arc<Notify>,
}

#[derive(Default)]
struct Room {
    waiters: HashMap<Seat, Waiter>,
    arrivals: u64,
    /// From the last look. It only says whether a newcomer is worth another.
    known: Arc<News>,
}

struct Waiter {
    /// Its place among the arrivals.
    number: u64,
    credential: String,
    is_stopped: bool,
    answer: oneshot::Sender<Result<Instructions>>,
}

#[derive(Default)]
struct News {
    due: HashMap<Seat, Vec<Arc<Due>>>,
    /// By tenant, with '' for the organisation.
    stops: HashMap<String, Stop>,
    revoked: HashSet<String>,
}

/// Leaves the room when the request ends, however it does.
struct Ticket<'h> {
    hub: &'h Hub,
    seat: Seat,
    number: u64,
}

impl Ticket<'_> {
    /// False if the hub has taken it to give it an answer.
    fn leave(&self) -> bool {
        let mut room = self.hub.room();
        let is_there = room.waiters.get(&self.seat).is_some_and(|waiter| waiter.number == self.number);
        is_there && room.waiters.remove(&self.seat).is_some()
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

impl News {
    async fn read(store: &Store) -> Result<News> {
        let due = orders::due(store).await?;
        let stops = orders::stop::all(store).await?;
        // Last, so that an order for a host that enrolled anew never goes to its old agent.
        let sql = "SELECT id FROM credentials WHERE revoked > $1";
        let revoked = sqlx::query_scalar(sql).bind(store::now() - store::milliseconds(RECENT));
        let revoked = revoked.fetch_all(store.read()).await?.into_iter().collect();
        let stops = stops.into_iter().map(|stop| (stop.tenant.clone().unwrap_or_default(), stop)).collect();
        Ok(News { due, stops, revoked })
    }

    fn stop_of(&self, tenant: &str) -> Option<&Stop> {
        self.stops.get("").or_else(|| self.stops.get(tenant))
    }

    fn concerns(&self, seat: &Seat, waiter: &Waiter) -> bool {
        self.due.contains_key(seat)
            || self.stop_of(&seat.tenant).is_some() != waiter.is_stopped
            || self.revoked.contains(&waiter.credential)
    }
}

impl Hub {
    pub fn start(store: Store) -> Hub {
        let hub = Hub { room: Arc::default(), hurry: Arc::default() };
        tokio::spawn(hub.clone().serve(store));
        hub
    }

    fn room(&self) -> MutexGuard<'_, Room> {
        self.room.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self) -> usize {
        self.room().waiters.len()
    }

    /// With no news by the end of `patience`, the agent is told what it believes already.
    pub async fn wait(
        &self,
        seat: Seat,
        credential: String,
        is_stopped: bool,
        patience: Duration,
    ) -> Result<Instructions> {
        let (answer, mut answered) = oneshot::channel();
        let ticket = {
            let mut room = self.room();
            room.arrivals += 1;
            let waiter = Waiter { number: room.arrivals, credential, is_stopped, answer };
            if room.known.concerns(&seat, &waiter) {
                self.hurry.notify_one();
            }
            room.waiters.insert(seat.clone(), waiter);
            Ticket { hub: self, seat, number: room.arrivals }
        };
        let answer = match tokio::time::timeout(patience, &mut answered).await {
            Ok(answer) => answer,
            Err(_) if !ticket.leave() => answered.await,
            Err(_) => return Ok(Instructions { stopped: is_stopped, ..Instructions::default() }),
        };
        answer.unwrap_or_else(|_| Err(Failure::conflict("another agent is waiting with this credential")))
    }

    async fn serve(self, store: Store) {
        let mut listener = store.bus.listen(Signal::Orders);
        loop {
            self.look(&store).await.unwrap_or_else(Failure::log);
            tokio::select! {
                () = listener.news() => {}
                () = self.hurry.notified() => {}
            }
        }
    }

    async fn look(&self, store: &Store) -> Result<()> {
        let arrivals = self.room().arrivals;
        let news = Arc::new(News::read(store).await?);
        let mut called: Vec<(Seat, Waiter)> = {
            let mut room = self.room();
            room.known = news.clone();
            let called = room.waiters.extract_if(|seat, waiter| {
                // One that came later may know more than this reading does, from another replica.
                let (is_concerned, is_late) = (news.concerns(seat, waiter), waiter.number > arrivals);
                if is_concerned && is_late {
                    self.hurry.notify_one();
                }
                is_concerned && !is_late
            });
            called.collect()
        };
        for (_, waiter) in called.extract_if(.., |(_, waiter)| news.revoked.contains(&waiter.credential)) {
            let _ = waiter.answer.send(Err(Failure::new(StatusCode::UNAUTHORIZED, "this agent is revoked")));
        }
        // In the table's order, so that each write touches few pages.
        called.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        while !called.is_empty() {
            answer(store, &news, called.split_off(called.len().saturating_sub(CLAIMS_AT_ONCE))).await;
        }
        Ok(())
    }
}

async fn answer(store: &Store, news: &News, called: Vec<(Seat, Waiter)>) {
    let present = called.iter().filter(|(_, waiter)| !waiter.answer.is_closed());
    let wanted =
        present.flat_map(|(seat, _)| news.due.get(seat).into_iter().flatten().map(move |due| (seat, due)));
    let wanted: Vec<_> = wanted.map(|(seat, due)| (seat.clone(), due.id.clone())).collect();
    let claimed = orders::claim(store, wanted).await;
    for (seat, waiter) in called {
        let instructions = claimed.as_ref().map_err(Failure::clone).map(|claimed| {
            let due = news.due.get(&seat).into_iter().flatten();
            let own = due.filter(|due| claimed.contains(&(seat.clone(), due.id.clone())));
            let stop = news.stop_of(&seat.tenant);
            Instructions {
                orders: own.map(|due| instruction(due)).collect(),
                stopped: stop.is_some(),
                reason: stop.map(Stop::describe),
            }
        });
        let _ = waiter.answer.send(instructions);
    }
}

fn instruction(due: &Due) -> Instruction {
    let seconds = u64::try_from(due.finish_by - store::now()).unwrap_or_default().div_ceil(1000);
    Instruction { id: due.id.clone(), action: due.action.clone(), seconds }
}
