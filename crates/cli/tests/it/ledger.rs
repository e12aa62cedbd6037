//! The ledger on real hosts: runs that are cut short, full disks, damage, rivals and several users.

use std::fs;
use std::path::PathBuf;

use libtest_mimic::Trial;

use crate::support::{Fleet, Run};

const FAILED: i32 = 2;
const UNKNOWN: i32 = 3;
const KILLS: usize = 200;
const FILES: [&str; 4] = ["a", "b", "c", "d"];
const OLD: &str = "old\n";

/// Once the host is connected, a task arms a kill, on the controller or on the host. The handler stands for a
/// service that reads all the files.
const PLAY: &str = r#"
- hosts: fleet
  gather_facts: false
  vars: {folder: "/srv/{{ round }}", victim: nobody}
  tasks:
  - ping:
  - shell: (sleep {{ delay }}; kill -9 $(ps -o ppid= $PPID)) >/dev/null 2>&1 &
    delegate_to: localhost
    when: victim == 'controller'
  - shell: pid={{ '$PPID' if victim == 'worker' else '$(ps -o ppid= $PPID)' }}; (sleep {{ delay }}; kill -9 $pid) >/dev/null 2>&1 &
    when: victim in ['worker', 'link']
  - {copy: {src: new, dest: "{{ folder }}/a"}, notify: load}
  - {copy: {src: new, dest: "{{ folder }}/{{ item }}", mode: "0600"}, loop: [b, c], notify: load}
  - {template: {src: new, dest: "{{ folder }}/d"}, notify: load}
  - {lineinfile: {path: "{{ folder }}/d", line: last}, notify: load}
  - file: {path: "{{ folder }}/outdated", state: absent}
  handlers:
  - {name: load, shell: "cd {{ folder }} && cat a b c d >loaded"}
"#;

pub fn tests() -> Vec<Trial> {
    host_tests![
        a_first_apply_may_be_killed_or_cut_off_anywhere,
        a_disk_may_fill_anywhere,
        a_damaged_or_newer_ledger_is_never_green,
        a_second_run_waits_and_names_the_first,
        every_users_tasks_land_in_roots_ledger,
        a_user_without_sudo_has_a_ledger_of_its_own,
        units_are_taken_back_and_packages_and_accounts_pruned,
    ]
}

/// [`PLAY`], in a new folder and with a new ledger for each round.
struct Rounds {
    fleet: Fleet,
    srv: PathBuf,
    new: String,
}

impl Rounds {
    fn new() -> Rounds {
        let (fleet, new) = (Fleet::up(1, &[]), "a line of the new content\n".repeat(1000));
        fleet.project.write("play.yml", PLAY);
        fleet.project.write("new", &new);
        fleet.project.write("group_vars/fleet.yml", "aplomb_state_dir: /srv/{{ round }}.ledger");
        Rounds { srv: fleet.bed().root("h1").join("srv"), fleet, new }
    }

    /// Gives the folder, in which only `c` is missing.
    fn prepare(&self, round: &str) -> PathBuf {
        let folder = self.srv.join(round);
        fs::create_dir_all(folder.join("outdated")).unwrap();
        ["a", "b", "d", "outdated/x"].iter().for_each(|name| fs::write(folder.join(name), OLD).unwrap());
        folder
    }

    fn aplomb(&self, command: &str, round: &str, variables: &str) -> Run {
        self.fleet.project.aplomb(&[command, "play.yml", "-e", &format!("round={round} {variables}")])
    }

    /// After a run that may have been cut short. Gives how many files it had written.
    fn check_recovery(&self, round: &str, first: &Run) -> usize {
        let folder = self.srv.join(round);
        let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
        let edited = format!("{}last\n", self.new);
        let found = FILES.map(read);
        for (name, content) in FILES.iter().zip(&found) {
            let is_whole = |content: &String| [OLD, &self.new, &edited].contains(&content.as_str());
            assert!(content.as_ref().map_or(*name == "c", is_whole), "{round}/{name} is torn after {first}");
        }
        let second = self.aplomb("apply", round, "");
        assert!(second.code == 0, "round {round}: {first}\nthen {second}");
        let is_loaded = read("loaded") == Some(self.new.repeat(3) + &edited);
        assert!(is_loaded, "round {round} lost its handler: {first}\nthen {second}");
        let names: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(names.len(), FILES.len() + 1, "round {round} left {names:?}");
        found.iter().flatten().filter(|content| *content != OLD).count()
    }
}

