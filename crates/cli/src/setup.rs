//! From flags and the environment to a loaded project and a run.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use aplomb_engine::{Observer, Options, Outline, Run};
use aplomb_project::playbook::{Play, words};
use aplomb_project::{Environment, Inventory, Loader, ProjectFile, Settings, combine, read_password_file};
use aplomb_template::{Dict, Error, Result, Text, Value, yaml};
use aplomb_transport::{Prompter, Transport};
use tokio::runtime::Runtime;

use crate::exit::{self, Outcome, Stop};
use crate::flags::{DryRunFlags, ProjectFlags};
use crate::prompt::Terminal;
use crate::view::{self, View};
use crate::{signals, workers};

const DEFAULT_SILENCE_SECONDS: u64 = 60;

type Playbooks = std::result::Result<Vec<Vec<Play>>, Stop>;

#[derive(Clone)]
pub struct Project {
    pub environment: Environment,
    pub settings: Settings,
    pub loader: Arc<Loader>,
    pub inventory: Inventory,
    pub extra_vars: Arc<Dict>,
    pub file: Option<ProjectFile>,
    pub limit: Option<String>,
    /// For hosts that demand approvals.
    pub passes: aplomb_engine::Passes,
    terminal: Option<Arc<Terminal>>,
}

impl Project {
    /// `adjust` lays the command's other flags over the settings.
    pub fn load(flags: &ProjectFlags, adjust: impl FnOnce(&mut Settings, &Environment)) -> Result<Project> {
        let mut project = Project::load_without_stacks(flags, adjust)?;
        if let Some(estate) = project.estate(None).filter(|_| !flags.names_inventory()) {
            project.add_stack_hosts(&estate)?;
        }
        Ok(project)
    }

    /// Its inventory lacks the hosts that stacks give.
    pub fn load_without_stacks(
        flags: &ProjectFlags,
        adjust: impl FnOnce(&mut Settings, &Environment),
    ) -> Result<Project> {
        Project::load_with(ProjectFile::find(&environment()?.cwd)?, flags, adjust)
    }

    pub fn load_with(
        file: Option<ProjectFile>,
        flags: &ProjectFlags,
        adjust: impl FnOnce(&mut Settings, &Environment),
    ) -> Result<Project> {
        let environment = environment()?;
        let (mut settings, warnings) = ProjectFile::settings(file.as_ref(), &environment)?;
        view::console::choose_colors(&settings);
        warnings.iter().for_each(view::print_warning);
        flags.adjust(&mut settings);
        adjust(&mut settings, &environment);

        let terminal = Terminal::open().map(Arc::new);
        let ask = |question: &str| ask_secret(terminal.as_deref(), question);
        let (vault, warnings) = flags.vault_passwords().load(&settings, &environment, ask)?;
        warnings.iter().for_each(view::print_warning);
        let loader = Arc::new(
            Loader::new(vault, Arc::default()).with_settings(&settings).with_bridge(&settings, &environment),
        );
        view::hide_secrets_of(loader.masker());
        let mut extra_vars = Arc::default();
        for text in &flags.extra_vars {
            combine(&mut extra_vars, &parse_extra_vars(text, &loader, &environment)?, settings.merge_hashes);
        }
        let inventory = Inventory::load(&settings.inventory, &loader, &environment, &settings)?;
        Ok(Project {
            environment,
            settings,
            loader,
            inventory,
            extra_vars,
            file,
            limit: flags.limit.clone(),
            passes: Default::default(),
            terminal,
        })
    }

    pub fn selects_by_tags(&self) -> bool {
        self.settings.tags_run.iter().any(|tag| tag != "all") || !self.settings.tags_skip.is_empty()
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.is_some()
    }

    /// The options of a run, before the command and the view have had their say.
    pub fn options(&self, flags: &DryRunFlags) -> Result<Options> {
        let settings = &self.settings;
        let login = self.password(settings.ask_pass, &settings.connection_password_file, "SSH password: ")?;
        let question =
            if login.is_some() { "BECOME password[defaults to SSH password]: " } else { "BECOME password: " };
        let elevation = self.password(settings.become_ask_pass, &settings.become_password_file, question)?;
        let elevation = elevation.map(|typed| login.clone().filter(|_| typed.is_empty()).unwrap_or(typed));
        let become_password = elevation.or(settings.become_password.as_deref().map(Text::from));
        Ok(Options { connection_password: login, become_password, ..self.options_without_passwords(flags) })
    }

    fn options_without_passwords(&self, flags: &DryRunFlags) -> Options {
        let settings = &self.settings;
        Options {
            settings: settings.clone(),
            environment: self.environment.clone(),
            extra_vars: self.extra_vars.clone(),
            check: flags.check,
            diff: flags.diff || settings.diff_always,
            unasked_diffs: false,
            limit: self.limit.clone(),
            step: false,
            start_at_task: None,
            ledger: None,
            passes: self.passes.clone(),
            become_password: None,
            connection_password: None,
            full_results: settings.verbosity > 0,
            live_output: settings.verbosity > 0,
            observe_ahead: self.environment.vars.get("APLOMB_OBSERVE_AHEAD").is_none_or(|value| value != "0"),
            prompter: self.terminal.clone().map(|terminal| terminal as Arc<dyn Prompter>),
        }
    }

    fn password(&self, ask: bool, file: &Option<PathBuf>, question: &str) -> Result<Option<Text>> {
        let password = match file {
            _ if ask => ask_secret(self.terminal.as_deref(), question)
                .map_err(|error| Error::invalid(format!("cannot ask for a password: {error}")))?,
            Some(file) => String::from_utf8_lossy(&read_password_file(file, &self.environment)?).into_owned(),
            None => return Ok(None),
        };
        Ok(Some(Text::from(password).into_secret()))
    }

