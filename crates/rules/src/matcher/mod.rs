//! Decides which rules of a ruleset fire. It holds what may fire later, and has no clock of its own.

mod join;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::{BTreeMap, BTreeSet};

use aplomb_template::{Dict, Error, Value, dict};
use foldhash::HashMap;

use self::join::{Combination, Join, weight_of};
use crate::condition::follow;
use crate::event::{MAX_BYTES, Millis, weight};
use crate::rulebook::{Conditions, Ruleset, ThrottleKind, Trigger};

/// Counts events as they come.
pub type Serial = u64;

/// An event's serial, and the position of the rule that holds it. A fact belongs to no rule.
pub type Key = (Serial, Option<usize>);

#[derive(Clone)]
pub struct Held {
    /// For a throttle that has no more use for the event, its group.
    pub event: Value,
    pub since: Millis,
    /// How many events of a group have come.
    pub count: u64,
    /// It must outlive this process, since its source will not send it again.
    pub durable: bool,
}

pub struct Firing {
    pub rule: usize,
    /// Has one key, `event` or `events`.
    pub matched: Dict,
    pub durable: bool,
}

/// All that follows from a call, for the caller to take.
#[derive(Default)]
pub struct Effects {
    pub firings: Vec<Firing>,
    /// The durable entries that have come, changed or gone.
    pub touched: Vec<Key>,
    pub warnings: Vec<Error>,
}

/// What a rule makes of an event, worked out before anything changes.
enum Reaction {
    /// The event meets the condition at this position.
    Single(usize),
    Joined(Vec<Combination>),
    /// An earlier rule took the event. As in ansible-rulebook, the partners that it had here are used up too.
    Forestalled(Vec<Combination>),
}

struct Plan {
    reactions: Vec<(usize, Reaction)>,
    /// No `all` may keep the event.
    is_used_up: bool,
}

#[derive(Default)]
struct RuleState {
    join: Option<Join>,
    groups: HashMap<Value, Serial>,
    /// When the window of `once_after` opened.
    opened: Option<Millis>,
}

pub struct Matcher {
    rules: Vec<RuleState>,
    held: BTreeMap<Key, Held>,
    deadlines: BTreeSet<(Millis, Key)>,
    bytes: usize,
    next_serial: Serial,
    pub effects: Effects,
}

impl Matcher {
    pub fn new(set: &Ruleset) -> Matcher {
        let rules = set.rules.iter().map(|rule| RuleState {
            join: joined(&rule.trigger).map(|conditions| Join::new(&conditions.tests)),
            ..RuleState::default()
        });
        let (held, deadlines) = Default::default();
        Matcher {
            rules: rules.collect(),
            held,
            deadlines,
            bytes: 0,
            next_serial: 0,
            effects: Effects::default(),
        }
    }

    /// How many entries it holds, and roughly their bytes.
    pub fn size(&self) -> (usize, usize) {
        (self.held.len(), self.bytes)
    }

