//! Running programs.

mod running;
#[cfg(test)]
mod tests;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aplomb_protocol::Data;
pub use running::Running;
use running::{MAX_OUTPUT_BYTES, Origin, Stop};

use crate::change::run::SHELL;
use crate::params::{FromData, text_of};
use crate::{Failure, Host, Result};

pub(super) const SBIN_FOLDERS: [&str; 3] = ["/sbin", "/usr/sbin", "/usr/local/sbin"];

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

    pub fn args<S: Into<String>>(mut self, words: impl IntoIterator<Item = S>) -> Command {
        self.argv.extend(words.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Command {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Only a shell can set it without a full fork.
    pub fn with_umask(mut self, umask: Option<Umask>) -> Command {
        if let Some(Umask(bits)) = umask {
            let setting = format!(r#"umask {bits:03o} && exec "$@""#);
            self.argv.splice(..0, [SHELL, "-c", &setting, SHELL].map(str::to_owned));
        }
        self
    }

    pub fn program(&self) -> &str {
        self.argv.first().map_or("", String::as_str)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Umask(u32);

impl FromData for Umask {
    const KIND: &'static str = "string";

    fn from_data(data: &Data, _: &mut Host) -> std::result::Result<Umask, String> {
        let bits = match data {
            // YAML has read the octal number.
            Data::Int(number) => u32::try_from(*number).ok(),
            other => u32::from_str_radix(text_of(other).trim(), 8).ok(),
        };
        bits.filter(|bits| *bits <= 0o777)
            .map(Umask)
            .ok_or_else(|| "must be octal, such as \"0022\"".to_owned())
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
    /// Fails only if the program cannot start, prints too much, or the task's timeout passes.
    pub fn run(&mut self, command: &Command) -> Result<Output> {
        let running = self.start(command).map_err(Failure::cannot("run", command.program()))?;
        self.finish(running)
    }

    /// Like [`Host::run`], and fails unless the program exits with 0.
    pub fn run_checked(&mut self, command: &Command) -> Result<Output> {
        let output = self.run(command)?;
        if output.rc == 0 {
            return Ok(output);
        }
        let said = if output.stderr.trim().is_empty() { &output.stdout } else { &output.stderr };
        Err(Failure::new(format!("{} failed: {}", command.program(), said.trim()))
            .with("rc", output.rc)
            .with("stdout", output.stdout)
            .with("stderr", output.stderr))
    }

    /// Starts the program in a process group of its own, so that other work can overlap with it.
    pub fn start(&self, command: &Command) -> io::Result<Running> {
        let mut process = std::process::Command::new(self.locate(command)?);
        process.arg0(command.program()).args(&command.argv[1..]).process_group(0);
        process.envs(self.environment.iter().chain(&command.environment).map(|(name, value)| (name, value)));
        if let Some(folder) = &command.folder {
            process.current_dir(folder);
        }
        Running::spawn(process, command.stdin.clone())
    }

    /// Waits for a started program, for as long as the task's timeout allows.
    pub fn finish(&mut self, running: Running) -> Result<Output> {
        running.wait(self.deadline, self.controller, Origin::Module).map_err(|stop| self.explain(stop))
    }

    /// Like [`Host::finish`], for the user's own command: its output is shown live, and it may change anything.
    pub fn finish_users(&mut self, running: Running) -> Result<Output> {
        let output = running.wait(self.deadline, self.controller, Origin::User { live: self.live_output });
        self.forget();
        output.map_err(|stop| self.explain(stop))
    }

    /// Like [`Host::finish`], and ends the program and gives `None` if `limit` passes first.
    pub fn finish_within(&mut self, running: Running, limit: Duration) -> Result<Option<Output>> {
        let Some(own) = self.deadline_within(limit) else { return self.finish(running).map(Some) };
        match running.wait(Some(own), self.controller, Origin::Module) {
            Err(Stop::Deadline) => Ok(None),
            result => result.map(Some).map_err(|stop| self.explain(stop)),
        }
    }

    /// The moment `limit` from now, unless the task's timeout comes first.
    fn deadline_within(&self, limit: Duration) -> Option<Instant> {
        Instant::now().checked_add(limit).filter(|own| self.deadline.is_none_or(|task| *own < task))
    }

    /// The failure of a task whose `timeout` has passed.
    pub fn timed_out(&self) -> Failure {
        Failure::timed_out(self.timeout.unwrap_or_default())
    }

    fn explain(&self, stop: Stop) -> Failure {
        match stop {
            Stop::Deadline => self.timed_out(),
            Stop::Interrupted => Failure::new("The command was ended because the controller is gone."),
            Stop::TooMuchOutput => Failure::new(format!(
                "The command was ended because it printed more than {} MiB. Redirect its output to a file.",
                MAX_OUTPUT_BYTES >> 20
            )),
            Stop::Broken(error) => Failure::new(format!("Cannot follow the command: {error}")),
        }
    }

    /// Searches `PATH` and the `sbin` folders.
    pub fn which(&self, program: &str) -> Option<PathBuf> {
        let path = self.variable("PATH").unwrap_or_default();
        let folders = path.split(':').chain(SBIN_FOLDERS);
        let mut candidates =
            folders.filter(|folder| !folder.is_empty()).map(|folder| Path::new(folder).join(program));
        candidates.find(|candidate| is_executable(candidate))
    }

    /// A command for a program that the module cannot do without, found as by [`Host::which`].
    pub fn tool(&self, program: &str) -> Result<Command> {
        let missing = || {
            Failure::lacking(format!(
                "Failed to find required executable \"{program}\" in PATH or the sbin folders"
            ))
        };
        Ok(Command::new([self.which(program).ok_or_else(missing)?.to_string_lossy()]))
    }

    /// Waits, for as long as the task's timeout allows.
    pub fn pause(&mut self, length: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = length.checked_sub(start.elapsed()) {
            self.stay_awake()?;
            std::thread::sleep(left.min(Duration::from_millis(200)));
        }
        Ok(())
    }

    /// For each turn of a wait: keeps the connection alive, and fails once the task should end.
    pub fn stay_awake(&mut self) -> Result<()> {
        if self.controller.is_gone() {
            return Err(self.explain(Stop::Interrupted));
        }
        self.progress().map_err(|_| self.timed_out())
    }

    /// Searches the `PATH` that the program will get. Left to the standard library, that takes a full fork.
    fn locate(&self, command: &Command) -> io::Result<PathBuf> {
        let program = command.program();
        if program.contains('/') {
            return Ok(program.into());
        }
        let own = command.environment.iter().rev().find(|(name, _)| name == "PATH");
        let path = own.map(|(_, path)| path.clone()).or_else(|| self.variable("PATH"));
        let base = command.folder.as_deref().unwrap_or(Path::new(""));
        (path.as_deref().unwrap_or("/bin:/usr/bin").split(':'))
            .map(|folder| Path::new(if folder.is_empty() { "." } else { folder }).join(program))
            .find(|candidate| is_executable(&base.join(candidate)))
            .ok_or_else(|| rustix::io::Errno::NOENT.into())
    }
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}
