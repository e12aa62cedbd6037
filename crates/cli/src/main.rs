//! The `aplomb` program: arguments and views.

mod approving;
mod arguments;
mod commands;
mod errand;
mod exit;
mod flags;
mod invocation;
mod planning;
mod prompt;
mod remote;
mod reporting;
mod repository;
mod setup;
mod signals;
mod stacks;
mod view;
mod workers;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Templates and includes nest by recursion, and their limits assume this much.
const STACK_BYTES: usize = 256 << 20;

/// Runs the Ansible repository that you already have, at the speed of one SSH command.
#[derive(Parser)]
#[command(name = "aplomb", version, propagate_version = true, max_term_width = 110)]
#[command(infer_long_args = true, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// The headings of `--help`, each with the first command below it.
const HEADINGS: [(&str, &str); 7] = [
    ("Run and compare", "apply"),
    ("Change with care", "plan"),
    ("Look after what was applied", "explain"),
    ("Run with nobody watching", "pull"),
    ("Secrets, stacks and backups", "secret"),
    ("With aplomb-server", "status"),
    ("Reference", "doc"),
];

#[derive(Subcommand)]
enum Command {
    /// Run playbooks, as ansible-playbook does
    Apply(commands::apply::Apply),
    /// Say whether the repository and the machines agree, changing nothing
    Drift(commands::drift::Drift),
    /// Run the guards of aplomb.yml alone
    Guard(commands::guard::Check),
    /// Run one module on many hosts, as ansible does
    Run(commands::run::AdHoc),
    /// Show hosts, groups and their variables, as ansible-inventory does
    Inventory(commands::inventory::Show),
    /// Check the repository alone, for what will not run natively or is missing, shadowed or dead
    Lint(commands::lint::Lint),
    /// Write an aplomb.yml for this repository
    Init(commands::init::Init),
    /// Say what a run would change, and save that for later
    Plan(commands::plan::Plan),
    /// Show a saved plan, and approve it with your SSH key
    Approve(commands::approve::Approve),
    /// Apply in waves behind health gates, and take a bad change back
    Rollout(commands::rollout::Rollout),
    /// Say who owns a resource, or where a variable comes from
    Explain(commands::explain::Explain),
    /// List the runs that changed the hosts
    Log(commands::log::Log),
    /// Keep every run from changing a resource for a while
    Hold(commands::hold::Hold),
    /// End a hold
    Release(commands::release::Release),
    /// Bring a hand edit or an unmanaged file into the repository
    Adopt(commands::adopt::Adopt),
    /// Remove what runs created and the repository no longer names
    Prune(commands::prune::Prune),
    /// Drop the record of a resource and leave the resource, or drop a host that is gone
    Forget(commands::forget::Forget),
    /// Take a run back
    Undo(commands::undo::Undo),
    /// Apply a Git repository's signed revision to this host, as ansible-pull does
    Pull(commands::pull::Pull),
    /// Move a later ring's branch to the revision that every canary runs with green gates
    Promote(commands::promote::Promote),
    /// Stay on this host: pull, report hand edits at once, and repair them where that is asked for
    Agent(commands::agent::Agent),
    /// Run a rulebook: wait for events, and act on them
    React(commands::react::React),
    /// Put, edit, seal and check secrets, with SOPS or Ansible Vault
    Secret(commands::secret::Secret),
    /// Plan, apply and restore OpenTofu, Terraform and Packer stacks
    #[command(subcommand)]
    Stack(commands::stack::Stack),
    /// Say what a lost machine would take with it, and prove that the backups restore
    #[command(subcommand)]
    Recover(commands::recover::Recover),
    /// Show the fleet as the server has it
    Status(commands::status::Status),
    /// Give orders to enrolled agents through the server, or stop them all
    #[command(subcommand)]
    Order(commands::order::Order),
    /// Send the reports that are waiting, or have the server forget what is retired
    #[command(subcommand)]
    Report(commands::report::Report),
    /// Print the reference of a native module or of the settings, the schema, man pages or completions
    Doc(commands::doc::Doc),
}

fn main() -> ExitCode {
    if let Some(code) = aplomb_transport::askpass_main() {
        return code;
    }
    let command = match arguments::parse(&HEADINGS) {
        Ok(Cli { command }) => command,
        Err(code) => return code.into(),
    };
    let runner = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        exit::code_of(match command {
            Command::Apply(apply) => apply.execute(),
            Command::Drift(drift) => drift.execute(),
            Command::Guard(guard) => guard.execute(),
            Command::Plan(plan) => plan.execute(),
            Command::Approve(approve) => approve.execute(),
            Command::Rollout(rollout) => rollout.execute(),
            Command::Lint(lint) => lint.execute(),
            Command::Doc(doc) => doc.execute(),
            Command::React(react) => react.execute(),
            Command::Pull(pull) => pull.execute(),
            Command::Promote(promote) => promote.execute(),
            Command::Agent(agent) => agent.execute(),
            Command::Status(status) => status.execute(),
            Command::Report(report) => report.execute(),
            Command::Order(order) => order.execute(),
            Command::Explain(explain) => explain.execute(),
            Command::Hold(hold) => hold.execute(),
            Command::Release(release) => release.execute(),
            Command::Adopt(adopt) => adopt.execute(),
            Command::Prune(prune) => prune.execute(),
            Command::Forget(forget) => forget.execute(),
            Command::Undo(undo) => undo.execute(),
            Command::Log(log) => log.execute(),
            Command::Secret(secret) => secret.execute(),
            Command::Stack(stack) => stack.execute(),
            Command::Recover(recover) => recover.execute(),
            Command::Init(init) => init.execute(),
            Command::Run(run) => run.execute(),
            Command::Inventory(show) => show.execute(),
        })
    });
    exit::after_output(runner.ok().and_then(|runner| runner.join().ok()).unwrap_or(exit::UNEXPECTED)).into()
}
