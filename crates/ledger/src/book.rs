//! All that a ledger holds, as the sum of its journal's events.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use aplomb_protocol::ledger::{Author, Hold, Key, Owed, Owner, Record, RunInfo, Stake, Time};
use aplomb_protocol::{Resource, ResourceKind, State};

/// Nanoseconds since 1970, by the host's clock.
pub type Moment = i64;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Key(Key),
    Put(Box<Page>),
    Drop(Resource),
    Owe(Box<Owed>),
    Pay(Box<Owed>),
    Hold(Hold),
    Release(Resource),
    /// A run is about to write for the first time.
    Begin(Box<RunInfo>),
    /// It replaces the open run's task with the same id.
    Task(Box<Task>),
    /// The open run has moved to its history file.
    End,
    Runs(Vec<Summary>),
}

/// A record, with what only the host needs to know of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    pub record: Record,
    /// The open run found a hand edit, which no command of that run can then explain.
    pub edited: bool,
    /// The unprivileged user who wrote it last, and as whom it is read and pruned.
    pub writer: Option<u32>,
    /// Of a unit: `state` if a run started it, `enabled` if one enabled it.
    pub turned_on: Vec<String>,
}

/// The writes of one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    /// Ids grow within a run.
    pub id: u64,
    pub began: Moment,
    pub ended: Option<Moment>,
    /// Until then `changes` are intents.
    pub concluded: bool,
    pub owner: Owner,
    pub author: Author,
    pub notifies: Vec<Owed>,
    pub writer: Option<u32>,
    pub is_command: bool,
    /// A command or a tool, which may change any file.
    pub runs_programs: bool,
    /// What it asks of the resources that it changes.
    pub stakes: Vec<(Resource, State)>,
    /// How many lines the file had, if a stake is in a line.
    pub lines_before: u64,
    /// The tenures that it takes over.
    pub ousted: Vec<(Resource, Owner)>,
    /// For `undo` and `prune`: the pages that hold once it is done.
    pub afterwards: Vec<(Resource, Option<Page>)>,
    pub changes: Vec<Change>,
    pub kept_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub resource: Resource,
    /// Of a file, whose name may not be UTF-8.
    pub path: PathBuf,
    /// For a file, an [image](crate::image). Otherwise the properties that change.
    pub before: State,
    pub after: State,
    /// The name under which the old content is kept.
    pub kept: Option<String>,
    pub reversible: bool,
    /// The old content was a hand edit.
    pub edited: bool,
    /// The new content owes nothing to the old.
    pub whole: bool,
}

