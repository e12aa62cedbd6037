//! Snapshots of state, and `stack restore`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use libtest_mimic::Trial;
use serde_json::Value;

use super::{Lab, ONE_STACK, data, output, variable, words};
use crate::support::{in_repository, tool};

pub fn tests() -> Vec<Trial> {
    tests![
        lost_state_stops_an_apply_and_is_restored,
        the_outputs_of_a_state_that_went_back_are_not_passed_on,
        restoring_checks_serial_and_lineage,
        a_snapshot_for_a_named_recipient_opens_with_age,
        no_snapshot_means_no_apply,
        a_state_that_was_made_by_hand_is_kept_once,
        a_remote_state_is_kept_and_restored,
        a_state_that_opentofu_encrypts_is_kept_and_restored,
        an_ephemeral_variable_reaches_the_apply,
        a_snapshot_of_format_1_is_restored,
    ]
}

fn applied(project_file: &str, values: &[&str]) -> Lab {
    let lab = Lab::new(project_file);
    values.iter().for_each(|value| apply(&lab, value));
    lab
}

fn apply(lab: &Lab, value: &str) {
    lab.write("a/main.tf", data("d", value) + &output("o", value));
    lab.apply();
}

fn snapshots(lab: &Lab) -> Vec<String> {
    words(&lab.json("aplomb stack restore a --list", 0)["snapshots"], &["file"])
}

fn lost_state_stops_an_apply_and_is_restored() {
    let lab = applied(ONE_STACK, &["1"]);
    for file in [snapshots(&lab)[0].as_str(), "../home/.config/aplomb/snapshot-key.txt"] {
        assert_eq!(lab.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    lab.run("rm a/*.tfstate*; aplomb stack apply").ends_with(1).says("Its state is gone");
    lab.run("aplomb stack plan --out ../plan").ends_with(3).says("Its state is gone");
    lab.run("aplomb stack restore a && aplomb drift").success();
    lab.run("echo damaged >a/terraform.tfstate; aplomb stack restore a")
        .ends_with(1)
        .says("--allow-other-lineage");
    lab.run("aplomb stack restore a --allow-other-lineage && aplomb drift && grep damaged a/*unreadable*")
        .success();
}

fn the_outputs_of_a_state_that_went_back_are_not_passed_on() {
    let lab = Lab::new("stacks: [{name: a, dir: a}, {name: b, dir: b, needs: a}]");
    lab.write("b/main.tf", variable("o") + &data("d", "var.o"));
    apply(&lab, "1");
    let old = lab.read("a/terraform.tfstate");
    apply(&lab, "2");
    lab.write("a/terraform.tfstate", old);
    for command in ["apply b", "output a"] {
        lab.run(&format!("aplomb stack {command}")).ends_with(1).says("Its state went back");
    }
    lab.run("aplomb stack apply --allow-new-state && aplomb drift").success();
}

fn restoring_checks_serial_and_lineage() {
    let lab = applied(ONE_STACK, &["1", "2"]);
    let (first, value) = (snapshots(&lab).remove(0), || lab.run("aplomb stack output a o").stdout);
    lab.run("aplomb stack restore a").success().says("already");
    lab.run(&format!("aplomb stack restore a {first}")).ends_with(1).says("--allow-older");
    assert_eq!(value(), "2\n");
    lab.run(&format!("aplomb stack restore a {first} --allow-older")).success();
    assert_eq!(value(), "1\n");
    assert_eq!(lab.findings(2), ["pending repository-moved stack:a#terraform_data.d"]);

    lab.run("rm a/*.tfstate*; aplomb stack apply --allow-new-state && aplomb drift").success();
    lab.run(&format!("aplomb stack restore a {first} --allow-older"))
        .ends_with(1)
        .says("the state has the lineage");
    lab.run(&format!("sed 's/\"serial\": /&9/' {first} >forged; aplomb stack restore a forged"))
        .ends_with(1)
        .says("another state");
    lab.run(&format!("aplomb stack restore a {first} --allow-other-lineage")).success();
    assert_eq!(value(), "1\n");
}

fn a_snapshot_for_a_named_recipient_opens_with_age() {
    let lab = Lab::new("");
    let recipient = lab.new_key("../key");
    lab.write(
        "aplomb.yml",
        format!("{ONE_STACK}\nsnapshots: {{recipients: {recipient}, dir: kept, keep: 2}}"),
    );
    apply(&lab, "1");
    lab.write("a/main.tf", data("d", "2"));
    assert_eq!(lab.json("aplomb stack apply", 0)["stacks"][0]["snapshots"][0]["verified"], false);
    lab.write("a/main.tf", data("d", "3"));
    let before = lab.read("a/terraform.tfstate");
    assert_eq!(
        lab.json("SOPS_AGE_KEY_FILE=../key aplomb stack apply", 0)["stacks"][0]["snapshots"][0]["verified"],
        true
    );

    let kept = snapshots(&lab);
    assert!(kept.len() == 2 && kept[0].contains("/project/kept/a/"), "{kept:?}");
    lab.write(
        "sealed",
        serde_json::from_str::<Value>(&lab.read(&kept[0])).unwrap()["state"].as_str().unwrap(),
    );
    assert_eq!(lab.run(&format!("{:?} -d -i ../key sealed", tool("age"))).success().stdout, before);
    lab.run("aplomb stack restore a").ends_with(1).says("no age key was found");
}

fn a_state_that_was_made_by_hand_is_kept_once() {
    let lab = Lab::new(ONE_STACK);
    lab.write("a/main.tf", data("d", "1"));
    lab.run("(cd a && tofu apply -auto-approve) && aplomb stack apply && aplomb stack apply").success();
    assert_eq!(snapshots(&lab).len(), 1);
}

fn no_snapshot_means_no_apply() {
    let lab = applied(ONE_STACK, &["1"]);
    lab.write("a/main.tf", data("d", "2"));
    lab.write("../home/.config/aplomb/snapshot-key.txt", "");
    lab.run("aplomb stack apply").ends_with(1).says("no snapshot could be kept");
    assert_eq!(lab.run("aplomb stack output a o").stdout, "1\n");
}

/// The server of an `http` backend: its port, and the state that it holds.
fn state_server() -> (u16, Arc<Mutex<Vec<u8>>>) {
    let (listener, held) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (port, state) = (listener.local_addr().unwrap().port(), held.clone());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<String> =
                (&mut connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let mut state = state.lock().unwrap();
            if let Some(length) = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")) {
                state.resize(length.parse().unwrap(), 0);
                connection.read_exact(&mut state).unwrap();
            }
            let status = if state.is_empty() { 404 } else { 200 };
            let head = format!(
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                state.len()
            );
            drop(connection.get_mut().write_all(&[head.as_bytes(), &state].concat()));
        }
    });
    (port, held)
}

