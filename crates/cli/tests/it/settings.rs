//! Drift, holds and undo for the modules that keep a host's configuration, and their refusals.

use std::collections::BTreeSet;

use libtest_mimic::Trial;

use crate::support::{Bed, Project, Run};

pub fn tests() -> Vec<Trial> {
    host_tests![
        drift_names_each_hand_edit,
        undo_brings_the_files_back,
        a_held_entry_keeps_its_live_side,
        a_users_links_lead_keys_nowhere_else,
        a_module_that_cannot_load_is_not_made_persistent,
    ]
}

const TASKS: &str = "
- cron: {name: backup, job: 'true', hour: 1}
- cron: {name: MAILTO, env: true, job: ops}
- {cron: {name: own, job: 'true'}, become: true, become_user: plain}
- cron: {name: sweep, job: 'true', cron_file: sweep, user: root}
- sysctl: {name: vm.swappiness, value: 1, reload: false}
- sysctl: {name: no.such, value: 1, ignoreerrors: true, sysctl_file: /etc/sysctl.d/unknown.conf}
- authorized_key: {user: daemon, key: ssh-ed25519 AAAA one, path: /srv/keys/daemon}
- known_hosts: {name: git, key: git ssh-ed25519 AAAA, path: /srv/known, hash_host: true}
- mount: {path: /srv/small, src: tmpfs, fstype: tmpfs, opts: size=1m, state: mounted}
- mount: {path: /srv/small, state: remounted}
- modprobe: {name: demo, state: absent, persistent: present, params: a=1}
- ini_file: {path: /srv/app.ini, section: main, option: port, value: 80}
- ini_file: {path: /srv/app.ini, section: main, option: name, value: web}
- hostname: {name: web}
- timezone: {name: Europe/Paris}
- alternatives: {name: demo, link: /usr/bin/demo, path: /bin/true}
";

fn project(tasks: &str) -> Project {
    let project = Project::on(Bed::up(1, &[]));
    play(&project, tasks);
    project
}

fn play(project: &Project, tasks: &str) {
    let tasks = tasks.replace('\n', "\n  ");
    project.write("site.yml", format!("- hosts: fleet\n  gather_facts: false\n  tasks:\n  {tasks}"));
}

fn shell(project: &Project, script: &str) -> String {
    project.bed().unwrap().shell("h1", script).success().stdout
}

fn apply(project: &Project) -> Run {
    project.aplomb(&["apply", "site.yml"])
}

/// The resources of the findings of this kind.
fn found(project: &Project, kind: &str) -> BTreeSet<String> {
    let drift = project.aplomb(&["drift", "site.yml", "--format", "json"]).ends_with(2);
    let report: serde_json::Value = serde_json::from_str(&drift.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == kind);
    findings.map(|finding| finding["resource"].as_str().unwrap().to_owned()).collect()
}

fn drift_names_each_hand_edit() {
    let project = project(&format!("{TASKS}- locale_gen: {{name: de_DE}}"));
    shell(&project, "DEBIAN_FRONTEND=noninteractive apt-get install -y locales tzdata");
    let pending = found(&project, "pending");
    assert!(
        pending.contains("setting:cron/plain/own") && pending.contains("setting:mount/srv/small"),
        "{pending:?}"
    );
    assert_eq!(shell(&project, "hostname; ls /srv /var/spool/cron/crontabs | grep -v :"), "h1\ndebs\n\n");
    apply(&project).success();
    project.aplomb(&["drift", "site.yml"]).success();

    let edits = [
        ("crontab -l | sed s/true/false/ | crontab -", "setting:cron/root/backup"),
        ("crontab -ru plain", "setting:cron/plain/own"),
        ("sed -i s/true/false/ /etc/cron.d/sweep", "line:/etc/cron.d/sweep#sweep"),
        ("echo vm.swappiness=2 >>/etc/sysctl.conf", "line:/etc/sysctl.conf#vm.swappiness"),
        ("sed -i 's/^/no-pty /' /srv/keys/daemon", "line:/srv/keys/daemon#ssh-ed25519 ..AAAA"),
        ("sed -i s/AAAA$/BBBB/ /srv/known", "line:/srv/known#git ssh-ed25519"),
        ("umount /srv/small", "setting:mount/srv/small"),
        ("sed -i s/1/2/ /etc/modprobe.d/demo.conf", "line:/etc/modprobe.d/demo.conf#demo"),
        ("sed -i s/80/81/ /srv/app.ini", "line:/srv/app.ini#[main]port"),
        ("hostname other", "setting:hostname"),
        ("ln -sf /usr/share/zoneinfo/UTC /etc/localtime", "file:/etc/localtime"),
        ("update-alternatives --remove demo /bin/true", "setting:alternative/demo"),
        ("rm /usr/lib/locale/locale-archive", "setting:locale/de_DE"),
    ];
    shell(&project, &edits.map(|(edit, _)| edit).join("\n"));
    assert_eq!(found(&project, "edited"), edits.map(|(_, resource)| resource.to_owned()).into());
    apply(&project).success();
    project.aplomb(&["drift", "site.yml"]).success();
}

