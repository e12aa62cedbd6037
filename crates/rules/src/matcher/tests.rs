//! `tests/rulebooks` compares matching with ansible-rulebook. These are about what is held, and for how long.

use super::*;
use crate::rulebook::tests::{read, ruleset_text};

fn ruleset(trigger: &str) -> Ruleset {
    read(&ruleset_text("range: {limit: 1}", &format!("{trigger}, action: {{none: }}")))
        .unwrap()
        .rulesets
        .remove(0)
}

fn arrival(event: Dict, since: Millis) -> Held {
    Held { event: event.into(), since, count: 1, durable: true }
}

const JOINED: &str = "condition: {all: [event.a is defined, event.b == events.m_0.a], timeout: 1 second}";

#[test]
fn windows_end_on_the_millisecond_and_leave_nothing_behind() {
    let throttle =
        |kind| format!("condition: true, throttle: {{{kind}: 1 second, group_by_attributes: [event.k]}}");
    for (trigger, in_time, too_late) in [
        (JOINED.to_owned(), 1, 0),
        (JOINED.replace("all", "not_all"), 0, 2),
        (throttle("once_within"), 1, 2),
        (throttle("once_after"), 1, 2),
        (throttle("threshold: 2, accumulate_within"), 1, 0),
    ] {
        let set = ruleset(&trigger);
        for (second_at, firings) in [(999, in_time), (1000, too_late)] {
            let mut matcher = Matcher::new(&set);
            matcher.offer(&set, &arrival(dict! { "a" => 1 }, 0), false);
            matcher.offer(&set, &arrival(dict! { "b" => 1 }, second_at), false);
            matcher.expire(&set, 2000);
            assert_eq!(matcher.effects.firings.len(), firings, "{trigger} at {second_at}");
            assert_eq!((matcher.size(), matcher.next_deadline()), ((0, 0), None), "{trigger}");
        }
    }
}

#[test]
fn only_an_event_that_must_wait_needs_room() {
    let set = ruleset(JOINED);
    let mut matcher = Matcher::new(&set);
    matcher.offer(&set, &arrival(dict! { "a" => 1 }, 0), false);
    for (key, value, grows) in [("a", 2, true), ("b", 2, true), ("b", 1, false), ("c", 1, false)] {
        assert_eq!(matcher.would_grow(&set, &dict! { key => value }.into()), grows, "{key}: {value}");
    }
}

/// Trying every partner in turn would take 400 million steps.
#[test]
fn partners_are_looked_up() {
    let set = ruleset(JOINED);
    let mut matcher = Matcher::new(&set);
    for (key, value) in (0..20_000).map(|n| ("a", n)).chain((0..20_000).map(|n| ("b", n * 2))) {
        matcher.offer(&set, &arrival(dict! { key => value }, 0), false);
    }
    assert_eq!((matcher.effects.firings.len(), matcher.size().0), (10_000, 20_000));
}

#[test]
fn one_event_cannot_make_unbounded_firings() {
    let set = ruleset("condition: {all: [event.a is defined, event.b is defined]}");
    let mut matcher = Matcher::new(&set);
    (0..100).for_each(|n| matcher.offer(&set, &arrival(dict! { "a" => n }, 0), false));
    matcher.offer(&set, &arrival(dict! { "b" => "x".repeat(1 << 20) }, 0), false);
    assert_eq!(
        (matcher.effects.firings.len(), matcher.effects.warnings.len(), matcher.size().0),
        (64, 1, 36)
    );
}
