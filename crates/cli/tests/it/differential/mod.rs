//! Runs each case under `aplomb` and compares all that it did with what ansible-core did.

mod case;
pub mod commands;
mod normalise;
mod outcome;
mod own_tests;
mod snapshot;

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Failed, Trial};

use crate::support::{in_repository, needing_root};
use case::{Case, Tool};
use outcome::Outcome;

const LOCAL_CASES: &str = "tests/cases";
const HOST_CASES: &str = "tests/host-cases";

pub fn tests() -> Vec<Trial> {
    let local = case_tests(LOCAL_CASES, false);
    let on_hosts = case_tests(HOST_CASES, true).map(needing_root);
    local.chain(on_hosts).chain(own_tests::tests()).collect()
}

fn case_tests(parent: &'static str, on_hosts: bool) -> impl Iterator<Item = Trial> {
    case_folders(parent).into_iter().map(move |folder| {
        let name = folder.strip_prefix(in_repository("tests")).unwrap().display().to_string();
        Trial::test(name, move || {
            let case = Case::load(&folder)?;
            if case.runs_on_hosts() != on_hosts {
                return Err(format!("case.json names `paths` in {HOST_CASES}, and only there").into());
            }
            check(&case, &case.expected()?).map_err(Failed::from)
        })
    })
}

fn case_folders(parent: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(in_repository(parent)).unwrap_or_else(|error| panic!("{parent}: {error}"));
    let mut folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!folders.is_empty(), "{parent} holds no case");
    folders.sort();
    folders
}

/// Fails with the differences of the first way of running `aplomb` that has any.
fn check(case: &Case, expected: &Outcome) -> Result<(), String> {
    for tool in case.aplomb_variants() {
        let (actual, run) = case.run(tool)?;
        if let Some(differences) = case.differences(expected, &actual) {
            let legend = format!("- {}\n+ {tool}", Tool::Ansible);
            return Err(format!("{run}--- differences\n{legend}\n{differences}"));
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<String, String> {
    fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
}
