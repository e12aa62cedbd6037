//! Real agents and a real server.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Origin, eventually};
use crate::support::{Run, Server};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        an_agent_does_only_what_the_signed_revision_allows,
        a_stop_outlasts_the_agent_and_the_server,
        a_bad_commit_stops_at_the_first_agent,
    ]
}

const SIGNED: [&str; 2] = ["--allowed-signers", "../signers"];

/// A repository, and a server for its agents.
struct Site {
    origin: Origin,
    server: Server,
}

/// An agent with a ledger of its own, which is stopped when this is dropped.
struct Host<'s> {
    origin: &'s Origin,
    name: &'static str,
    child: Option<Child>,
}

impl Site {
    /// Each host has the file `@/NAME`.
    fn new(hosts: &str, settings: &str) -> Site {
        let site = Site { origin: Origin::new(), server: Server::start(&[]) };
        site.origin.write("hosts", &hosts.replace(' ', "\n"));
        site.origin.write("aplomb.yml", &format!("name: lab\ninventory: hosts\n{settings}"));
        site.release("one");
        site
    }

    fn playbook(&self, name: &str, task: &str) {
        self.origin.write(name, &format!("- hosts: all\n  gather_facts: false\n  tasks:\n  - {task}\n"));
    }

    fn release(&self, text: &str) -> String {
        self.playbook(
            "site.yml",
            &format!("copy: {{content: \"{text}\", dest: '@/{{{{ inventory_hostname }}}}'}}"),
        );
        self.origin.commit()
    }

    fn aplomb(&self, line: &str) -> Run {
        let mut command = self.origin.project.aplomb_command();
        command.envs(self.server.variables(&self.server.admin)).env("APLOMB_TENANT", Server::TENANT);
        Run::of(command.args(line.split(' ')))
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.aplomb(&format!("{line} --format json")).stdout).unwrap()
    }

    fn enrol(&self, host: &Host) -> Run {
        fs::write(
            self.origin.at("token"),
            self.aplomb(&format!("agent invite {}", host.name)).success().stdout,
        )
        .unwrap();
        let mut command =
            host.command(&["agent", "enrol", "--server", &self.server.url, "--host-name", host.name]);
        Run::of(command.stdin(File::open(self.origin.at("token")).unwrap()))
    }

    fn enrolled(&self, name: &'static str) -> Host<'_> {
        let host = Host::start(&self.origin, name, &SIGNED);
        self.enrol(&host).success().says("in the tenant shop");
        host
    }

    fn dossier(&self, host: &str) -> String {
        self.server.get(&format!("/api/v1/tenants/shop/hosts/{host}")).to_string()
    }

    fn verdict_of(&self, host: &str) -> Value {
        let fleet = self.server.get("/api/v1/tenants/shop/fleet");
        let mut subjects = fleet["subjects"].as_array().unwrap().iter();
        subjects
            .find(|subject| subject["name"] == host)
            .map_or(Value::Null, |subject| subject["verdict"].clone())
    }
}

impl<'s> Host<'s> {
    fn start(origin: &'s Origin, name: &'static str, trust: &[&str]) -> Host<'s> {
        let mut host = Host { origin, name, child: None };
        host.resume(trust);
        host.rests_at("agrees");
        host
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.origin.project.aplomb_command();
        command.env("APLOMB_STATE_DIR", self.origin.at(self.name)).args(args);
        command
    }

    fn resume(&mut self, trust: &[&str]) {
        let log =
            File::options().append(true).create(true).open(self.origin.at(&format!("{}.log", self.name)));
        let (log, mut command) =
            (log.unwrap(), self.command(&["agent", "-U", ".", "--host-name", self.name]));
        self.child = Some(command.args(trust).stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap());
    }

    fn log(&self) -> String {
        fs::read_to_string(self.origin.at(&format!("{}.log", self.name))).unwrap()
    }

    fn status(&self) -> Value {
        let text = fs::read(self.origin.at(&format!("{}-agent/agent.json", self.name))).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    #[track_caller]
    fn until(&self, holds: impl Fn() -> bool) {
        eventually(|| format!("{}{:#}", self.log(), self.status()), holds);
    }

    #[track_caller]
    fn rests_at(&self, verdict: &str) {
        self.until(|| [&self.status()["verdict"], &self.status()["doing"]] == [verdict, "watching"]);
    }

    fn signal(&self, name: &str) {
        self.origin.sh(&format!("kill -{name} {}", self.status()["pid"]));
    }

    /// Has it pull and check, and waits for the end of that.
    fn hurry(&self) {
        let before = self.status()["checked"].as_i64();
        self.until(|| Some(jiff::Timestamp::now().as_second()) > before);
        self.signal("HUP");
        self.until(|| self.status()["checked"].as_i64() > before && self.status()["doing"] == "watching");
    }

    fn kill(&mut self) {
        self.signal("KILL");
        self.child.take().unwrap().wait().unwrap();
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            let _ = child.wait();
        }
    }
}

