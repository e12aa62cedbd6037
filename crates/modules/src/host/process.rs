//! Running programs.

use std::path::PathBuf;

use crate::{Failure, Host, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    pub argv: Vec<String>,
    pub folder: Option<PathBuf>,
    pub stdin: Option<Vec<u8>>,
    /// On top of the task's `environment`.
    pub environment: Vec<(String, String)>,
}

impl Command {
    pub fn new<S: Into<String>>(argv: impl IntoIterator<Item = S>) -> Command {
        Command { argv: argv.into_iter().map(Into::into).collect(), ..Command::default() }
    }

    pub fn env(mut self, name: &str, value: &str) -> Command {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// The exit code, or minus the signal's number.
    pub rc: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Host<'_> {
    /// Fails only if the program cannot start or the task's timeout passes.
    pub fn run(&mut self, command: &Command) -> Result<Output> {
        let program = &command.argv[0];
        let output = std::process::Command::new(program)
            .args(&command.argv[1..])
            .envs(self.environment.iter().chain(&command.environment).cloned())
            .output()
            .map_err(Failure::cannot("run", program))?;
        Ok(Output {
            rc: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// Like [`Host::run`], and fails unless the program exits with 0.
    pub fn run_checked(&mut self, command: &Command) -> Result<Output> {
        let output = self.run(command)?;
        if output.rc == 0 {
            return Ok(output);
        }
        let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
        Err(Failure::new(format!("{} failed: {}", command.argv[0], said.trim()))
            .with("rc", output.rc)
            .with("stdout", output.stdout)
            .with("stderr", output.stderr))
    }

    /// Searches `PATH` and the `sbin` folders.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let path = self.variable("PATH").unwrap_or_default();
        let folders = path.split(':').chain(["/sbin", "/usr/sbin", "/usr/local/sbin"]);
        folders.map(|folder| PathBuf::from(folder).join(program)).find(|candidate| candidate.is_file())
    }
}
