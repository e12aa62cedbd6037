//! Each way in which a run can look fine while the machines are not.

use libtest_mimic::Trial;

use super::{copy, lab};

pub fn tests() -> Vec<Trial> {
    host_tests![
        a_dry_run_that_finds_changes,
        a_repair_that_depends_on_a_skipped_command,
        a_renamed_folder_behind_a_glob,
        a_host_that_is_unreachable_or_has_left,
        a_hotfix_on_the_host,
        a_stale_copy_of_the_same_name,
        a_fix_that_reached_one_twin,
        scripts_that_are_in_no_repository,
        a_removed_task,
        two_roles_that_write_one_file,
        a_failure_between_a_change_and_its_handler,
        a_file_that_a_later_task_edits,
        a_dry_run_that_writes,
        a_play_that_no_longer_matches,
        a_file_that_only_a_handler_writes,
    ]
}

const COMMIT: &str = "git init -q; git add -A; git -c user.name=t -c user.email=t@example.org commit -qm";

fn a_dry_run_that_finds_changes() {
    let lab = lab(2, &[&copy("a", "one")]);
    let found = lab.finds(&["pending h1 file:/srv/a", "pending h2 file:/srv/a"]);
    assert_eq!([&found[0]["reason"], &found[0]["source"]], ["never-applied", "play.yml:4"]);
    lab.ok("aplomb apply --check").says("Check: drift: ");
    lab.follow("", "apply it", "");
    lab.ok("aplomb drift").says("agrees: nothing differs\nCompared 2 operations on 2 hosts.\n");

    lab.write_play(&[&copy("a", "two")]);
    lab.on("h2", "printf three >/srv/a");
    let found = lab.finds(&["pending h1 file:/srv/a", "conflict h2 file:/srv/a"]);
    assert!(!found.to_string().contains("three"), "{found}");
    let found = lab.finds_with("--diff -l h2", &["conflict h2 file:/srv/a"]);
    assert_eq!(found[0]["content"], serde_json::json!({"applied": "one", "live": "three", "wanted": "two"}));
    lab.sh("aplomb drift").ends_with(2).says("(last applied -> live)").says("(last applied -> repository)");
}

fn a_repair_that_depends_on_a_skipped_command() {
    let repair = [
        "{set_fact: {broken: '{{ status.rc != 0 }}'}}",
        "{name: Repair, copy: {dest: /srv/repaired, content: x}, when: broken}",
        "{name: Never, command: 'false', when: false}",
        &copy("a", "one"),
    ];
    let status = |keyword: &str| {
        format!(
            "{{name: Status, command: test -e /srv/healthy, register: status, failed_when: false, {keyword}}}"
        )
    };
    let lab = lab(1, &[&[status("changed_when: false").as_str()], &repair[..]].concat());
    lab.on("h1", "touch /srv/healthy");
    lab.ok("aplomb apply");
    lab.on("h1", "rm /srv/healthy");
    let found = lab.finds(&["unknown h1 Status", "unknown h1 Repair"]);
    assert_eq!([&found[0]["reason"], &found[1]["reason"]], ["not-comparable", "depends"]);
    lab.sh("aplomb drift").says("Not compared: 2 tasks.");
    lab.ok("aplomb apply --check").says("Check: unknown: ");

    lab.write_play(&[&[status("check_mode: false").as_str()], &repair[..]].concat());
    lab.finds(&["pending h1 file:/srv/repaired"]);

    let guarded = [
        "{name: Make, command: touch /srv/made creates=/srv/made}",
        "{name: Drop, command: rm /srv/a removes=/srv/a}",
    ];
    lab.write_play(&guarded);
    lab.finds(&["pending h1 Make", "pending h1 Drop", "orphan h1 file:/srv/a"]);
    lab.ok("aplomb apply");
    lab.agrees();
}

fn a_renamed_folder_behind_a_glob() {
    let glob = "{name: Scripts, copy: {src: '{{ item }}', dest: /srv/}, with_fileglob: ['bin/*.sh']}";
    let lab = lab(1, &[glob, &copy("other", "x")]);
    lab.finds(&["unknown h1 Scripts", "pending h1 file:/srv/other"]);
    lab.ok("mkdir bin; echo a >bin/a.sh; echo b >bin/b.sh; aplomb apply; mv bin scripts");
    let gone = ["source-gone h1 file:/srv/a.sh", "source-gone h1 file:/srv/b.sh"];
    lab.finds(&gone);
    lab.ok("aplomb apply --check").says("Check: unknown: ");
    lab.ok("aplomb apply; aplomb prune --yes");
    lab.finds(&gone);

    lab.follow("", "bring the source back, or stop managing it", "");
    lab.finds(&gone[1..]);
    lab.ok("mv scripts bin");
    lab.agrees();
}

