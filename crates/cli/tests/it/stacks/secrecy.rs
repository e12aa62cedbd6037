//! Credentials, and sensitive values.

use libtest_mimic::Trial;

use super::{Lab, data, output, variable};

pub fn tests() -> Vec<Trial> {
    tests![
        only_an_apply_is_given_the_writing_credentials,
        a_sensitive_value_is_in_no_output_and_no_argument,
        a_short_secret_of_another_stack_is_withheld
    ]
}

fn only_an_apply_is_given_the_writing_credentials() {
    let lab = Lab::new(
        "stacks: [{name: a, dir: a, pass_env: 'REGION*', credentials: {read: r.env, write: w.env}}]",
    );
    lab.seal("r.env", "TF_VAR_token=reading-token\n");
    lab.seal("w.env", "TF_VAR_token=writing-token\nADMIN_KEY=writing-key\n");
    let resource = "resource \"terraform_data\" \"d\" {\n provisioner \"local-exec\" {\n command = \"echo ${var.token} >../used\"\n }\n}\n";
    lab.write("a/main.tf", variable("token") + resource);
    let ambient = "ADMIN_KEY=writing-key SOPS_AGE_KEY=writing-opener REGION_1=north";
    lab.run(&format!("mv w.env w.away; {ambient} aplomb stack plan -o plan; {ambient} aplomb drift"))
        .ends_with(2);
    let seen = lab.take("../environments");
    assert!(
        seen.contains("reading-token") && seen.contains("REGION_1=north") && !seen.contains("writing"),
        "{seen}"
    );

    lab.run("aplomb stack apply --plan plan").ends_with(1).says("w.env");
    lab.run("mv w.away w.env; aplomb stack apply --plan plan && aplomb drift").success();
    assert_eq!(lab.read("used"), "writing-token\n");
    lab.write("r.env", "TF_VAR_token=clear\n");
    lab.run("aplomb drift").ends_with(3).says("r.env is not sealed");
}

fn a_short_secret_of_another_stack_is_withheld() {
    let lab = Lab::new("stacks: [{name: a, dir: a}, {name: b, dir: b, needs: a}]");
    lab.write("a/main.tf", data("d", "1") + "output \"pin\" {\n value = \"Q7\"\n sensitive = true\n}\n");
    lab.write("b/main.tf", variable("pin") + &data("d", "var.pin") + &output("copy", "var.pin"));
    let run = lab.run("aplomb stack apply && aplomb stack output b").success().says("copy = (sensitive)");
    assert!(!run.stdout.contains("\"Q7\""), "{run}");
}

fn a_sensitive_value_is_in_no_output_and_no_argument() {
    let lab = Lab::new("stacks: [{name: a, dir: a, var_files: a.tfvars}, {name: b, dir: b, needs: a}]");
    let sensitive =
        "variable \"pw\" { sensitive = true }\noutput \"pw\" {\n value = var.pw\n sensitive = true\n}\n";
    lab.write("a/main.tf", data("d", "{ pw = var.pw }") + sensitive);
    lab.write("b/main.tf", variable("pw") + &data("d", "\"x${var.pw}\"") + &output("copy", "var.pw"));
    lab.write("a.tfvars", "pw = \"MARKER-one\"");
    let mut shown = lab.run("aplomb stack apply").success().to_string();
    let mut show = |code, lines: &[&str]| {
        for line in lines {
            shown += &lab.run(&format!("aplomb {line}")).ends_with(code).to_string();
        }
    };
    lab.write("a.tfvars", "pw = \"MARKER-two\"");
    show(2, &["drift -v --diff", "drift --diff --format json"]);
    show(
        0,
        &[
            "stack plan -o ../plan",
            "stack plan --format json",
            "stack output a",
            "stack output b --format json",
        ],
    );
    show(1, &["stack output a pw", "stack output b copy"]);
    show(0, &["stack apply --plan ../plan --format json"]);

    let failing = "resource \"terraform_data\" \"e\" {\n provisioner \"local-exec\" {\n command = \"echo ${var.pw}; false\"\n }\n}\n";
    lab.write("b/more.tf", failing);
    show(7, &["stack apply"]);
    lab.write("a.tfvars", "pw = \"MARKER-three\"");
    lab.write("a/more.tf", data("e", "tonumber(nonsensitive(var.pw))"));
    show(3, &["drift --stack a"]);
    show(1, &["stack plan a"]);
    shown += &(lab.read("../calls") + &lab.read("../environments"));
    assert!(
        !shown.contains("MARKER") && shown.contains("cannot convert") && shown.contains("exit status 1"),
        "{shown}"
    );
    lab.run("grep -r MARKER ../plan ../home ../run ../tmp").ends_with(1);
    assert_eq!(lab.run("aplomb stack output a pw --show-sensitive").stdout, "MARKER-two\n");
}
