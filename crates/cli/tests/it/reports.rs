//! What commands tell the server, and `aplomb status`.

use std::fs;

use libtest_mimic::Trial;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Project, Run, Server};

pub fn tests() -> Vec<Trial> {
    tests![
        the_server_follows_the_commands_and_is_green_only_by_comparison,
        reports_wait_for_a_server_that_is_away,
        a_rollout_and_a_pull_report,
    ]
}

const PLAY: &str = "- hosts: all\n  gather_facts: false\n  tasks:\n\
    \x20 - {copy: {dest: '{{ out }}/{{ inventory_hostname }}', content: \"wanted\\n\"}, tags: one}\n\
    \x20 - {copy: {dest: '{{ out }}/{{ inventory_hostname }}.2', content: x}, tags: two}\n";

struct Shop {
    project: Project,
    server: Server,
    token: String,
}

impl Shop {
    fn new() -> Shop {
        let (project, server) = (Project::new(), Server::start(&[]));
        let out = project.scratch().join("tmp");
        project
            .write("hosts", format!("a\nb\n[all:vars]\nansible_connection=local\nout={}\n", out.display()));
        project.write("site.yml", PLAY);
        project.write("aplomb.yml", "name: site\ninventory: hosts\n");
        Shop { token: server.token("admin"), project, server }
    }

    fn run(&self, line: &str) -> Run {
        Run::of(self.project.aplomb_command().args(line.split(' ')).envs(self.server.variables(&self.token)))
    }

    fn edit(&self, host: &str, content: &str) {
        fs::write(self.project.scratch().join("tmp").join(host), content).unwrap();
    }

    fn get(&self, path: &str) -> Value {
        self.server.get(&format!("/api/v1/tenants/shop/{path}"))
    }

    /// Of the project, then of the hosts.
    fn verdicts(&self) -> String {
        let status: Value = serde_json::from_str(&self.run("status --format json").stdout).unwrap();
        let subjects = status["subjects"].as_array().unwrap();
        subjects.iter().map(|it| it["verdict"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

fn the_server_follows_the_commands_and_is_green_only_by_comparison() {
    let shop = Shop::new();
    let file = shop.project.scratch().join("tmp/a").display().to_string();
    let steps = |steps: &[(&str, i32, &str)]| {
        for (line, code, expected) in steps {
            let run = shop.run(&line.replace("$FILE", &file)).ends_with(*code);
            assert!(!run.stderr.contains("report"), "{run}");
            assert_eq!(shop.verdicts(), *expected, "after {line}");
        }
    };
    shop.run("status").ends_with(3).says("nothing has reported");
    shop.project.write("other.yml", PLAY);
    steps(&[
        ("apply", 0, "unknown unknown unknown"),
        ("drift other.yml", 0, "unknown unknown unknown"),
        ("drift --limit b", 0, "unknown unknown agrees"),
        ("drift", 0, "agrees agrees agrees"),
    ]);
    shop.run("status").success();
    shop.edit("a", "by hand\n");
    steps(&[
        ("drift --tags one", 2, "drift drift agrees"),
        ("drift --skip-tags one", 0, "drift drift agrees"),
    ]);
    shop.run("status a").ends_with(2).says(&file);
    assert!(!shop.get("hosts/a").to_string().contains("by hand\\n"));

    shop.project.write("aplomb.yml", "name: site\ninventory: hosts\nserver: {content: true, expect: 2h}\n");
    steps(&[("drift", 2, "drift drift agrees")]);
    assert_eq!(shop.get("hosts/a")["accounts"][0]["findings"][0]["content"]["live"], "by hand\n");
    steps(&[("hold a $FILE --for 1h --reason fix", 0, "drift drift agrees")]);
    assert_eq!(shop.get("holds")[0]["hold"]["reason"], "fix");
    steps(&[
        ("drift", 0, "agrees agrees agrees"),
        ("release a $FILE", 0, "unknown unknown agrees"),
        ("report forget host a", 0, "agrees agrees"),
    ]);
    shop.project.write(
        "site.yml",
        "- {hosts: all, gather_facts: false, tasks: [{command: 'false creates=/', when: inventory_hostname == who}]}\n",
    );
    shop.project.write("aplomb.yml", "name: idle\ninventory: hosts\n");
    shop.run("drift -e who=b").success();
    shop.run("status a").ends_with(1).says("no report names");
    shop.run("status b").success().says("idle");
    shop.run("drift -e who=a").success();
    shop.run("status a").success();
    shop.run("status b").ends_with(3).says("compared nothing");
}

fn reports_wait_for_a_server_that_is_away() {
    let mut shop = Shop::new();
    let spool = shop.project.scratch().join("home/.local/state/aplomb-controller/reports");
    let alone = shop.project.aplomb(&["drift"]).ends_with(2);
    assert!(!spool.exists());

    shop.server.signal(Signal::STOP);
    let slow = shop.run("drift").ends_with(2).says("1 report is kept");
    assert_eq!(
        (slow.stderr.lines().count(), &slow.stdout),
        (alone.stderr.lines().count() + 1, &alone.stdout)
    );
    shop.server.kill();
    shop.run("apply").success().says("2 reports are kept");
    shop.run("drift").success().says("3 reports are kept");
    shop.run("status").ends_with(3);
    shop.run("report flush --within 1s").ends_with(1).says("3 reports are kept");
    Run::of(shop.project.command("grep").args(["-rF", &shop.token]).arg(&spool)).ends_with(1);

    shop.server.resume();
    shop.token = shop.server.token("operator");
    shop.run("report flush").success().says("Sent 3 reports");
    assert_eq!(shop.verdicts(), "agrees agrees agrees");
    let timeline = shop.get("timeline");
    let runs: Vec<_> =
        timeline.as_array().unwrap().iter().filter_map(|event| event["command"].as_str()).collect();
    assert_eq!(runs, ["drift", "apply", "drift"]);

    shop.token = shop.server.token("viewer");
    shop.run("drift").success().says("the server refused");
}

fn a_rollout_and_a_pull_report() {
    let shop = Shop::new();
    shop.project.write("hosts", fs::read_to_string(shop.project.path("hosts")).unwrap().replace("b\n[", "["));
    shop.run("rollout").success();
    let rollout = shop.get("push-rollouts")[0]["rollout"].take();
    assert_eq!(
        [&rollout["state"], &rollout["waves"][0]["phase"], &rollout["waves"][0]["hosts"][0]],
        ["landed", "landed", "a"]
    );
    assert_eq!(shop.verdicts(), "unknown unknown");

    let commit = "git init -qb main && git add . && git -c user.name=t -c user.email=t@t commit -qm one";
    Run::of(shop.project.command("sh").args(["-c", commit])).success();
    let pull =
        format!("pull -U {} --unsigned --host-name a --only-if-changed", shop.project.path("").display());
    shop.run(&pull).success();
    assert_eq!(
        (shop.verdicts().as_str(), &shop.get("hosts/a")["accounts"][0]["origin"]),
        ("agrees agrees", &"pull".into())
    );
    shop.edit("a", "by hand\n");
    shop.run(&pull).success();
    assert_eq!(shop.verdicts(), "drift drift");
}
