//! Loops. As many items as can be rendered without each other's results go out as one message.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use aplomb_project::boolean;
use aplomb_project::playbook::{Loop, LoopSource, check_variable_name};
use aplomb_template::{Dict, Error, ErrorKind, Result, Scope, Value, dict};
use aplomb_transport::Target;

use super::{Call, Effect, Execution, Finished, Mode, Reply, skipped_by};
use crate::actions::Prepared;
use crate::variables::{Lead, not_yet_known, placeholder};
use crate::{Event, Status, redact};

/// Bounds the memory of one message, and the wait for its first result.
const MAX_BATCH: usize = 2048;

/// The loop's items and its `loop_control`, rendered.
struct Turns {
    items: Value,
    loop_var: Value,
    index_var: Option<Value>,
    extended: bool,
    all_items: bool,
    pause: f64,
}

/// What the finished items add up to.
#[derive(Default)]
struct Tally {
    results: Vec<Value>,
    effects: Vec<Effect>,
    changed: bool,
    ran: bool,
    worst: Option<Status>,
    any_not_ignored: bool,
    refused: bool,
    unknown: bool,
}

/// Items that are rendered and wait for the host, in order. Those with a reply only wait their turn.
#[derive(Default)]
struct Queue {
    items: VecDeque<(Arc<Dict>, Option<Reply>)>,
    calls: Vec<Call>,
}

impl Turns {
    fn variables(&self, index: usize) -> Dict {
        let items = self.items.as_items();
        let mut variables = dict! { self.loop_var.clone() => items[index].clone(), "ansible_loop_var" => self.loop_var.clone() };
        if let Some(name) = &self.index_var {
            variables.extend(dict! { name.clone() => index, "ansible_index_var" => name.clone() });
        }
        if self.extended {
            let left = items.len() - index;
            let mut about = dict! {
                "index" => index + 1, "index0" => index, "first" => index == 0, "last" => left == 1,
                "length" => items.len(), "revindex" => left, "revindex0" => left - 1,
            };
            about.extend(self.all_items.then(|| ("allitems".into(), self.items.clone())));
            about.extend(items.get(index + 1).map(|next| ("nextitem".into(), next.clone())));
            about.extend(index.checked_sub(1).map(|previous| ("previtem".into(), items[previous].clone())));
            variables.insert("ansible_loop".into(), about.into());
        }
        variables
    }
}

