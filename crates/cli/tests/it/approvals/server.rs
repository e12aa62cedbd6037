use std::fs;

use super::{aplomb_with, digest_in, local_project, new_key};
use crate::stacks::Lab;
use crate::support::{Run, Server};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_submitted_plan_waits_for_the_server_unless_that_is_away,
        a_submitted_stack_plan_waits_too,
        a_submission_that_does_not_arrive_fails_and_can_be_repeated
    ]
}

fn a_submitted_plan_waits_for_the_server_unless_that_is_away() {
    let (project, mut server) = (local_project(), Server::start(&[]));
    let [operator, approver] = ["operator", "approver"].map(|role| server.variables(&server.token(role)));
    let (run, decide) = (
        |line: &str| aplomb_with(&project, &operator, line),
        |line: &str| aplomb_with(&project, &approver, line),
    );
    let page = || fs::read_to_string(project.path("../page")).unwrap_or_default();
    let submit = |flags: &str| {
        digest_in(&run(&format!("plan -o ../plan --submit {flags}")).success().says("waiting for 1"))
    };

    decide(&format!("approve {} --reject 'Not today'", submit(""))).success();
    run("apply --plan ../plan").ends_with(1).says("rejected it: Not today");
    let digest = submit("");
    run("rollout --plan ../plan --wait-for-approval 1ms").ends_with(1).says("waiting for 1 approval");
    assert_eq!(page(), "");
    new_key(&project, "ann");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| run("apply --plan ../plan --wait-for-approval 5m"));
        decide(&format!("approve {digest} --key ../ann --yes")).success().says("now approved");
        waiting.join().unwrap().success();
    });
    let plan = server.get(&format!("/api/v1/tenants/shop/plans/{digest}"));
    assert_eq!((page(), &plan["state"]), ("one".into(), &"applied".into()));

    submit("-e word=two");
    server.post("/api/v1/tenants/shop/stop", serde_json::json!({"reason": "Fire"}));
    run("apply").ends_with(1).says("Fire");
    run("apply --break-glass 'To put it out'").success();
    server.kill();
    run("apply --plan ../plan -e word=two --wait-for-approval 1ms").ends_with(1).says("no approval came");
    run("apply --plan ../plan -e word=two").success().says("only what hosts demand applies");
    run("apply -e word=three --break-glass 'The shop is down'").success().says("has not heard");
    server.resume();
    run("apply -e word=four --break-glass 'It is still down'").success();
    let audit = server.get("/api/v1/tenants/shop/audit").to_string();
    assert_eq!(["The shop is down", "It is still down"].map(|reason| audit.matches(reason).count()), [1, 1]);
}

fn a_submitted_stack_plan_waits_too() {
    let (lab, mut server) = (Lab::new("stacks: [{name: a, dir: a}]"), Server::start(&[]));
    lab.write("a/main.tf", "resource \"terraform_data\" \"one\" {}\n");
    let run = |role: &str, line: &str| Run::of(lab.prepare(line).envs(server.variables(&server.token(role))));
    run("operator", "aplomb stack plan -o ../plan --submit").success().says("Digest: ");
    run("operator", "aplomb stack apply --plan ../plan").ends_with(1).says("waiting for 1 approval");
    run("approver", "aplomb approve ../plan --yes").success().says("terraform_data.one");
    run("operator", "aplomb stack apply --plan ../plan").success();
    assert_eq!(server.get("/api/v1/tenants/shop/plans")[0]["state"], "applied");

    let operator = server.variables(&server.token("operator"));
    server.kill();
    let away = Run::of(lab.prepare("aplomb stack plan -o ../later --submit").envs(operator));
    away.ends_with(1).says("the plan was not submitted");
    Run::of(&mut lab.prepare("aplomb stack apply --plan ../later")).success();
}

fn a_submission_that_does_not_arrive_fails_and_can_be_repeated() {
    let (project, mut server) = (local_project(), Server::start(&[]));
    let operator = server.variables(&server.token("operator"));
    let run = |line: &str| aplomb_with(&project, &operator, line);
    server.kill();
    let away = run("plan -o ../plan --submit").ends_with(1).says("the plan was not submitted");
    let digest = digest_in(&away.says("aplomb plan --show FILE --submit"));
    server.resume();
    run("plan --show ../plan --submit").success().says("waiting for 1");
    assert_eq!(server.get(&format!("/api/v1/tenants/shop/plans/{digest}"))["state"], "waiting");
}
