//! The `aplomb` program: arguments and views.

mod arguments;
mod commands;
mod exit;
mod flags;
mod invocation;
mod prompt;
mod repository;
mod setup;
mod signals;
mod view;
mod workers;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Templates and includes nest by recursion, and their limits assume this much.
const STACK_BYTES: usize = 256 << 20;

/// Runs the Ansible repository that you already have, at the speed of one SSH command.
#[derive(Parser)]
#[command(name = "aplomb", version, propagate_version = true, infer_long_args = true, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run playbooks, as ansible-playbook does
    Apply(commands::apply::Apply),
    /// Say whether the repository and the machines agree, changing nothing
    Drift(commands::drift::Drift),
    /// Run one module on many hosts, as ansible does
    Run(commands::run::AdHoc),
    /// Show hosts, groups and their variables, as ansible-inventory does
    Inventory(commands::inventory::Show),
    /// Print the reference of a native module, or of the settings
    Doc(commands::doc::Doc),
}

fn main() -> ExitCode {
    if let Some(code) = aplomb_transport::askpass_main() {
        return code;
    }
    let command = match arguments::parse() {
        Ok(Cli { command }) => command,
        Err(code) => return code.into(),
    };
    let runner = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        exit::code_of(match command {
            Command::Apply(apply) => apply.execute(),
            Command::Drift(drift) => drift.execute(),
            Command::Doc(doc) => doc.execute(),
            Command::Run(run) => run.execute(),
            Command::Inventory(show) => show.execute(),
        })
    });
    exit::after_output(runner.ok().and_then(|runner| runner.join().ok()).unwrap_or(exit::UNEXPECTED)).into()
}
