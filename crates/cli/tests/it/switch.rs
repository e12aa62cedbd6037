//! The dead-man switch: hosts that take a rollout's change back with nobody's help.

use std::process::{Command, Stdio};

use crate::support::{Fleet, Run, wait_until};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![
        a_firewall_rule_that_cuts_ssh_off_heals,
        a_broken_sshd_and_a_broken_sudo_heal,
        a_wave_heals_after_losing_its_worker_its_controller_or_its_boot,
        a_long_task_and_a_slow_reboot_are_no_reason_to_fire,
        a_user_without_root_gets_a_switch_too,
        a_service_that_hit_its_start_limit_comes_back,
    ]
}

const RESTORED: i32 = 6;
const PLAY: &str = r#"
- hosts: fleet
  gather_facts: false
  remote_user: "{{ login | default('admin') }}"
  become: "{{ login is undefined }}"
  tasks:
    - {copy: {dest: /srv/app/app.conf, content: "{{ version }}"}, notify: app changed}
    - import_tasks: more.yml
  handlers:
    - {name: Check, listen: app changed, command: "true", notify: Reload}
    - {name: Reload, shell: "echo {{ item }} $(cat /srv/app/app.conf) $(id -un) >>/srv/app/ran", loop: [reload]}
    - {name: Skipped, listen: app changed, shell: "echo skipped >>/srv/app/ran", when: false}
    - {name: Quote, command: "echo {{ slept.stdout }}", listen: slept}
    - {name: Elsewhere, command: "true", delegate_to: localhost, become: false, listen: slept}
    - {name: Firewall, command: nft -f /etc/firewall.nft}
    - {name: Restart app, service: {name: app, state: restarted}, ignore_errors: true}
    - {name: Restart sshd, service: {name: ssh, state: restarted}}
"#;
const RULES: &str = r#"
rollout:
  deadline: 8s
  soak: 0s
  revert:
    - shell: echo revert {{ version }} $(id -un) >>/srv/app/ran
      become: false
"#;
/// Leaves the controller no session from before the change.
const HANG_UP: [&str; 2] = ["meta: flush_handlers", "meta: reset_connection"];
const HANG: &str = "shell: touch /tmp/hanging; sleep 600";
const HEALED: &str = "revert bad admin\nreload good root";
const LEFTOVERS: &str =
    "find /etc/systemd/system /var/lib /home -name 'aplomb-switch*' -o -path '*/aplomb/switch'";

struct Lab(Fleet);

impl Lab {
    fn after(tasks: &[&str], options: &[&str], flags: &[&str]) -> Lab {
        let lab = Lab(Fleet::up(1, options));
        lab.0.project.write("site.yml", PLAY);
        lab.0.project.write("aplomb.yml", RULES);
        lab.add(tasks);
        lab.on("mkdir -m 777 /srv/app");
        Run::of(lab.0.project.aplomb_command().args(["apply", "-e", "version=good"]).args(flags)).success();
        lab
    }

    fn add(&self, tasks: &[&str]) {
        self.0.project.write("more.yml", format!("[{{{}}}]", [&["meta: noop"], tasks].concat().join("}, {")));
    }

    fn on(&self, script: &str) -> String {
        self.0.on("h1", script)
    }

    /// It leaves its process's id in `pid`.
    fn command(&self, tasks: &[&str], flags: &[&str]) -> Command {
        self.add(tasks);
        self.on("rm -f /tmp/hanging; install -m 666 /dev/null /srv/app/ran");
        let mut command = self.0.project.command("sh");
        command.args([
            "-c",
            r#"echo $$ >../pid; exec "$0" rollout -e version=bad "$@""#,
            env!("CARGO_BIN_EXE_aplomb"),
        ]);
        command.args(flags);
        command
    }

    fn roll_out(&self, tasks: &[&str]) -> Run {
        Run::of(&mut self.command(tasks, &[]))
    }

