//! Walks a play. All hosts of a batch finish a task before any starts the next.

mod handlers;
mod include;
mod meta;
mod step;

use std::ops::ControlFlow;
use std::sync::Arc;

use aplomb_project::Gathering;
use aplomb_project::HostId;
use aplomb_project::playbook::{Block, Node, Play, Role, Task, short_name};
use aplomb_template::{Error, Result};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
pub use include::{IncludeSource, Included, Inclusion};
pub use step::is_run_once;

use crate::Event;
use crate::ledger::Purpose;
use crate::preflight::{each_static_task, is_start};
use crate::run::{HostState, Run, Standing};
use crate::stage::Stage;
use crate::variables::Vars;

/// What follows the current task, innermost first. Observing ahead walks it.
#[derive(Clone, Copy, Default)]
pub struct Rest<'a> {
    pub nodes: &'a [Node],
    /// The further turns of a looped include.
    pub included: &'a [Included],
    pub outer: Option<&'a Rest<'a>>,
}

impl<'a> Rest<'a> {
    fn after(&'a self, nodes: &'a [Node]) -> Rest<'a> {
        Rest { nodes, included: &[], outer: Some(self) }
    }
}

#[derive(Clone, Copy)]
pub struct Flow<'r> {
    pub run: &'r Run,
    pub stage: &'r Stage,
    /// Tags do not apply, and handlers cannot be flushed.
    in_handler: bool,
    /// Each host goes at its own pace.
    free: bool,
}

/// Breaks if the rest of the playbook must not run.
pub async fn run_play(run: &Run, play: Play) -> Result<ControlFlow<()>> {
    let origin = play.origin.clone();
    run.enter_folder_of(&play)?;
    let played = async { run_batches(run, &Stage::new(run, play).await?).await };
    played.await.map_err(|error| error.at(&origin))
}

