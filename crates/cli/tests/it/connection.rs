//! Reaching hosts through the real ssh and sshd, and delivering the worker.

use std::fs;
use std::time::Duration;

use libtest_mimic::Trial;

use crate::support::{Fleet, Run, converse, converse_slowly};

const UNREACHABLE: i32 = 4;
const PING: &[&str] = &["ping:"];
const BY_PASSWORD: &str = "--ssh-extra-args=-oPubkeyAuthentication=no";

pub fn tests() -> Vec<Trial> {
    host_tests![
        host_keys_are_checked,
        a_password_logs_in_and_a_wrong_one_is_tried_once,
        questions_are_asked_on_the_terminal,
        time_at_a_prompt_does_not_count,
        the_users_configuration_applies,
        a_crowded_jump_host_loses_nobody,
        any_login_shell_and_banner_will_do_without_python,
        the_cache_is_a_private_folder_that_can_run_programs,
        a_cut_upload_is_never_run,
        a_frozen_host_is_given_up_while_the_others_go_on,
        a_timeout_ends_the_whole_process_group,
        a_connection_that_was_lost_while_idle_is_made_again,
    ]
}

/// Leaves known_hosts empty, and ssh with its default of asking.
fn forget_host_keys(fleet: &Fleet) {
    fs::write(fleet.controller_file("known_hosts"), "").unwrap();
    let path = fleet.controller_file("ssh_config");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("StrictHostKeyChecking yes", "")).unwrap();
}

fn configure_ssh(fleet: &Fleet, lines: &str) {
    let path = fleet.controller_file("ssh_config");
    fs::write(&path, fs::read_to_string(&path).unwrap() + lines).unwrap();
}

fn host_keys_are_checked() {
    let fleet = Fleet::up(1, &[]);
    forget_host_keys(&fleet);
    fleet.apply(PING, &[]).ends_with(UNREACHABLE).says("Host key verification failed").says("known_hosts");
    Run::of(fleet.apply_command(PING, &[]).env("ANSIBLE_HOST_KEY_CHECKING", "false")).success();
    fleet.apply(PING, &[]).success();

    fleet.on("h1", "rm /etc/ssh/ssh_host_*; ssh-keygen -A");
    let run = fleet.apply(&["command: touch /reached"], &[]);
    run.ends_with(UNREACHABLE).says("Host key for h1 has changed").says("ssh-keygen -R");
    fleet.on("h1", "test ! -e /reached");
}

fn a_password_logs_in_and_a_wrong_one_is_tried_once() {
    let fleet = Fleet::up(1, &[]);
    let as_guarded = |tasks, password: &str| {
        fleet.project.write(
            "group_vars/all.yml",
            format!("{{ansible_user: guarded, ansible_ssh_retries: 2{password}}}"),
        );
        fleet.apply(tasks, &[BY_PASSWORD])
    };
    let nowhere_to_be_seen = [
        "ping:",
        "{shell: 'pid=$(pgrep --ns $$ --nslist net -x ssh) && ! grep -e -secre[t] /proc/$pid/cmdline /proc/$pid/environ', \
         delegate_to: localhost}",
    ];
    as_guarded(&nowhere_to_be_seen, ", ansible_password: guarded-secret").success();
    as_guarded(PING, "").ends_with(UNREACHABLE).says("Permission denied");
    as_guarded(PING, ", ansible_password: wrong").ends_with(UNREACHABLE).says("Permission denied");
    assert_eq!(fleet.logged("h1", "sshd", "Failed password"), "1");
}

fn questions_are_asked_on_the_terminal() {
    let fleet = Fleet::up(2, &[]);
    fleet.write_play(PING);
    forget_host_keys(&fleet);
    let trust = "(yes/no/[fingerprint])? ";
    converse(&mut fleet.apply_on_terminal("-l h1"), &[(trust, "no")]).ends_with(UNREACHABLE);
    let login = [(trust, "yes"), ("guarded@h1's password: ", "guarded-secret")];
    let run =
        converse(&mut fleet.apply_on_terminal(&format!("-l h1 -u guarded {BY_PASSWORD}")), &login).success();
    assert!(!run.stdout.contains("guarded-secret"), "{run}");

    // One passphrase serves both hosts.
    let lock_key = ["-q", "-p", "-P", "", "-N", "open sesame", "-f"];
    Run::of(fleet.project.command("ssh-keygen").args(lock_key).arg(fleet.controller_file("key"))).success();
    let mut unchecked = fleet.apply_on_terminal("");
    converse(unchecked.env("ANSIBLE_HOST_KEY_CHECKING", "false"), &[("/key': ", "open sesame")]).success();
}

