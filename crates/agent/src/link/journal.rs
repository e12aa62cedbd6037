//! The orders that the agent was handed, and the stop. Both outlast the process.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use aplomb_api::{Action, Instruction, Instructions, OrderResult, OrderState, Verdict};
use aplomb_template::Result;
use serde::{Deserialize, Serialize};

use crate::{Home, store};

/// Of orders whose result the server has yet to take, and of those remembered after that.
const MOST_ORDERS: usize = 200;
const LONGEST_TEXT: usize = 1000;
const LONGEST_WAIT: u64 = 7 * 86400;

#[derive(Default, Serialize, Deserialize)]
pub struct Journal {
    /// Who stopped the agents, and why.
    pub stop: Option<String>,
    /// Oldest first.
    orders: Vec<Entry>,
    /// Those that are still to be started, each with its last moment for that.
    #[serde(skip)]
    queue: VecDeque<(String, Action, Instant)>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: String,
    result: Option<OrderResult>,
    acknowledged: bool,
}

pub(super) fn clipped(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect::<String>().replace(char::is_control, " ")
}

/// Its words are logged and stored.
fn understand(action: serde_json::Value) -> std::result::Result<Action, String> {
    let mut words = action.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str());
    if words.any(|word| word != clipped(word)) {
        return Err("a name in it is too long, or has a control character".to_owned());
    }
    // An array would pass for an action too.
    let action = Some(action).filter(|action| action.is_object()).ok_or("it is no object")?;
    serde_json::from_value(action).map_err(|error| error.to_string())
}

impl Journal {
    pub fn read(home: &Home) -> Result<Journal> {
        Ok(store::load(&home.orders())?.unwrap_or_default())
    }

    pub(crate) fn save(&self, home: &Home) -> Result<()> {
        store::save(&home.orders(), self, true)
    }

    /// For the orders that an earlier process left open.
    pub(crate) fn give_up(&mut self) {
        for id in self.in_hand() {
            self.conclude(&id, OrderState::Unknown, "The agent was stopped before it had a result.", None);
        }
    }

    /// Says whether anything in it was news.
    pub(crate) fn hear(&mut self, heard: Instructions, now: Instant) -> bool {
        let is_news = heard.stopped != self.stop.is_some() || !heard.orders.is_empty();
        let reason = heard.reason.map(|reason| clipped(&reason)).or(self.stop.take());
        self.stop = heard.stopped.then(|| reason.unwrap_or_default());
        heard.orders.into_iter().take(MOST_ORDERS).for_each(|order| self.note(order, now));
        if self.stop.is_some() {
            self.close_queue(OrderState::Cancelled, "A stop came first.");
        }
        is_news
    }

    fn note(&mut self, Instruction { id, action, seconds }: Instruction, now: Instant) {
        let is_full = self.orders.iter().filter(|entry| !entry.acknowledged).count() >= MOST_ORDERS;
        if is_full || id != clipped(&id) {
            return;
        } else if let Some(known) = self.orders.iter_mut().find(|entry| entry.id == id) {
            // As from a server that was restored from a backup.
            if std::mem::take(&mut known.acknowledged) {
                self.conclude(&id, OrderState::Refused, "The agent has had an order with this id.", None);
            }
            return;
        }
        self.orders.push(Entry { id: id.clone(), result: None, acknowledged: false });
        match understand(action) {
            Ok(action) => {
                self.queue.push_back((id, action, now + Duration::from_secs(seconds.min(LONGEST_WAIT))))
            }
            Err(error) => self.conclude(
                &id,
                OrderState::Refused,
                &format!("The agent does not understand it: {error}."),
                None,
            ),
        }
    }

    pub(crate) fn close_queue(&mut self, state: OrderState, why: &str) {
        std::mem::take(&mut self.queue).iter().for_each(|(id, ..)| self.conclude(id, state, why, None));
    }

