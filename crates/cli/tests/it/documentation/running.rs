//! Runs the `sh` blocks of the README and the manual, page by page, on one host.

use std::path::{Path, PathBuf};

use super::markdown::{Page, manual};
use crate::support::{Bed, Project, Run, in_repository, tool};

const FOLDER: &str = "crates/cli/tests/it/documentation";
/// A block in another language, such as `console`, could hold commands that nothing runs.
const LANGUAGES: [&str; 8] = ["sh", "", "text", "yaml", "json", "ini", "hcl", "cedar"];

/// The page, how the lines start, and why they cannot run here.
const NOT_RUN: &[(&str, &[&str], &str)] = &[
    ("README", &["cargo install"], "a release build"),
    ("README", &["scripts/test"], "it runs this test"),
    ("start", &["cargo install"], "a release build"),
    ("install", &["sudo "], "`install::packages` does this with the packages that it builds"),
    ("install", &["scripts/release"], "a release build; `install::packages` runs the script on a debug one"),
    ("connections", &["rustup ", "export ", "RUSTFLAGS=", "cp target/"], "a cross-build"),
    ("proxmox", &["pveum "], "it needs a real Proxmox VE"),
    ("server", &["aplomb-server --database"], "placeholder addresses; the server's tests run replicas"),
    ("dashboard", &["aplomb-server --url"], "a placeholder provider; the server's tests sign in at a mock"),
    ("testing", &["mkdir /tmp/pages", "cp /tmp/pages"], "it runs a test, and changes the checkout"),
    ("performance", &["bench/"], "benchmarks"),
    ("testing", &["scripts/test", ".ci/run", "cargo test", "APLOMB_FUZZ_CASES="], "they run tests"),
    (
        "testing",
        &["scripts/case", ".venv/bin/pip", "tests/rulebooks/", "tests/proxmox/"],
        "they record oracles",
    ),
    ("testing", &["tests/hosts/testbed"], "`Bed` makes the same calls"),
    (
        "testing",
        &["scripts/release", "compat/run", "scripts/setup", "bench/run"],
        "release builds and benchmarks",
    ),
];

pub fn tests() -> Vec<libtest_mimic::Trial> {
    let mut tests = tests![every_command_is_run_or_listed];
    tests.extend(host_tests![every_page_runs]);
    tests
}

fn fixture(page: &Page) -> PathBuf {
    in_repository(&format!("{FOLDER}/pages/{}.sh", page.name()))
}

fn lines_to_run(page: &Page) -> Vec<String> {
    let listed = || NOT_RUN.iter().filter(|entry| entry.0 == page.name()).flat_map(|entry| entry.1);
    page.commands().into_iter().filter(|line| !listed().any(|start| line.starts_with(start))).collect()
}

fn every_command_is_run_or_listed() {
    let pages = manual();
    for page in &pages {
        let (name, lines) = (page.name(), lines_to_run(page));
        assert!(
            lines.is_empty() != fixture(page).exists(),
            "pages/{name}.sh must exist exactly if {name}.md has lines that NOT_RUN lacks: {lines:#?}"
        );
        for block in &page.blocks {
            let is_command =
                |line: &str| ["$ ", "aplomb ", "aplomb-server "].iter().any(|it| line.starts_with(it));
            // Samples of output and of files can name the program, but do not start with it.
            let hides_commands = block.language != "sh" && block.text.lines().take(1).any(is_command);
            let is_known = LANGUAGES.contains(&block.language.as_str());
            assert!(is_known && !hides_commands, "{name}.md: commands go in an `sh` block:\n{}", block.text);
        }
    }
    for (name, starts, reason) in NOT_RUN {
        let lines: Vec<_> =
            pages.iter().filter(|page| page.name() == *name).flat_map(Page::commands).collect();
        let stale = starts.iter().find(|start| !lines.iter().any(|line| line.starts_with(**start)));
        assert!(stale.is_none(), "{name}.md has no line {stale:?}, which is listed because: {reason}");
    }
}

fn expected_code(line: &str) -> &str {
    let stated = line.split_once("# exits ").and_then(|(_, rest)| rest.split([':', ' ']).next());
    stated.unwrap_or("0")
}

fn run(page: &Page, project: &Project) -> Run {
    for (number, block) in (1..).zip(page.blocks.iter().filter(|it| ["yaml", "ini"].contains(&&*it.language)))
    {
        project.write(&format!("../blocks/{number}"), &block.text);
    }
    let mut command = project.command(in_repository(&format!("{FOLDER}/run-page")));
    command.env("REPOSITORY", in_repository("")).env("HOST_ROOT", project.bed().unwrap().root("h1"));
    command.env("PROGRAMS", Path::new(env!("CARGO_BIN_EXE_aplomb")).parent().unwrap());
    command.env("TOOLS", tool("tofu").parent().unwrap()).arg(fixture(page));
    for line in lines_to_run(page) {
        command.args([expected_code(&line), &line]);
    }
    Run::of(&mut command)
}

fn every_page_runs() {
    let only = std::env::var("APLOMB_TEST_PAGE").ok();
    let mut pages = manual();
    pages.retain(|page| fixture(page).exists() && only.as_ref().is_none_or(|only| only == page.name()));
    assert!(!pages.is_empty(), "no page named {only:?} has commands to run");
    let (mut bed, mut failures) = (Bed::up(1, &[]), Vec::new());
    for page in &pages {
        let project = Project::on(bed);
        let run = run(page, &project);
        failures.extend((run.code != 0).then(|| format!("{}.md: {run}", page.name())));
        bed = project.into_bed().unwrap();
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