    /// Runs the playbooks that `read` gives. Local tasks start in `folder`.
    pub fn run(
        self,
        options: Options,
        folder: &Path,
        view: Rc<dyn View>,
        read: impl FnOnce(&Run) -> Playbooks,
        afterwards: impl FnOnce(&Run),
    ) -> Outcome {
        self.run_if(options, folder, view, async |run| read(run), afterwards)
    }

    /// The same, where reading the playbooks may take asking the hosts.
    pub fn run_if(
        self,
        options: Options,
        folder: &Path,
        view: Rc<dyn View>,
        read: impl AsyncFnOnce(&Run) -> Playbooks,
        afterwards: impl FnOnce(&Run),
    ) -> Outcome {
        let terminal = self.terminal.clone();
        let (runtime, run) = self.start(options, folder, view.clone())?;
        let _context = runtime.enter();
        let result = interruptibly(&runtime, terminal, async { Ok(run.execute(read(&run).await?).await?) });
        let summary = run.summary();
        view.finish(&summary, result.as_ref().err().map(|stop| &stop.error));
        afterwards(&run);
        drop(run);
        // A question may still be waiting for its answer.
        runtime.shutdown_background();
        result.map(|()| exit::of_run(&summary))
    }

    /// Does `work` with a run, for a command that shows something other than the run's tasks.
    pub fn drive<T>(
        self,
        options: Options,
        folder: &Path,
        observer: Rc<dyn Observer>,
        work: impl AsyncFnOnce(&Run) -> std::result::Result<T, Stop>,
    ) -> std::result::Result<T, Stop> {
        let (terminal, loader) = (self.terminal.clone(), self.loader.clone());
        let (runtime, run) = self.start(options, folder, observer)?;
        let _context = runtime.enter();
        let result = interruptibly(&runtime, terminal, work(&run));
        // Work that runs no play has not passed them on.
        loader.take_warnings().iter().for_each(view::print_warning);
        drop(run);
        runtime.shutdown_background();
        result
    }

    /// What [`Project::run`] would do with the same playbooks.
    pub fn outline(
        self,
        folder: &Path,
        read: impl FnOnce(&Run) -> Playbooks,
    ) -> std::result::Result<Vec<Vec<Outline>>, Stop> {
        let options = self.options_without_passwords(&DryRunFlags::default());
        let (runtime, run) = self.start(options, folder, Rc::new(view::WarningsOnly))?;
        Ok(runtime.block_on(run.outline(read(&run)?))?)
    }

    pub fn start(
        self,
        options: Options,
        folder: &Path,
        observer: Rc<dyn Observer>,
    ) -> Result<(Runtime, Run)> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
        let _context = runtime.enter();
        let transport = Transport::new(aplomb_transport::Options {
            workers: workers::embedded(),
            askpass: std::env::current_exe().map_err(cannot_start)?,
            prompter: options.prompter.clone(),
            local_folder: Some(folder.to_owned()),
            silence_limit: silence_limit(&self.environment)?,
        });
        Ok((runtime, Run::new(options, self.loader, self.inventory, transport, observer)))
    }
}

fn interruptibly<T>(
    runtime: &Runtime,
    terminal: Option<Arc<Terminal>>,
    work: impl Future<Output = std::result::Result<T, Stop>>,
) -> std::result::Result<T, Stop> {
    let interruption = signals::interruption().map_err(cannot_start)?;
    let result = runtime.block_on(async {
        tokio::select! {
            biased;
            _ = interruption => Err(Stop::interrupted()),
            result = work => result,
        }
    });
    terminal.iter().for_each(|terminal| terminal.restore());
    result
}

pub fn cannot_start(error: io::Error) -> Error {
    Error::invalid(format!("cannot start: {error}"))
}

pub fn environment() -> Result<Environment> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    Ok(Environment {
        vars: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
        cwd: std::env::current_dir()
            .map_err(|error| Error::invalid(format!("cannot read the working folder: {error}")))?,
    })
}

fn silence_limit(environment: &Environment) -> Result<Duration> {
    let seconds = environment
        .vars
        .get("APLOMB_SILENCE_LIMIT")
        .map(|text| text.parse().ok().filter(|seconds| *seconds > 0));
    let seconds = seconds.unwrap_or(Some(DEFAULT_SILENCE_SECONDS));
    seconds
        .map(Duration::from_secs)
        .ok_or_else(|| Error::invalid("APLOMB_SILENCE_LIMIT must be a number of seconds"))
}

/// Without a terminal, a password may be piped in.
pub fn ask_secret(terminal: Option<&Terminal>, question: &str) -> io::Result<String> {
    match terminal {
        Some(terminal) => terminal.ask(question, false),
        None => io::stdin().lines().next().unwrap_or_else(|| Err(io::Error::other("there is no terminal"))),
    }
}

fn parse_extra_vars(text: &str, loader: &Loader, environment: &Environment) -> Result<Arc<Dict>> {
    let parsed = match text.chars().next() {
        Some('@') => return loader.variables(&environment.absolute(&text[1..])),
        Some('{' | '[') => yaml::load(text, None, true).map(|document| document.value),
        _ => words::parse_pairs(&Text::trusted(text, None)).map(Value::from),
    };
    match parsed.map_err(|error| error.context("--extra-vars"))? {
        Value::Dict(variables) if words::free_form(&variables).is_none() => Ok(variables),
        _ => Err(Error::invalid("--extra-vars takes key=value pairs, a YAML or JSON mapping, or @FILE")
            .with_hint("quote a value that has spaces: -e \"key='two words'\"")),
    }
}
