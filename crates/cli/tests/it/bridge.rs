//! The Python bridge, where there is no run of Ansible to compare with. The cases named `bridge-*` have the rest.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use libtest_mimic::Trial;

use crate::support::{Project, Run, in_repository, python_tool, wait_until};

pub fn tests() -> Vec<Trial> {
    tests![
        a_native_run_starts_no_python,
        says_what_to_install,
        finds_the_python_of_a_real_ansible,
        refuses_what_python_lacks_too,
        a_missing_parameter_goes_to_python,
        the_module_path_flag_finds_modules,
        events_say_which_tasks_ran_in_python,
        secrets_stay_masked,
        a_lost_plugin_fails_its_task,
        python_ends_with_a_killed_run,
        hosts_run_side_by_side,
        drift_runs_check_mode,
        drift_lets_no_plugin_write,
        the_ledger_hears_of_bridged_writes,
    ]
}

/// A local host, these tasks, and the plugins of a case.
fn project(tasks: &str) -> Project {
    let project = Project::new();
    project.copy_from(&in_repository("tests/cases/bridge-modules"));
    project.write("ansible.cfg", "[defaults]\ninventory = hosts\n");
    project.write("hosts", "node1 ansible_connection=local\n");
    write_tasks(&project, tasks);
    project
}

fn write_tasks(project: &Project, tasks: &str) {
    project.write("site.yml", format!("- hosts: all\n  gather_facts: false\n  tasks: [{tasks}]\n"));
}

fn write_action(project: &Project, name: &str, body: &str) {
    let head = "import os, pathlib, subprocess, time\nfrom ansible.plugins.action import ActionBase\n\
        class ActionModule(ActionBase):\n  def run(self, tmp=None, task_vars=None):";
    project.write(&format!("action_plugins/{name}.py"), format!("{head}\n    {body}\n    return {{}}\n"));
}

fn bridged(project: &Project, args: &[&str]) -> Run {
    Run::of(project.aplomb_command().args(args).env("APLOMB_PYTHON", python_tool("python")))
}

fn a_native_run_starts_no_python() {
    let project = project("{ping: }, {debug: {msg: \"{{ 'a' | upper }}\"}}");
    project.write("python", "#!/bin/sh\ntouch started\n");
    Run::of(project.command("chmod").args(["+x", "python"])).success();
    let apply = || Run::of(project.aplomb_command().arg("apply").env("APLOMB_PYTHON", "./python"));
    assert!(!apply().success().stdout.contains("Python"));
    assert!(!project.path("started").exists());
    write_tasks(&project, "{note: }");
    apply().ends_with(4).says("could not load ansible-core");
    assert!(project.path("started").exists());
}

fn says_what_to_install() {
    let project = project("{community.general.ufw: }");
    Run::of(project.command(python_tool("python")).args(["-m", "venv", "--without-pip", "bare"])).success();
    let run = Run::of(project.aplomb_command().arg("apply").env("APLOMB_PYTHON", "bare/bin/python"));
    run.ends_with(4)
        .says("site.yml:3")
        .says("community.general.ufw")
        .says("has no ansible-core")
        .says("pipx");
}

fn finds_the_python_of_a_real_ansible() {
    let project = project("{note: {path: out, text: a}}");
    fs::create_dir(project.path("bin")).unwrap();
    symlink(env!("CARGO_BIN_EXE_aplomb"), project.path("bin/ansible-playbook")).unwrap();
    let path = format!("{}:{}:/usr/bin:/bin", project.path("bin").display(), python_tool("").display());
    let run = Run::of(project.command("ansible-playbook").arg("site.yml").env("PATH", path));
    run.success().says("Ran in Python: module note");
}

fn refuses_what_python_lacks_too() {
    let project = project("");
    for (task, code, said) in [
        ("{lineinfle: }", 4, "did you mean `lineinfile`?"),
        ("{no.such.module: }", 4, "ansible-galaxy collection install no.such"),
        ("{file: {pth: a}}", 2, "did you mean `path`?"),
        ("{debug: {msg: '{{ 1 | uper }}'}}", 2, "did you mean `upper`?"),
        ("{debug: {msg: \"{{ lookup('envv', errors='ignore') }}\"}}", 2, "did you mean `env`?"),
        ("{note: , vars: {ansible_connection: winrm}, delegate_to: node1}", 2, "Windows"),
    ] {
        write_tasks(&project, task);
        bridged(&project, &["apply"]).ends_with(code).says(said);
    }
}