fn a_first_apply_may_be_killed_or_cut_off_anywhere() {
    let rounds = Rounds::new();
    let (mut seed, mut span, mut midway) = (1u64, 0.1, 0);
    for (round, victim) in ["controller", "worker", "link"].iter().cycle().take(KILLS).enumerate() {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let (name, delay) = (round.to_string(), span * (seed >> 48) as f64 / 65536.0);
        rounds.prepare(&name);
        let first = rounds.aplomb("apply", &name, &format!("victim={victim} delay={delay:.4}"));
        // However fast the machine is, the delays come to cover the run and a little more.
        // Only a controller's kill tells: a worker that dies between two tasks is just started again.
        if *victim == "controller" {
            span *= if first.code == 0 { 0.75 } else { 1.1 };
        }
        let written = rounds.check_recovery(&name, &first);
        midway += usize::from(first.code != 0 && written > 0);
        if round % 10 == 0 {
            rounds.aplomb("drift", &name, "").success();
        }
    }
    assert!(midway >= KILLS / 5, "only {midway} runs were cut short after a write");
}

fn a_disk_may_fill_anywhere() {
    let rounds = Rounds::new();
    rounds.fleet.on("h1", "mount -t tmpfs -o size=1m small /srv");
    let (mut refused, mut has_passed) = (0, false);
    for pages in (0..12).chain((12..200).step_by(4)) {
        let round = pages.to_string();
        let folder = rounds.prepare(&round);
        let filler = rounds.srv.join("filler");
        fs::write(&filler, vec![1; 1 << 20]).unwrap_err();
        let file = fs::File::options().write(true).open(&filler).unwrap();
        file.set_len(file.metadata().unwrap().len() - pages * 4096).unwrap();
        drop(file);
        let first = rounds.aplomb("apply", &round, "");
        fs::remove_file(filler).unwrap();
        rounds.check_recovery(&round, &first);
        rounds.aplomb("drift", &round, "").success();
        if first.code == 0 {
            has_passed = true;
            break;
        }
        refused += usize::from(first.says("No space left").stdout.contains("The ledger cannot"));
        [folder.with_extension("ledger"), folder].iter().for_each(|path| fs::remove_dir_all(path).unwrap());
    }
    assert!(refused > 0 && has_passed);
}

fn a_damaged_or_newer_ledger_is_never_green() {
    let fleet = Fleet::up(1, &[]);
    let tasks = ["copy: {content: new, dest: /srv/a}"];
    fleet.apply(&tasks, &[]).success();
    fleet.on("h1", "cp /var/lib/aplomb/journal /root");
    let cases = [
        ("printf X | dd of=journal bs=1 seek=90 conv=notrunc", "/var/lib/aplomb/journal is damaged"),
        ("truncate -s 0 journal", "/var/lib/aplomb/journal is damaged"),
        ("rm journal", "/var/lib/aplomb/journal is missing"),
        ("sed -i '1s/1$/2/' journal", "has format 2"),
    ];
    for (harm, message) in cases {
        fleet.on("h1", &format!("cd /var/lib/aplomb; cp /root/journal .; {harm}"));
        fleet.write_play(&tasks);
        fleet.project.aplomb(&["drift", "play.yml"]).ends_with(UNKNOWN).says(message);
        fleet.apply(&["copy: {content: newer, dest: /srv/a}"], &[]).ends_with(FAILED).says(message);
        assert_eq!(fleet.on("h1", "cat /srv/a"), "new");
    }
}

fn a_second_run_waits_and_names_the_first() {
    let fleet = Fleet::up(1, &[]);
    let play = |line: &str| format!("- {{hosts: fleet, gather_facts: false, tasks: [shell: '{line}']}}");
    // Two workers mean that the second run has come.
    let first = "echo began >/order; until [ $(pgrep -c ^worker-) = 2 ]; do sleep 0.1; done; sleep 3; \
                 echo ended >>/order; sleep 600 >/dev/null 2>&1 &";
    fleet.project.write("first.yml", play(first));
    fleet.project.write("second.yml", play("echo second >>/order"));
    std::thread::scope(|scope| {
        let first = scope.spawn(|| fleet.project.aplomb(&["apply", "first.yml"]));
        fleet.on("h1", "timeout 120 sh -c 'until test -e /order; do sleep 0.1; done'");
        fleet.project.aplomb(&["apply", "second.yml"]).success().says("waiting for `aplomb apply` by ");
        first.join().unwrap().success();
    });
    assert_eq!(fleet.on("h1", "cat /order"), "began\nended\nsecond");
}

