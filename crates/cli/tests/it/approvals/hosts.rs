use std::fs;

use super::{aplomb, new_key};
use crate::support::{Fleet, Run, python_tool};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![a_host_takes_only_approved_runs, a_rollout_is_approved_whole_and_its_way_back_is_open]
}

const UNAPPROVED: &str = "This host demands approvals, and this run has no signed approval";
const PLAY: &str = "- hosts: fleet
  gather_facts: false
  tasks:
  - {name: Meddle, shell: 'rm /etc/other', when: meddles is defined}
  - {copy: {content: '{{ word }}', dest: /etc/app.conf}, notify: Load}
  - {copy: {content: same, dest: /etc/other}}
  - {copy: {content: '{{ word }}', dest: /var/tmp/theirs}, become: true, become_user: nobody}
  - {command: 'true', check_mode: false, changed_when: false, when: word == 'two'}
  handlers:
  - {name: Load, command: cp /etc/app.conf /run/app}
";

/// Converged on `word: one`. Ann and Bob are its approvers.
fn demanding() -> (Fleet, String) {
    let fleet = Fleet::up(1, &[]);
    fleet.project.write("site.yml", PLAY);
    fleet.project.write("aplomb.yml", "name: demo\n");
    fleet.project.write("group_vars/all.yml", "word: one\n");
    aplomb(&fleet.project, "apply").success();
    let keys = new_key(&fleet.project, "ann") + &new_key(&fleet.project, "bob");
    list(&fleet, &format!("\u{feff}host = h1\r\n{keys}"));
    (fleet, keys)
}

fn list(fleet: &Fleet, text: &str) {
    fleet.on("h1", &format!("mkdir -p /etc/aplomb; printf %s '{text}' >/etc/aplomb/approvers"));
}

