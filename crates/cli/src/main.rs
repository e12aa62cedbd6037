//! The `aplomb` program: arguments and views.

mod commands;
mod exit;
mod flags;
mod prompt;
mod setup;
mod view;
mod workers;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Templates and includes nest by recursion, and their limits assume this much.
const STACK_BYTES: usize = 256 << 20;

/// Runs the Ansible repository that you already have, at the speed of one SSH command.
#[derive(Parser)]
#[command(name = "aplomb", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run playbooks, as ansible-playbook does
    Apply(commands::apply::Apply),
    /// Run one module on many hosts, as ansible does
    Run(commands::run::AdHoc),
}

fn main() -> ExitCode {
    if let Some(code) = aplomb_transport::askpass_main() {
        return code;
    }
    let command = Cli::parse_from(arguments()).command;
    let runner = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        exit::code_of(match command {
            Command::Apply(apply) => apply.execute(),
            Command::Run(run) => run.execute(),
        })
    });
    ExitCode::from(runner.ok().and_then(|runner| runner.join().ok()).unwrap_or(exit::UNEXPECTED))
}

/// Linked under the name of one of Ansible's programs, it is that program.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let program = arguments.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let command = match program {
        Some("ansible-playbook") => "apply",
        Some("ansible") => "run",
        _ => return arguments,
    };
    arguments.insert(1, command.into());
    arguments
}
