use std::fs;

use super::{Origin, eventually};
use crate::support::{Bed, Project, Run};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![an_agent_is_installed_repairs_and_survives_a_bad_upgrade]
}

const PLAY: &str = "- hosts: fleet
  gather_facts: false
  tasks:
  - {copy: {content: right, dest: /etc/demo.conf}, notify: restart}
  - service: {name: cron, state: started, enabled: true}
  - {copy: {content: \"[Timer]\\nOnActiveSec=1d\\nUnit=cron.service\", dest: /etc/systemd/system/demo.timer}}
  - service: {name: demo.timer, state: started}
  handlers:
  - {name: restart, service: {name: cron, state: restarted}}
";
const RULES: &str = "name: lab
agent: {repair: [/etc/demo.conf, 'unit:cron', 'unit:*.timer'], follow_rollouts: true}
rollout: {soak: 2s}
";
const CRASHING: &str = "- hosts: fleet
  gather_facts: false
  tasks:
  - {copy: {content: \"[Service]\\nExecStart=/bin/false\", dest: /etc/systemd/system/crash.service}}
  - systemd_service: {name: crash, state: started, daemon_reload: true}
";
const ACCESS: &str =
    "export APLOMB_SERVER=http://127.0.0.1:7420 APLOMB_TOKEN_FILE=/srv/data/admin-token APLOMB_TENANT=shop";
/// The second install finds the host enrolled.
const ENROL: &str = "for round in 1 2; do
  aplomb agent install h1 --enrol -i h1, -c local -U /srv/lab.git --allowed-signers /etc/aplomb/allowed_signers -- -i hosts
done
aplomb order check h1 --wait";

/// Holds dpkg's lock until `/run/done` is there.
const TRANSACTION: &str = "import fcntl, os, time
lock = open('/var/lib/dpkg/lock', 'w'); fcntl.lockf(lock, fcntl.LOCK_EX); open('/run/locked', 'w')
while not os.path.exists('/run/done'): time.sleep(0.05)";

fn an_agent_is_installed_repairs_and_survives_a_bad_upgrade() {
    let origin = Origin::of(Project::on(Bed::up(2, &[])));
    let bed = origin.project.bed().unwrap();
    origin.write("site.yml", PLAY);
    origin.write("hosts", "[fleet]\nh1\nh2\n");
    origin.write("aplomb.yml", RULES);
    let revision = origin.commit();
    origin.sh(&format!(
        "git clone -q --bare . ../lab.git; cp -R ../lab.git '{}/srv/'",
        bed.root("h1").display()
    ));
    let install = |pattern: &str, flags: &[&str]| {
        let mut command = origin.project.aplomb_command();
        command.args([
            "agent",
            "install",
            pattern,
            "-u",
            "admin",
            "-U",
            "/srv/lab.git",
            "--allowed-signers",
            "../signers",
        ]);
        Run::of(command.args(flags).args(["--", "-i", "hosts"]))
    };
    let on = |script: &str| bed.shell("h1", script).stdout.trim_end().to_owned();
    let until = |script: &str| {
        eventually(
            || on("journalctl -u aplomb-agent; aplomb agent status"),
            || bed.shell("h1", script).code == 0,
        )
    };
    let rests = || until("aplomb agent status >/run/said; grep -q 'is watching' /run/said");

    let mut foreign = fs::read("/bin/true").unwrap();
    foreign[18] = 243;
    fs::write(origin.at("foreign"), foreign).unwrap();
    install("fleet", &["--program", "../foreign"])
        .ends_with(1)
        .says("the program is for riscv64")
        .says("No host was changed");
    install("h1", &[]).success().says("installed and running");
    rests();

    let before = on("systemctl show -p InvocationID cron");
    on(&format!("systemd-run -q python3 -c \"{TRANSACTION}\""));
    until("test -e /run/locked");
    on("printf mine >/etc/demo.conf");
    until(
        "journalctl -q APLOMB_EVENT=finding APLOMB_KIND=edited APLOMB_RESOURCE=file:/etc/demo.conf | grep -q content",
    );
    until("aplomb agent status | grep -q 'is waiting'");
    assert_eq!(on("cat /etc/demo.conf; touch /run/done"), "mine");
    until(&format!(
        "grep -q right /etc/demo.conf; test \"$(systemctl show -p InvocationID cron)\" != {before}"
    ));
    rests();
    for edit in ["stop cron", "disable cron", "stop demo.timer"] {
        on(&format!("systemctl {edit}"));
        until("systemctl is-active cron; systemctl is-enabled cron; systemctl is-active demo.timer");
        rests();
    }

    origin.project.aplomb(&["promote", "h1", "-U", ".", "--to", "stable"]).success();
    origin.project.aplomb(&["promote", "fleet", "-U", ".", "--to", "later"]).ends_with(1).says("h2");
    assert_eq!(
        origin.sh("git branch --format '%(refname:short) %(objectname)' --list stable later"),
        format!("stable {revision}")
    );

    install("fleet", &["--program", "/bin/true"])
        .ends_with(6)
        .says("the agent did not start")
        .says("1 host left untouched");
    rests();
    bed.shell("h2", "test ! -e /usr/local/bin/aplomb").success();

    // A server on loopback needs no certificate, so the host is its own controller here.
    let server = std::path::Path::new(env!("CARGO_BIN_EXE_aplomb")).with_file_name("aplomb-server");
    fs::copy(server, bed.root("h1").join("srv/aplomb-server")).unwrap();
    on("systemd-run -q -E APLOMB_SERVER_DATA=/srv/data /srv/aplomb-server");
    until("APLOMB_SERVER_DATA=/srv/data /srv/aplomb-server tenant add shop");
    bed.shell("h1", &format!("{ACCESS}\n{ENROL}")).success().says("h1: agrees");

    origin.write("site.yml", &format!("{PLAY}{CRASHING}"));
    origin.commit();
    origin.sh(&format!("cp -R . '{}/srv/work'", bed.root("h1").display()));
    on("git -C /srv/work push -q /srv/lab.git main");
    on("(echo host = h1; cat /etc/aplomb/allowed_signers) >/etc/aplomb/approvers");
    let roll_out = || bed.shell("h1", &format!("{ACCESS}; cd /srv/work; aplomb rollout --agents -i hosts"));
    roll_out().ends_with(6).says("lacks `pull = signed`");
    on("echo pull = signed >>/etc/aplomb/approvers");
    roll_out().ends_with(6).says("crash.service has failed");
    bed.shell("h1", "test ! -e /etc/systemd/system/crash.service").success();
    install("h1", &[]).ends_with(1).says("demands approvals");
    let answer = install("h1", &["--break-glass", "A new agent", "--format", "json"]).success();
    let answer: serde_json::Value = serde_json::from_str(&answer.stdout).unwrap();
    assert_eq!([&answer["outcome"], &answer["hosts"][0]["host"]], ["landed", "h1"]);
}