fn time_at_a_prompt_does_not_count() {
    let fleet = Fleet::up(2, &[]);
    fleet.write_play(PING);
    forget_host_keys(&fleet);
    // While the jump host's ssh asks, the host's own is already waiting for a greeting.
    let mut command = fleet.apply_on_terminal("-l h2 --timeout 3 --ssh-extra-args='-J h1'");
    let dialogue = [("(yes/no/[fingerprint])? ", "yes"); 2];
    converse_slowly(command.env("APLOMB_SILENCE_LIMIT", "5"), &dialogue, Duration::from_secs(6)).success();
}

fn the_users_configuration_applies() {
    let fleet = Fleet::up(2, &[]);
    let control = fleet.project.scratch().join("control");
    let hop = "Host h2\nProxyJump h1\nRequestTTY force\nRemoteCommand false\n\
               SessionType none\nStdinNull yes\nForkAfterAuthentication yes\nLogLevel QUIET\n";
    configure_ssh(
        &fleet,
        &format!("{hop}ControlMaster auto\nControlPersist 60\nControlPath {}\n", control.display()),
    );
    let through_h1 = "shell: test ${SSH_CLIENT%% *} = 10.77.1.1";
    fleet.apply(&[through_h1], &["-l", "h2"]).success();
    fleet.apply(&[through_h1], &["-l", "h2"]).success();
    assert_eq!(fleet.logged("h2", "sshd", "Accepted"), "1");
    fleet.apply(&["ping:", "meta: reset_connection", "ping:"], &["-l", "h2"]).success();
    assert_eq!(fleet.logged("h2", "sshd", "Accepted"), "2");

    // The host's password is not for the jump host.
    let by_password =
        ["-l", "h2", "-e", "ansible_password=guarded-secret", "--ssh-extra-args=-S none -J nobody@h1"];
    fleet.apply(PING, &by_password).ends_with(UNREACHABLE).says("nobody@h1's password");
    assert_eq!(fleet.logged("h1", "sshd", "Failed password"), "0");
}

fn a_crowded_jump_host_loses_nobody() {
    let fleet = Fleet::up(1, &[]);
    fleet.on("h1", "echo 'MaxStartups 3' >>/etc/ssh/sshd_config; systemctl restart ssh");
    configure_ssh(&fleet, "Host node*\nHostName 10.77.1.1\nProxyJump h1\n");
    fleet.project.write("nodes", "[fleet]\nnode[1:8]\n");
    assert_eq!(fleet.apply(PING, &["-i", "nodes"]).success().recap().len(), 8);
    assert_ne!(fleet.logged("h1", "sshd", "MaxStartups"), "0");
}

fn any_login_shell_and_banner_will_do_without_python() {
    let fleet = Fleet::up(1, &["--no-python"]);
    fleet.on(
        "h1",
        "apt-get install -qy busybox tcsh; dpkg -x /srv/debs/fish_*.deb /; dpkg -x /srv/debs/fish-common_*.deb /
         dpkg -x /srv/debs/libpcre2-32*.deb /
         echo 'Banner /etc/os-release' >>/etc/ssh/sshd_config; systemctl restart ssh
         mkdir /busybox; busybox --install -s /busybox; test ! -e /usr/bin/python3
         sed -i '1i printf \"Welcome, with no newline\"; umask 027' /home/plain/.bashrc
         cd /home/plain; mkdir -p .config/fish
         echo 'echo Welcome; /bin/echo -n with no newline' | tee .cshrc .zshenv .config/fish/config.fish",
    );
    // The image has neither.
    for shell in ["usr/bin/zsh", "usr/bin/bsd-csh"] {
        fs::copy(format!("/{shell}"), fleet.bed().root("h1").join(shell)).unwrap();
    }
    let tasks =
        ["copy: {content: text, dest: ~/copied}", "shell: test $(cat ~/copied) = text && rm ~/copied"];
    // Each shell both receives the worker and finds it.
    let log_in_with = |shell: &str| {
        fleet.on("h1", &format!("usermod -s {shell} plain; rm -rf /home/plain/.cache"));
        (0..2).for_each(|_| drop(fleet.apply(&tasks, &["-u", "plain"]).success()));
        fleet.on("h1", "test -x /home/plain/.cache/aplomb/worker-*");
    };
    log_in_with("/bin/bash");
    fleet.apply(&["shell: test $(umask) = 0027"], &["-u", "plain"]).success();
    ["/bin/dash", "/usr/bin/fish", "/usr/bin/tcsh", "/usr/bin/bsd-csh", "/usr/bin/zsh"]
        .into_iter()
        .for_each(log_in_with);
    for sh in ["/bin/bash", "/busybox/sh"] {
        fleet.on("h1", &format!("ln -sf {sh} /bin/sh; echo PATH=/busybox >/etc/environment"));
        log_in_with("/bin/sh");
    }
}

