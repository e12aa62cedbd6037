//! The name of a secret line tells nothing of the secret.

use libtest_mimic::Trial;

use super::Keyed;

pub fn tests() -> Vec<Trial> {
    tests![secret_lines_are_named_by_the_ledgers_key]
}

const PLAY: &str = "- hosts: localhost\n  gather_facts: no\n  tasks:\n  \
    - {lineinfile: {path: '{{ playbook_dir }}/out', create: yes, line: '{{ item }}'}, loop: '{{ lines }}'}\n";

/// Those in the findings of `drift`.
fn marks(keyed: &Keyed) -> Vec<String> {
    let report = keyed.run("aplomb drift site.yml --format json").ends_with(2).stdout;
    let marks = report.split("#secret-").skip(1);
    let mut marks: Vec<String> =
        marks.map(|rest| rest.chars().take_while(char::is_ascii_alphanumeric).collect()).collect();
    marks.sort();
    marks.dedup();
    marks
}

fn secret_lines_are_named_by_the_ledgers_key() {
    let keyed = Keyed::new();
    keyed.pipe("lines: [quagga, marmot]\n", "aplomb secret seal group_vars/all.sops.yml --from -").success();
    keyed.write("site.yml", PLAY);
    assert_eq!(marks(&keyed), ["new1", "new2"]);

    let in_a_new_ledger = || {
        keyed.output("aplomb apply site.yml");
        keyed.output("aplomb drift site.yml");
        keyed.write("out", "");
        let marks = marks(&keyed);
        std::fs::remove_dir_all(keyed.scratch().join("ledger")).unwrap();
        marks
    };
    let (first, second) = (in_a_new_ledger(), in_a_new_ledger());
    assert!(first.len() == 2 && first.iter().all(|mark| !second.contains(mark)), "{first:?} {second:?}");
}