impl Execution<'_> {
    pub(super) async fn run_loop(&mut self, looping: &Loop) -> Finished {
        let turns = match self.turns(looping) {
            Ok(turns) => turns,
            // The condition may be there to guard against just this.
            Err(error) => {
                let guard = (error.kind() == ErrorKind::Undefined)
                    .then(|| self.vars.first_false(&self.task.context.when));
                let reply =
                    guard.and_then(Result::ok).flatten().map_or_else(|| Reply::of_error(error), skipped_by);
                return self.finish(reply, false);
            }
        };
        let break_when = looping.control.get("break_when").unwrap_or(&Value::None).as_items();
        let retries = !self.task.until.is_empty() || self.task.retries.is_some();
        let one_by_one = retries || !break_when.is_empty() || turns.pause > 0.0;
        let (mut tally, mut queue) = (Tally::default(), Queue::default());
        for index in 0..turns.items.as_items().len() {
            if let Mode::Scout(findings) = self.mode
                && !findings.borrow_mut().spend()
            {
                tally.unknown = true;
                break;
            }
            if tally.refused {
                break;
            }
            let item = Arc::new(turns.variables(index));
            if !one_by_one {
                self.enqueue(item, &mut queue, &mut tally).await;
                continue;
            }
            if index > 0 && turns.pause > 0.0 && !self.is_scout() && !self.flow.pretends() {
                self.sleep(Duration::from_secs_f64(turns.pause)).await;
            }
            self.vars.item = item;
            let mut reply = self.run_item().await;
            let breaks = self.breaks(break_when, &mut reply);
            self.record(reply, &mut tally);
            if breaks {
                break;
            }
        }
        self.flush(&mut queue, &mut tally).await;
        self.sum_up(tally)
    }

    fn turns(&self, looping: &Loop) -> Result<Turns> {
        let control = |key: &str| looping.control.get(key).map(|value| self.vars.resolve(value)).transpose();
        let flag = |key: &str| control(key)?.as_ref().map(boolean).transpose();
        let turns = Turns {
            items: self.items(&looping.source)?,
            loop_var: control("loop_var")?.unwrap_or_else(|| "item".into()),
            index_var: control("index_var")?,
            extended: flag("extended")?.unwrap_or(false),
            all_items: flag("extended_allitems")?.unwrap_or(true),
            pause: self.number(looping.control.get("pause"), "pause")?.unwrap_or(0.0),
        };
        turns.index_var.iter().chain([&turns.loop_var]).try_for_each(check_variable_name)?;
        Ok(turns)
    }

    fn items(&self, source: &LoopSource) -> Result<Value> {
        let templar = self.vars.templar();
        match source {
            LoopSource::List(list) => match templar.resolve(list)? {
                items if items.as_list().is_some() => Ok(items),
                other => Err(Error::invalid(format!(
                    "The `loop` value must resolve to a 'list', not '{}'.",
                    other.type_name()
                ))
                .at(list.as_text().and_then(|text| text.origin()))
                .with_hint("use `dict2items` for a mapping, or `query()` in place of `lookup()`")),
            },
            LoopSource::Lookup(name, terms) => {
                let lenient = name.ends_with("first_found");
                let terms = if lenient { templar.resolve_lenient(terms) } else { templar.resolve(terms) };
                let terms = terms.map_err(|error| error.rendering("template"))?;
                let terms = terms.as_list().unwrap_or(std::slice::from_ref(&terms));
                let found = self.vars.lookup(name, terms, &Dict::default());
                // A term that was left unrendered fails only in the lookup.
                templar.resolve(
                    &found.map_err(|error| if lenient { error.rendering("template") } else { error })?.into(),
                )
            }
        }
    }

    async fn enqueue(&mut self, item: Arc<Dict>, queue: &mut Queue, tally: &mut Tally) {
        self.vars.item = item.clone();
        let mut prepared = self.prepare();
        let must_wait = queue.calls.first().is_some_and(|first| match &prepared {
            Prepared::Ready(reply) => reply.is_unknown() && !self.is_scout(),
            Prepared::Call(call) => {
                call.manner.access.route != first.manner.access.route || queue.calls.len() >= MAX_BATCH
            }
            Prepared::Bridged(_) | Prepared::Pause(_) | Prepared::Wait(_) => true,
        });
        if must_wait {
            self.flush(queue, tally).await;
            self.vars.item = item.clone();
            if matches!(prepared, Prepared::Ready(_)) {
                prepared = self.prepare();
            }
        }
        let reply = match prepared {
            Prepared::Call(call) => {
                let lead =
                    if call.manner.access.route.target == Target::Local { Lead::Local } else { Lead::Remote };
                self.vars.lead = if self.is_scout() { self.vars.lead } else { lead };
                self.vars.carried.extend(self.task.register.clone().map(|name| (name.into(), placeholder())));
                queue.items.push_back((item, None));
                return queue.calls.push(*call);
            }
            Prepared::Ready(reply) => reply,
            Prepared::Bridged(task) => self.run_bridged(&task).await,
            Prepared::Pause(pause) => pause.wait(self.flow.run).await,
            Prepared::Wait(wait) => Box::pin(wait.carry_out(self)).await,
        };
        if queue.calls.is_empty() {
            let reply = self.judge(reply);
            self.record(reply, tally);
        } else {
            queue.items.push_back((item, Some(reply)));
        }
    }

    async fn flush(&mut self, queue: &mut Queue, tally: &mut Tally) {
        let Queue { mut items, calls } = std::mem::take(queue);
        self.vars.lead = self.settled_lead();
        let mut take = |execution: &mut Self, mut answer: Option<Reply>| {
            while let Some((item, ready)) =
                items.pop_front_if(|(_, ready)| ready.is_some() || answer.is_some())
            {
                execution.vars.item = item;
                let reply = execution.judge(ready.or_else(|| answer.take()).unwrap_or_default());
                execution.record(reply, tally);
            }
        };
        self.send(calls, &mut |execution, reply| take(execution, Some(reply))).await;
        take(self, None);
    }

    fn breaks(&mut self, conditions: &[Value], reply: &mut Reply) -> bool {
        if conditions.is_empty() {
            return false;
        }
        self.carry(reply);
        match self.vars.first_false(conditions) {
            Ok(failing) => {
                reply.fields.insert("break_when_result".into(), failing.is_none().into());
                failing.is_none()
            }
            Err(error) => {
                *reply = Reply::of_error(error);
                true
            }
        }
    }

    /// Takes in the result of the current item.
    fn record(&mut self, mut reply: Reply, tally: &mut Tally) {
        let ignored = self.settle_item(&mut reply);
        self.carry(&reply);
        if let Some(mut report) = self.report(&reply, ignored) {
            report.label = (!report.censored).then(|| self.label(&mut reply));
            self.flow.run.emit(Event::Item(report));
        }
        tally.changed |= reply.changed;
        tally.ran |= reply.status != Status::Skipped;
        tally.refused |= reply.refused;
        tally.unknown |= reply.is_unknown();
        if reply.has_failed() {
            tally.worst = tally.worst.filter(|worst| *worst == Status::Unreachable).or(Some(reply.status));
            tally.any_not_ignored |= !ignored;
        } else if let Some(effect) = reply.effect.take() {
            tally.effects.pop_if(|earlier| effect.supersedes(earlier));
            tally.effects.push(effect);
        }
        if self.task.register.is_some() || self.flow.run.host(self.host).rescues > 0 {
            let mut result = reply.result();
            result.extend(self.vars.item.iter().map(|(key, value)| (key.clone(), value.clone())));
            tally.results.push(result.into());
        }
    }

    fn label(&self, reply: &mut Reply) -> String {
        let written = self.task.looping.as_ref().and_then(|looping| looping.control.get("label"));
        let label = match written {
            Some(label) => self.vars.resolve(label).unwrap_or_else(|error| {
                reply.fields.insert("warnings".into(), Value::from_iter([error.message()]));
                format!("<{error}>").into()
            }),
            None => self.vars.item.first().map(|(_, item)| item.clone()).unwrap_or_default(),
        };
        redact::value(self.flow.run.loader.masker(), &label).to_string()
    }

    fn sum_up(&mut self, tally: Tally) -> Finished {
        let empty = tally.results.is_empty() && !tally.ran && self.vars.item.is_empty();
        let mut reply = match tally.worst {
            _ if tally.unknown && (self.is_scout() || tally.worst != Some(Status::Unreachable)) => {
                Reply::of_error(not_yet_known())
            }
            Some(status) => Reply {
                status,
                ..Reply::ok(dict! { "msg" => "One or more items failed", "skipped" => false })
            },
            None if tally.ran => Reply::ok(dict! { "msg" => "All items completed", "skipped" => false }),
            None if empty => {
                let reason = "No items in the list";
                Reply::skipped(dict! { "skip_reason" => reason, "skipped_reason" => reason })
            }
            None => Reply::skipped(dict! { "msg" => "All items skipped" }),
        };
        (reply.changed, reply.refused) = (tally.changed, tally.refused);
        let ignored = tally.worst.is_some() && !tally.any_not_ignored;
        let finished = self.conclude(reply, ignored, Some(tally.results));
        self.account_for_task(&finished, !tally.refused);
        let kept = matches!(finished.status, Status::Ok | Status::Skipped) || self.task.is_include();
        Finished { effects: if kept { tally.effects } else { Vec::new() }, ..finished }
    }
}
