//! Straight after an `apply`, the verdict is `agrees`.

use libtest_mimic::Trial;

use super::lab;
use crate::support::Fleet;
use crate::workload::workload;

pub fn tests() -> Vec<Trial> {
    host_tests![the_workload_agrees, restless_tasks_agree_as_root, restless_tasks_agree_through_sudo]
}

const SUDO: &str = "--user admin --become";

fn the_workload_agrees() {
    let lab = Fleet { project: workload(2, &[]) };
    lab.ok(&format!("aplomb apply -l h1; aplomb apply -l h2 {SUDO}"));
    lab.project.write("aplomb.yml", "drift: {watch: [/usr/local/bin, /etc/apps]}");
    lab.agrees();
    lab.ok(&format!("aplomb drift {SUDO}"))
        .says("agrees: nothing differs\nCompared 276 operations on 2 hosts.");
    lab.ok("aplomb apply --check").says("Check: agrees: ");
}

fn restless_tasks_agree_as_root() {
    restless_tasks_agree("");
}

fn restless_tasks_agree_through_sudo() {
    restless_tasks_agree(SUDO);
}

fn restless_tasks_agree(flags: &str) {
    let lab = lab(1, &[]);
    lab.project.write("play.yml", include_str!("restless.yml"));
    lab.project.write("app.j2", "host = {{ inventory_hostname }}\nport = 1\n");
    lab.project.write("stamp.j2", "made {{ now() }}\n");
    lab.rules("probes: [Read the status], accept: [{task: Rewrite, reason: It has no state}]");
    let mut listed = vec![
        "accepted h1 Rewrite",
        "action h1 Refresh",
        "action h1 Restart",
        "action h1 Reload",
        "action h1 Reread",
        "action h1 file",
    ];
    for _ in 0..2 {
        lab.ok(&format!("aplomb apply {flags}"));
        lab.finds_with(flags, &listed);
    }

    lab.on("h1", "apt-get install -y --allow-downgrades demo-versioned=1.0; touch /srv/touched");
    listed.push("update-available h1 package:demo-versioned");
    lab.finds_with(flags, &listed);

    // None of that hides a real difference.
    lab.on(
        "h1",
        "cd /srv; for file in app.conf rewritten salted; do echo hotfix >>$file; done; chmod 666 touched",
    );
    lab.project.write("stamp.j2", "built {{ now() }}\n");
    listed.extend([
        "edited h1 file:/srv/app.conf",
        "edited h1 file:/srv/rewritten",
        "edited h1 file:/srv/salted",
    ]);
    listed.extend(["edited h1 file:/srv/touched", "pending h1 file:/srv/stamp"]);
    lab.finds_with(flags, &listed);
}