fn undo_brings_the_files_back() {
    let project = project(TASKS);
    shell(
        &project,
        "DEBIAN_FRONTEND=noninteractive apt-get install -y tzdata; echo '@daily old' | crontab -",
    );
    let files = "crontab -l; cd /etc; cat fstab hostname sysctl.conf timezone; readlink localtime
                 find cron.d sysctl.d modules-load.d /srv -maxdepth 1 ! -name small";
    let before = shell(&project, files);
    apply(&project).success();
    assert_ne!(shell(&project, files), before);
    project.aplomb(&["undo"]).says("setting:mount/srv/small").says("setting:hostname");
    assert_eq!(shell(&project, files), before);
}

fn a_held_entry_keeps_its_live_side() {
    let tasks = "- mount: {path: /srv/small, src: tmpfs, fstype: tmpfs, opts: size=1m, state: mounted}
- cron: {name: backup, job: 'true'}";
    let project = project(tasks);
    apply(&project).success();
    shell(
        &project,
        "sed -i s/1m/9m/ /etc/fstab; mount -o remount /srv/small; crontab -l | sed s/true/false/ | crontab -",
    );
    for resource in ["line:/etc/fstab#/srv/small", "setting:cron/root/backup"] {
        project.aplomb(&["hold", "h1", resource, "--for", "1h", "--reason", "It was full"]).success();
    }
    apply(&project).success().says("changed=0");
    assert_eq!(
        shell(&project, "findmnt -rno SIZE /srv/small; crontab -l | tail -1"),
        "9M\n* * * * * false\n"
    );
}

fn a_users_links_lead_keys_nowhere_else() {
    let project = project("");
    shell(&project, "mkdir /srv/private; echo secret >/srv/private/authorized_keys");
    let private = "cd /srv/private; stat -c '%n %a %U' . *; cat *";
    let before = shell(&project, private);
    let prepare = |script: &str| {
        shell(&project, &format!("cd ~plain; rm -rf .ssh mine; runuser -u plain -- sh -ec '{script}'"));
    };
    let links = [
        "ln -s /srv/private .ssh",
        "ln -s /srv/private/new .ssh",
        "mkdir .ssh; ln -s /srv/private/authorized_keys .ssh",
        "mkdir .ssh; ln -s /srv/private/new .ssh/authorized_keys",
    ];
    for follow in [false, true] {
        play(&project, &format!("- authorized_key: {{user: plain, key: ssh-rsa AAAA, follow: {follow}}}"));
        for script in links {
            prepare(script);
            apply(&project).ends_with(2).says("which is not the link owner's");
        }
    }
    prepare("mkdir .ssh");
    shell(&project, "ln /srv/private/authorized_keys ~plain/.ssh");
    apply(&project).ends_with(2).says("hard link");
    assert_eq!(shell(&project, private), before);

    prepare("mkdir mine; ln -s mine .ssh");
    apply(&project).success();
    let made = shell(&project, "cd ~plain/mine; stat -c '%a %U' . *; cat *");
    assert_eq!(made, "700 plain\n600 plain\nssh-rsa AAAA \n");
}

fn a_module_that_cannot_load_is_not_made_persistent() {
    let project = project("- modprobe: {name: no-such, persistent: present}");
    shell(&project, "apt-get install -y kmod");
    project.aplomb(&["apply", "site.yml", "--check"]).ends_with(2).says("Module no-such not found");
    apply(&project).ends_with(2).says("Module no-such not found");
    assert_eq!(shell(&project, "ls /etc/modules-load.d"), "modules.conf\n");
}
