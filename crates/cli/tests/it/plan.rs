//! `plan`, `apply --plan` and the limits on a plan.

use std::fs;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Fleet, Project, Run, python_tool};

const REFUSED: i32 = 1;

pub fn tests() -> Vec<Trial> {
    let local = tests![
        a_plan_says_what_would_change_and_changes_nothing,
        a_saved_plan_is_refused_once_anything_that_it_rests_on_has_moved,
        a_saved_plan_carries_its_selection_to_another_checkout,
        a_plan_beyond_the_limits_is_refused,
        a_deletion_that_is_too_large_to_keep_needs_consent,
        limits_see_through_secret_names_and_past_commands,
    ];
    local.into_iter().chain(host_tests![a_plan_names_what_cannot_be_undone_and_needs_every_host]).collect()
}

fn aplomb(project: &Project, line: &str) -> Run {
    Run::of(project.aplomb_command().args(aplomb_pytext::shell::split(line).unwrap()))
}

/// Its tasks write under `../out`, where `old` and `same` exist.
fn project(tasks: &[&str]) -> Project {
    let project = Project::new();
    project.write("aplomb.yml", "name: demo\ninventory: hosts\n");
    project
        .write("hosts", format!("node ansible_connection=local out={}/out\n", project.scratch().display()));
    project.write("group_vars/all.yml", "word: one\nunused: one\n");
    project.write("templates/page.j2", "{{ word }}\n");
    project.write("../out/page", "zero\n");
    project.write("../out/old/data", "data\n");
    let play =
        "- hosts: all\n  gather_facts: false\n  handlers: [{name: Restart, command: 'true'}]\n  tasks:";
    project.write("site.yml", format!("{play}\n  - {}\n", tasks.join("\n  - ")));
    project
}

const PAGE: &str = "{template: {src: page.j2, dest: '{{ out }}/page'}, notify: Restart, tags: page}";
const NEW: &str = "copy: {content: new, dest: '{{ out }}/<b>new'}";
const REMOVAL: &str = "file: {path: '{{ out }}/old', state: absent}";

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

fn a_plan_says_what_would_change_and_changes_nothing() {
    let project = project(&[PAGE, NEW, REMOVAL, "{name: Migrate, command: 'touch {{ out }}/ran'}"]);
    let text = aplomb(&project, "plan -o saved").success();
    let text =
        text.says("plan: 1 to create, 1 to update, 1 to destroy, 1 that cannot be predicted, on 1 of 1 host");
    text.says("    -zero\n    +one\n")
        .says("Cannot be predicted\n  Migrate  on node")
        .says("Run\n  Restart  on node");
    assert_eq!(read(&project, "../out/page"), "zero\n");
    assert!(project.path("../out/old/data").exists() && !project.path("../out/ran").exists());

    let saved: Value = serde_json::from_str(&read(&project, "saved")).unwrap();
    let effects: Vec<&Value> = saved["changes"].as_array().unwrap().iter().map(|it| &it["effect"]).collect();
    assert_eq!(effects, ["destroy", "update", "create"]);
    assert!(!saved.to_string().contains("zero"), "{saved}");
    let markdown = aplomb(&project, "plan --show saved --format markdown").success().says("### Destroy");
    assert!(
        markdown.stdout.contains("/<b>new` on `node`") && !markdown.stdout.contains("zero"),
        "{markdown}"
    );

    aplomb(&project, "apply --plan saved").success().says("changed=5");
    assert_eq!(read(&project, "../out/page"), "one\n");
    aplomb(&project, "apply --plan saved")
        .ends_with(REFUSED)
        .says("/out/page on node is no longer part of it");
}

fn a_saved_plan_is_refused_once_anything_that_it_rests_on_has_moved() {
    let project = project(&[PAGE, "command: 'echo {{ extra }}'"]);
    aplomb(&project, "plan -o saved -e extra=1").success();
    let with_another_effect = read(&project, "saved").replace("\"update\"", "\"create\"");
    for (file, content, cause) in [
        ("templates/page.j2", "{{ word }}{# a remark #}\n\n", "templates/page.j2 has changed"),
        ("group_vars/all.yml", "word: one\nunused: two\n", "group_vars/all.yml has changed"),
        ("host_vars/node.yml", "unused: two\n", "host_vars/node.yml was not part of it"),
        ("../out/page", "by hand\n", "the plan no longer holds"),
        ("saved", &with_another_effect, "the plan's file was edited"),
    ] {
        let before = fs::read(project.path(file)).ok();
        project.write(file, content);
        for command in ["apply", "rollout"] {
            aplomb(&project, &format!("{command} --plan saved -e extra=1")).ends_with(REFUSED).says(cause);
        }
        assert_ne!(read(&project, "../out/page"), "one\n");
        before.map_or_else(
            || fs::remove_file(project.path(file)).unwrap(),
            |before| project.write(file, before),
        );
    }
    aplomb(&project, "apply --plan saved -e extra=2").ends_with(REFUSED).says("a variable");
    aplomb(&project, "apply --plan saved")
        .ends_with(REFUSED)
        .says("the extra variable `extra` is no longer part");
    project.write("../out/unrelated", "");
    project.write("plan.md", "a report beside the plan");
    aplomb(&project, "apply --plan saved -e extra=1").success();
}

