//! Which `pip` a task means, and what it has installed.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

use aplomb_pytext::shell;

use super::Args;
use super::requirements::Requirement;
use crate::facts::Python;
use crate::host::files::folder_of;
use crate::host::process::Command;
use crate::{Failure, Host, Result};

const SURVEY: &str = include_str!("survey.py");

pub struct Installer {
    pub pip: Command,
    /// The virtual environment, or the likes of `/usr`.
    pub prefix: PathBuf,
    /// Makes a virtual environment that is missing.
    pub creation: Option<Command>,
    /// `None` behind a wrapper.
    python: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Standing {
    pub version: Option<String>,
    pub is_met: bool,
    /// Its marker rules this host out.
    pub is_moot: bool,
}

fn command(program: &Path) -> Command {
    Command::new([program.to_string_lossy()])
}

impl Installer {
    pub fn find(args: &Args, host: &mut Host) -> Result<Installer> {
        let own = Python::find(args._python.as_deref(), host).path;
        if let Some(folder) = &args.virtualenv {
            let prefix = args.in_folder(folder);
            let exists = host.stat(&prefix.join("bin/activate"))?.is_some();
            let creation = (!exists).then(|| creation(args, &prefix, own.as_deref(), host)).transpose()?;
            let is_old = exists && host.stat(&prefix.join("bin/pip3"))?.is_none();
            let pip = command(&prefix.join(if is_old { "bin/pip" } else { "bin/pip3" }));
            return Ok(Installer { pip, creation, python: Some(prefix.join("bin/python")), prefix });
        }
        let (pip, python) = match (&args.executable, own) {
            (Some(name), _) if name.is_absolute() => (command(name), interpreter_of(name, host)),
            (None, Some(python)) => (command(&python).args(["-m", "pip"]), Some(python)),
            (name, _) => {
                let pip = host.tool(&name.as_deref().unwrap_or("pip3".as_ref()).to_string_lossy())?;
                let python = interpreter_of(pip.program().as_ref(), host);
                (pip, python)
            }
        };
        let prefix = folder_of(folder_of(python.as_deref().unwrap_or(pip.program().as_ref()))).to_owned();
        Ok(Installer { pip, prefix, creation: None, python })
    }

    /// `None` if only `pip` can tell.
    pub fn survey(
        &self,
        asked: &[Requirement],
        options: &[String],
        host: &mut Host,
    ) -> Result<Option<Vec<Standing>>> {
        if self.creation.is_some() || asked.is_empty() {
            return Ok(Some(asked.iter().map(|_| Standing::default()).collect()));
        }
        let Some(python) = &self.python else { return Ok(None) };
        let lines: String = asked.iter().flat_map(|requirement| [&requirement.text, "\n"]).collect();
        let survey =
            command(python).args(["-B", "-c", SURVEY]).args(options.iter().find(|word| *word == "--no-deps"));
        // Python would import from the working folder first.
        let output = host.run(&Command { stdin: Some(lines.into()), folder: Some("/".into()), ..survey })?;
        let standings =
            output.stdout.lines().filter_map(|line| line.split_once(' ')).map(|(verdict, version)| {
                Standing {
                    version: (!version.is_empty()).then(|| version.to_owned()),
                    is_met: verdict == "met",
                    is_moot: verdict == "moot",
                }
            });
        Ok(Some(standings.collect::<Vec<_>>())
            .filter(|standings| output.rc == 0 && standings.len() == asked.len()))
    }
}

fn interpreter_of(script: &Path, host: &mut Host) -> Option<PathBuf> {
    let mut line = String::new();
    host.scan(script, |reader| reader.take(256).read_line(&mut line)).ok()?;
    let program = line.strip_prefix("#!")?.split_whitespace().next()?;
    program.rsplit('/').next()?.starts_with("python").then(|| program.into())
}

fn creation(args: &Args, folder: &Path, own_python: Option<&Path>, host: &mut Host) -> Result<Command> {
    let words = shell::split(&args.virtualenv_command.to_string_lossy());
    let words = words.map_err(|error| Failure::new(format!("virtualenv_command is no command: {error}")))?;
    let is_venv = words.iter().any(|word| word == "venv" || word.ends_with("pyvenv"));
    if words.is_empty() || (is_venv && args.virtualenv_python.is_some()) {
        return Err(Failure::new(
            "virtualenv_command must name a program, and not venv if virtualenv_python is given",
        ));
    }
    let python =
        args.virtualenv_python.clone().or(own_python.map(|path| path.to_string_lossy().into_owned()));
    let program = host.which(&words[0]).unwrap_or_else(|| words[0].clone().into());
    Ok((command(&program).args(&words[1..]))
        .args(args.virtualenv_site_packages.then_some("--system-site-packages"))
        .args(python.filter(|_| !is_venv).map(|python| format!("-p{python}")))
        .args([std::path::absolute(folder).map_err(Failure::cannot("find", folder))?.to_string_lossy()]))
}
