//! `meta` tasks, which steer the play instead of a host.

use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Task, words};
use aplomb_template::{Error, ErrorKind, Result, Text};

use super::{Flow, Rest};
use crate::execution::{Finished, Reply};
use crate::ledger::NoteKind;
use crate::run::Standing;
use crate::variables::Vars;
use crate::{Event, Heading, route};

const ACTIONS: &[&str] = &[
    "clear_facts",
    "clear_host_errors",
    "end_batch",
    "end_host",
    "end_play",
    "end_role",
    "flush_handlers",
    "noop",
    "refresh_inventory",
    "reset_connection",
];

impl Flow<'_> {
    pub(super) async fn run_meta(&self, task: &Task, hosts: &[HostId], rest: &Rest<'_>) -> Result<()> {
        let fault = |message: &str| Error::invalid(message).at(&task.origin);
        let written = words::free_form(&task.action.args).ok_or_else(|| fault("`meta` needs an action"))?;
        let action =
            Vars::of_task(self.run, self.stage, &task.context, hosts[0])?.resolve(written)?.to_string();
        // The first host's condition decides what concerns the whole play.
        let for_all = matches!(
            &*action,
            "clear_facts" | "clear_host_errors" | "end_batch" | "end_play" | "refresh_inventory"
        );
        let chosen = self.passing(task, if for_all { &hosts[..1] } else { hosts })?;
        match action.as_str() {
            _ if !ACTIONS.contains(&&*action) => {
                return Err(
                    fault(&format!("`{action}` is not an action of `meta`")).suggesting(&action, ACTIONS)
                );
            }
            "flush_handlers" if self.in_handler => {
                return Err(fault("flush_handlers cannot be used as a handler"));
            }
            "end_role" if task.context.role.is_none() => return Err(fault("`end_role` is outside any role")),
            _ if chosen.is_empty() => {}
            "flush_handlers" => self.flush_handlers(&chosen, rest).await?,
            "end_host" => self.update(&chosen, |host| host.standing = Standing::LeftPlay),
            "end_role" => self.update(&chosen, |host| host.standing = Standing::LeftRole),
            "end_batch" | "end_play" => {
                self.stop_batch(Standing::LeftPlay);
                self.stage.ended.set(action == "end_play");
            }
            "clear_facts" => self.update(&self.stage.batch.borrow(), |host| host.learned.forget_facts()),
            "clear_host_errors" => self.clear_host_errors(),
            "refresh_inventory" => self.refresh_inventory()?,
            "reset_connection" => {
                for host in &chosen {
                    self.run.links.reset(&self.machine_of(task, *host)?).await;
                }
                self.run.note_write();
            }
            _ => {}
        }
        Ok(())
    }

    /// The name under which the host's sessions are kept.
    fn machine_of(&self, task: &Task, host: HostId) -> Result<Text> {
        let vars = Vars::of_task(self.run, self.stage, &task.context, host)?;
        // A host whose way of connecting is not known yet is not local.
        Ok(route::access(&vars, self.stage, None)
            .map_or_else(|_| self.run.name(host), |access| access.route.machine))
    }

    fn passing(&self, task: &Task, hosts: &[HostId]) -> Result<Vec<HostId>> {
        if task.context.when.is_empty() {
            return Ok(hosts.to_vec());
        }
        let mut passing = Vec::new();
        for host in hosts {
            let vars = Vars::of_task(self.run, self.stage, &task.context, *host)?;
            match vars.first_false(&task.context.when) {
                Err(error) if error.kind() == ErrorKind::Unknown => {
                    self.list_untried(task, *host, Some(&vars), false);
                    self.note(
                        task,
                        &self.author(task, None).into(),
                        *host,
                        NoteKind::Depends(error.to_string()),
                    );
                }
                failing => passing.extend(failing?.is_none().then_some(*host)),
            }
        }
        Ok(passing)
    }

    /// Hosts that the inventory no longer has leave the play.
    fn refresh_inventory(&self) -> Result<()> {
        let (run, options) = (self.run, &self.run.options);
        run.inventory.borrow_mut().refresh(&run.loader, &options.environment, &options.settings)?;
        run.follow_inventory();
        run.note_write();
        let mut gone = self.active(&self.stage.hosts);
        gone.retain(|host| run.inventory.borrow().is_retired(*host));
        self.update(&gone, |host| host.standing = Standing::LeftPlay);
        Ok(())
    }

    /// The lost hosts take part again from the next play on.
    fn clear_host_errors(&self) {
        let batch = self.stage.batch.borrow();
        for (id, host) in self.run.all_hosts().iter_mut().enumerate() {
            if matches!(host.standing, Standing::Failed | Standing::Unreachable)
                && self.stage.hosts.contains(&HostId(id))
            {
                host.standing =
                    if batch.contains(&HostId(id)) { Standing::LeftPlay } else { Standing::Active };
            }
        }
    }

    /// Fails a host for a fault that came to light outside the task's own execution.
    pub(super) fn fail(&self, task: &Task, heading: &Arc<Heading>, host: HostId, error: Error) {
        self.note(
            task,
            &self.author(task, None).into(),
            host,
            NoteKind::Failed(self.run.masked(&error).to_string()),
        );
        let reply = Reply::of_error(error.at(&task.origin));
        self.run.emit(Event::TaskStart { task: heading.clone(), hosts: vec![self.run.name(host)] });
        self.run.emit(Event::Result(reply.report(self.run, heading, host).into()));
        self.run.emit(Event::TaskEnd { task: heading.clone() });
        self.count(task, host, &Finished::of(reply, true));
    }
}
