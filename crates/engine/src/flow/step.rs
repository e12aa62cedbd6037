//! One task on all its hosts, and what its results do to the run.

use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Keyword, Task};
use aplomb_template::{Error, ErrorKind, Result, Text, Value, dict};
use futures_util::{StreamExt, stream};

use super::{Flow, Inclusion, Rest};
use crate::convert::number;
use crate::execution::{Effect, Execution, Finished, Mode};
use crate::run::Standing;
use crate::variables::Vars;
use crate::{Event, Heading, Status, redact};

/// How a task treats its hosts, decided with the first host's variables.
#[derive(Default)]
struct Spread {
    once: bool,
    fatal: bool,
    throttle: Option<usize>,
}

impl Flow<'_> {
    /// Gives what each host wants included, in order.
    pub(super) async fn step(
        &self,
        task: &Task,
        hosts: &[HostId],
        rest: &Rest<'_>,
    ) -> Result<Vec<(HostId, Inclusion)>> {
        let (heading, spread) = {
            let vars = Vars::of_task(self.run, self.stage, &task.context, hosts[0]).ok();
            let spread = vars.as_ref().map(|vars| self.spread(task, vars)).transpose();
            (
                self.heading(task, vars.as_ref()),
                spread.map_err(|error| error.at(&task.origin))?.unwrap_or_default(),
            )
        };
        let hosts = if spread.once { &hosts[..1] } else { hosts };
        if !self.run.selected.is_confirmed(self.run, &heading.name).await? {
            return Ok(Vec::new());
        }
        let names = hosts.iter().map(|host| self.run.name(*host)).collect();
        self.run.emit(Event::TaskStart { task: heading.clone(), hosts: names });

        let mode = Mode::Real { heading: &heading, rest, alone: hosts.len() == 1 && !self.free };
        let executions = hosts.iter().enumerate().map(|(position, host)| async move {
            let learned = self.run.host(*host).learned.clone();
            (position, Execution::run(*self, task, *host, learned, mode).await)
        });
        let width = spread.throttle.unwrap_or(usize::MAX).min(self.run.options.forks());
        let mut results: Vec<(usize, Finished)> =
            stream::iter(executions).buffer_unordered(width).collect().await;
        results.sort_unstable_by_key(|(position, _)| *position);
        self.run.emit(Event::TaskEnd { task: heading.clone() });
        self.run.pass_on_warnings();

        let mut inclusions = Vec::new();
        for (host, (_, finished)) in hosts.iter().zip(results) {
            if self.leaves_unknown(task, *host, &finished) {
                let why = format!("it needs the result of `{}`, which was not compared", heading.name);
                let concerned = if spread.once { self.stage.batch.borrow().clone() } else { vec![*host] };
                self.update(&concerned, |host| {
                    host.learned.await_result(task, Error::new(ErrorKind::Unknown, &why))
                });
                let includes = finished.effects.into_iter().filter_map(|effect| match effect {
                    Effect::Include(inclusion) => Some((*host, inclusion)),
                    Effect::Learn { .. } => None,
                });
                inclusions.extend(includes);
                continue;
            }
            self.count(task, *host, &finished);
            self.notify(task, *host, &finished.notify)?;
            finished
                .left_owing
                .iter()
                .for_each(|topic| self.owe(task, *host, topic, &self.handlers_for(topic, *host)));
            self.recall_debts(*host, Some(task));
            let concerned = if spread.once { self.stage.batch.borrow().clone() } else { vec![*host] };
            inclusions.extend(
                self.learn(task, &concerned, finished).into_iter().map(|inclusion| (*host, inclusion)),
            );
        }
        self.spread_failure(hosts, &spread);
        Ok(inclusions)
    }

    /// While comparing, a host goes on past a task that was not compared or has failed, unless the task is
    /// there to stop it.
    fn leaves_unknown(&self, task: &Task, host: HostId, finished: &Finished) -> bool {
        let is_caught = finished.ignored || self.run.host(host).rescues > 0;
        let is_guard = matches!(task.action.module(), "assert" | "fail");
        self.pretends()
            && (finished.unknown || (finished.status == Status::Failed && !is_caught && !is_guard))
    }

    fn spread(&self, task: &Task, vars: &Vars) -> Result<Spread> {
        let once = is_run_once(task, vars)? && !self.free;
        let fatal = vars.flag(Keyword::AnyErrorsFatal)?.unwrap_or(self.run.options.settings.any_errors_fatal);
        let throttle =
            vars.keyword(Keyword::Throttle)?.map(|limit| number(&limit, "throttle")).transpose()?;
        Ok(Spread {
            once,
            fatal: fatal || once,
            throttle: throttle.map(|limit| limit as usize).filter(|limit| *limit > 0),
        })
    }

    pub(super) fn heading(&self, task: &Task, vars: Option<&Vars>) -> Arc<Heading> {
        let written = Value::from(task.name.clone().unwrap_or_else(|| task.action.name.clone()));
        let name = match vars.and_then(|vars| vars.resolve(&written).ok()) {
            Some(name) if task.name.as_ref().is_some_and(Text::is_template) => {
                redact::value(self.run.loader.masker(), &name)
            }
            _ => written,
        };
        Arc::new(Heading {
            number: self.run.tasks_started.replace(self.run.tasks_started.get() + 1),
            name: task
                .context
                .role
                .as_ref()
                .map_or_else(|| name.to_string(), |role| format!("{} : {name}", role.name)),
            module: task.action.module().to_owned(),
            origin: task.origin.clone(),
            is_handler: self.in_handler,
        })
    }

    /// Updates the recap and the host's standing.
    pub(super) fn count(&self, task: &Task, host: HostId, finished: &Finished) {
        let failed_task = (finished.status == Status::Failed)
            .then(|| describe(task, Vars::of_task(self.run, self.stage, &task.context, host).ok()));
        let mut host = self.run.host_mut(host);
        let rescued = host.rescues > 0 && !finished.refused;
        host.tasks_run += u64::from(matches!(finished.status, Status::Ok | Status::Failed));
        let stats = host.stats();
        match finished.status {
            Status::Skipped => stats.skipped += 1,
            // It counts once for each file that it brings in.
            Status::Ok if task.is_include() => {}
            _ if finished.status == Status::Ok || finished.ignored => {
                stats.ok += 1;
                stats.changed += u32::from(finished.changed);
                stats.ignored += u32::from(finished.ignored);
            }
            Status::Unreachable => {
                stats.unreachable += 1;
                host.standing = Standing::Unreachable;
            }
            _ if rescued => {
                stats.rescued += 1;
                host.standing = Standing::Failed;
                host.learned.set("ansible_failed_task", failed_task.into());
                host.learned.set("ansible_failed_result", finished.result.clone());
            }
            _ => {
                stats.failed += 1;
                host.standing = if finished.refused { Standing::Refused } else { Standing::Failed };
            }
        }
    }

    /// Stores the registered result and the facts, and gives the files to include.
    fn learn(&self, task: &Task, hosts: &[HostId], finished: Finished) -> Vec<Inclusion> {
        let merge = self.run.options.settings.merge_hashes;
        let mut inclusions = Vec::new();
        for effect in finished.effects {
            match effect {
                Effect::Learn { how, variables, owner } => {
                    let owners = owner.as_ref().map_or(hosts, std::slice::from_ref);
                    self.update(owners, |host| host.learned.learn(how, &variables, merge));
                }
                Effect::Include(inclusion) => inclusions.push(inclusion),
            }
        }
        if let Some(name) = &task.register {
            self.update(hosts, |host| host.learned.set(name.clone(), finished.result.clone()));
        }
        inclusions
    }

    fn spread_failure(&self, hosts: &[HostId], spread: &Spread) {
        if !hosts.iter().any(|host| self.run.host(*host).is_lost()) || self.free || self.pretends() {
            return;
        }
        let batch = self.stage.batch.borrow();
        let failed =
            batch.iter().map(|host| self.run.host(*host)).filter(|host| host.is_lost() && host.rescues == 0);
        let share =
            failed.filter(|host| host.standing != Standing::Unreachable).count() as f64 / batch.len() as f64;
        if spread.fatal || self.stage.max_fail_percentage.is_some_and(|limit| share * 100.0 > limit) {
            self.stop_batch(Standing::Failed);
        }
    }
}

pub fn is_run_once(task: &Task, vars: &Vars) -> Result<bool> {
    Ok(matches!(task.action.module(), "add_host" | "pause") || vars.flag(Keyword::RunOnce)?.unwrap_or(false))
}

/// `ansible_failed_task`.
fn describe(task: &Task, vars: Option<Vars>) -> Value {
    let rendered = |name: &Text| vars.as_ref()?.resolve(&name.clone().into()).ok();
    let untrusted = |text: &Text| Value::from(text.as_str());
    dict! {
        "name" => task.name.as_ref().map_or_else(|| "".into(), |name| rendered(name).unwrap_or_else(|| untrusted(name))),
        "action" => untrusted(&task.action.name),
        "args" => Value::Dict(task.action.args.clone()),
        "register" => task.register.as_ref().map(untrusted),
        "tags" => task.context.tags.clone(),
    }
    .into()
}