async fn run_batches(run: &Run, stage: &Stage) -> Result<ControlFlow<()>> {
    let flow = Flow { run, stage, in_handler: false, free: is_free(run, stage)? };
    let nodes = flow.whole_play()?;
    run.note_play(stage);
    if stage.hosts.is_empty() {
        run.emit(Event::PlayStart { name: stage.name.clone(), hosts: Vec::new() });
    }
    for whole_batch in stage.batches(run)? {
        let batch = flow.active(&whole_batch);
        if batch.is_empty() {
            continue;
        }
        stage.batch.replace(batch.clone());
        run.emit(Event::PlayStart {
            name: stage.name.clone(),
            hosts: batch.iter().map(|host| run.name(*host)).collect(),
        });
        if flow.free {
            try_join_all(batch.chunks(1).map(|host| flow.run_batch(&nodes, host))).await?;
        } else {
            flow.run_batch(&nodes, &batch).await?;
        }
        flow.update(&batch, |host| {
            host.notified.clear();
            host.debts.end_play();
            host.finished_roles.clear();
            if host.standing == Standing::LeftPlay {
                host.standing = Standing::Active;
            }
        });
        // As in Ansible, a batch with hosts that were lost earlier does not count as failing whole.
        let counts = stage.halted.take() || batch.len() == whole_batch.len();
        if counts && batch.iter().all(|host| run.host(*host).is_lost()) && !run.compares() {
            return Ok(ControlFlow::Break(()));
        }
        if stage.ended.get() {
            break;
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn is_free(run: &Run, stage: &Stage) -> Result<bool> {
    let strategy = stage.keyword(run, "strategy")?.map(|strategy| strategy.to_string());
    match short_name(strategy.as_deref().unwrap_or(&run.options.settings.strategy)) {
        "linear" | "mitogen_linear" => Ok(false),
        "free" | "host_pinned" | "mitogen_free" | "mitogen_host_pinned" => Ok(true),
        other => Err(Error::invalid(format!("the strategy `{other}` is not supported"))
            .with_hint("use `linear` or `free`")),
    }
}

impl<'r> Flow<'r> {
    /// For looking into a play without running it.
    pub fn aside(run: &'r Run, stage: &'r Stage) -> Flow<'r> {
        Flow { run, stage, in_handler: false, free: false }
    }

    pub async fn gather_facts(&self, hosts: &[HostId]) -> Result<()> {
        self.step(&self.stage.play.gather_facts, hosts, &Rest::default()).await.map(drop)
    }

    /// The play's sections, each followed by its handlers.
    fn whole_play(&self) -> Result<Vec<Node>> {
        let forced =
            self.stage.flag(self.run, "force_handlers")?.unwrap_or(self.run.options.settings.force_handlers);
        let sections = self.stage.play.sections.iter().filter(|section| !section.is_empty());
        let nodes = sections.flat_map(|section| match forced {
            true => vec![Node::Block(
                Block { body: section.clone(), always: vec![Node::Flush], rescue: vec![] }.into(),
            )],
            false => [section.as_slice(), &[Node::Flush]].concat(),
        });
        Ok(nodes.collect())
    }

    async fn run_batch(&self, nodes: &[Node], hosts: &[HostId]) -> Result<()> {
        hosts.iter().for_each(|host| drop(self.coverage(*host)));
        if self.run.purpose() != Purpose::Reach {
            self.run_tasks(nodes, hosts).await?;
        }
        if self.run.compares() {
            stream::iter(self.active(hosts))
                .for_each_concurrent(self.run.options.forks(), |host| self.reach(host))
                .await;
        }
        hosts.iter().for_each(|host| Flow { in_handler: true, ..*self }.foresee_play_end(*host));
        let owing = self.active(hosts).into_iter().filter(|host| {
            self.run.host_mut(*host).notified.clear();
            self.recall_debts(*host, None);
            !self.run.host(*host).notified.is_empty()
        });
        self.flush_handlers(&owing.collect::<Vec<_>>(), &Rest::default()).await
    }

    async fn run_tasks(&self, nodes: &[Node], hosts: &[HostId]) -> Result<()> {
        let play = &self.stage.play;
        let mut starts_here = !self.run.selected.is_seeking();
        each_static_task(play, &mut |task, _| starts_here |= is_start(&self.run.options, task));
        if !starts_here {
            return Ok(());
        }
        let asked = self.stage.flag(self.run, "gather_facts")?;
        let lacks_facts = |host: &HostId| !self.run.host(*host).learned.facts.contains_key("module_setup");
        let gathering: Vec<HostId> = match (asked, self.run.options.settings.gathering) {
            (Some(false), _) | (None, Gathering::Explicit) => Vec::new(),
            (_, Gathering::Smart) => hosts.iter().copied().filter(lacks_facts).collect(),
            _ => hosts.to_vec(),
        };
        if !gathering.is_empty() && self.has_tags(&play.gather_facts)? {
            self.step(&play.gather_facts, &gathering, &Rest { nodes, ..Rest::default() }).await?;
        }
        self.run_nodes(nodes, hosts, &Rest::default()).await
    }

    async fn run_nodes(&self, nodes: &[Node], hosts: &[HostId], outer: &Rest<'_>) -> Result<()> {
        for (position, node) in nodes.iter().enumerate() {
            let hosts = self.active(hosts);
            if hosts.is_empty() {
                break;
            }
            let rest = outer.after(&nodes[position + 1..]);
            match node {
                Node::Task(task)
                    if self.run.selected.has_started(self.run, task) && self.has_tags(task)? =>
                {
                    Box::pin(self.run_task(task, &hosts, &rest)).await?;
                }
                Node::Task(_) => {}
                Node::Block(block) => Box::pin(self.run_block(block, &hosts, &rest)).await?,
                Node::Role(role, body) => Box::pin(self.run_role(role, body, &hosts, &rest)).await?,
                Node::Flush => Box::pin(self.flush_handlers(&hosts, &rest)).await?,
            }
        }
        Ok(())
    }

    async fn run_task(&self, task: &Arc<Task>, hosts: &[HostId], rest: &Rest<'_>) -> Result<()> {
        if task.action.module() == "meta" {
            return Box::pin(self.run_meta(task, hosts, rest)).await;
        }
        let inclusions = Box::pin(self.step(task, hosts, rest)).await?;
        if inclusions.is_empty() {
            return Ok(());
        }
        let included = self.include(task, inclusions)?;
        for (position, part) in included.iter().enumerate() {
            let rest = Rest { nodes: &[], included: &included[position + 1..], outer: Some(rest) };
            Box::pin(self.run_nodes(&part.nodes, &part.hosts, &rest)).await?;
        }
        Ok(())
    }

    async fn run_block(&self, block: &Block, hosts: &[HostId], rest: &Rest<'_>) -> Result<()> {
        let rescues = u32::from(!block.rescue.is_empty());
        let before_always = rest.after(&block.always);
        self.update(hosts, |host| host.rescues += rescues);
        let deeds_before = self.deeds_so_far();
        self.run_nodes(&block.body, hosts, &before_always).await?;
        self.update(hosts, |host| host.rescues -= rescues);
        if rescues > 0 {
            self.list_rescue(&block.rescue, hosts, deeds_before);
            let failed = self.revive(hosts);
            self.run_nodes(&block.rescue, &failed, &before_always).await?;
        }
        if !block.always.is_empty() {
            let failed = self.revive(hosts);
            self.update(&failed, |host| host.cleanups += u32::from(host.rescues == 0));
            self.run_nodes(&block.always, hosts, rest).await?;
            self.update(&failed, |host| {
                host.cleanups -= u32::from(host.rescues == 0);
                if !host.is_lost() {
                    host.standing = Standing::Failed;
                }
            });
        }
        Ok(())
    }

    async fn run_role(
        &self,
        role: &Arc<Role>,
        body: &[Node],
        hosts: &[HostId],
        rest: &Rest<'_>,
    ) -> Result<()> {
        let hosts: Vec<HostId> =
            hosts.iter().copied().filter(|host| !self.has_finished(*host, role)).collect();
        let tasks_before: Vec<u64> = hosts.iter().map(|host| self.run.host(*host).tasks_run).collect();
        self.run_nodes(body, &hosts, rest).await?;
        for (host, before) in hosts.iter().zip(tasks_before) {
            let mut host = self.run.host_mut(*host);
            if host.standing == Standing::LeftRole {
                host.standing = Standing::Active;
            }
            // A role whose every task was skipped may still run when it is asked for again.
            if host.standing == Standing::Active && host.tasks_run > before && !role.allow_duplicates {
                host.finished_roles.push(role.clone());
            }
        }
        Ok(())
    }

    /// Whether tasks are only compared. Handlers that run at all run for real.
    pub fn pretends(&self) -> bool {
        self.run.compares() && !self.in_handler
    }

    pub fn has_finished(&self, host: HostId, role: &Role) -> bool {
        let finished = &self.run.host(host).finished_roles;
        !role.allow_duplicates && finished.iter().any(|done| done.identity == role.identity)
    }

    pub fn has_tags(&self, task: &Task) -> Result<bool> {
        let vars = || Vars::of_play(self.run, self.stage, &task.context);
        Ok(self.in_handler || self.run.selected.has_tags(self.run, task, vars)?)
    }

    fn active(&self, hosts: &[HostId]) -> Vec<HostId> {
        hosts.iter().copied().filter(|host| self.run.host(*host).standing == Standing::Active).collect()
    }

    /// Lets the failed among `hosts` run again, and says which they are.
    fn revive(&self, hosts: &[HostId]) -> Vec<HostId> {
        let failed: Vec<_> =
            hosts.iter().copied().filter(|host| self.run.host(*host).standing == Standing::Failed).collect();
        self.update(&failed, |host| host.standing = Standing::Active);
        failed
    }

    fn update(&self, hosts: &[HostId], mut change: impl FnMut(&mut HostState)) {
        hosts.iter().for_each(|host| change(&mut self.run.host_mut(*host)));
    }

    /// Gives every host of the batch that is still active this standing.
    fn stop_batch(&self, standing: Standing) {
        let active = self.active(&self.stage.batch.borrow());
        self.update(&active, |host| host.standing = standing);
        self.stage.halted.set(standing == Standing::Failed);
    }
}
