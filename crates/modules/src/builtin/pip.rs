mod installer;
mod requirements;

use std::path::{Path, PathBuf};

use aplomb_protocol::{Difference, Outcome, Payload, Remark, Resource, ResourceKind, fields};
use aplomb_pytext::shell;

use self::installer::{Installer, Standing};
use self::requirements::Requirement;
use crate::change::Effect;
use crate::change::transfer::{Transfer, Work};
use crate::host::process::{Command, Output, Umask};
use crate::host::snapshot::state_from;
use crate::http::masked;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Pip;

choices! {
    pub enum Wanted { Absent = "absent", Reinstalled = "forcereinstall", Latest = "latest", Present = "present" }
}

params! {
    pub struct Args {
        /// Projects, with or without versions, or the paths or URLs of packages.
        name: Option<Vec<String>>,
        /// The version of the one project that is named.
        version: Option<String>,
        /// A requirements file on the host, in place of `name`.
        requirements: Option<String>,
        /// What should become of them.
        state: Wanted = "present",
        /// The virtual environment to install in. It is made if it is missing.
        virtualenv: Option<PathBuf>,
        /// The command that makes it, such as `python3 -m venv`.
        virtualenv_command: PathBuf = "virtualenv",
        /// The Python that it is made for.
        virtualenv_python: Option<String>,
        /// Let a new one see the system's packages.
        virtualenv_site_packages: bool = "false",
        /// The `pip` program, in place of that of the host's Python.
        executable: Option<PathBuf>,
        /// More arguments for `pip`.
        extra_args: String = "",
        /// Install them in editable mode.
        editable: bool = "false",
        /// Allow changes to a Python that the system's package manager owns.
        break_system_packages: bool = "false",
        /// The folder to run `pip` in.
        chdir: Option<PathBuf>,
        /// The umask for new files, in octal.
        umask: Option<Umask>,
        /// The host's `ansible_python_interpreter`. The controller sets it.
        _python: Option<String>,
    }
}

pub struct State {
    installer: Installer,
    names: Vec<String>,
    options: Vec<String>,
    /// What is asked of an index, and how it stands, if that could be told.
    asked: Vec<(Requirement, Option<Standing>)>,
    /// Some of what is asked can be judged only by running `pip`.
    is_opaque: bool,
    /// The newer releases that an upgrade would bring, if this only pretends.
    updates: Vec<Remark>,
}

impl Module for Pip {
    const NAME: &'static str = "pip";
    const SUMMARY: &'static str = "Installs or removes Python packages.";
    const PART: Part = Part {
        drift: "It compares presence, versions and dependencies. Upgrades and reinstalls are only listed. It asks an index only to list newer releases for an upgrade. Paths, URLs and options that move the target are unknown.",
        ownership: "It owns the projects that it names, as `pip:PREFIX#NAME`, not their dependencies.",
        undo: Part::PACKAGES.undo,
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        Failure::if_both(("name", &args.name), ("requirements", &args.requirements))?;
        Failure::if_both(("executable", &args.executable), ("virtualenv", &args.virtualenv))?;
        let (names, installer) = (args.names()?, Installer::find(args, host)?);
        let options =
            shell::split(&args.extra_args).map_err(|error| Failure::new(format!("extra_args: {error}")))?;
        let lines = match &args.requirements {
            Some(url) if url.contains("://") => vec![None],
            Some(path) => {
                requirements::in_file(&String::from_utf8_lossy(&host.read(&args.in_folder(path.as_ref()))?))
            }
            None => names.iter().map(|name| Requirement::parse(name)).collect(),
        };
        let is_plain = requirements::are_plain(&options) && !args.editable;
        let has_others = lines.contains(&None);
        let asked: Vec<Requirement> = lines.into_iter().flatten().filter(|_| is_plain).collect();
        let standings = installer.survey(&asked, &options, host)?;
        let is_opaque = !is_plain || has_others || standings.is_none();
        let mut standings = standings.into_iter().flatten();
        let asked = asked.into_iter().map(|requirement| (requirement, standings.next()));
        let asked = asked
            .filter(|(_, standing)| !standing.as_ref().is_some_and(|standing| standing.is_moot))
            .collect();
        let mut state = State { installer, names, options, asked, is_opaque, updates: Vec::new() };
        if host.pretending && state.upgrades(args) {
            host.not_ahead()?;
            let updates = state.asked.iter().filter_map(|(requirement, standing)| {
                let installed = standing.as_ref()?.version.as_ref()?;
                let version = state.newer(args, requirement, installed, host)?;
                Some(Remark::UpdateAvailable { resource: state.resource(requirement), version })
            });
            state.updates = updates.collect();
        }
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        if state.names.is_empty() && args.requirements.is_none() {
            return Ok(Plan {
                warnings: vec!["No valid name or requirements file found.".to_owned()],
                ..Plan::default()
            });
        }
        let pip = state.command(args);
        let mut plan = Plan::returning(fields! {
            "cmd" => pip.argv.iter().map(|word| masked(word)).collect::<Vec<_>>(),
            "name" => args.name.clone(),
            "version" => args.version.as_ref(),
            "requirements" => args.requirements.as_ref(),
            "state" => args.state.to_string(),
            "virtualenv" => args.virtualenv.as_deref(),
            "stdout" => "",
            "stderr" => "",
        });
        let (differences, remark) = (state.differences(args), state.remark(args));
        if !differences.is_empty() || remark.is_some() {
            let commands =
                state.installer.creation.iter().cloned().chain([pip]).map(|command| args.dress(command));
            plan.changes.push(Transfer { work: Work::Run(commands.collect()), differences, remark }.into());
        }
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        claims.remarks.extend(state.updates.iter().cloned());
        for (requirement, _) in &state.asked {
            let mut wants =
                state_from([("state", if args.state == Wanted::Absent { "absent" } else { "present" })]);
            let versions =
                requirement.text.find(['<', '>', '=', '!', '~']).filter(|_| args.state != Wanted::Absent);
            wants.extend(versions.map(|at| {
                ("version".to_owned(), requirement.text[at..].trim_start_matches("==").to_owned())
            }));
            claims.named(state.resource(requirement), wants);
        }
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Some(Output { rc, stdout, stderr }) = Effect::printed(effects) else { return Ok(()) };
        if rc != 0 {
            outcome.fields.retain(|name, _| name == "cmd");
            return Err(Failure::new(masked(&format!("stdout: {stdout}\n:stderr: {stderr}"))));
        }
        let is_quiet = state.options.iter().any(|word| matches!(&**word, "-q" | "--quiet"));
        outcome.changed = state.installer.creation.is_some()
            || stdout.contains(if args.state == Wanted::Absent {
                "Successfully uninstalled"
            } else {
                "Successfully installed"
            })
            || (is_quiet && !state.differences(args).is_empty());
        outcome.fields.extend(fields! { "stdout" => stdout, "stderr" => stderr });
        Ok(())
    }
}

