//! For a plan: every task that would or might change something, as a policy needs to know it.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_project::HostId;
use aplomb_project::playbook::{Keyword, Node, Task, each_task};
use aplomb_protocol::{Claim, Resource, ResourceKind};
use aplomb_template::Value;

use super::NoteKind;
use crate::actions::bridged;
use crate::execution::Reply;
use crate::flow::Flow;
use crate::route::Delegate;
use crate::variables::{Lead, Vars};

/// The arguments that say what a task is aimed at.
const AIMS: [&str; 4] = ["dest", "path", "name", "state"];
const INERT: [&str; 6] = ["assert", "debug", "fail", "meta", "pause", "set_fact"];

#[derive(Clone, Debug)]
pub struct Deed {
    pub host: HostId,
    /// Absent if only the run will tell the delegate.
    pub machine: Option<String>,
    /// Absent if it stands for tasks that only the run will tell.
    pub module: Option<String>,
    pub bridged: bool,
    pub task: String,
    pub source: String,
    /// Absent if its outcome is not foreseen.
    pub resource: Option<Resource>,
    /// Then, those of [`AIMS`] that it has. A value is absent if it is hidden, or not known yet.
    pub arguments: BTreeMap<String, Option<String>>,
    /// A handler that nothing in the plan notifies.
    pub is_idle: bool,
    /// It deletes its resource.
    pub removes: bool,
}

impl Flow<'_> {
    fn lists_deeds(&self) -> bool {
        self.run.foresight.get().is_some() && self.run.compares()
    }

    /// With no `vars`, or with `is_hidden`, it tells no argument.
    fn deed(&self, task: &Task, host: HostId, vars: Option<&Vars>, is_hidden: bool) -> Deed {
        let (action, masker) = (&task.action, self.run.loader.masker());
        let shown = |value: &Value| {
            let value = vars.filter(|_| !is_hidden)?.resolve(value).ok()?;
            value
                .as_str()
                .filter(|text| !value.holds_secret() && masker.mask(text) == *text)
                .map(String::from)
        };
        let aims = AIMS.iter().filter_map(|name| match action.args.get(*name) {
            Some(value) => Some(((*name).to_owned(), shown(value))),
            None => (!action.templated_args.is_empty()).then(|| ((*name).to_owned(), None)),
        });
        let is_known = !action.name.is_template() && !task.is_include();
        let machine = vars.and_then(|vars| Delegate::of(vars).ok());
        let author = self.author(task, None);
        Deed {
            host,
            machine: machine
                .map(|it| masker.mask(&it.map_or(self.run.name(host), |it| it.name)).into_owned()),
            module: is_known.then(|| action.module().to_owned()),
            bridged: is_known && matches!(bridged::choose(self.run, &task.context, &action.name), Ok(None)),
            task: author.task,
            source: author.source,
            resource: None,
            arguments: aims.collect(),
            is_idle: false,
            removes: false,
        }
    }

    fn enter_deeds(&self, deeds: Vec<Deed>) {
        if let Some(ledgers) = &self.run.ledgers {
            ledgers.account.borrow_mut().deeds.extend(deeds);
        }
    }

    /// For one item of a task that has been through its pretence.
    pub(super) fn list_result(&self, done: Done, reply: &Reply, notes: &[NoteKind]) {
        let mut differing = reply.claims.iter().filter(|claim| claim.differs).peekable();
        if !self.lists_deeds() || (notes.is_empty() && differing.peek().is_none()) {
            return;
        }
        let mut deed = self.deed(done.task, done.host, Some(done.vars), (done.is_censored)());
        deed.machine = reply.signed.as_ref().map(|signed| signed.1.to_string()).or(deed.machine);
        let about = |resource: &Resource| Deed {
            resource: Some(resource.clone()),
            arguments: BTreeMap::new(),
            ..deed.clone()
        };
        let removes = |claim: &Claim| {
            let is_absent = |name: &str| claim.wants.get(name).is_some_and(|value| value == "absent");
            claim.resource.kind != ResourceKind::Line && (is_absent("type") || is_absent("state"))
        };
        let mut deeds: Vec<Deed> =
            differing.map(|claim| Deed { removes: removes(claim), ..about(&claim.resource) }).collect();
        deeds.extend(notes.iter().map(|note| match note {
            NoteKind::UpdateAvailable { resource, .. } => about(resource),
            // If it succeeds in the real run, tasks follow that nobody has seen.
            NoteKind::Failed(_) => Deed { module: None, arguments: BTreeMap::new(), ..deed.clone() },
            _ => deed.clone(),
        }));
        self.enter_deeds(deeds);
    }

    /// For a task that is not tried beforehand: a handler, or one that rescues.
    pub(crate) fn list_untried(&self, task: &Task, host: HostId, vars: Option<&Vars>, is_idle: bool) {
        let is_censored = |vars: &Vars| {
            let flag = vars.flag(Keyword::NoLog);
            flag.map_or(true, |flag| flag.unwrap_or(self.run.options.settings.no_log))
        };
        if self.lists_deeds() {
            let deed = self.deed(task, host, vars, task.looping.is_some() || vars.is_some_and(is_censored));
            self.enter_deeds(vec![Deed { is_idle, ..deed }]);
        }
    }

    pub(crate) fn deeds_so_far(&self) -> usize {
        self.run.ledgers.as_ref().map_or(0, |ledgers| ledgers.account.borrow().deeds.len())
    }

    /// Whatever a block does may fail in the real run. `since` is how many deeds came before the block.
    pub(crate) fn list_rescue(&self, rescue: &[Node], hosts: &[HostId], since: usize) {
        let Some(ledgers) = self.run.ledgers.as_ref().filter(|_| self.lists_deeds()) else { return };
        let busy: BTreeSet<usize> =
            ledgers.account.borrow().deeds[since..].iter().map(|it| it.host.0).collect();
        for host in hosts.iter().filter(|host| busy.contains(&host.0)) {
            each_task(rescue, &mut |task, _| {
                let mut vars = Vars::of_task(self.run, self.stage, &task.context, *host).ok();
                vars.iter_mut().for_each(|vars| vars.lead = Lead::Scout);
                if !is_inert(task) {
                    self.list_untried(task, *host, vars.as_ref(), false);
                }
            });
        }
    }
}

pub(super) struct Done<'a, 'r> {
    pub task: &'a Task,
    pub host: HostId,
    pub vars: &'a Vars<'r>,
    pub is_censored: &'a dyn Fn() -> bool,
}

pub(crate) fn is_inert(task: &Task) -> bool {
    INERT.contains(&task.action.module())
}