fn a_missing_parameter_goes_to_python() {
    let project = project("{package: {use: note, path: out, text: a}}");
    bridged(&project, &["apply"]).success().says("module ansible.builtin.package");
    assert_eq!(fs::read_to_string(project.path("out")).unwrap(), "a");

    let newer = "#!/usr/bin/python\nDOCUMENTATION = 'options: {novel: {}}'\n\
        from ansible.module_utils.basic import AnsibleModule\nAnsibleModule({'novel': {}}).exit_json()\n";
    project.write("collections/ansible_collections/community/general/plugins/modules/ini_file.py", newer);
    write_tasks(&project, "{community.general.ini_file: {novel: 1}}");
    bridged(&project, &["apply"]).success().says("Ran in Python: module community.general.ini_file");
    write_tasks(&project, "{community.general.ini_file: {path: a.ini, section: s, option: o, value: v}}");
    assert!(!bridged(&project, &["apply"]).success().stdout.contains("Python"));
}

fn the_module_path_flag_finds_modules() {
    let project = project("{elsewhere: }");
    project.write("my modules/elsewhere.sh", "#!/bin/sh\n# WANT_JSON\necho '{\"changed\": true}'\n");
    bridged(&project, &["apply"]).ends_with(4);
    for folders in ["my modules", "missing:my modules"] {
        assert_eq!(bridged(&project, &["apply", "-M", folders]).success().recap()["node1"]["changed"], 1);
    }
    bridged(&project, &["run", "all", "-M", "my modules", "-m", "elsewhere"]).success().says("CHANGED");
}

