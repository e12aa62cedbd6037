//! Tells when something else keeps changing a resource back.

use std::collections::BTreeMap;

use aplomb_protocol::Resource;
use aplomb_protocol::ledger::Time;

/// Long enough for another tool that runs every half hour.
const WINDOW: Time = 2 * 60 * 60;
const MOST_OF_ONE_EDIT: usize = 3;
const MOST_OF_ANY: usize = 12;

/// The recent repairs of each resource: when, and of which edit.
#[derive(Default)]
pub struct Fights(BTreeMap<Resource, Vec<(Time, u64)>>);

impl Fights {
    pub fn note(&mut self, resource: &Resource, signature: u64, now: Time) {
        self.0
            .entry(resource.clone())
            .or_insert_with(|| Vec::with_capacity(MOST_OF_ANY))
            .push((now, signature));
    }

    pub fn is_lost(&self, resource: &Resource, signature: u64) -> bool {
        let repairs = self.0.get(resource).map_or(&[][..], Vec::as_slice);
        repairs.len() >= MOST_OF_ANY
            || repairs.iter().filter(|(_, edit)| *edit == signature).count() >= MOST_OF_ONE_EDIT
    }

    pub fn forget_old(&mut self, now: Time) {
        self.0.retain(|_, repairs| {
            repairs.retain(|(time, _)| now - time < WINDOW);
            !repairs.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_edit_thrice_or_any_a_dozen_times_is_a_fight() {
        let resource: Resource = "/a".parse().unwrap();
        for (edits, pause, next, expected) in [
            (vec![1, 1], 1, 1, false),
            (vec![1, 1, 1], 1800, 1, true),
            (vec![1, 1, 1], 1, 2, false),
            (vec![1, 1, 1], 3600, 1, false),
            ((1..12).collect(), 1, 0, false),
            ((1..13).collect(), 1, 0, true),
        ] {
            let (mut fights, mut now) = (Fights::default(), 0);
            for edit in &edits {
                fights.note(&resource, *edit, now);
                now += pause;
            }
            fights.forget_old(now);
            assert_eq!(fights.is_lost(&resource, next), expected, "{edits:?} {pause}");
        }
    }
}
