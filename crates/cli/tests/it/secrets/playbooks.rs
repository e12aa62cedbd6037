//! SOPS files in a run give what the `community.sops` collection gives.

use libtest_mimic::Trial;

use super::Keyed;
use crate::support::{Run, tool};

pub fn tests() -> Vec<Trial> {
    tests![variables_and_lookups_are_those_of_the_collection, ciphertext_is_never_a_value]
}

const PLAY: &str = r#"
- hosts: all
  gather_facts: false
  tasks:
    - community.sops.load_vars: {file: v.sops.yml}
    - community.sops.load_vars: {file: v.sops.yml, name: now, expressions: evaluate-on-load}
    - community.sops.load_vars: {file: v.sops.yml, name: later, expressions: lazy-evaluation}
    - copy:
        dest: out
        content: |
          {{ [rank, sum, which, second | d('unread'), folder, own, kinds, kinds | map('type_debug')] | string }}
          {{ [template, now, later] | to_json }}
          {{ query('community.sops.sops', 'b.sops.txt', 'vars/v.sops.yml', 'e.sops.env') | to_json }}
          {{ lookup('community.sops.sops', 'b.sops.txt', base64=true) }}
          {{ lookup('community.sops.sops', 'b.sops.txt', rstrip=false) }}
          {{ lookup('community.sops.sops', 'e.sops.env', output_type='json') }}
          {{ lookup('community.sops.sops', 'vars/v.sops.yml', extract='["map"]') }}
          {{ lookup('community.sops.sops', 'vars/v.sops.yml', extract='["map"]["list"][0]') }}
          {{ lookup('community.sops.sops', 'vars/v.sops.yml', extract='["lines"]', rstrip=false) }}
          {{ lookup('community.sops.sops', 'other.sops.json', age_keyfile='../other') }}
          {{ query('community.sops.sops', 'absent', empty_on_not_exist=true) }}
"#;

fn variables_and_lookups_are_those_of_the_collection() {
    let keyed = Keyed::new();
    for (file, clear) in [
        (
            "group_vars/parent.sops.yml",
            "rank: parent\nsum: '{{ 1 + 1 }}'\nwhich: file\nkinds: [1.0, 1.5, yes, 0644, '1:30', true, null, '']",
        ),
        ("group_vars/parent.sops.yaml", "second: read"),
        ("group_vars/parent/a.sops.yml", "which: folder"),
        ("group_vars/all/deep/a.sops.yaml", "folder: \"sealed\\nlast\\n\""),
        ("host_vars/h.sops.json", r#"{"own": "é"}"#),
        ("vars/v.sops.yml", "template: '{{ 3 + 3 }}'\nmap: {list: [1, b]}\nlines: \"a\\nb\\n\""),
        ("b.sops.txt", "hi \n"),
        ("e.sops.env", "A=1\n"),
    ] {
        keyed.sealed_by_sops(file, clear);
    }
    keyed.rule(&format!("age: {}", keyed.new_key("../other")));
    keyed.sealed_by_sops("other.sops.json", r#"{"a": [1]}"#);
    keyed.write("group_vars/child.yml", "rank: child");
    keyed.write("group_vars/all/z.yml", "folder: clear");
    keyed.write("hosts", "[child]\nh ansible_connection=local\n[parent:children]\nchild\n");
    keyed.write(
        "ansible.cfg",
        "[defaults]\ninventory=hosts\nvars_plugins_enabled=host_group_vars,community.sops.sops\n",
    );
    keyed.write("site.yml", PLAY);
    let mut oracle = keyed.prepare("ansible-playbook site.yml");
    let path = format!("{}:/usr/bin:/bin", tool("sops").parent().unwrap().display());
    Run::of(oracle.env_remove("ANSIBLE_SOPS_BINARY").env("PATH", path)).success();
    let expected = keyed.read("out");
    keyed.write("out", "");
    keyed.output("aplomb apply site.yml");
    assert_eq!(keyed.read("out"), expected);
}

fn ciphertext_is_never_a_value() {
    let play = |keyword: &str| format!("- {{hosts: all, gather_facts: no, {keyword}}}");
    let write = "{copy: {dest: out, content: '{{ a }}'}}";
    for (file, play) in [
        ("group_vars/all.sops.yml", play(&format!("tasks: [{write}]"))),
        ("host_vars/h/a.sops.yml", play(&format!("tasks: [{write}]"))),
        ("a.sops.yml", play(&format!("vars_files: [a.sops.yml], tasks: [{write}]"))),
        ("a.sops.yml", play(&format!("tasks: [{{include_vars: a.sops.yml}}, {write}]"))),
        (
            "a.sops.yml",
            play(&format!("tasks: [{{community.sops.load_vars: {{file: a.sops.yml}}}}, {write}]")),
        ),
    ] {
        let (keyed, apply) = (Keyed::new(), "aplomb apply -i h, -c local site.yml");
        keyed.sealed_by_sops(file, "a: clear");
        keyed.write("site.yml", &play);
        let locked = keyed.run(&format!("XDG_CONFIG_HOME=/no {apply}")).says("no age key was found");
        assert!(locked.code != 0 && !keyed.path("out").exists(), "{locked}");
        keyed.output(apply);
        assert_eq!(keyed.read("out"), "clear");
        if file.contains("_vars") {
            keyed.write(file, "a: forgotten");
            assert_ne!(keyed.run(apply).says("is not sealed").code, 0);
        }
    }
}