impl Args {
    fn in_folder(&self, path: &Path) -> PathBuf {
        self.chdir.as_ref().map_or_else(|| path.to_owned(), |folder| folder.join(path))
    }

    /// With `version` in them.
    fn names(&self) -> Result<Vec<String>> {
        if self.name.is_none() && self.requirements.is_none() {
            return Err(Failure::new("one of the following is required: name, requirements"));
        }
        let mut names = requirements::rejoin(self.name.as_deref().unwrap_or_default());
        match (&mut names[..], self.version.as_deref().filter(|version| !version.is_empty())) {
            (_, None) | ([], _) => {}
            (_, Some(_)) if self.state == Wanted::Latest => {
                return Err(Failure::new("version is incompatible with state=latest"));
            }
            ([name], Some(version)) if !name.contains(['<', '>', '=', '~']) => {
                name.extend([
                    if version.starts_with(|letter: char| letter.is_ascii_digit()) { "==" } else { "" },
                    version,
                ]);
            }
            _ => return Err(Failure::new("version needs exactly one name, which has no version of its own")),
        }
        Ok(names)
    }

    fn dress(&self, command: Command) -> Command {
        let command =
            Command { folder: self.chdir.clone(), ..command.with_umask(self.umask) }.env("LC_ALL", "C.UTF-8");
        // Older versions of `pip` refuse the option, and ignore the variable.
        if self.break_system_packages { command.env("PIP_BREAK_SYSTEM_PACKAGES", "1") } else { command }
    }
}

impl State {
    fn resource(&self, requirement: &Requirement) -> Resource {
        let prefix = self.installer.prefix.components().as_path().display();
        Resource::new(ResourceKind::Pip, format!("{prefix}#{}", requirement.project))
    }

    fn command(&self, args: &Args) -> Command {
        let verb: &[&str] = match args.state {
            Wanted::Present => &["install"],
            Wanted::Absent => &["uninstall", "-y"],
            Wanted::Latest => &["install", "-U"],
            Wanted::Reinstalled => &["install", "-U", "--force-reinstall"],
        };
        let names =
            self.names.iter().flat_map(|name| args.editable.then_some("-e").into_iter().chain([&**name]));
        (self.installer.pip.clone().args(verb.iter().copied()).args(&self.options))
            .args(args.requirements.iter().flat_map(|path| ["-r", path]))
            .args((!args.editable && self.names.iter().any(|name| name.starts_with('-'))).then_some("--"))
            .args(names)
    }

    fn differences(&self, args: &Args) -> Vec<Difference> {
        let difference = |(requirement, standing): &(Requirement, Option<Standing>)| {
            let (resource, standing) = (self.resource(requirement), standing.as_ref()?);
            match (&standing.version, args.state) {
                (Some(_), Wanted::Absent) => Some(resource.differs("state", Some("present"), Some("absent"))),
                (None, Wanted::Absent) => None,
                (None, _) => Some(resource.differs("state", Some("absent"), Some("present"))),
                (old, _) => (!standing.is_met)
                    .then(|| resource.differs("version", old.as_ref(), Some(&requirement.text))),
            }
        };
        self.asked.iter().filter_map(difference).collect()
    }

    fn upgrades(&self, args: &Args) -> bool {
        args.state == Wanted::Latest || self.options.iter().any(|word| matches!(&**word, "-U" | "--upgrade"))
    }

    /// The index's newest release. An index that does not answer gives none, and neither does a project
    /// with versions of its own, which the release may not meet.
    fn newer(
        &self,
        args: &Args,
        requirement: &Requirement,
        installed: &str,
        host: &mut Host,
    ) -> Option<String> {
        if requirement.text.contains(['<', '=', '!', '~']) {
            return None;
        }
        let query = (self.installer.pip.clone().args(["index", "versions", &requirement.project]))
            .args(["--no-cache-dir", "--disable-pip-version-check", "--retries=0", "--timeout=5"])
            .args(requirements::index_options(&self.options));
        let output = host.run(&args.dress(query)).ok()?;
        requirements::newer_release(&output.stdout, installed).map(str::to_owned)
    }

    /// Why `pip` runs even if nothing is known to differ.
    fn remark(&self, args: &Args) -> Option<Remark> {
        match args.state {
            _ if self.is_opaque => {
                Some(Remark::NotCompared("only pip can tell whether this is installed".to_owned()))
            }
            Wanted::Reinstalled => Some(Remark::Action("install Python packages again".to_owned())),
            _ => self.upgrades(args).then(|| Remark::Action("look for newer Python packages".to_owned())),
        }
    }
}
