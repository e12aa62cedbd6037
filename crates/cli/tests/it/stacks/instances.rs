//! One root for many tenants, and hosts from outputs.

use libtest_mimic::Trial;

use super::{Lab, data, output, variable, words};

pub fn tests() -> Vec<Trial> {
    tests![a_red_gate_halts_the_waves, an_instance_can_have_its_own_backend, outputs_are_inventory,]
}

fn a_red_gate_halts_the_waves() {
    let stacks = |release| {
        format!(
            "guards: [{{name: healthy, files: 'live/*', never: bad}}]
stacks:
  - name: app
    dir: app
    vars: {{release: {release}}}
    instances: {{prod: , acme: , dev: {{vars: {{extra: x}}}}}}
    rollout: {{waves: [dev, 1], gates: healthy, settle: 0s, soak: 0s}}"
        )
    };
    let lab = Lab::new(&stacks("one"));
    let resource = "resource \"local_file\" \"f\" {\n filename = \"../live/${terraform.workspace}\"\n content = \"${var.release}${var.extra}\"\n}\n";
    lab.write("app/main.tf", variable("release") + "variable \"extra\" { default = \"\" }\n" + resource);
    assert_eq!(words(&lab.json("aplomb stack apply", 1)["red_gates"], &["gate"]), ["healthy"]);
    lab.run("aplomb stack apply --expect-red healthy").success().says("app, wave 1 of 3: dev");
    lab.run("aplomb drift").success();

    lab.write("aplomb.yml", stacks("bad"));
    let halted = lab.json("aplomb stack apply --allow-destroy", 7);
    assert_eq!(
        words(&halted["stacks"], &["name", "result"]),
        ["app/prod not-reached", "app/acme not-reached", "app/dev applied"]
    );
    assert_eq!(["dev", "prod", "acme"].map(|name| lab.read(&format!("live/{name}"))), ["badx", "one", "one"]);
}

fn an_instance_can_have_its_own_backend() {
    let lab = Lab::new(
        "stacks: [{name: a, dir: a, instances: {x: {backend: {path: ../x.state}}, y: {backend: y.hcl}}}]",
    );
    lab.write("y.hcl", "path = \"../y.state\"");
    lab.write("a/main.tf", data("d", "1"));
    lab.run("aplomb stack apply").ends_with(1).says("the root has no `backend` block");
    lab.write("a/backend.tf", "terraform {\n backend \"local\" {}\n}\n");
    lab.run("aplomb stack apply && aplomb drift && rm y.state").success();
    assert_eq!(lab.findings(3), ["unknown state-lost stack:a/y"]);
    lab.run("aplomb stack restore a").ends_with(1).says("a/x, a/y");
    lab.run("aplomb stack restore a/y && aplomb drift && test -s x.state -a -s y.state").success();
}

fn outputs_are_inventory() {
    let lab = Lab::new("stacks: [{name: my-vms, dir: a, inventory: hosts}]");
    let hosts = r#"{ web1 = { ansible_connection = "local", groups = ["web"], note = "{{ 1 + 1 }}" }, db1 = "192.0.2.7" }"#;
    lab.write("a/main.tf", data("d", "1") + &output("hosts", hosts));
    lab.write("group_vars/web.yml", "port: 80");
    lab.write("site.yml", "- {hosts: web, gather_facts: no, tasks: [{copy: {dest: '{{ playbook_dir }}/x', content: '{{ port }} {{ note }}.'}}]}");
    lab.run("aplomb inventory --list").success().says("it has no state yet");
    lab.run("aplomb stack apply && aplomb apply && aplomb drift").success();
    assert_eq!(lab.read("x"), "80 {{ 1 + 1 }}.");
    lab.run("aplomb inventory --graph my_vms").success().says("db1").says("web1");
    lab.run("aplomb inventory --host db1").success().says("192.0.2.7");
    lab.run("aplomb inventory -i other, --host db1").says("db1").ends_with(5);
    lab.run("rm a/*.tfstate*; aplomb apply").ends_with(1).says("aplomb stack restore my-vms");
}
