//! `hold`, `release`, `forget`, `prune`, `undo`, `log`, `explain`, `adopt` and `init`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Fleet, Project, Run, converse};

const REFUSED: i32 = 1;
const DRIFT: i32 = 2;
const FAILED: i32 = 2;
const VAULT: &[u8] = include_bytes!("output/secrets.vault");

pub fn tests() -> Vec<Trial> {
    let local = tests![
        a_variable_is_traced_through_every_level,
        a_variable_needs_no_host_and_shows_no_secret,
        init_writes_a_file_that_the_other_commands_use,
        commands_that_act_answer_in_json,
    ];
    let on_hosts = host_tests![
        a_hold_protects_an_edit_and_forget_leaves_the_resource,
        prune_removes_only_what_runs_made_and_nobody_touched,
        undo_restores_spares_and_says_what_it_cannot,
        undo_finds_the_machines_that_a_run_delegated_to,
        adopt_brings_copies_and_unmanaged_files_in,
        adopt_patches_a_template_or_leaves_it_alone,
    ];
    local.into_iter().chain(on_hosts).collect()
}

/// `line` is split as a shell would.
fn aplomb(project: &Project, line: &str) -> Run {
    Run::of(project.aplomb_command().args(aplomb_pytext::shell::split(line).unwrap()))
}

