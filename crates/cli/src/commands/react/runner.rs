//! Gives each run a thread, so that events are taken while it works.

use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Observer, Options, Run};
use aplomb_project::Inventory;
use aplomb_rules::{Notice, Ran, Request, Runner, Subject, Survey};
use aplomb_template::{Error, Result};
use tokio::sync::oneshot;

use super::notices::Notices;
use super::{plays, surveys};
use crate::repository::Repository;
use crate::setup::{Project, cannot_start};
use crate::view::{OutputFlags, console};

/// Is ready once nobody waits for the work any more.
pub type Abandoned = oneshot::Receiver<()>;

/// What every run starts from.
pub struct Base {
    project: Project,
    pub options: Options,
    pub output: OutputFlags,
    last_run: Mutex<String>,
}

impl Base {
    pub fn new(project: Project, options: Options, output: OutputFlags) -> Base {
        Base { project, options, output, last_run: Mutex::default() }
    }

    /// With the inventory as it is now.
    pub fn project(&self) -> Result<Project> {
        let mut project = self.project.clone();
        project.inventory = Inventory::load(
            &project.settings.inventory,
            &project.loader,
            &project.environment,
            &project.settings,
        )?;
        Ok(project)
    }

    /// A run's id is made of the time and the process, so two that start together must not share a millisecond.
    pub fn ledger(&self, project: &Project, repository: &Repository, command: &str) -> Result<LedgerOptions> {
        let mut last_run = self.last_run.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let ledger = repository.ledger(project, command, Purpose::Apply, true)?;
            if std::mem::replace(&mut *last_run, ledger.run.id.clone()) != ledger.run.id {
                return Ok(ledger);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Does `work` with a run, and leaves signals to the rulebook.
pub fn drive<T>(
    project: Project,
    options: Options,
    folder: &Path,
    observer: Rc<dyn Observer>,
    abandoned: Abandoned,
    work: impl AsyncFnOnce(&Run) -> Result<T>,
) -> Result<T> {
    let (runtime, run) = project.start(options, folder, observer)?;
    let _context = runtime.enter();
    let result = runtime.block_on(async {
        tokio::select! {
            _ = abandoned => Err(Error::invalid("interrupted")),
            result = work(&run) => result,
        }
    });
    drop(run);
    runtime.shutdown_background();
    result
}

pub struct Threads {
    pub base: Arc<Base>,
    pub notices: Notices,
}

impl Threads {
    fn spawn<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Base, Abandoned) -> Result<T> + Send + 'static,
    {
        let ((finish, finished), (waiting, abandoned)) = (oneshot::channel(), oneshot::channel());
        let (base, thread) = (self.base.clone(), std::thread::Builder::new().stack_size(crate::STACK_BYTES));
        let started = thread.spawn(move || drop(finish.send(work(&base, abandoned))));
        async move {
            let _waiting = waiting;
            started.map_err(cannot_start)?;
            finished.await.unwrap_or_else(|_| Err(Error::invalid("the run ended unexpectedly")))
        }
    }
}

impl Runner for Threads {
    fn run(&self, request: &Request) -> Pin<Box<dyn Future<Output = Ran>>> {
        let request = request.clone();
        let ran = self.spawn(move |base, abandoned| plays::run(base, &request, abandoned));
        Box::pin(async { ran.await.unwrap_or_else(|error| Ran::failed(&error)) })
    }

    fn survey(&self, subject: &Subject) -> Pin<Box<dyn Future<Output = Result<Survey>>>> {
        let subject = subject.clone();
        Box::pin(self.spawn(move |base, abandoned| surveys::survey(base, &subject, abandoned)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.base.project.environment.vars.get(name).cloned()
    }

    fn tell(&self, notice: Notice) {
        self.notices.show(notice);
    }

    fn flush(&self) {
        console::flush();
    }
}
