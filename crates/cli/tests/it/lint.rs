//! `aplomb lint` as a user meets it. Each rule has its table of cases in the `lint` crate.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Project, Run, in_repository, python_tool};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_rename_leaves_no_dead_path_unnoticed,
        twin_scripts_are_named_in_pairs,
        a_twin_without_configuration_is_named,
        dead_variables_and_handlers_are_named,
        the_summary_says_what_runs_and_what_is_compared,
        ansible_core_tells_a_typo_from_a_bridged_module,
        nothing_is_run_and_no_password_is_needed,
        a_named_playbook_narrows_the_tasks,
        a_rulebook_is_no_playbook,
        invalid_input_is_never_green,
        a_closed_folder_is_a_finding,
        sarif_names_the_rule_and_the_place,
        every_rule_is_in_the_manual,
        the_benchmark_runs,
    ]
}

const SITE: &str = "- hosts: dns\n  roles: [jobs]\n";
const TASKS: &str = "roles/jobs/tasks/main.yml";

/// Nothing is wrong with it.
fn homelab() -> Project {
    let project = Project::new();
    project.write("site.yml", SITE);
    project.write("inventory.ini", "[dns]\ndns1\ndns2\n");
    project.write("group_vars/dns.yml", "zone: lab\n");
    project.write(TASKS, "- copy: {src: audit.sh, dest: /root/}\n  notify: Restart cron\n");
    project.write(
        "roles/jobs/handlers/main.yml",
        "- name: Restart cron\n  service: {name: cron, state: restarted}\n",
    );
    project.write("roles/jobs/files/audit.sh", "#!/bin/sh\ndf\n");
    project
}

fn lint(project: &Project, code: i32) -> Run {
    project.aplomb(&["lint"]).ends_with(code)
}

fn report(run: Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap()
}

fn git(project: &Project, words: &str) -> String {
    let author = ["-c", "user.name=t", "-c", "user.email=t@example.org"];
    Run::of(project.command("git").args(author).args(words.split(' '))).success().stdout
}

fn a_rename_leaves_no_dead_path_unnoticed() {
    let project = homelab();
    project.write("pihole/compose.yml", "services: {}\n");
    project.write(".gitignore", "pihole/.env\n");
    project.write(".github/workflows/ci.yml", "on:\n  push:\n    paths: ['pihole/**']\n");
    project.write("seal.sh", "for file in pihole/*.yml; do sops -e \"$file\"; done\n");
    lint(&project, 0).says("there is no Git history");
    for words in ["init", "add -A", "commit -m Start"] {
        git(&project, words);
    }
    assert!(lint(&project, 0).stdout.ends_with("compare\n\nNo findings.\n"));
    git(&project, "mv pihole resolver");
    lint(&project, 2).says("not committed yet");
    git(&project, "commit -m Rename");
    let commit = format!(
        "commit {} (Rename) moved pihole, which is now resolver",
        &git(&project, "rev-parse HEAD")[..10]
    );
    lint(&project, 2)
        .says(".gitignore:1")
        .says("ci.yml:3")
        .says("seal.sh:1")
        .says(&commit)
        .says("3 warnings");
}

fn twin_scripts_are_named_in_pairs() {
    let project = homelab();
    project.write("old/audit.sh", "#!/bin/sh\ndu\n");
    project.write("bin/disk.sh", "#!/bin/sh\ndf\n");
    lint(&project, 2)
        .says("old/audit.sh\n  roles/jobs/files/audit.sh has the same name and other content")
        .says("bin/disk.sh\n  roles/jobs/files/audit.sh has the same content under another name");
}

fn a_twin_without_configuration_is_named() {
    let project = homelab();
    project.write("adguard/dns1/AdGuardHome.yaml", "");
    lint(&project, 2).says("`dns2` has no file in the repository, but its twin `dns1` has adguard/dns1/");
    project.write("adguard/dns2/AdGuardHome.yaml", "");
    lint(&project, 0);
    project.write("site.yml", SITE.replace("dns", "dns1"));
    lint(&project, 2).says("inventory.ini:3\n  no play runs on `dns2`");
}