fn a_remote_state_is_kept_and_restored() {
    let (port, state) = state_server();
    let lab = Lab::new(&format!(
        "stacks: [{{name: a, dir: a, backend: {{address: 'http://127.0.0.1:{port}/a'}}}}]"
    ));
    lab.write("a/backend.tf", "terraform {\n backend \"http\" {}\n}\n");
    lab.write("a/main.tf", data("d", "1"));
    assert_eq!(lab.findings(2), ["pending never-applied stack:a"]);
    assert!(state.lock().unwrap().is_empty());
    lab.run("aplomb stack apply && aplomb drift").success();
    state.lock().unwrap().clear();
    assert_eq!(lab.findings(3), ["unknown state-lost stack:a"]);
    lab.run("aplomb stack restore a && aplomb drift").success();
}

fn a_state_that_opentofu_encrypts_is_kept_and_restored() {
    let lab = Lab::new("stacks: [{name: a, dir: a, var_files: [key.tfvars]}]");
    lab.write("key.tfvars", r#"phrase = "sixteen characters or more""#);
    let encryption = r#"variable "phrase" {}
    terraform {
      encryption {
        key_provider "pbkdf2" "k" {
          passphrase = var.phrase
          iterations = 200000
        }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        state { method = method.aes_gcm.m }
        plan { method = method.aes_gcm.m }
      }
    }"#;
    lab.write("a/encryption.tf", encryption);
    apply(&lab, "1");
    lab.run("rm a/*.tfstate*; aplomb stack restore a && aplomb drift && grep -q encrypted_data a/terraform.tfstate").success();
}

fn an_ephemeral_variable_reaches_the_apply() {
    let lab = Lab::new("stacks: [{name: a, dir: a, vars: {token: short-lived}}]");
    lab.write("a/token.tf", "variable \"token\" {\nephemeral = true\n}\n");
    apply(&lab, "1");
}

fn a_snapshot_of_format_1_is_restored() {
    let (lab, samples) = (Lab::new(ONE_STACK), in_repository("crates/stacks/fixtures"));
    lab.write("a/main.tf", data("d", "1"));
    let (key, sample) = (samples.join("snapshot-key.txt"), samples.join("snapshot-format-1.json"));
    lab.run(&format!("SOPS_AGE_KEY_FILE={key:?} aplomb stack restore a {sample:?} && aplomb drift"))
        .success();
}
