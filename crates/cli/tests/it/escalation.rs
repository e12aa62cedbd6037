//! `become` through the real sudo, su and doas.

use libtest_mimic::Trial;

use crate::support::{Fleet, Run, converse};

const FAILED: i32 = 2;
const AS_ROOT: &str = "{shell: test $(id -un) = root, become: true}";
const AS_NOBODY: &str = "{shell: test $(id -un) = nobody, become: true, become_user: nobody}";
const AS_LOGIN_USER: &str = "shell: test $(id -u) -ge 1000 -a $(id -un) != nobody";

pub fn tests() -> Vec<Trial> {
    host_tests![
        sudo_works_however_it_is_configured,
        one_sudo_serves_a_run_and_none_is_needed_to_stay_oneself,
        a_bad_password_fails_each_task_and_is_tried_once,
        su_and_doas_work,
        content_reaches_an_unprivileged_user,
        root_never_runs_what_the_login_user_can_write,
        a_user_can_be_made_changed_and_removed_in_one_run,
        a_local_run_uses_the_password_that_sudo_remembers,
    ]
}

fn apply_as(fleet: &Fleet, user: &str, variables: &str, tasks: &[&str]) -> Run {
    fleet.project.write("group_vars/all.yml", format!("{{ansible_user: {user}, {variables}}}"));
    fleet.apply(tasks, &[])
}

fn sudo_works_however_it_is_configured() {
    let fleet = Fleet::up(1, &[]);
    let hidden =
        "{shell: '! grep -s -e -secre[t] /proc/[0-9]*/cmdline /proc/[0-9]*/environ | grep .', become: true}";
    let tasks = [AS_ROOT, AS_LOGIN_USER, AS_NOBODY, hidden];
    for defaults in [
        "use_pty",
        "!use_pty",
        "requiretty",
        "requiretty, !use_pty",
        "log_input, log_output",
        "lecture=always, pwfeedback",
    ] {
        fleet.on("h1", &format!("echo 'Defaults {defaults}' >/etc/sudoers.d/zz"));
        apply_as(&fleet, "admin", "", &tasks).success();
        apply_as(&fleet, "guarded", "ansible_become_password: guarded-secret", &tasks).success();
    }
    // A password that sudo does not ask for must not reach the shell behind it.
    apply_as(&fleet, "admin", "ansible_become_password: touch /leaked", &tasks).success();
    fleet.on("h1", "test ! -e /leaked");
    let at_home = "{shell: test $PWD = /home/plain, become: true, become_user: plain, become_flags: -i}";
    apply_as(&fleet, "guarded", "ansible_become_password: guarded-secret", &[at_home]).success();
    fleet.on(
        "h1",
        r"printf '#!/bin/sh\necho guarded-secret' >/srv/ask; chmod 755 /srv/ask
          echo 'Path askpass /srv/ask' >>/etc/sudo.conf",
    );
    apply_as(&fleet, "guarded", "ansible_become_flags: -H -A", &[AS_ROOT]).success();
}

fn one_sudo_serves_a_run_and_none_is_needed_to_stay_oneself() {
    let fleet = Fleet::up(1, &[]);
    apply_as(&fleet, "root", "", &[AS_ROOT]).success();
    apply_as(&fleet, "plain", "", &["{ping: , become: true, become_user: plain}"]).success();
    assert_eq!(fleet.logged("h1", "sudo", "COMMAND="), "0");
    apply_as(&fleet, "admin", "", &[AS_ROOT, AS_LOGIN_USER, AS_ROOT, AS_ROOT]).success();
    assert_eq!(fleet.logged("h1", "sudo", "COMMAND="), "1");
}

fn a_bad_password_fails_each_task_and_is_tried_once() {
    let fleet = Fleet::up(1, &[]);
    let fails_with = |message| {
        format!(
            "{{command: 'true', become: true, register: result, failed_when: \"'{message}' not in result.msg\"}}"
        )
    };
    let cases =
        [("", "Missing sudo password"), ("ansible_become_password: wrong", "Incorrect sudo password")];
    for (variables, message) in cases {
        let task = fails_with(message);
        apply_as(&fleet, "guarded", variables, &[&task, &task, &task]).success();
    }
    assert_eq!(fleet.logged("h1", "sudo", "authentication failure"), "1");
    apply_as(&fleet, "admin", "ansible_become_user: stranger", &[AS_ROOT])
        .ends_with(FAILED)
        .says("unknown user stranger");
    let run = apply_as(&fleet, "admin", "ansible_become_method: pbrun", &[AS_ROOT]);
    assert_ne!(run.says("pbrun").code, 0);
}