fn dead_variables_and_handlers_are_named() {
    let project = homelab();
    project.write("group_vars/dsn.yml", "");
    project.write("group_vars/dns/main.yml", "");
    project.write(TASKS, "- copy: {src: audit.sh, dest: /root/}\n  notify: restart cron\n");
    let findings = &report(project.aplomb(&["lint", "--format", "json"]).ends_with(2))["findings"];
    let brief = |finding: &Value| json!([finding["rule"], finding["path"], finding["line"], finding["hint"]]);
    let expected = json!([
        ["missing-handler", TASKS, 2, "did you mean `Restart cron`?"],
        ["shadowed-file", "group_vars/dns.yml", null, null],
        ["unmatched-vars", "group_vars/dsn.yml", null, "did you mean `dns`?"],
    ]);
    assert_eq!(findings.as_array().unwrap().iter().map(brief).collect::<Value>(), expected);
}

fn the_summary_says_what_runs_and_what_is_compared() {
    let project = homelab();
    let tasks = "
        - script: audit.sh
        - {name: Status, command: status}
        - {name: Prune, shell: prune}
        - {command: make creates=/built}
        - {command: id, check_mode: false}
        - {name: Post, uri: {url: 'http://localhost', method: POST}}
        - community.general.ufw: {rule: allow}
        - debug: {msg: '{{ zone | shout }}'}
        - action: '{{ module }}'";
    project.write(TASKS, tasks);
    project.write(
        "aplomb.yml",
        "drift:\n  probes: [Status, Post]\n  accept: [{task: 'jobs : Prune', reason: R}]\n",
    );
    let run = |words: &[&str]| {
        Run::of(project.aplomb_command().args(words).env("APLOMB_PYTHON", "/nonexistent")).success()
    };
    let expected = json!({
        "playbooks": 1, "roles": 1, "inventories": 1, "hosts": 2, "sealed": 0,
        "tasks": 10, "native": 7, "bridged": 2, "undecided": 1, "bridge_installed": false,
        "needs_bridge": [
            {"plugin": "filter shout", "missing": true, "sources": [format!("{TASKS}:9")]},
            {"plugin": "module community.general.ufw", "missing": true, "sources": [format!("{TASKS}:8")]},
        ],
        "not_compared": [
            {"source": format!("{TASKS}:2"), "task": null, "module": "script"},
            {"source": format!("{TASKS}:7"), "task": "Post", "module": "uri"},
        ],
        "probes": 1, "accepted": 1,
    });
    assert_eq!(report(run(&["lint", "--format", "json"]))["summary"], expected);
    run(&["lint", "-v"])
        .says("2  through the Python bridge, which is not installed")
        .says("main.yml:7  Post");
}

fn ansible_core_tells_a_typo_from_a_bridged_module() {
    let project = homelab();
    let tasks = "- cpy: src=audit.sh\n- script: audit.sh\n- file: {path: /a, stat: absent, more: '{{ a | d(omit) }}'}\n\
                 - iptables: {chain: INPUT}\n- no.such.module:\n- ping: {more: '{{ a | d(omit) }}'}\n";
    project.write(TASKS, tasks);
    Run::of(project.aplomb_command().arg("lint").env("APLOMB_PYTHON", python_tool("python")))
        .ends_with(2)
        .says("which is installed\n        iptables (1)\n        not installed: cpy (1), no.such.module (1)")
        .says("did you mean `copy`?")
        .says("did you mean `state`?")
        .says("2 errors.");
}

fn nothing_is_run_and_no_password_is_needed() {
    let project = homelab();
    let (marker, vault) = (project.path("ran"), "$ANSIBLE_VAULT;1.1;AES256\n00\n");
    for script in ["inventory/cloud.sh", "password"] {
        project.write(script, format!("#!/bin/sh\ntouch {} # {script}\n", marker.display()));
        fs::set_permissions(project.path(script), PermissionsExt::from_mode(0o755)).unwrap();
    }
    project.write(
        "ansible.cfg",
        "[defaults]\ninventory = inventory,inventory.ini\nvault_password_file = password\n",
    );
    project.write("vars_plugins/own.py", format!("open('{}', 'w')\n", marker.display()));
    project.write("group_vars/all.yml", vault);
    project.write("roles/jobs/vars/main.yml", vault);
    let lookup = format!("\"{{{{ lookup('pipe', 'touch {}') }}}}\"", marker.display());
    project.write(TASKS, format!("- import_tasks: {lookup}\n- copy: {{src: {lookup}, dest: /a}}\n"));
    lint(&project, 0)
        .says("Skipped 2 sealed files")
        .says("the inventory inventory is dynamic")
        .says("1 note.");
    assert!(!marker.exists());
}

