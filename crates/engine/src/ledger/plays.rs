//! Which hosts each play was for, so that one which no longer matches a host is told from one that skips it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Node, Task, each_task};
use aplomb_protocol::ledger::Stake;
use aplomb_template::{Text, Value};

use super::account::halves;
use super::author::key_of;
use super::{Account, Coverage};
use crate::run::Run;
use crate::stage::Stage;

/// The arguments of `group_by` and `add_host` that name groups.
const GROUP_ARGUMENTS: [&str; 5] = ["key", "parents", "groups", "group", "groupname"];

pub(super) struct Played {
    playbook: Text,
    /// `None` if variables or the run's own groups choose them, as a condition would.
    hosts: Option<HashSet<HostId>>,
    nodes: Vec<Node>,
    keys: OnceCell<HashSet<u64>>,
}

impl Played {
    fn may_be_for(&self, host: HostId) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.contains(&host))
    }

    fn holds(&self, key: &[u64]) -> bool {
        let keys = self.keys.get_or_init(|| {
            let mut keys = HashSet::new();
            each_task(&self.nodes, &mut |task, _| keys.extend(halves(&key_of(task, None))));
            keys
        });
        key.iter().any(|half| keys.contains(half))
    }
}

/// Whether the task may put a host in a group that `pattern` names.
fn may_add_to(task: &Task, pattern: &str) -> bool {
    let named =
        GROUP_ARGUMENTS.iter().filter_map(|name| task.action.args.get(*name)).flat_map(Value::as_items);
    let mut names = named.map(Value::to_string);
    let may_match = |name: &str| pattern.contains(name.split(['{', ' ']).next().unwrap_or_default());
    matches!(task.action.module(), "group_by" | "add_host")
        && (!task.action.templated_args.is_empty()
            || names.any(|names| names.split(',').map(str::trim).any(may_match)))
}

impl Run {
    pub(crate) fn note_play(&self, stage: &Stage) {
        let Some(ledgers) = &self.ledgers else { return };
        let mut account = ledgers.account.borrow_mut();
        let terms = stage.play.keyword("hosts").map(Value::as_items).unwrap_or_default();
        let varies = terms
            .iter()
            .filter_map(Value::as_text)
            .any(|term| term.is_template() || account.tasks().any(|task| may_add_to(task, term)));
        for host in stage.matched.iter().filter(|_| !varies) {
            self.host_mut(*host).playbooks.insert(stage.playbook.to_string());
        }
        let handlers = stage.handlers.borrow();
        let nodes = stage.play.sections.iter().flatten().cloned();
        account.plays.push(Played {
            playbook: stage.playbook.clone(),
            hosts: (!varies).then(|| stage.matched.iter().copied().collect()),
            nodes: nodes.chain(handlers.iter().map(Arc::clone).map(Node::Task)).collect(),
            keys: OnceCell::new(),
        });
    }
}

impl Account {
    fn plays_of<'a>(&'a self, playbook: &'a str) -> impl Iterator<Item = &'a Played> {
        self.plays.iter().filter(move |play| play.playbook.as_str() == playbook)
    }

    /// Whether the playbook ran, and none of its plays is for the host.
    pub fn passes_over(&self, playbook: &str, host: HostId) -> bool {
        self.plays_of(playbook).next().is_some() && !self.plays_of(playbook).any(|play| play.may_be_for(host))
    }

    /// Whether the stake's task is still there, and only in plays that are for other hosts.
    pub(super) fn is_for_others(&self, coverage: &Coverage, stake: &Stake) -> bool {
        let outermost = stake.author.keys.first().map(halves).unwrap_or_default();
        let plays = || self.plays_of(&coverage.owner.playbook);
        plays().any(|play| !play.may_be_for(coverage.host) && play.holds(&outermost))
            && !plays().any(|play| play.may_be_for(coverage.host) && play.holds(&outermost))
    }
}
