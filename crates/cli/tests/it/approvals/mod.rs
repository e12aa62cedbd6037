//! Digests, signed approvals, hosts that demand them, the server's part, and the CI examples.

mod examples;
mod hosts;
mod server;

use std::fs;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Project, Run};

pub fn tests() -> Vec<Trial> {
    [
        tests![a_digest_ignores_layout_and_a_statement_keeps_its_format, an_approver_sees_what_runs],
        hosts::tests(),
        server::tests(),
        examples::tests(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn aplomb_with(project: &Project, variables: &[(&str, String)], line: &str) -> Run {
    let mut command = project.aplomb_command();
    Run::of(command.envs(variables.iter().cloned()).args(aplomb_pytext::shell::split(line).unwrap()))
}

fn aplomb(project: &Project, line: &str) -> Run {
    aplomb_with(project, &[], line)
}

/// Makes the key `../NAME`, and gives its line for a list of approvers.
fn new_key(project: &Project, name: &str) -> String {
    Run::of(project.command("ssh-keygen").args([
        "-q",
        "-t",
        "ed25519",
        "-N",
        "",
        "-f",
        &format!("../{name}"),
    ]))
    .success();
    format!("{name}@example.com {}", fs::read_to_string(project.path(&format!("../{name}.pub"))).unwrap())
}

fn digest_in(run: &Run) -> String {
    run.stdout.split_once("Digest: ").unwrap().1[..64].to_owned()
}

/// It writes `word` to `../page`, on a local connection.
fn local_project() -> Project {
    let project = Project::new();
    project.write("aplomb.yml", "name: demo\ninventory: hosts\nrollout: {soak: 0s}\n");
    project.write("hosts", format!("node ansible_connection=local out={}\n", project.scratch().display()));
    project.write("group_vars/all.yml", "word: one\n");
    let task = "copy: {content: '{{ word }}', dest: '{{ out }}/page'}";
    project.write("site.yml", format!("- hosts: all\n  gather_facts: false\n  tasks:\n  - {task}\n"));
    project
}

fn a_digest_ignores_layout_and_a_statement_keeps_its_format() {
    let (project, text) = (Project::new(), include_str!("../../../../fleet/fixtures/plan-format-1.json"));
    let digest_of = |text: String| {
        project.write("my plan", text);
        digest_in(&aplomb(&project, "plan --show 'my plan'").success())
    };
    let (edited, packed) =
        (text.replace("ops@", "dev@"), serde_json::from_str::<Value>(text).unwrap().to_string());
    let digests =
        [edited, packed, format!("\u{feff}{}", text.replace('\n', "\r\n")), text.to_owned()].map(digest_of);
    assert!(
        digests[0] != digests[3] && digests[1..].iter().all(|digest| *digest == digests[3]),
        "{digests:?}"
    );

    new_key(&project, "ann");
    project.write("my plan.approvals", include_str!("format-1.approvals"));
    aplomb(&project, "approve 'my plan' --key ../ann --for 8d").ends_with(1).says("7 days");
    aplomb(&project, "approve 'my plan' --yes").ends_with(1).says("no server has this plan");
    aplomb(&project, "approve 'my plan' --key ../none --yes").ends_with(1).says("cannot sign");
    aplomb(&project, "approve 'my plan' --key ../ann --yes").success().says("user:plain").says(&digests[3]);
    let file: Value = serde_json::from_slice(&fs::read(project.path("my plan.approvals")).unwrap()).unwrap();
    let [old, new] =
        [0, 1].map(|at| file["approvals"][at]["statement"].as_str().unwrap().split_once("until").unwrap().0);
    assert_eq!(old, new);
}

fn an_approver_sees_what_runs() {
    let project = local_project();
    let commit = "git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm one";
    Run::of(project.command("sh").args(["-ec", commit])).success();
    new_key(&project, "ann");
    let shown = || {
        aplomb(&project, "plan -o my.plan --author ann@example.com").success();
        aplomb(&project, "approve my.plan --key ../ann --yes").success().stdout
    };
    assert!(!shown().contains("the commit lacks"));
    project.write("group_vars/all.yml", "word: two\n");
    project.write(".git/info/exclude", "host_vars");
    project.write("host_vars/node.yml", "word: three\n");
    assert!(shown().contains("the commit lacks: group_vars/all.yml, host_vars/node.yml\n"));

    let saved: Value = serde_json::from_slice(&fs::read(project.path("my.plan")).unwrap()).unwrap();
    for key in ["authors", "uncommitted"] {
        let mut edited = saved.clone();
        edited[key] = Value::Array(Vec::new());
        project.write("my.plan", edited.to_string());
        aplomb(&project, "apply --plan my.plan").ends_with(1).says("the plan's file was edited");
    }
}