fn a_host_that_is_unreachable_or_has_left() {
    let lab = lab(2, &["{copy: {dest: /srv/a, content: x}, ignore_unreachable: true}"]);
    let inventory = lab.bed().inventory().display().to_string();
    lab.ok(&format!("cp {inventory} hosts; aplomb apply -i hosts; sed -i /^h2/d hosts"));
    assert_eq!(lab.finds_with("-i hosts", &["unknown h2 left-inventory"])[0]["host"], "h2");
    lab.follow("-i hosts", "if it is gone for good", "");
    lab.finds_with("-i hosts", &[]);

    lab.on("h2", "systemctl stop ssh");
    lab.finds(&["unknown h2 unreachable"]);
    lab.sh("aplomb drift").says("Compared 1 operation on 1 host. Not compared: 1 host.");
    lab.on("h1", "rm /srv/a");
    lab.finds(&["edited h1 file:/srv/a", "unknown h2 unreachable"]);
}

fn a_hotfix_on_the_host() {
    let lab = lab(2, &["{copy: {src: job.sh, dest: \"/srv/it's a job\"}}"]);
    lab.ok("echo old >job.sh; aplomb apply");
    lab.on("h1", "echo hotfix | tee /srv/it*");
    lab.finds(&["edited h1 file:/srv/it's a job"]);
    lab.sh("aplomb drift").says("    -old\n    +hotfix\n");
    lab.sh("aplomb apply").ends_with(2).says("edited by hand").says("+hotfix").says("--overwrite");
    assert_eq!(lab.on("h1", "cat /srv/it*"), "hotfix");

    let flags = "play.yml -u admin -b -e 'note=\"a b\"'";
    lab.follow(flags, "keep the edit", "");
    lab.finds(&["pending h2 file:/srv/it's a job"]);
    lab.on("h1", "echo worse | tee /srv/it*");
    lab.follow(flags, "replace every edit", "");
    assert_eq!([lab.on("h1", "cat /srv/it*"), lab.on("h2", "cat /srv/it*")], ["hotfix", "old"]);
}

fn a_stale_copy_of_the_same_name() {
    let task =
        |folder: &str| format!("{{name: Audit, copy: {{src: {folder}/audit.sh, dest: /srv/audit.sh}}}}");
    let lab = lab(1, &[&task("stale")]);
    lab.ok("mkdir stale good; echo stale >stale/audit.sh; echo good >good/audit.sh");
    lab.on("h1", "echo good >/srv/audit.sh");
    let refused = || {
        lab.sh("aplomb apply").ends_with(2).says("good/audit.sh").says("stale/audit.sh");
        assert_eq!(lab.on("h1", "cat /srv/audit.sh"), "good");
    };
    refused();

    lab.write_play(&[&task("good")]);
    lab.ok("aplomb apply");
    lab.write_play(&[&task("stale")]);
    refused();
    lab.ok("aplomb apply --overwrite");
    assert_eq!(lab.on("h1", "cat /srv/audit.sh"), "stale");
}

fn a_fix_that_reached_one_twin() {
    let lab =
        lab(2, &["copy: {src: job.sh, dest: /srv/job.sh}", "template: {src: job.j2, dest: /srv/job.conf}"]);
    let write =
        |word: &str| format!("echo {word} >job.sh; echo '{word} {{{{ inventory_hostname }}}}' >job.j2");
    let then = "export GIT_COMMITTER_DATE=\"@$(($(date +%s) - 8 * 86400)) +0000\"";
    let first =
        lab.ok(&format!("{then}; {}; {COMMIT} 'Add the job'; git rev-parse HEAD", write("bug"))).stdout;
    lab.ok(&format!("aplomb apply; {}; {COMMIT} 'Fix the job'; aplomb apply -l h1", write("fix")));
    let pending = ["pending h2 file:/srv/job.sh", "pending h2 file:/srv/job.conf"];
    let found = lab.finds(&pending);
    assert_eq!([&found[0]["matches"]["commit"], &found[1]["matches"]["commit"]], [first.trim(); 2]);
    lab.sh("aplomb drift").says(&format!("matches commit {}, made 8 days ago: Add the job", &first[..8]));

    // The history is enough for a copied file.
    lab.on("h2", "rm -r /var/lib/aplomb");
    assert_eq!(lab.finds(&pending)[1]["matches"]["commit"], first.trim());
}