fn events_say_which_tasks_ran_in_python() {
    let run = bridged(&project("{ping: }, {blind: }"), &["apply", "--format", "json"]).success();
    let results = run.stdout.lines().filter(|line| line.contains(r#""event":"result""#));
    assert_eq!(results.map(|line| line.contains(r#""bridged":true"#)).collect::<Vec<_>>(), [false, true]);
}

fn secrets_stay_masked() {
    let project = project("{note: {path: out, text: a, token: hush-hush}, register: r}, {debug: {var: r}}");
    let run = bridged(&project, &["apply", "-v"]).success().says("token");
    assert!(!run.to_string().contains("hush-hush"), "{run}");

    project.write("password", "open");
    project.write("sealed", "from-the-vault");
    let seal = ["encrypt", "--vault-password-file", "password", "sealed"];
    Run::of(project.command(python_tool("ansible-vault")).args(seal)).success();
    write_action(&project, "tell", "self._display.warning(self._loader.get_text_file_contents('sealed'))");
    write_tasks(&project, "{tell: }");
    let run = bridged(&project, &["apply", "--vault-password-file", "password"]).success().says("********");
    assert!(!run.to_string().contains("from-the-vault"), "{run}");
}

fn a_lost_plugin_fails_its_task() {
    let project = project("");
    for (body, keyword, said) in [
        ("os.write(2, b'last words'); os._exit(1)", "", "the Python bridge ended unexpectedly: last words"),
        ("time.sleep(600)", "timeout: 1", "Timed out after 1 second"),
        ("time.sleep(600)", "", "gave no answer in 10 seconds"),
    ] {
        write_action(&project, "odd", body);
        write_tasks(&project, &format!("{{odd: , ignore_errors: true, {keyword}}}, {{peek: }}"));
        let mut command = project.aplomb_command();
        command.arg("apply").env("APLOMB_PYTHON", python_tool("python")).env("APLOMB_BRIDGE_TIMEOUT", "10");
        assert_eq!(Run::of(&mut command).success().says(said).recap()["node1"]["ignored"], 1);
    }
}

fn python_ends_with_a_killed_run() {
    let project = project("{stay: }");
    let body = "child = subprocess.Popen(['sleep', '600']); server = os.getppid()\n    \
        run = open(f'/proc/{server}/stat').read().split()[3]\n    \
        open('new', 'w').write(f'{run} {server} {os.getpid()} {child.pid}'); os.rename('new', 'ids'); child.wait()";
    write_action(&project, "stay", body);
    let mut command = project.aplomb_command();
    command.arg("apply").env("APLOMB_PYTHON", python_tool("python")).stdout(Stdio::null());
    let mut run = command.spawn().unwrap();
    wait_until("the plugin starts", || project.path("ids").exists());
    let ids = fs::read_to_string(project.path("ids")).unwrap();
    Run::of(project.command("kill").arg("-KILL").args(ids.split(' ').next())).success();
    run.wait().unwrap();
    let is_gone = |id| fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default().is_empty();
    wait_until("Python ends", || ids.split(' ').all(is_gone));
    assert_eq!(fs::read_dir(project.scratch().join("tmp")).unwrap().count(), 0);
}

fn hosts_run_side_by_side() {
    let project = project("{meet: , timeout: 120}");
    project.write("hosts", "node[1:3] ansible_connection=local\n");
    let body = "pathlib.Path(task_vars['inventory_hostname']).touch()\n    \
        while not all(map(os.path.exists, task_vars['groups']['all'])): time.sleep(0.05)";
    write_action(&project, "meet", body);
    bridged(&project, &["apply"]).success();
}

fn drift_runs_check_mode() {
    let project = project("{note: {path: out, text: a}}");
    bridged(&project, &["drift"]).ends_with(2).says("site.yml:3");
    assert!(!project.path("out").exists());
    bridged(&project, &["apply"]).success();
    bridged(&project, &["drift"]).ends_with(0);
    write_tasks(&project, "{note: {path: out, text: b}, changed_when: false, check_mode: false}");
    bridged(&project, &["drift"]).ends_with(0);
    assert_eq!(fs::read_to_string(project.path("out")).unwrap(), "a");
    write_tasks(&project, "{blind: }");
    bridged(&project, &["drift"]).ends_with(3).says("has no check mode");
    write_tasks(&project, "{name: Look, blind: }");
    project.write("aplomb.yml", "drift: {probes: [Look]}\n");
    bridged(&project, &["drift"]).ends_with(0);
}

fn drift_lets_no_plugin_write() {
    let project = project("{rash: }");
    project.write("library/old", "#!/bin/sh\ntouch out; echo {}\n");
    for (body, why) in [
        ("self._low_level_execute_command('touch out')", "runs a command"),
        ("self._transfer_data(os.path.abspath('out'), 'a')", "writes a file on the host"),
        ("try: open('out', 'w')\n    except Exception: pass", "writes a file on the controller"),
        ("subprocess.run(['touch', 'out'])", "starts a program"),
        ("self._execute_module('old', {}, task_vars=task_vars)", "may ignore check mode"),
        (
            "self._task.check_mode = False; self._execute_module('note', {'path': 'out', 'text': 'a'}, task_vars=task_vars)",
            "turns check mode off",
        ),
    ] {
        write_action(&project, "rash", body);
        bridged(&project, &["drift"]).ends_with(3).says(why);
        assert!(!project.path("out").exists(), "{body}");
    }
}

fn the_ledger_hears_of_bridged_writes() {
    let project = project("{note: {path: '{{ playbook_dir }}/out', text: bridged}}");
    project.write("out", "found there");
    bridged(&project, &["apply"]).success();
    Run::of(project.command("grep").args(["-rqx", "found there"]).arg(project.scratch().join("ledger")))
        .success();

    project.write("out", "hotfix");
    let file = project.path("out").display().to_string();
    bridged(&project, &["hold", "node1", &file, "--for", "1h", "--reason", "outage"]).success();
    bridged(&project, &["apply"]).success().says("outage");
    assert_eq!(fs::read_to_string(&file).unwrap(), "hotfix");
    bridged(&project, &["drift"]).ends_with(0);
    bridged(&project, &["release", "node1", &file]).success();

    // What a bridged task makes of a managed file is no hand edit.
    let tasks =
        "{copy: {dest: '{{ playbook_dir }}/out', content: native}}, {note: {path: out, text: bridged}}";
    write_tasks(&project, tasks);
    for _ in 0..2 {
        assert_eq!(bridged(&project, &["apply"]).success().recap()["node1"]["changed"], 2);
    }
}
