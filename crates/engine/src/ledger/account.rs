//! What a run has claimed, skipped and failed to compare.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Node, Task, each_task};
use aplomb_protocol::ledger::{Author, Key, Owner, Stake, TaskKey};
use aplomb_protocol::{Claim, Resource};
use aplomb_template::{Origin, Text};
use indexmap::IndexMap;

use super::Book;
use super::author::key_of;
use super::plays::Played;
use crate::route::Route;

pub struct Claimed {
    /// A position in [`Account::books`].
    pub book: usize,
    /// The inventory's name for the machine that it is on.
    pub machine: Text,
    pub owner: Rc<Owner>,
    pub author: Rc<Author>,
    pub claim: Rc<Claim>,
    /// What its task notifies. Only a steward's run keeps this.
    pub notifies: Box<[aplomb_protocol::ledger::Owed]>,
    /// How many notes came before it.
    pub notes_before: usize,
}

impl Claimed {
    pub fn stake(&self, key: &Key) -> Stake {
        let author = key.author(&self.author);
        Stake { wants: key.asked(&self.claim.wants, &author), author }
    }

    pub fn is_whole(&self) -> bool {
        self.claim.wants.contains_key("content")
    }
}

/// One copy of each value. Most hosts make the same claims by the same tasks.
pub(super) struct Distinct<T>(HashSet<Rc<T>, foldhash::fast::RandomState>);

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Distinct(HashSet::default())
    }
}

impl<T: Eq + std::hash::Hash> Distinct<T> {
    pub fn share(&mut self, value: Rc<T>) -> Rc<T> {
        self.0.get(&value).cloned().unwrap_or_else(|| {
            self.0.insert(value.clone());
            value
        })
    }
}

/// Something that a task's claims do not say.
pub struct Note {
    pub owner: Rc<Owner>,
    pub author: Rc<Author>,
    /// The task's name as written, which may be a template.
    pub written_name: Option<String>,
    pub kind: NoteKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NoteKind {
    /// With the reason.
    NotCompared(String),
    /// It needs the result of a task that was not compared, which the text names.
    Depends(String),
    CommandDue,
    /// A command was run to compare. `changed` is what its `changed_when` says.
    Probed {
        changed: bool,
    },
    Failed(String),
    /// It failed under `ignore_errors` or `rescue`.
    Caught(String),
    Unreachable(String),
    EmptyGlob,
    Action(String),
    UpdateAvailable {
        resource: Resource,
        version: String,
    },
}

impl NoteKind {
    pub fn is_dependence(&self) -> bool {
        matches!(self, NoteKind::Depends(_))
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, NoteKind::Failed(_) | NoteKind::Caught(_))
    }
}

/// How much of one playbook ran for one host.
pub struct Coverage {
    pub owner: Rc<Owner>,
    pub(super) host: HostId,
    /// Every task was offered to the host, and it reached the end.
    pub complete: bool,
    /// The keys of tasks that went through all their items.
    pub(super) done: HashSet<u64>,
    /// Each key with an item that was skipped or did not succeed.
    pub(super) passed: HashSet<(u64, u64)>,
    pub(super) empty_globs: HashSet<u64>,
}

/// What became of the task behind a stake that this run did not renew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It is still there, and did not run.
    Declared,
    /// It ran, and its glob gave nothing.
    SourceGone,
    /// It is still there, in a play that no longer matches the host.
    PlayGone,
    /// It ran, without this item.
    ItemRemoved,
    TaskRemoved,
}

#[derive(Default)]
pub struct Account {
    pub books: Vec<Rc<Book>>,
    /// In the order of the tasks.
    pub claims: Vec<Claimed>,
    pub(super) distinct_claims: Distinct<Claim>,
    pub(super) distinct_authors: Distinct<Author>,
    pub notes: Vec<Note>,
    /// Only a run for a plan lists them.
    pub deeds: Vec<super::Deed>,
    /// Tasks on hosts and turns of their loops whose answer is known, apart from the gathering of facts.
    pub compared: usize,
    /// The hosts with a command that `creates` or `removes` showed not to be due, or an archive that its records
    /// vouch for.
    pub compared_without_claims: HashSet<String>,
    /// By digest, if the run was asked to keep them: the contents that are not simply a file of the repository.
    pub renderings: HashMap<String, Arc<[u8]>>,
    /// The `content_from` of those that came from a template.
    pub templates: HashSet<String>,
    /// By playbook and host name.
    pub(super) coverage: IndexMap<(Text, Text), Coverage>,
    pub(super) book_of_route: HashMap<Route, usize>,
    pub(super) book_of_key: HashMap<[u8; 32], usize>,
    /// The books that were written to.
    pub(crate) written: HashSet<usize>,
    pub(super) plays: Vec<Played>,
    handlers: Vec<Arc<Task>>,
    handler_keys: OnceCell<HashSet<u64>>,
    tasks: HashMap<Origin, Arc<Task>>,
    task_keys: OnceCell<HashSet<u64>>,
}