    pub fn held(&self, key: &Key) -> Option<&Held> {
        self.held.get(key)
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    /// Whether it would have to hold more for this event.
    pub fn would_grow(&self, set: &Ruleset, event: &Value) -> bool {
        let plan = self.plan(set, event, false);
        plan.reactions.iter().any(|(rule, reaction)| match (&set.rules[*rule].trigger, reaction) {
            (Trigger::Throttled(_, throttle), _) => {
                !self.rules[*rule].groups.contains_key(&throttle.group_of(event))
            }
            (Trigger::NotAll(..), Reaction::Joined(combinations)) => combinations.is_empty(),
            (Trigger::All(..), _) => !plan.is_used_up,
            _ => false,
        })
    }

    /// A fact stays until it is retracted, and no rule uses it up.
    pub fn offer(&mut self, set: &Ruleset, arrival: &Held, is_fact: bool) {
        self.expire(set, arrival.since);
        let Plan { reactions, is_used_up } = self.plan(set, &arrival.event, is_fact);
        let serial = self.next_serial;
        self.next_serial += 1;
        let mut used = BTreeSet::new();
        for (rule, reaction) in reactions {
            match (&set.rules[rule].trigger, reaction) {
                (Trigger::Throttled(conditions, throttle), _) => {
                    self.throttle(set, (serial, rule), conditions, throttle, arrival);
                }
                (Trigger::Any(conditions), Reaction::Single(position)) => {
                    self.fire(rule, conditions.one(position, arrival.event.clone()), arrival.durable);
                }
                (Trigger::NotAll(..), Reaction::Joined(combinations)) if !combinations.is_empty() => {
                    combinations
                        .iter()
                        .flatten()
                        .for_each(|(serial, _)| _ = self.release(set, (*serial, Some(rule))));
                }
                (Trigger::NotAll(..), _) => self.hold(set, (serial, Some(rule)), arrival.clone()),
                (Trigger::All(conditions, _), Reaction::Joined(combinations)) => {
                    used.extend(combinations.iter().flatten().map(|(serial, _)| *serial));
                    self.fire_combinations(set, rule, conditions, combinations, arrival.durable);
                    if !is_used_up && !is_fact {
                        self.hold(set, (serial, Some(rule)), arrival.clone());
                    }
                }
                (_, Reaction::Forestalled(combinations)) => {
                    used.extend(combinations.iter().flatten().map(|(serial, _)| *serial));
                }
                _ => {}
            }
        }
        if is_fact {
            self.hold(set, (serial, None), arrival.clone());
        }
        used.into_iter().filter(|_| !set.matches_many).for_each(|serial| self.use_up(set, serial));
    }

    fn plan(&self, set: &Ruleset, event: &Value, is_fact: bool) -> Plan {
        let can_be_used_up = !is_fact && !set.matches_many;
        let (mut plan, mut is_taken) = (Plan { reactions: Vec::new(), is_used_up: false }, false);
        for (position, rule) in set.rules.iter().enumerate() {
            let reaction = match &rule.trigger {
                Trigger::All(conditions, _) if is_taken => {
                    self.join(position, conditions, event).map(Reaction::Forestalled)
                }
                // `not_all` sees every event, or one that an earlier rule took would seem to be missing.
                Trigger::All(conditions, _) | Trigger::NotAll(conditions, _) => {
                    self.join(position, conditions, event).map(Reaction::Joined)
                }
                Trigger::Any(conditions) | Trigger::Throttled(conditions, _) if !is_taken => {
                    conditions.first_met(event).map(Reaction::Single)
                }
                _ => None,
            };
            let Some(reaction) = reaction else { continue };
            let (takes, completes) = match &reaction {
                Reaction::Joined(combinations) => {
                    (combinations.iter().any(is_distinct), !combinations.is_empty())
                }
                _ => (true, true),
            };
            is_taken |= takes && can_be_used_up;
            plan.is_used_up |= completes && can_be_used_up;
            plan.reactions.push((position, reaction));
        }
        plan
    }

    /// What the event completes, if it fits any of the conditions.
    fn join(&self, rule: usize, conditions: &Conditions, event: &Value) -> Option<Vec<Combination>> {
        let places = Some(Join::places(&conditions.tests, event)).filter(|places| *places != 0)?;
        Some(self.rules[rule].join.as_ref()?.combinations(&conditions.tests, self.next_serial, event, places))
    }

    fn fire(&mut self, rule: usize, matched: Dict, durable: bool) {
        self.effects.firings.push(Firing { rule, matched, durable });
    }

    fn fire_combinations(
        &mut self,
        set: &Ruleset,
        rule: usize,
        conditions: &Conditions,
        all: Vec<Combination>,
        durable: bool,
    ) {
        let mut warn =
            |message: &str| self.effects.warnings.push(Error::invalid(message).at(&set.rules[rule].origin));
        if all.iter().map(weight_of).sum::<usize>() >= MAX_BYTES {
            warn("an event has too many partners: after 64 MiB of firings, the rest do not fire");
        }
        if !all.is_empty() && !all.iter().any(is_distinct) {
            warn(
                "one event met several conditions of `all`, which needs a separate event for each; it did not fire",
            );
        }
        for combination in all.into_iter().filter(is_distinct) {
            let is_durable =
                |(serial, _): &(Serial, Value)| self.entries_of(*serial).any(|(_, held)| held.durable);
            let durable = durable || combination.iter().any(is_durable);
            let events =
                conditions.names.iter().cloned().zip(combination.into_iter().map(|(_, event)| event));
            self.fire(rule, dict! { "events" => events.collect::<Dict>() }, durable);
        }
    }

    fn entries_of(&self, serial: Serial) -> impl Iterator<Item = (&Key, &Held)> {
        self.held.range((serial, None)..(serial + 1, None))
    }

    /// Takes an event from every `all` that it waits in.
    fn use_up(&mut self, set: &Ruleset, serial: Serial) {
        let is_all =
            |(_, rule): &Key| rule.is_some_and(|rule| matches!(set.rules[rule].trigger, Trigger::All(..)));
        let keys: Vec<Key> = self.entries_of(serial).map(|(key, _)| *key).filter(is_all).collect();
        keys.into_iter().for_each(|key| _ = self.release(set, key));
    }

    /// Takes back what an earlier process held, unless its rule has become one of another kind.
    pub fn restore(&mut self, set: &Ruleset, key: Key, held: Held) -> bool {
        let is_group = held.event.as_list().is_some();
        let fits = match key.1.map(|rule| &set.rules[rule].trigger) {
            Some(Trigger::Any(_) | Trigger::Absent(_)) => false,
            Some(Trigger::Throttled(_, throttle)) if throttle.kind != ThrottleKind::OnceAfter => is_group,
            _ => !is_group,
        };
        if fits {
            self.hold(set, key, held);
            self.effects.touched.clear();
        }
        fits
    }

    fn hold(&mut self, set: &Ruleset, key @ (serial, owner): Key, held: Held) {
        for rule in rules_holding(set, owner) {
            let state = &mut self.rules[rule];
            match (&set.rules[rule].trigger, &mut state.join) {
                (Trigger::Throttled(_, throttle), _) => {
                    state.groups.insert(throttle.group_of_held(&held), serial);
                    state.opened = Some(held.since);
                }
                (Trigger::All(conditions, _) | Trigger::NotAll(conditions, _), Some(join)) => {
                    join.insert(serial, &held.event, Join::places(&conditions.tests, &held.event));
                }
                _ => {}
            }
        }
        self.next_serial = self.next_serial.max(serial + 1);
        self.bytes += weight(&held.event);
        self.deadlines.extend(deadline(set, key, &held));
        self.effects.touched.extend(held.durable.then_some(key));
        self.held.insert(key, held);
    }

    fn release(&mut self, set: &Ruleset, key @ (serial, owner): Key) -> Option<Held> {
        let held = self.held.remove(&key)?;
        for rule in rules_holding(set, owner) {
            let state = &mut self.rules[rule];
            state.join.iter_mut().for_each(|join| join.remove(serial, &held.event));
            if let Trigger::Throttled(_, throttle) = &set.rules[rule].trigger {
                state.groups.remove(&throttle.group_of_held(&held));
                state.opened.take_if(|_| state.groups.is_empty());
            }
        }
        self.bytes -= weight(&held.event);
        deadline(set, key, &held).map(|deadline| self.deadlines.remove(&deadline));
        self.effects.touched.extend(held.durable.then_some(key));
        Some(held)
    }

    /// Ends the windows that are over.
    pub fn expire(&mut self, set: &Ruleset, now: Millis) {
        while let Some(&(_, key @ (_, Some(rule)))) =
            self.deadlines.first().filter(|(deadline, _)| *deadline <= now)
        {
            match &set.rules[rule].trigger {
                Trigger::Throttled(conditions, throttle) => self.end_window(set, key, conditions, throttle),
                Trigger::NotAll(conditions, _) => {
                    let Some(held) = self.release(set, key) else { return };
                    if let Some(position) =
                        conditions.tests.iter().position(|test| test.may_hold(&held.event))
                    {
                        self.fire(rule, conditions.one(position, held.event), held.durable);
                    }
                }
                _ => _ = self.release(set, key),
            }
        }
    }

    /// Removes the facts that have these keys and values, and unless `partial` no others.
    pub fn retract(&mut self, set: &Ruleset, wanted: &Dict, partial: bool) {
        let is_wanted = |fact: &Dict| {
            wanted.iter().all(|(key, value)| fact.get(key) == Some(value))
                && (partial
                    || fact.keys().all(|key| wanted.contains_key(key) || key.as_str() == Some("meta")))
        };
        let facts = self.facts().filter(|(_, held)| held.event.as_dict().is_some_and(is_wanted));
        for key in facts.map(|(key, _)| *key).collect::<Vec<_>>() {
            let fact = self.release(set, key);
            self.fire_absences(set, fact);
        }
    }

    fn facts(&self) -> impl Iterator<Item = (&Key, &Held)> {
        self.held.iter().filter(|((_, rule), _)| rule.is_none())
    }

    /// At the start, and after the last fact with an attribute is retracted.
    pub fn fire_absences(&mut self, set: &Ruleset, retracted: Option<Held>) {
        for (position, rule) in set.rules.iter().enumerate() {
            let Trigger::Absent(attribute) = &rule.trigger else { continue };
            let has_it = |fact: &Held| follow(&fact.event, attribute).is_some();
            if retracted.as_ref().is_none_or(has_it) && !self.facts().any(|(_, fact)| has_it(fact)) {
                let event =
                    retracted.as_ref().map_or_else(|| Dict::default().into(), |fact| fact.event.clone());
                self.fire(
                    position,
                    dict! { "event" => event },
                    retracted.as_ref().is_some_and(|fact| fact.durable),
                );
            }
        }
    }
}

impl Conditions {
    fn first_met(&self, event: &Value) -> Option<usize> {
        self.tests.iter().position(|test| test.holds(event))
    }

