//! Throttles. Each group has one held entry, for as long as its window is open.

use aplomb_template::{Dict, Value, dict};

use super::{Held, Key, Matcher, Serial};
use crate::condition::follow;
use crate::event::meta_of;
use crate::rulebook::{Conditions, Ruleset, Throttle, ThrottleKind};

impl Throttle {
    pub(super) fn group_of(&self, event: &Value) -> Value {
        self.group_by.iter().map(|attribute| follow(event, attribute).cloned()).collect()
    }

    pub(super) fn group_of_held(&self, held: &Held) -> Value {
        if held.event.as_list().is_some() { held.event.clone() } else { self.group_of(&held.event) }
    }

    /// The event, with the throttle's figures in `meta.rule_engine`.
    fn annotate(&self, event: &Value, count: u64) -> Value {
        let window = self.window.label.clone();
        let figures = match self.kind {
            ThrottleKind::OnceWithin => dict! { "once_within_time_window" => window },
            ThrottleKind::OnceAfter => {
                dict! { "once_after_time_window" => window, "events_in_window" => count }
            }
            ThrottleKind::Accumulate { threshold } => {
                dict! { "accumulate_within_time_window" => window, "threshold" => threshold }
            }
        };
        let mut event = event.as_dict().cloned().unwrap_or_default();
        meta_of(&mut event).insert("rule_engine".into(), figures.into());
        event.into()
    }
}

impl Conditions {
    fn one_of_any(&self, event: Value) -> Dict {
        self.one(self.first_met(&event).unwrap_or(0), event)
    }
}

impl Matcher {
    pub(super) fn throttle(
        &mut self,
        set: &Ruleset,
        (serial, rule): (Serial, usize),
        conditions: &Conditions,
        throttle: &Throttle,
        arrival: &Held,
    ) {
        let (group, state) = (throttle.group_of(&arrival.event), &self.rules[rule]);
        let key = (state.groups.get(&group).copied().unwrap_or(serial), Some(rule));
        let count = match (self.held.get_mut(&key), throttle.kind) {
            (Some(_), ThrottleKind::OnceWithin) => return,
            (Some(held), _) => {
                held.count += 1;
                held.durable |= arrival.durable;
                self.effects.touched.extend(held.durable.then_some(key));
                held.count
            }
            (None, ThrottleKind::OnceAfter) => {
                return self.hold(
                    set,
                    key,
                    Held { since: state.opened.unwrap_or(arrival.since), ..arrival.clone() },
                );
            }
            (None, _) => {
                self.hold(set, key, Held { event: group, ..arrival.clone() });
                1
            }
        };
        match throttle.kind {
            ThrottleKind::OnceWithin => {}
            ThrottleKind::Accumulate { threshold } if count >= threshold => _ = self.release(set, key),
            _ => return,
        }
        self.fire(rule, conditions.one_of_any(throttle.annotate(&arrival.event, count)), arrival.durable);
    }

    pub(super) fn end_window(
        &mut self,
        set: &Ruleset,
        key: Key,
        conditions: &Conditions,
        throttle: &Throttle,
    ) {
        let (Some(rule), ThrottleKind::OnceAfter) = (key.1, throttle.kind) else {
            return drop(self.release(set, key));
        };
        let mut serials: Vec<Serial> = self.rules[rule].groups.values().copied().chain([key.0]).collect();
        serials.sort_unstable();
        let groups: Vec<Held> =
            serials.into_iter().filter_map(|serial| self.release(set, (serial, key.1))).collect();
        let events = groups.iter().map(|held| throttle.annotate(&held.event, held.count));
        let matched = match &groups[..] {
            [only] => conditions.one_of_any(throttle.annotate(&only.event, only.count)),
            _ => dict! { "events" => (0..).map(|at| format!("m_{at}").into()).zip(events).collect::<Dict>() },
        };
        self.fire(rule, matched, groups.iter().any(|held| held.durable));
    }
}