fn the_cache_is_a_private_folder_that_can_run_programs() {
    let fleet = Fleet::up(1, &[]);
    let remount =
        |options, folder| format!("mount --bind {folder} {folder}; mount -o remount,bind,{options} {folder}");
    let steps = [
        ("true".to_owned(), "/home/plain/.cache/aplomb"),
        ("chmod 777 /home/plain/.cache/aplomb".to_owned(), "/var/tmp/aplomb-1002"),
        (
            format!("rm -r /home/plain/.cache /home/plain/.local; {}", remount("ro", "/home")),
            "/var/tmp/aplomb-1002",
        ),
        (
            "chown -R admin /var/tmp/aplomb-1002; chmod -R a+rwx /var/tmp/aplomb-1002".to_owned(),
            "/tmp/aplomb-1002",
        ),
        ("rm -r /var/tmp/aplomb-1002; ln -s /tmp/aplomb-1002 /var/tmp".to_owned(), "/tmp/aplomb-1002"),
        (remount("noexec", "/tmp"), "/dev/shm/aplomb-1002"),
    ];
    for (change, folder) in steps {
        fleet.on("h1", &change);
        let runs_from = format!("shell: test $(dirname $(readlink /proc/$PPID/exe)) = {folder}");
        fleet.apply(&[&runs_from], &["-u", "plain"]).success();
    }
    assert_eq!(fleet.on("h1", "stat -c '%U %a' /var/tmp/aplomb-state-1002").trim(), "plain 700");
    fleet.on("h1", &remount("noexec", "/dev/shm"));
    fleet
        .apply(PING, &["-u", "plain"])
        .ends_with(UNREACHABLE)
        .says("no private folder can hold and run a program");
}

fn a_cut_upload_is_never_run() {
    let fleet = Fleet::up(1, &[]);
    let cut =
        "--ssh-extra-args=-o 'ProxyCommand=sh -c \"dd bs=1 count=200000 status=none | ssh -W h1:22 h1\"'";
    fleet.apply(PING, &[cut]).ends_with(UNREACHABLE);
    fleet.on("h1", "while pgrep -x 'head|sh' -P $(pgrep -d, sshd); do sleep 0.1; done; ! ls /root/.cache/aplomb/worker-*");
    fleet.apply(PING, &[]).success();

    let size = "stat -c %s /root/.cache/aplomb/worker-*";
    let whole = fleet.on("h1", size);
    fleet.on("h1", "until truncate -s 100000 /root/.cache/aplomb/worker-*; do sleep 0.1; done");
    fleet.apply(PING, &[]).success();
    assert_eq!(fleet.on("h1", size), whole);
}

fn a_frozen_host_is_given_up_while_the_others_go_on() {
    let fleet = Fleet::up(3, &[]);
    fleet.on("h3", "systemctl kill --signal STOP ssh");
    let tasks = ["shell: test {{ inventory_hostname }} = h1 || kill -STOP $PPID", "command: touch /went-on"];
    let run = Run::of(fleet.apply_command(&tasks, &[]).env("APLOMB_SILENCE_LIMIT", "8"));
    let run =
        run.ends_with(UNREACHABLE).says("sent nothing for 8 s").says("timed out during banner exchange");
    let counts = ["h1", "h2", "h3"].map(|host| ["ok", "unreachable"].map(|name| run.recap()[host][name]));
    assert_eq!(counts, [[2, 0], [0, 1], [0, 1]]);
    fleet.on("h1", "test -e /went-on");
    let still_there =
        "for _ in $(seq 100); do pgrep --ns $$ --nslist net -x ssh || exit 0; sleep 0.1; done; exit 1";
    Run::of(fleet.project.command("sh").args(["-c", still_there])).success();
}

fn a_timeout_ends_the_whole_process_group() {
    let fleet = Fleet::up(1, &[]);
    let stubborn = "{shell: \"(trap '' TERM; sleep 901) & sleep 902\", timeout: 1}";
    for flags in [&[][..], &["-u", "admin", "--become"]] {
        fleet.apply(&[stubborn], flags).ends_with(2).says("Timed out after 1 second");
        fleet.on("h1", "! pgrep -f 'sleep 90[12]'");
    }
}

fn a_connection_that_was_lost_while_idle_is_made_again() {
    let fleet = Fleet::up(1, &[]);
    let freeze_sshd = "shell: (sleep 2; kill -STOP $(ps -o ppid= $PPID)) >/dev/null 2>&1 &";
    fleet.apply(&[freeze_sshd, "pause: {seconds: 6}", "command: touch /again"], &[]).success();
    assert_eq!(fleet.logged("h1", "sshd", "Accepted"), "2");
}
