//! Every test that runs the built `aplomb`; `docs/testing.md` is the guide.
//!
//! Cases are found at run time, so this program has its own `main` and `#[test]` does nothing here:
//! each module lists its functions with `tests!` or `host_tests!`.

#[macro_use]
mod support;

mod approvals;
mod apt;
mod architecture;
mod bridge;
mod command_line;
mod connection;
mod differential;
mod documentation;
mod drift;
mod escalation;
mod guards;
mod install;
mod language;
mod ledger;
mod limits;
mod lint;
mod misbehaving;
mod output;
mod plan;
mod proxmox;
mod pulling;
mod react;
mod recover;
mod reports;
mod rollout;
mod secrets;
mod settings;
mod stacks;
mod switch;
mod testbed;
mod upkeep;
mod waiting;
mod workload;

use std::io::{self, Write};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use rustix::fs::Mode;

const SUITES: &[fn() -> Vec<Trial>] = &[
    approvals::tests,
    apt::tests,
    architecture::tests,
    bridge::tests,
    command_line::tests,
    connection::tests,
    differential::tests,
    documentation::tests,
    drift::tests,
    escalation::tests,
    guards::tests,
    language::tests,
    install::tests,
    ledger::tests,
    limits::tests,
    lint::tests,
    misbehaving::tests,
    output::tests,
    react::tests,
    pulling::tests,
    plan::tests,
    proxmox::tests,
    recover::tests,
    reports::tests,
    rollout::tests,
    secrets::tests,
    settings::tests,
    stacks::tests,
    switch::tests,
    testbed::tests,
    upkeep::tests,
    waiting::tests,
    workload::tests,
];

fn main() -> io::Result<ExitCode> {
    // Recorded file modes assume it.
    rustix::process::umask(Mode::from_raw_mode(0o022));

    let words: Vec<String> = std::env::args().skip(1).collect();
    match words.split_first() {
        Some((flag, folders)) if flag == "--record" => differential::commands::record(folders),
        Some((flag, folders)) if flag == "--compare" => differential::commands::compare(folders),
        Some((flag, words)) if flag == "--stand-in" => misbehaving::stand_in(words),
        _ => run_tests(),
    }
}

fn run_tests() -> io::Result<ExitCode> {
    let mut arguments = Arguments::from_args();
    // These tests spend much of their time waiting for hosts and timers.
    arguments.test_threads.get_or_insert(std::thread::available_parallelism()?.get() + 2);
    let conclusion = libtest_mimic::run(&arguments, SUITES.iter().flat_map(|suite| suite()).collect());
    if conclusion.num_ignored > 0 {
        writeln!(io::stderr(), "{} host tests were SKIPPED: they need root.\n", conclusion.num_ignored)?;
    }
    Ok(conclusion.exit_code())
}