/// A run whose history is in a file of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub run: RunInfo,
    pub closed: Time,
    pub finished: bool,
    /// It did more than run commands.
    pub changed: bool,
    pub kept_bytes: u64,
    pub keeps_secrets: bool,
    pub undone_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub tasks: Vec<Task>,
    /// The pages of what it changed, as they were before the run.
    pub priors: Vec<(Resource, Option<Page>)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct OpenRun {
    pub run: RunInfo,
    pub tasks: BTreeMap<u64, Task>,
    pub priors: BTreeMap<Resource, Option<Page>>,
    /// What it has changed, and whether that was absent before its first change.
    pub written: HashMap<Resource, bool>,
    pub kept_bytes: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Book {
    pub key: Key,
    pub pages: BTreeMap<Resource, Page>,
    pub owed: BTreeSet<Owed>,
    pub holds: BTreeMap<Resource, Hold>,
    /// Oldest first.
    pub runs: Vec<Summary>,
    pub open: Option<OpenRun>,
}

impl Book {
    pub fn apply(&mut self, mut event: Event) {
        crate::rename::event(&self.key, &mut event);
        match event {
            Event::Key(key) => self.key = key,
            Event::Put(page) => self.set(page.record.resource.clone(), Some(*page)),
            Event::Drop(resource) => self.set(resource, None),
            Event::Owe(owed) => _ = self.owed.insert(*owed),
            Event::Pay(owed) => _ = self.owed.remove(&owed),
            Event::Hold(hold) => _ = self.holds.insert(hold.resource.clone(), hold),
            Event::Release(resource) => _ = self.holds.remove(&resource),
            Event::Begin(run) => self.open = Some(OpenRun { run: *run, ..OpenRun::default() }),
            Event::Task(task) => self.open.get_or_insert_default().enter(*task),
            Event::End => self.open = None,
            Event::Runs(runs) => self.runs = runs,
        }
    }

    fn set(&mut self, resource: Resource, page: Option<Page>) {
        if let Some(open) = self.open.as_mut().filter(|open| !open.priors.contains_key(&resource)) {
            open.priors.insert(resource.clone(), self.pages.get(&resource).cloned());
        }
        match page {
            Some(page) => self.pages.insert(resource, page.compacted()),
            None => self.pages.remove(&resource),
        };
    }

    /// The events that make this book, but for its open run and the holds that have expired.
    pub fn events(&self, now: Time) -> Vec<Event> {
        let mut events = vec![Event::Key(self.key), Event::Runs(self.runs.clone())];
        events.extend(self.pages.values().map(|page| Event::Put(page.clone().into())));
        events.extend(self.owed.iter().map(|owed| Event::Owe(owed.clone().into())));
        events.extend(self.holds_at(now).cloned().map(Event::Hold));
        events
    }

    pub fn holds_at(&self, now: Time) -> impl Iterator<Item = &Hold> {
        self.holds.values().filter(move |hold| hold.until > now)
    }

    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = &Task> {
        self.open.iter().flat_map(|open| open.tasks.values())
    }

    /// If the open run has changed it: whether it was absent before.
    pub fn written(&self, resource: &Resource) -> Option<bool> {
        self.open.as_ref()?.written.get(resource).copied()
    }

    pub fn lines_of(&self, file: &Resource) -> impl Iterator<Item = &Page> {
        self.starting_with(Resource::line(&file.name, ""))
    }

    /// The files in a folder, at any depth.
    pub fn within(&self, folder: &Resource) -> impl Iterator<Item = &Page> {
        self.starting_with(file(format!("{}/", folder.name.trim_end_matches('/'))))
    }

    fn starting_with(&self, start: Resource) -> impl Iterator<Item = &Page> {
        let pages = self.pages.range(start.clone()..).map(|(_, page)| page);
        pages.take_while(move |page| {
            page.record.resource.kind == start.kind && page.record.resource.name.starts_with(&start.name)
        })
    }

    /// Whether a task has put a secret in the file.
    pub fn is_secret(&self, file: &Resource) -> bool {
        let pages = self.pages.get(file).into_iter().chain(self.lines_of(file));
        pages.flat_map(Page::stakes).any(|stake| stake.author.secret)
    }
}

impl OpenRun {
    fn enter(&mut self, task: Task) {
        for change in task.changes.iter().filter(|_| task.concluded) {
            self.written.entry(change.resource.clone()).or_insert(change.before.is_absent());
        }
        self.kept_bytes += task.kept_bytes;
        self.kept_bytes -= self.tasks.insert(task.id, task).map_or(0, |old| old.kept_bytes);
    }

    pub fn history(&self) -> History {
        let matters = |task: &&Task| task.concluded && (task.is_command || !task.changes.is_empty());
        let priors = self.priors.iter().filter(|(resource, _)| self.written.contains_key(&resource.whole()));
        History {
            tasks: self.tasks.values().filter(matters).cloned().collect(),
            priors: priors.map(|(resource, page)| (resource.clone(), page.clone())).collect(),
        }
    }
}

impl Page {
    pub fn new(resource: Resource, state: State) -> Page {
        let record = Record { resource, tenures: Vec::new(), state, created: false };
        Page { record, edited: false, writer: None, turned_on: Vec::new() }
    }

    /// With equal states held once.
    fn compacted(mut self) -> Page {
        let Record { tenures, state, .. } = &mut self.record;
        let left = tenures.iter_mut().filter_map(|tenure| tenure.left.as_mut());
        left.filter(|left| **left == *state).for_each(|left| *left = state.clone());
        self
    }

    pub fn stakes(&self) -> impl Iterator<Item = &Stake> {
        self.record.tenures.iter().flat_map(|tenure| &tenure.stakes)
    }

    /// Whether a task writes all of the file. Only then can its content be a hand edit.
    pub fn is_whole(&self) -> bool {
        self.stakes().any(writes_whole)
    }

    pub fn content(&self) -> Option<&String> {
        self.record.state.get("content")
    }

    pub fn set_content(&mut self, content: String) {
        self.record.state.insert("content".to_owned(), content);
        self.edited = false;
    }
}

impl Change {
    pub fn of(resource: Resource, before: State) -> Change {
        Change {
            path: resource.path().unwrap_or_default().into(),
            resource,
            before,
            after: State::new(),
            kept: None,
            reversible: true,
            edited: false,
            whole: false,
        }
    }

    pub fn is_of_file(&self) -> bool {
        self.resource.kind == ResourceKind::File
    }
}

/// Pages under edit, before they are journaled.
#[derive(Default)]
pub struct Draft(BTreeMap<Resource, Option<Page>>);

impl Draft {
    pub fn page(&mut self, book: &Book, resource: &Resource) -> &mut Option<Page> {
        self.0.entry(resource.clone()).or_insert_with(|| book.pages.get(resource).cloned())
    }

    /// One for each page that is other than in `book`. A page with no tenure goes.
    pub fn events(self, book: &Book) -> Vec<Event> {
        let event = |(resource, page): (Resource, Option<Page>)| {
            let page = page.filter(|page| !page.record.tenures.is_empty());
            (page.as_ref() != book.pages.get(&resource))
                .then(|| page.map_or(Event::Drop(resource), |page| Event::Put(page.into())))
        };
        self.0.into_iter().filter_map(event).collect()
    }
}

pub fn file(name: impl Into<String>) -> Resource {
    Resource::new(ResourceKind::File, name)
}

pub fn writes_whole(stake: &Stake) -> bool {
    stake.wants.contains_key("content")
}

pub fn has(state: &State, property: &str, value: &str) -> bool {
    state.get(property).is_some_and(|found| found == value)
}

/// What the stakes ask for in the end.
pub fn final_wants(stakes: &[Stake]) -> State {
    stakes.iter().fold(State::new(), |mut wants, stake| {
        if stake.wants.is_absent() {
            wants.clear();
        }
        wants.extend(stake.wants.clone());
        wants
    })
}
