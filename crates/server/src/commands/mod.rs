//! The command line.

mod admin;
mod home;
mod listing;
mod policy;
pub(crate) mod serve;
mod upkeep;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use aplomb_manual::Manual;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::failure::{Failure, Result};

/// The optional server for Aplomb: reports, orders, policy, approvals and a dashboard. With no command, it serves.
#[derive(Parser)]
#[command(name = "aplomb-server", version, propagate_version = true, max_term_width = 110)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: serve::Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<serve::Settings>),
    /// Add and list tenants
    #[command(subcommand)]
    Tenant(admin::Tenants),
    /// Give roles to people and groups
    #[command(subcommand)]
    Member(admin::Members),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(admin::Tokens),
    /// Store Cedar policies, or judge plans by them with no server
    #[command(subcommand)]
    Policy(policy::Policies),
    /// Set a policy aside for a time
    #[command(subcommand)]
    Exception(policy::Exceptions),
    /// Give a tenant some resources on another's hosts
    #[command(subcommand)]
    Share(policy::Shares),
    /// Read and verify the audit log
    #[command(subcommand)]
    Audit(upkeep::Audit),
    /// Save the database to a file, while the server runs
    Backup(upkeep::Backup),
    /// Fill an empty database from a backup, and verify it
    Restore(upkeep::Restore),
    /// Write a new admin token to the data folder, when the old one is lost or has expired
    AdminToken(home::Database),
    /// Write man pages, or print completions
    #[command(subcommand)]
    Doc(Manual),
}

pub fn main() -> ExitCode {
    let Cli { command, settings } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return u8::from(error.use_stderr()).into();
        }
    };
    let outcome = match command.unwrap_or_else(|| Command::Serve(Box::new(settings))) {
        Command::Serve(settings) => block_on(serve::run(*settings)),
        Command::Tenant(command) => command.run(),
        Command::Member(command) => command.run(),
        Command::Token(command) => command.run(),
        Command::Policy(command) => command.run(),
        Command::Exception(command) => command.run(),
        Command::Share(command) => command.run(),
        Command::Audit(command) => command.run(),
        Command::Backup(command) => block_on(command.run()),
        Command::Restore(command) => block_on(command.run()),
        Command::AdminToken(database) => block_on(upkeep::renew_admin_token(database)),
        Command::Doc(manual) => document(manual),
    };
    outcome.unwrap_or_else(|failure| {
        let _ = clap::Error::raw(ErrorKind::Io, failure.lines()).with_cmd(&Cli::command()).print();
        ExitCode::FAILURE
    })
}

fn document(manual: Manual) -> Result<ExitCode> {
    let text = manual.make(Cli::command()).map_err(|error| Failure::invalid(error.to_string()))?;
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(work)
}

/// Prints the command's last line.
fn done(line: impl Display) -> Result<ExitCode> {
    writeln!(std::io::stdout(), "{line}")?;
    Ok(ExitCode::SUCCESS)
}
