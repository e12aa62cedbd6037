//! What one process leaves in the spool, and how the next takes it up.

use aplomb_template::{Dict, Error, Value, dict};
use jiff::Timestamp;

use super::Reactor;
use super::jobs::Job;
use crate::event::{Millis, time_text};
use crate::matcher::{Firing, Held, Key};
use crate::spool::{is_set, text_of};
use crate::{Outcome, Ran, Status};

/// An action that was running in this many crashes may be their cause.
const MAX_CRASHES: u64 = 3;

fn number(fields: &Dict, key: &str) -> Option<u64> {
    fields.get(key)?.as_int()?.try_into().ok()
}

impl Reactor {
    pub(super) fn store_held(&self, set: usize, (serial, rule): Key, held: Option<&Held>) {
        let rules = &self.book.rulesets[set];
        let (ruleset, rule) = (rules.name.as_str(), rule.map(|rule| rules.rules[rule].name.as_str()));
        let key = format!("held {serial} {ruleset}/{}", rule.unwrap_or_default());
        let mut spool = self.spool.borrow_mut();
        match held {
            None => spool.remove(&key),
            Some(held) if spool.has(&key) => spool.set(&key, dict! { "count" => held.count }),
            Some(Held { event, since, count, .. }) => {
                let mut fields = dict! { "serial" => serial, "ruleset" => ruleset, "rule" => rule };
                fields.extend(dict! { "event" => event.clone(), "since" => *since, "count" => *count });
                spool.set(&key, fields);
            }
        }
    }

    pub(super) fn recover(&self) {
        self.note_interruptions(true);
        let (live, mut lost) = (self.spool.borrow().live(), 0);
        for (key, fields) in live.into_iter().filter(|(key, _)| !key.starts_with(super::feed::POSITION)) {
            let is_action = fields.contains_key("action");
            if if is_action { self.resume(&fields) } else { self.hold_again(&fields) }.is_some() {
                continue;
            }
            match is_action {
                true => self.record_about(&fields, Status::Dropped, "the rulebook no longer has this action"),
                false => lost += 1,
            }
            self.spool.borrow_mut().remove(&key);
        }
        if lost > 0 {
            self.warn(Error::invalid(format!("held events are dropped, since their rules are gone: {lost}")));
        }
    }

    fn set_of(&self, fields: &Dict) -> Option<usize> {
        self.book.position_of(fields.get("ruleset")?.as_text()?).ok()
    }

    fn rule_named(&self, set: usize, name: &str) -> Option<usize> {
        self.book.rulesets[set].rules.iter().position(|rule| rule.name.as_str() == name)
    }

    fn resume(&self, fields: &Dict) -> Option<()> {
        let (set, serial, step) =
            (self.set_of(fields)?, number(fields, "serial")?, number(fields, "step")? as usize);
        let rule = self.rule_named(set, &text_of(fields, "rule")?)?;
        self.book.rulesets[set].rules[rule]
            .actions
            .get(step)
            .filter(|it| Some(it.title()) == text_of(fields, "action"))?;
        let firing = Firing { rule, matched: fields.get("matched")?.as_dict()?.clone(), durable: true };
        self.next_job.set(serial + 1);
        self.push(Job { serial, set, firing, step, weight: 0 });
        Some(())
    }

    fn hold_again(&self, fields: &Dict) -> Option<()> {
        let set = self.set_of(fields)?;
        let rule = match text_of(fields, "rule") {
            Some(name) => Some(self.rule_named(set, &name)?),
            None => None,
        };
        // The clock may have been set back.
        let since = (number(fields, "since")? as Millis).min(self.now());
        let held = Held {
            event: fields.get("event")?.clone(),
            since,
            count: number(fields, "count")?,
            durable: true,
        };
        let key = (number(fields, "serial")?, rule);
        self.sets[set].matcher.borrow_mut().restore(&self.book.rulesets[set], key, held).then_some(())
    }

    /// Every action that will not be taken up again gets its outcome.
    pub(super) fn leave(&self) {
        self.note_interruptions(false);
        let mut kept = 0;
        for mut job in self.sets.iter().flat_map(|set| set.queue.take()) {
            kept += usize::from(job.firing.durable);
            while !job.firing.durable
                && job.step < self.book.rulesets[job.set].rules[job.firing.rule].actions.len()
            {
                self.record(
                    self.outcome(&job, Ran::ending(Status::Dropped, "the rulebook was stopped")),
                    true,
                );
                job.step += 1;
            }
        }
        if kept > 0 {
            self.warn(Error::invalid(format!("queued actions will run at the next start: {kept}")));
        }
    }

    fn note_interruptions(&self, by_crash: bool) {
        let live = self.spool.borrow().live();
        for (key, fields) in live.iter().filter(|(_, fields)| is_set(fields, "running")) {
            let crashes = number(fields, "crashes").unwrap_or(0) + u64::from(by_crash);
            let runs_again =
                fields.get("matched").and_then(Value::as_dict).is_some() && crashes < MAX_CRASHES;
            let detail = match (by_crash, runs_again) {
                (true, true) => "the process died; it runs again",
                (true, false) => "the process died; it does not run again",
                (false, true) => "the rulebook was stopped; it runs again at the next start",
                (false, false) => "the rulebook was stopped",
            };
            self.record_about(fields, Status::Interrupted, detail);
            match runs_again {
                true => self.spool.borrow_mut().set(key, dict! { "running" => false, "crashes" => crashes }),
                false => self.spool.borrow_mut().remove(key),
            }
        }
    }

    fn record_about(&self, fields: &Dict, status: Status, detail: &str) {
        let time = time_text(Timestamp::now());
        self.record(Outcome { time, status, detail: detail.to_owned(), ..Outcome::from_dict(fields) }, true);
    }
}
