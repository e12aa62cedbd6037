//! What a run shows to hosts that demand approvals.

use std::collections::HashMap;
use std::sync::Arc;

use aplomb_project::playbook::Task;
use aplomb_protocol::Request;
use aplomb_protocol::approval::{Grounds, Pass, Purport};
use aplomb_protocol::ledger::{self, Open};
use aplomb_transport::Target;

use crate::execution::{Call, Execution};
use crate::route::Access;

#[derive(Clone, Default)]
pub struct Passes {
    /// For the machines of an approved plan, by the inventory's names.
    pub approved: Arc<HashMap<String, Grounds>>,
    /// For any other.
    pub otherwise: Pass,
    /// A run that keeps no records opens ledgers with this, only to show its pass. Its folder is for this machine.
    pub visit: Option<Open>,
}

impl Passes {
    pub(crate) fn for_machine(&self, access: &Access) -> Pass {
        let grounds = match self.approved.get(access.machine.as_str()).unwrap_or(&self.otherwise.grounds) {
            Grounds::SignedCommit if access.route.target != Target::Local => Grounds::None,
            grounds => grounds.clone(),
        };
        Pass { grounds, undoes: self.otherwise.undoes.clone() }
    }

    pub(crate) fn opening(&self, access: &Access) -> Option<Request> {
        let (visit, pass) = (self.visit.as_ref()?, self.for_machine(access));
        let folder = access.route.ledger_folder(&visit.folder);
        let open =
            Some(Open { folder, pass, ..visit.clone() }).filter(|open| open.pass != Pass::default())?;
        Some(Request {
            call: Some(ledger::Call::Open(open).into()),
            run_as: access.keeper.clone(),
            ..Request::default()
        })
    }
}

impl Execution<'_> {
    pub(crate) fn purport(&self, call: &Call, is_handler: bool) -> Purport {
        let (run, manner) = (self.flow.run, &call.manner);
        if call.request.check {
            return Purport::Unnamed;
        }
        let is_probe = call.can_be_probe && self.is_probe(manner);
        let is_compared = call.is_relayed || is_probe;
        let only_reads =
            call.is_probe || call.is_relayed && manner.template.check || is_probe && run.options.check;
        let source = |task: &Task| self.flow.author(task, None).source;
        match () {
            () if only_reads => Purport::Reading,
            () if run.options.passes.approved.is_empty() => Purport::Unnamed,
            () if run.ledgers.is_none() => Purport::Hook,
            () if is_compared => Purport::Compared,
            () if is_handler || manner.is_delegated => Purport::Indirect,
            () => {
                let includes = self.task.context.includes.iter().map(|(include, _)| source(include));
                Purport::Task(includes.chain([source(self.task)]).collect())
            }
        }
    }
}
