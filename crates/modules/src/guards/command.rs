//! `command`. Its output stays on the host, since it may be the content of a file.

use std::io::ErrorKind;

use aplomb_protocol::guard::Seen;

use crate::change::run::SHELL;
use crate::host::process::Command;
use crate::{Failure, Host, Result};

/// The shell's exit code for a program that it cannot find.
const NOT_FOUND: i32 = 127;

/// Other users can read a process's arguments, and not its environment.
pub fn shell(line: &str, folder: Option<&str>, host: &mut Host) -> Result<Seen> {
    let command = Command::new([SHELL, "-c", r#"eval "$APLOMB_GUARD""#]).env("APLOMB_GUARD", line);
    run(command, folder, host)
}

pub fn program(words: &[String], folder: Option<&str>, host: &mut Host) -> Result<Seen> {
    run(Command::new(words), folder, host)
}

fn run(command: Command, folder: Option<&str>, host: &mut Host) -> Result<Seen> {
    let command = Command { folder: folder.map(Into::into), ..command };
    let running = match host.start(&command) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Ok(Seen::Gone(format!("needs {}, which does not exist", command.program())));
        }
        started => started.map_err(Failure::cannot("run", command.program()))?,
    };
    Ok(match host.finish_users(running)?.rc {
        0 => Seen::Holds,
        NOT_FOUND => Seen::Gone(format!("exited with {NOT_FOUND}: a program that it runs does not exist")),
        signal @ ..0 => Seen::Violates(format!("was ended by signal {}", -signal)),
        code => Seen::Violates(format!("exited with {code}")),
    })
}
