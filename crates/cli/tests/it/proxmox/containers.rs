use libtest_mimic::Trial;

use crate::support::{Fleet, in_repository, wait_until};

pub fn tests() -> Vec<Trial> {
    host_tests![containers_are_reached_through_their_node]
}

const INVENTORY: &str = "
all:
  vars: {ansible_host: h1, ansible_connection: community.proxmox.proxmox_pct_remote}
  hosts:
    node: {ansible_connection: ssh}
    ct101: {proxmox_vmid: 101}
    ct102: {proxmox_vmid: '102', ansible_connection: pct, ansible_user: admin, ansible_paramiko_user: plain}
    stopped: {proxmox_vmid: 103}
    no-id: {proxmox_vmid: '101; id'}
    no-sudo: {proxmox_vmid: 101, ansible_user: guarded}
    odd-method: {proxmox_vmid: 101, proxmox_become_method: 'sudo; id'}
";

const PLAY: &str = "
- hosts: node:ct*
  gather_facts: false
  tasks:
    - copy: {content: '{{ inventory_hostname }}', dest: /srv/name}
    - {copy: {content: x, dest: /tmp/unprivileged}, become: true, become_user: plain}
";

fn containers_are_reached_through_their_node() {
    let fleet = Fleet::up(1, &[]);
    std::fs::copy(in_repository("tests/proxmox/pct"), fleet.bed().root("h1").join("usr/sbin/pct")).unwrap();
    fleet.on(
        "h1",
        "echo 'plain ALL = (root) NOPASSWD: /usr/sbin/pct' >/etc/sudoers.d/pct; pct start 101; pct start 102",
    );
    wait_until("the containers start", || {
        fleet.bed().shell("h1", "pct exec 101 -- true && pct exec 102 -- true").code == 0
    });
    fleet.project.write("hosts.yml", INVENTORY);
    fleet.project.write("play.yml", PLAY);
    let aplomb = |args: &[&str]| fleet.project.aplomb(&[args, &["-i", "hosts.yml"][..]].concat());

    aplomb(&["apply", "play.yml"]).success();
    let look = "sh -c 'cat /srv/name; stat -c \" %U\" /srv/name /tmp/unprivileged'";
    let seen = fleet.on("h1", &format!("{look}; pct exec 101 -- {look}; pct exec 102 -- {look}"));
    assert_eq!(seen, "node root\n plain\nct101 root\n plain\nct102 root\n plain");
    aplomb(&["drift", "play.yml"]).success();

    // Only a ledger of its own can tell that this is a hand edit, and in which container.
    fleet.on("h1", "pct exec 102 -- sh -c 'echo edited >/srv/name'");
    let report = aplomb(&["drift", "play.yml", "--format", "json"]).ends_with(2);
    let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
    let findings =
        report["findings"].as_array().unwrap().iter().map(|it| format!("{} {}", it["kind"], it["host"]));
    assert_eq!(findings.collect::<Vec<_>>(), [r#""edited" "ct102""#]);

    for (host, cause) in [
        ("stopped", "container '103' not running!"),
        ("no-id", "needs a number in `proxmox_vmid`"),
        ("no-sudo", "password is required"),
        ("odd-method", "proxmox_become_method takes plain words"),
    ] {
        assert_ne!(aplomb(&["run", host, "-m", "ping"]).says(cause).code, 0);
    }
}
