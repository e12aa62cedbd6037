//! Python modules and plugins, through the installed ansible-core.
//!
//! One Python process loads ansible-core when it is first needed, and forks workers. A worker does one job at
//! a time, and on the way asks questions: for a variable, or to have a command run on the host.
//! The Python side is in `python/`.

mod conversation;
mod folders;
mod interpreter;
mod server;
mod wire;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};
use std::time::Duration;

use aplomb_pytext::lock;
use aplomb_template::{Dict, Error, Result, Value};
pub use conversation::{Conversation, Question, Turn};
use folders::Folders;
pub use folders::Kind;
use server::Server;

/// Longer than any pause of a well-known action plugin.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(600);

/// What the Python process starts with.
#[derive(Clone, Default)]
pub struct Launch {
    pub environment: BTreeMap<String, String>,
    pub folder: PathBuf,
    /// The folders of plugins that the settings name.
    pub plugin_folders: Vec<(Kind, PathBuf)>,
    pub collections_path: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Bridge {
    launch: Launch,
    python: OnceLock<Option<PathBuf>>,
    installed_collections: OnceLock<Vec<PathBuf>>,
    server: OnceLock<Result<Server>>,
    folders: RwLock<Folders>,
    /// Each with the number of folders that it knows of.
    idle: Mutex<Vec<(usize, UnixStream)>>,
    /// Answers that hold while the folders stay the same.
    known: Mutex<HashMap<String, Result<Value>>>,
    used: Mutex<BTreeSet<(Kind, String)>>,
}

impl Bridge {
    pub fn new(launch: Launch) -> Bridge {
        let mut folders = Folders::default();
        launch.plugin_folders.iter().for_each(|(kind, folder)| folders.scan(*kind, folder));
        Bridge { launch, folders: folders.into(), ..Bridge::default() }
    }

    /// Makes the plugins of a role, or beside a playbook or an inventory, count from now on.
    pub fn add_folder(&self, folder: &Path, has_playbook: bool) {
        if self.folders.write().unwrap_or_else(PoisonError::into_inner).add(folder, has_playbook) {
            lock(&self.known).clear();
        }
    }

    fn folders(&self) -> std::sync::RwLockReadGuard<'_, Folders> {
        self.folders.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the project's own plugins have this name. It starts nothing. For filters and tests, whose
    /// names are in their code, a yes may be wrong.
    pub fn project_has(&self, kind: Kind, name: &str) -> bool {
        self.folders().has(kind, name)
    }

    pub fn project_has_any(&self, kind: Kind) -> bool {
        self.folders().has_any(kind)
    }

    /// Whether an installed collection has a module or an action plugin of this name. It starts nothing.
    pub fn collection_has(&self, collection: &str, module: &str) -> bool {
        let search = || Ok(self.search_collections(collection, module).into());
        let mut known = lock(&self.known);
        matches!(known.entry(format!("{collection}.{module}")).or_insert_with(search), Ok(Value::Bool(true)))
    }

    fn search_collections(&self, collection: &str, module: &str) -> bool {
        let installed = self.installed_collections.get_or_init(|| {
            self.python().map(|python| interpreter::package_folders(python, &self.launch)).unwrap_or_default()
        });
        let beside: Vec<_> =
            self.folders().of_playbooks.iter().map(|path| path.join("collections")).collect();
        beside.iter().chain(&self.launch.collections_path).chain(installed).any(|root| {
            let inside = if root.ends_with("ansible_collections") { "" } else { "ansible_collections" };
            let plugins = root.join(inside).join(collection.replace('.', "/")).join("plugins");
            ["modules", "action"].iter().any(|kind| plugins.join(kind).join(format!("{module}.py")).exists())
        })
    }

    /// The interpreter that runs the plugins.
    pub fn python(&self) -> Option<&Path> {
        self.python.get_or_init(|| interpreter::find(&self.launch)).as_deref()
    }

    /// Starts the Python process unless it runs. The error says what is missing, and its hint what to install.
    pub fn start(&self) -> Result<()> {
        self.server().map(drop)
    }

    fn server(&self) -> Result<&Server> {
        let start = || Server::start(self.python(), &self.launch, self.patience()?);
        self.server.get_or_init(start).as_ref().map_err(Error::clone)
    }

    /// How long a plugin may work without a word.
    fn patience(&self) -> Result<Duration> {
        let Some(text) = self.launch.environment.get("APLOMB_BRIDGE_TIMEOUT") else {
            return Ok(DEFAULT_PATIENCE);
        };
        let seconds = text.parse::<u32>().ok().filter(|seconds| *seconds > 0);
        let fault = || Error::invalid("APLOMB_BRIDGE_TIMEOUT must be a number of seconds");
        seconds.map(|seconds| Duration::from_secs(seconds.into())).ok_or_else(fault)
    }

    /// Gives a job to a worker that has no other.
    pub fn begin(&self, job: &str, details: Dict) -> Result<Conversation<'_>> {
        Conversation::begin(self, job, details)
    }

    /// Does a job to its end, blocking.
    pub fn ask(
        &self,
        job: &str,
        details: Dict,
        mut answer: impl FnMut(&Question) -> Result<Value>,
    ) -> Result<Value> {
        let mut conversation = self.begin(job, details)?;
        loop {
            match conversation.listen()? {
                Turn::Done(value) => return Ok(value),
                Turn::Question(question) => conversation.answer(answer(&question))?,
            }
        }
    }

    /// As [`Bridge::ask`], for a job that only looks something up among the installed plugins.
    pub fn look_up(&self, job: &str, details: Dict) -> Result<Value> {
        let key = format!("{job} {}", Value::from(details.clone()));
        if let Some(known) = lock(&self.known).get(&key) {
            return known.clone();
        }
        let found = self.ask(job, details, |_| Ok(Value::None));
        lock(&self.known).insert(key, found.clone());
        found
    }

    pub fn note_use(&self, kind: Kind, name: &str) {
        lock(&self.used).insert((kind, name.to_owned()));
    }

    /// What has run in Python, such as `module community.general.ufw`.
    pub fn used(&self) -> Vec<String> {
        lock(&self.used).iter().map(|(kind, name)| format!("{kind} {name}")).collect()
    }
}
