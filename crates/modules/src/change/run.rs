//! Running the user's own commands and scripts.

use std::fs::{File, Permissions};
use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use aplomb_protocol::Blob;
use aplomb_pytext::shell;
use aplomb_pytext::shell::{HIDDEN_LINE, RUN_HIDDEN_LINE};

use super::Effect;
use crate::host::process::Command;
use crate::{Failure, Host, Result};

pub const SHELL: &str = "/bin/sh";
const POSIX_SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];
/// As much of a `#!` line as Linux reads.
const FIRST_LINE_BYTES: u64 = 256;

pub(super) fn command(command: &Command, host: &mut Host) -> Result<Effect> {
    let running = host.start(command).map_err(|error| {
        Failure::new(format!("Error executing command. {}: {error}", command.program()))
            .with("cmd", command.argv.clone())
            .with("rc", error.raw_os_error().unwrap_or(257))
            .with("stdout", "")
            .with("stderr", "")
    })?;
    Ok(Effect { output: Some(host.finish_users(running)?), ..Effect::default() })
}

/// With `joined`, standard error goes to standard output, as on a terminal.
pub fn shell_command(shell: &str, line: &str, joined: bool, host: &Host) -> Command {
    let joining = [SHELL, "-c", r#"exec "$@" 2>&1"#, SHELL].into_iter().filter(|_| joined);
    if host.has_secret_request && POSIX_SHELLS.contains(&aplomb_pytext::path::basename(shell)) {
        return Command::new(joining.chain([shell, "-c", RUN_HIDDEN_LINE])).env(HIDDEN_LINE, line);
    }
    Command::new(joining.chain([shell, "-c", line]))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub name: String,
    pub content: Blob,
    /// Shell text, as are the arguments. Without it the script names its own interpreter.
    pub interpreter: Option<String>,
    pub arguments: String,
    pub folder: Option<String>,
    pub joined_output: bool,
}

impl Script {
    pub(super) fn run(&self, host: &mut Host) -> Result<Effect> {
        let private = (tempfile::Builder::new().prefix("aplomb-").permissions(Permissions::from_mode(0o700)))
            .tempdir()
            .map_err(Failure::cannot("make a folder for", &self.name))?;
        let path = private.path().join(&self.name);
        (File::options().write(true).create_new(true).mode(0o700).open(&path))
            .and_then(|mut file| host.controller.receive(&self.content, &mut file))
            .map_err(Failure::cannot("receive", &self.name))?;

        let interpreter = self.interpreter.clone().map_or_else(|| self.own_interpreter(&path), Ok)?;
        let enter = self.folder.as_ref().map(|folder| format!("cd {} && ", shell::quote(folder)));
        let path = path.to_string_lossy();
        let line =
            format!("{}{interpreter} {}{}", enter.unwrap_or_default(), shell::quote(&path), self.arguments);
        command(&shell_command(SHELL, &line, self.joined_output, host), host)
    }

    /// Naming the interpreter, where the kernel would, lets a script run from a `noexec` file system.
    fn own_interpreter(&self, path: &Path) -> Result<String> {
        let mut start = Vec::new();
        (File::open(path).and_then(|file| file.take(FIRST_LINE_BYTES).read_to_end(&mut start)))
            .map_err(Failure::cannot("read", &self.name))?;
        if start.starts_with(b"\x7fELF") {
            return Ok(String::new());
        }
        let start = String::from_utf8_lossy(&start);
        let first_line = start.trim_start_matches('\u{feff}').split('\n').next().unwrap_or_default();
        let Some(named) = first_line.strip_prefix("#!").filter(|named| !named.trim().is_empty()) else {
            return Ok(SHELL.to_owned());
        };
        if named.ends_with('\r') {
            let message = format!("Cannot run {}: it has Windows line endings. Save it with LF.", self.name);
            return Err(Failure::new(message).with("rc", 127).with("stdout", "").with("stderr", ""));
        }
        // All that follows the interpreter is one argument.
        Ok(shell::join(named.trim().splitn(2, [' ', '\t']).map(str::trim)))
    }
}
