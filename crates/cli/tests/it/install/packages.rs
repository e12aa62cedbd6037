//! `scripts/release`, on the programs of this build. `release/trial.py` installs and tries what it makes.

use std::env::consts::ARCH;
use std::path::Path;

use libtest_mimic::Trial;

use crate::support::{Project, Run, in_repository, python_tool};

pub fn tests() -> Vec<Trial> {
    let mut tests = tests![nothing_ships_without_a_worker];
    tests.extend(host_tests![each_package_installs_and_runs_the_main_job]);
    tests
}

fn release(project: &Project, flags: &[&str]) -> Run {
    let built = Path::new(env!("CARGO_BIN_EXE_aplomb")).parent().unwrap();
    let mut command = project.command(in_repository("scripts/release"));
    command.env("APLOMB_TEST_VENV", python_tool("pip").ancestors().nth(2).unwrap());
    command.env("SOURCE_DATE_EPOCH", "1700000000").arg("--from").arg(built);
    Run::of(command.args(["--out", "dist", "--level", "0"]).args(flags))
}

fn nothing_ships_without_a_worker() {
    let project = Project::new();
    release(&project, &["--workers", ARCH, "s390x"]).ends_with(1).says("holds no worker for s390x");
    assert!(!project.path("dist").exists());
}

fn each_package_installs_and_runs_the_main_job() {
    let project = Project::new();
    let run = release(&project, &["--workers", ARCH, "--check", "archive", "deb", "wheel"]).success();
    run.says("archive works").says("deb works").says("wheel works");
    let sums =
        Run::of(project.command("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(project.path("dist")));
    assert_eq!(sums.success().stdout.lines().count(), 4);
}