    pub(crate) fn has_next(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(crate) fn next(&mut self, now: Instant) -> Option<(String, Action)> {
        loop {
            let (id, action, last_moment) = self.queue.pop_front()?;
            if now <= last_moment {
                return Some((id, action));
            }
            self.conclude(&id, OrderState::Expired, "The agent was busy until it was too late.", None);
        }
    }

    /// The first result of an order stands.
    pub(crate) fn conclude(&mut self, id: &str, state: OrderState, detail: &str, verdict: Option<Verdict>) {
        if let Some(entry) = self.orders.iter_mut().find(|entry| entry.id == id) {
            entry.result.get_or_insert(OrderResult {
                id: id.to_owned(),
                state,
                detail: clipped(detail),
                verdict,
            });
        }
    }

    pub(crate) fn in_hand(&self) -> Vec<String> {
        self.orders.iter().filter(|entry| !entry.acknowledged).map(|entry| entry.id.clone()).collect()
    }

    pub(crate) fn unsent(&self) -> Vec<OrderResult> {
        self.orders
            .iter()
            .filter(|entry| !entry.acknowledged)
            .filter_map(|entry| entry.result.clone())
            .collect()
    }

    pub(crate) fn acknowledge(&mut self, sent: &[OrderResult]) {
        for entry in self.orders.iter_mut().filter(|entry| sent.iter().any(|result| result.id == entry.id)) {
            (entry.acknowledged, entry.result) = (true, None);
        }
        let surplus =
            self.orders.iter().filter(|entry| entry.acknowledged).count().saturating_sub(MOST_ORDERS);
        self.orders.extract_if(.., |entry| entry.acknowledged).take(surplus).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn heard(stopped: bool, orders: &[(&str, Value)]) -> Instructions {
        let order = |(id, action): &(&str, Value)| Instruction {
            id: (*id).into(),
            action: action.clone(),
            seconds: 9,
        };
        Instructions { orders: orders.iter().map(order).collect(), stopped, reason: None }
    }

    fn states(journal: &Journal) -> Vec<(String, OrderState)> {
        journal.unsent().into_iter().map(|result| (result.id, result.state)).collect()
    }

    #[test]
    fn an_order_starts_once_and_only_if_it_is_understood_and_in_time() {
        let (mut journal, now, check) = (Journal::default(), Instant::now(), json!({"kind": "check"}));
        let odd = [json!({"kind": "run", "playbook": "a.yml", "vars": {}}), json!({"kind": "shell"})];
        let orders =
            [("a", check.clone()), ("b", odd[0].clone()), ("c", odd[1].clone()), ("a", check.clone())];
        assert!(journal.hear(heard(false, &orders), now));
        assert_eq!([journal.next(now), journal.next(now)], [Some(("a".into(), Action::Check {})), None]);
        assert_eq!(states(&journal), [("b".into(), OrderState::Refused), ("c".into(), OrderState::Refused)]);
        journal.conclude("a", OrderState::Done, "", None);
        journal.acknowledge(&journal.unsent());
        journal.hear(heard(false, &orders[..1]), now);
        assert_eq!((journal.next(now), states(&journal)), (None, vec![("a".into(), OrderState::Refused)]));
        journal.acknowledge(&journal.unsent());

        journal.hear(heard(false, &[("late", check.clone())]), now);
        assert_eq!(journal.next(now + Duration::from_secs(10)), None);
        journal.hear(heard(true, &[("stopped", check)]), now);
        assert_eq!(journal.next(now), None);
        assert_eq!(
            states(&journal),
            [("late".into(), OrderState::Expired), ("stopped".into(), OrderState::Cancelled)]
        );
    }

    #[test]
    fn words_that_would_flood_or_forge_the_log_are_refused() {
        let run = |playbook: &str| json!({"kind": "run", "playbook": playbook});
        assert!(understand(run("my play é.yml")).is_ok());
        for action in [run("a\nb"), run(&"a".repeat(LONGEST_TEXT + 1)), json!(["run", "a\nb"])] {
            assert!(understand(action).is_err());
        }
    }

    #[test]
    fn the_samples_open_and_what_was_open_ends_unknown() {
        let home = Home::at(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1/enrolled"));
        let mut journal = Journal::read(&home).unwrap();
        journal.give_up();
        assert_eq!(states(&journal), [("b".into(), OrderState::Failed), ("c".into(), OrderState::Unknown)]);
        assert!(journal.stop.unwrap().ends_with("Fire"));
        assert_eq!(crate::link::Enrolment::read(&home).unwrap().unwrap().host, "web1");
    }
}
