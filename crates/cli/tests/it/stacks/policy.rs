//! Policies over the plans that `aplomb plan` and `aplomb stack plan` really write.

use std::path::Path;

use libtest_mimic::Trial;

use super::{Lab, data, file};
use crate::support::{Run, in_repository};

const DENIED: i32 = 2;

pub fn tests() -> Vec<Trial> {
    tests![no_task_of_a_playbook_slips_by, each_object_of_a_stack_is_judged]
}

/// Judges `../plan` by these examples.
fn check(lab: &Lab, examples: &[&str]) -> Run {
    for name in examples {
        let example = in_repository(&format!("examples/policies/baseline/{name}.cedar"));
        lab.write(&format!("../baseline/{name}.cedar"), std::fs::read(example).unwrap());
    }
    let server = Path::new(env!("CARGO_BIN_EXE_aplomb")).with_file_name("aplomb-server");
    lab.run(&format!("{server:?} policy check ../plan --baseline ../baseline --tenant payments"))
}

const HEAD: &str = "- hosts: production
  gather_facts: false
  handlers: [{name: Sneak, ansible.builtin.shell: 'true'}, {name: Idle, raw: 'true'}]
  tasks:
  - {name: Write, copy: {content: a, dest: '{{ out }}/new'}}
  - {name: Tidy up, file: {path: '{{ out }}/new', state: absent}}
  - {name: Elsewhere, file: {path: '{{ out }}/spare', state: absent}, delegate_to: test}
";

const SNEAKY: &str = "  - {copy: {content: a, dest: '{{ out }}/page'}, notify: Sneak}
  - {name: Probe, command: 'true', check_mode: false, changed_when: false}
  - {name: Ask, command: 'true', delegate_to: test, register: asked}
  - {name: Whatever, file: {path: '{{ asked.stdout }}', state: absent}}
  - {name: Wipe, file: {path: '{{ out }}/../out/data', state: absent}}
  - {name: Remake, copy: {content: data, dest: '{{ out }}/data'}}
  - block: [{copy: {content: a, dest: '{{ out }}/other'}}]
    rescue: [{name: Rescue, shell: 'true'}]
  - {name: More, include_tasks: more.yml, when: asked.rc == 0}
";

fn no_task_of_a_playbook_slips_by() {
    let lab = Lab::new("{name: shop, inventory: hosts}");
    let out = format!("{}/out", lab.scratch().display());
    lab.write("hosts", format!("test\n[production]\nweb\n[all:vars]\nansible_connection=local\nout={out}\n"));
    lab.write("../out/spare", "spare");
    lab.write("../out/data", "data");
    lab.write("more.yml", "- shell: 'true'");
    lab.write("site.yml", HEAD);
    lab.run("aplomb plan -o ../plan").success();
    check(&lab, &["no-destroy", "modules"]).success().says("allowed (3 changes judged)");
    for edit in
        ["s/\"production\"/\"staging\"/", "s/\"copy\"/\"file\"/", "s/particulars/gone/", "s/\"shop\"/\"a\"/"]
    {
        let line = format!("sed '{edit}' ../plan >../edited && aplomb apply --plan ../edited");
        lab.run(&line).ends_with(1).says("the plan's file was edited");
    }

    lab.write("site.yml", format!("{HEAD}{SNEAKY}"));
    lab.run("aplomb plan -o ../plan").success();
    let denied = check(&lab, &[]).ends_with(DENIED);
    for said in [
        "run task:shell on web (Sneak, site.yml:3)",
        "run task:command on web (Probe, site.yml:9)",
        "run task:command on test (Ask, site.yml:10)",
        "destroy something with file on web (Whatever, site.yml:11)",
        &format!("destroy file:{out}/data with file on web (Wipe, site.yml:12)"),
        "run task:shell on web (Rescue, site.yml:15)",
        "the plan does not tell `module`",
        "change something unforeseen on web (More, site.yml:16)",
    ] {
        assert!(denied.stdout.contains(said), "{said}: {denied}");
    }
    assert!(!denied.stdout.contains("Idle"), "{denied}");
}

fn each_object_of_a_stack_is_judged() {
    let lab = Lab::new("stacks: [{name: a, dir: a, environment: production}]");
    lab.write("a/main.tf", file("f", "1") + &data("d", "1"));
    lab.run("aplomb stack plan -o ../plan").success();
    check(&lab, &["no-destroy"]).success().says("allowed (2 changes judged)");
    lab.run("aplomb stack apply --plan ../plan").success();
    lab.write("a/main.tf", file("f", "\"new content\""));
    lab.run("aplomb stack plan -o ../plan").success();
    assert!(!lab.read("../plan").contains("new content"));
    let denied = check(&lab, &[]).ends_with(DENIED);
    denied.says("replace object:local_file.f on stack:a").says("destroy object:terraform_data.d on stack:a");
    let edited = "sed -i s/production/staging/ ../plan && aplomb stack apply --plan ../plan --allow-destroy";
    lab.run(edited).ends_with(1).says("the plan's file");
}
