//! Scratch projects, disposable hosts, and the programs that tests run in them.

mod bed;
mod fleet;
#[path = "../../../../server/tests/server/support/process.rs"]
mod process;
mod project;
mod run;
mod server;

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;

pub use bed::Bed;
pub use fleet::{Fleet, converse, converse_slowly};
pub use process::wait_until;
pub use project::Project;
pub use run::{Recap, Run};
pub use server::Server;

/// The named functions as tests.
macro_rules! tests {
    ($($function:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(
            concat!(module_path!(), "::", stringify!($function)).trim_start_matches("it::"),
            || {
                $function();
                Ok(())
            },
        )),*]
    };
}

/// The named functions as tests that boot hosts.
macro_rules! host_tests {
    ($($function:ident),* $(,)?) => {
        tests![$($function),*].into_iter().map($crate::support::needing_root).collect::<Vec<_>>()
    };
}

/// One line for each choice in a word such as `a|b`. Each starts with a space.
pub fn choices(line: &str) -> Vec<String> {
    line.split(' ').fold(vec![String::new()], |starts, word| {
        starts
            .iter()
            .flat_map(|start| word.split('|').map(move |choice| format!("{start} {choice}")))
            .collect()
    })
}

/// The commands that a help text lists.
pub fn commands_in(help: &str) -> Vec<String> {
    let names = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| name.starts_with(char::is_lowercase) && *name != "help").map(String::from).collect()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Skips the test without root, except in CI, where it runs and so fails.
pub fn needing_root(test: Trial) -> Trial {
    test.with_ignored_flag(!is_root() && std::env::var_os("CI").is_none())
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

/// A program of the Python environment that holds ansible-core.
pub fn python_tool(name: &str) -> PathBuf {
    installed(name, ".venv", "APLOMB_TEST_VENV")
}

/// A program of a package in `tests/programs.txt`.
pub fn tool(name: &str) -> PathBuf {
    installed(name, ".tools", "APLOMB_TEST_TOOLS")
}

fn installed(name: &str, folder: &str, variable: &str) -> PathBuf {
    let folder = std::env::var_os(variable).map_or_else(|| in_repository(folder), PathBuf::from);
    let program = folder.join("bin").join(name);
    assert!(program.exists(), "{} is missing: run scripts/setup, or set {variable}", program.display());
    program
}
