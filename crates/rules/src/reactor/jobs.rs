//! Takes each firing through its rule's actions, and records how each ends.

use std::rc::Rc;

use aplomb_template::{Dict, Error, Result, Text, Value, dict};
use jiff::Timestamp;

use super::{Reactor, add, subtract};
use crate::event::{Stamp, dig, named_hosts, time_text, weight};
use crate::matcher::Firing;
use crate::rulebook::{Deed, Play, Posting, Rule};
use crate::{Notice, Outcome, Ran, Request, Status};

/// How many firings are handled before everything else has a turn. Rules may post events to each other for ever.
const TURN: usize = 256;

pub(super) struct Job {
    pub serial: u64,
    pub set: usize,
    pub firing: Firing,
    /// The position of the next action.
    pub step: usize,
    /// Its share of the queue's bytes.
    pub weight: usize,
}

impl Job {
    fn key(&self) -> String {
        format!("action {}", self.serial)
    }

    fn events(&self) -> impl Iterator<Item = &Value> {
        let matched = &self.firing.matched;
        let several = matched.get("events").and_then(Value::as_dict).into_iter().flat_map(Dict::values);
        matched.get("event").into_iter().chain(several)
    }
}

impl Reactor {
    fn rule_of(&self, job: &Job) -> &Rule {
        &self.book.rulesets[job.set].rules[job.firing.rule]
    }

    pub(super) fn enqueue(&self, set: usize, mut firing: Firing) {
        firing.durable = firing.durable && !firing.matched.values().any(Value::holds_secret);
        let job =
            Job { serial: self.next_job.replace(self.next_job.get() + 1), set, firing, step: 0, weight: 0 };
        if job.firing.durable {
            self.store(&job, dict! { "matched" => job.firing.matched.clone() });
        }
        self.push(job);
    }

    pub(super) fn push(&self, mut job: Job) {
        let state = &self.sets[job.set];
        job.weight = job.events().map(weight).sum();
        add(&state.queued_bytes, job.weight);
        state.queue.borrow_mut().push_back(job);
    }

    /// Notes in the spool which action is next.
    fn store(&self, job: &Job, more: Dict) {
        let mut fields = self.outcome(job, Ran::default()).to_dict();
        fields
            .retain(|key, _| matches!(key.as_str(), Some("time" | "ruleset" | "rule" | "action" | "events")));
        fields.extend(dict! { "serial" => job.serial, "step" => job.step }.into_iter().chain(more));
        self.spool.borrow_mut().set(&job.key(), fields);
    }

    /// Starts all that can start.
    pub(super) fn pump(self: &Rc<Self>) {
        for turn in 0..TURN {
            let Some(job) = self.next_job(turn) else { return };
            self.advance(job);
        }
        self.wake.notify_one();
    }

    /// Rulesets take turns.
    fn next_job(&self, turn: usize) -> Option<Job> {
        let mut order = (0..self.sets.len()).map(|offset| (turn + offset) % self.sets.len());
        order.find_map(|set| {
            let is_parallel = self.book.rulesets[set].is_parallel.unwrap_or(self.limits.parallel_by_default);
            let state = &self.sets[set];
            let has_room = state.running.get() < if is_parallel { self.limits.concurrent } else { 1 };
            let job = (has_room && !self.is_overdue()).then(|| state.queue.borrow_mut().pop_front())??;
            subtract(&state.queued_bytes, job.weight);
            Some(job)
        })
    }

    /// Goes through the actions up to the first that takes time.
    fn advance(self: &Rc<Self>, mut job: Job) {
        while let Some(action) = self.rule_of(&job).actions.get(job.step) {
            let done = match action.render(&job.firing.matched, &self.book.variables) {
                Ok(Deed::Play(play)) => return self.start_play(job, play),
                deed => deed.and_then(|deed| self.perform(&job, deed)),
            };
            let ran = done.map_or_else(|error| Ran::failed(&error), |()| Ran::default());
            self.finish_step(&mut job, ran, false);
        }
    }

    fn perform(&self, job: &Job, deed: Deed) -> Result<()> {
        match deed {
            Deed::Post(posting, event) => self.post(job, &posting, event)?,
            Deed::Retract { ruleset, fact, partial } => {
                self.matching(self.target(job, &ruleset)?, |matcher, rules| {
                    matcher.retract(rules, &fact, partial)
                });
            }
            Deed::Print { label, values, pretty } => {
                let (ruleset, rule) = (&self.book.rulesets[job.set].name, &self.rule_of(job).name);
                for value in &values {
                    self.runner.tell(Notice::Printed {
                        ruleset,
                        rule,
                        label: label.as_deref(),
                        value,
                        pretty,
                    });
                }
            }
            Deed::Shutdown { delay, message } => {
                let why = format!("the rule `{}` shuts it down", self.rule_of(job).name);
                self.shut_down(delay, message.as_deref().unwrap_or(&why));
            }
            Deed::Play(_) | Deed::Nothing => {}
        }
        Ok(())
    }

    fn target(&self, job: &Job, ruleset: &Option<Text>) -> Result<usize> {
        ruleset.as_ref().map_or(Ok(job.set), |name| self.book.position_of(name))
    }

