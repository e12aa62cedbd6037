//! Stacks in the verdict.

use libtest_mimic::Trial;

use super::{Lab, ONE_STACK, data, file, output, variable};

pub fn tests() -> Vec<Trial> {
    tests![
        each_kind_of_difference_is_told_apart,
        an_edit_is_reported_although_the_plan_is_empty,
        a_stack_that_agrees_costs_one_plan_and_nothing_is_written,
        what_was_not_compared_is_never_green,
        stacks_and_hosts_share_one_verdict_in_every_format,
        one_object_in_two_states_has_two_owners,
        a_program_that_hangs_is_given_up,
        a_check_with_a_data_source_counts_only_when_it_fails,
        a_workspace_that_was_selected_by_hand_is_not_made_twice,
        a_tainted_resource_and_a_moved_backend_are_explained,
    ]
}

fn each_kind_of_difference_is_told_apart() {
    let lab = Lab::new(ONE_STACK);
    let same = file("edited", "1") + &data("follows", "local_file.edited.id");
    lab.write(
        "a/main.tf",
        [same.clone(), file("both", "1"), data("moved", "1"), data("dropped", "1")].concat(),
    );
    lab.apply();
    lab.write("a/main.tf", [same, file("both", "2"), data("moved", "2"), data("new", "1")].concat());
    lab.run("echo by hand | tee edited.txt both.txt").success();
    assert_eq!(
        lab.findings(2),
        [
            "conflict both-moved stack:a#local_file.both",
            "edited deleted stack:a#local_file.edited",
            "pending follows-edit stack:a#terraform_data.follows",
            "pending repository-moved stack:a#terraform_data.moved",
            "pending never-applied stack:a#terraform_data.new",
            "orphan resource-removed stack:a#terraform_data.dropped",
        ]
    );
    lab.run("aplomb drift")
        .says("input is 1, and should be 2")
        .says("a/main.tf:12")
        .says("aplomb stack plan a");
}

fn an_edit_is_reported_although_the_plan_is_empty() {
    let lab = Lab::new(ONE_STACK);
    lab.write("a/main.tf", file("gone", "1") + &file("stays", "1"));
    lab.apply();
    lab.write("a/main.tf", file("stays", "1"));
    lab.run("rm gone.txt; cd a; tofu init && tofu plan -detailed-exitcode").success();
    assert_eq!(lab.findings(2), ["edited deleted stack:a#local_file.gone"]);
    lab.run("TF_CLI_ARGS_plan=-refresh=false aplomb drift").ends_with(2);
    lab.apply();
    assert_eq!(lab.findings(0), [""; 0]);
}

fn a_stack_that_agrees_costs_one_plan_and_nothing_is_written() {
    let lab = Lab::new("stacks: [{name: a, dir: a}, {name: b, dir: b c, needs: a, instances: {x: }}]");
    lab.write("a/main.tf", file("f", "1") + &output("id", "local_file.f.id"));
    lab.write(
        "b c/main.tf",
        format!("terraform {{\r\n backend \"local\" {{}}\r\n}}\r\n{}{}", variable("id"), data("d", "var.id")),
    );
    let listing = || lab.run("find . -printf '%p %s %T@\\n' | sort").success().stdout;
    let before = listing();
    lab.run("aplomb drift")
        .ends_with(3)
        .says("a/.terraform.lock.hcl lacks a provider")
        .says("not known until");
    assert_eq!(listing(), before);

    lab.apply();
    let before = listing();
    lab.take("../calls");
    lab.run("aplomb drift").success().says("Compared 2 resources in 2 stacks.");
    assert_eq!(lab.take("../calls").lines().map(|call| &call[..4]).collect::<Vec<_>>(), ["plan", "plan"]);
    lab.run("rm -r ../home/.cache/aplomb && aplomb drift").success();
    assert_eq!(listing(), before);
}

fn what_was_not_compared_is_never_green() {
    let names = ["lost", "backup", "damaged", "broken", "checked", "empty", "fresh", "bare", "moved"];
    let lab = Lab::new(&format!(
        "stacks: [{}]",
        names.map(|name| format!("{{name: {name}, dir: {name}}}")).join(", ")
    ));
    names[..5].iter().for_each(|name| lab.write(&format!("{name}/main.tf"), data("d", "1")));
    lab.run("aplomb stack apply lost damaged broken checked && rm lost/*.tfstate*").success();
    lab.write("backup/terraform.tfstate.backup", "{}");
    lab.write("damaged/terraform.tfstate", "{\"version\": 4,");
    lab.write("broken/main.tf", data("d", "var.undeclared"));
    let check = "check \"c\" {\n assert {\n condition = terraform_data.d.output == 2\n error_message = \"Not 2.\"\n }\n}";
    lab.write("checked/check.tf", check);
    lab.write("empty/main.tf", output("o", "1"));
    lab.write("fresh/main.tf", data("d", "1"));
    lab.write("bare/README", "");
    assert_eq!(
        lab.findings(2),
        [
            "guard violated stack:checked",
            "source-gone folder stack:bare",
            "source-gone folder stack:moved",
            "pending never-applied stack:fresh",
            "unknown state-lost stack:lost",
            "unknown state-lost stack:backup",
            "unknown plan-failed stack:damaged",
            "unknown plan-failed stack:broken",
            "unknown no-resources stack:empty",
        ]
    );
    lab.run("aplomb drift --stack broken")
        .ends_with(3)
        .says("main.tf:2: Reference to undeclared input variable");
    lab.run("aplomb drift --stack frsh").ends_with(1).says("fresh");
    lab.run("rm ../bin/tofu; aplomb drift --stack checked").ends_with(3).says("cannot run");
}

