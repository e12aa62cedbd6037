//! `stack plan`, `apply`, `list` and `output`.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};

use super::{Lab, ONE_STACK, data, file, output, variable, words};
use crate::support::{in_repository, wait_until};

pub fn tests() -> Vec<Trial> {
    tests![
        needs_order_stacks_and_pass_outputs,
        a_saved_plan_is_refused_once_anything_has_moved,
        a_plan_of_format_1_is_read,
        destroying_or_replacing_needs_consent_before_anything_is_written,
        a_change_selects_the_stacks_that_it_affects,
        an_interrupted_apply_keeps_its_state,
    ]
}

fn needs_order_stacks_and_pass_outputs() {
    let stacks = |output| {
        format!(
            "stacks: [{{name: c, dir: c, needs: {{b: {{given: {output}}}}}}}, {{name: b, dir: b, needs: a}}, {{name: a, dir: a}}]"
        )
    };
    let lab = Lab::new(&stacks("id"));
    lab.write(
        "a/main.tf",
        data("d", "1") + &output("ports", "[80, 443]") + &output("unasked", "terraform_data.d.id"),
    );
    lab.write(
        "b/main.tf",
        variable("ports") + &data("d", "var.ports[1]") + &output("id", "terraform_data.d.id"),
    );
    lab.write("c/main.tf", variable("given") + &data("d", "var.given") + &output("got", "var.given"));
    assert_eq!(
        words(&lab.json("aplomb stack list", 0)["stacks"], &["name", "program"]),
        ["a tofu", "b tofu", "c tofu"]
    );
    lab.run("aplomb stack output a").ends_with(1).says("not known");
    lab.run("aplomb stack apply c").ends_with(1).says("The outputs of `b` are not known");
    lab.run("aplomb stack plan -o plan")
        .success()
        .says("input: 443")
        .says("The output `id` of `b` is not known until");
    let applied = lab.json("aplomb stack apply --plan plan", 3);
    assert_eq!(words(&applied["stacks"], &["name", "result"]), ["a applied", "b applied", "c waiting"]);

    lab.run("sed -i 's/input/triggers_replace/' b/main.tf && aplomb stack apply --allow-destroy").success();
    assert_eq!(
        lab.run("aplomb stack output c got").stdout,
        lab.run("aplomb stack output b id").success().stdout
    );
    assert_eq!(lab.json("aplomb stack output a", 0)["outputs"]["ports"]["value"][1], 443);
    lab.run("aplomb drift").success();
    lab.write("aplomb.yml", stacks("idd"));
    lab.run("aplomb stack plan c").ends_with(1).says("`b` has no output `idd`");
}

