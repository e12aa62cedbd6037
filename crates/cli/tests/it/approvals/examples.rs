//! Runs the lines of `examples/ci` that start with one of the two programs.

use std::fs;
use std::path::Path;

use super::{aplomb_with, local_project};
use crate::support::{Run, Server, in_repository, wait_until};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![the_lines_of_the_ci_examples_plan_roll_out_and_find_no_drift]
}

const POLICY: &str = "@id(\"keep\") forbid (principal, action == Action::\"destroy\", resource);";

fn the_lines_of_the_ci_examples_plan_roll_out_and_find_no_drift() {
    let (server, programs) = (Server::start(&[]), Path::new(env!("CARGO_BIN_EXE_aplomb")).parent().unwrap());
    let [operator, approver] = ["operator", "approver"].map(|role| server.variables(&server.token(role)));
    for files in [&["github/plan.yml", "github/rollout.yml", "github/drift.yml"][..], &["gitlab-ci.yml"]] {
        let project = local_project();
        project.write("base/policies/keep.cedar", POLICY);
        let text: String = files
            .iter()
            .map(|file| fs::read_to_string(in_repository("examples/ci").join(file)).unwrap())
            .collect();
        let lines = text.lines().map(|line| line.trim().trim_start_matches("- ").trim_start_matches("run: "));
        let lines: Vec<_> =
            lines.filter(|line| line.starts_with("aplomb ") || line.starts_with("aplomb-server ")).collect();
        assert_eq!(lines.len(), 5, "{lines:?}");
        let script = format!("PATH=\"$0:$PATH\"\n{}", lines.join("\n"));
        let mut command = project.command("sh");
        command
            .args(["-ec", &script])
            .arg(programs)
            .envs(operator.clone())
            .env("AUTHORS", "ann@example.com,ann");
        let waiting = || {
            let plans = server.get("/api/v1/tenants/shop/plans");
            (plans[0]["state"] == "waiting").then(|| plans[0].clone())
        };
        std::thread::scope(|scope| {
            let pipeline = scope.spawn(move || Run::of(&mut command));
            wait_until("a plan is submitted", || pipeline.is_finished() || waiting().is_some());
            if let Some(plan) = waiting() {
                aplomb_with(&project, &approver, &format!("approve {} --yes", plan["digest"])).success();
                assert!(plan["authors"].to_string().contains("ann@example.com"), "{plan}");
            }
            pipeline.join().unwrap().success();
        });
        assert!(fs::read_to_string(project.path("plan.md")).unwrap().contains("### Create"));
        assert_eq!(fs::read_to_string(project.path("../page")).unwrap(), "one");
    }
}
