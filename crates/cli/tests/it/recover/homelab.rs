//! `examples/homelab`, as its README tells it.

use std::fs;

use libtest_mimic::Trial;

use super::shell;
use crate::support::{Bed, Fleet, Project, in_repository};

pub fn tests() -> Vec<Trial> {
    let mut all = tests![the_example_is_clean];
    all.extend(host_tests![the_example_runs_and_a_destroyed_host_is_rebuilt]);
    all
}

const WITHOUT_PROXMOX: &str = "resource \"terraform_data\" \"this\" { input = [var.name, var.id, var.node, var.address, var.memory] }\n";

fn the_example_is_clean() {
    let project = Project::new();
    project.copy_from(&in_repository("examples/homelab"));
    shell(&project, "git init -q && aplomb lint && tofu fmt -check -recursive containers").success();
}

/// The script in the README's block of commands under this heading.
fn commands(heading: &str) -> String {
    let readme = fs::read_to_string(in_repository("examples/homelab/README.md")).unwrap();
    readme.split_once(heading).unwrap().1.split("```").nth(1).unwrap().trim_start_matches("sh").to_owned()
}

/// The hosts' mirror has no restic, so this machine's stands in for the package.
fn install_restic(fleet: &Fleet) {
    fs::copy("/usr/bin/restic", fleet.bed().root("h1").join("usr/bin/restic")).unwrap();
    fleet.on(
        "h1",
        r"mkdir -p /tmp/restic/DEBIAN && cd /tmp
        printf 'Package: restic\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n' >restic/DEBIAN/control
        dpkg-deb --build restic && dpkg --install restic.deb",
    );
}

fn the_example_runs_and_a_destroyed_host_is_rebuilt() {
    let mut fleet = Fleet::up(5, &[]);
    let project = &fleet.project;
    project.copy_from(&in_repository("examples/homelab"));
    project.write("containers/lxc/main.tf", WITHOUT_PROXMOX);
    let adapt = r#"sed -i 's/192\.0\.2\./10.77.1./' inventory.ini
        sed -i "s|/mnt/backup/controller|$HOME/backup|g" aplomb.yml scripts/*
        sed -i '/^proxmox:/,$d' aplomb.yml
        git init -qb main && git init -q --bare ../remote && git remote add origin ../remote"#;
    shell(project, adapt).success();
    install_restic(&fleet);
    let run = |script: &str| shell(&fleet.project, &format!("unset ANSIBLE_INVENTORY\n{script}"));

    run(&commands("## Set it up")).success().says("Guards: 6 passed");
    run("git add . && git commit -qm one && git push -q origin main").success();
    run("echo cache-size=500 >>templates/lab.conf.j2 && git commit -qam two && git push -q origin main")
        .success();
    run(&commands("## Day to day")).success().says("0 lost, 0 unknown, 4 saved").says("0 fail, 0 unknown");
    assert_eq!(fleet.on("h5", "tail -n 1 /etc/dnsmasq.d/lab.conf"), "cache-size=500");
    assert_eq!(fleet.on("h1", "find /var/tmp -name 'aplomb-drill-*'"), "");

    let data = fleet.on("h1", "cat /var/lib/lab/uptime.log");
    fleet.on("h1", "echo true >/usr/local/bin/hotfix");
    run("aplomb recover report").ends_with(2).says("lost     /usr/local/bin/hotfix");

    let disk = |fleet: &Fleet| fleet.bed().root("h1").join("mnt/backup").display().to_string();
    let copy = |from: &str, to: &str| {
        crate::support::Run::of(std::process::Command::new("cp").args(["-aT", from, to])).success();
    };
    let unplugged = fleet.project.scratch().join("disk").display().to_string();
    copy(&disk(&fleet), &unplugged);
    fleet.project.replace_bed(Bed::up(1, &[]));
    install_restic(&fleet);
    copy(&unplugged, &disk(&fleet));
    let run = |script: &str| shell(&fleet.project, &format!("unset ANSIBLE_INVENTORY\n{script}"));
    run("aplomb drift --limit pi").ends_with(2).says("pending");
    run(&commands("## When `pi` dies")).success();
    assert_eq!(fleet.on("h1", "cat /var/lib/lab/uptime.log"), data);
}
