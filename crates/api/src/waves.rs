//! Which host goes when, and when a wave has passed. Pushed rollouts and those across agents share this.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// `rollout.waves` and `rollout.apart`, with each group as its hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    pub waves: Vec<Size>,
    pub apart: Vec<BTreeSet<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Size {
    Count(usize),
    Percent(f64),
    Among(BTreeSet<String>),
}

/// The hosts that have no wave yet, each with the `apart` groups that it is in.
struct Queue<'a> {
    rest: Vec<(&'a str, Vec<usize>)>,
    waves: Vec<Vec<String>>,
    most: usize,
}

impl Size {
    fn count(&self, total: usize) -> Option<usize> {
        match self {
            Size::Count(count) => Some((*count).max(1)),
            Size::Percent(part) => Some(((part * total as f64 / 100.0) as usize).max(1)),
            Size::Among(_) => None,
        }
    }

    fn names(&self, host: &str) -> bool {
        matches!(self, Size::Among(own) if own.contains(host))
    }
}

impl Layout {
    /// Hosts that come first go first. `None` if that takes more than `most` waves.
    pub fn cut(&self, hosts: &[&str], most: usize) -> Option<Vec<Vec<String>>> {
        let mut groups = HashMap::<&str, Vec<usize>>::new();
        for (group, members) in self.apart.iter().enumerate() {
            members.iter().for_each(|host| groups.entry(host).or_default().push(group));
        }
        let rest = hosts.iter().map(|host| (*host, groups.remove(host).unwrap_or_default())).collect();
        let mut queue = Queue { rest, waves: Vec::new(), most };
        for (position, size) in self.waves.iter().enumerate() {
            match size.count(hosts.len()) {
                None => while queue.take(usize::MAX, |host| size.names(host)) {},
                Some(count) => queue.take_before(count, &self.waves[position..]),
            }
        }
        let last = self.waves.last().and_then(|last| last.count(hosts.len()));
        while queue.take(last.unwrap_or(usize::MAX), |_| true) {}
        queue.rest.is_empty().then_some(queue.waves)
    }
}

impl Queue<'_> {
    /// A group has its own turn, though a count comes before it.
    fn take_before(&mut self, count: usize, later: &[Size]) {
        if !self.take(count, |host| !later.iter().any(|size| size.names(host)))
            // With nobody else left, the count is a canary of the group that comes next.
            && let Some(next) = later.iter().find(|size| self.rest.iter().any(|(host, _)| size.names(host)))
        {
            self.take(count, |host| next.names(host));
        }
    }

    /// Makes the next wave, and says whether there was anyone for it.
    fn take(&mut self, count: usize, fits: impl Fn(&str) -> bool) -> bool {
        if self.waves.len() == self.most {
            return false;
        }
        let (mut wave, mut present) = (Vec::new(), HashSet::new());
        self.rest.retain(|(host, groups)| {
            let joins =
                wave.len() < count && fits(host) && groups.iter().all(|group| !present.contains(group));
            if joins {
                present.extend(groups.iter().copied());
                wave.push((*host).to_owned());
            }
            !joins
        });
        let is_wave = !wave.is_empty();
        self.waves.extend(is_wave.then_some(wave));
        is_wave
    }
}

/// Gates get `settle` to turn green, and must then stay so for `soak`.
pub struct Soak {
    settled: Instant,
    soak: Duration,
    green_since: Option<Instant>,
}

impl Soak {
    pub fn new(began: Instant, settle: Duration, soak: Duration) -> Soak {
        Soak { settled: began + settle, soak, green_since: None }
    }

    /// Whether the gates have passed, once that is decided. A round with an unknown reading is not green.
    pub fn judge(&mut self, round_began: Instant, is_green: bool) -> Option<bool> {
        if is_green {
            (round_began >= *self.green_since.get_or_insert(round_began) + self.soak).then_some(true)
        } else {
            (self.green_since.is_some() || round_began >= self.settled).then_some(false)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(hosts: &str) -> BTreeSet<String> {
        hosts.chars().map(String::from).collect()
    }

    #[test]
    fn every_host_has_one_wave_and_twins_never_share_it() {
        let (count, among) = (Size::Count, |hosts| Size::Among(group(hosts)));
        for (waves, apart, expected) in [
            (vec![count(1), count(2), count(9)], vec![], "a bc defg"),
            (vec![count(1), count(2)], vec![], "a bc de fg"),
            (vec![Size::Percent(1.0), Size::Percent(50.0)], vec![], "a bcd efg"),
            (vec![count(9)], vec!["abc", "fg"], "adef bg c"),
            (vec![among("fg"), count(3)], vec![], "fg abc de"),
            (vec![among("fg"), among("xy")], vec!["fg"], "f g abcde"),
            (vec![count(1), count(9), among("ab")], vec![], "c defg ab"),
            (vec![count(1), among("efg"), among("abcd")], vec![], "e fg abcd"),
            (vec![count(1)], vec![], "too many"),
        ] {
            let layout = Layout { waves, apart: apart.into_iter().map(group).collect() };
            let waves = layout.cut(&["a", "b", "c", "d", "e", "f", "g"], 4);
            let waves =
                waves.map(|waves| waves.iter().map(|wave| wave.concat()).collect::<Vec<_>>().join(" "));
            assert_eq!(waves.as_deref().unwrap_or("too many"), expected);
        }
    }

    #[test]
    fn gates_may_be_red_only_until_they_settle_or_first_turn_green() {
        // A round a second, with 2 s to settle and 2 s of soak.
        for (rounds, expected) in [
            ("GGGG", Some((2, true))),
            ("RRGGG", Some((4, true))),
            ("RRRG", Some((2, false))),
            ("GRGG", Some((1, false))),
            ("RGG", None),
        ] {
            let (began, two) = (Instant::now(), Duration::from_secs(2));
            let mut soak = Soak::new(began, two, two);
            let decided = (0..).zip(rounds.chars()).find_map(|(at, round)| {
                Some((at, soak.judge(began + Duration::from_secs(at), round == 'G')?))
            });
            assert_eq!(decided, expected, "{rounds}");
        }
    }
}