fn every_users_tasks_land_in_roots_ledger() {
    let fleet = Fleet::up(1, &[]);
    let files = ["/etc/by-root", "/home/admin/by-login", "/home/plain/by-child"];
    let tasks = [
        "copy: {content: '{{ text }}', dest: /home/admin/by-login}",
        "{copy: {content: '{{ text }}', dest: /home/plain/by-child}, become: true, become_user: plain}",
        "{copy: {content: '{{ text }}', dest: /etc/by-root}, become: true}",
    ];
    let run = |command: &str, user: &str, text: &str, flags: &[&str]| {
        fleet.project.write("group_vars/all.yml", format!("{{ansible_user: {user}, text: {text}}}"));
        fleet.project.aplomb(&[&[command, "play.yml"], flags].concat())
    };
    fleet.write_play(&tasks);
    run("apply", "admin", "one", &[]).success();
    assert_eq!(fleet.logged("h1", "sudo", "COMMAND="), "2");
    run("apply", "admin", "two", &[]).success();
    run("drift", "admin", "two", &[]).success();
    assert_eq!(fleet.on("h1", "find /var/lib /home /root -name journal -type f"), "/var/lib/aplomb/journal");
    assert_eq!(
        fleet.on("h1", "stat -c '%a %U' /var/lib/aplomb; grep -rlx one /var/lib/aplomb/runs/*/*-0 | wc -l"),
        "700 root\n3"
    );
    for (file, user) in files.into_iter().flat_map(|file| [(file, "admin"), (file, "root")]) {
        fleet.on("h1", &format!("echo fix >{file}"));
        run("drift", user, "two", &[]).ends_with(2).says("edited").says(file);
        run("apply", user, "two", &[]).ends_with(FAILED).says(&format!("{file} was edited by hand"));
        run("apply", user, "two", &["--overwrite"]).success();
    }
    // Nothing warns another playbook beforehand, so this refusal comes through the child's own worker.
    fleet.on("h1", "echo fix >/home/plain/by-child");
    fs::rename(fleet.project.path("play.yml"), fleet.project.path("other.yml")).unwrap();
    fleet
        .project
        .aplomb(&["apply", "other.yml", "-e", "ansible_user=admin"])
        .ends_with(FAILED)
        .says("edited by hand")
        .says("+fix");
}

fn a_user_without_sudo_has_a_ledger_of_its_own() {
    let fleet = Fleet::up(1, &[]);
    fleet.apply(&["copy: {content: x, dest: ~/a}"], &["-u", "plain"]).success();
    let found = fleet.on("h1", "find /var/lib /home -name journal -type f");
    assert_eq!(found, "/home/plain/.local/state/aplomb/journal");
}

fn units_are_taken_back_and_packages_and_accounts_pruned() {
    let fleet = Fleet::up(1, &[]);
    let unit = [
        r#"copy: {dest: /etc/systemd/system/demo.service, content: "[Service]\nExecStart=sleep 900\n[Install]\nWantedBy=default.target"}"#,
        "systemd: {name: demo, state: started, enabled: true, daemon_reload: true}",
    ];
    let others = [
        "group: name=crew",
        "user: name=svc groups=crew",
        "apt: name=demo-lib update_cache=true",
        "apt: name=demo-daemon",
    ];
    let state =
        || fleet.on("h1", "systemctl show --value -p LoadState -p ActiveState -p UnitFileState demo | xargs");
    let aplomb = |args: &[&str]| fleet.project.aplomb(args);
    fleet.project.write(
        "aplomb.yml",
        "{name: demo, playbook: play.yml, drift: {watch: [/etc/systemd/system, /sbin]}}",
    );
    fleet.apply(&unit, &[]).success();
    aplomb(&["drift"]).success();
    let undo = || {
        let newest = fleet.on("h1", "grep -aoE '[0-9]{8}-[0-9]{6}-[0-9a-f]{6}' /var/lib/aplomb/lock");
        aplomb(&["undo", &newest]).success();
    };
    undo();
    assert_eq!(state(), "not-found inactive");
    undo();
    assert_eq!(state(), "loaded active enabled");

    fleet.apply(&[&unit[..], &others].concat(), &[]).success();
    fleet.on("h1", "apt-get install -y demo-app");
    fleet.write_play(&["ping:"]);
    aplomb(&["prune", "--yes"]).says("demo-app would go with it");
    assert_eq!(state(), "not-found inactive");
    fleet.on("h1", "test -d /home/svc; test -z \"$(getent passwd svc; getent group crew)\"");
    let packages = fleet.on("h1", "dpkg-query -W -f '${db:Status-Status} ' demo-daemon demo-lib");
    assert_eq!(packages, "config-files installed");
}
