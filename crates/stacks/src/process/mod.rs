//! Running `tofu` and `packer`, so that neither is ever cut off while it writes.

mod environment;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use aplomb_pytext::lock;
use aplomb_template::{Error, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

pub use self::environment::{Purpose, Surroundings};
use crate::Instance;

const POLL: Duration = Duration::from_millis(20);
/// Between asking a program that is late to stop, and ending it.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Programs(Mutex<Running>);

#[derive(Default)]
struct Running {
    ids: HashSet<Pid>,
    is_interrupted: bool,
}

pub struct Ended {
    /// Absent after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(instance: &Instance, surroundings: &Surroundings) -> Result<Command> {
    let mut command = Command::new(instance.program()?);
    command.current_dir(&instance.entry.dir).env_clear().envs(&surroundings.variables).stdin(Stdio::null());
    // Without a session of its own it would get Ctrl-C twice, which makes it drop what it has not saved.
    // SAFETY: `setsid` is one system call, and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(command)
}

fn cannot_run(command: &Command, error: &io::Error) -> Error {
    let failure = Error::invalid(format!("cannot run {}: {error}", command.get_program().display()));
    match error.kind() {
        io::ErrorKind::NotFound => failure.with_hint("install it, or set the stack's `program`"),
        _ => failure,
    }
}

impl Programs {
    pub fn interrupt(&self) {
        let mut running = lock(&self.0);
        running.is_interrupted = true;
        running.ids.iter().for_each(|id| _ = kill_process(*id, Signal::INT));
    }

    pub fn is_interrupted(&self) -> bool {
        lock(&self.0).is_interrupted
    }

    pub fn refuse_if_interrupted(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::invalid("interrupted")) } else { Ok(()) }
    }

    fn track<T>(&self, command: &mut Command, wait: impl FnOnce(Child, Pid) -> io::Result<T>) -> Result<T> {
        let child = command.spawn().map_err(|error| cannot_run(command, &error))?;
        let id = Pid::from_child(&child);
        lock(&self.0).ids.insert(id);
        let result = wait(child, id);
        lock(&self.0).ids.remove(&id);
        result.map_err(|error| cannot_run(command, &error))
    }

    /// For a command that changes nothing, and so may be ended.
    pub fn read(&self, command: &mut Command, limit: Duration) -> Result<Ended> {
        let (output, was_late) =
            self.track(command.stdout(Stdio::piped()).stderr(Stdio::piped()), |child, id| {
                let (done, waiting) = mpsc::channel::<()>();
                let watchdog = std::thread::spawn(move || {
                    let mut steps = [(limit, Signal::INT), (GRACE, Signal::KILL)].into_iter().peekable();
                    let mut was_late = false;
                    while let Some((_, signal)) = steps
                        .next_if(|(time, _)| waiting.recv_timeout(*time) == Err(RecvTimeoutError::Timeout))
                    {
                        was_late = true;
                        _ = kill_process_group(id, signal);
                    }
                    was_late
                });
                let output = child.wait_with_output();
                drop(done);
                Ok((output?, watchdog.join().unwrap_or_default()))
            })?;
        if was_late {
            let message = format!("{} gave no answer within {limit:?}", command.get_program().display());
            return Err(Error::invalid(message).with_hint("the stack's `timeout` sets that limit"));
        }
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Ended { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }

    /// Its output goes to a file in `scratch`: with a pipe it would die, halfway, when this program is killed.
    pub fn write(&self, command: &mut Command, scratch: &Path, hear: &dyn Fn(&str)) -> Result<Ended> {
        self.refuse_if_interrupted()?;
        let (said, complained) = (scratch.join("stdout"), scratch.join("stderr"));
        let create = |path| File::create(path).map_err(crate::stored::cannot("write", path));
        self.track(command.stdout(create(&said)?).stderr(create(&complained)?), |mut child, _| {
            let (mut lines, mut line, mut stdout) =
                (BufReader::new(File::open(&said)?), Vec::new(), String::new());
            loop {
                let status = child.try_wait()?;
                while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                    let start = stdout.len();
                    stdout.push_str(&String::from_utf8_lossy(&std::mem::take(&mut line)));
                    hear(stdout[start..].trim_end());
                }
                if let Some(status) = status {
                    let stderr = String::from_utf8_lossy(&std::fs::read(&complained)?).into_owned();
                    return Ok(Ended { code: status.code(), stdout, stderr });
                }
                std::thread::sleep(POLL);
            }
        })
    }
}

impl Ended {
    /// `said` is what its machine-readable output holds of the failure.
    pub fn failure(&self, instance: &Instance, verb: &str, said: &str) -> Error {
        let program = instance.program().ok().and_then(Path::file_name).unwrap_or_default().display();
        let said = if said.trim().is_empty() { &self.stderr } else { said };
        // Masked whole first: a secret can have several lines.
        let said = instance.shared.mask(said);
        let lines: Vec<&str> = said.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
        Error::invalid(match (lines.join("\n"), self.code) {
            (said, _) if !said.is_empty() => format!("`{program} {verb}` failed:\n{said}"),
            (_, Some(code)) => format!("`{program} {verb}` failed with exit code {code}"),
            (_, None) => format!("`{program} {verb}` was ended by a signal"),
        })
    }
}
