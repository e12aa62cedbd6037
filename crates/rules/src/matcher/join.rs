//! Finds the events that together meet a list of conditions.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_template::Value;
use foldhash::HashMap;

use super::Serial;
use crate::condition::{Comparison, Expr, Matched, Operand, Step, Test, follow};
use crate::event::{MAX_BYTES, weight};

/// The events that wait for partners.
pub struct Join {
    slots: Vec<Slot>,
    links: Vec<Link>,
}

/// For one condition.
struct Slot {
    /// A bit for each condition whose event it reads, its own too.
    reads: u64,
    members: BTreeMap<Serial, Value>,
}

/// Two conditions want an attribute to be equal, so partners can be looked up instead of tried in turn.
struct Link {
    slot: usize,
    attribute: Vec<Step>,
    by_value: HashMap<Value, BTreeSet<Serial>>,
    partner: usize,
    partner_attribute: Vec<Step>,
}

/// An event for each condition.
pub type Combination = Vec<(Serial, Value)>;

/// Each becomes a firing with a copy of its events, so a search stops once it has found [`MAX_BYTES`].
pub fn weight_of(combination: &Combination) -> usize {
    combination.iter().map(|(_, event)| weight(event)).sum()
}

impl Join {
    pub fn new(tests: &[Expr]) -> Join {
        let mut links = Vec::new();
        for (own, test) in tests.iter().enumerate() {
            for part in test.conjuncts() {
                let Expr::Test(Operand::Path(left), Test::Compare(Comparison::Equal, Operand::Path(right))) =
                    part
                else {
                    continue;
                };
                links.extend([(left, right), (right, left)].map(|(this, that)| Link {
                    slot: this.other.unwrap_or(own),
                    attribute: this.steps.clone(),
                    by_value: HashMap::default(),
                    partner: that.other.unwrap_or(own),
                    partner_attribute: that.steps.clone(),
                }));
            }
        }
        let slot = |(own, test): (usize, &Expr)| Slot {
            reads: test.others() | (1 << own),
            members: BTreeMap::new(),
        };
        Join { slots: tests.iter().enumerate().map(slot).collect(), links }
    }

    /// A bit for each condition that the event could meet.
    pub fn places(tests: &[Expr], event: &Value) -> u64 {
        tests.iter().enumerate().filter(|(_, test)| test.may_hold(event)).map(|(slot, _)| 1 << slot).sum()
    }

    pub fn insert(&mut self, serial: Serial, event: &Value, places: u64) {
        for (_, slot) in self.slots.iter_mut().enumerate().filter(|(at, _)| has(places, *at)) {
            slot.members.insert(serial, event.clone());
        }
        for link in self.links.iter_mut().filter(|link| has(places, link.slot)) {
            if let Some(value) = follow(event, &link.attribute) {
                link.by_value.entry(value.clone()).or_default().insert(serial);
            }
        }
    }

    pub fn remove(&mut self, serial: Serial, event: &Value) {
        self.slots.iter_mut().for_each(|slot| _ = slot.members.remove(&serial));
        for link in &mut self.links {
            let Some(value) = follow(event, &link.attribute) else { continue };
            if link
                .by_value
                .get_mut(value)
                .is_some_and(|serials| serials.remove(&serial) && serials.is_empty())
            {
                link.by_value.remove(value);
            }
        }
    }

    /// Every combination that a new event completes. As in ansible-rulebook, one event may stand in several places.
    pub fn combinations(
        &self,
        tests: &[Expr],
        serial: Serial,
        event: &Value,
        places: u64,
    ) -> Vec<Combination> {
        let count = tests.len();
        if (0..count).any(|slot| self.slots[slot].members.is_empty() && !has(places, slot)) {
            return Vec::new();
        }
        let (serials, events, found) = (vec![0; count], vec![None; count], Vec::new());
        let mut search =
            Search { join: self, tests, newcomer: (serial, event), places, serials, events, found, bytes: 0 };
        for slot in (0..count).filter(|slot| has(places, *slot)) {
            search.place(slot, (serial, event), 0);
            // From here on it is not in this place, so that nothing is found twice.
            search.places &= !(1 << slot);
        }
        search.found
    }
}

fn has(bits: u64, position: usize) -> bool {
    bits & (1 << position) != 0
}

struct Search<'a> {
    join: &'a Join,
    tests: &'a [Expr],
    newcomer: (Serial, &'a Value),
    places: u64,
    serials: Vec<Serial>,
    events: Vec<Option<&'a Value>>,
    found: Vec<Combination>,
    bytes: usize,
}

impl<'a> Search<'a> {
    fn place(&mut self, slot: usize, (serial, event): (Serial, &'a Value), filled: u64) {
        (self.serials[slot], self.events[slot]) = (serial, Some(event));
        let filled = filled | (1 << slot);
        let is_due = |own: &usize| {
            has(self.join.slots[*own].reads, slot) && self.join.slots[*own].reads & !filled == 0
        };
        let holds = |own: usize| {
            self.events[own]
                .is_some_and(|event| self.tests[own].holds_among(Matched { event, others: &self.events }))
        };
        if (0..self.tests.len()).filter(is_due).all(holds) {
            self.fill_next(filled);
        }
        self.events[slot] = None;
    }

    fn fill_next(&mut self, filled: u64) {
        let join = self.join;
        let link = join.links.iter().find(|link| has(filled, link.partner) && !has(filled, link.slot));
        let Some(slot) =
            link.map(|link| link.slot).or((0..self.tests.len()).find(|slot| !has(filled, *slot)))
        else {
            let events = self.events.iter().flatten().map(|event| Value::clone(event));
            let combination = self.serials.iter().copied().zip(events).collect();
            self.bytes += weight_of(&combination);
            return self.found.push(combination);
        };
        let members = &join.slots[slot].members;
        let candidates: Box<dyn Iterator<Item = &Serial>> = match link {
            Some(link) => {
                let wanted =
                    self.events[link.partner].and_then(|partner| follow(partner, &link.partner_attribute));
                Box::new(wanted.and_then(|wanted| link.by_value.get(wanted)).into_iter().flatten())
            }
            None => Box::new(members.keys()),
        };
        let newcomer = has(self.places, slot).then_some(self.newcomer);
        for candidate in candidates.map(|serial| (*serial, &members[serial])).chain(newcomer) {
            if self.bytes >= MAX_BYTES {
                return;
            }
            self.place(slot, candidate, filled);
        }
    }
}
