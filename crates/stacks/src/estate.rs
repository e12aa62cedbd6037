//! A project's stacks, and what they share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use aplomb_project::project_file::StackEntry;
use aplomb_project::{Environment, Loader, ProjectFile};
use aplomb_pytext::lock;
use aplomb_secrets::{Masker, PrivateFolder};
use aplomb_template::{Error, Result, Text};

use crate::process::Programs;
use crate::source::Source;
use crate::state::State;

/// A plan mostly waits for an API, and its providers take much memory.
const DEFAULT_JOBS: std::ops::RangeInclusive<usize> = 4..=16;

pub struct Estate {
    pub(crate) shared: Arc<Shared>,
    /// Each after those that it needs.
    pub instances: Vec<Instance>,
    positions: HashMap<String, usize>,
    jobs: usize,
}

pub(crate) struct Shared {
    pub file: ProjectFile,
    pub environment: Environment,
    pub loader: Arc<Loader>,
    pub programs: Programs,
}

pub struct Instance {
    pub entry: StackEntry,
    pub(crate) shared: Arc<Shared>,
    pub(crate) folder: Arc<Folder>,
    pub(crate) known_state: Mutex<Option<Result<Option<Arc<State>>>>>,
}

/// What the instances of one root share.
#[derive(Default)]
pub(crate) struct Folder {
    source: OnceLock<Result<Source>>,
    /// `init` writes the lock file there.
    pub init_turn: Mutex<()>,
}

impl Estate {
    /// It reads nothing yet. `jobs` is how many instances are worked on at once.
    pub fn new(
        file: ProjectFile,
        environment: Environment,
        loader: Arc<Loader>,
        jobs: Option<usize>,
    ) -> Estate {
        let shared = Arc::new(Shared { file, environment, loader, programs: Programs::default() });
        let (entries, mut folders) = (&shared.file.stacks.instances, HashMap::<_, Arc<Folder>>::new());
        let instances = entries.iter().map(|entry| Instance {
            entry: entry.clone(),
            shared: shared.clone(),
            folder: folders.entry((&entry.dir, &entry.program)).or_default().clone(),
            known_state: Mutex::default(),
        });
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Estate {
            instances: instances.collect(),
            positions: entries.iter().map(|entry| entry.name.to_string()).zip(0..).collect(),
            jobs: jobs.unwrap_or_else(|| cores().clamp(*DEFAULT_JOBS.start(), *DEFAULT_JOBS.end())),
            shared: shared.clone(),
        }
    }

    pub fn file(&self) -> &ProjectFile {
        &self.shared.file
    }

    /// `name` is one of `needs`, which the project file has checked.
    pub(crate) fn needed(&self, name: &str) -> &Instance {
        &self.instances[self.positions[name]]
    }

    /// The instances of these stacks, instances and wildcards, each of which must match. With none, all.
    pub fn select(&self, names: &[String]) -> Result<Vec<&Instance>> {
        if self.instances.is_empty() {
            return Err(Error::invalid("this project has no stacks")
                .with_hint(format!("list them under `stacks` in {}", ProjectFile::NAME)));
        }
        let is_meant = |instance: &Instance, name: &str| {
            [instance.name(), &instance.entry.stack]
                .iter()
                .any(|own| aplomb_pytext::wildcard::matches(name, own))
        };
        if let Some(name) = names.iter().find(|name| !self.instances.iter().any(|one| is_meant(one, name))) {
            return Err(
                Error::invalid(format!("no stack is named `{name}`")).suggesting(name, self.positions.keys())
            );
        }
        let chosen = |one: &&Instance| names.is_empty() || names.iter().any(|name| is_meant(one, name));
        Ok(self.instances.iter().filter(chosen).collect())
    }

    /// Does `work` for several items at once, and keeps their order.
    pub fn each<Item: Sync, Done: Send>(
        &self,
        items: &[Item],
        work: impl Fn(&Item) -> Done + Sync,
    ) -> Vec<Done> {
        let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let take_turns = || {
            let positions = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for at in positions.take_while(|at| *at < items.len()) {
                let result = work(&items[at]);
                lock(&done).push((at, result));
            }
        };
        std::thread::scope(|scope| {
            (1..self.jobs.min(items.len())).for_each(|_| drop(scope.spawn(take_turns)));
            take_turns();
        });
        let mut done = std::mem::take(&mut *lock(&done));
        done.sort_by_key(|(at, _)| *at);
        done.into_iter().map(|(_, result)| result).collect()
    }

    /// Asks the running programs to stop in good order, and starts no more that could change anything.
    pub fn interrupt(&self) {
        self.shared.programs.interrupt();
    }

    pub fn is_interrupted(&self) -> bool {
        self.shared.programs.is_interrupted()
    }
}

impl Shared {
    pub fn masker(&self) -> &Masker {
        self.loader.masker()
    }

    pub fn mask(&self, text: &str) -> String {
        self.masker().mask(text).into_owned()
    }

    pub fn relative(&self, path: &Path) -> String {
        aplomb_pytext::path::relative(&path.to_string_lossy(), &self.file.root().to_string_lossy())
    }

    /// One of the user's XDG folders.
    pub fn user_folder(&self, variable: &str, usual: &str) -> PathBuf {
        let named = self.environment.vars.get(variable).filter(|folder| folder.starts_with('/'));
        named.map_or_else(|| self.environment.home().join(usual), PathBuf::from)
    }

    pub fn scratch(&self) -> Result<PrivateFolder> {
        PrivateFolder::new(&self.environment.vars).map_err(|fault| Error::invalid(fault.message))
    }
}

impl Instance {
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    pub(crate) fn source(&self) -> Result<&Source> {
        let read = || Source::read(&self.entry, &self.shared);
        self.folder.source.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// Whether it is a Packer template. One that cannot be read is none.
    pub fn is_image(&self) -> bool {
        self.source().is_ok_and(|source| source.is_packer)
    }

    /// `tofu`, `terraform` or `packer`, or the path that the project gives.
    pub fn program(&self) -> Result<&Path> {
        Ok(&self.source()?.program)
    }

    /// `aplomb.yml:LINE`.
    pub fn place(&self) -> Option<String> {
        self.entry.name.origin().map(|at| format!("{}:{}", self.shared.relative(&at.file), at.line))
    }

    /// The environment variables of `credentials.read`. They are masked in all output.
    pub fn reading_credentials(&self) -> Result<Vec<(String, Text)>> {
        let file = self.entry.credentials.as_ref().and_then(|files| files.read.as_ref());
        file.map_or(Ok(Vec::new()), |file| self.shared.loader.secret_environment(file))
    }

    /// Empty for a stack that has no `credentials` at all.
    pub(crate) fn writing_credentials(&self) -> Result<Vec<(String, Text)>> {
        let Some(files) = &self.entry.credentials else { return Ok(Vec::new()) };
        let missing = || Error::invalid("it has no `credentials.write`").at(self.entry.name.origin());
        self.shared.loader.secret_environment(files.write.as_ref().ok_or_else(missing)?)
    }
}