fn a_saved_plan_carries_its_selection_to_another_checkout() {
    let project = project(&[PAGE, NEW]);
    project.write("aplomb.yml", "name: demo\n");
    aplomb(&project, "plan -o ../saved -i hosts --tags page site.yml").success();
    Run::of(project.command("cp").args(["-R", ".", "../other"])).success();
    let elsewhere = |flags: &[&str]| {
        let mut command = project.aplomb_command();
        Run::of(
            command.current_dir(project.path("../other")).args(["apply", "--plan", "../saved"]).args(flags),
        )
    };
    elsewhere(&["--tags", "all"]).ends_with(2).says("cannot be used with");
    elsewhere(&[]).success();
    assert!(read(&project, "../out/page") == "one\n" && !project.path("../out/<b>new").exists());
}

fn a_plan_beyond_the_limits_is_refused() {
    let project = project(&[PAGE, REMOVAL]);
    let protected = format!("protected: ['{}/out/old/**']", project.scratch().display());
    for (limit, cause) in [
        ("max_hosts: 0", "than `rollout.max_hosts` allows: 1, not 0"),
        ("max_deletions: 0", "than `rollout.max_deletions` allows: 1, not 0"),
        (&protected, "/out/old on node"),
    ] {
        project.write("aplomb.yml", format!("inventory: hosts\nrollout: {{{limit}}}\n"));
        aplomb(&project, "plan -o saved").ends_with(REFUSED).says(cause);
        aplomb(&project, "rollout").ends_with(REFUSED).says(cause);
        assert!(!project.path("saved").exists() && read(&project, "../out/page") == "zero\n");
    }
    project.write("aplomb.yml", "inventory: hosts\nrollout: {max_hosts: 1, max_deletions: 1}\n");
    aplomb(&project, "plan -o saved").success();
}

fn limits_see_through_secret_names_and_past_commands() {
    let hidden = project(&["{file: {path: '{{ out }}/{{ item }}', state: absent}, loop: '{{ homes }}'}"]);
    hidden.write("../out/home-of-first/data", "");
    hidden.write("../out/home-of-second/data", "");
    hidden.write("../password", "open sesame");
    hidden.write("host_vars/node.yml", "homes: [home-of-first, home-of-second]\n");
    let vault = "--vault-password-file=../password";
    Run::of(hidden.command(python_tool("ansible-vault")).args(["encrypt", vault, "host_vars/node.yml"]))
        .success();
    hidden.write("aplomb.yml", "inventory: hosts\nrollout: {max_deletions: 1}\n");
    let refusal = aplomb(&hidden, &format!("plan {vault}")).ends_with(REFUSED).says("allows: 2, not 1");
    assert!(!refusal.to_string().contains("home-of"), "{refusal}");

    let unforeseen = project(&[
        "{command: 'true', register: ran, changed_when: false}",
        "{file: {path: '{{ out }}/old', state: absent}, when: ran.rc == 0}",
    ]);
    let protected = format!("{}/out/old/data", unforeseen.scratch().display());
    unforeseen.write("aplomb.yml", format!("inventory: hosts\nrollout: {{protected: ['{protected}']}}\n"));
    aplomb(&unforeseen, "rollout").ends_with(6).says("protects");
    assert_eq!(read(&unforeseen, "../out/old/data"), "data\n");
}

fn a_deletion_that_is_too_large_to_keep_needs_consent() {
    let project = project(&[REMOVAL]);
    fs::File::create(project.path("../out/old/sparse")).unwrap().set_len(300 << 20).unwrap();
    aplomb(&project, "plan -o saved").success().says("what is there is too large to keep");
    aplomb(&project, "apply --plan saved").ends_with(REFUSED).says("--allow-irreversible");
    assert!(project.path("../out/old/sparse").exists());
    aplomb(&project, "apply --plan saved --allow-irreversible").success();
    assert!(!project.path("../out/old").exists());
}

fn a_plan_names_what_cannot_be_undone_and_needs_every_host() {
    let fleet = Fleet::up(1, &[]);
    fleet.write_play(&[
        "user: {name: plain, state: absent}",
        "apt: {name: hello}",
        "service: {name: cron, state: stopped}",
    ]);
    let plan = aplomb(&fleet.project, "plan play.yml").success().says("Destroy\n  user:plain  on h1");
    let lasting = plan.stdout.split_once("Cannot be undone\n").unwrap().1;
    assert!(
        lasting.contains("user:plain") && lasting.contains("package:hello") && !lasting.contains("cron"),
        "{plan}"
    );
    aplomb(&fleet.project, "rollout play.yml")
        .ends_with(REFUSED)
        .says("cannot be brought back: user:plain on h1");

    fleet.project.write("hosts", "[fleet]\nh1\nh9 ansible_host=10.77.1.1 ansible_port=9\n");
    aplomb(&fleet.project, "plan play.yml -i hosts -o saved")
        .ends_with(REFUSED)
        .says("there is no plan without h9");
    assert!(!fleet.project.path("saved").exists());
}
