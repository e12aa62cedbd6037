//! The benchmark's project, applied to real hosts.

use libtest_mimic::Trial;

use crate::support::{Bed, Project, Run, in_repository, python_tool};

pub fn tests() -> Vec<Trial> {
    host_tests![
        ansible_finds_nothing_to_change_after_aplomb,
        aplomb_finds_nothing_to_change_after_ansible,
        converges_without_python,
        converges_through_sudo,
        converges_through_sudo_with_a_password,
    ]
}

/// The tasks that change a fresh host.
const FIRST_CHANGES: u32 = 29;

pub fn workload(hosts: usize, options: &[&str]) -> Project {
    let project = Project::on(Bed::up(hosts, options));
    Run::of(project.command(python_tool("python")).arg(in_repository("bench/make-manifest")).arg("."))
        .success();
    project
}

fn aplomb(project: &Project, flags: &[&str]) -> Run {
    project.aplomb(&[&["apply", "site.yml"], flags].concat())
}

/// With Mitogen, which runs the same modules in a sixth of the time.
fn ansible(project: &Project) -> Run {
    let locate = "import ansible_mitogen; print(ansible_mitogen.__path__[0] + '/plugins/strategy', end='')";
    let plugins = Run::of(project.command(python_tool("python")).args(["-c", locate])).success().stdout;
    let mut command = project.command(python_tool("ansible-playbook"));
    Run::of(
        command
            .arg("site.yml")
            .env("ANSIBLE_STRATEGY", "mitogen_linear")
            .env("ANSIBLE_STRATEGY_PLUGINS", plugins),
    )
}

#[track_caller]
fn assert_changed(run: Run, counts: &[u32]) {
    let run = run.success();
    assert_eq!(run.recap().values().map(|host| host["changed"]).collect::<Vec<_>>(), counts, "{run}");
}

#[track_caller]
fn assert_converges(project: &Project, flags: &[&str]) {
    assert_changed(aplomb(project, flags), &[FIRST_CHANGES; 2]);
    assert_changed(aplomb(project, flags), &[0; 2]);
    let state = "systemctl is-active job-022.timer; stat -c %U:%a /usr/local/bin/job-033.sh; id -un backup-job; \
                 grep peers /etc/apps/app11/app.conf";
    let state = project.bed().unwrap().shell("h2", state).success().stdout;
    assert_eq!(state, "active\nroot:755\nbackup-job\npeers = h1\n");
}

fn ansible_finds_nothing_to_change_after_aplomb() {
    let project = workload(1, &[]);
    assert_changed(aplomb(&project, &[]), &[FIRST_CHANGES]);
    assert_changed(ansible(&project), &[0]);
}

fn aplomb_finds_nothing_to_change_after_ansible() {
    let project = workload(1, &[]);
    assert_changed(ansible(&project), &[FIRST_CHANGES]);
    assert_changed(aplomb(&project, &[]), &[0]);
}

fn converges_without_python() {
    let project = workload(2, &["--no-python"]);
    project.bed().unwrap().shell("h1", "! command -v python3").success();
    assert_converges(&project, &[]);
}

fn converges_through_sudo() {
    assert_converges(&workload(2, &[]), &["--user", "admin", "--become"]);
}

fn converges_through_sudo_with_a_password() {
    let flags = ["--user", "guarded", "--become", "-e", "ansible_become_password=guarded-secret"];
    assert_converges(&workload(2, &[]), &flags);
}
