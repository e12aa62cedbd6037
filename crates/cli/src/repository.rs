//! The repository that a command works on: its playbooks, and the name that its runs go by in ledgers.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aplomb_engine::Run;
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_fleet::{Roll, git};
use aplomb_project::playbook::Play;
use aplomb_project::project_file::RolloutRules;
use aplomb_project::{DriftRules, Environment, Guard, ProjectFile};
use aplomb_protocol::ledger::RunInfo;
use aplomb_template::{Error, Result, Text};

use crate::setup::Project;

const DEFAULT_PLAYBOOK: &str = "site.yml";
/// How long a run waits for another that is writing on the same machine.
const DEFAULT_LOCK_SECONDS: u32 = 300;

/// Services and containers often set no `USER`.
fn own_account() -> String {
    let uid = rustix::process::getuid().as_raw().to_string();
    let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let own = accounts.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    own.and_then(|line| line.split(':').next()).map_or_else(|| format!("uid {uid}"), str::to_owned)
}

/// `USER@MACHINE`.
pub fn author(environment: &Environment) -> String {
    let variable = |name: &str| environment.vars.get(name).filter(|value| !value.is_empty());
    let user = variable("USER").or(variable("LOGNAME")).cloned().unwrap_or_else(own_account);
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

/// In seconds.
pub fn lock_wait(environment: &Environment) -> Result<u32> {
    let given = environment.vars.get("APLOMB_LOCK_WAIT").filter(|value| !value.is_empty());
    let wait = given.map_or(Ok(DEFAULT_LOCK_SECONDS), |seconds| seconds.parse());
    wait.map_err(|_| Error::invalid("APLOMB_LOCK_WAIT must be a number of seconds"))
}

/// The fraction keeps ids in order, and the process keeps two of one instant apart.
pub fn run_id(now: jiff::Timestamp) -> String {
    let second = now.strftime("%Y%m%d-%H%M%S");
    format!("{second}-{:03x}{:03x}", now.subsec_millisecond(), std::process::id() % 0x1000)
}

/// One that starts now, with no project or commit.
pub fn new_run(environment: &Environment, command: &str) -> RunInfo {
    let now = jiff::Timestamp::try_from(SystemTime::now()).unwrap_or_default();
    RunInfo {
        id: run_id(now),
        command: command.to_owned(),
        by: author(environment),
        started: now.as_second(),
        ..RunInfo::default()
    }
}

pub struct Repository {
    /// Absolute.
    pub playbooks: Vec<PathBuf>,
    pub root: PathBuf,
    pub rules: DriftRules,
    pub guards: Vec<Guard>,
    pub rollout: RolloutRules,
    pub roll: Roll,
    /// The commit, if it is known without asking Git.
    pub revision: Option<String>,
    name: Option<String>,
    is_whole_project: bool,
}

/// The folder of `aplomb.yml`, or else the checkout that `folder` is in, or else `folder`.
pub fn root_of(file: Option<&ProjectFile>, folder: &Path) -> PathBuf {
    let root = file.map(|file| file.root().to_owned()).or_else(|| git::checkout_of(folder));
    root.unwrap_or_else(|| folder.to_owned())
}

impl Repository {
    /// `named` are the playbooks on the command line.
    pub fn new(project: &Project, named: &[String]) -> Result<Repository> {
        let repository = Repository::with_any_playbooks(project, named)?;
        repository.require_playbooks().map(|()| repository)
    }

    /// With none, if none is named and the default is not there.
    pub fn with_any_playbooks(project: &Project, named: &[String]) -> Result<Repository> {
        let (environment, file) = (&project.environment, project.file.as_ref());
        let listed = file.map(|file| file.playbooks.clone()).unwrap_or_default();
        let home = file.map_or(&*environment.cwd, ProjectFile::root);
        let is_there = |path: &PathBuf| path.exists() && !path.is_dir();
        let playbooks = match named {
            [] if listed.is_empty() => Vec::from_iter(Some(home.join(DEFAULT_PLAYBOOK)).filter(is_there)),
            [] => listed.clone(),
            named => named.iter().map(|name| environment.absolute(name)).collect(),
        };
        if let Some(path) = playbooks.iter().find(|path| !is_there(path)) {
            return Err(missing(path, named.is_empty()));
        }
        let folder = playbooks.first().and_then(|playbook| playbook.parent()).unwrap_or(home);
        let root = root_of(file, folder);
        let name = file.and_then(|file| file.name.clone());
        Ok(Repository {
            is_whole_project: listed.iter().all(|playbook| playbooks.contains(playbook)),
            rules: file.map(|file| file.drift.clone()).unwrap_or_default(),
            rollout: file.map(|file| file.rollout.clone()).unwrap_or_default(),
            guards: file.map(|file| file.guards.clone()).unwrap_or_default(),
            roll: roll(project, name.as_deref(), &root),
            revision: None,
            playbooks,
            root,
            name,
        })
    }

    pub fn require_playbooks(&self) -> Result<()> {
        if self.playbooks.is_empty() { Err(missing(Path::new(DEFAULT_PLAYBOOK), true)) } else { Ok(()) }
    }

    /// Whether no playbook of the project is left out. Where `aplomb.yml` lists none, that is `site.yml`, or else
    /// all that lie beside these.
    pub fn has_every_playbook(&self, project: &Project) -> bool {
        if project.file.as_ref().is_some_and(|file| !file.playbooks.is_empty()) {
            return self.is_whole_project;
        }
        let default =
            project.file.as_ref().map_or(&*project.environment.cwd, ProjectFile::root).join(DEFAULT_PLAYBOOK);
        let is_run = |path: &Path| {
            self.playbooks.iter().any(|own| own.canonicalize().ok() == path.canonicalize().ok())
        };
        if default.is_file() {
            return is_run(&default);
        }
        let mut beside = self.folder().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        !beside.any(|path| aplomb_fleet::starter::is_playbook(&path) && !is_run(&path))
    }

    /// Where local tasks start.
    pub fn folder(&self) -> &Path {
        self.playbooks.first().and_then(|playbook| playbook.parent()).unwrap_or(&self.root)
    }

    pub fn read(&self, run: &Run) -> Result<Vec<Vec<Play>>> {
        self.playbooks.iter().map(|path| run.read_playbook(path)).collect()
    }

    /// `command` is what the log will call the run. One that `writes` takes each machine's lock.
    pub fn ledger(
        &self,
        project: &Project,
        command: &str,
        purpose: Purpose,
        writes: bool,
    ) -> Result<LedgerOptions> {
        let variable = |name: &str| project.environment.vars.get(name).filter(|value| !value.is_empty());
        let wait = lock_wait(&project.environment)?;
        let texts = |texts: &[Text]| texts.iter().map(Text::to_string).collect();
        Ok(LedgerOptions {
            purpose,
            run: RunInfo {
                project: self.name.clone(),
                commit: writes.then(|| self.revision.clone().or_else(|| git::head(&self.root))).flatten(),
                ..new_run(&project.environment, command)
            },
            root: self.root.clone(),
            is_whole_project: self.is_whole_project,
            local_state_dir: variable("APLOMB_STATE_DIR")
                .map(|folder| project.environment.absolute(folder).display().to_string()),
            write_within: writes.then_some(wait),
            shared: texts(&self.rules.shared),
            probes: texts(&self.rules.probes),
            ..LedgerOptions::default()
        })
    }

    /// Notes the inventory's hosts that the run has reached.
    pub fn remember_hosts(&self, run: &Run) {
        if let Err(error) = self.roll.add(run.reached_hosts()) {
            crate::view::print_warning(&Error::invalid(format!(
                "cannot note which hosts were reached: {error}"
            )));
        }
    }
}

fn missing(playbook: &Path, is_default: bool) -> Error {
    let error =
        Error::invalid(format!("the playbook {} could not be found", crate::view::relative(playbook)));
    if is_default { error.with_hint("name one, or set `playbook` in aplomb.yml") } else { error }
}

/// A named project keeps its roll when its checkout moves.
fn roll(project: &Project, name: Option<&str>, root: &Path) -> Roll {
    let sources = project.settings.inventory.iter().map(|source| {
        let path = project.environment.absolute(source);
        path.strip_prefix(root).unwrap_or(&path).display().to_string()
    });
    let owner = name.map_or_else(|| root.display().to_string(), String::from);
    Roll::new(&project.environment, &[owner].into_iter().chain(sources).collect::<Vec<_>>().join("\n"))
}