fn a_saved_plan_is_refused_once_anything_has_moved() {
    let lab = Lab::new("stacks: [{name: a, dir: a, var_files: a.tfvars}]");
    lab.write("a/main.tf", variable("v") + &file("f", "1") + "module \"m\" {\n source = \"../m\"\n}\n");
    lab.write("m/main.tf", data("d", "1"));
    lab.write("a.tfvars", "v = 1");
    lab.apply();
    lab.write("m/main.tf", data("d", "2"));
    lab.run("aplomb stack plan -o ../plan && cp -a . ../copy").success();
    assert_eq!(lab.path("../plan").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for (change, what) in [
        ("echo '# More.' >>m/main.tf", "the configuration"),
        ("echo 'v = 2' >a.tfvars", "the variable `v`"),
        ("sed -i 's/\"serial\": *[0-9]*/&0/' a/terraform.tfstate", "the state"),
        ("echo by hand >f.txt", "a real object"),
    ] {
        let run = lab.run(&format!("{change}; aplomb stack apply --plan ../plan"));
        run.ends_with(1).says(&format!("{what} has changed since the plan was made"));
        lab.run("cp -a ../copy/. .").success();
    }
    assert_eq!(lab.findings(2), ["pending repository-moved stack:a#module.m.terraform_data.d"]);
    lab.run("aplomb stack apply --plan ../plan && aplomb drift").success();
    lab.run("aplomb stack apply --plan ../plan").ends_with(1).says("the state has changed");
}

fn a_plan_of_format_1_is_read() {
    let lab = Lab::new(ONE_STACK);
    lab.write("a/main.tf", data("d", "1"));
    let sample = in_repository("crates/stacks/fixtures/plan-format-1.json");
    lab.run(&format!("aplomb stack apply --plan {sample:?} && aplomb drift")).success();
}

fn destroying_or_replacing_needs_consent_before_anything_is_written() {
    let lab = Lab::new("stacks: [{name: a, dir: a}, {name: b, dir: b, needs: a}]");
    lab.write("a/main.tf", data("d", "1"));
    lab.write("b/main.tf", file("f", "1") + &data("d", "1"));
    lab.apply();
    lab.write("a/main.tf", data("d", "2"));
    lab.write("b/main.tf", file("f", "2"));
    let before = lab.read("a/terraform.tfstate");
    lab.run("aplomb stack plan -o plan").success().says("aplomb stack apply --plan plan --allow-destroy");
    for line in ["aplomb stack apply", "aplomb stack apply --plan plan"] {
        lab.run(line).ends_with(1).says("it would replace local_file.f, destroy terraform_data.d");
    }
    assert_eq!((lab.read("a/terraform.tfstate"), lab.read("f.txt").as_str()), (before, "1"));
    lab.run("aplomb stack apply --plan plan --allow-destroy").success();
    assert_eq!(lab.read("f.txt"), "2");
}

fn a_change_selects_the_stacks_that_it_affects() {
    let lab = Lab::new(
        "stacks:
          - {name: net, dir: iac}
          - {name: app, dir: iac/app, needs: net, instances: {x: {var_files: iac/app/x.tfvars}, y: {vars: {v: 1}}}}
          - {name: dns, dir: dns, files: zones}",
    );
    lab.write("iac/main.tf", "");
    lab.write("iac/app/main.tf", "module \"m\" { source = \"../../modules/outer\" }");
    lab.write("iac/app/x.tfvars", "");
    lab.write("modules/outer/main.tf.json", r#"{"module": {"i": {"source": "../inner"}}}"#);
    lab.write("modules/inner/main.tf", data("d", "file(\"${path.module}/../../motd\")"));
    lab.write("dns/main.tf", "");
    lab.commit();
    for (change, expected) in [
        ("echo >README; echo >dns/terraform.tfstate; echo '# Note.' | sed -i '1r /dev/stdin' aplomb.yml", ""),
        ("echo >>iac/main.tf", "net app/x app/y"),
        ("echo >>iac/app/x.tfvars", "app/x"),
        ("git rm -q modules/inner/main.tf", "app/x app/y"),
        ("echo >motd", "app/x app/y"),
        ("mkdir zones; echo >zones/é", "dns"),
        ("sed -i 's/v: 1/v: 2/' aplomb.yml", "app/y"),
    ] {
        let listed = lab.json(&format!("{change}; aplomb stack list --changed-since HEAD"), 0);
        assert_eq!(words(&listed["stacks"], &["name"]).join(" "), expected, "{change}");
        lab.run("git reset -q --hard && git clean -qfd").success();
    }
    lab.run("aplomb stack apply --changed-since HEAD").success().says("no stack is affected");
    lab.run("aplomb stack plan --changed-since nowhere").ends_with(1).says("Git knows no commit `nowhere`");
}

fn an_interrupted_apply_keeps_its_state() {
    let lab = Lab::new(ONE_STACK);
    let slow = "resource \"terraform_data\" \"slow\" {\n input = terraform_data.first.id\n \
                provisioner \"local-exec\" {\n command = \"touch ../started; exec sleep 300\"\n }\n}\n";
    lab.write("a/main.tf", data("first", "1") + slow);
    let mut running = lab
        .prepare("echo $$ >pid; exec aplomb stack apply")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the provisioner starts", || lab.path("started").exists());
    kill_process(Pid::from_raw(lab.read("pid").trim().parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(99));
    assert_eq!(lab.json("aplomb stack restore a --list", 0)["snapshots"][0]["resources"], 2);
}
