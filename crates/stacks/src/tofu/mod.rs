//! The commands of `tofu` and `terraform`.

mod shown;
mod stream;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use aplomb_project::project_file::BackendSetting;
use aplomb_pytext::lock;
use aplomb_secrets::PrivateFolder;
use aplomb_template::{Error, Result};
use serde_json::Value as Json;

pub use self::shown::{Action, Attribute, Cause, Change, Shown};
pub use self::stream::Stream;
use crate::inputs::{Inputs, sensitive_values};
use crate::process::{self, Ended, Purpose, Surroundings};
use crate::source::LOCK_FILE;
use crate::state::State;
use crate::{Instance, stored};

const DEFAULT_WORKSPACE: &str = "default";
const USUAL_DATA_FOLDER: &str = ".terraform";
const WORKSPACES_FOLDER: &str = "terraform.tfstate.d";
const HAS_CHANGES: i32 = 2;

pub struct Tofu<'a> {
    instance: &'a Instance,
    purpose: Purpose,
    surroundings: Surroundings,
    data: PathBuf,
    /// Holds the variables and the saved plan.
    scratch: PrivateFolder,
    variables: Vec<OsString>,
    /// Sensitive outputs of other stacks, which this root need not mark.
    given_secrets: Vec<Json>,
}

impl Instance {
    pub(crate) fn workspace(&self) -> Option<&str> {
        self.entry.workspace.as_deref().filter(|name| *name != DEFAULT_WORKSPACE)
    }

    /// Where the user's own commands work in another workspace, applying an empty default one would make everything twice.
    pub(crate) fn refuse_unmeant_workspace(&self, state: Option<&State>) -> Result<()> {
        if self.entry.workspace.is_some() || state.is_some_and(|state| !state.is_blank()) {
            return Ok(());
        }
        let selected = stored::read_if_there(&self.entry.dir.join(USUAL_DATA_FOLDER).join("environment"))?;
        let named = self.shared.environment.vars.get("TF_WORKSPACE").filter(|name| !name.is_empty());
        match named.or(selected.as_ref()).map(|name| name.trim()) {
            None | Some("" | DEFAULT_WORKSPACE) => Ok(()),
            Some(name) => Err(Error::invalid(format!(
                "its default workspace is empty, and the program has the workspace `{name}` selected"
            ))
            .with_hint(format!(
                "say which is meant: `workspace: {name}` or `workspace: {DEFAULT_WORKSPACE}`"
            ))),
        }
    }

    /// A plain stack that the user has initialised is taken as it is. Any other has a folder for each backend that
    /// it has had, so that no state is ever migrated.
    fn data_folder(&self) -> Result<PathBuf> {
        let (entry, source) = (&self.entry, self.source()?);
        let usual = entry.dir.join(USUAL_DATA_FOLDER);
        if entry.workspace.is_none()
            && entry.backend.is_empty()
            && entry.credentials.is_none()
            && usual.is_dir()
        {
            return Ok(usual);
        }
        let mut identity =
            format!("{:?}", (self.name(), &entry.dir, &source.program, &source.backend, &entry.backend));
        for setting in &entry.backend {
            if let BackendSetting::File(file) = setting {
                identity.extend(stored::read_if_there(file)?);
            }
        }
        Ok(self
            .shared
            .user_folder("XDG_CACHE_HOME", ".cache")
            .join("aplomb/stacks")
            .join(stored::digest(identity)))
    }

    /// The `type` and `config` that `init` has noted.
    fn backend(&self, purpose: Purpose) -> Result<Json> {
        if self.source()?.backend.is_none() {
            let error = || {
                Error::invalid("`backend` is given, and the root has no `backend` block")
                    .at(self.entry.name.origin())
            };
            return self
                .entry
                .backend
                .is_empty()
                .then(|| serde_json::json!({"type": "local"}))
                .ok_or_else(error);
        }
        let note = self.data_folder()?.join("terraform.tfstate");
        if !note.exists() {
            Tofu::new(self, purpose, &self.own_inputs()?)?.init()?;
        }
        Ok(stored::parse::<Json>(&stored::read_if_there(&note)?.unwrap_or_default(), note.display())?["backend"].take())
    }

