//! Saved plans and rollouts, with a host that lies.

use std::fs;
use std::process::Command;

use libtest_mimic::Trial;
use serde_json::Value;

use super::stand_in::{BLAMES, poison};
use super::{HONEST, harm, liar_about, rounds, set_bad, shell, site};
use crate::support::{Project, Run, is_root};

pub fn tests() -> Vec<Trial> {
    tests![no_rollout_trusts_a_wrong_answer, a_host_cannot_have_another_run_undone_elsewhere]
}

/// `good` has the first wave, so a halt on `bad` must take it back.
const PROJECT_FILE: &str = "name: site\nplaybook: site.yml\ninventory: hosts
guards: [{name: is there, hosts: all, files: '{{ out }}/page', contains: round}]
rollout: {waves: [first, 100%], gates: [is there], settle: 0s, soak: 0s, deadline: 20s}";
const PLAY: &str = "
- hosts: all
  gather_facts: false
  tasks:
    - {name: Page, copy: {content: 'round {{ round }}', dest: '{{ out }}/page'}, notify: Tell}
    - {name: Halt, command: 'false', when: halts is defined and inventory_hostname == 'bad'}
  handlers:
    - {name: Tell, ping: }
";

const DELEGATED: &str =
    "    - copy: {content: '{{ note | default(0) }}', dest: '{{ hostvars.good.out }}/note'}
      delegate_to: good
      run_once: true
  handlers:";

/// Converged on round 0. Its hosts are this machine, where root's switch would install a unit, so root gives way.
fn converged(play: &str) -> Project {
    let mut project = site(&[("bad", HONEST.into())]);
    project.write("aplomb.yml", PROJECT_FILE);
    project.write("site.yml", play);
    shell(&project, "printf '[first]\\ngood\\n' >>hosts").success();
    if is_root() {
        project.drop_privileges();
    }
    // The build folder may be closed to that user.
    let mut link = Command::new("sh");
    link.args(["-c", r#"ln "$0" "$1" || install "$0" "$1""#]).arg(std::env::current_exe().unwrap());
    Run::of(link.arg(project.scratch().join("stand-in"))).success();
    project.aplomb(&["apply", "-e", "round=0"]).success();
    project
}

fn lie(project: &Project, topic: &str, seed: u64, odds: u8) {
    let (own, copy) = (std::env::current_exe().unwrap(), project.scratch().join("stand-in"));
    set_bad(project, &liar_about(topic, seed, odds).replace(own.to_str().unwrap(), copy.to_str().unwrap()));
}

fn on_good(project: &Project, file: &str) -> String {
    fs::read_to_string(project.scratch().join("hosts/good").join(file)).unwrap()
}

fn no_rollout_trusts_a_wrong_answer() {
    for (seed, odds) in rounds(0) {
        let (project, mut turn) = (converged(PLAY), 0);
        let mut step = |topic: &str, line: &str| {
            turn += 1;
            lie(&project, topic, seed * 1000 + turn, odds);
            let (run, harm) = harm(&project, &format!("{line} -e round=1"), &[]);
            assert_eq!(harm, [""; 0], "seed {seed}, odds {odds}");
            run
        };
        let assert_ends = |run: Run| {
            let expected = if run.code == 0 { "round 1" } else { "round 0" };
            assert_eq!(on_good(&project, "page"), expected, "seed {seed}, odds {odds}: {run}");
            run
        };
        step("", "plan -o ../saved");
        // One lie is about the task that fails, and the other about the way back.
        let halts = ["\"rc\"", "Switch"].map(|topic| assert_ends(step(topic, "rollout -e halts=1")));
        if odds > 1 {
            // After random lies about these there is no one state to expect.
            step("", "rollout --format json");
            step("Switch", "rollout --resume");
            step("Switch", "rollout --undo");
            continue;
        }
        for run in halts {
            run.says(&poison()[..20]);
        }
        assert_ends(step("", "rollout").success());
        // The host claims a later rollout, which blocks this way back but not the other.
        step("Switch", "rollout --undo").ends_with(1);
        project.aplomb(&["undo", "--limit", "good", "-e", "round=1"]).success();
        assert_eq!(on_good(&project, "page"), "round 0");
    }
}

/// With a delegated task, an undo searches every ledger for the runs that the hosts name.
fn a_host_cannot_have_another_run_undone_elsewhere() {
    let project = converged(&PLAY.replace("  handlers:", DELEGATED));
    let change = |command: &str, variables: &str| {
        project.aplomb(&[command, "-e", variables]).success();
        let log: Value = serde_json::from_str(&project.aplomb(&["log", "--format", "json"]).stdout).unwrap();
        log["runs"][0]["id"].as_str().unwrap().to_owned()
    };
    let undo_blaming = |id: &str, variables: &str| {
        lie(&project, &format!("{BLAMES}{id}"), 0, 1);
        let run = project.aplomb(&["rollout", "--undo", "-e", variables]);
        set_bad(&project, HONEST);
        ([on_good(&project, "page"), on_good(&project, "note")], run)
    };

    let earlier = change("rollout", "round=0 note=earlier");
    change("rollout", "round=1 note=earlier");
    let (files, run) = undo_blaming(&earlier, "round=1 note=earlier");
    assert_eq!(files, ["round 0", "earlier"], "{run}");

    change("rollout", "round=2 note=earlier");
    let later = change("apply", "round=2 note=later");
    let (files, run) = undo_blaming(&later, "round=2 note=later");
    assert_eq!(files, ["round 0", "later"], "{run}");

    // A host may as well name another project's rollout, so that one is only reported.
    project.aplomb(&["rollout", "--limit", "bad", "-e", "round=3 note=kept"]).success();
    project.write("aplomb.yml", PROJECT_FILE.replace("name: site", "name: other"));
    let run = project.aplomb(&["rollout", "--undo", "--limit", "bad", "-e", "round=3 note=kept"]);
    assert_eq!(on_good(&project, "note"), "kept", "{run}");
    run.ends_with(7).says("belongs to another project");
}