    fn kill_the_controller_in_a_wave(&self, flags: &[&str]) {
        let mut controller =
            self.command(&[HANG], flags).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the wave hangs", || self.on("ls /tmp").contains("hanging"));
        let pid = std::fs::read_to_string(self.0.project.scratch().join("pid")).unwrap();
        Run::of(Command::new("sh").args(["-c", r#"kill -KILL "$0""#, pid.trim()])).success();
        controller.wait().unwrap();
    }

    /// Gives the log's line for the undo.
    #[track_caller]
    fn assert_healed(&self, ran: &str, flags: &[&str]) -> String {
        wait_until(
            "the switch is gone",
            || matches!(self.0.bed().shell("h1", LEFTOVERS), Run { code: 0, stdout, .. } if stdout.is_empty()),
        );
        assert_eq!(self.on("cat /srv/app/app.conf"), "good");
        assert_eq!(self.on("tail -n 2 /srv/app/ran"), ran);
        let log = Run::of(self.0.project.aplomb_command().arg("log").args(flags)).success();
        log.stdout.lines().nth(1).filter(|line| line.contains("-back ")).expect(&log.stdout).to_owned()
    }

    #[track_caller]
    fn assert_healed_alone(&self) {
        let line = self.assert_healed(HEALED, &[]);
        assert!(line.contains("dead-man switch"), "{line}");
    }
}

fn a_firewall_rule_that_cuts_ssh_off_heals() {
    let rules = |text: &str| {
        format!(r#"copy: {{dest: /etc/firewall.nft, content: "flush ruleset\n{text}\n"}}, notify: Firewall"#)
    };
    let lab = Lab::after(&["apt: {name: nftables}", &rules("")], &["--firewall"], &[]);
    let cut = rules("table inet cut { chain in { type filter hook input priority 0; tcp dport 22 drop; }; }");
    lab.roll_out(&[&cut]).ends_with(RESTORED);
    lab.assert_healed_alone();
    assert_eq!(lab.on("cat /etc/firewall.nft; nft list ruleset"), "flush ruleset");
}

fn a_broken_sshd_and_a_broken_sudo_heal() {
    let lab = Lab::after(&[], &[], &[]);
    // A shared connection outlives sshd, and must not pass for a new one.
    let shared = "[ssh_connection]\nssh_args = -o ControlMaster=auto -o ControlPersist=60 -S ../shared\n";
    let files = || lab.on("cat /etc/ssh/sshd_config /etc/sudoers; systemctl is-active ssh");
    let before = files();
    let sshd = "lineinfile: {path: /etc/ssh/sshd_config, line: PermitNothing yes}, notify: Restart sshd";
    let locked_out = "lineinfile: {path: /etc/ssh/sshd_config, line: DenyUsers admin}, notify: Restart sshd";
    let sudo = "copy: {dest: /etc/sudoers, content: 'broken ('}";
    for task in [locked_out, sudo] {
        lab.roll_out(&[&[task], &HANG_UP[..]].concat()).ends_with(RESTORED);
        lab.assert_healed_alone();
        assert_eq!(files(), before);
    }
    lab.0.project.write("ansible.cfg", shared);
    for task in [sshd, locked_out] {
        lab.roll_out(&[task]).ends_with(RESTORED);
        lab.assert_healed(HEALED, &[]);
        assert_eq!(files(), before);
    }
    assert!(lab.0.project.scratch().join("shared").exists());
}

fn a_wave_heals_after_losing_its_worker_its_controller_or_its_boot() {
    let lab = Lab::after(&[], &[], &[]);
    lab.roll_out(&["shell: kill -KILL $PPID"]).ends_with(RESTORED);
    lab.assert_healed(HEALED, &[]);

    lab.kill_the_controller_in_a_wave(&[]);
    lab.assert_healed_alone();
    // Only a controller can return it to service, and tell what it left.
    lab.0.project.aplomb(&["rollout", "--undo", "-e", "version=bad"]).success().says("switch fired on h1");

    let boot = || lab.0.bed().shell("h1", "cat /proc/sys/kernel/random/boot_id; systemctl is-active ssh");
    let first = boot().success().stdout;
    lab.kill_the_controller_in_a_wave(&[]);
    lab.0.bed().shell("h1", "systemctl reboot");
    wait_until("the host is back", || matches!(boot(), Run { code: 0, stdout, .. } if stdout != first));
    lab.assert_healed_alone();
    assert_eq!(lab.on("find /srv/app/ran -newer /run/systemd/system"), "/srv/app/ran");
}

fn a_long_task_and_a_slow_reboot_are_no_reason_to_fire() {
    let lab = Lab::after(&[], &[], &[]);
    lab.on("cd /etc/systemd/system; mkdir ssh.service.d
        printf '[Service]\\nExecStartPre=/bin/sleep 12\\n' >ssh.service.d/slow.conf");
    lab.roll_out(&["command: sleep 12, register: slept, notify: slept", "reboot: {}"])
        .success()
        .says("would need the controller: the handler `Quote` (site.yml:13): ")
        .says("it needs the result of `command`")
        .says("the handler `Elsewhere` (site.yml:14): it is delegated to localhost");
    assert_eq!(lab.on("cat /srv/app/ran"), "reload bad root");
    assert_eq!(lab.on(LEFTOVERS), "");
}

fn a_user_without_root_gets_a_switch_too() {
    let flags = ["-e", "login=plain"];
    let lab = Lab::after(&[], &[], &flags);
    lab.kill_the_controller_in_a_wave(&flags);
    let line = lab.assert_healed("revert bad plain\nreload good plain", &flags);
    assert!(line.contains("dead-man switch"), "{line}");
}

fn a_service_that_hit_its_start_limit_comes_back() {
    let unit = |name: &str, command: &str| {
        let text = format!(
            r"[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=3\n[Service]\nRestart=always\nExecStart={command}\n"
        );
        format!(r#"copy: {{dest: /etc/systemd/system/{name}.service, content: "{text}"}}"#)
    };
    let script = |text: &str| format!("copy: {{dest: /srv/app/run, content: {text}}}, notify: Restart app");
    let lab = Lab::after(&[&unit("app", "/bin/sh /srv/app/run"), &script("sleep 600")], &[], &[]);
    let bad = [
        &script("exit 1"),
        &unit("new", "/bin/false"),
        "meta: flush_handlers",
        "shell: systemctl start new; until systemctl is-failed app && systemctl is-failed new; do sleep 0.1; done",
    ];
    let states = || lab.on("systemctl is-active app; systemctl --failed --plain --no-legend");
    lab.roll_out(&[&bad[..], &["fail: {}"]].concat()).ends_with(RESTORED);
    assert_eq!(states(), "active");

    lab.add(&bad);
    lab.0.project.aplomb(&["apply", "-e", "version=bad"]).success();
    lab.0.project.aplomb(&["undo", "-e", "version=bad"]).success();
    assert_eq!(states(), "active");
}
