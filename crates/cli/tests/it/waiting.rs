//! Waits, jobs and reboots on real hosts: what the recorded cases cannot show.

use crate::support::{Fleet, Run};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![drift_neither_waits_nor_reboots, a_job_outlives_its_connection]
}

const TASKS: [&str; 9] = [
    "wait_for_connection: {delay: '{{ long | default(0) }}'}",
    "wait_for: {timeout: '{{ long | default(0) }}'}",
    "{file: {path: /srv/ready, state: directory}, async: 60, poll: 0, register: job}",
    "{async_status: {jid: '{{ job.ansible_job_id }}'}, register: status, until: status.finished, delay: 1, retries: 60}",
    "wait_for: {path: /srv/ready}",
    "reboot:",
    "debconf: {name: demo, question: demo/word, vtype: password, value: hush-hush}",
    "dpkg_selections: {name: cron, selection: hold}",
    "wait_for: {path: /etc/hostname, search_regex: ^h1$}",
];

fn drift(fleet: &Fleet) -> Run {
    fleet.project.aplomb(&["drift", "play.yml", "-e", "long=9999"])
}

fn drift_neither_waits_nor_reboots() {
    let fleet = Fleet::up(1, &[]);
    fleet.apply(&TASKS, &[]).success();
    let marks = || fleet.on("h1", "cat /proc/sys/kernel/random/boot_id; ls ~/.ansible_async");
    let before = marks();
    drift(&fleet).success();

    fleet.on("h1", "echo other >/etc/hostname");
    drift(&fleet).ends_with(3).says("would wait for");

    fleet.on(
        "h1",
        "echo demo demo/word password other | debconf-set-selections; apt-mark unhold cron; rmdir /srv/ready",
    );
    let edited =
        drift(&fleet).ends_with(2).says("debconf/demo/word").says("selection/cron").says("/srv/ready");
    assert!(!edited.stdout.contains("hush-hush"), "{edited}");
    assert_eq!(marks(), before);
}

fn a_job_outlives_its_connection() {
    let fleet = Fleet::up(1, &[]);
    let cut = "sleep 1; systemctl stop ssh; ss -Htnp sport = :22 | grep -oP '(?<=pid=)\\d+' | xargs kill";
    fleet.project.write("cut.yml", format!("cut: {cut}; sleep 2; systemctl start ssh; echo back\n"));
    let tasks = [
        "{shell: '{{ cut }}', async: 120, poll: 1, register: job}",
        "copy: {content: '{{ job.stdout }}', dest: /srv/said}",
        "{command: sleep 4321, async: 1, poll: 1, ignore_errors: true}",
        "{command: 'true', async: 60, poll: 0}",
    ];
    fleet.apply(&tasks, &["-e", "@cut.yml"]).success().says("did not complete");
    assert_eq!(fleet.on("h1", "cat /srv/said"), "back");
    assert_eq!(fleet.on("h1", "stat -c %a ~/.ansible_async ~/.ansible_async/j* | sort -u"), "600\n700");
    fleet.on("h1", "timeout 60 sh -c 'while pgrep -x sleep; do sleep 0.1; done'");
}