    pub(crate) fn state_file_for(&self, purpose: Purpose) -> Result<Option<PathBuf>> {
        let backend = self.backend(purpose)?;
        let setting =
            |name: &str, usual| self.entry.dir.join(backend["config"][name].as_str().unwrap_or(usual));
        Ok((backend["type"] == "local").then(|| match self.workspace() {
            Some(name) => setting("workspace_dir", WORKSPACES_FOLDER).join(name).join("terraform.tfstate"),
            None => setting("path", "terraform.tfstate"),
        }))
    }
}

impl<'a> Tofu<'a> {
    pub fn new(instance: &'a Instance, purpose: Purpose, inputs: &Inputs) -> Result<Tofu<'a>> {
        let (surroundings, scratch) = (Surroundings::of(instance, purpose)?, instance.shared.scratch()?);
        let variables = instance.variable_flags(inputs, &surroundings, scratch.path())?;
        let (data, given_secrets) = (instance.data_folder()?, sensitive_values(inputs));
        Ok(Tofu { instance, purpose, surroundings, data, scratch, variables, given_secrets })
    }

    fn command(&self, words: &[&str]) -> Result<Command> {
        let mut command = process::command(self.instance, &self.surroundings)?;
        command.args(words).arg("-no-color").env("TF_DATA_DIR", &self.data).env("TF_INPUT", "0");
        command.env("TF_WORKSPACE", self.instance.workspace().unwrap_or(DEFAULT_WORKSPACE));
        // Only OpenTofu lets variables decide a backend, a module's source or the state's encryption.
        let is_opentofu =
            self.instance.program()?.file_name().is_some_and(|name| name.to_string_lossy().contains("tofu"));
        let takes_variables = match words[0] {
            "plan" => true,
            // Older versions refuse them with a saved plan.
            "apply" => self.instance.source()?.applies_with_variables,
            _ => is_opentofu,
        };
        if takes_variables {
            command.args(&self.variables);
        }
        Ok(command)
    }

    fn run(&self, command: &mut Command) -> Result<Ended> {
        self.instance.shared.programs.read(command, self.instance.entry.timeout)
    }

    fn init(&self) -> Result<()> {
        let (instance, mut command) = (self.instance, self.command(&["init"])?);
        let backend = instance.source()?.backend.as_ref();
        if !self.data.ends_with(USUAL_DATA_FOLDER) {
            stored::make_private_folder(&self.data)?;
            command.arg("-reconfigure");
        }
        command.args(instance.entry.backend.iter().map(|setting| match setting {
            BackendSetting::File(file) => format!("-backend-config={}", file.display()),
            BackendSetting::Pair(key, value) => format!("-backend-config={key}={value}"),
        }));
        let has_workspaces = instance.entry.dir.join(WORKSPACES_FOLDER).exists();
        if let Some(local) = backend.filter(|it| has_workspaces && it.kind.as_deref() == Some("local")) {
            // In the root it would offer to migrate those workspaces to where they are.
            let file = self.scratch.path().join("backend.tf");
            let block = format!("terraform {{\nbackend \"local\" {{\n{}}}\n}}\n", local.settings);
            std::fs::write(&file, block).map_err(stored::cannot("write", &file))?;
            self.run_init(command.current_dir(self.scratch.path()))?;
            command = self.command(&["init", "-backend=false"])?;
        }
        self.run_init(&mut command)
    }

    fn run_init(&self, command: &mut Command) -> Result<()> {
        let instance = self.instance;
        // A workspace that does not exist yet cannot be selected here, and the cloud has no default one.
        if instance.source()?.backend.as_ref().is_none_or(|backend| backend.kind.is_some()) {
            command.env("TF_WORKSPACE", DEFAULT_WORKSPACE);
        }
        command.args((self.purpose == Purpose::Compare).then_some("-lockfile=readonly"));
        let _turn = lock(&instance.folder.init_turn);
        match self.run(command)? {
            Ended { code: Some(0), .. } => Ok(()),
            ended if ended.stderr.contains("-lockfile=readonly") => {
                let file = instance.shared.relative(&instance.entry.dir.join(LOCK_FILE));
                Err(Error::invalid(format!(
                    "{file} lacks a provider, and only `aplomb stack plan` or `init` may write it"
                )))
            }
            ended if ended.stderr.contains("input is disabled") => {
                let folder = instance.shared.relative(&instance.entry.dir);
                Err(ended.failure(instance, "init", "").with_hint(format!(
                    "it has a question, such as whether to move a state to a new backend: run `init` in {folder} yourself"
                )))
            }
            ended => Err(ended.failure(instance, "init", "")),
        }
    }

    /// `init` runs only when a command asks for it.
    fn initialised(&self, command: &mut Command) -> Result<Ended> {
        let ended = self.run(command)?;
        let asks = |text: &String| {
            ["tofu init", "terraform init", "lock file"].iter().any(|words| text.contains(words))
        };
        if ended.code != Some(1) || ![&ended.stdout, &ended.stderr].into_iter().any(asks) {
            return Ok(ended);
        }
        self.init().and_then(|()| self.run(command))
    }

    fn answer(&self, verb: &str, command: &mut Command) -> Result<String> {
        match self.initialised(command)? {
            Ended { code: Some(0), stdout, .. } => Ok(stdout),
            ended => Err(ended.failure(self.instance, verb, "")),
        }
    }

    fn saved_plan(&self) -> PathBuf {
        self.scratch.path().join("plan")
    }

    fn planned(&self, flag: OsString) -> Result<Stream> {
        self.instance.shared.programs.refuse_if_interrupted()?;
        self.instance.backend(self.purpose)?;
        let mut command = self.command(&["plan", "-json", "-detailed-exitcode"])?;
        let ended = self
            .initialised(command.arg(flag).args((self.purpose != Purpose::Apply).then_some("-lock=false")))?;
        let stream = Stream::read(&ended.stdout, ended.code == Some(HAS_CHANGES));
        if matches!(ended.code, Some(0 | HAS_CHANGES)) && stream.is_complete {
            return Ok(stream);
        }
        // The masker must know the state's secrets before the message is made.
        drop(self.instance.state());
        Err(ended.failure(self.instance, "plan", &stream.errors.join("\n")))
    }

    /// Saves the plan, for [`Tofu::show`] and [`Tofu::apply`].
    pub fn plan(&self) -> Result<Stream> {
        self.planned(["-out=".as_ref(), self.saved_plan().as_os_str()].into_iter().collect())
    }

    /// What the configuration alone has changed since the last apply.
    pub fn plan_without_looking(&self) -> Result<Stream> {
        self.planned("-refresh=false".into())
    }

    pub fn show(&self) -> Result<Shown> {
        let text = self.answer("show", self.command(&["show", "-json"])?.arg(self.saved_plan()))?;
        let mut shown = Shown::read(
            &text,
            &self.instance.entry.volatile,
            &self.given_secrets,
            self.instance.shared.masker(),
        )?;
        for name in self.surroundings.sealed.iter().filter_map(|name| name.strip_prefix("TF_VAR_")) {
            shown.variables.remove(name);
        }
        Ok(shown)
    }

    pub fn apply(&self, hear: &dyn Fn(&str)) -> Result<()> {
        let shared = &self.instance.shared;
        let hear = |line: &str| stream::progress(line).iter().for_each(|said| hear(&shared.mask(said)));
        let mut command = self.command(&["apply", "-json"])?;
        let ended = shared.programs.write(command.arg(self.saved_plan()), self.scratch.path(), &hear)?;
        if ended.code == Some(0) {
            return Ok(());
        }
        drop(self.instance.state_anew(self.purpose));
        Err(ended.failure(self.instance, "apply", &Stream::read(&ended.stdout, false).errors.join("\n")))
    }

    /// Empty if there is no state.
    pub fn pull(&self) -> Result<String> {
        // Most backends make a workspace as soon as it is read.
        if let Some(own) = self.instance.workspace() {
            let listed = self.answer("workspace list", &mut self.command(&["workspace", "list"])?)?;
            if !listed.lines().any(|line| line.trim_start_matches(['*', ' ']) == own) {
                return Ok(String::new());
            }
        }
        self.answer("state pull", &mut self.command(&["state", "pull"])?)
    }

    pub fn push(&self, state: &str, is_forced: bool) -> Result<()> {
        let file = self.scratch.path().join("state");
        std::fs::write(&file, state).map_err(stored::cannot("write", &file))?;
        self.init()?;
        let mut command = self.command(&["state", "push"])?;
        command.args(is_forced.then_some("-force")).arg(file);
        match self.instance.shared.programs.write(&mut command, self.scratch.path(), &|_| ())? {
            Ended { code: Some(0), .. } => Ok(()),
            ended => Err(ended.failure(self.instance, "state push", "")),
        }
    }
}