    /// What actions get for an event that met the condition at this position.
    fn one(&self, position: usize, event: Value) -> Dict {
        match self.names.get(position) {
            Some(name) => dict! { "events" => dict! { name.clone() => event } },
            None => dict! { "event" => event },
        }
    }
}

fn joined(trigger: &Trigger) -> Option<&Conditions> {
    match trigger {
        Trigger::All(conditions, _) | Trigger::NotAll(conditions, _) => Some(conditions),
        _ => None,
    }
}

/// A fact waits in every `all`.
fn rules_holding(set: &Ruleset, owner: Option<usize>) -> impl Iterator<Item = usize> {
    let candidates = owner.map_or(0..set.rules.len(), |rule| rule..rule + 1);
    candidates.filter(move |rule| owner.is_some() || matches!(set.rules[*rule].trigger, Trigger::All(..)))
}

fn deadline(set: &Ruleset, key: Key, held: &Held) -> Option<(Millis, Key)> {
    let length = match &set.rules[key.1?].trigger {
        Trigger::All(_, length) | Trigger::NotAll(_, length) => *length,
        Trigger::Throttled(_, throttle) => throttle.window.length,
        Trigger::Any(_) | Trigger::Absent(_) => 0,
    };
    Some((held.since.saturating_add(length), key))
}

fn is_distinct(combination: &Combination) -> bool {
    combination
        .iter()
        .enumerate()
        .all(|(at, (serial, _))| combination[..at].iter().all(|(other, _)| other != serial))
}
