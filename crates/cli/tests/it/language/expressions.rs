//! A small batch of the generated expressions that `compat/run` compares with ansible-core.

use libtest_mimic::Trial;

use crate::support::{Project, Run, in_repository, python_tool};

pub fn tests() -> Vec<Trial> {
    tests![generated_expressions_agree_with_ansible]
}

fn generated_expressions_agree_with_ansible() {
    let (project, python) = (Project::new(), python_tool("python"));
    let mut command = project.command(&python);
    command.args([
        "-B",
        "-m",
        "compat",
        "expressions",
        "--count",
        "400",
        "--aplomb",
        env!("CARGO_BIN_EXE_aplomb"),
    ]);
    command.env("PYTHONPATH", in_repository("")).env("APLOMB_TEST_VENV", python.ancestors().nth(2).unwrap());
    Run::of(&mut command).success().says("| 400 |");
}
