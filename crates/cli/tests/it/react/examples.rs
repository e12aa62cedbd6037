//! The examples, and journald, on real hosts.

use std::fs;

use serde_json::json;

use super::Reacting;
use crate::support::{Fleet, Run, in_repository};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    host_tests![
        an_alert_restarts_a_service_on_its_host,
        a_failed_guard_switches_to_the_standby,
        journald_entries_are_events
    ]
}

fn an_alert_restarts_a_service_on_its_host() {
    let fleet = Fleet::up(2, &[]);
    fleet.project.copy_from(&in_repository("examples/alert-restart"));
    ["h1", "h2"].into_iter().for_each(|host| drop(fleet.on(host, "systemctl stop cron")));
    let mut reacting = Reacting::start_with(
        &fleet.project,
        &["rulebook.yml", "-E", "ALERT_TOKEN"],
        &[("ALERT_TOKEN", "swordfish")],
    );
    let alert = |status, instance, service| json!({"status": status, "labels": {"alertname": "ServiceDown", "instance": instance, "service": service}});
    let alerts = [
        alert("resolved", "h1:9100", "cron"),
        alert("firing", "h1:9100", "ssh"),
        alert("firing", "h2:9100", "cron"),
        alert("firing", "h2:9100", "cron"),
        alert("firing", "all", "cron"),
    ];
    let (body, url) =
        (json!({"version": "4", "alerts": alerts}).to_string(), format!("{}/endpoint", reacting.url()));
    Run::of(fleet.project.command("curl").args([
        "-fsS",
        "-H",
        "Authorization: Bearer swordfish",
        "-d",
        &body,
        &url,
    ]))
    .success();
    let ended: Vec<_> =
        reacting.wait_for("outcome", 2).iter().map(|it| json!([it["status"], it["hosts"]])).collect();
    assert_eq!(ended, [json!(["ok", ["h2"]]), json!(["no-hosts", []])]);
    assert_eq!(
        ["h1", "h2"].map(|host| fleet.on(host, "systemctl is-active cron || true")),
        ["inactive", "active"]
    );
}

fn a_failed_guard_switches_to_the_standby() {
    let fleet = Fleet::up(3, &[]);
    fleet.project.copy_from(&in_repository("examples/failover"));
    let apply = |arguments: &[&str]| {
        fleet.project.aplomb(&[&["apply", "-i", "inventory.ini"], arguments].concat()).success()
    };
    let page = || Run::of(fleet.project.command("curl").args(["-fsS", "http://10.77.1.3/"])).success().stdout;
    apply(&[]);
    let mut reacting = Reacting::start_with(&fleet.project, &["rulebook.yml", "-i", "inventory.ini"], &[]);
    assert_eq!(page(), "Served by h1\n");

    fleet.on("h1", "systemctl stop site");
    assert_eq!(reacting.wait_for("outcome", 1)[0]["status"], "ok");
    assert_eq!(page(), "Served by h2\n");

    apply(&[]);
    assert!(reacting.printed(1)[0].as_str().unwrap().starts_with("h1 answers again"));
    assert_eq!(page(), "Served by h2\n");
    apply(&["switch.yml", "-e", "to=primary"]);
    assert_eq!(page(), "Served by h1\n");
}

fn journald_entries_are_events() {
    let fleet = Fleet::up(1, &[]);
    let root = fleet.bed().root("h1").join("root");
    Run::of(std::process::Command::new("install").arg(env!("CARGO_BIN_EXE_aplomb")).arg(&root)).success();
    let rulebook = json!([{"name": "log", "hosts": "all", "sources": [{"ansible.eda.journald": {"match": "SYSLOG_IDENTIFIER=demo"}}],
        "rules": [{"name": "r", "condition": "true", "action": {"debug": {"msg": "{{ event.journald.priority }} {{ event.journald.message }}"}}}]}]);
    fs::write(root.join("rules.yml"), rulebook.to_string()).unwrap();
    let output = fleet.on(
        "h1",
        r#"cd /root; wait_for() { timeout 120 sh -c "until grep -qs '$1' out; do sleep 0.1; done" || cat out; }
        echo early | systemd-cat -t demo; journalctl --sync
        ./aplomb react rules.yml >out 2>&1 & react=$!
        wait_for Waiting; echo other | systemd-cat -t other; echo disk full | systemd-cat -t demo -p err; wait_for full
        kill $(cat /proc/$react/task/*/children); wait $react || echo "exit $?"; cat out"#,
    );
    assert!(output.starts_with("exit 1\nWaiting for events\n[r] 3 disk full\nStopping"), "{output}");
    assert!(output.contains("journalctl has ended"), "{output}");
}
