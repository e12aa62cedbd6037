//! `aplomb inventory`.

use std::fs;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{VAULT, VAULT_PASSWORD, assert_has, assert_lacks, project, run};
use crate::support::Project;

pub fn tests() -> Vec<Trial> {
    tests![
        json_is_that_of_ansible,
        text_is_that_of_ansible,
        secrets_stay_masked_or_sealed,
        a_large_inventory_is_listed_whole
    ]
}

fn site() -> Project {
    let project = project(1, "");
    let hosts = "solo\n[web]\nw2\nw1 x=1\n[db]\nw1\n[empty]\n[site:children]\nweb\ndb\n[web:vars]\nansible_group_priority=3\n";
    project.write("hosts", hosts);
    project.write("group_vars/db.yml", "u: !unsafe '{{ x }}'");
    project
}

fn parsed(project: &Project, flags: &str) -> Value {
    serde_json::from_str(&run(project, &format!("inventory {flags}")).success().stdout).unwrap()
}

fn json_is_that_of_ansible() {
    let project = site();
    let unsafe_text = json!({"__ansible_unsafe": "{{ x }}"});
    let mut expected = json!({
        "_meta": {"hostvars": {"w1": {"u": unsafe_text, "x": 1}}, "profile": "inventory_legacy"},
        "all": {"children": ["ungrouped", "empty", "site"]},
        "db": {"hosts": ["w1"]},
        "site": {"children": ["web", "db"]},
        "ungrouped": {"hosts": ["solo"]},
        "web": {"hosts": ["w2", "w1"]},
    });
    assert_eq!(parsed(&project, "--list"), expected);

    expected["_meta"]["hostvars"]["w1"] = json!({"x": 1});
    expected["db"]["vars"] = json!({"u": unsafe_text});
    expected["web"] = json!({"hosts": ["w1"], "vars": {"ansible_group_priority": 3}});
    expected.as_object_mut().unwrap().remove("ungrouped");
    assert_eq!(parsed(&project, "--list --export --limit w1"), expected);

    project.write("plays/host_vars/w1.yml", "x: 2");
    assert_eq!(
        parsed(&project, "--host w1 -e e=1 --playbook-dir plays"),
        json!({"e": "1", "u": "{{ x }}", "x": 2})
    );
}

fn text_is_that_of_ansible() {
    let project = site();
    let graph = "@all:\n  |--@ungrouped:\n  |  |--solo\n  |--@empty:\n  |--@site:\n  |  |--@web:\n  |  |  |--w2\n  |  |  |--w1\n  \
                 |  |--@db:\n  |  |  |--w1\n";
    let yaml = "all:
  children:
    site:
      children:
        db:
          hosts:
            w1: {}
        web:
          hosts:
            w1:
              u: '{{ x }}'
              x: 1
";
    for (flags, code, expected) in [
        ("--graph", 0, graph),
        (
            "--graph db --vars",
            0,
            "@db:\n  |--w1\n  |  |--{u = {{ x }}}\n  |  |--{x = 1}\n  |--{u = {{ x }}}\n",
        ),
        ("--list -y -l w1", 0, yaml),
        ("--host w1", 0, "{\n    \"u\": \"{{ x }}\",\n    \"x\": 1\n}\n"),
        ("--host w1 -y --output out", 0, ""),
        ("--host web", 5, ""),
        ("--graph w1", 5, ""),
        ("--list -l w1,typo", 1, ""),
    ] {
        let run = run(&project, &format!("inventory {flags}"));
        assert_eq!((run.code, run.stdout.as_str()), (code, expected), "{flags}");
    }
    assert_eq!(fs::read_to_string(project.path("out")).unwrap(), "u: '{{ x }}'\nx: 1\n");
}

fn secrets_stay_masked_or_sealed() {
    let project = project(1, "");
    project.write("group_vars/web.yml", VAULT);
    project.write("host_vars/w1.yml", format!("sealed: !vault |\n  {}", VAULT.replace('\n', "\n  ")));
    project.write("password", VAULT_PASSWORD);
    for flags in ["--list", "--list -y --export", "--graph --vars", "--host w1"] {
        let run = run(&project, &format!("inventory --vault-password-file password {flags}")).success();
        ["hunter2", "246810", "tiger-lily"].iter().for_each(|secret| assert_lacks(&run.stdout, secret));
        assert_has(&run.stderr, "masked");
    }
    let variables = parsed(&project, "--vault-password-file password --host w1");
    assert_eq!(
        (&variables["word"], &variables["sealed"]),
        (&json!("********"), &json!({"__ansible_vault": VAULT}))
    );
}

fn a_large_inventory_is_listed_whole() {
    let listed = parsed(&project(50_000, ""), "--list");
    assert_eq!(listed["web"]["hosts"][49_999], "w50000");
    assert_eq!(listed["_meta"]["hostvars"].as_object().unwrap().len(), 50_000);
}