fn a_host_takes_only_approved_runs() {
    let (fleet, keys) = demanding();
    let run = |line: &str| aplomb(&fleet.project, line);
    let state = || fleet.on("h1", "cat /etc/app.conf /run/app /var/tmp/theirs; test ! -e /var/tmp/new");
    run("apply").success().says("changed=0");
    fleet.project.write("group_vars/all.yml", "word: two\n");
    run("drift").ends_with(2);
    run("apply --check").success().says("changed=2");
    for (code, line) in [
        (2, "apply"),
        (1, "rollout"),
        (1, "undo"),
        (2, "run h1 -a 'touch /var/tmp/new'"),
        (2, "run h1 -m raw -a 'touch /var/tmp/new'"),
        (2, "run h1 -a 'touch /var/tmp/new' -B 9"),
        (2, "run h1 -b --become-user nobody -m file -a 'path=/var/tmp/new state=touch'"),
    ] {
        run(line).ends_with(code).says("demands approvals");
    }
    let bridged = |flags: &[&str]| {
        let mut command = fleet.project.aplomb_command();
        Run::of(
            command.env("APLOMB_PYTHON", python_tool("python")).args(["run", "h1", "-m", "own"]).args(flags),
        )
    };
    fleet.project.write("library/own", "#!/bin/sh\n# WANT_JSON\ntouch /var/tmp/new; echo '{}'\n");
    bridged(&["-M", "library"]).ends_with(2).says(UNAPPROVED);

    let aside = |host: &str, task: &str| {
        fleet.project.write("aside.yml", format!("- {{hosts: {host}, gather_facts: false, tasks: [{task}]}}"))
    };
    for task in
        ["own: {}", "file: {path: /var/tmp/new, state: touch}", "command: touch /var/tmp/new creates=/no"]
    {
        aside("h1", &format!("{{{task}, check_mode: false}}"));
        let mut command = fleet.project.aplomb_command();
        command.env("APLOMB_PYTHON", python_tool("python")).args(["apply", "aside.yml", "--check"]);
        Run::of(&mut command).ends_with(2).says(UNAPPROVED);
    }
    aside("localhost", "{copy: {content: x, dest: /var/tmp/sent}, delegate_to: h1}");
    run("apply aside.yml").ends_with(2).says(UNAPPROVED);
    run("plan aside.yml -o ../aside").success().says("A host demands approvals");
    run("approve ../aside --key ../ann --yes").success();
    run("apply --plan ../aside").success().says("changed=1");

    run("plan -o ../plan --author bob@example.com").success().says("A host demands approvals");
    run("plan -o ../twin").success();
    new_key(&fleet.project, "eve");
    let approve = |flags: &str| run(&format!("approve --yes {flags}")).success();
    let refused =
        |flags: &str, why: &str| run(&format!("apply --plan ../plan {flags}")).ends_with(1).says(why);
    approve("../plan --key ../ann --for 1s -o ../brief");
    refused("", UNAPPROVED);
    for (how, why) in [
        ("../plan --key ../eve", "no good signature"),
        ("../plan --key ../bob", "bob@example.com is by an author"),
        ("../twin --key ../ann", "is for another plan"),
    ] {
        approve(&format!("{how} -o ../bad"));
        refused("--approval ../bad", why);
    }
    std::thread::sleep(std::time::Duration::from_secs(1));
    refused("--approval ../brief", "has expired");
    approve("../plan --key ../ann");
    approve("../plan --key ../ann --for 2h");
    for (text, why) in [
        (format!("host = h2\n{keys}"), "the approval is for h1"),
        (format!("host = h1\napprovals = 2\n{keys}"), "has 1 of the 2"),
        (format!("host = h1\n{keys}nonsense"), "is damaged at line 4"),
    ] {
        list(&fleet, &text);
        refused("", why);
    }
    list(&fleet, &format!("host = h1\n{keys}"));
    fleet.on("h1", "mv /usr/bin/ssh-keygen /root");
    refused("", "ssh-keygen cannot be run");
    fleet.on("h1", "mv /root/ssh-keygen /usr/bin");
    assert_eq!(state(), "oneoneone");

    run("apply --plan ../plan").success();
    assert_eq!(state(), "twotwotwo");
    run("undo --break-glass 'It broke the shop'").success();
    assert_eq!(state(), "oneoneone");
    refused("", "was used up by the run");

    run("plan -o ../plan -e meddles=1").success();
    approve("../plan --key ../ann");
    run("apply --plan ../plan -e meddles=1").ends_with(2).says("does not name file:/etc/other");
    run("run h1 -a 'touch /var/tmp/new' --break-glass 'Just looking'").success();
    run("log")
        .success()
        .says("broke the glass: It broke the shop")
        .says("Just looking")
        .says("approved by ann@");
    assert_eq!(fleet.logged("h1", "aplomb", "broke the glass"), "2");

    fleet.project.write("site.yml", PLAY.replace("/etc/app.conf}", "/etc/moved.conf}"));
    run("prune --yes").ends_with(1).says(UNAPPROVED);
    assert_eq!(fleet.on("h1", "cat /etc/app.conf"), "two");
}

fn a_rollout_is_approved_whole_and_its_way_back_is_open() {
    let (fleet, _) = demanding();
    let run = |line: &str| aplomb(&fleet.project, line);
    let guard = "{name: well, hosts: fleet, files: /run/app, never: bad}";
    let rollout = "{gates: [well], soak: 0s, before_wave: hook.yml, after_wave: hook.yml}";
    fleet.project.write("aplomb.yml", format!("name: demo\nguards: [{guard}]\nrollout: {rollout}\n"));
    fleet
        .project
        .write("hook.yml", "- {hosts: fleet, gather_facts: false, tasks: [shell: printf x >>/run/hooks]}");
    let state = || fleet.on("h1", "cat /etc/app.conf /run/app /run/hooks");
    for (word, code, left) in [("bad", 6, "oneonexx"), ("good", 0, "goodgoodxxxx")] {
        run(&format!("plan -o ../plan -e word={word}")).success().says("hook.yml");
        run("approve ../plan --key ../ann --yes").success();
        run(&format!("rollout --plan ../plan -e word={word}")).ends_with(code);
        assert_eq!(state(), left);
    }
    fs::remove_file(fleet.project.path("../plan.approvals")).unwrap();
    run("rollout --undo").success();
    assert_eq!(state(), "oneonexxxxxx");
}
