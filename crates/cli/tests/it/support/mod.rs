//! Scratch projects, disposable hosts, and the programs that tests run in them.

mod bed;
mod fleet;
mod project;
mod run;

use std::path::{Path, PathBuf};

use libtest_mimic::Trial;

pub use bed::Bed;
pub use fleet::{Fleet, converse, converse_slowly};
pub use project::Project;
pub use run::{Recap, Run};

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
    let venv = std::env::var_os("APLOMB_TEST_VENV").map_or_else(|| in_repository(".venv"), PathBuf::from);
    let tool = venv.join("bin").join(name);
    assert!(tool.exists(), "{} is missing: run scripts/setup, or set APLOMB_TEST_VENV", tool.display());
    tool
}
