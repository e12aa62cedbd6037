//! What `scripts/case` runs.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::case::{Case, Tool};
use super::{HOST_CASES, LOCAL_CASES, case_folders, check};
use crate::support::{Project, Run, python_tool};

/// Results have other keys from version to version, so all recordings are of one.
const ORACLE: &str = "2.22";

/// Writes `expected.json` from a run of ansible-core.
pub fn record(folders: &[String]) -> io::Result<ExitCode> {
    let version = Run::of(Project::new().command(python_tool("ansible-playbook")).arg("--version")).success();
    if !version.stdout.contains(&format!("[core {ORACLE}.")) {
        let advice = "Set APLOMB_TEST_VENV, or remove .venv and run `PYTHON=python3.12 scripts/setup`.";
        writeln!(io::stderr(), "Cases are recorded from ansible-core {ORACLE}. {advice}")?;
        return Ok(ExitCode::FAILURE);
    }
    each_case(folders, |case| {
        let (outcome, run) = case.run(Tool::Ansible)?;
        fs::write(case.expected_file(), outcome.to_json()).map_err(|error| error.to_string())?;
        Ok(if run.code == 0 { "recorded".to_owned() } else { format!("recorded a failing run, with {run}") })
    })
}

/// Runs both tools, and reads and writes no `expected.json`.
pub fn compare(folders: &[String]) -> io::Result<ExitCode> {
    each_case(folders, |case| {
        let (outcome, run) = case.run(Tool::Ansible)?;
        check(case, &outcome).map(|()| format!("the same, with exit code {}", run.code))
    })
}

fn each_case(folders: &[String], action: impl Fn(&Case) -> Result<String, String>) -> io::Result<ExitCode> {
    let folders: Vec<_> = match folders {
        [] => [LOCAL_CASES, HOST_CASES].into_iter().flat_map(case_folders).collect(),
        _ => folders.iter().map(PathBuf::from).collect(),
    };
    let mut code = ExitCode::SUCCESS;
    for folder in folders {
        let report = Case::load(&folder).and_then(|case| action(&case)).unwrap_or_else(|error| {
            code = ExitCode::FAILURE;
            format!("FAILED\n{error}")
        });
        writeln!(io::stdout(), "{}: {report}", folder.display())?;
    }
    Ok(code)
}