fn stacks_and_hosts_share_one_verdict_in_every_format() {
    let lab = Lab::new(&format!("inventory: hosts\n{ONE_STACK}"));
    lab.write("hosts", "h ansible_connection=local");
    lab.write(
        "site.yml",
        "- {hosts: all, gather_facts: no, tasks: [{copy: {dest: '{{ playbook_dir }}/x', content: x}}]}",
    );
    lab.write("a/main.tf", data("d", "1"));
    lab.run("aplomb apply && aplomb stack apply && aplomb drift")
        .success()
        .says("2 operations on 1 host and in 1 stack");
    lab.write("a/main.tf", data("d", "2"));
    for (format, text) in [
        ("text", "pending  terraform_data.d in stack a"),
        ("markdown", "### pending: `terraform_data.d in stack a`"),
        ("json", "\"address\": \"terraform_data.d\""),
        ("junit", "<testsuite name=\"stack a\" tests=\"2\" failures=\"2\""),
        ("prometheus", "aplomb_drift_stack_findings{stack=\"a\",kind=\"pending\"} 1"),
    ] {
        lab.run(&format!("aplomb drift --format {format}")).ends_with(2).says(text);
    }
    lab.run("aplomb drift --limit h").success().says("Left out: 1 stack");
    lab.run("aplomb drift --no-stacks").success().says("Left out: 1 stack");
    lab.run("aplomb drift --stack a --limit h").ends_with(1);
}

fn one_object_in_two_states_has_two_owners() {
    let stacks = |account| format!("stacks: [{{name: a, dir: a}}, {{name: b, dir: b, {account}}}]");
    let lab = Lab::new(&stacks(""));
    for name in ["a", "b"] {
        let imported =
            "import {\n to = terraform_data.vm\n id = \"101\"\n}\nresource \"terraform_data\" \"vm\" {}\n";
        lab.write(&format!("{name}/main.tf"), file("shared", "1") + &file(name, "1") + imported);
    }
    lab.apply();
    assert_eq!(
        lab.findings(2),
        ["two-owners stacks stack:b#local_file.shared", "two-owners stacks stack:b#terraform_data.vm"]
    );
    lab.write("aplomb.yml", stacks("account: other"));
    lab.run("aplomb drift").success();
}

fn a_check_with_a_data_source_counts_only_when_it_fails() {
    let lab = Lab::new(ONE_STACK);
    let check = r#"check "c" {
      data "terraform_remote_state" "s" {
        backend = "local"
        config  = { path = "../other.tfstate" }
      }
      assert {
        condition     = data.terraform_remote_state.s.outputs.o == 1
        error_message = "Not 1."
      }
    }"#;
    let other = |value| {
        let outputs = serde_json::json!({"o": {"value": value, "type": "number"}});
        let state = serde_json::json!({"version": 4, "serial": 1, "lineage": "l", "outputs": outputs});
        lab.write("other.tfstate", state.to_string());
    };
    lab.write("a/main.tf", data("d", "1") + check);
    other(1);
    lab.run("aplomb stack apply && aplomb drift").success();
    other(2);
    lab.run("aplomb drift").ends_with(2).says("`check.c` failed").says("Not 1.");
    lab.run("rm other.tfstate").success();
    assert_eq!(lab.findings(2), ["guard violated stack:a"]);
}

fn a_workspace_that_was_selected_by_hand_is_not_made_twice() {
    let lab = Lab::new(ONE_STACK);
    lab.write("a/main.tf", data("d", "1"));
    lab.run("TF_WORKSPACE=prod aplomb stack apply").ends_with(1).says("`workspace: prod`");
    lab.run("cd a && tofu workspace new prod && tofu apply -auto-approve").success();
    lab.run("aplomb stack apply").ends_with(1).says("`workspace: prod`");
    lab.run("aplomb drift").ends_with(3).says("`workspace: prod`");
    lab.write("aplomb.yml", "stacks: [{name: a, dir: a, workspace: prod}]");
    lab.run("aplomb drift").success();
    lab.write("aplomb.yml", "stacks: [{name: a, dir: a, workspace: default}]");
    lab.apply();
}

fn a_tainted_resource_and_a_moved_backend_are_explained() {
    let lab = Lab::new(ONE_STACK);
    lab.write("a/main.tf", data("d", "1"));
    lab.run("aplomb stack apply && cd a && tofu taint terraform_data.d").success();
    assert_eq!(lab.findings(2), ["pending tainted stack:a#terraform_data.d"]);
    lab.write("a/backend.tf", "terraform {\n backend \"local\" { path = \"other\" }\n}\n");
    lab.run("aplomb drift").ends_with(3).says("run `init` in a yourself");
}

fn a_program_that_hangs_is_given_up() {
    let lab = Lab::new("stacks: [{name: a, dir: a, timeout: 1s, var_files: never.tfvars}]");
    lab.write("a/main.tf", data("d", "1"));
    lab.run("mkfifo never.tfvars && aplomb drift").ends_with(3).says("gave no answer within 1s");
}
