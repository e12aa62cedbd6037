//! `fetch` onto a small file system.

use libtest_mimic::Trial;

use super::stand_in::ENDLESS;
use super::{HONEST, UNREACHABLE, liar_about, shell, site};
use crate::support::Run;

pub fn tests() -> Vec<Trial> {
    host_tests![no_host_fills_the_controllers_disk]
}

const PLAY: &str = "
- hosts: all
  gather_facts: false
  tasks:
    - {find: {paths: '{{ out }}'}, register: found}
    - fetch: {src: '{{ item }}', dest: 'small/{{ inventory_hostname }}/', flat: true}
      loop: \"{{ found.files | map(attribute='path') | sort }}\"
    - fetch: {src: '{{ out }}/a', dest: small/last, flat: true}
";

fn no_host_fills_the_controllers_disk() {
    let others = [("bad", liar_about(ENDLESS, 0, 1)), ("large", HONEST.into()), ("many", HONEST.into())];
    let project = site(&others);
    project.write("site.yml", PLAY);
    let files = "mkdir small; cd $OUT; truncate -s 1M bad/a; truncate -s 256K good/a; truncate -s 19M large/a
        for name in a b c d e f g h i j k l; do truncate -s 2M many/$name; done";
    shell(&project, files).success();
    // The mount is private, and ends with this shell.
    let script = "mount -t tmpfs -o size=20M small small || exit 1
        mkdir small/bad; echo old >small/bad/a
        \"$0\" apply --limit $1; code=$?; find small -type f -printf 'holds %P %s\\n' | sort; exit $code";
    let apply = |hosts: &str| {
        let mut command = project.command("unshare");
        Run::of(command.args(["--mount", "sh", "-c", script]).arg(project.program()).arg(hosts))
    };
    let held = |run: &Run| -> Vec<String> {
        run.stdout.lines().filter_map(|line| line.strip_prefix("holds ")).map(String::from).collect()
    };

    let run = apply("bad,good,large").ends_with(UNREACHABLE);
    let run = run.says("used up its share of the free space").says("kept sending it");
    assert_eq!(held(&run), ["bad/a 4", "good/a 262144", "last 262144"], "{run}");
    assert_eq!((run.recap()["bad"]["unreachable"], run.recap()["large"]["failed"]), (1, 1));

    // Each of these files would fit by itself.
    let run = apply("many,good").ends_with(2).says("used up its share of the free space");
    let held = held(&run);
    assert_eq!(held[..3], ["bad/a 4", "good/a 262144", "last 262144"], "{run}");
    assert!(held.len() == 3 + 8 && held[3..].iter().all(|file| file.ends_with(" 2097152")), "{run}");
}