fn an_agent_does_only_what_the_signed_revision_allows() {
    let site = Site::new("a b", "agent: {orderable: [note.yml, fail.yml, slow.yml]}");
    let origin = &site.origin;
    site.playbook("note.yml", "shell: printf x >>@/notes");
    site.playbook("other.yml", "shell: printf y >>@/notes");
    site.playbook("fail.yml", "fail:");
    site.playbook(
        "slow.yml",
        "shell: printf s >>@/slow; for i in $(seq 2400); do [ -e @/go ] && break; sleep 0.05; done",
    );
    origin.commit();
    site.enrol(&Host::start(origin, "b", &["--unsigned"])).ends_with(1).says("--unsigned cannot be enrolled");
    let mut host = site.enrolled("a");
    assert_eq!(origin.at("a-agent/enrolment.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.enrol(&host).ends_with(1).says("enrolled already");
    host.until(|| site.verdict_of("a") == "agrees");
    // Or the pull that follows an enrolment could take a revision that is meant for an order.
    host.hurry();

    for _ in 0..2 {
        site.aplomb("order run a* note.yml --id once --wait").success().says("1 done");
    }
    for playbook in ["other.yml", "./note.yml", "../project/note.yml"] {
        site.aplomb(&format!("order run a {playbook} --wait")).ends_with(2).says("does not list it");
    }
    site.aplomb("order run a fail.yml --wait").ends_with(2).says("A task failed");
    site.aplomb("order check all --wait").success().says("a: agrees");
    site.aplomb("order check b").ends_with(1).says("matches no enrolled host");

    origin.write("aplomb.yml", "name: lab\ninventory: hosts\nagent: {orderable: [other.yml]}");
    origin.commit_with("");
    site.aplomb("order reconcile a --wait").ends_with(2).says("is refused");
    site.aplomb("order run a other.yml --wait").ends_with(2).says("does not list it");
    origin.sh("git reset -q --hard HEAD~");
    site.release("two");
    site.aplomb("rollout --agents").ends_with(6).says("does not set `agent.follow_rollouts`");
    site.aplomb("order reconcile a --wait").success();
    assert_eq!([origin.out("a"), origin.out("notes")], ["two", "x"]);

    site.aplomb("order run a slow.yml --id slow").success();
    host.until(|| origin.out("slow") == "s");
    host.kill();
    origin.sh("touch @/go; printf edited >@/a");
    host.resume(&SIGNED);
    site.aplomb("order show slow --wait").ends_with(3).says("stopped before it had a result");
    site.aplomb("order check a --wait").ends_with(2).says("a: drift");
    host.until(|| site.verdict_of("a") == "drift");
    assert_eq!((&*origin.out("slow"), site.dossier("a").contains(r#""content":"#)), ("s", false));

    origin.sh("rm @/go");
    site.aplomb("order run a slow.yml").success();
    site.aplomb("order run a note.yml --id queued").success();
    let orders = || fs::read_to_string(origin.at("a-agent/orders.json")).unwrap();
    host.until(|| origin.out("slow") == "ss" && orders().contains("queued"));
    site.aplomb("agent revoke a").success();
    host.until(|| host.log().contains("revoked"));
    origin.sh("touch @/go");
    host.until(|| host.log().contains("`run slow.yml` ended done") && host.status()["doing"] == "watching");
    assert_eq!(origin.out("notes"), "x");
    site.aplomb("agent list").success().says("revoked");
}

fn a_stop_outlasts_the_agent_and_the_server() {
    let mut site = Site::new("a", "agent: {repair: ['@/*']}\nserver: {content: true}");
    let mut host = Host::start(&site.origin, "a", &SIGNED);
    site.enrol(&host).success();
    site.aplomb("order stop --reason Fire").success();
    host.until(|| host.log().contains("Fire"));
    for line in ["order check a", "apply -c local", "rollout -c local"] {
        site.aplomb(line).ends_with(1).says("stopped the tenant shop").says("Fire");
    }
    site.origin.sh("printf edited >@/a");
    host.until(|| site.dossier("a").contains(r#""live":"edited""#));
    site.aplomb("order resume").success();
    host.until(|| site.origin.out("a") == "one");

    site.aplomb("order stop --organisation --reason Flood").success();
    host.until(|| host.log().contains("Flood"));
    site.server.kill();
    site.aplomb("apply -c local").success();
    host.kill();
    site.release("two");
    site.origin.sh("rm @/a");
    host.resume(&SIGNED);
    host.rests_at("drift");
    host.hurry();
    assert_eq!(site.origin.out("a"), "<none>");
    Run::of(&mut host.command(&["agent", "status"])).ends_with(2).says("Flood");
    Run::of(&mut host.command(&["agent", "leave"])).success();
    host.until(|| site.origin.out("a") == "two");
}

fn a_bad_commit_stops_at_the_first_agent() {
    let site = Site::new(
        "a b c",
        "agent: {follow_rollouts: true, repair: ['@/*']}
guards: [{name: sound, hosts: all, files: '@/{{ inventory_hostname }}', never: bad}]
rollout: {waves: [1], gates: [sound], settle: 0s, soak: 0s, deadline: 2m}",
    );
    let (origin, first) = (&site.origin, site.origin.sh("git rev-parse HEAD"));
    let hosts = ["a", "b", "c"].map(|name| site.enrolled(name));
    let files = || ["a", "b", "c"].map(|name| origin.out(name)).join(" ");
    let log_of_c = || hosts[2].log().matches("Starting the order").count();

    site.release("bad");
    hosts[2].hurry();
    origin.sh("printf edited >@/c");
    hosts[2].until(|| origin.out("c") == "one");
    site.aplomb("rollout --agents").ends_with(6).says("the gate `sound` is red").says("2 hosts got nothing");
    assert_eq!((files(), log_of_c()), ("one one one".to_owned(), 0));

    site.release("{{ 'bad' if inventory_hostname == 'b' else 'fine' }}");
    let rollout = site.json("rollout --agents");
    assert_eq!(
        [&rollout["outcome"], &rollout["rollout"]["alarms"][0]["host"]],
        ["restored", "b"],
        "{rollout:#}"
    );
    assert_eq!((files(), log_of_c()), ("one one one".to_owned(), 0));
    hosts[0].rests_at("agrees");

    let good = site.release("two");
    site.release("not yet");
    origin.sh(&format!("git clone -q . ../work; git -C ../work checkout -q {good}"));
    let mut command = origin.project.aplomb_command();
    command.envs(site.server.variables(&site.server.token("operator"))).current_dir(origin.at("work"));
    Run::of(command.args(["rollout", "--agents"])).success().says("Landed on 3 hosts");
    assert_eq!(files(), "two two two");

    let unsigned = origin.commit_with("");
    let elsewhere = origin.sh("git commit-tree -S -p HEAD -m side HEAD^{tree}");
    for (revision, why) in
        [(first, "does not descend"), (unsigned, "is refused"), (elsewhere, "is not on `HEAD`")]
    {
        let new = serde_json::json!({"id": revision, "revision": revision, "hosts": ["a"], "layout": {}});
        site.server.post("/api/v1/tenants/shop/rollouts", new);
        site.aplomb(&format!("order follow {revision}")).ends_with(6).says(why);
    }
    assert_eq!(files(), "two two two");
    site.aplomb("order list").success().says("to 3 hosts");

    origin.write("hosts", "a\nfront");
    let guard = "{name: far, hosts: front, files: '@/front', never: bad}";
    origin.write("aplomb.yml", &format!("inventory: hosts\nguards: [{guard}]\nrollout: {{gates: [far]}}"));
    site.aplomb("rollout --agents").ends_with(1).says("no agent can read the gate `far`");
}
