//! `aplomb secret exec`.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use clap::Args;

use super::{Context, cannot};
use crate::exit::{Outcome, Stop};
use crate::flags::VaultFlags;
use crate::view::console;

/// A shell's exit codes.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Args)]
pub struct Exec {
    /// Sealed files. A later one overrides an earlier one
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
    #[command(flatten, next_help_heading = "Vault")]
    passwords: VaultFlags,
}

impl Exec {
    /// The program takes this process over, with its terminal, signals and exit code.
    pub fn execute(self) -> Outcome {
        let context = Context::load(&self.passwords, None)?;
        let mut command = Command::new(&self.command[0]);
        for file in &self.files {
            let pairs = context.loader.secret_environment(file)?;
            command.envs(pairs.iter().map(|(name, value)| (name, value.as_str())));
        }
        console::flush();
        let error = command.args(&self.command[1..]).exec();
        let code = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
        Err(Stop { error: cannot("run", self.command[0].as_ref())(error), code })
    }
}