fn scripts_that_are_in_no_repository() {
    let lab = lab(1, &["copy: {dest: /usr/local/bin/known, content: x}"]);
    lab.rules("watch: [/usr/local/bin, /etc/cron.daily], ignore: ['*.dpkg-old', /usr/local/bin/vendor/*]");
    lab.on("h1", "cd /usr/local/bin; mkdir vendor deep; touch stray a.dpkg-old vendor/tool deep/er");
    let strays = ["unmanaged h1 file:/usr/local/bin/stray", "unmanaged h1 file:/usr/local/bin/deep/er"];
    lab.finds(&[strays[0], strays[1], "pending h1 file:/usr/local/bin/known"]);
    lab.ok("aplomb apply");
    lab.finds(&strays);
    lab.on("h1", "rm -r /usr/local/bin/stray /usr/local/bin/deep");
    lab.agrees();
    lab.on("h1", "rm -r /etc/cron.daily");
    lab.finds(&["unknown h1 file:/etc/cron.daily"]);
}

fn a_removed_task() {
    let items = |names: &str| {
        format!("{{name: Loop, copy: {{dest: '/srv/{{{{ item }}}}', content: x}}, loop: [{names}]}}")
    };
    let others = [
        "lineinfile: {path: /etc/motd, line: Welcome}",
        "apt: {name: demo-versioned}",
        "user: {name: ops}",
        "file: {path: /srv/never, state: absent}",
    ];
    let lab = lab(1, &[&[copy("a", "x").as_str(), &items("b, c")], &others[..]].concat());
    lab.ok("aplomb apply");
    lab.write_play(&[&items("b")]);
    lab.ok("aplomb apply");
    let orphans = ["file:/srv/a", "file:/srv/c", "line:/etc/motd", "package:demo-versioned", "user:ops"];
    let orphans = orphans.map(|resource| format!("orphan h1 {resource}"));
    let found = lab.finds(&orphans.each_ref().map(String::as_str));
    assert_eq!([&found[0]["reason"], &found[1]["reason"]], ["task-removed", "item-removed"]);

    lab.on("h1", "sed -i /Welcome/d /etc/motd; userdel ops; dpkg --purge demo-versioned; echo mine >/srv/c");
    let found = lab.finds(&[&orphans[0], &orphans[1]]);
    assert_eq!([&found[0]["prunable"], &found[1]["prunable"]], [true, false]);
    lab.follow("play.yml", "remove it", "--yes");
    lab.follow("play.yml", "keep it unmanaged", "");
    lab.agrees();
    assert_eq!(lab.on("h1", "ls -I debs /srv"), "b\nc");
}

fn two_roles_that_write_one_file() {
    let lab = lab(1, &["import_role: {name: web}", "include_role: {name: proxy}"]);
    let role = |name: &str, content: &str, state: &str| {
        let tasks = format!("- {}\n- service: {{name: cron, state: {state}}}\n", copy("site.conf", content));
        lab.project.write(&format!("roles/{name}/tasks/main.yml"), tasks);
    };
    role("web", "one", "stopped");
    role("proxy", "two", "started");
    lab.ok("aplomb apply");
    let found = lab.finds(&["two-owners h1 file:/srv/site.conf", "two-owners h1 unit:cron.service"]);
    let expected = "Two owners want a different content: the role `web` at roles/web/tasks/main.yml:1, \
                    and the role `proxy` at roles/proxy/tasks/main.yml:1.";
    assert_eq!(found[0]["detail"], expected);
    role("web", "two", "started");
    lab.agrees();
}

fn a_failure_between_a_change_and_its_handler() {
    let lab = lab(1, &[]);
    let play = "- hosts: fleet\n  gather_facts: false\n  tasks:\n  \
                - {copy: {dest: /srv/a, content: x}, notify: Restart}\n  - {fail: , when: broken is defined}\n  \
                handlers:\n  - {name: Restart, shell: echo ran >>/srv/restarts}\n";
    lab.project.write("play.yml", play);
    lab.sh("aplomb apply -e broken=1").ends_with(2);
    lab.finds(&["owed-handler h1 Restart"]);
    lab.ok("aplomb apply --check").says("Check: ");
    lab.sh("aplomb apply --check | tail -1 | grep agrees").ends_with(1);
    lab.follow("", "run it", "");
    lab.agrees();
    lab.ok("aplomb apply");
    assert_eq!(lab.on("h1", "cat /srv/restarts"), "ran");
}