    fn post(&self, job: &Job, posting: &Posting, event: Dict) -> Result<()> {
        let set = self.target(job, &posting.ruleset)?;
        let event = Stamp::new(self.rule_of(job).actions[job.step].kind(), "internal").on(event);
        // An action cannot wait for the queue that it blocks, so it may go past the limit of sources.
        if self.is_backed_up(set, 2) || self.cannot_hold(set, &event) || posting.as_fact && self.is_full(set)
        {
            return Err(Error::invalid(format!(
                "the ruleset `{}` has no room",
                self.book.rulesets[set].name
            )));
        }
        self.offer(set, event, job.firing.durable, posting.as_fact);
        Ok(())
    }

    fn start_play(self: &Rc<Self>, mut job: Job, play: Box<Play>) {
        self.store(&job, dict! { "running" => true });
        if let Err(error) = self.write() {
            return self.fail(error);
        }
        add(&self.sets[job.set].running, 1);
        let reactor = self.clone();
        tokio::task::spawn_local(async move {
            let ran = reactor.play_under_lock(&job, &play).await;
            reactor.finish_step(&mut job, ran, true);
            subtract(&reactor.sets[job.set].running, 1);
            reactor.advance(job);
            reactor.wake.notify_one();
        });
    }

    async fn play_under_lock(&self, job: &Job, play: &Play) -> Ran {
        let Some(name) = &play.lock else { return self.play(job, play).await };
        let locks = &self.sets[job.set].locks;
        let lock = locks.borrow_mut().entry(name.clone()).or_default().clone();
        let ran = {
            let _turn = lock.lock().await;
            self.play(job, play).await
        };
        drop(lock);
        locks.borrow_mut().retain(|_, lock| Rc::strong_count(lock) > 1);
        ran
    }

    async fn play(&self, job: &Job, play: &Play) -> Ran {
        let (request, rule) = (self.request(job, play), self.rule_of(job));
        let (ruleset, action) = (&self.book.rulesets[job.set].name, rule.actions[job.step].title());
        let mut retries_left = play.retries;
        let mut ran = loop {
            self.runner.tell(Notice::Started { ruleset, rule: &rule.name, action: &action });
            let mut ran = self.runner.run(&request).await;
            if ran.status != Status::Failed || retries_left == 0 {
                break ran;
            }
            retries_left -= 1;
            ran.detail.push_str("; it is tried again");
            self.record(self.outcome(job, ran), true);
            self.wake.notify_one();
            tokio::time::sleep(play.delay).await;
        };
        let results = std::mem::take(&mut ran.results);
        let mut postings =
            play.postings.iter().flat_map(|posting| results.iter().map(move |result| (posting, result)));
        match postings.try_for_each(|(posting, result)| self.post(job, posting, result.clone())) {
            Ok(()) => ran,
            Err(error) => Ran {
                run: ran.run,
                hosts: ran.hosts,
                ..Ran::failed(&error.context("its results were not posted"))
            },
        }
    }

    fn request(&self, job: &Job, play: &Play) -> Request {
        let (rules, rule) = (&self.book.rulesets[job.set], self.rule_of(job));
        let mut about = play.matched.clone();
        about.extend(dict! { "rule" => rule.name.as_str(), "ruleset" => rules.name.as_str() });
        Request {
            work: play.work.clone(),
            rule: rule.name.to_string(),
            pattern: rules.hosts.clone(),
            names: named_hosts(job.events()),
            extra_vars: play.extra_vars.clone().into_iter().chain(dict! { "ansible_eda" => about }).collect(),
            verbosity: play.verbosity,
            wants_results: !play.postings.is_empty(),
        }
    }

    fn finish_step(&self, job: &mut Job, ran: Ran, is_play: bool) {
        let is_notable = is_play || ran.status != Status::Ok;
        self.record(self.outcome(job, ran), is_notable);
        job.step += 1;
        if job.firing.durable && job.step < self.rule_of(job).actions.len() {
            self.store(job, dict! { "running" => false, "crashes" => 0 });
        } else if job.firing.durable || is_play {
            self.spool.borrow_mut().remove(&job.key());
        }
    }

    pub(super) fn outcome(&self, job: &Job, ran: Ran) -> Outcome {
        let rule = self.rule_of(job);
        Outcome {
            time: time_text(Timestamp::now()),
            ruleset: self.book.rulesets[job.set].name.to_string(),
            rule: rule.name.to_string(),
            action: rule.actions[job.step].title(),
            status: ran.status,
            detail: if ran.detail.is_empty() { ran.detail } else { self.book.variables.masked(&ran.detail) },
            events: job
                .events()
                .filter_map(|event| dig(event, ["meta", "uuid"]))
                .map(Value::to_string)
                .collect(),
            hosts: ran.hosts,
            run: ran.run,
        }
    }

    pub(super) fn record(&self, outcome: Outcome, is_notable: bool) {
        self.spool.borrow_mut().note(&outcome);
        if is_notable {
            self.runner.tell(Notice::Ended(&outcome));
        }
    }
}