pub(super) fn halves(key: &TaskKey) -> [u64; 2] {
    [key.by_name, key.by_text]
}

impl Account {
    pub fn coverage(&self) -> impl Iterator<Item = &Coverage> {
        self.coverage.values()
    }

    /// `None` for an owner that is not part of this run.
    pub fn coverage_of(&self, owner: &Owner) -> Option<&Coverage> {
        let key = (Text::from(owner.playbook.as_str()), Text::from(owner.host.as_str()));
        self.coverage.get(&key).filter(|coverage| coverage.owner.project == owner.project)
    }

    /// Every task that was read, whether or not it ran.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().map(|task| &**task)
    }

    /// Whether some include did not run for any host, so that its tasks are not among [`Account::tasks`].
    pub fn has_unread_includes(&self) -> bool {
        let includes = self.tasks().flat_map(|task| task.context.includes.iter());
        let read: HashSet<_> = includes.map(|(include, _)| &include.origin).collect();
        self.tasks().any(|task| task.is_include() && !read.contains(&task.origin))
    }

    pub(crate) fn add_tasks(&mut self, nodes: &[Node]) {
        each_task(nodes, &mut |task, _| {
            self.tasks.extend(task.origin.clone().map(|origin| (origin, task.clone())))
        });
        self.task_keys.take();
    }

    pub(crate) fn add_handlers(&mut self, nodes: &[Node]) {
        self.add_tasks(nodes);
        each_task(nodes, &mut |handler, _| self.handlers.push(handler.clone()));
        self.handler_keys.take();
    }

    /// Whether the stake's task is a handler, or is included by one.
    pub fn is_by_handler(&self, stake: &Stake) -> bool {
        let keys = || self.handlers.iter().flat_map(|handler| halves(&key_of(handler, None))).collect();
        let keys = self.handler_keys.get_or_init(keys);
        stake.author.keys.first().is_some_and(|key| halves(key).iter().any(|half| keys.contains(half)))
    }

    /// The tasks that did not run for this host, or not with all their items.
    pub fn skipped_tasks<'a>(&'a self, coverage: &'a Coverage) -> impl Iterator<Item = &'a Task> {
        let passed: HashSet<u64> = coverage.passed.iter().map(|(key, _)| *key).collect();
        self.tasks().filter(move |task| {
            let key = key_of(task, None).by_text;
            !coverage.done.contains(&key) || passed.contains(&key)
        })
    }

    pub fn fate(&self, coverage: &Coverage, stake: &Stake) -> Fate {
        let known = self
            .task_keys
            .get_or_init(|| self.tasks().flat_map(|task| halves(&key_of(task, None))).collect());
        let keys = || stake.author.keys.iter().flat_map(|key| halves(key).map(|half| (half, key.item)));
        let stands = |(half, item): (u64, u64)| {
            known.contains(&half)
                && (!coverage.done.contains(&half) || coverage.passed.contains(&(half, item)))
        };
        let own = stake.author.keys.last().map(halves).unwrap_or_default();
        match () {
            () if keys().any(|(half, _)| coverage.empty_globs.contains(&half)) => Fate::SourceGone,
            () if coverage.complete && self.is_for_others(coverage, stake) => Fate::PlayGone,
            () if !coverage.complete || keys().any(stands) => Fate::Declared,
            () if own.iter().any(|half| known.contains(half)) => Fate::ItemRemoved,
            () => Fate::TaskRemoved,
        }
    }

    /// For each book, the claims on its ledger, through whichever connection they were made. Of books that
    /// lead to the same ledger, the first has them all.
    pub fn claims_by_ledger(&self) -> Vec<Vec<&Claimed>> {
        let mut claims: Vec<Vec<&Claimed>> = self.books.iter().map(|_| Vec::new()).collect();
        self.claims.iter().for_each(|claimed| claims[self.books[claimed.book].first_alike].push(claimed));
        claims
    }
}

impl Coverage {
    pub(super) fn new(owner: Owner, host: HostId) -> Coverage {
        let (done, passed, empty_globs) = Default::default();
        Coverage { owner: owner.into(), host, complete: false, done, passed, empty_globs }
    }
}