fn a_file_that_a_later_task_edits() {
    let tasks = [
        "file: {path: /srv/app, state: directory}",
        "copy: {dest: /srv/app/conf, content: \"port = 1\\nhost = a\\n\"}",
        "lineinfile: {path: /srv/app/conf, regexp: ^port, line: port = 2}",
        "{slurp: {src: /srv/app/conf}, register: conf}",
        "assert: {that: \"'port = 2' in conf.content | b64decode\"}",
    ];
    let lab = lab(1, &tasks);
    lab.finds(&["pending h1 file:/srv/app", "pending h1 file:/srv/app/conf"]);
    lab.ok("aplomb apply");
    lab.agrees();
    lab.ok("aplomb apply");
    lab.on("h1", "sed -i s/2/1/ /srv/app/conf");
    let found = lab.finds_with("--diff", &["edited h1 file:/srv/app/conf"]);
    assert_eq!(found[0]["content"]["wanted"], "port = 2\nhost = a\n");
}

fn a_dry_run_that_writes() {
    let tasks = [
        "copy: {dest: /srv/token, content: \"{{ lookup('password', 'credentials/token') }}\"}",
        "fetch: {src: /etc/hostname, dest: fetched}",
        "{copy: {dest: '{{ playbook_dir }}/local', content: x}, delegate_to: localhost}",
        "{copy: {dest: /srv/forced, content: x}, check_mode: false}",
        "tempfile: {path: /srv}",
        "shell: touch /srv/ran",
        "{command: touch /srv/made creates=/srv/made, check_mode: false}",
        "apt: {name: demo-daemon, update_cache: true}",
        "user: {name: ops}",
        "service: {name: cron, state: restarted}",
        "file: {path: /etc/motd, state: touch}",
    ];
    let lab = lab(1, &tasks);
    let listing = "-printf '%p %s %C@\\n'";
    let host = format!("find /etc /srv /home /var/lib/dpkg /var/lib/apt {listing}; ls /var/lib; pidof cron");
    let state = || (lab.on("h1", &host), lab.ok(&format!("find . ../ledger {listing}")).stdout);
    let before = state();
    lab.sh("aplomb drift").ends_with(2).says("only a real run creates").says("pending  command");
    assert_eq!(state(), before);
}

fn a_play_that_no_longer_matches() {
    let lab = lab(2, &[]);
    let write = |plays: &[(&str, &str)]| {
        let play = |(hosts, task): &(&str, &str)| {
            format!("- {{hosts: '{hosts}', gather_facts: false, tasks: [{task}]}}\n")
        };
        lab.project.write("play.yml", plays.iter().map(play).collect::<String>());
    };
    let (a, b) = (copy("a", "one"), copy("b", "two"));
    write(&[("fleet", &a), ("fleet", &b)]);
    lab.ok("aplomb apply");

    write(&[("fleet", &a), ("h1", &b)]);
    assert_eq!(lab.finds(&["source-gone h2 file:/srv/b"])[0]["reason"], "play");
    // Groups and patterns that the run makes are conditions.
    write(&[("fleet", &a), ("h1", "{group_by: {key: 'due_{{ 1 }}'}}"), ("due_1", &b)]);
    lab.agrees();
    write(&[("{{ \"h1\" }}", &a), ("h1", &b)]);
    lab.agrees();

    write(&[("h1", &a), ("h1", &b)]);
    lab.finds(&["unknown h2 left-playbook"]);
    lab.finds_with("--limit h1", &[]);
    lab.follow("", "if that is meant", "");
    lab.agrees();
}

fn a_file_that_only_a_handler_writes() {
    let lab = lab(1, &[]);
    let handlers = [
        "copy: {dest: /srv/whole, content: one, mode: '0644'}",
        "lineinfile: {path: /srv/lines, line: one, create: true}",
        "file: {path: /srv/signal, state: touch}",
    ];
    let handlers = handlers.map(|handler| format!("{{listen: go, {handler}}}")).join(", ");
    let task = "{copy: {dest: /srv/a, content: a}, notify: go}";
    let play = format!("- {{hosts: fleet, gather_facts: false, tasks: [{task}], handlers: [{handlers}]}}");
    lab.project.write("play.yml", play);
    lab.ok("aplomb apply");
    lab.on("h1", "rm /srv/signal; echo two >>/srv/lines");
    lab.agrees();
    for edit in ["chmod 600 whole", "chmod 644 whole; echo edit >whole", "rm whole"] {
        lab.on("h1", &format!("cd /srv; {edit}"));
        lab.ok("aplomb apply");
        lab.finds(&["edited h1 file:/srv/whole"]);
    }
    lab.follow("", "put it back by hand, or stop comparing it", "");
    lab.on("h1", "echo edit >/srv/lines");
    lab.finds(&["edited h1 line:/srv/lines"]);
}