fn su_and_doas_work() {
    let fleet = Fleet::up(1, &[]);
    fleet.on(
        "h1",
        r"apt-get install -qy doas; printf 'permit guarded\npermit nopass admin\n' >/etc/doas.conf
          echo root:root-secret | chpasswd",
    );
    let cases = [
        ("plain", "su", "root-secret", None),
        ("plain", "su", "wrong", Some("Incorrect su password")),
        ("plain", "su", "~", Some("Missing su password")),
        ("admin", "doas", "~", None),
        ("guarded", "doas", "guarded-secret", None),
        ("guarded", "doas", "wrong", Some("Incorrect doas password")),
        ("guarded", "doas", "~", Some("Missing doas password")),
    ];
    for (user, method, password, failure) in cases {
        let variables = format!("ansible_become_method: {method}, ansible_become_password: {password}");
        let run = apply_as(&fleet, user, &variables, &[AS_ROOT]);
        match failure {
            Some(message) => run.ends_with(FAILED).says(message),
            None => run.success(),
        };
    }
    apply_as(
        &fleet,
        "root",
        "ansible_become_method: su, ansible_become_flags: --pty -s /bin/sh",
        &[AS_NOBODY],
    )
    .success();
    // su keeps the login user's PATH, which lacks programs that dpkg insists on.
    let install = "{apt: {deb: /srv/debs/demo-versioned_1.0_all.deb}, become: true}";
    apply_as(&fleet, "plain", "ansible_become_method: su, ansible_become_password: root-secret", &[install])
        .success();
    apply_as(&fleet, "admin", "ansible_become_method: su, ansible_become_exe: sudo su -", &[AS_ROOT])
        .success();
}

fn content_reaches_an_unprivileged_user() {
    let fleet = Fleet::up(1, &[]);
    fleet.on("h1", "chmod 700 /home/admin");
    let large: Vec<u8> = (0..1_500_000_u32).flat_map(u32::to_le_bytes).collect();
    fleet.project.write("tree/large", &large);
    (0..300).for_each(|n| fleet.project.write(&format!("tree/small/{n}"), n.to_string()));
    let tasks = [
        "copy: {src: tree, dest: /tmp}",
        "shell: test $(cat /tmp/tree/small/299) = 299 -a $(find /tmp/tree -type f -user nobody | wc -l) = 301",
        "fetch: {src: /tmp/tree/large, dest: back, flat: true}",
    ];
    apply_as(&fleet, "admin", "ansible_become: true, ansible_become_user: nobody", &tasks).success();
    assert!(std::fs::read(fleet.project.path("back")).unwrap() == large);
}

fn root_never_runs_what_the_login_user_can_write() {
    let fleet = Fleet::up(1, &[]);
    fleet.on("h1", "echo 'Defaults env_keep += HOME' >/etc/sudoers.d/zz");
    let runs_from =
        |folder| format!("{{shell: 'test $(dirname $(readlink /proc/$PPID/exe)) = {folder}', become: true}}");
    apply_as(&fleet, "admin", "", &[&runs_from("/root/.cache/aplomb")]).success();
    // Without -H, root has the login user's home, where that user's worker is.
    apply_as(&fleet, "admin", "ansible_become_flags: -n", &[&runs_from("/var/tmp/aplomb-0")]).success();
    fleet.on("h1", "chown admin /var/tmp/aplomb-0");
    apply_as(&fleet, "admin", "ansible_become_flags: -n", &[&runs_from("/tmp/aplomb-0")]).success();
    fleet.on("h1", "test -z \"$(find /home/admin -user root)\"");
}

fn a_user_can_be_made_changed_and_removed_in_one_run() {
    let fleet = Fleet::up(1, &[]);
    let tasks = [
        "user: {name: app}",
        "{shell: test \"$(id -Gn)\" = app, become_user: app}",
        "user: {name: app, groups: adm}",
        "{shell: test \"$(id -Gn)\" = 'app adm', become_user: app}",
        "user: {name: app, state: absent}",
    ];
    apply_as(&fleet, "admin", "ansible_become: true", &tasks).success();
}

fn a_local_run_uses_the_password_that_sudo_remembers() {
    let fleet = Fleet::up(1, &[]);
    fleet.write_play(&[AS_ROOT, AS_LOGIN_USER]);
    let files = [env!("CARGO_BIN_EXE_aplomb"), "play.yml"];
    Run::of(fleet.project.command("scp").args(files).arg("guarded@h1:")).success();
    let line = "sudo -p Password: -v && printf '[fleet]\\nlocalhost' >hosts && ./aplomb apply -i hosts -c local play.yml";
    converse(
        fleet.project.command("ssh").args(["-qtt", "guarded@h1", line]),
        &[("Password:", "guarded-secret")],
    )
    .success();
}