fn a_rulebook_is_no_playbook() {
    let project = Project::new();
    project.copy_from(&crate::support::in_repository("examples/alert-restart"));
    lint(&project, 0).says("in 1 playbook");
}

fn a_named_playbook_narrows_the_tasks() {
    let project = homelab();
    project.write("files/used.txt", "");
    project
        .write("other.yml", "- hosts: all\n  tasks: [copy: src=gone dest=/a, copy: src=used.txt dest=/b]\n");
    lint(&project, 2).says("Read 4 tasks in 2 playbooks and 1 role, for 2 hosts.");
    project.aplomb(&["lint", "site.yml"]).success().says("Read 2 tasks in 1 playbook");
    project.write(
        "aplomb.yml",
        "lint:\n  ignore:\n  - {rule: missing-source, path: other.yml, reason: Later}\n",
    );
    lint(&project, 0).says("No findings; 1 set aside by lint.ignore.");
    project.aplomb(&["lint", "site.yml", "-i", "a,b,c"]).success().says("for 3 hosts");
}

fn invalid_input_is_never_green() {
    let empty = Project::new();
    lint(&empty, 1).says("there is no playbook and no role");
    assert_eq!(report(empty.aplomb(&["lint", "--format", "json"]).ends_with(1))["result"], "invalid");
    let project = homelab();
    project.aplomb(&["lint", "stie.yml"]).ends_with(1).says("stie.yml");
    project.aplomb(&["lint", "-i", "gone.ini"]).ends_with(1).says("gone.ini");
    for (entry, message) in [
        ("{rule: unused-fle, reason: R}", "did you mean `unused-file`?"),
        ("{rule: unused-file}", "`reason` must say why"),
        ("{rule: unused-file, path: [], reason: R}", "`path` names no file"),
    ] {
        project.write("aplomb.yml", format!("lint:\n  ignore:\n  - {entry}\n"));
        lint(&project, 1).says("aplomb.yml:3").says(message);
    }
}

fn a_closed_folder_is_a_finding() {
    let mut project = homelab();
    project.write("playbooks/db.yml", SITE);
    if crate::support::is_root() {
        project.drop_privileges();
    }
    fs::set_permissions(project.path("playbooks"), PermissionsExt::from_mode(0o000)).unwrap();
    lint(&project, 2).says("error[load-error] playbooks\n  this cannot be read: permission denied");
}

fn sarif_names_the_rule_and_the_place() {
    let project = homelab();
    project.write("roles/jobs/files/old é.txt", "");
    let sarif = report(project.aplomb(&["lint", "--format", "sarif"]).ends_with(2));
    let (run, result) = (&sarif["runs"][0], &sarif["runs"][0]["results"][0]);
    assert_eq!((&sarif["version"], &result["level"]), (&json!("2.1.0"), &json!("warning")));
    assert_eq!(
        run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
        "unused-file"
    );
    let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!(uri, "roles/jobs/files/old%20%C3%A9.txt");
    let failed = report(Project::new().aplomb(&["lint", "--format", "sarif"]).ends_with(1));
    assert_eq!(failed["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

fn every_rule_is_in_the_manual() {
    let manual = fs::read_to_string(in_repository("docs/lint.md")).unwrap();
    for rule in aplomb_lint::rules::RULES {
        assert!(manual.contains(&format!("| `{}` |", rule.id)), "{}", rule.id);
    }
}

fn the_benchmark_runs() {
    let words =
        ["--aplomb", env!("CARGO_BIN_EXE_aplomb"), "--tasks", "300", "--commits", "20", "--repetitions", "1"];
    Run::of(Project::new().command(in_repository("bench/lint")).args(words)).success().says("| 300 |");
}