#[track_caller]
fn data(project: &Project, line: &str) -> Value {
    serde_json::from_str(&aplomb(project, &format!("{line} --format json")).success().stdout).unwrap()
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

/// The play logs in as an ordinary user and becomes root, so a command that ignored it would find another ledger.
fn write_site(project: &Project, tasks: &[&str]) {
    project.write("aplomb.yml", "name: demo\n");
    project.write("group_vars/all.yml", "ansible_user: admin\n");
    let handlers = "[{name: note, shell: cat /etc/app.conf >>/root/seen}]";
    let head =
        format!("- hosts: fleet\n  become: true\n  gather_facts: false\n  handlers: {handlers}\n  tasks:\n");
    project.write("site.yml", tasks.iter().fold(head, |play, task| format!("{play}  - {task}\n")));
}

fn a_variable_is_traced_through_every_level() {
    let project = Project::new();
    for (name, content) in [
        ("hosts", "[web]\nw1 size=3\n[web:vars]\nsize=2\n"),
        ("group_vars/all/a.yml", "size: 10\n"),
        ("group_vars/all/b.yml", "other: 0\nsize: 11\n"),
        ("host_vars/w1.yml", "size: 4\n"),
        ("vars/common.yml", "size: '{{ other + 6 }}'\n"),
        ("roles/app/defaults/main.yml", "size: 1\n"),
        ("roles/app/vars/Debian.yml", "size: 12\n"),
        (
            "roles/app/tasks/main.yml",
            "- include_vars: '{{ ansible_os_family }}.yml'\n- include_tasks: more.yml\n",
        ),
        ("roles/app/tasks/more.yml", "- set_fact: {size: 13}\n"),
        (
            "site.yml",
            "- hosts: web\n  vars: {size: 5}\n  vars_files: [common.yml]\n  roles: [{role: app, size: 8}]\n  tasks:\n  \
             - {name: Own, command: id, register: size, vars: {size: 7}}\n- hosts: all\n",
        ),
    ] {
        project.write(name, content);
    }
    let plays = &data(&project, "explain w1 size -i hosts")["hosts"][0]["plays"];
    let shown = |list: &Value, keys: [&str; 3]| -> Vec<String> {
        list.as_array()
            .unwrap()
            .iter()
            .map(|entry| keys.map(|key| entry[key].to_string().replace('"', "")).join(" "))
            .collect()
    };
    assert_eq!(
        shown(&plays[0]["definitions"], ["kind", "source", "value"]),
        [
            "role defaults roles/app/defaults/main.yml:1 1",
            "inventory group hosts:4 2",
            "inventory group_vars group_vars/all/a.yml:1 10",
            "inventory group_vars group_vars/all/b.yml:2 11",
            "inventory host hosts:2 3",
            "inventory host_vars host_vars/w1.yml:1 4",
            "play vars site.yml:2 5",
            "vars_files vars/common.yml:1 {{ other + 6 }}",
            "block or task vars site.yml:6 7",
            "include_vars, if it picks this file roles/app/vars/Debian.yml:1 12",
            "set_fact roles/app/tasks/more.yml:1 13",
            "register site.yml:6 null",
            "role params site.yml:4 8",
        ]
    );
    assert_eq!(
        shown(&plays[0]["values"], ["role", "task", "value"]),
        ["null null 6", "app null 8", "null Own 7"]
    );
    assert_eq!(shown(&plays[1]["values"], ["role", "winner", "value"]), ["null 4 4"]);
    aplomb(&project, "explain w1 size -i hosts -e size=9").success().says("Value: \"9\"").says("extra vars");
    aplomb(&project, "explain w1 szie -i hosts").ends_with(REFUSED).says("did you mean `size`?");
    aplomb(&project, "explain w2 size -i hosts").ends_with(REFUSED).says("no host or group matches `w2`");
}

fn a_variable_needs_no_host_and_shows_no_secret() {
    let project = Project::new();
    project.write("hosts", "far ansible_connection=none\nnear ansible_connection=local\n");
    project.write("password", "opensesame\n");
    project.write("group_vars/all/vault.yml", VAULT);
    let variables = "url: 'db://{{ word }}@x'\nos: '{{ ansible_system }}'\nran: '{{ lookup(\"pipe\", \"touch ran\") }}'\n";
    project.write("group_vars/all/plain.yml", variables);
    let explain = |words: &str| {
        aplomb(&project, &format!("explain {words} -i hosts --vault-password-file password")).success()
    };
    for name in ["word", "url"] {
        let shown = explain(&format!("far {name}")).says("********");
        assert!(!shown.stdout.contains("hunter2"), "{shown}");
    }
    explain("near os").says("Value: \"Linux\"");
    explain("far ran").says("only a run may carry out");
    assert!(!project.path("ran").exists());
}

fn init_writes_a_file_that_the_other_commands_use() {
    let project = Project::new();
    project.write("inventory.ini", "n1 ansible_connection=local\n");
    project.write("all.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n  - {name: Who am I, command: id, changed_when: false}\n");
    aplomb(&project, "init").success().says("playbook: all.yml").says("inventory: inventory.ini");
    let written = read(&project, "aplomb.yml");
    aplomb(&project, "init --name other").ends_with(REFUSED).says("exists already");
    assert_eq!(read(&project, "aplomb.yml"), written);
    aplomb(&project, "drift").ends_with(3);
    project.write("aplomb.yml", written.replace("# probes:", "probes:").replace("#   - Who", "  - Who"));
    aplomb(&project, "drift").success();
}

fn commands_that_act_answer_in_json() {
    let project = Project::new();
    let [kept, orphan, stray] =
        ["kept", "orphan", "stray"].map(|name| project.scratch().join(name).display().to_string());
    let site = |paths: &[&String]| {
        let tasks = Vec::from_iter(
            paths.iter().map(|path| json!({"copy": {"src": "text", "dest": path}, "notify": "note"})),
        );
        let handlers = json!([{"name": "note", "ping": {}}]);
        project.write(
            "site.yml",
            json!([{"hosts": "h", "gather_facts": false, "tasks": tasks, "handlers": handlers}]).to_string(),
        );
        aplomb(&project, "apply").success();
    };
    project.write("aplomb.yml", "{name: demo, inventory: hosts}");
    project.write("hosts", "h ansible_connection=local");
    project.write("files/text", "one\n");
    site(&[&kept, &orphan]);
    let first = |line: &str| data(&project, line)["hosts"][0].clone();
    assert_eq!(first(&format!("hold h {kept} --for 1h --reason old"))["replaced"], Value::Null);
    let held = first(&format!("hold h {kept} --for 1h --reason new"));
    assert_eq!([&held["host"], &held["hold"]["reason"], &held["replaced"]["reason"]], ["h", "new", "old"]);
    assert_eq!(first(&format!("release h {kept}"))["hold"], held["hold"]);
    let refused = aplomb(&project, &format!("release h {kept} --format json")).ends_with(REFUSED);
    let refused: Value = serde_json::from_str(&refused.stdout).unwrap();
    assert_eq!((&refused["hosts"], &refused["failed"][0]["host"]), (&json!([]), &json!("h")));

    fs::write(&kept, "two\n").unwrap();
    assert_eq!(data(&project, &format!("adopt h {kept}"))["path"], "files/text");
    fs::write(&stray, "by hand\n").unwrap();
    assert!(data(&project, &format!("adopt h {stray}"))["new"]["task"].as_str().unwrap().contains(&stray));
    site(&[&kept, &orphan]);
    let undone = data(&project, "undo");
    let name = json!(format!("file:{orphan}"));
    assert_eq!((&undone["whole"], &undone["hosts"][0]["restored"][0]["what"]), (&json!(true), &name));
    assert_eq!(undone["handlers"], json!([{"host": "h", "what": "note", "detail": "ran", "failed": false}]));

    site(&[&kept]);
    aplomb(&project, "prune --format json").ends_with(REFUSED).says("--yes or --check");
    let listed = data(&project, "prune --check");
    assert_eq!((&listed["to_remove"][0]["what"], &listed["removed"]), (&name, &json!([])));
    assert_eq!(data(&project, "prune --yes")["removed"][0]["what"], name);
    assert!(!fs::exists(&orphan).unwrap());
    assert_eq!(first(&format!("forget h {kept}"))["forgotten"], json!([format!("file:{kept}")]));
}

fn a_hold_protects_an_edit_and_forget_leaves_the_resource() {
    let fleet = Fleet::up(2, &[]);
    let project = &fleet.project;
    let folder = ["file: {path: /opt/app, state: directory}", "copy: {content: a, dest: /opt/app/a}"];
    write_site(project, &[&["{name: Greet, copy: {content: hello, dest: /etc/motd}}"], &folder[..]].concat());
    aplomb(project, "apply").success();
    fleet.on("h1", "printf fix >/etc/motd");

    aplomb(project, "hold h1 /etc/mtod --for 4h --reason x")
        .ends_with(REFUSED)
        .says("did you mean `file:/etc/motd`?");
    aplomb(project, "hold h1,h9 /etc/motd --for 4h --reason x").ends_with(REFUSED).says("matches `h9`");
    aplomb(project, "hold h1 /etc/motd --for 4h --reason 'the \x1b[2J outage'")
        .success()
        .says("is held until");
    aplomb(project, "apply").success();
    aplomb(project, "drift").success();
    assert_eq!(fleet.on("h1", "cat /etc/motd"), "fix");
    aplomb(project, "explain h1 /etc/motd").success().says("Greet (site.yml:6)").says(r"the \x1b[2J outage");
    let story = &data(project, "explain h1 /etc/motd")["hosts"][0];
    assert_eq!((&story["owners"][0]["project"], &story["edited"]), (&json!("demo"), &json!(["content"])));
    assert_eq!(story["history"].as_array().unwrap().len(), 1);

    aplomb(project, "release fleet /etc/motd")
        .ends_with(REFUSED)
        .says("h1: file:/etc/motd is released")
        .says("h2: file:/etc/motd: it is not held");
    aplomb(project, "apply").ends_with(FAILED).says("edited by hand");

    write_site(project, &["copy: {content: other, dest: /etc/other}"]);
    aplomb(project, "apply").success();
    aplomb(project, "forget fleet /etc/motd /etc/nothing").ends_with(REFUSED).says("has no record");
    aplomb(project, "forget fleet /etc/motd /opt/app site.yml").success().says("Kept 1 record");
    aplomb(project, "drift").ends_with(DRIFT).says("/opt/app/a");
    aplomb(project, "forget fleet /opt --recursive").success();
    aplomb(project, "drift").success();
    assert_eq!(fleet.on("h1", "cat /etc/motd /opt/app/a"), "fixa");

    let inventory = fs::read_to_string(fleet.bed().inventory()).unwrap();
    project.write("hosts", &inventory);
    aplomb(project, "drift -i hosts").success();
    aplomb(project, "forget h2 -i hosts").ends_with(REFUSED).says("still in the inventory");
    project.write(
        "hosts",
        inventory.lines().filter(|line| !line.starts_with("h2")).collect::<Vec<_>>().join("\n"),
    );
    aplomb(project, "drift -i hosts").ends_with(3);
    aplomb(project, "forget h2 -i hosts").success();
    aplomb(project, "drift -i hosts").success();

    fs::remove_file(project.path("site.yml")).unwrap();
    aplomb(project, "explain h1 /etc/other -b").success().says("the project `demo`");
}

fn prune_removes_only_what_runs_made_and_nobody_touched() {
    let fleet = Fleet::up(2, &[]);
    let project = &fleet.project;
    let lasting = [
        "copy: {content: k, dest: /opt/kept}",
        "{copy: {src: '{{ item }}', dest: /opt/}, with_fileglob: 'jobs/*'}",
    ];
    let passing = "{copy: {content: x, dest: '/opt/{{ item }}'}, loop: [plain, edited, held, older]}";
    project.write("files/jobs/job", "j");
    fleet.on("h1", "echo old >/opt/older");
    write_site(project, &[&lasting[..], &[passing]].concat());
    aplomb(project, "apply").success();
    fleet.on("h1", "echo fix >/opt/edited");
    aplomb(project, "hold h1 /opt/held --for 1h --reason wait").success();
    fs::rename(project.path("files/jobs"), project.path("files/work")).unwrap();
    let unknown = "{name: Mystery, command: id, when: inventory_hostname == 'h2'}";
    write_site(project, &[&lasting[..], &[unknown]].concat());
    let left = |host| fleet.on(host, "cd /opt; echo *");

    project.write("aplomb.yml", "");
    aplomb(project, "prune --yes").ends_with(REFUSED).says("without a name");
    project.write("aplomb.yml", "name: demo\n");
    aplomb(project, "prune -l h1 --check").success().says("To remove\n  file:/opt/plain on h1");
    aplomb(project, "prune -l h1")
        .ends_with(REFUSED)
        .says("--yes")
        .says("edited on the host")
        .says("may be a rename");
    let asking = || {
        let mut command = project.command("script");
        command
            .args(["-qec", "\"$APLOMB\" prune -l h1", "/dev/null"])
            .env("APLOMB", env!("CARGO_BIN_EXE_aplomb"));
        command
    };
    converse(&mut asking(), &[("[y/N] ", "")]).ends_with(REFUSED);
    assert_eq!(left("h1"), "edited held job kept older plain");
    converse(&mut asking(), &[("[y/N] ", "y")]).success().says("Removed 1 resource.");
    assert_eq!(left("h1"), "edited held job kept older");

    aplomb(project, "prune --yes").ends_with(REFUSED).says("h2: not fully compared");
    assert_eq!(left("h2"), "edited held job kept older plain");
    project.write(
        "aplomb.yml",
        "{name: demo, drift: {accept: [{task: Mystery, reason: r}, {resource: /opt/older, reason: r}]}}",
    );
    aplomb(project, "prune --yes").success();
    assert_eq!((left("h1"), left("h2")), ("edited held job kept older".into(), "job kept older".into()));
    aplomb(project, "undo").success();
    assert_eq!(left("h2"), "edited held job kept older plain");
}

fn undo_restores_spares_and_says_what_it_cannot() {
    let fleet = Fleet::up(2, &[]);
    let project = &fleet.project;
    let config = |text: &str| format!("{{copy: {{content: {text}, dest: /etc/app.conf}}, notify: note}}");
    aplomb(project, "undo -b").ends_with(REFUSED).says("no run to undo");
    write_site(project, &[&config("one")]);
    aplomb(project, "apply").success();
    write_site(
        project,
        &[&config("two"), "copy: {content: n, dest: /opt/new}", "{name: Make a group, group: {name: crew}}"],
    );
    aplomb(project, "apply").success();
    let state = |host| fleet.on(host, "cat /etc/app.conf; echo :$(cat /root/seen) $(ls /opt)");

    let runs = data(project, "log")["runs"].clone();
    assert_eq!(
        (&runs[0]["hosts"], &runs[0]["changes"], &runs[1]["changes"]),
        (&json!(["h1", "h2"]), &json!(6), &json!(2))
    );
    let id = runs[0]["id"].as_str().unwrap();
    aplomb(project, &format!("log {id} site.yml")).success().says("file:/opt/new on h1, h2: created");
    aplomb(project, "log nonsense").ends_with(REFUSED);
    aplomb(project, "undo --check").success().says("To restore");
    assert_eq!(state("h1"), "two:onetwo new");

    let undone =
        aplomb(project, "undo --limit h1").success().says("Cannot be taken back\n  group:crew on h1");
    undone.says("Everything reversible was restored").says("note on h1: ran");
    assert_eq!((state("h1"), state("h2")), ("one:onetwoone".into(), "two:onetwo new".into()));
    aplomb(project, "log").success().says("undone on h1");

    fleet.on("h2", "echo fix >/opt/new");
    aplomb(project, "undo site.yml")
        .ends_with(REFUSED)
        .says("Not everything was restored")
        .says("file:/opt/new on h2: it has changed");
    assert_eq!(state("h2"), "one:onetwoone new");
    aplomb(project, &format!("undo {id}")).ends_with(REFUSED).says("already undone");
    aplomb(project, "undo --check").success().says(runs[1]["id"].as_str().unwrap());
}

fn undo_finds_the_machines_that_a_run_delegated_to() {
    let fleet = Fleet::up(2, &[]);
    let (project, note) = (&fleet.project, fleet.project.scratch().join("note"));
    let tasks = "[{copy: {content: x, dest: /opt/lent}, delegate_to: h2}, {copy: {content: x, dest: NOTE}, delegate_to: localhost}]";
    project.write(
        "site.yml",
        format!("- {{hosts: h1, tasks: {}}}", tasks.replace("NOTE", &note.to_string_lossy())),
    );
    aplomb(project, "apply").success();
    assert_eq!(data(project, "log")["runs"][0]["hosts"], json!(["h2", "localhost"]));
    aplomb(project, "explain h2 /opt/lent").success().says("for the host h1");
    aplomb(project, "undo").success().says("Everything was restored: 2 resources");
    assert_eq!((fleet.on("h2", "ls /opt"), note.exists()), (String::new(), false));
}

fn adopt_brings_copies_and_unmanaged_files_in() {
    let fleet = Fleet::up(2, &[]);
    let project = &fleet.project;
    for (name, content) in [
        ("files/a", "a\n"),
        ("files/tree/sub/b", "b\n"),
        ("files/quiet", "q\n"),
        ("roles/jobs/tasks/main.yml", ""),
    ] {
        project.write(name, content);
    }
    let tasks = [
        "copy: {src: a, dest: /opt/a, mode: '0644'}",
        "copy: {src: tree, dest: /opt}",
        "copy: {content: inline, dest: /opt/inline}",
        "{copy: {src: quiet, dest: /opt/quiet}, no_log: true}",
        "copy: {src: sealed, dest: /opt/sealed}",
    ];
    project.write("files/sealed", VAULT);
    project.write("password", "opensesame");
    project.write("ansible.cfg", "[defaults]\nvault_password_file = password\n");
    write_site(project, &tasks);
    aplomb(project, "apply").success();
    aplomb(project, "adopt h1 /opt/a").ends_with(REFUSED).says("already as the repository wants");
    aplomb(project, "adopt fleet /opt/a").ends_with(REFUSED).says("matches 2 hosts");

    fleet.on("h1", r"cd /opt; printf '\0\377' >a; chmod 600 a; echo B >tree/sub/b");
    aplomb(project, "adopt h1 /opt/a").ends_with(REFUSED).says("its mode is 0600");
    fleet.on("h1", "chmod 644 /opt/a");
    aplomb(project, "adopt h1 /opt/a").success().says("/opt/a on h2");
    aplomb(project, "hold h1 /opt/tree/sub/b --for 1h --reason r").success();
    aplomb(project, "adopt h1 /opt/tree/sub/b").success().says("still held");
    aplomb(project, "release h1 /opt/tree/sub/b").success();
    assert_eq!(
        (fs::read(project.path("files/a")).unwrap(), read(project, "files/tree/sub/b")),
        (vec![0, 255], "B\n".into())
    );
    aplomb(project, "drift -l h1").success();
    project.write("files/a", "later\n");
    aplomb(project, "adopt h1 /opt/a").ends_with(REFUSED).says("was not edited");
    aplomb(project, "apply").success();
    aplomb(project, "drift").success();

    fleet.on("h1", "cd /opt; echo run >'odd job'; chmod 750 'odd job'; echo x >/root/a; ssh-keygen -qN '' -t ed25519 -f key");
    let adopted = aplomb(project, "adopt h1 '/opt/odd job'").success().says("mode: \"0750\"");
    assert_eq!(fs::metadata(project.path("files/odd job")).unwrap().permissions().mode() & 0o777, 0o750);
    project.write("task.yml", &adopted.stdout[adopted.stdout.find("- name").unwrap()..]);
    write_site(project, &[&tasks[..], &["import_tasks: task.yml"]].concat());
    aplomb(project, "drift -l h1").success();
    aplomb(project, "adopt h1 /root/a --role jbos").ends_with(REFUSED).says("did you mean `jobs`?");
    aplomb(project, "adopt h1 /root/a --role jobs").success();
    assert_eq!(read(project, "roles/jobs/files/a"), "x\n");

    fleet.on("h1", "cd /opt; echo edit | tee inline quiet sealed");
    for (file, why) in [
        ("/root/a", "files/a exists already"),
        ("/opt/inline", "its content is in the task"),
        ("/opt/quiet", "secrets are never adopted"),
        ("/opt/sealed", "secrets are never adopted"),
        ("/opt/key", "private key"),
        ("/opt/tree", "not a regular file"),
    ] {
        aplomb(project, &format!("adopt h1 {file}")).ends_with(REFUSED).says(why);
    }
    assert_eq!([read(project, "files/a"), read(project, "files/quiet")], ["later\n", "q\n"]);
}

fn adopt_patches_a_template_or_leaves_it_alone() {
    let fleet = Fleet::up(2, &[]);
    let project = &fleet.project;
    let template =
        "top\nname={{ inventory_hostname }}\n{% for _ in range(copies) %}\nslot\n{% endfor %}\nlimit=1\n";
    project.write("templates/app.j2", template);
    project.write("host_vars/h1.yml", "copies: 1");
    project.write("host_vars/h2.yml", "copies: 2");
    write_site(
        project,
        &["template: {src: app.j2, dest: /etc/app.conf}", "lineinfile: {path: /etc/app.conf, line: added}"],
    );
    aplomb(project, "apply").success();
    fleet.on("h1", "cp /etc/app.conf /root/applied");
    let adopt_after = |edit: &str| {
        fleet.on("h1", &format!("sed '{edit}' /root/applied >/etc/app.conf"));
        aplomb(project, "adopt h1 /etc/app.conf")
    };
    for (edit, why) in [
        ("s/name=h1/name=x/", "templates/app.j2:2 is `name={{ inventory_hostname }}`"),
        ("s/slot/place/", "on h2 would change by more than the edit"),
        ("s/added/altered/", "a later task edits the file too (site.yml:7)"),
    ] {
        adopt_after(edit).ends_with(REFUSED).says(why);
        assert_eq!(read(project, "templates/app.j2"), template);
    }

    adopt_after(r"s/limit=1/limit=2\ncount=${#all}/").success().says("/etc/app.conf on h2");
    let patched = template.replace("limit=1\n", "limit=2\ncount=${{ '{#' }}all}\n");
    assert_eq!(read(project, "templates/app.j2"), patched);
    aplomb(project, "drift -l h1").success();
    aplomb(project, "apply").success();
    assert_eq!(fleet.on("h2", "xargs </etc/app.conf"), "top name=h2 slot slot limit=2 count=${#all} added");

    fleet.on("h1", "cp /etc/app.conf /root/applied");
    project.write("templates/app.j2", patched.replace("top", "theirs"));
    adopt_after("s/top/ours/").ends_with(REFUSED).says("where the repository has changed too");
    adopt_after("s/limit=2/limit=3/").success().says("had changed too");
    aplomb(project, "apply").success();
    assert_eq!(fleet.on("h1", "xargs </etc/app.conf"), "theirs name=h1 slot limit=3 count=${#all} added");
}
